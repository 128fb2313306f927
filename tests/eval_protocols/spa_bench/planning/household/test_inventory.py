import re

import openpyxl
import pytest

from proctor.core.errors import ProctorError
from proctor.eval_protocols.spa_bench.planning.household.inventory import read_inventory
from tests.eval_protocols.spa_bench.designs import design

TABLE = design().table.model_copy(update={"max_grip_m": 0.06})
HEADER = "name,category,size,states\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="objects.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return read_inventory(tmp_path / name, TABLE)

    return read


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", HEADER + "red pen,pen,10 x 1.5 x 1.2 cm,"),
        ("a.csv", HEADER + "a red pen,pens,15mm X 100mm \xd7 12 mm,none"),
        ("a.csv", HEADER + "1 x red_pen,pen,about 0.1 m by 1.5cm by 12mm,N/A"),
        ("a.csv", "My things\n\nStates;Size (L x W x H, cm);Type;Object\n-;10*1,5*1,2;Pens;Red Pen\n;;;\n"),
        ("a.csv", "NAME,CATEGORY,SIZE IN MM\nRED PEN,PEN,100x15x12"),
        ("a.csv", "name,category,size_mm\nred pen,pen,10x1.5x1.2 cm"),
        ("a.tsv", "name\tcategory\tlength (cm)\twidth (mm)\theight_m\nred pen\tpen\t10\t15\t.012"),
        ("a.csv", HEADER + "red  pen.,\uff50\uff45\uff4e.,10 x 1.5 x 1.2 cm.,"),
        ("a.yaml", "- {name: red pen, category: pen, size: 10 x 1.5 x 1.2 cm, states: []}"),
        ("a.yml", "objects:\n- {Name: red pen, category: pen, size_m: [0.1, 0.015, 0.012], states: }"),
    ],
)
def test_one_pen_however_it_is_typed(read, name, text):
    (pen,), notes = read(text, name)
    expected = {"id": "red_pen", "name": "red pen", "category": "pen", "size_m": (0.1, 0.015, 0.012)}
    assert (pen.model_dump(exclude_defaults=True), notes) == (expected, [])


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["Kitchen"],
        [],
        ["Name", "Category", "Size (in)", "States"],
        ["jar", "jar", 2, "Open\nClosed"],
    ):
        book.active.append(row)
    book.save(tmp_path / "objects.xlsx")
    (jar,), _ = read_inventory(tmp_path / "objects.xlsx", TABLE)
    assert (jar.size_m, jar.states) == ((0.0508,) * 3, ("open", "closed"))


@pytest.mark.parametrize(
    ("typed", "states"),
    [
        ("lid on / lid off", ("open", "closed")),
        ("has a lid", ("open", "closed")),
        ("Upside Down or right-side-up", ("upright", "upside-down")),
        ("open closed upright upside down", ("open", "closed", "upright", "upside-down")),
        ("shut|opened; upside_down", ("open", "closed", "upside-down")),
    ],
)
def test_states_and_their_synonyms(read, typed, states):
    (jar,), notes = read(f'{HEADER}jar,jar,5 cm,"{typed}"')
    assert (jar.states, notes) == (states, [])


def test_a_state_that_no_task_tests_is_reported(read):
    (jar,), (note,) = read(f"{HEADER}jar,jar,5 cm,full/not open/closed")
    assert jar.states == ("closed",)
    assert "'full' (jar), 'not open' (jar)" in note


@pytest.mark.parametrize(
    "rows",
    [
        "jar,jar,5 cm,\nJar,jars,50 mm,",
        "jar A,jar,5 cm,\njar B,jar,5 cm,",
        "jar 1,,5 cm,\njar #2,,5 cm,",
        "2 x jar,jar,5 cm,",
        "jar (x2),jar,5 cm,",
        "jar,jar,5 cm,,6",
    ],
)
def test_two_of_the_same_thing(read, rows):
    items, (note,) = read(f"name,category,size,states,qty\n{rows}")
    assert [(item.id, item.name, item.category) for item in items] == [
        ("jar_a", "jar", "jar"),
        ("jar_b", "jar", "jar"),
    ]
    assert "two of each of these: jar" in note


def test_a_column_that_is_not_read_is_reported(read):
    _, notes = read("name,size,amount\njar,5 cm,2")
    assert notes == ["These columns of the list are ignored: amount."]


def test_capitals_and_plurals_that_belong_are_kept(read):
    items, _ = read(f"{HEADER}Coke can,can,5 cm,\nnail scissors,scissors,5 cm,\nAA battery,batteries,5 cm,")
    assert [(item.name, item.category) for item in items] == [
        ("AA battery", "battery"),
        ("Coke can", "can"),
        ("nail scissors", "scissors"),
    ]


def test_what_the_arm_cannot_handle_is_left_out_by_name(read):
    items, notes = read(f"{HEADER}mug,mug,9x8x10 cm,\nruler,ruler,30x3x1 cm,\nspoon,spoon,12 cm,")
    assert [(item.name, item.size_m) for item in items] == [("spoon", (0.12, 0.06, 0.06))]
    assert re.search("at most 6 cm wide.*spoon", notes[0])
    assert notes[1].startswith("The mug is left out: it is 8 cm wide")
    assert notes[2].startswith("The ruler is left out: at 30 cm")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "die,die,2,", "line 2: the size '2' has no unit"),
        (HEADER + "die,die,small,", "line 2: cannot read the size 'small'"),
        (HEADER + "die,die,2 ft,", "cannot read the size"),
        (HEADER + "die,die,-2 cm,", "cannot read the size"),
        (HEADER + "die,die,1x2x3x4 cm,", "cannot read the size"),
        (HEADER + "die,die,20 m,", "Check its unit"),
        (HEADER + "die,die,2x0x2 cm,", "Check its unit"),
        (HEADER + 'die,die,"1,200 mm",', "thousands or decimals"),
        (HEADER + "\x07die,die,2 cm,", "control character"),
        (HEADER + "die,die,,", "has no size"),
        (HEADER + ",die,2 cm,", "has no name"),
        (HEADER + "die,die,2 cm,\ndie,die,3 cm,", "line 3: an earlier 'die' has another"),
        ("name,size,quantity\ndie,2 cm,a few", "the quantity is 'a few'"),
        ("name,size,quantity\ndie,2 cm,0", "the quantity is '0'"),
        ("name,size_cm,size_mm\ndie,2,30", "Keep one"),
        (HEADER, "lists 0 objects"),
        (HEADER + "die,die,2 cm,\n" * 201, "lists 201 objects"),
    ],
)
def test_a_list_that_cannot_be_read_is_refused_with_the_cause(read, text, message):
    with pytest.raises(ProctorError, match=re.escape(message)):
        read(text)


@pytest.mark.parametrize("text", ["", "[pen, cup]", "pen: 5 cm", "- {name: pen, size: {length: 5 cm}}"])
def test_yaml_of_another_shape_is_refused(read, text):
    with pytest.raises(ProctorError, match=r"not a list of objects|nested too deeply"):
        read(text, "objects.yaml")
