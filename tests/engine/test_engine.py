"""The engine, through the public functions, on a protocol that it has never heard of."""

import re

import pytest
import yaml

import proctor
from proctor import ProctorError
from proctor.study.folder import Study
from proctor.study.records import Verdict, Void
from tests.robot.live.operator import ScriptedOperator, policy_file

COINS = ["protocol=coins"]
TWO = ["alpha=coin", "omega=coin"]


@pytest.fixture
def coin(tmp_path):
    def write(name, **settings):
        path = tmp_path / f"{name}.yaml"
        path.write_text(yaml.safe_dump({"kind": "coin", **settings}))
        return str(path)

    return write


def snapshot(study):
    return Study.open(study).snapshot()


def results(study):
    return [(a.policy, a.trial, a.verdict.success) for a in snapshot(study).attempts if a.scored]


class Operator:
    def __init__(self, *answers):
        self.answers, self.seen = list(answers), []

    def judge(self, trial, recording):
        self.seen.append((trial, recording))
        answer = (
            self.answers.pop(0) if self.answers else Verdict(success=True, author="op", author_kind="person")
        )
        if answer is KeyboardInterrupt:
            raise answer
        return answer


def test_a_run_in_pieces_is_the_same_as_one_run(study, tmp_path):
    assert proctor.run(tmp_path / "whole", TWO, COINS).total.scored == 16

    assert proctor.run(study, TWO, COINS, limit=5).total.remaining == 11
    assert not proctor.run(study, limit=3).complete
    assert proctor.run(study, TWO, COINS).complete
    assert results(study) == results(tmp_path / "whole")
    assert len({success for *_, success in results(study)}) == 2
    assert proctor.run(study).total.scored == len(snapshot(study).attempts) == 16


@pytest.mark.slow
def test_results_do_not_depend_on_workers_even_when_one_dies(study, tmp_path, coin):
    proctor.run(tmp_path / "alone", TWO, COINS)
    once = tmp_path / "once"
    once.touch()
    dying = [coin(name, dies_on=3, dies_while=str(once)) for name in ("alpha", "omega")]
    status = proctor.run(study, dying, COINS, workers=2)

    assert not once.exists()
    assert (status.complete, status.total.voids) == (True, 0)
    assert results(study) == results(tmp_path / "alone")


@pytest.mark.slow
def test_an_attempt_that_kills_every_worker_is_the_only_void(study, coin):
    status = proctor.run(study, [coin("alpha", dies_on=3)], COINS, workers=2)

    assert status.complete
    assert [(a.id, a.void.cause) for a in snapshot(study).attempts if a.void] == [(3, "fault")]


@pytest.mark.slow
def test_workers_that_cannot_start_cost_no_trial_a_retry(study, coin, monkeypatch):
    monkeypatch.setattr("proctor.engine.executors.MAX_WORKER_RETRIES", 0)
    with pytest.raises(ProctorError, match="died before it could begin"):
        proctor.run(study, [coin("alpha", dies_on="opening")], COINS, workers=2)
    assert not snapshot(study).retries_used


def test_a_pilot_runs_first_and_counts(study):
    proctor.run(study, TWO, COINS, pilot=True)
    assert {trial[-1] for _, trial, _ in results(study)} == {"a"}
    assert proctor.run(study).total.scored == len(snapshot(study).attempts) == 16


def test_a_fault_is_retried_at_once_then_later_and_a_bounded_number_of_times(study, coin):
    status = proctor.run(
        study,
        [coin("flaky", faults={"f1a": 2, "f2b": 3}), "steady=coin"],
        [*COINS, "runtime.max_faults_in_a_row=9"],
    )

    assert status.complete
    assert vars(status.by_policy["flaky"]) == {"scored": 7, "remaining": 0, "out_of_retries": 1, "voids": 5}
    tries = [a for a in snapshot(study).attempts if (a.policy, a.trial) == ("flaky", "f1a")]
    assert [a.id - tries[0].id for a in tries] == [0, 1, 4]  # Set aside for one trial of both policies.
    assert [a.scored for a in tries] == [False, False, True]
    assert snapshot(study).out_of_retries == {("flaky", "f2b")}


def test_a_dead_server_stops_the_run_and_loses_no_trial(study, coin):
    with pytest.raises(ProctorError, match=r"5 faults in a row\. The server of dead dropped"):
        proctor.run(study, [coin("dead", faults={"all": 99}), "steady=coin"], COINS)
    assert proctor.status(study).total.out_of_retries == 0


@pytest.mark.parametrize(
    ("override", "shown"),
    [
        ("seed=1", "seed: 0 -> 1"),
        ("protocol.families=5", "protocol.families: 4 -> 5"),
        ("rig.spec.fps=15", "rig.spec.fps: 30 -> 15"),
        ("rig=so101", "rig.name: 'twin' -> 'so101'"),
        ("record=false", "record: True -> False"),
    ],
)
def test_a_changed_design_is_refused_with_the_difference(study, override, shown):
    proctor.plan(study, TWO, COINS)
    with pytest.raises(ProctorError, match=re.escape(shown)):
        proctor.run(study, TWO, [*COINS, override])
    assert proctor.run(study, TWO, [*COINS, "runtime.hold_one_policy=true"]).complete


def test_a_changed_policy_is_refused_and_a_new_one_is_an_amendment(study, coin):
    proctor.run(study, [f"fair={coin('a')}"], COINS)
    with pytest.raises(ProctorError, match=r"bias: 0\.5 -> 0\.9"):
        proctor.run(study, [f"fair={coin('a', bias=0.9)}"])
    assert list(proctor.run(study, [coin("renamed")]).by_policy) == ["fair"]

    assert proctor.run(study, [coin("loaded", bias=0.9)]).by_policy["loaded"].scored == 8
    assert [(a.kind, a.subject) for a in snapshot(study).amendments] == [("add_policy", "loaded")]


def test_withdrawals_leave_the_queue_and_keep_what_was_scored(study):
    proctor.run(study, TWO, COINS, limit=2)
    early = results(study)
    with pytest.raises(ProctorError, match="Unknown object 'coin9'"):
        proctor.amend(study, reason="x", withdraw_tasks=["task0"], withdraw_objects=["coin9"])
    assert not snapshot(study).amendments

    proctor.amend(
        study,
        reason="broke",
        withdraw_policies=["omega"],
        withdraw_tasks=["task0"],
        withdraw_objects=["coin1"],
    )
    assert proctor.run(study, TWO).complete
    assert results(study)[:2] == early
    assert {r[:2] for r in results(study)[2:]} == {("alpha", "f3a"), ("alpha", "f3b")} - {
        r[:2] for r in early
    }


def test_the_command_that_removed_a_setting_resumes_its_study(study):
    overrides = [*COINS, "~rig.spec.cameras.wrist"]
    proctor.run(study, TWO, overrides, limit=1)
    assert proctor.run(study, TWO, overrides).complete


def test_a_second_writer_is_refused_but_a_reader_is_not(study):
    proctor.plan(study, TWO, COINS)
    with Study.open(study).writing():
        with pytest.raises(ProctorError, match="Another Proctor is writing"):
            proctor.run(study)
        assert proctor.status(study).total.remaining == 16


def test_nothing_names_a_policy_while_a_person_judges(study, coin):
    operator, shown = Operator(Void(cause="operator", reason="I bumped the table.")), []
    policies = [coin("alpha", faults={"all": 1}), coin("omega", faults={"all": 1})]
    status = proctor.run(
        study, policies, [*COINS, "judge=operator"], limit=9, judge=operator, on_progress=shown.append
    )

    everything = repr(
        [status, shown, operator.seen, list(study.rglob("*")), (study / "plan.csv").read_text()]
    )
    assert "bumped the table" in everything
    assert "details are kept" in everything
    assert not re.search("alpha|omega", everything)
    with pytest.raises(ProctorError, match="unblind"):
        proctor.report(study)

    assert set(proctor.run(study, judge=operator).by_policy) == {"alpha", "omega"}


def test_a_policy_cannot_be_withdrawn_blind_when_the_counts_would_reveal_it(study):
    proctor.run(study, TWO, [*COINS, "judge=operator"], limit=3, judge=Operator())
    with pytest.raises(ProctorError, match="--limit 1"):
        proctor.amend(study, reason="broke", withdraw_policies=["alpha"])

    proctor.run(study, limit=1, judge=Operator())
    assert proctor.amend(study, reason="broke", withdraw_policies=["alpha"]).total.remaining == 6


def test_unblinding_is_recorded(study):
    proctor.run(study, TWO, [*COINS, "judge=operator"], limit=4, judge=Operator())
    proctor.report(study, unblind=True)
    proctor.report(study, unblind=True)

    assert [amendment.kind for amendment in snapshot(study).amendments] == ["unblind"]
    assert set(proctor.status(study).by_policy) == {"alpha", "omega"}


def test_a_rollout_that_was_never_judged_is_judged_on_resume_and_not_run_again(study):
    with pytest.raises(KeyboardInterrupt):
        proctor.run(study, TWO, [*COINS, "judge=operator"], judge=Operator(KeyboardInterrupt))

    assert proctor.run(study, judge=Operator()).complete
    assert len(snapshot(study).attempts) == 16


def test_plan_counts_hours_from_attempts_and_scenes(study):
    assert proctor.plan(study, TWO, COINS).robot_hours == pytest.approx((16 * 60 + 4 * 30) / 3600)


@pytest.mark.parametrize(
    ("settings", "given", "told"),
    [
        (["protocol=pick_place"], {"judge": Operator()}, "never be asked.*judge=operator"),
        (["protocol=pick_place"], {"judge": "operator"}, "give the setting judge=operator"),
        (["protocol=pick_place", "judge=operator"], {"operator": ScriptedOperator()}, "Only a live rig"),
        (["protocol=pick_place", "rig=so101"], {"operator": ScriptedOperator()}, "give a `judge`"),
        (["protocol=pick_place", "rig=so101"], {"operator": Operator()}, "set_up"),
    ],
)
def test_a_judge_or_an_operator_who_would_be_ignored_is_refused_before_planning(study, settings, given, told):
    with pytest.raises(ProctorError, match=told):
        proctor.run(study, [policy_file(study.parent)], settings, **given)
    assert not study.exists()


def test_a_plug_in_that_gives_verdicts_of_its_own_does_not_pass_over_the_judge_silently(study):
    with pytest.warns(UserWarning, match="`judge` is asked only") as warned:
        assert proctor.run(study, TWO, COINS, judge=Operator()).complete
    assert len(warned) == 1
