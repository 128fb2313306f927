"""A user's own agent, in navigation and in questions."""

import threading

import pytest

import proctor
from proctor.agents import user_agents
from proctor.core.errors import ProctorError
from proctor.sdk import Prompt, Reply, Turn
from proctor.study.folder import Study
from tests.agents.scripted import ScriptedServer, failure
from tests.eval_protocols.campus.nav.test_protocol import PLAIN, SMALL, attempts, cases
from tests.waiting import PATIENCE_S

pytestmark = pytest.mark.slow

BOTH_RUNNING = threading.Barrier(2)
PLANNER = """
import threading

from proctor.sdk import Prompt, Turn


class Planner:
    def __init__(self, notes):
        self.notes, self.lock = notes, threading.Lock()

    def start(self, task):
        self.task = task
        self.notes.append(task.ask(Prompt("Describe.", (Turn("user", (task.pictures["goal"],)),))).text)

    def decide(self, observation):
        parts = (f"{len(self.notes)} notes", observation.text, observation.pictures["front"])
        try:
            return self.task.ask(Prompt(self.task.instructions, (Turn("user", parts),))).text
        except Exception:
            return "stop"
"""


@pytest.fixture
def yard(phone_folder):
    return [*PLAIN, *SMALL, f"protocol.scene={phone_folder}", "protocol.limits.calls=3"]


class Mirror:
    def ask(self, prompt):
        return Reply(text=prompt.system, input_tokens=7, output_tokens=1)


class Remembers:
    """At each step it waits for the other episode, and says all that it remembers."""

    on_the_class = []

    def __init__(self):
        self.memory = {"trials": []}

    def start(self, task):
        self.task = task

    def decide(self, observation):
        assert not hasattr(observation, "place")
        self.memory["trials"].append(self.task.trial_id)
        self.on_the_class.append(self.task.trial_id)
        BOTH_RUNNING.wait(PATIENCE_S)
        self.task.ask(Prompt(" ".join(self.memory["trials"] + self.on_the_class), ()), Mirror())
        return ["turn_left 10"] if observation.step == 0 else {"actions": ["stop"]}


def test_two_episodes_run_side_by_side_and_share_nothing(yard, study):
    proctor.run(study, {"mine": (agent := Remembers())}, [*yard, *cases(2, 0)], workers=2)
    done = attempts(study)
    assert len(done) == 2
    for attempt, trial, trajectory in done:
        assert [step.reply.text.split() for step in trajectory.steps] == [[trial.id] * 2, [trial.id] * 4]
        assert [step.actions for step in trajectory.steps] == [("turn_left 10 deg",), ("stop",)]
        assert attempt.recording.metrics["input_tokens"] == 14
    assert (agent.memory, Remembers.on_the_class) == ({"trials": []}, [])


def test_every_call_of_an_agent_in_a_file_counts(yard, study, tmp_path):
    (tmp_path / "planner.py").write_text(PLANNER)
    lines = iter(["A hut.", failure(500), *["A hut.", "forward 1", "stop"] * 3])
    with ScriptedServer(lambda request: next(lines)) as server:
        planner = {"kind": f"{tmp_path}/planner.py:Planner", "model": server.spec("eyes"), "notes": []}
        planner |= {"retries": 0, "temperature": 0, "prices": {"input": 1000, "output": 0}}
        proctor.run(study, {"planner": planner}, [*yard, *cases(3, 0), "runtime.budget.tokens=500"])
        (void, _, _), (scored, _, trajectory) = attempts(study)
        with pytest.raises(ProctorError, match="give these policies again"):
            proctor.run(study)
        with pytest.raises(ProctorError, match="temperature"):
            proctor.run(study, {"planner": planner | {"temperature": 1}})
        proctor.run(study, {"planner": planner | {"timeout_s": 99}}, ["runtime.budget.tokens=null"])
    # The agent caught the provider's fault, which voids the attempt all the same.
    assert (void.void.outage, void.recording.metrics["input_tokens"]) == (True, 100)
    assert {"calls": 2, "replies": 3, "input_tokens": 300}.items() <= scored.recording.metrics.items()
    assert [step.reply.text for step in trajectory.steps] == ["A hut.", "forward 1", "stop"]
    last = server.requests[-1]
    assert last.text.startswith("1 notes\nYou did: forward 1 m")
    assert ("Your actions are" in last.system, last.body["temperature"], last.model) == (True, 0, "eyes")
    proctor.report(study)
    _, _, table = (study / "report" / "index.html").read_text().partition("Replies, tokens and cost")
    assert all(f">{total}<" in table for total in ("1,000", "1.00"))


class Answers:
    def __init__(self, answer):
        self.answer = answer

    def start(self, task):
        self.task = task

    def decide(self, observation):
        return self.answer(self.task, observation)


def without_end(task, observation):
    while True:
        task.ask(Prompt("A", ()), Mirror())


def test_questions_and_an_agents_errors(phone_folder, study, monkeypatch):
    monkeypatch.setattr(user_agents, "MOST_CALLS_PER_STEP", 3)
    policies = {
        "reads": Answers(lambda task, seen: "B" if "\nB. " in seen.text and seen.pictures else ""),
        "raises": Answers(lambda task, seen: {}["key"]),
        "silent": Answers(lambda task, seen: None),
        "loops": Answers(without_end),
    }
    questions = ["protocol=campus_qa", f"protocol.scene={phone_folder}", "protocol.questions=4"]
    questions += ["protocol.optics={width:96,height:72}", "protocol.templates=[marker_distance]"]
    proctor.run(study, policies, [*questions, "record=false"])
    done = attempts(study)
    assert sum(a.verdict.success for a, _, _ in done if a.policy == "reads") == 1
    last = {a.policy: (a, trajectory.steps[-1].problem) for a, _, trajectory in done}
    assert "KeyError at test_own_agent.py, line" in last["raises"][1]
    assert "returned NoneType" in last["silent"][1]
    assert last["loops"][0].recording.metrics["replies"] == 3
    assert [a.failure_mode for a, _, _ in done if a.policy != "reads"] == ["unparseable"] * 12
    proctor.report(study)
    assert "4 of 4 for raises" in (study / "report" / "index.html").read_text()

    with pytest.raises(ProctorError, match="has no model"):
        proctor.run(
            study, {"asks": Answers(lambda task, seen: task.ask(Prompt("", (Turn("user", ("?",)),))))}
        )
    assert Study.open(study).snapshot().attempts[-1].void.cause == "interrupted"


@pytest.mark.parametrize(
    ("settings", "protocol", "complaint"),
    [
        ({"temperature": 0}, "campus_nav", "no model to send it to"),
        ({"model": "gpt-4o"}, "campus_nav", "PROVIDER:MODEL"),
        ({"model": "vllm:m@127.0.0.1:9", "thinking": "low"}, "campus_nav", "would not be sent"),
        ({}, "quiz", "takes only a model"),
        ({}, "pick_place", "cannot drive an arm"),
    ],
)
def test_an_agent_that_cannot_run_is_refused_at_once(study, settings, protocol, complaint):
    agent = Answers(None)
    agent.policy_settings = settings
    with pytest.raises(ProctorError, match=complaint):
        proctor.plan(study, {"mine": agent}, [f"protocol={protocol}"])


def test_an_object_that_cannot_be_copied_is_refused(study):
    with pytest.raises(ProctorError, match=r"cannot be copied.*in start\(\)"):
        proctor.plan(study, {"mine": Answers(threading.Lock())}, PLAIN)
