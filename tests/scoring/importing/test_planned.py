import pytest

from proctor.core.errors import ProctorError
from proctor.study.folder import Study
from proctor.study.manifest import Manifest
from proctor.study.records import Amendment, PolicyEntry, Recording, Trial, Verdict
from tests.scoring.importing.sheets import REPORT, Lab, added

TRIALS = [
    Trial(
        id="t-1",
        task="counting",
        condition="ood",
        family="f",
        instruction="=2 in the bowl",
        tags={"lid": "1", "scene": "pen at (2.4, 20.2) cm"},
    ),
    Trial(id="t-2", task="counting", condition="direct", family="f", paired_with="t-1", tags={"lid": "0"}),
]
RECORDING = Recording(duration_s=1, frames=30)


def plan(lab, blind=False):
    manifest = Manifest(origin="planned", judged_blind=blind, report=REPORT)
    return Study.create(lab.root, manifest, TRIALS, [PolicyEntry(name=name, kind="lerobot") for name in "ab"])


def scored_plan(lab, *cells):
    lines = (lab.root / "plan.csv").read_text().splitlines()
    return "".join(f"{line},{cell}\n" for line, cell in zip(lines, cells, strict=True))


def run(study, policy, trial, success=None):
    with study.writing() as store:
        attempt = store.start_attempt(policy, trial)
        store.add(attempt, RECORDING)
        if success is not None:
            store.add(attempt, Verdict(success=success, author="operator", author_kind="person"))


def test_the_plan_with_a_column_for_each_policy_completes_the_study(lab):
    plan(lab)
    assert added(lab.imports(scored_plan(lab, "A,b", "1,0", "0,1"))) == (0, 4, 0, 0)
    assert lab.outcomes == {("a", "t-1"): True, ("a", "t-2"): False, ("b", "t-1"): False, ("b", "t-2"): True}
    assert (lab.study.complete, lab.study.amendments, lab.study.trials) == (True, [], TRIALS)


def test_ticks_and_crosses_are_outcomes(lab):
    plan(lab)
    lab.imports(scored_plan(lab, "a", "✓", "✗"))
    assert lab.outcomes == {("a", "t-1"): True, ("a", "t-2"): False}


def test_a_new_policy_is_an_amendment(lab):
    plan(lab)
    summary = lab.imports(scored_plan(lab, "Status", "Success", ""), policy="c")
    assert lab.outcomes == {("c", "t-1"): True}
    assert [(each.kind, each.subject) for each in lab.study.amendments] == [("add_policy", "c")]
    assert "added by an amendment" in summary.describe()


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ("trial,task,condition,a\nt-3,counting,id,1\n", "The plan has no trial 't-3'"),
        ("task,episode,a\ncounting,1,1\n", "Copy the trial column"),
        ("trial,condition,a\nt-1,id,1\n", "the condition 'id' here, but 'ood' in the study"),
        ('trial,scene,a\nt-1,"pen at (7.0, 20.2) cm",1\n', "another scene here than in the plan"),
        ("trial,a,b\nt-1,1,S\nt-2,1,F\n", "Under 'b', 'S' is not an outcome"),
    ],
)
def test_rows_must_match_the_frozen_plan(lab, sheet, message):
    plan(lab)
    with pytest.raises(ProctorError, match=message):
        lab.imports(sheet)


def test_a_recorded_rollout_takes_the_sheet_s_verdict(lab):
    run(plan(lab), "a", "t-1")
    lab.imports("trial,a\nt-1,1\n")
    [attempt] = lab.study.attempts
    assert (attempt.recording, attempt.verdict.success) == (RECORDING, True)


def test_a_blind_study_answers_alike_whoever_made_the_attempt(lab):
    study = plan(lab, blind=True)
    run(study, "a", "t-1", success=True)
    answers = set()
    for row in ("a,t-1,1", "a,t-1,0", "b,t-1,1", "b,t-1,0"):
        with pytest.raises(ProctorError, match="would reveal the policy") as refusal:
            lab.imports(f"policy,trial,status\n{row}\n")
        answers.add(str(refusal.value))
    assert len(answers) == 1
    assert added(lab.imports("trial,a\nt-2,1\n")) == (0, 1, 0, 0)
    assert "Corrected an outcome." in lab.imports("trial,a\nt-2,0\n").describe()

    with study.writing() as store:
        store.add_amendment(Amendment(kind="unblind"))
    assert added(lab.imports("trial,a\nt-1,0\n")) == (0, 0, 1, 0)


def test_the_plan_beside_results_gives_a_new_study_its_pairs(lab, tmp_path_factory):
    source = Lab(tmp_path_factory.mktemp("source"))
    plan(source)
    its_plan = (source.root / "plan.csv").read_text().replace("lid", "#lid")
    lab.imports("policy,trial,success\na,t-1,1\na,t-2,0\n", its_plan)
    assert (lab.trials["t-2"].paired_with, lab.trials["t-1"].instruction) == ("t-1", "=2 in the bowl")
    assert [policy.name for policy in lab.study.policies] == ["a"]


def test_a_sheet_saved_as_the_study_s_plan_is_not_overwritten(lab):
    sheet = "task,episode,condition,a\ncounting,7,id,1\n"
    lab.root.mkdir()
    (lab.root / "plan.csv").write_text(sheet)
    with pytest.raises(ProctorError, match="Choose another folder"):
        lab.imports(lab.root / "plan.csv")
    assert (lab.root / "plan.csv").read_text() == sheet
