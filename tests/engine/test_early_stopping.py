"""Studies that stop early, through the public functions and an operator's session."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest
import yaml

import proctor
from benchmarks.stopping import singles
from proctor import ProctorError
from proctor.api.stop_rules import stop_rules
from proctor.arm.operator import Leave, SkipScene, Undo
from proctor.cli.output import show_status
from proctor.cli.plan import show_forecast
from proctor.engine.engine import Engine, Executor
from proctor.engine.opening import open_study
from proctor.engine.staging import StudyCommitter, stage
from proctor.scoring.sequential.evidence import evidence_of
from proctor.scoring.sequential.monitor import StoppingPlan
from proctor.study.folder import Study
from proctor.study.order import ordered_families
from proctor.study.records import Trial, Verdict
from tests.arm.test_session import FAIL, FINISH, PASS, operator_session
from tests.engine.rigged import design, policies, succeeds

CLEAR, FOUR = policies("p100", "p0"), policies("p90", "p60", "p10_a", "p10_b")


def snapshot(study):
    return Study.open(study).snapshot()


def evidence(study):
    return evidence_of(snapshot(study))


def result(study):
    """The evidence, less its counts of attempts that were under way at the stop."""
    return replace(evidence(study), attempts=0, saved_attempts=0)


def conclusions(study):
    return " ".join(proctor.report(study).headline.conclusions)


def rescore(study, policy, success, count=None):
    with Study.open(study).writing() as store, store.transaction():
        for attempt in [a for a in store.attempts() if a.policy == policy][:count]:
            store.add(attempt.id, Verdict(success=success, author="rater", author_kind="person"))


class Shuffled(Executor):
    """Has several attempts under way, and ends them in a random order."""

    runs_in_background, capacity = False, 7

    def __init__(self, runner, seed):
        self.runner, self.random = runner, Random(seed)

    def submit(self, job):
        return lambda: stage(self.runner, job)

    def next_to_commit(self, jobs):
        return self.random.randrange(len(jobs))

    def close(self):
        pass


def test_the_benchmarks_study_in_memory_stops_where_a_stored_one_does(study):
    stored = proctor.run(study, CLEAR, design(stopping_gap=20)).total.scored
    rollouts, _ = singles(40, gap=20).run(np.tile([1.0, 0.0], (40, 1)), seed=0)
    assert rollouts == stored < 80


def test_a_clear_winner_ends_the_study_and_it_stays_ended(study, capsys):
    progress = []
    status = proctor.run(study, CLEAR, design(stopping_gap=20), on_progress=progress.append)

    found = evidence(study)
    [test] = found.tests
    assert (test.state, test.value, test.high) == ("concluded", 1, 1)
    assert test.low >= 0
    assert test.p_adjusted < 0.05
    assert test.wealth[-2][0] <= found.threshold == 40 < test.wealth[-1][0]
    assert status.complete
    assert status.total.scored == 2 * found.families < 20
    assert status.saved == found.saved_attempts == 80 - status.total.scored
    assert (progress[0].total, progress[-1].total) == (80, progress[-1].done)
    assert proctor.run(study, CLEAR, design(stopping_gap=20)) == proctor.run(study) == status
    show_status(status)
    assert f"Stopping early saved {status.saved} attempts" in capsys.readouterr().out


def test_policies_that_cannot_be_told_apart_end_it_with_no_conclusion(study):
    assert proctor.run(study, policies("p100_a", "p100_b"), design(stopping_gap=30)).saved == 60
    [test] = evidence(study).tests
    assert (test.state, test.p_adjusted) == ("futile", 1)
    assert test.low < 0 < test.high


def test_a_plan_that_runs_out_first_is_complete_and_undecided(study):
    status = proctor.run(study, CLEAR, design(stopping_gap=20, families=4))
    assert (status.complete, status.saved) == (True, 0)
    assert (evidence(study).families, evidence(study).tests[0].state) == (4, "undecided")


@pytest.mark.slow
@pytest.mark.parametrize(("goal", "named"), [("compare", policies("p90", "p10")), ("best", FOUR)])
def test_the_result_depends_neither_on_the_order_of_commits_nor_on_resumes(tmp_path, goal, named):
    settings = design(stopping_gap=30, stopping_goal=goal, sizes=[1, 1, 2])
    proctor.plan(tmp_path / "order", named, settings)
    first, second, *_ = (family[0].id for family in StoppingPlan(snapshot(tmp_path / "order")).families)
    settings |= {"+protocol.faults": {first: 1, second: 9}, "runtime.max_faults_in_a_row": 99}
    whole = proctor.run(tmp_path / "whole", named, settings)
    assert whole.saved
    assert whole.total.out_of_retries == len(named)

    while not proctor.run(tmp_path / "pieces", named, settings, limit=11).complete:
        pass
    opened = open_study(tmp_path / "shuffled", named, settings, None, to_run=True)
    with opened.study.writing() as store:
        committer = StudyCommitter(opened.study, store, opened.protocol)
        queue = committer.remaining(list(named), None)
        Engine(committer, queue, stop_rules(opened, committer, queue)).run(Shuffled(opened.protocol, seed=1))

    assert proctor.status(tmp_path / "shuffled").complete
    assert proctor.status(tmp_path / "shuffled").total.scored > whole.total.scored
    assert result(tmp_path / "whole") == result(tmp_path / "pieces") == result(tmp_path / "shuffled")
    tables = [proctor.load_study(tmp_path / name).summary() for name in ("whole", "shuffled")]
    assert (
        tables[0]
        .drop(columns="study", errors="ignore")
        .equals(tables[1].drop(columns="study", errors="ignore"))
    )


def test_a_kill_before_the_stop_is_stored_runs_nothing_more(study, monkeypatch):
    def killed(store, cutoffs):
        if cutoffs:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("proctor.study.store.Store.set_cutoffs", killed)
        with pytest.raises(KeyboardInterrupt):
            proctor.run(study, CLEAR, design(stopping_gap=20))
    before = proctor.status(study)
    after = proctor.run(study)
    assert (before.complete, after.complete, after.total.scored) == (False, True, before.total.scored)


def test_the_best_is_picked_and_the_dropped_run_no_more(study):
    status = proctor.run(study, FOUR, design(stopping_gap=20, stopping_goal="best", families=80))
    found = evidence(study)

    assert (found.pick.policy, found.pick.doubt, found.tests) == ("p90", "", ())
    assert found.pick.chance > 0.93
    assert set(status.dropped) == found.dropped.keys() == {"p60", "p10_a", "p10_b"}
    assert found.dropped["p10_a"] < found.dropped["p60"] == found.families
    assert {name: tally.scored for name, tally in status.by_policy.items()} == found.dropped | {
        "p90": found.families
    }
    rescore(study, "p60", True)
    assert (evidence(study).pick.policy, evidence(study).pick.doubt) == ("p90", "rescored")
    proctor.amend(study, withdraw_policies=["p90"], reason="It was trained on these scenes.")
    assert evidence(study).pick.doubt == "amended"


def test_rescoring_can_withdraw_a_conclusion_and_cannot_create_one(tmp_path):
    won, level = tmp_path / "won", tmp_path / "level"
    proctor.run(won, CLEAR, design(stopping_gap=20))
    rescore(won, "p0", True, count=2)
    proctor.run(level, policies("p100_a", "p100_b"), design(stopping_gap=30))
    rescore(level, "p100_b", False)

    for study, state in [(won, "rescored"), (level, "futile")]:
        scored = proctor.status(study).total.scored
        assert proctor.run(study).total.scored == scored
        [test] = evidence(study).tests
        assert (test.state, test.p_adjusted >= 0.05, test.low <= 0) == (state, True, True)
    assert evidence(level).tests[0].value == 1


def test_it_takes_no_added_policy_and_no_later_deadline_once_it_has_begun(study, tmp_path):
    proctor.plan(study, (), design(stopping_gap=20))
    proctor.run(study, CLEAR, limit=1)
    sheet = tmp_path / "late.csv"
    sheet.write_text("trial,policy,success\nf0-0,late,1\n")

    with pytest.raises(ProctorError, match="cannot take the policy p50"):
        proctor.run(study, policies("p50"))
    with pytest.raises(ProctorError, match="cannot take the policy late"):
        proctor.import_results(study, sheet)
    for change in ("protocol.families=80", "stopping.gap=10", "stopping.gap=null", "stopping.goal=best"):
        with pytest.raises(ProctorError, match="is frozen"):
            proctor.run(study, (), [change])
    assert [policy.name for policy in snapshot(study).policies] == list(CLEAR)


def scored_by_sheet(study, trials, **outcomes):
    rows = "".join(f"{t.id},{policy},{won}\n" for t in trials for policy, won in outcomes.items())
    (sheet := study.with_name("scores.csv")).write_text(f"trial,policy,success\n{rows}")
    return proctor.import_results(study, sheet)


def test_imported_results_stop_a_study_where_a_run_would_have(study):
    proctor.plan(study, CLEAR, design(stopping_gap=20))
    first = [family[0] for family in StoppingPlan(snapshot(study)).families[:20]]
    assert "interim" not in scored_by_sheet(study, first, p100=1, p0=0).describe()
    before = proctor.status(study)
    assert (before.complete, before.saved, evidence(study).tests[0].concluded) == (True, 40, True)
    assert proctor.run(study) == before


def test_one_imported_policy_leaves_nothing_to_stop_on(study):
    proctor.plan(study, (), design(stopping_gap=20, families=4))
    scored_by_sheet(study, snapshot(study).trials, only=1)
    assert not snapshot(study).cancelled


def test_a_withdrawn_trial_cannot_be_imported_to_give_a_test_a_second_chance(study):
    proctor.plan(study, CLEAR, design(stopping_gap=20, families=10))
    proctor.amend(study, reason="No cup.", withdraw_tasks=["task1"])
    proctor.run(study)
    assert evidence(study).tests[0].state == "undecided"
    with pytest.raises(ProctorError, match="withdrawn or skipped, and this study stops early"):
        scored_by_sheet(study, snapshot(study).trials, p100=1, p0=0)


def test_a_protocols_own_words_for_start_positions_leave_the_order_as_it_was():
    plain = [Trial(id=str(n), task="pick", condition="main") for n in range(6)]
    tagged = [trial.model_copy(update={"tags": {"start_position": "left"}}) for trial in plain]
    before, after = ([family[0].id for family in ordered_families(each, 0)] for each in (plain, tagged))
    assert before == after


def test_a_withdrawn_policy_returns_no_alpha_and_no_longer_holds_the_study_up(study):
    proctor.run(study, policies("p100", "p0", "p50"), design(stopping_gap=10), limit=36)
    before = evidence(study)
    assert [test.state for test in before.tests] == ["concluded", "undecided", "undecided"]

    assert proctor.amend(study, reason="It crashed.", withdraw_policies=["p50"]).complete
    after = evidence(study)
    assert [test.state for test in after.tests] == ["concluded", "withdrawn", "withdrawn"]
    assert (after.threshold, after.tests[0]) == (120, before.tests[0])


def test_trials_withdrawn_after_a_look_count_against_a_conclusion(tmp_path):
    for name, limit in [("before", 0), ("after", 2)]:
        proctor.run(tmp_path / name, CLEAR, design(stopping_gap=20), limit=limit)
        proctor.amend(tmp_path / name, reason="Too hard.", withdraw_tasks=["task1"])
        assert proctor.run(tmp_path / name).complete
    assert evidence(tmp_path / "before").tests[0].concluded
    assert not evidence(tmp_path / "after").tests[0].concluded


@pytest.mark.slow
@pytest.mark.parametrize("has_moments", [True, False], ids=["now", "released"])
def test_withdrawing_the_rest_of_a_fixed_study_after_a_look_gives_no_conclusion(study, has_moments):
    proctor.run(study, CLEAR, design(), limit=28)
    status = proctor.amend(study, reason="Seen enough.", withdraw_tasks=["task0", "task1"])
    if not has_moments:
        with Study.open(study).writing() as store:
            store._connection.execute("DROP TABLE moments")
    assert (status.complete, status.cut_after_a_look) == (True, 52)
    assert " beat " not in conclusions(study)


@pytest.mark.parametrize(
    ("named", "settings", "message"),
    [
        (CLEAR, {"stopping_gap": 0.2}, "in points"),
        (CLEAR, {"stopping_goal": "best"}, "a goal needs a gap"),
        (CLEAR, {"stopping_gap": 20, "stopping_goal": "winner"}, "'compare' or 'best'"),
        (policies("p50"), {"stopping_gap": 20}, "One policy"),
        (CLEAR, {"stopping_gap": 20, "report": {"primary": None}}, "no trials of a primary outcome"),
    ],
)
def test_a_rule_that_cannot_work_is_refused_before_anything_is_frozen(study, named, settings, message):
    with pytest.raises(ProctorError, match=message):
        proctor.plan(study, named, design(**settings))
    assert not study.exists()


def test_only_a_study_that_stops_needs_the_new_format(tmp_path):
    stored = {}
    for name, gap in [("fixed", None), ("stops", 20)]:
        proctor.run(tmp_path / name, CLEAR, design(stopping_gap=gap), limit=0)
        proctor.run(tmp_path / name, CLEAR, design(stopping_gap=gap), limit=1)
        stored[name] = yaml.safe_load((tmp_path / name / "study.yaml").read_text())
    assert [manifest["format_version"] for manifest in stored.values()] == [1, 3]
    assert "stopping" not in stored["fixed"] | stored["fixed"]["config"]
    assert stored["fixed"]["plan_hash"] == stored["stops"]["plan_hash"]


def test_plan_says_what_to_expect_and_where_nothing_is_saved(tmp_path, capsys):
    sized = proctor.plan(tmp_path / "sized", CLEAR, design(stopping_gap=20, families=141))
    expected = {row.true_gap: row for row in sized.stopping.expected}
    assert (list(expected), sized.stopping.most_attempts) == ([0, 10, 20, 30, 50], 282)
    assert expected[50].attempts < expected[30].attempts < expected[20].attempts < 208
    assert expected[20].robot_hours == pytest.approx(expected[20].attempts * 75 / 3600)
    assert sized.detectable_difference == 0.2

    show_forecast(proctor.plan(tmp_path / "small", CLEAR, design(stopping_gap=20, families=12)))
    printed = capsys.readouterr().out
    assert "would save next to nothing at a true gap of 0, 10, 20" in printed
    assert "it would need about 141 families" in printed


class Honest:
    """An operator who sees what happened, and follows `at_finish` when nothing is left."""

    def __init__(self, *at_finish, skip=0, leave_after=None):
        self.at_finish, self.skip, self.leave_after = list(at_finish), skip, leave_after
        self.statuses, self.next_verdict, self.store = [], None, None

    def sign_in(self):
        return "operator-1"

    def show_status(self, status):
        self.statuses.append(status)

    def set_up(self, policy, trial):
        if self.statuses[-1].scored == self.leave_after:
            raise Leave
        if self.skip:
            self.skip -= 1
            raise SkipScene("It broke.")

    def judge(self, trial, recording):
        [attempt] = [a for a in self.store.attempts() if a.id == self.statuses[-1].attempt]
        is_success, self.next_verdict = (
            succeeds(attempt.policy, trial.id) != (self.next_verdict == "other"),
            None,
        )
        return PASS if is_success else FAIL

    def finish(self):
        if self.at_finish.pop(0) is Undo:
            self.next_verdict = "other"
            raise Undo


def sit(study, named, operator, **settings):
    opened = open_study(study, named, design(judge="operator", **settings), None, to_run=True)
    opened.protocol.set_up = operator.set_up
    with opened.study.writing() as operator.store:
        operator_session(opened, operator.store).run(operator, lambda: opened.protocol, lambda progress: None)
    return proctor.status(study)


def test_undo_reopens_a_session_that_stopped_and_finish_makes_the_stop_final(study):
    operator = Honest(Undo, FINISH, skip=1)
    status = sit(study, CLEAR, operator, stopping_gap=20)

    remaining = [each.remaining for each in operator.statuses]
    stop = remaining.index(0)
    assert remaining[stop + 1] == remaining[stop - 1] > 50
    assert status.complete
    assert status.total.scored > operator.statuses[stop].scored
    assert evidence(study).tests[0].concluded
    assert not snapshot(study).cut_after_a_look
    assert {each.notice for each in operator.statuses if "skipped" not in each.notice} == {""}


def test_a_blind_study_says_only_that_it_is_shorter(study):
    settings = {"stopping_gap": 50, "stopping_goal": "best"}
    status = sit(study, policies("p100_a", "p100_b", "p0"), Honest(leave_after=19), **settings)

    assert evidence(study).dropped.keys() == {"p0"}
    assert (status.blind, status.saved > 0) == (True, True)
    assert "p0" not in repr(status)
    for name in ("p0", "p100_a"):
        with pytest.raises(ProctorError, match="whether it has been dropped"):
            proctor.amend(study, reason="Curious.", withdraw_policies=[name])


def test_a_drop_never_cuts_a_blind_block_short(study):
    operator = Honest(leave_after=25)
    settings = {"stopping_gap": 50, "stopping_goal": "best", "block_size": 8}
    sit(study, policies("p100_a", "p100_b", "p0"), operator, **settings)
    assert evidence(study).dropped["p0"] < 8
    assert next(s.scored for s in operator.statuses if s.scored + s.remaining < 120) == 24


def test_only_skips_made_after_unblinding_are_held_against_a_conclusion(study):
    sit(study, CLEAR, Honest(skip=1, leave_after=2), families=4)
    proctor.amend(
        study,
        reason="It broke.",
        withdraw_objects=[min(snapshot(study).remaining)[1][:2].replace("f", "cup")],
    )
    assert not snapshot(study).cut_after_a_look
    proctor.report(study, unblind=True)
    assert sit(study, CLEAR, Honest(FINISH, skip=1), families=4).cut_after_a_look == 2
