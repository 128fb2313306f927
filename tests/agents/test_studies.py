"""Studies of models: threads, faults, budgets and keys."""

import _thread
import pickle
import sys
import threading
import zlib
from collections import defaultdict
from functools import partial

import pytest

import proctor
from proctor.agents.user_agents import AgentEpisode, AgentFactory
from proctor.core.allowance import Allowance
from proctor.core.errors import BudgetSpentError, FaultError, ProctorError
from proctor.engine.engine import Executor
from proctor.engine.executors import ExecutorOptions
from proctor.engine.policy_specs import model_request
from proctor.engine.schedule import schedule
from proctor.engine.staging import stage
from proctor.policies.api_keys import Credentials, using_credentials
from proctor.policies.user_code import GIVEN_AS, PolicyObject, using_objects
from proctor.sdk import (
    Decision,
    Exchange,
    Job,
    NavObservation,
    Outcome,
    Prompt,
    Reply,
    Transcript,
    Trial,
    Verdict,
    voided,
)
from proctor.study.folder import Study
from proctor.study.trajectory import read_trajectory
from tests.agents.scripted import ScriptedServer, failure
from tests.api.own_code import Echo
from tests.waiting import PATIENCE_S

QUIZ = ["protocol=quiz"]
KEY = "dummy-0123456789abcdef"


def snapshot(study):
    return Study.open(study).snapshot()


def trials_by_policy(study):
    done = defaultdict(set)
    for policy, trial in snapshot(study).scored:
        done[policy].add(trial)
    return dict(done)


def run(*arguments, **options):
    """Returns what the user was told."""
    notices = []
    proctor.run(*arguments, on_progress=lambda progress: notices.append(progress.notice), **options)
    return " ".join(filter(None, notices))


def test_attempts_overlap_and_results_do_not_depend_on_how_many(tmp_path):
    def script(request):
        return "yes" if zlib.crc32(f"{request.model}{request.text}".encode()) % 3 else "no"

    together = threading.Barrier(4, timeout=PATIENCE_S)

    def once_four_wait(request):
        if any(request is early for early in server.requests[:4]):
            together.wait()
        return script(request)

    results = []
    for workers, answers in ((1, script), (4, once_four_wait)):
        study = tmp_path / str(workers)
        with ScriptedServer(answers) as server:
            proctor.run(study, [server.policy("a"), server.policy("b")], QUIZ, workers=workers)
        results.append(
            [(a.id, a.policy, a.trial, a.verdict, a.recording.metrics) for a in snapshot(study).attempts]
        )
    assert results[0] == results[1]
    assert {verdict.success for *_, verdict, _ in results[0]} == {True, False}


def test_a_long_attempt_holds_up_no_other(study):
    released = threading.Event()

    def script(request):
        return "yes" if request is not server.requests[0] or released.wait(PATIENCE_S) else failure(401)

    with ScriptedServer(script) as server:
        status = proctor.run(
            study,
            [server.policy()],
            QUIZ,
            workers=2,
            on_progress=lambda now: now.done == 7 and released.set(),
        )
    assert status.complete


def test_ctrl_c_waits_for_no_reply_and_keeps_what_was_spent(study, monkeypatch):
    monkeypatch.setattr("proctor.engine.executors._GRACE_S", PATIENCE_S / 2)
    over = threading.Event()
    waiting = threading.Barrier(3, _thread.interrupt_main, PATIENCE_S)

    def script(request):
        if request.text.endswith("1") and not over.is_set():
            waiting.wait()
            over.wait(PATIENCE_S)
        return "yes"

    with ScriptedServer(script) as server:
        with pytest.raises(KeyboardInterrupt):
            proctor.run(study, [server.policy()], QUIZ, workers=3)
        assert [attempt.void.cause for attempt in snapshot(study).attempts] == ["interrupted"] * 3
        assert proctor.status(study).spend["scripted"].tokens == 3 * 110
        over.set()
        assert proctor.run(study, workers=3).total.scored == 8


def test_a_bad_key_costs_no_retry_and_no_key_is_stored(study, policy_file, monkeypatch):
    def script(request):
        said = str(request.headers)
        if KEY not in said:
            return failure(401, said)
        return failure(500, said) if len(server.requests) == 3 else said

    with ScriptedServer(script) as server:
        policy = policy_file("m", **server.settings(api_key_env="PROCTOR_TEST_KEY"))
        monkeypatch.setenv("PROCTOR_TEST_KEY", "dummy-wrong")
        with pytest.raises(ProctorError, match="Check the key in PROCTOR_TEST_KEY") as error:
            run(study, [policy], QUIZ)
        assert (len(server.requests), snapshot(study).retries_used) == (1, {})
        with using_credentials({"m": Credentials(KEY, {"X-Team": "dummy-team-0123456789"})}):
            told = run(study, [policy])
    assert "HTTP 500" in told
    assert [attempt.void.outage for attempt in snapshot(study).attempts if attempt.void] == [False, True]
    assert proctor.status(study).spend["m"].tokens == 17 * 110
    proctor.report(study)
    files = [file.read_bytes() for file in study.rglob("*") if file.is_file()]
    trajectories = [read_trajectory(file).model_dump_json() for file in study.glob("traces/*.h5")]
    everything = f"{files} {trajectories} {told} {error.value}"
    assert "[key]" in str(trajectories)
    assert "dummy-" not in everything


@pytest.mark.parametrize("workers", [1, 7])
@pytest.mark.parametrize("block_size", [1, 4])
def test_a_budget_stops_on_whole_families_and_resumes_when_raised(study, workers, block_size):
    # A family is 2 trials of 2 calls, at 50 and 200 tokens a call: 1,000 in all.
    policies = ["small=parrot", model_request("large", "parrot", {"tokens": 200}), "random"]
    design = [*QUIZ, "protocol.families=6", f"block_size={block_size}"]
    told = run(study, policies, [*design, "runtime.budget.tokens=3500"], workers=workers)
    assert "3,000 of 3,500 tokens" in told
    assert "every policy has had the same 6 trials" in told
    done = trials_by_policy(study)
    assert done["small"] == done["large"] == done["random"]
    assert len({trial[:-1] for trial in done["small"]}) == 3

    assert "3,000 of 3,500 tokens" in run(study, workers=workers)
    assert run(study, [], ["runtime.budget.tokens=6000"], workers=workers) == ""
    assert proctor.status(study).complete


@pytest.mark.parametrize("block_size", [1, 4])
def test_a_budget_finishes_the_families_that_a_limit_left_half_done(study, block_size):
    run(study, ["a=parrot", "b=parrot"], [*QUIZ, f"block_size={block_size}"], limit=5)
    assert "every policy has had the same 4 trials" in run(study, [], ["runtime.budget.tokens=900"])


def test_a_budget_in_money_needs_prices_and_counts_earlier_runs(study, policy_file):
    with pytest.raises(ProctorError, match="none for policy m"):
        proctor.plan(study, ["m=parrot"], [*QUIZ, "runtime.budget.cost=1"])
    assert not study.exists()
    run(study, ["m=parrot"], QUIZ, limit=2)
    priced = policy_file("m", kind="parrot", prices={"input": 10_000, "output": 0})
    assert "4.00 of 5.00 in cost" in run(study, [priced], ["runtime.budget.cost=5"])


def test_a_policy_added_late_keeps_to_the_budget(study):
    run(study, ["first=parrot"], QUIZ)
    told = run(study, ["late=parrot:no"], ["runtime.budget.tokens=1200"])
    assert "1,200 of 1,200 tokens" in told
    assert "not balanced: late must still catch up" in told


def test_a_budget_counts_voids(study, policy_file):
    with ScriptedServer(lambda request: failure(500) if len(server.requests) == 2 else "yes") as server:
        told = run(study, [policy_file("m", **server.settings())], [*QUIZ, "runtime.budget.tokens=900"])
    assert "550 of 900 tokens" in told


def test_an_outage_costs_no_trial_however_often_the_study_is_resumed(study, policy_file):
    statuses = iter([429, 500, 503, 408] * 4)

    with ScriptedServer(lambda request: failure(next(statuses)) if server.requests[12:] else "yes") as server:
        policy = policy_file("m", **server.settings())
        for _ in range(3):
            with pytest.raises(ProctorError, match="5 faults in a row"):
                run(study, [policy], QUIZ)
        assert (proctor.status(study).total.scored, +snapshot(study).retries_used) == (6, {})
        server.script = lambda request: "yes"
        assert proctor.run(study).total.scored == 8


@pytest.mark.parametrize(("first", "workers"), [(0, 1), (2, 4), (6, 1)])
def test_neighbouring_trials_that_are_rejected_are_set_aside_and_the_rest_run(study, first, workers):
    def script(request):
        return failure(400, "Invalid image") if request.text.split()[-2] in bad else "yes"

    with ScriptedServer(script) as server:
        proctor.plan(study, [server.policy()], QUIZ)
        bad = [trial.id for _, trial in schedule(snapshot(study).trials, ["m"], 0, 1)][first : first + 2]
        told = run(study, workers=workers)
    assert "is set aside for now" in told
    assert (proctor.status(study).total.scored, snapshot(study).remaining) == (6, set())
    assert {trial for _, trial in snapshot(study).out_of_retries} == set(bad)


def test_a_model_that_rejects_everything_loses_no_trial(study):
    with ScriptedServer(lambda request: failure(400, "max_tokens is too large")) as server:
        for _ in range(3):
            with pytest.raises(ProctorError, match=r"(?s)check its name and settings.*--withdraw-trial"):
                run(study, [server.policy()], [*QUIZ, "protocol.families=1"])
    assert proctor.status(study).total.remaining == 2


@pytest.mark.parametrize(
    ("mishap", "said"),
    [(lambda: 1 / 0, "ZeroDivisionError at test_studies.py"), (sys.exit, "SystemExit"), (print, "NoneType")],
)
def test_the_crash_of_a_users_model_voids_its_attempt(study, mishap, said):
    class Fragile:
        def ask(self, prompt):
            return mishap() if "f1a" in prompt.text else Reply(text="yes")

    assert said in run(study, [Fragile()], QUIZ, workers=2)
    assert (snapshot(study).out_of_retries, snapshot(study).remaining) == ({("Fragile", "f1a")}, set())


class Elsewhere(Executor):
    """As a cluster, whose attempts get a copy of their job."""

    capacity = 8

    def __init__(self, runner):
        self.runner = runner

    def submit(self, job):
        outcome = stage(self.runner, pickle.loads(pickle.dumps(job)))
        return lambda: outcome

    def close(self):
        self.runner.close()


def ask_until_yes(self, job):
    transcript, prompt, text = Transcript(keep_pictures=False), Prompt("", ()), ""
    try:
        while text != "yes" and len(transcript.steps) < 20:
            text = (reply := self.models[job.policy].ask(prompt)).text
            transcript.add(NavObservation(None, {}), Decision(None, exchange=Exchange(prompt, reply)))
    except FaultError as fault:
        return voided(fault, transcript.save(job.trace_path, {}, {}))
    verdict = Verdict(success=text == "yes", author="quiz", author_kind="simulator")
    return Outcome(recording=transcript.save(job.trace_path, {}, {}), verdict=verdict)


@pytest.mark.parametrize("budget", ["tokens=10000", "cost=10"])
@pytest.mark.parametrize("where", ["threads", "elsewhere"])
def test_a_budget_is_a_cap_when_later_attempts_cost_far_more(study, monkeypatch, where, budget):
    asked, is_tired = [], False

    class Wanderer:
        def __init__(self):
            self.policy_settings = {"prices": {"input": 1000, "output": 0}}

        def ask(self, prompt):
            asked.append(prompt)
            return Reply(text="no" if asked[2:] and not is_tired else "yes", input_tokens=1000)

    monkeypatch.setattr("lab_plugins.quiz.Quizmaster.attempt", ask_until_yes)
    if where == "elsewhere":
        monkeypatch.setattr(ExecutorOptions, "open", lambda _, protocol, policies, here: Elsewhere(here()))
    told = run(study, [Wanderer()], [*QUIZ, f"runtime.budget.{budget}"], workers=8)
    assert 10 <= len(asked) < 10 + 8
    assert proctor.status(study).spend["Wanderer"].tokens == 1000 * len(asked)
    assert "The budget stopped the run" in told
    assert not +snapshot(study).retries_used

    is_tired = True
    assert proctor.run(study, [Wanderer()], [f"runtime.budget.{budget}000"], workers=8).complete


def test_an_agent_cannot_ask_past_the_budget_or_exit_the_run(tmp_path):
    class Greedy:
        def start(self, task):
            self.task = task

        def decide(self, observation):
            while observation.step:
                self.task.ask(Prompt("", ()), Echo())
            sys.exit(0)

    job = Job(1, "greedy", Trial(id="t", task="t", condition="c"), 0, tmp_path, allowance=Allowance(30))
    with using_objects({"greedy": PolicyObject(Greedy())}):
        factory, transcript = AgentFactory({GIVEN_AS: "greedy"}), Transcript(keep_pictures=False)
    episode = AgentEpisode(factory, job, transcript, "", {})
    decide = partial(episode.decide, NavObservation(None, {}), "", lambda reply: Decision(None))
    assert "SystemExit" in decide().problem
    with pytest.raises(BudgetSpentError):
        decide()
    assert len(transcript.steps) == 3  # Each costs 11 tokens.


def test_a_budget_is_not_kept_blindly(study):
    with pytest.raises(ProctorError, match="does not say how many tokens"):
        run(study, [model_request("m", "parrot", {"tokens": 0})], [*QUIZ, "runtime.budget.tokens=900"])
