import csv
import re
from collections import Counter
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import proctor
from proctor import ProctorError
from proctor.engine.opening import design_changes
from proctor.engine.overrides import resolve
from proctor.engine.protocol import open_protocol
from proctor.eval_protocols.sheet.planning import SheetDesign
from proctor.eval_protocols.sheet.prompts import PromptRow, read_prompts
from proctor.study.folder import Study
from proctor.study.records import Verdict

ROOT = Path(__file__).parents[3]
EVALUATION_SHEET = ROOT.parent / "shared/data/sheets/evaluation_sheet.csv"


def planned(folder, text, *overrides, policies=(), name="prompts.csv"):
    if text is not None:
        (folder / name).write_text(text)
    sheet = ["protocol=sheet", f"protocol.path={folder / name}"]
    summary = proctor.plan(folder / "study", policies, [*sheet, *overrides])
    return Study.open(folder / "study").snapshot(), summary.notes


def table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_a_prompt_column_is_enough(tmp_path):
    study, _ = planned(tmp_path, "Prompt\nOpen the drawer.\nShut it.\n", "protocol.repeats=2")
    assert [(t.id, t.instruction, t.repeat) for t in study.trials] == [
        ("sheet-000", "Open the drawer.", 0),
        ("sheet-001", "Shut it.", 0),
        ("sheet-000#2", "Open the drawer.", 1),
        ("sheet-001#2", "Shut it.", 1),
    ]
    assert study.manifest.judged_blind


@pytest.mark.skipif(not EVALUATION_SHEET.exists(), reason="../shared/data is absent")
def test_a_spa_bench_sheet_keeps_its_pairs_and_ignores_its_scores(tmp_path):
    study, notes = planned(tmp_path, EVALUATION_SHEET.read_text())
    assert [t.paired_with for t in study.trials] == ["", "", "sheet-001", "sheet-001", "sheet-002", ""]
    assert len({t.family for t in study.trials}) == 3
    assert study.trials[1].tags == {"scene": "lemon; lime; stapler; fork", "answer": "lemon"}
    assert len(study.manifest.report.comparisons) == 3
    assert not study.attempts
    assert "Status" in notes[0]


def test_the_example_plans(tmp_path):
    study, _ = planned(tmp_path, (ROOT / "docs/examples/prompts.csv").read_text())
    assert Counter(t.task for t in study.trials) == {"tidy": 2, "stack": 2}


@pytest.mark.parametrize(
    "text",
    [
        "task;PROMPT;repeats\r\nTidy;Lift it, then stop.;2\r\n;;\r\n tidy ;Wait.;\r\n",
        '\ufeffOur trials\n\nPrompt,Task,Repeats\n" Lift it, then stop.\n",Tidy,2.0\n\nWait.,TIDY,\n',
    ],
)
def test_untidy_sheets_give_the_same_trials(tmp_path, text):
    study, _ = planned(tmp_path, text, name="Prüfung (1).csv")
    assert [(t.id, t.instruction) for t in study.trials] == [
        ("tidy-000", "Lift it, then stop."),
        ("tidy-001", "Wait."),
        ("tidy-000#2", "Lift it, then stop."),
    ]


def test_worksheets_are_tasks(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    for title in ("Pouring", "Wiping"):
        worksheet = book.create_sheet(title)
        worksheet.append(["Episode", "Prompt"])
        worksheet.append([7, f"Start {title}."])
    book.save(tmp_path / "prompts.xlsx")
    study, notes = planned(tmp_path, None, name="prompts.xlsx")
    assert [t.id for t in study.trials] == ["pouring-007", "wiping-007"]
    assert "[Sheet] has no prompts" in notes[0]


@pytest.mark.parametrize(
    ("text", "own", "expected"),
    [
        ("Task,Ort\nGo,Here\n", {"prompt": "task", "scene": "ORT"}, PromptRow(prompt="Go", scene="Here")),
        ("Prompt\nGo\n", {"task": "Prompt"}, PromptRow(prompt="Go", task="Go")),
    ],
)
def test_any_header_can_be_named(tmp_path, text, own, expected):
    (tmp_path / "p.csv").write_text(text)
    assert read_prompts(tmp_path / "p.csv", own)[0] == [expected]


@pytest.mark.parametrize(
    ("text", "overrides", "cause"),
    [
        ("Episode,Prompt\n0,Go\n1,\n", [], "line 3: the prompt is blank"),
        ("Episode,Command\n0,Go\n", [], "protocol.columns.prompt=HEADER"),
        ("Prompt\n", [], "has no prompts"),
        ("Prompt,Where\nGo,Here\n", ["protocol.columns.scene=Were"], "Did you mean 'Where'"),
        ("Prompt\n#REF!\n", [], "the error #REF!"),
        ("Prompt,Repeats\nGo,1.000\n", [], "not a whole number"),
        ("Prompt,Repeats\nGo,0\n", [], "not a whole number"),
        ("Prompt,Repeats\nGo,999999999\n", [], "over 20,000 trials"),
        ("Task,Prompt\nTidy,Go\n,Stop\n", [], "Prompt 2 of the sheet has no task"),
        ("Task,Prompt\nAll,Go\n", [], "for a total"),
        ("Episode,Prompt,Model\n1,Go,a\n01,Go,b\n", [], "both sheet-001"),
        ("Prompt\nGo\n", ["judge=auto"], "Only a person"),
    ],
)
def test_a_doubtful_sheet_names_the_cause_and_freezes_nothing(tmp_path, text, overrides, cause):
    with pytest.raises(ProctorError, match=re.escape(cause)):
        planned(tmp_path, text, *overrides)
    assert not (tmp_path / "study").exists()


def test_a_baseline_that_needs_the_answer_is_refused(tmp_path):
    with pytest.raises(ProctorError, match="oracle needs a simulated scene"):
        planned(tmp_path, "Prompt\nGo\n", policies=["oracle"])


def test_doubtful_references_pair_nothing(tmp_path):
    rows = [
        "0,a,ood,k,",
        "1,b,reworded,k,0",
        "2,c,reworded,k,0",
        "3,d,id,m,0",
        "4,e,id,n,612",
        "5,f,direct,k,0",
    ]
    study, notes = planned(tmp_path, "\n".join(["Episode,Prompt,Condition,Family,Reference Episode", *rows]))
    assert {t.id: t.paired_with for t in study.trials if t.paired_with} == {"sheet-005": "sheet-000"}
    assert "Rows left unpaired: 4" in notes[0]


def test_the_rows_are_frozen_but_the_file_is_free(tmp_path):
    first, _ = planned(tmp_path, "Prompt,Status\nGo,\n")
    assert planned(tmp_path, "Prompt,Status\nGo,Success\n", name="moved.csv")[0].trials == first.trials
    with pytest.raises(ProctorError, match=re.escape("rows.0.prompt: 'Go' -> 'Stop'")):
        planned(tmp_path, "Prompt\nStop\n")
    (tmp_path / "prompts.csv").unlink()
    assert proctor.plan(tmp_path / "study").plan_hash == first.manifest.plan_hash


def test_the_conclusion_is_over_every_condition(tmp_path):
    text = "Prompt,Condition\nGo,Bright\nGo,Dim\n"
    study, _ = planned(tmp_path, text, "protocol.repeats=4", policies=["a=still", "b=still"])
    with Study.open(tmp_path / "study").writing() as store:
        for trial in study.trials:
            for policy in "ab":
                verdict = Verdict(success=policy == "a", author="operator-1", author_kind="person")
                store.add(store.start_attempt(policy, trial.id), verdict)
    report = proctor.report(tmp_path / "study")
    assert any("a beat b" in sentence for sentence in report.headline.conclusions)
    [tested] = [row for row in table(report.index.parent / "comparisons.csv") if row["p_adjusted"]]
    assert (tested["condition"], tested["pairs"], float(tested["p"])) == (
        "pooled",
        "8",
        pytest.approx(2 / 2**8),
    )


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(
        st.tuples(*[st.sampled_from("abAB")] * 3, st.integers(0, 8), st.integers(1, 3)),
        min_size=1,
        max_size=8,
    )
)
def test_ids_are_unique_and_no_trial_is_compared_twice(rows):
    prompts = [
        PromptRow(
            prompt="Go",
            episode=str(n),
            task=task,
            condition=kind,
            family=family,
            reference=str(cited),
            repeats=times,
        )
        for n, (task, kind, family, cited, times) in enumerate(rows)
    ]
    trials = {trial.id: trial for trial in SheetDesign(prompts, 1).trials()}
    assert len(trials) == sum(row[-1] for row in rows)
    paired = [trial for trial in trials.values() if trial.paired_with]
    assert len({(trial.condition, trial.paired_with) for trial in paired}) == len(paired)
    for trial in paired:
        partner = trials[trial.paired_with]
        assert (partner.family, partner.repeat) == (trial.family, trial.repeat)
        assert partner.condition != trial.condition


@pytest.mark.parametrize("source", ["protocol.path", "protocol.instruction"])
def test_a_prompt_keeps_its_lines_unless_the_study_was_frozen_with_them_joined(tmp_path, source):
    typed = "Open  it.\nThen shut it."
    (tmp_path / "p.csv").write_text(f'Prompt\n"{typed}"\n')
    command = {"protocol": "sheet", source: str(tmp_path / "p.csv") if source == "protocol.path" else typed}
    assert open_protocol(resolve(command)).plan().trials[0].instruction == typed

    frozen = open_protocol(resolve(command | {"protocol.as_typed": False})).config.model_dump(mode="json")
    del frozen["protocol"]["as_typed"]
    resumed = open_protocol(resolve(command, frozen=frozen))
    assert resumed.plan().trials[0].instruction == "Open it. Then shut it."
    assert not design_changes(frozen, resumed)
