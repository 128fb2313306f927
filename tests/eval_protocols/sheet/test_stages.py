"""Stages, progress and time to success, from the sheet to the report."""

import re

import numpy as np
import pytest
import yaml
from sklearn.metrics import cohen_kappa_score
from statsmodels.stats.inter_rater import cohens_kappa

import proctor
from proctor import ProctorError
from proctor.console.label.service import LabelService
from proctor.eval_protocols.sheet.planning import SheetDesign
from proctor.eval_protocols.sheet.prompts import read_prompts
from proctor.scoring.agreement import agreements, weighted_cohen
from proctor.scoring.analysis import Analysis
from proctor.scoring.policy_results import gather_policy_results, read_sources
from proctor.scoring.report.raters import missing_data_caveats
from proctor.study.folder import Study
from proctor.study.labels import Label, consensus_by_attempt
from proctor.study.manifest import Manifest
from proctor.study.records import Recording, Verdict
from tests.eval_protocols.sheet.test_sheet import planned
from tests.scoring.studies import BARE

STAGES = ("open", "grasp", "place", "close")
STAGED = f"protocol.stages=[{','.join(STAGES)}]"
SUCCESS = {"success": True}
GUARD = {"author": "guard", "author_kind": "simulator"}


def scored(folder, verdicts, *overrides):
    """A finished study with these verdicts for each policy. Every rollout ran for 20 s."""
    folder.mkdir(exist_ok=True)
    repeats = f"protocol.repeats={len(next(iter(verdicts.values())))}"
    policies = [f"{name}=still" for name in verdicts]
    plan, _ = planned(folder, "Prompt\nPut the sock away.\n", repeats, *overrides, policies=policies)
    study = Study.open(folder / "study")
    with study.writing() as store, store.transaction():
        for policy, given in verdicts.items():
            for trial, fields in zip(plan.trials, given, strict=True):
                attempt = store.start_attempt(policy, trial.id)
                store.add(attempt, Recording(duration_s=20, frames=600, videos={"front": "front.mp4"}))
                usual = {"success": False, "author": "operator-1", "author_kind": "person"}
                store.add(attempt, Verdict(**usual | fields))
    return study


def after(count):
    return {"stages_completed": count}


def analysis_of(*studies):
    sources = read_sources(studies)
    return Analysis(sources, gather_policy_results(sources))


def design(folder, text, default=()):
    (folder / "prompts.csv").write_text(text)
    return SheetDesign(read_prompts(folder / "prompts.csv", {})[0], 1, default)


@pytest.mark.parametrize(
    "cell",
    [
        "open,grasp,place,close",
        " open; grasp; place; close; ",
        "open -> grasp → place > close",
        "[open, grasp, place, close]",
        "open\ngrasp\nplace\nclose",
    ],
)
def test_stages_are_read_however_they_are_separated(tmp_path, cell):
    assert design(tmp_path, f'Prompt,Stages\nGo,"{cell}"\n').report(60)["stages"] == {"sheet": STAGES}


def test_one_row_gives_its_task_s_stages_and_the_setting_gives_the_rest(tmp_path):
    text = "Task,Prompt,Stages\nSock,Go,\nSock,Run,a;b\nCup,Go,-\n"
    assert design(tmp_path, text, STAGES).report(60)["stages"] == {"sock": ("a", "b"), "cup": STAGES}
    assert design(tmp_path, text).notes == ["Tasks without stages, whose progress is 0 or 1: Cup."]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("Go,4", "line 2: cannot read the stages '4'. Name from 2 to 9"),
        ("Go,a;b;A", "a name of its own"),
        ("Go,a;b\nRun,a;c", "different stages: [a, b] and, in sheet-001, [a, c]"),
    ],
)
def test_doubtful_stages_are_refused(tmp_path, rows, cause):
    with pytest.raises(ProctorError, match=re.escape(cause)):
        design(tmp_path, f"Prompt,Stages\n{rows}\n")


@pytest.mark.slow
def test_progress_ranks_policies_that_never_succeed(tmp_path):
    study = scored(tmp_path, {"late": [after(3)] * 12, "early": [after(0), after(1)] * 6}, STAGED)
    report = proctor.report(study.root)
    assert any("late beat early" in sentence for sentence in report.headline.conclusions)
    assert "Stages completed" in report.index.read_text()
    results = proctor.load_study(study.root)
    [tested] = results.comparisons().dropna(subset="p_adjusted").itertuples()
    assert (tested.metric, tested.difference) == ("progress", 0.625)
    shares = results.summary().query("task == 'all' and metric.str.startswith('stages.')", engine="python")
    assert shares.groupby("policy").value.agg(list).to_dict() == {
        "late": [1, 1, 1, 0],
        "early": [0.5, 0, 0, 0],
    }


@pytest.mark.slow
def test_every_scored_attempt_has_progress_and_a_time_and_they_survive_an_import(tmp_path):
    verdicts = [SUCCESS | after(1), after(2) | {"note": "=slipped"}, after(7), GUARD | after(3), {}]
    study = scored(tmp_path, {"a": verdicts}, STAGED)
    results = proctor.load_study(study.root).results()
    assert list(results.progress) == [1, 0.5, 0.75, 0, 0]
    assert list(results.time_to_success_s) == [20, 60, 60, 60, 60]
    assert (set(results.duration_s), list(results.note.dropna())) == ({20}, ["=slipped"])
    [caveat] = missing_data_caveats(analysis_of(study))
    assert caveat.startswith("No stage was given for 1 failure (1 of a).")

    (copy := tmp_path / "copy").mkdir()
    planned(copy, "Prompt\nPut the sock away.\n", "protocol.repeats=5", STAGED)
    results.astype({"success": int}).to_csv(copy / "results.csv", index=False)
    proctor.import_results(copy / "study", copy / "results.csv")
    columns = ["progress", "duration_s", "time_to_success_s"]
    assert proctor.load_study(copy / "study").results()[columns].equals(results[columns])


def test_only_a_study_that_needs_version_2_has_it(tmp_path):
    study, _ = planned(tmp_path, "Prompt\nGo\n", STAGED)
    stored = (tmp_path / "study/study.yaml").read_text()
    assert yaml.safe_load(stored)["format_version"] == study.manifest.format_version == 2
    assert not re.search("(?i)spa.bench|instance|intervention", stored)
    plain = Manifest(origin="imported", report=BARE).model_dump()
    assert plain["format_version"] == 1
    assert "stages" not in plain["report"]


def test_a_study_from_before_stages_goes_on_ignoring_that_column(tmp_path):
    study, notes = planned(tmp_path, "Prompt,Stages\nGo,3\n", "~protocol.columns.stages")
    assert not study.manifest.report.stages
    assert "does not use: Stages" in notes[0]
    assert planned(tmp_path, None)[0].trials == study.trials


def test_a_metric_that_nothing_measures_is_said_to_be_missing(tmp_path):
    metrics = "[{id:duration_s,title:Duration,kind:unbounded},{id:force_n,title:Force,kind:unbounded}]"
    analysis = analysis_of(scored(tmp_path, {"a": [SUCCESS]}, f"+protocol.report.metrics={metrics}"))
    assert analysis.mean(analysis.policies[0], analysis.spec.metric("duration_s"), "sheet").value == 20
    [caveat] = missing_data_caveats(analysis)
    assert caveat.endswith("missing from this report: Force.")


def test_times_under_different_limits_are_not_compared(tmp_path):
    studies = [scored(tmp_path / f"{s}", {f"p{s}": [{}]}, f"protocol.time_limit_s={s}") for s in (30, 60)]
    analysis = analysis_of(*studies)
    first, second = (
        analysis.mean(p, analysis.spec.metric("time_to_success_s"), "sheet") for p in analysis.policies
    )
    assert (first.value, second) == (30, None)


def test_raters_give_the_stage(tmp_path):
    study = scored(tmp_path, {"a": [after(1) | {"note": "kept"}, SUCCESS, GUARD]}, STAGED)
    service = LabelService(study)
    handles = {rollout.attempt: handle for handle, rollout in service.view().rollouts.items()}

    def rate(rater, attempt, count, role="rating"):
        label = Label(failure_mode="drop", author=rater, author_kind="person", role=role, **after(count))
        service.save(handles[attempt], label)
        return proctor.load_study(study.root).results().progress[attempt - 1]

    assert rate("rater-1", 1, None) == 0.25
    assert rate("rater-1", 1, 3) == 0.75
    assert rate("rater-2", 1, 2) == 0.5
    assert rate("rater-2", 1, 0, "settlement") == 0
    service.undo("rater-2", service.view().last_label("rater-2").id)
    results = proctor.load_study(study.root).results()
    assert (results.progress[0], results.note[0]) == (0.5, "kept")
    assert rate("rater-1", 2, 1) == rate("rater-2", 2, 1) == 0.25
    assert rate("rater-1", 3, 3) == rate("rater-2", 3, 0) == 0
    with pytest.raises(ProctorError, match="that many stages"):
        rate("rater-1", 1, 4)

    snapshot = study.snapshot()
    [found] = [
        a for a in agreements(snapshot, consensus_by_attempt(snapshot.label_log)) if a.about == "Stage"
    ]
    assert (found.attempts, found.kappa.describe()) == ((1, 2), "Cohen's weighted kappa 0.50")


@pytest.mark.parametrize("seed", range(3))
def test_weighted_kappa_matches_scikit_learn_and_statsmodels(seed):
    random = np.random.default_rng(seed)
    first = random.choice([0, 1, 3, 4], 60)
    second = np.clip(first + random.integers(-2, 2, 60), 0, 4)
    kappa = weighted_cohen(list(zip(first / 4, second / 4, strict=True)))
    assert kappa.value == pytest.approx(cohen_kappa_score(first, second, labels=range(5), weights="linear"))
    table = np.histogram2d(first, second, bins=np.arange(6))[0]
    assert kappa.standard_error == pytest.approx(cohens_kappa(table, wt="linear").std_kappa)
