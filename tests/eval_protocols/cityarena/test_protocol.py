import csv
import json
from contextlib import closing

import pytest
import yaml
from PIL import Image

import proctor
from proctor.core.errors import FaultError, ProctorError
from proctor.eval_protocols.cityarena import protocol
from proctor.eval_protocols.cityarena.episode_summary import EpisodeSummary
from proctor.eval_protocols.cityarena.judging import ModelJudge
from proctor.eval_protocols.cityarena.rescoring import Rescored, rescore
from proctor.sim.city.actions import FINISH, KeyPress, UnusableReply
from proctor.sim.city.unity import UnityTimeoutError
from proctor.study.folder import Study
from proctor.study.trajectory import read_trajectory, trace_path
from tests.agents.scripted import ScriptedServer, failure
from tests.eval_protocols.cityarena.samples import (
    FILES,
    FRONT_PX,
    IMAGES,
    MAP_PX,
    REFERENCE_PX,
    Street,
    say,
    write_benchmark,
)

WALK = say("W")


class Lab:
    """A study on the street, whose model and judge each say their next line."""

    def __init__(self, root, street, server):
        self.root, self.street, self.server = root, street, server
        self.study, self.tasks = root / "study", write_benchmark(root)
        self.lines = {}
        server.script = lambda request: next(self.lines[request.model])

    def run(self, *overrides, ids=(), model=(), judge=None, policies=(), **policy):
        self.lines = {"model": iter(model), "judge": iter(judge or ())}
        for name in self.lines:
            settings = self.server.settings(name, **policy if name == "model" else {})
            (self.root / f"{name}.yaml").write_text(yaml.safe_dump(settings))
        self.notices = []
        settings = [
            "protocol=cityarena",
            "protocol.world=unity",
            f"protocol.tasks={self.tasks}",
            f"protocol.ids={list(ids)}",
        ]
        settings += [] if judge is None else [f"protocol.judge={self.root / 'judge.yaml'}"]
        proctor.run(
            self.study,
            [f"model={self.root / 'model.yaml'}", *policies],
            [*settings, *overrides],
            on_progress=lambda progress: self.notices.append(progress.notice),
        )
        return self.attempts

    @property
    def attempts(self):
        return Study.open(self.study).snapshot().attempts

    def table(self, name):
        with (self.study / "report" / name).open(encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.setattr(protocol, "UnityBridge", street := Street())
    with ScriptedServer(None) as server:
        yield Lab(tmp_path, street, server)


def shape(request):
    return [part["type"] for part in request.messages[-1]["content"]], [
        image.size for image in request.pictures
    ]


def test_the_message_its_memory_and_its_history(lab):
    lines = [say("AD"[n % 2], "big", thought=f"thought {n}", memory="kept" * (n == 0)) for n in range(6)]
    lines += [say("JUMP", memory="replaced", thought="lost"), "no JSON", say("ANSWER", memory=" ")]
    (attempt,) = lab.run(ids=[31], model=lines)
    first, *_, seventh, _, last = requests = lab.server.requests
    assert shape(first) == (["text", "image_url"] * 3, [FRONT_PX, MAP_PX, REFERENCE_PX])
    assert all(len(request.messages) == 2 and "Secret Shop" not in request.all_text for request in requests)
    history = [json.dumps({"thought": f"thought {n}", "action": "AD"[n % 2]}) for n in range(1, 6)]
    assert [line for line in last.text.splitlines() if line.startswith("{")] == history
    assert "latest steps:" not in first.text
    assert ("kept" in seventh.text, "kept" in last.text, "replaced" in last.text) == (True, False, True)
    assert [type(move) for move in lab.street.moves[5:]] == [KeyPress, UnusableReply, UnusableReply, KeyPress]
    assert lab.street.moves[0] == KeyPress("A", 3.75)
    summary = EpisodeSummary.of(attempt.recording)
    assert (summary.steps, summary.act_requests, summary.parse_errors, summary.invalid_actions) == (
        7,
        9,
        1,
        1,
    )
    assert (summary.last_error_type, attempt.recording.metrics["unparseable"]) == ("parse_error", 2)


def test_localization_never_sees_the_live_map(lab):
    (attempt,) = lab.run(ids=[11], model=[WALK, say("ANSWER", "x:1 y:2")])
    assert [shape(request)[1] for request in lab.server.requests] == [[FRONT_PX, REFERENCE_PX]] * 2
    trajectory = read_trajectory(trace_path(lab.study, attempt.id))
    assert [list(step.pictures) for step in trajectory.steps] == [["front"]] * 2
    assert attempt.verdict.success


def test_a_repeated_history_is_spelt_as_upstream_spells_it(lab):
    replies = ['{"thought": "駅", "action": "W"}', "No idea.", "Still none."]
    changes = ("protocol.repeat_history=true", "protocol.limits.unusable_replies=2")
    (attempt,) = lab.run(*changes, ids=[41], model=replies)
    request, step = lab.server.requests[1], r'{"thought": "\u99c5", "action": "W"}'
    assert request.messages[1:-1] == [{"role": "assistant", "content": step}]
    assert f"\nassistant: {step}\n" in request.text
    assert EpisodeSummary.of(attempt.recording).final_action == ""


def test_a_prompt_file_replaces_our_words_and_must_quote_the_task(lab):
    file = lab.root / "theirs.yaml"
    file.write_text("landmark_search_language: Find {LandmarkName}.")
    with pytest.raises(ProctorError, match=r"lacks \{landmark\}"):
        lab.run(ids=[21], prompt_file=str(file))
    file.write_text("""system: 'Say {"action": "W"}.'\nlandmark_search_language: Find {landmark}.""")
    lab.run(ids=[21], model=[say("ANSWER")], prompt_file=str(file))
    assert lab.server.requests[0].system == 'Say {"action": "W"}.\n\nFind Café {memory}.'


def test_a_model_that_never_writes_json_fails_within_the_bound(lab):
    (attempt,) = lab.run(ids=[41], model=["I see a street."] * 99)
    assert (attempt.scored, attempt.verdict.failure_mode) == (True, "unusable_replies")
    assert (len(lab.server.requests), lab.street.moves[-1]) == (10, FINISH)


def test_a_provider_s_fault_voids_and_the_retry_starts_with_no_memory(lab):
    void, scored = lab.run(ids=[41], model=[say("W", memory="seen nine"), failure(500), say("ANSWER", "10")])
    summary = EpisodeSummary.of(void.recording)
    assert (void.void.outage, summary.status, summary.last_error_type) == (True, "FAULT", "llm_api_error")
    assert (summary.steps, summary.act_requests, summary.place.y_m) == (1, 2, 10)
    assert void.recording.metrics["input_tokens"] == 100
    assert scored.verdict.success
    assert "seen nine" not in lab.server.requests[-1].all_text


def test_a_fault_after_the_answer_gives_no_second_answer(lab):
    def hang_up(move):
        raise FaultError("The connection broke.")

    lab.street.before_step = hang_up
    (attempt,) = lab.run(ids=[41], model=[say("ANSWER", "1"), say("ANSWER", "10")])
    assert (attempt.scored, attempt.verdict.success) == (True, False)


def test_the_corrected_rules_take_what_was_meant(lab):
    (attempt,) = lab.run(
        "protocol.rules=corrected", ids=[41], model=[f"```\n{say('w')}\n```", say("answer", 10)]
    )
    assert (attempt.verdict.success, attempt.verdict.flags, lab.street.moves[0]) == (
        True,
        (),
        KeyPress("W", 2),
    )
    snapshot = Study.open(lab.study).snapshot()
    assert snapshot.trials[0].condition == "unity_corrected"
    assert not any("Official" in metric.title for metric in snapshot.manifest.report.metrics)


def test_an_answer_that_the_judge_fails_on_is_kept_and_rescored(lab):
    with pytest.raises(ProctorError, match="A model must judge"):
        lab.run(ids=[81])
    (attempt,) = lab.run(ids=[81], model=[say("ANSWER", "Fox")], judge=["Hmm.", failure(500), "Well."])
    assert (attempt.scored, attempt.verdict.failure_mode) == (True, "unjudged")
    assert attempt.recording.metrics["judge_input_tokens"] == 200
    study = Study.open(lab.study)
    lab.lines["judge"] = iter(["No idea."] * 3 + ["is_correct: True", "is_correct: False"])
    assert rescore(study) == Rescored(judged=0, changed=0, unjudged=1)
    assert rescore(study) == Rescored(judged=1, changed=1, unjudged=0)
    verdict = lab.attempts[0].verdict
    assert (verdict.success, verdict.flags, verdict.metrics["corrected_score"]) == (True, (), 1)
    assert rescore(study) == Rescored(judged=0, changed=0, unjudged=0)
    assert rescore(study, lab.server.settings("judge"), everything=True) == Rescored(1, 1, 0)
    assert [entry.judgement.success for entry in study.snapshot().verdict_log] == [False, True, False]
    assert lab.street.starts == [3]


def test_a_judge_s_bad_key_stops_the_run_and_keeps_the_episode(lab):
    with pytest.raises(ProctorError, match=r"(?s)The judge cannot be used.*rescore"):
        lab.run(ids=[81], model=[say("ANSWER", "Fox")], judge=[failure(401)])
    assert [attempt.verdict.failure_mode for attempt in lab.attempts] == ["unjudged"]


def test_the_files_may_move_but_not_change(lab):
    lab.run(ids=[51], model=[say("ANSWER")])
    lab.tasks = write_benchmark(lab.root / "moved")
    assert len(lab.run("protocol.unity.port=1", ids=[51], policies=["random"])) == 2
    Image.new("RGB", REFERENCE_PX, "red").save(lab.root / "moved" / "assets" / IMAGES[2])
    with pytest.raises(ProctorError, match=r"changed.*navigation_maps/51\.png"):
        lab.run(ids=[51], policies=["again=random"])
    write_benchmark(lab.root / "moved", map_navigation=FILES["map_navigation"].replace("30", "31"))
    with pytest.raises(ProctorError, match="not those that this study was planned with"):
        lab.run(ids=[51])


def test_a_missing_image_is_said_and_flagged(lab):
    (lab.root / "assets" / IMAGES[1]).unlink()
    (attempt,) = lab.run(ids=[31], model=[say("ANSWER")])
    assert any("image of 1 task is missing" in notice and IMAGES[1] in notice for notice in lab.notices)
    assert attempt.verdict.flags == ("missing_reference",)


@pytest.mark.parametrize(
    ("overrides", "policy", "message"),
    [
        (["protocol.world=unity"], "random", "Unity has no tasks of its own"),
        (["protocol.tasks=somewhere"], "random", "add protocol.world=unity"),
        (["protocol.world=unity", "protocol.tasks={tasks}"], "oracle", "The oracle needs the streets"),
    ],
)
def test_settings_that_cannot_work_are_explained(tmp_path, overrides, policy, message):
    overrides = [override.format(tasks=write_benchmark(tmp_path)) for override in overrides]
    with pytest.raises(ProctorError, match=message):
        proctor.plan(tmp_path / "study", [policy], ["protocol=cityarena", *overrides])


@pytest.mark.slow
def test_every_family_through_to_the_report(lab):
    there = [WALK] * 3
    plays = {
        0: [say("ANSWER", "x:1, y:2")],
        1: [*there, say("ANSWER")],
        2: [WALK],
        3: [say("ANSWER", "The Blue Fox")],
        4: [*there, say("ANSWER", None)],
        5: [say("ANSWER", "9")],
    }

    def script(request):
        if request.model == "judge":
            return "is_correct: True"
        return plays[lab.street.starts[-1]][request.text.count('"action"')]

    def time_out(move):
        if lab.street.starts[-1] == 2:
            raise UnityTimeoutError("IDLE_TIMEOUT", "Unity fell silent.")

    lab.server.script, lab.street.before_step = script, time_out
    voids = [attempt for attempt in lab.run(judge=[]) if attempt.void]
    assert [EpisodeSummary.of(attempt.recording).status for attempt in voids] == ["IDLE_TIMEOUT"] * 3
    proctor.report(lab.study)
    overall = {
        row["metric"]: row
        for row in lab.table("summary.csv")
        if (row["task"], row["condition"]) == ("all", "unity")
    }
    found = [
        (int(overall[name]["n"]), float(overall[name]["value"]))
        for name in ("official_score", "scored_success", "corrected_score")
    ]
    assert found == [(n, pytest.approx(total / n, abs=1e-4)) for n, total in [(7, 3.8), (7, 3), (6, 5.8)]]
    assert {row["condition"] for row in lab.table("results.csv")} == {"unity"}
    assert [row["trial"] for row in lab.table("results.csv") if row["answer_not_text"]] == ["51"]
    page = (lab.study / "report" / "index.html").read_text()
    for words in (
        "Akihabara",
        "Answer not a string",
        "Answer in another form",
        "World timed out",
        "Proctor&#39;s own",
    ):
        assert words in page


class Counts:
    """It writes one reply that cannot be used, and then answers with what it was shown."""

    def start(self, task):
        self.task = task

    def decide(self, observation):
        shown = [*self.task.pictures, *observation.pictures, observation.text.partition(".")[0]]
        return {"action": "ANSWER" if observation.step else "JUMP", "answer": ", ".join(shown)}


def test_a_users_agent_sees_what_a_model_sees(lab):
    city = ["protocol=cityarena", "protocol.world=unity", f"protocol.tasks={lab.tasks}", "protocol.ids=[11]"]
    proctor.run(lab.study, {"mine": Counts()}, city)
    summary = EpisodeSummary.of(lab.attempts[0].recording)
    assert summary.answer.text == "reference, front, Your last reply could not be used"
    assert (summary.steps, summary.invalid_actions) == (1, 1)


def test_a_judges_reasoning_is_not_its_verdict(lab):
    lab.lines = {"judge": iter(["[THINK]is_correct: true? No.[/THINK]is_correct: false"])}
    prompt = {"system": "", "answers": "{answer} {expected}", "verdict": "Well?"}
    with closing(ModelJudge(lab.server.settings("judge"), prompt, key_is_checked=True)) as judge:
        assert judge.check("Stall", "Shop").correct is False
