"""Skips, undos and the end of blinding, with an attendant who follows a script."""

import csv
import shutil
from functools import partial
from pathlib import Path
from random import Random

import pytest

import proctor
from proctor import ProctorError
from proctor.api.stop_rules import stop_rules
from proctor.arm.operator import Leave, SkipScene, Undo
from proctor.arm.session import OperatorSession
from proctor.engine.opening import open_study
from proctor.engine.staging import StudyCommitter
from proctor.study.folder import Study
from proctor.study.labels import Label
from proctor.study.records import Verdict, Void
from proctor.study.review import rescore

PASS = Verdict(success=True, author="operator-1", author_kind="person")
FAIL = Verdict(success=False, author="operator-1", author_kind="person")
VOID = Void(cause="operator", reason="The lamp went out.", author="operator-1")
GO = FINISH = None


class Scripted:
    """Each question takes the script's next answer. Running out of them is a Ctrl-C."""

    def __init__(self, script):
        self.script, self.questions = iter(script), []

    def sign_in(self):
        return "operator-1"

    def show_status(self, status):
        self.status = status

    def answer(self, question):
        self.questions.append(question)
        answer = next(self.script, KeyboardInterrupt())
        if isinstance(answer, BaseException):
            raise answer
        return answer

    def judge(self, trial, recording):
        return self.answer("verdict")

    def finish(self):
        self.answer("finish")


def operator_session(opened, store, limit=None):
    committer = StudyCommitter(opened.study, store, opened.protocol)
    remaining = partial(committer.remaining, [policy.name for policy in opened.policies], None)
    rules = stop_rules(opened, committer, remaining())
    return OperatorSession(committer, store, remaining, rules, attempt_s=60, limit=limit)


def sit(study, attendant, families=1, limit=None, changes=(), on_progress=lambda progress: None):
    overrides = ["protocol=coins", "judge=operator", f"protocol.families={families}", *changes]
    session = open_study(study, ["alpha=coin", "omega=coin"], overrides, None, to_run=True)
    protocol = session.protocol
    runner = protocol.open_runner(session.policies, attendant)
    runner.set_up = lambda policy, trial: attendant.answer("set_up")
    with session.study.writing() as store:
        sitting = operator_session(session, store, limit)
        try:
            sitting.run(attendant, lambda: runner, on_progress)
        except KeyboardInterrupt:
            attendant.questions.append("killed")
    return session.study.snapshot()


def test_waiting_at_set_up_leaves_no_attempt_however_it_ends(study):
    assert not sit(study, Scripted([])).attempts
    assert not sit(study, Scripted([Leave()])).attempts


def test_a_spent_budget_ends_the_sitting(study):
    with pytest.raises(ProctorError, match="The budget stopped the run"):
        sit(study, Scripted([GO] * 3), changes=["runtime.budget.tokens=0"])


@pytest.mark.parametrize(
    ("script", "blocks", "attempts"),
    [([GO, PASS] * 12, 4, 12), ([GO, PASS, SkipScene("It broke."), *[GO, PASS] * 8], 1, 9)],
)
def test_an_ample_budget_stops_no_session(study, script, blocks, attempts):
    changes = ["runtime.budget.tokens=1000000", f"block_size={blocks}"]
    snapshot = sit(study, Scripted([*script, FINISH]), families=3, changes=changes)
    assert (snapshot.complete, len(snapshot.attempts)) == (True, attempts)


def test_a_budget_that_stops_a_blind_study_names_no_policy(study):
    sit(study, Scripted([GO, PASS] * 4), families=2, limit=4)
    proctor.plan(study, ["late=coin"])
    with pytest.raises(ProctorError, match="not balanced") as stopped:
        sit(study, Scripted([GO] * 3), families=2, changes=["runtime.budget.tokens=0"])
    assert "late" not in str(stopped.value)


def test_the_study_stays_blind_until_the_last_verdict_can_no_longer_be_undone(study):
    assert sit(study, Scripted([GO, PASS] * 4)).blind
    status = proctor.status(study)
    assert (status.complete, status.by_policy, status.total.remaining) == (False, {}, 0)
    with pytest.raises(ProctorError, match="unblind"):
        proctor.report(study)

    after_a_restart = Scripted([Undo(), FAIL, FINISH])
    snapshot = sit(study, after_a_restart)
    assert after_a_restart.questions == ["finish", "verdict", "finish"]
    assert (snapshot.complete, snapshot.blind, snapshot.overturned) == (True, False, frozenset())
    assert [attempt.verdict.success for attempt in snapshot.attempts] == [True, True, True, False]
    with Study.open(study).writing() as store:
        assert store.last_decision() is None


def test_a_run_that_reaches_its_limit_can_still_be_undone_in_the_next(study):
    sit(study, Scripted([GO, PASS, FINISH]), limit=1)
    [attempt] = sit(study, Scripted([Undo(), FAIL])).attempts
    assert not attempt.verdict.success


def test_an_undone_void_costs_no_retry_and_can_be_given_again(study):
    assert not sit(study, Scripted([GO, VOID, Undo()])).retries_used
    snapshot = sit(study, Scripted([VOID]))
    assert ([attempt.void for attempt in snapshot.attempts], snapshot.retries_used.total()) == ([VOID], 1)


def test_a_void_cannot_be_undone_once_its_retry_has_been_seen(study):
    attendant = Scripted([GO, VOID, GO, FAIL, Undo(), Undo()])
    first, retry = sit(study, attendant).attempts
    assert (first.policy, first.trial) == (retry.policy, retry.trial)
    assert (first.void, retry.verdict, attendant.status.last_decision) == (VOID, None, None)


@pytest.mark.parametrize("mode", ["", "grasp"])
def test_a_verdict_cannot_be_undone_once_a_rater_has_seen_its_rollout(study, mode):
    sit(study, Scripted([GO, FAIL]))
    with Study.open(study).writing() as store:
        store.add(1, Label(failure_mode=mode, author="rater-a", author_kind="person", role="rating"))
        rescore(store, [1], "rater-a")
    attendant = Scripted([Undo()])
    snapshot = sit(study, attendant)
    assert (attendant.status.last_decision, snapshot.decisions_undone) == (None, 0)
    assert snapshot.attempts[0].verdict.success == (not mode)


def test_a_skip_drops_the_scene_for_every_policy_and_reaches_status_and_the_report(study):
    script = [SkipScene("By mistake."), Undo(), SkipScene("<b>The cup broke."), *[GO, PASS] * 4, FINISH]
    snapshot = sit(study, Scripted(script), families=2)
    [skip] = snapshot.skips

    assert (snapshot.complete, len(snapshot.attempts), snapshot.retries_used) == (True, 4, {})
    assert skip.trials == (f"{skip.scene}a", f"{skip.scene}b")
    assert proctor.status(study).skipped == {skip.scene: "<b>The cup broke."}
    page = proctor.report(study).index.read_text()
    assert "&lt;b&gt;The cup broke." in page
    assert "skipped 2 trials there for every policy" in page
    assert "undid 1 decision" in page
    assert "By mistake" not in page
    assert "Amendments withdrew" not in page
    with (study / "report" / "results.csv").open() as file:
        assert skip.scene not in {row["family"] for row in csv.DictReader(file)}


def test_a_skip_keeps_the_failure_that_was_scored_before_it(study):
    snapshot = sit(study, Scripted([GO, FAIL, SkipScene("It broke."), FINISH]))
    assert [attempt.verdict for attempt in snapshot.scored.values()] == [FAIL]
    assert snapshot.complete


def test_a_judge_from_python_can_finish_what_the_page_began(study):
    sit(study, Scripted([GO, VOID, GO]))
    assert proctor.run(study, judge=Scripted([PASS] * 4)).complete


@pytest.mark.slow
def test_a_study_from_before_the_console_is_resumed_and_undone(study):
    """Commit 389a329 made it: four trials of `still`, with one failure and one rollout left unjudged."""
    shutil.unpack_archive(
        Path(__file__).with_name("study_before_the_console.tar.xz"), study.parent, filter="data"
    )
    session = open_study(study, [], ["runtime.page_silence_s=3"], None, to_run=True)
    protocol, attendant = session.protocol, Scripted([PASS, PASS, Undo(), FAIL, PASS, FINISH])
    with session.study.writing() as store:
        sitting = operator_session(session, store)
        sitting.run(
            attendant, lambda: protocol.open_runner(session.policies, attendant), lambda progress: None
        )

    snapshot = session.study.snapshot()
    assert [attempt.verdict.success for attempt in snapshot.attempts] == [False, True, False, True]
    assert (snapshot.complete, snapshot.decisions_undone) == (True, 1)
    assert "undid 1 decision" in proctor.report(study).index.read_text()


@pytest.mark.parametrize("seed", range(3))
def test_any_run_of_decisions_and_kills_scores_each_slot_once_at_most(study, seed):
    rng = Random(seed)

    class Erratic(Scripted):
        def answer(self, question):
            usual = {
                "set_up": [GO] * 12 + [SkipScene("No.")],
                "verdict": [PASS, FAIL, VOID] * 3,
                "finish": [FINISH],
            }
            self.script = iter([rng.choice([*usual[question], Undo(), Undo(), KeyboardInterrupt()])])
            return super().answer(question)

    attendant = Erratic([])
    while attendant.questions[-1:] != ["finish"]:
        snapshot = sit(study, attendant, families=2)

    assert len([attempt for attempt in snapshot.attempts if attempt.scored]) == len(snapshot.scored)
    assert not snapshot.unjudged
    assert not snapshot.remaining
    assert all(attempt.recording for attempt in snapshot.attempts)
    assert max(snapshot.retries_used.values(), default=0) <= snapshot.manifest.max_retries + 1


def test_the_page_is_told_when_an_attempt_that_a_kill_cut_short_is_repeated(study):
    first = sit(study, Scripted([GO, PASS]))
    with Study.open(study).writing() as store:
        store.start_attempt(*min(first.remaining))
    sit(study, operator := Scripted([]))
    assert operator.status.notice.startswith("Attempt 2 was interrupted, so ")


def test_progress_counts_results_and_not_voids_or_undone_verdicts(study):
    shown = []
    script = [GO, VOID, GO, PASS, Undo(), VOID, *[GO, PASS] * 4, FINISH]
    sit(study, Scripted(script), on_progress=shown.append)
    assert {progress.total for progress in shown} == {4}
    assert shown[-1].done == 4


def test_an_undo_is_refused_with_a_word_if_a_rater_labelled_the_attempt_meanwhile(study):
    def script():
        yield from (GO, FAIL)
        with Study.open(study).labelling() as store, store.transaction():
            store.add(1, Label(failure_mode="grasp", author="rater-a", author_kind="person", role="rating"))
        yield Undo()

    assert len(sit(study, operator := Scripted(script())).scored) == 1
    assert "That verdict stands" in operator.status.notice
