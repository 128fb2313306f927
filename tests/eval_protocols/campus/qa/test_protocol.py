"""A study of questions, from its plan to its report and its export."""

import csv
import json
import re

import pytest
import yaml
from PIL import Image
from typer.testing import CliRunner

import proctor
from proctor.cli import app
from proctor.study.folder import Study
from proctor.study.trajectory import read_pictures, read_trajectory, trace_path
from tests.agents.scripted import ScriptedServer, failure

pytestmark = pytest.mark.slow


@pytest.fixture
def tiny(phone_folder):
    """Eight questions."""
    return [
        "protocol=campus_qa",
        f"protocol.scene={phone_folder}",
        "protocol.optics={width:96,height:72}",
        "protocol.questions=4",
        "protocol.templates=[next_view,marker_distance]",
    ]


def attempts(study, policy):
    return [attempt for attempt in Study.open(study).snapshot().attempts if attempt.policy == policy]


def policy_file(folder, server, **changes):
    path = folder / "model.yaml"
    path.write_text(yaml.safe_dump(server.settings(**changes)))
    return f"model={path}"


def test_models_and_baselines_run_through_to_the_report(tmp_path, tiny):
    def script(request):
        return "It is a lawn." if request.model == "vague" else "Hard to say.\nAnswer: B"

    study = tmp_path / "study"
    with ScriptedServer(script) as server:
        proctor.run(study, ["oracle", "random", server.policy("always-b"), server.policy("vague")], tiny)
    report = proctor.report(study)

    with (study / "report" / "summary.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if (row["task"], row["metric"]) == ("all", "success")]
    accuracy = {row["policy"]: float(row["value"]) for row in rows}
    assert accuracy.pop("random") < 0.75
    assert accuracy == {"oracle": 1, "always-b": 0.25, "vague": 0}
    assert [(a.failure_mode, a.recording.metrics["unparseable"]) for a in attempts(study, "vague")] == [
        ("unparseable", 1)
    ] * 8
    assert {a.failure_mode for a in attempts(study, "always-b")} == {"", "wrong_option"}
    assert "not comparable" in report.index.read_text()
    chance = Study.open(study).manifest.report.sections[0].chance
    assert chance == {"spatial_foresight": 0.25, "metric_awareness": 0.25}

    asked = next(a for a in attempts(study, "always-b") if a.trial == "next_view-0000")
    trajectory, pictures = read_trajectory(path := trace_path(study, asked.id)), read_pictures(path)
    (step,) = trajectory.steps
    assert step.reply.text == "Hard to say.\nAnswer: B"
    assert list(step.pictures) == ["view", "picture-a", "picture-b", "picture-c", "picture-d"]
    assert [part.picture for part in step.prompt if part.picture] == list(step.pictures.values())
    assert set(step.pictures.values()) == set(pictures)
    assert trajectory.facts["Answer given"] == "B. Picture B"


def test_a_policy_has_its_own_prompt_and_a_providers_fault_is_no_wrong_answer(tmp_path, tiny):
    study, replies = tmp_path / "study", iter([failure(500)])
    with ScriptedServer(lambda _: next(replies, "A")) as server:
        prompt = {"system": "Be {brief}.", "reply": "One letter."}
        proctor.run(study, [policy_file(tmp_path, server, prompt=prompt)], [*tiny, "record=false"])
    assert {request.system for request in server.requests} == {"Be {brief}."}
    assert all(re.search(r"1\.5 m above.*\nD\. .*One letter\.$", r.text, re.S) for r in server.requests)
    made = attempts(study, "model")
    assert [attempt.void.outage for attempt in made if attempt.void] == [True]
    assert sorted(attempt.verdict.success for attempt in made if attempt.scored) == [False] * 6 + [True] * 2


def test_the_export_holds_what_a_model_is_shown(tmp_path, tiny):
    study, out = tmp_path / "study", tmp_path / "out"
    proctor.plan(study, overrides=tiny)
    result = CliRunner().invoke(app, ["export", str(study), str(out)])
    assert "Wrote 8 trials and 28 images" in result.output
    lines = [json.loads(line) for line in (out / "trials.jsonl").read_text().splitlines()]
    assert [line["trial"] for line in lines] == [trial.id for trial in Study.open(study).snapshot().trials]
    assert {(line["format_version"], line["protocol"]) for line in lines} == {(1, "campus_qa")}

    def pixels(images):
        return tuple(image.tobytes() for image in images)

    by_pictures = {pixels(Image.open(out / path) for path in line["images"].values()): line for line in lines}

    def look_it_up(request):
        line = by_pictures[pixels(request.pictures)]
        return line["options"][line["answer"]] if line["text"] in request.text else ""

    with ScriptedServer(look_it_up) as server:
        proctor.run(study, [server.policy("reader")])
    assert [attempt.verdict.success for attempt in attempts(study, "reader")] == [True] * 8

    with pytest.raises(proctor.ProctorError, match="already exists"):
        proctor.export(study, out)
    proctor.amend(study, withdraw_tasks=["spatial_foresight"], reason="Too long.")
    assert proctor.export(study, tmp_path / "fewer").trials == 4


def test_an_export_that_fails_leaves_nothing(tmp_path, tiny):
    def interrupt(done, _):
        if done == 2:
            raise KeyboardInterrupt

    proctor.plan(tmp_path / "study", overrides=tiny)
    with pytest.raises(KeyboardInterrupt):
        proctor.export(tmp_path / "study", tmp_path / "out", on_progress=interrupt)
    assert [path.name for path in tmp_path.iterdir()] == ["study"]


def test_an_arms_study_has_nothing_to_export_before_it_runs(tmp_path):
    proctor.plan(tmp_path / "study", overrides=["protocol=pick_place", "protocol.trials=1"])
    with pytest.raises(proctor.ProctorError, match="has no scored episode to release"):
        proctor.export(tmp_path / "study", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_template_that_the_scene_cannot_hold_is_left_out_and_named(tmp_path, tiny):
    too_far = [*tiny, "protocol.design.least_distance_m=40", "protocol.design.tries=30"]
    summary = proctor.plan(tmp_path / "some", overrides=too_far)
    assert summary.trials == {("spatial_foresight", "question"): 4}
    assert "left out: marker_distance." in summary.notes[0]
    assert "marker_distance" in Study.open(tmp_path / "some").manifest.report.caveats[-1]
    with pytest.raises(proctor.ProctorError, match="no place where a fair question"):
        proctor.plan(tmp_path / "none", overrides=[*too_far, "protocol.templates=[marker_distance]"])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("protocol.templates=[detours]", "Did you mean 'detour'"),
        ("protocol.questions=0", "questions"),
        ("protocol.design.slope_error=0.4", "lower slope_error"),
        ("protocol.design.goal_distances_m=[4,5]", "at least option_ratio times"),
    ],
)
def test_settings_that_would_spoil_the_questions_are_refused(tmp_path, override, message):
    with pytest.raises(proctor.ProctorError, match=message):
        proctor.plan(tmp_path / "study", overrides=["protocol=campus_qa", override])
