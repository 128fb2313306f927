import pyarrow.parquet as pq
import pytest

import proctor
from proctor.datasets import layout, tables
from tests.datasets.recordings import contents, instruction_of
from tests.datasets.tools.makers import EVERY_ROW, assert_shows, edit_json

OLD = '"pick up the ""CAFÉ"" cup 0."'
"""Episodes 0 and 3 have it, in another case and without the full stop."""


@pytest.fixture
def relabel(tmp_path, out):
    def run(root, text):
        (tmp_path / "masks.csv").write_text(text, encoding="utf-8")
        return proctor.relabel_dataset(root, out, sheet=tmp_path / "masks.csv")

    return run


@pytest.mark.slow
def test_lerobot_sees_the_new_prompts_and_no_trace_of_the_old(either, out, relabel, stock):
    written = relabel(
        either, f"episode,old_instruction,new_instruction\n,{OLD},Put a cup\n1,,Put a cup\n2,,\n"
    )
    assert written.notes == ("Changed the instruction of 3 episodes.",)
    dataset = stock(out)
    assert_shows(dataset, EVERY_ROW, instruction=lambda n: instruction_of(2) if n == 2 else "Put a cup")
    assert list(dataset.meta.tasks.index) == ["Put a cup", instruction_of(2)]
    assert contents(out, "*.mp4") == contents(either, "*.mp4")


@pytest.mark.parametrize(
    "text",
    [
        'episodes,instruction\n"0, 3",Masked\n',
        "Masks for the cups\n\nEpisode Index;Masked Prompt;Notes\n0.0;Masked;first\n\n3 - 3;Masked;\n",
        f"Prompt,New prompt\n{OLD},Masked\n",
        "task,episode,instruction\nobject_state,0 3,Masked\n",
    ],
)
def test_sheets_as_people_write_them(ours, out, relabel, text):
    relabel(ours, text)
    tasks = pq.read_table(out / layout.listing_path(0))["tasks"].to_pylist()
    assert tasks == [["Masked"], [instruction_of(1)], [instruction_of(2)], ["Masked"]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("4,,Masked", "line 2: there is no episode 4"),
        ("01-Mar,,Masked", "line 2: cannot read '01-Mar'"),
        (",Stack the plates,Masked", "no episode says"),
        (f"1,{OLD},Masked", "episode 1 says"),
        ("0-1,,Masked\n1,,Other", "line 2 and .* line 3 differ about episode 1"),
        (",,Masked", "say which episodes"),
        ("1,,\x07Masked", "control character"),
        ("1,,", "has nothing under"),
    ],
)
def test_mistakes_name_their_line_and_leave_nothing(ours, out, relabel, rows, message):
    with pytest.raises(proctor.ProctorError, match=message):
        relabel(ours, f"episode,old_instruction,new_instruction\n{rows}\n")
    assert not out.exists()


def test_a_second_column_of_task_numbers_follows_the_new_instructions(ours, copy, out, relabel):
    root, key = copy(ours), "annotation.human.task_description"
    edit_json(root / layout.INFO, lambda info: info["features"].update({key: info["features"]["task_index"]}))
    for path in root.glob("data/*/*.parquet"):
        rows = pq.read_table(path)
        pq.write_table(rows.append_column(key, rows["task_index"]), path)
    relabel(root, "episode,instruction\n1,Masked\n")
    rows = pq.read_table(out / layout.data_path(0))
    assert rows[key] == rows["task_index"]
    assert tables.read_tasks(out / layout.TASKS)[rows[key][32].as_py()] == "Masked"
