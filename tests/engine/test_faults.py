"""The rule for faults, and the amendments that let a study go on."""

import subprocess
import sys
from random import Random

import pytest

import proctor
from proctor import ProctorError
from proctor.core.errors import FaultError, OutageError
from proctor.core.utils.words import size_in_bytes
from proctor.engine.schedule import schedule
from proctor.scoring.sequential.evidence import evidence_of
from proctor.study.folder import Study
from tests.engine.rigged import Rigged, design, policies, succeeds
from tests.engine.test_engine import Operator
from tests.scoring.studies import Written

TWO = policies("p90", "p10")


def snapshot(study):
    return Study.open(study).snapshot()


def planned_order(study):
    return [trial.id for _, trial in schedule(snapshot(study).trials, ["any"], 0, 1)]


@pytest.fixture
def mishaps(monkeypatch):
    """A list of functions, each of which may raise for an attempt's job."""
    found, attempt = [], Rigged.attempt

    def attempt_with_mishaps(self, job):
        for mishap in found:
            mishap(job)
        return attempt(self, job)

    monkeypatch.setattr(Rigged, "attempt", attempt_with_mishaps)
    return found


def failing(applies, error=FaultError):
    def mishap(job):
        if applies(job):
            raise error("It broke.")

    return mishap


def run(study, *arguments, **options):
    """Returns why it stopped, if it did."""
    try:
        proctor.run(study, *arguments, **options)
    except ProctorError as error:
        return str(error)
    return ""


@pytest.mark.parametrize("seed", range(3))
def test_after_any_outages_and_bad_trials_only_the_bad_trials_lack_a_result(study, mishaps, seed):
    rng = Random(seed)
    proctor.plan(study, TWO, design(families=8, max_retries=seed % 3))
    slots = sorted(snapshot(study).remaining)
    bad, outages = set(rng.sample(slots, 4)), set()
    for start in rng.sample(range(1, 30), 2):
        outages.update(range(start, start + rng.randrange(1, 15)))
    mishaps.append(failing(lambda job: job.attempt in outages, OutageError))
    mishaps.append(failing(lambda job: (job.policy, job.trial.id) in bad))
    for _ in range(12):
        if snapshot(study).remaining - bad:
            run(study, limit=rng.choice([None, 15]))
    after = snapshot(study)
    assert {slot: a.verdict.success for slot, a in after.scored.items()} == {
        slot: succeeds(*slot) for slot in slots if slot not in bad
    }
    assert sum(attempt.scored for attempt in after.attempts) == len(after.scored)
    assert set(+after.retries_used) <= bad
    assert max(after.retries_used.values()) <= after.manifest.max_retries + 1
    if left := sorted({trial for _, trial in after.remaining}):
        assert proctor.amend(study, reason="It never runs.", withdraw_trials=left).complete


def test_a_long_breakdown_that_is_not_known_for_an_outage_costs_no_trial_either(study, mishaps):
    mishaps.append(failing(lambda job: job.attempt > 2))
    for _ in range(5):
        assert "5 faults in a row" in run(study, policies("p50"), design(families=6))
    assert not snapshot(study).out_of_retries
    mishaps.clear()
    assert proctor.run(study).total.scored == 6


def test_a_breakdown_that_lets_one_attempt_through_costs_at_most_two_trials(study, mishaps):
    mishaps.append(failing(lambda job: job.attempt != 16))
    for _ in range(4):
        assert "5 faults in a row" in run(study, policies("p50"), design(families=12))
    assert len(snapshot(study).scored) == 1
    assert len(snapshot(study).out_of_retries) <= 2


def test_many_bad_trials_in_a_row_stop_one_run_and_the_next_goes_on(study, mishaps):
    proctor.plan(study, policies("p50"), design(families=8))
    bad = planned_order(study)[1:5]
    mishaps.append(failing(lambda job: job.trial.id in bad))
    assert f"They were on {', '.join(bad[:3])}." in run(study)
    assert run(study) == ""
    assert {trial for _, trial in snapshot(study).out_of_retries} == set(bad)
    assert proctor.status(study).complete


def test_a_trial_that_always_meets_an_outage_is_tried_ever_less_and_can_be_withdrawn(
    study, mishaps, cli_in_process
):
    proctor.plan(study, TWO, design(families=30))
    bad = planned_order(study)[0]
    mishaps.append(failing(lambda job: (job.policy, job.trial.id) == ("p90", bad), OutageError))
    assert f"They were on {bad}. If a trial can never run, withdraw it" in run(study)
    assert snapshot(study).remaining == {("p90", bad)}
    assert proctor.status(study).total.voids <= 2 + 4 + 5

    with pytest.raises(ProctorError, match="never removes a result"):
        proctor.amend(study, reason="I dislike it.", withdraw_trials=planned_order(study)[1:2])
    assert "Did you mean" in cli_in_process(
        "amend", study, "--withdraw-trial", "f1-9", "--reason", "x", code=2
    )
    assert "is complete" in cli_in_process("amend", study, "--withdraw-trial", bad, "--reason", "Too slow.")
    written = Written(Study.open(study))
    assert f"Trial withdrawn {bad} Too slow." in written.text
    assert "p90 beat p10" in written.conclusions
    assert "after results could be read: 1 attempt" in written.conclusions


@pytest.mark.parametrize("judge", ["auto", "operator"])
def test_a_withdrawn_trial_counts_against_a_conclusion_even_while_blind(study, judge):
    options = {"judge": Operator()} if judge == "operator" else {}
    proctor.plan(study, policies("p100", "p0"), design(families=9, judge=judge))
    *others, before = planned_order(study)
    proctor.amend(study, reason="No cup.", withdraw_trials=[before])
    proctor.run(study, limit=12, **options)
    assert proctor.amend(study, reason="Seen enough.", withdraw_trials=others[6:]).complete
    assert {trial for _, trial in snapshot(study).cut_after_a_look} == set(others[6:])
    if judge == "auto":  # Six wins in six would be a conclusion.
        assert "the trials that were withdrawn could change it" in Written(Study.open(study)).conclusions


@pytest.mark.parametrize(("families", "said"), [(7, "does not hold without"), (10, "p100 beat p0")])
def test_more_retries_fill_in_a_result_and_cannot_make_a_conclusion(
    study, mishaps, cli_in_process, families, said
):
    proctor.plan(study, policies("p100", "p0"), design(families=families))
    order = planned_order(study)
    lost = [order[0], order[2]]
    mishaps.append(failing(lambda job: job.policy == "p0" and job.trial.id in lost))
    assert "--retry-trial all" in cli_in_process("run", study)
    assert "--retry-trial" in run(study, [], ["max_retries=9"])
    with pytest.raises(ProctorError, match=f"(?s)not a trial that is out of retries.*{lost[0]}"):
        proctor.amend(study, reason="x", retry_trials=[order[1]])

    proctor.amend(study, reason="Once more.", retry_trials=lost[:1])
    assert snapshot(study).remaining == {("p0", lost[0])}
    assert proctor.run(study).total.out_of_retries == 2
    assert snapshot(study).retries_used == {("p0", lost[0]): 6, ("p0", lost[1]): 3}

    mishaps.clear()
    cli_in_process("amend", study, "--retry-trial", "all", "--reason", "The lamp is mended.")
    assert proctor.run(study).total.scored == 2 * families
    written = Written(Study.open(study))
    assert said in written.conclusions
    assert "only if it also holds without those results" in written.conclusions
    assert f"Trial given more retries {lost[1]} The lamp is mended." in written.text


def test_more_retries_never_reach_a_stop_rule(tmp_path, mishaps):
    for study in (amended := tmp_path / "amended", plain := tmp_path / "plain"):
        proctor.plan(study, policies("p100", "p0"), design(families=30, stopping_gap=30, max_retries=0))
        lost = planned_order(study)[1]
        mishaps[:] = [failing(lambda job, lost=lost: job.trial.id == lost)]
        proctor.run(study, limit=4)
    mishaps.clear()
    proctor.amend(amended, reason="Mended.", retry_trials=[lost])
    assert proctor.run(amended).total.scored == proctor.run(plain).total.scored + 2
    with_retries, without = (evidence_of(snapshot(study)) for study in (amended, plain))
    assert with_retries.families == without.families < 30
    assert with_retries.tests[0].p >= without.tests[0].p


def test_more_retries_in_a_finished_blind_study_are_recorded_as_unblinded(study, mishaps):
    mishaps.append(failing(lambda job: job.attempt == 3))
    assert proctor.run(
        study, TWO, design(families=3, judge="operator", max_retries=0), judge=Operator()
    ).complete
    assert not proctor.amend(study, reason="Mended.", retry_trials=["all"]).blind
    assert [amendment.kind for amendment in snapshot(study).amendments] == ["unblind", "retry_trial"]


@pytest.mark.slow
def test_a_crash_of_the_whole_process_uses_a_retry_where_a_kill_uses_none(study):
    program = (
        "import ctypes, proctor, resource; from tests.engine.rigged import *\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "Rigged.attempt = lambda self, job: ctypes.string_at(0)\n"
        f"proctor.run({str(study)!r}, policies('p50'), design(families=2))"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode < 0
    assert proctor.run(study, [], design(families=2)).complete
    void = snapshot(study).attempts[0].void
    assert (void.cause, "Segmentation fault" in void.reason) == ("fault", True)


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("protocol.time_limit_s=2100", "is 2,100 s.*at most 2,048 s"),
        ("rig.spec.cameras.wrist.width=47", "needs an even width"),
    ],
)
def test_what_could_never_be_recorded_is_refused_before_the_plan_is_frozen(study, setting, complaint):
    settings = ["protocol=pick_place", "rig=twin_small", "protocol.trials=1", setting]
    with pytest.raises(ProctorError, match=complaint):
        proctor.plan(study, ["still"], settings)
    with pytest.raises(ProctorError, match=complaint):
        proctor.collect(study, settings, policy="oracle")
    assert not study.exists()
    proctor.plan(study, ["still"], [*settings, "record=false"])


def test_a_small_size_does_not_read_as_zero():
    assert list(map(size_in_bytes, (0, 4096, 3.2e7, 5e12))) == ["0 bytes", "4.1 kB", "32.0 MB", "5,000.0 GB"]
