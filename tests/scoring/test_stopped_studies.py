"""The report of a study that can stop early, and of a fixed study that was amended after a look."""

import re

import pytest

from proctor.api.loading import load_study
from proctor.scoring.intervals import wilson
from proctor.scoring.sequential.evidence import evidence_of
from proctor.scoring.sequential.monitor import Monitor, StoppingPlan
from proctor.study.records import Amendment, Trial, Void
from proctor.study.stopping import Stopping
from tests.scoring.studies import Written, always, literal, make_study, matched, verdict
from tests.scoring.test_ranking import blocks, document_of, svg, texts

TRIALS = [
    Trial(id=str(n), task=("counting", "size")[n // 2 % 2], condition="ood", family=str(n), instruction="Go")
    for n in range(60)
]


def never(trial):
    return False


def mostly(trial):
    return int(trial.id) % 5 > 0


def stopped(root, policies, goal="compare", trials=TRIALS, overrun=0, families=None):
    """Runs families in their order while the rule needs them, and then `overrun` more, as workers might."""
    study = make_study(
        root, trials, dict.fromkeys(policies, lambda _: None), stopping=Stopping(gap=30, goal=goal)
    )
    snapshot = study.snapshot()
    plan = StoppingPlan(snapshot)
    monitor = Monitor(plan, snapshot)
    with study.writing() as store, store.transaction():
        for place, family in enumerate(plan.families[:families]):
            late = monitor.stopped and place < monitor.entered + overrun
            slots = [(p, t) for t in family for p in policies if late or monitor.is_needed(p, t.id)]
            for name, trial in slots:
                store.add(store.start_attempt(name, trial.id), verdict(policies[name](trial)))
            monitor.record({(name, trial.id): float(policies[name](trial)) for name, trial in slots})
    with study.writing() as store:
        store.set_cutoffs(monitor.cutoffs())
    return study


def rescore(study, policy, success):
    attempts = [attempt.id for attempt in study.snapshot().attempts if attempt.policy == policy]
    with study.writing() as store, store.transaction():
        for attempt in attempts:
            store.add(attempt, verdict(success))


def amend(study, kind, subject):
    with study.writing() as store:
        store.add_amendment(Amendment(kind=kind, subject=subject))


def findings(*studies):
    return " ".join(f"{finding.text} {finding.support}" for finding in document_of(*studies).findings)


def planned_rows(study):
    rows = load_study(study.root).comparisons()
    return rows[(rows.task == "all") & (rows.condition == "ood") & (rows.metric == "success")]


@pytest.mark.slow
def test_every_file_gives_the_intervals_that_allow_for_stopping(tmp_path):
    study = stopped(tmp_path, {"old": never, "new": mostly}, overrun=2)
    evidence, written = evidence_of(study.snapshot()), Written(study)
    [test], run = evidence.tests, evidence.families
    assert run < 20
    interval = f"+{-100 * test.high:.1f} to +{-100 * test.low:.1f}"
    assert f"95% interval {interval}; corrected p < 0.05." in written.report.headline.conclusions[0]
    assert (
        f"stopped itself after {run} of 60 planned trials, and saved {116 - 2 * run} of 120"
        in written.conclusions
    )
    assert "Estimates lean high" in written.conclusions
    assert "Holm" not in written.text
    assert (
        f"Not needed by the stop rule {60 - run} {60 - run} Of those, run and not counted 2 2" in written.text
    )
    assert len(written.rows("results")) == 2 * run

    row = written.row("comparisons", task="all", condition="ood")
    numbers = [float(row[name]) for name in ("low", "high", "p", "p_adjusted")]
    assert numbers == [test.low, test.high, test.p, test.p_adjusted]
    assert planned_rows(study)[["low", "method", "ignores_stopping"]].values.tolist() == [
        [test.low, "betting", False]
    ]
    assert written.row("comparisons", task="size")["ignores_stopping"] == "1"
    assert written.row("summary", task="size", policy="new", metric="success")["ignores_stopping"] == "1"

    own, mean = written.row("summary", task="all", policy="old", metric="success"), evidence.means["old"]
    assert (float(own["high"]), own["ignores_stopping"]) == (mean.high, "0")
    assert mean.high > wilson(0, run)[1]
    assert written.report.headline.rows[0][-1] == f"0.0\N{EN DASH}{100 * mean.high:.1f}"
    for name in ("policy-ranking", "overview"):
        latex = (written.folder / f"tables/{name}.tex").read_text()
        assert f"(0.0--{100 * mean.high:.1f})" in latex
        assert "estimates lean high" in latex
        assert "Wilson" not in latex
    assert written.page.count(">new above old<") == 2  # The evidence is drawn again for a phone.
    assert "Any others ignore it." in written.page.partition('id="section-all_results"')[2][:400]


def test_a_study_that_finds_no_difference_calls_none_equal_and_sizes_the_next(tmp_path):
    text = findings(stopped(tmp_path, {"a": mostly, "b": mostly}))
    assert "The data cannot tell a and b apart" in text
    assert "A gap of 30 points became implausible, which does not show that they are equal." in text
    assert 100 < int(re.search(r"stopping.gap=15, needs up to (\d+) trials of each", text)[1]) < 400


def test_an_unfinished_study_concludes_nothing_but_its_intervals_already_allow_for_stopping(tmp_path):
    study = stopped(tmp_path, {"old": never, "new": always}, families=3)
    assert findings(study).startswith("Interim")
    [row] = planned_rows(study).itertuples()
    assert (row.method, row.pairs, row.p_adjusted == row.p_adjusted) == ("betting", 3, False)


def test_rescoring_withdraws_a_conclusion_and_never_creates_one(tmp_path):
    decided = stopped(tmp_path / "decided", {"old": never, "new": always})
    rescore(decided, "old", True)
    assert findings(decided).startswith("Re-scoring has withdrawn the study's conclusion on old minus new.")
    level = stopped(tmp_path / "level", {"a": always, "b": always})
    rescore(level, "a", False)
    assert findings(level).startswith("The data cannot tell")
    for study in (decided, level):
        [row] = planned_rows(study).itertuples()
        assert row.p_adjusted >= 0.05
        assert row.low <= 0 <= row.high


def test_trials_that_ran_out_of_retries_are_also_counted_as_failures_under_stopping(tmp_path):
    lost = [Void(cause="fault", reason="Cable")] * 3
    policies = {"old": never, "new": lambda trial: int(trial.id) % 4 == 0 or lost}
    study = make_study(tmp_path, TRIALS[:40], policies, stopping=Stopping(gap=30))
    rows = load_study(study.root).comparisons().query("task == 'all' and condition == 'ood'")
    assert rows.metric.tolist() == ["success", "success_lost_as_failed"]
    assert rows.method.tolist() == ["betting"] * 2
    assert rows.difference.iloc[0] == -1 < rows.difference.iloc[1]


def test_a_comparison_of_conditions_is_the_stop_rules_own_too(tmp_path):
    study = stopped(tmp_path, {"literal": literal}, trials=matched(40))
    assert findings(study).startswith("literal did better on Direct")
    rows = load_study(study.root).comparisons()
    assert set(rows[rows.comparison == "direct_vs_ood"].method) == {"betting"}


def test_a_stopped_study_keeps_its_conclusion_beside_another_and_is_not_tested_against_it(tmp_path):
    early = stopped(tmp_path / "early", {"old": never, "new": always})
    fixed = make_study(tmp_path / "fixed", TRIALS, {"c": mostly, "d": never})
    document = document_of(early, fixed)
    beat = {row[0][3:]: row[3] for row in texts(document.ranking)}
    assert beat == {"new": "old", "c": "d", "old": "\N{EN DASH}", "d": "\N{EN DASH}"}
    assert document.ranking.rows[0].cells[4].details == ("not tested against c and d",)
    assert any(finding.text.startswith("early: The study stopped itself") for finding in document.findings)


def test_the_best_is_a_pick_and_the_dropped_are_compared_on_shared_trials_only(tmp_path):
    study = stopped(tmp_path, {"poor": never, "good": always, "fair": mostly}, "best")
    evidence, document = evidence_of(study.snapshot()), document_of(study)
    assert document.ranking is None
    assert document.findings[0].text.startswith(
        "The pick is good. If one policy leads all the others by 30 points"
    )
    ran = evidence.dropped["poor"]
    assert ran < evidence.dropped["fair"]
    assert [(row[0], row[3]) for row in texts(document.pick)][::2] == [
        ("good", "Picked"),
        ("poor", f"Dropped after {ran} trials"),
    ]
    assert document.pick.rows[2].cells[2].details == (f"on {ran} shared trials",)
    rows = load_study(study.root).comparisons()
    assert rows[["low", "high", "p", "p_adjusted"]].isna().all(axis=None)
    assert planned_rows(study).pairs.tolist() == [ran, ran, evidence.dropped["fair"]]
    figure = blocks(document, "early-stopping")[1]
    assert [(name, len(values)) for name, values in figure.lines][:2] == [
        ("poor", ran),
        ("good", evidence.families),
    ]
    assert ">Trials run<" in svg(figure)

    rescore(study, "good", False)
    assert findings(study).startswith(
        "No pick stands. The study chose good, but the verdicts have been re-scored"
    )


@pytest.mark.parametrize(
    ("withdrawn", "blind", "concludes"), [(40, False, False), (40, True, True), (2, False, True)]
)
def test_a_task_withdrawn_after_a_look_leaves_only_conclusions_that_it_could_not_change(
    tmp_path, withdrawn, blind, concludes
):
    trials = [t.model_copy(update={"task": "size" if int(t.id) < withdrawn else "counting"}) for t in TRIALS]
    policies = {
        name: lambda trial, result=result: result if trial.task == "counting" else None
        for name, result in {"good": True, "bad": False}.items()
    }
    study = make_study(tmp_path, trials, policies, judged_blind=blind)
    amend(study, "withdraw_task", "size")
    assert findings(study).startswith(
        "good beat bad" if concludes else "There is no conclusion on good minus bad"
    )
    assert (planned_rows(study).p_adjusted.item() < 0.05) == concludes
    assert any("after results could be read" in text for text in document_of(study).caveats) != blind


def test_a_policy_withdrawn_after_a_look_lowers_no_other_p(tmp_path):
    policies = {"a": always, "b": mostly, "gone": lambda trial: False if int(trial.id) < 30 else None}
    study = make_study(tmp_path, TRIALS, policies)
    amend(study, "withdraw_policy", "gone")
    row = planned_rows(study).iloc[0]
    assert row.p_adjusted == pytest.approx(3 * row.p)


def test_trials_added_after_a_look_give_no_conclusion(tmp_path):
    study = make_study(tmp_path, TRIALS[:20], {"good": always, "bad": never})
    with study.writing() as store:
        store.add_trials(TRIALS[20:21])
        store.add_amendment(Amendment(kind="add_trials", subject="20"))
        for name in ("good", "bad"):
            store.add(store.start_attempt(name, "20"), verdict(name == "good"))
    assert findings(study).startswith("Trials were added after results could be read")
    assert planned_rows(study).p_adjusted.isna().all()
