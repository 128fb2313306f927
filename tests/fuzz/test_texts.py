"""What users type is read, or refused in words."""

import json
import math
from itertools import count
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from proctor import ProctorError
from proctor.agents.prompts import PromptConfig, frozen_prompt_config
from proctor.core.tabletop import Table
from proctor.core.utils.files import read_yaml, typed_path
from proctor.core.utils.spreadsheets import read_sheet
from proctor.core.values import parse
from proctor.datasets.tools.findings import numbered
from proctor.engine.config import StudyConfig
from proctor.engine.overrides import overridden, resolve
from proctor.engine.policy_specs import parse_policy
from proctor.engine.protocol import open_protocol
from proctor.eval_protocols.cityarena.sheets import read_tasks
from proctor.eval_protocols.cityarena.tasks import difficulty_named
from proctor.eval_protocols.cityarena.upstream.reading import read_result, results_sheets
from proctor.eval_protocols.sheet.prompts import read_prompts
from proctor.eval_protocols.spa_bench.planning.household.inventory import read_inventory
from proctor.scoring.importing import import_files
from tests.eval_protocols.cityarena.samples import FILES
from tests.fuzz.mutations import altered, from_file, readings, retyped, retyped_text
from tests.shipped import shipped

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
TABLE = Table.model_validate(shipped("spa_bench/table")["table"])
LAB = b"""seed: 3  # Ours.
runtime: &all {equal_wait: true, budget: {cost: 2.5}}
rig:
  spec: {<<: {fps: 30}, joints: [a, "b c"]}
protocol:
  tasks: [counting]
  note: |
    Two
    lines
"""
RESULTS = (
    b"task_id,task_type,status,scored_success,is_correct,evaluation_score,steps,elapsed_seconds,"
    b"final_position_x,final_position_z,temperature,llm_request_count,distance_to_goal,expected\n"
    b"41,counting,ANSWER,False,False,0.5,12,30.25,1.5,-2,0,13,,10\n"
    b"51,map_navigation,STEP_LIMIT,False,,0,50,99.5,3,4,0.2,50,12.5,x:1 y:2\n"
)
PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text("01:-.e_ on\n'é#"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("01<=on"), inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(PLAIN)
def test_yaml_that_a_study_stores_is_read_back_the_same(tmp_path_factory, value):
    content = yaml.safe_dump(value, allow_unicode=True).encode()
    assert from_file(tmp_path_factory.getbasetemp() / "study.yaml", read_yaml)(content) == value


@pytest.mark.parametrize("typed", ["010", "-012", "1:30", "1:30.5", "2024-05-01", "2024-13-45", "="])
def test_yaml_keeps_as_text_what_it_would_misread(tmp_path, typed):
    assert from_file(tmp_path / "lab.yaml", read_yaml)(f"on: {typed}".encode()) == {"on": typed}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rig:\n\tname: twin", "Line 2 is indented with a tab"),
        ("seed:\xa03\nrecord: false", "Line 1 has a no-break space"),
        ("rig:\n\xa0\xa0name: twin", "Line 2 has a no-break space"),
        ("```yaml\nseed: 3\n```", "Line 1 is a Markdown fence"),
        ("seed: 0x_", "cannot be read"),
        ("seed: 3\n\0", "line 2: not plain UTF-8"),
    ],
)
def test_yaml_names_a_cause_that_cannot_be_seen(tmp_path, text, cause):
    with pytest.raises(ProctorError, match=cause):
        from_file(tmp_path / "lab.yaml", read_yaml)(text.encode())


def test_a_sheets_cells_as_other_programs_write_them(tmp_path):
    changed = {"\u22122": "-2", "\uff11\uff0e\uff15": "1.5", "1.200e+01": "12", "0E+00": "0"}
    changed |= {"pen\0": "pen", "\x1b[32mpen\x1b[0m": "pen"}
    kept = ["2\xb2", "1.23E+11", "1.25e+01"]
    read = from_file(tmp_path / "a.csv", lambda path: read_sheet(path, ["name"]))
    rows = read("\n".join(["name", *changed, *kept]).encode()).rows
    assert [row.get("name") for row in rows] == [*changed.values(), *kept]


def test_a_tilde_that_lacks_its_slash():
    assert typed_path("~/absent") == Path.home() / "absent"
    with pytest.raises(ProctorError, match="Write ~/"):
        parse_policy("lerobot:~checkpoints/last")


def test_a_seed_with_a_leading_zero_is_decimal(tmp_path):
    assert from_file(tmp_path / "lab.yaml", lambda path: resolve([], path))(b"seed: 010").seed == 10


def test_yaml_gives_only_what_json_can_hold(tmp_path):
    for value in readings(from_file(tmp_path / "lab.yaml", read_yaml), retyped(LAB, 400)):
        assert json.loads(json.dumps(value)) == value


def test_a_labs_config(tmp_path):
    lab = yaml.safe_load(LAB) | {"protocol": {"name": "spa_bench"}}
    texts = (yaml.safe_dump(value).encode() for value in altered(lab, 40))
    readings(from_file(tmp_path / "lab.yaml", lambda path: resolve([], path).design()), texts)


@pytest.mark.parametrize("override", ["+a.b.0=[1.5,{c:'d e'}]", "~a.b", "a.b=Prüfung (1).csv"])
def test_overrides(override):
    for result in readings(lambda text: overridden({"a": {"b": [1]}}, [text]), retyped_text(override, 60)):
        json.dumps(result, ensure_ascii=False).encode()


@pytest.mark.parametrize(
    "spec",
    ["a=zenoh://127.0.0.1:7447/act", "lerobot:~/act/checkpoints/last", "vllm:a/b:7@http://127.0.0.1:1/v1"],
)
def test_policy_specs(spec):
    """Parsing alone, which reaches no address."""
    assert all(request.name for request in readings(parse_policy, retyped_text(spec, 60)))


@pytest.mark.parametrize(
    "policy",
    [
        {"kind": "lerobot", "name": "a", "path": "act", "cameras": {"wrist": "top"}},
        {"kind": "openpi", "address": "127.0.0.1:1"},
        {"kind": "openai", "model": "m", "prompt_file": "p.txt", "extra_body": {"seed": 1}},
    ],
)
def test_policy_files(tmp_path, policy):
    read = from_file(tmp_path / "policy.yaml", lambda path: parse_policy(str(path)))
    readings(read, (yaml.safe_dump(value).encode() for value in altered(policy, 60)))


def test_prompt_files(tmp_path):
    defaults = PromptConfig(prompt={"system": "a", "task": "b"})
    read = from_file(tmp_path / "p.yaml", lambda path: frozen_prompt_config({"prompt_file": path}, defaults))
    for brief in readings(read, retyped(b"system: |\n  Walk {steps}.\ntask: 'Go'\n", 150)):
        assert all(text.strip() for text in brief["prompt"].values())


@pytest.mark.parametrize(
    "overrides",
    [["protocol=pick_place"], ["protocol=cityarena", "protocol.world=town"], ["protocol=campus_qa"]],
)
def test_a_protocols_settings(overrides):
    def read(protocol):
        return open_protocol(parse(StudyConfig, config | {"protocol": protocol}, "it")).report_spec()

    config = resolve(overrides).model_dump()
    readings(read, [config["protocol"], *altered(config["protocol"], 30)])


def test_sheets_of_outcomes(tmp_path):
    def read(path):
        study = tmp_path / str(next(numbers))
        import_files(study, [path], report=report, policy=None, task=None, rollouts=[])

    numbers, report = count(), open_protocol(resolve()).report_spec()
    sheet = b"task,episode,condition,paired_with,pi05,act\ncounting,0,ood,,0,0\ncounting,1,direct,0,1,0\n"
    readings(from_file(tmp_path / "outcomes.csv", read), [sheet, *retyped(sheet, 15)])


def test_prompt_sheets(tmp_path):
    read = from_file(tmp_path / "prompts.csv", lambda path: read_prompts(path, {})[0])
    for prompts in readings(read, retyped((EXAMPLES / "prompts.csv").read_bytes(), 200)):
        assert all(row.prompt for row in prompts)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("objects.csv", b"name,size (cm),states,qty\n2 red pens,14 x 1 x 1,,\ncup,1 1/2 in,open/closed,2\n"),
        (
            "objects.yaml",
            b"- {name: red pen, size: [14 cm, 10 mm]}\n- {name: cups, width: 3.5 cm, states: [open]}",
        ),
    ],
    ids=["csv", "yaml"],
)
def test_inventories(tmp_path, name, content):
    read = from_file(tmp_path / name, lambda path: read_inventory(path, TABLE)[0])
    for items in readings(read, retyped(content, 200)):
        assert all(0 < side_m < math.inf for item in items for side_m in item.size_m)


@pytest.mark.parametrize("family", FILES)
def test_city_tasks(tmp_path, family):
    read = from_file(tmp_path / f"{family}.csv", lambda path: list(read_tasks(path.parent)))
    readings(read, retyped(FILES[family].encode(), 60))


def test_lists_of_episodes():
    for chosen in readings(lambda text: numbered(text, 20, "--drop"), retyped_text("0-9, 12", 200)):
        assert chosen <= set(range(20))


def test_a_difficulty_has_one_spelling():
    assert {difficulty_named(text) for text in ("hard", "HARD", "Hard.", "\uff28ard")} == {"Hard"}


def test_city_results(tmp_path):
    def read(path):
        return [read_result(sheet, row, "all") for sheet in results_sheets(path) for row in sheet.rows]

    for results in readings(from_file(tmp_path / "results.csv", read), retyped(RESULTS, 150)):
        assert all(result.recording.duration_s >= 0 for result in results)
