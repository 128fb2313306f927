"""`protocol=campus_nav`, from the plan to the report."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml

import proctor
from proctor.core.errors import ProctorError
from proctor.core.navigation import Pose2D
from proctor.eval_protocols.campus.nav.protocol import CampusNav, report_spec
from proctor.eval_protocols.campus.nav.runner import planned_route
from proctor.sim.splat.walking.geometry import apart_m
from proctor.study.folder import Study
from proctor.study.trajectory import read_pictures, read_trajectory, trace_path
from tests.agents.scripted import ScriptedServer, failure
from tests.eval_protocols.campus.drawn import settings

PLAIN = [
    "protocol=campus_nav",
    "protocol.refining.similarity_model=null",
    "protocol.refining.optimise_pose=false",
]
SMALL = ["protocol.optics.width=64", "protocol.optics.height=48", "protocol.maps.side_px=128"]


def cases(count, matched):
    return [f"protocol.cases.count={count}", f"protocol.cases.matched={matched}"]


def attempts(study):
    """Each with its trial and its trajectory."""
    snapshot = Study.open(study).snapshot()
    trials = {trial.id: trial for trial in snapshot.trials}
    return [(a, trials[a.trial], read_trajectory(trace_path(study, a.id))) for a in snapshot.attempts]


def policy_file(folder, settings):
    (folder / "model.yaml").write_text(yaml.safe_dump(settings))
    return str(folder / "model.yaml")


@pytest.fixture
def yard(phone_folder):
    return [*PLAIN, *SMALL, f"protocol.scene={phone_folder}"]


@pytest.mark.slow
@pytest.mark.parametrize("scene", ["campus", "phone"])
def test_the_oracle_always_arrives_and_random_hardly_ever(scene, request, tmp_path):
    where = "campus" if scene == "campus" else request.getfixturevalue("phone_folder")
    overrides = [*PLAIN, *cases(30, 0), "record=false", f"protocol.scene={where}"]
    proctor.run(tmp_path / "study", ["oracle", "random"], overrides)
    done = attempts(tmp_path / "study")
    rows = [{"policy": a.policy, "success": a.verdict.success, **a.recording.metrics} for a, _, _ in done]
    means = pd.DataFrame(rows).groupby("policy").mean()
    assert len(done) == 60
    assert means.loc["oracle", ["success", "collisions", "dtg_m"]].tolist() == pytest.approx(
        [1, 0, 0], abs=1e-6
    )
    assert means.loc["oracle", "spl_2_5"] > 0.95
    assert means.loc["random", "success"] < 0.05
    assert means.loc["random", "trajectory_m"] > 1
    assert "sim" not in means
    assert not any(step.pictures for _, _, trajectory in done for step in trajectory.steps)


@pytest.mark.slow
def test_with_fixed_amounts_the_oracle_still_arrives_by_a_slightly_longer_way(campus, tmp_path):
    overrides = [*PLAIN, *cases(8, 1), "record=false", "protocol.actions.amounts=fixed"]
    proctor.run(tmp_path / "study", ["oracle"], overrides)
    done = attempts(tmp_path / "study")
    assert all(a.verdict.success and not a.recording.metrics["collisions"] for a, _, _ in done)
    assert 0.95 < np.mean([a.recording.metrics["spl_2_5"] for a, _, _ in done]) < 0.999
    taken = {action for _, _, trajectory in done for step in trajectory.steps for action in step.actions}
    assert taken == {"forward 1 m", "turn_left 30 deg", "turn_right 30 deg", "stop"}


def test_with_only_matched_cases_the_report_keeps_its_sections():
    sections = {section.id: section for section in report_spec(settings(cases={"count": 0})).sections}
    assert (sections["routes"].condition, sections["pose_optimisation"].conditions) == ("image", ("image",))


class Follower:
    """Does as the directions say, a little to one side. Without any, it babbles, walks and stops."""

    def __init__(self):
        self._left = []

    def __call__(self, request):
        calls_left = int(re.search(r"with this one: (\d+)", request.text)[1])
        if "Directions" not in request.all_text:
            return {12: "What a nice lawn.", 11: '{"actions": ["backward 0.5", "turn_left"]}'}.get(
                calls_left, "stop"
            )
        if calls_left == 12:
            for way, degrees, metres in re.findall(
                r"(left|right) about (\d+) deg|about (\d+) m", request.text
            ):
                self._left += [f"turn_{way} {degrees}"] if way else ["forward 1"] * int(metres)
            self._left += ["step_left 0.7", "stop"]
        now, self._left = self._left[:4], self._left[4:]
        return json.dumps({"reasoning": "As told.", "actions": now})


@pytest.fixture(scope="module")
def studied(phone_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("navigation")
    overrides = [*PLAIN[:2], *cases(1, 1), f"protocol.scene={phone_folder}", "protocol.limits.calls=12"]
    with ScriptedServer(Follower()) as server:
        proctor.run(folder / "study", [policy_file(folder, server.settings(history=1))], overrides, workers=2)
    return folder / "study", server.requests, {t.condition: (a, j) for a, t, j in attempts(folder / "study")}


@pytest.mark.slow
def test_a_model_is_scored_and_its_unparseable_replies_are_counted(studied):
    _, requests, by_condition = studied
    attempt, trajectory = by_condition["image"]
    expected = {"calls": 3, "actions": 3, "unparseable": 1, "replies": 3, "input_tokens": 300}
    assert expected.items() <= attempt.recording.metrics.items()
    assert [step.actions for step in trajectory.steps] == [
        (),
        ("backward 0.5 m", "turn_left 30 deg"),
        ("stop",),
    ]
    assert not attempt.verdict.success
    assert sum(a.recording.metrics["calls"] for a, _ in by_condition.values()) == len(requests)
    guided, route = by_condition["language"]
    assert guided.verdict.success
    assert guided.recording.metrics["dtg_refined_m"] < 0.5 < guided.recording.metrics["dtg_m"]
    assert apart_m(route.refined, route.goal) == pytest.approx(guided.recording.metrics["dtg_refined_m"])


@pytest.mark.slow
def test_what_a_model_is_shown(studied):
    study, requests, by_condition = studied
    assert not any("$" in request.all_text for request in requests)
    goals = {
        trajectory.given["goal"] for name, (_, trajectory) in by_condition.items() if name != "image_goal"
    }
    assert len(goals) == 1
    assert [name for name, (_, j) in sorted(by_condition.items()) if "map" in j.given] == [
        "birds_eye",
        "route_map",
    ]
    for condition, has_line in (("birds_eye", False), ("route_map", True)):
        attempt, trajectory = by_condition[condition]
        chart = np.array(read_pictures(trace_path(study, attempt.id))[trajectory.given["map"]].image(), int)
        assert ((abs(chart - (255, 0, 255)).sum(axis=2) < 90).sum() > 100) == has_line
    first, second, third = trajectory.steps
    sent = [part.picture for part in third.prompt if part.picture]
    assert sent == [*trajectory.given.values(), *second.pictures.values(), *third.pictures.values()]
    assert first.pictures == second.pictures != third.pictures
    assert [part.text for part in third.prompt if part.role == "assistant"] == [
        first.reply.text,
        second.reply.text,
    ]
    assert any("could not be used" in part.text for part in second.prompt)
    assert any(
        re.fullmatch(r"You did: backward 0\.5 m.*; turn_left 30 deg\.", part.text) for part in third.prompt
    )


@pytest.mark.slow
def test_the_report(studied):
    study = studied[0]
    proctor.report(study)
    page = (study / "report/index.html").read_text()
    assert "Not comparable with the scores in the Lost on Campus paper." in page
    assert "Sim. was not measured" in page
    rows = (
        pd.read_csv(study / "report/comparisons.csv")
        .query("task == 'all'")
        .set_index(["comparison", "metric"])
    )
    assert rows.loc[("language_vs_image", "sr_5"), ["pairs", "difference"]].tolist() == [1, 1]
    assert rows.loc[("route_map_vs_image", "success"), ["pairs", "difference"]].tolist() == [1, 0]
    assert "refined_dtg" in rows.index


@pytest.mark.slow
def test_an_export_holds_what_the_model_first_saw(studied, tmp_path):
    study, _, by_condition = studied
    proctor.export(study, tmp_path / "out")
    lines = [json.loads(line) for line in (tmp_path / "out/trials.jsonl").read_text().splitlines()]
    assert len(lines) == 5
    for line in lines:
        attempt, trajectory = by_condition[line["condition"]]
        stored, shown = (
            read_pictures(trace_path(study, attempt.id)),
            trajectory.given | trajectory.steps[0].pictures,
        )
        exported = {name: (tmp_path / "out" / path).read_bytes() for name, path in line["images"].items()}
        assert exported == {name: stored[picture].data for name, picture in shown.items()}
        assert (Pose2D(**line["start"]), Pose2D(**line["goal"])) == (
            trajectory.steps[0].place,
            trajectory.goal,
        )


@pytest.mark.slow
def test_a_providers_fault_voids_and_keeps_what_was_spent(yard, tmp_path):
    replies = iter(["forward", failure(500), "forward 3, forward 3", "stop"])
    with ScriptedServer(lambda request: next(replies)) as server:
        own = server.settings(prompt="Find it, for $$1. {Go} $per_call at a time.", history=0)
        proctor.run(tmp_path / "study", [policy_file(tmp_path, own)], [*yard, *cases(1, 0)])
    (void, _, cut), (scored, _, _) = attempts(tmp_path / "study")
    assert (void.void.outage, void.verdict, cut.ending) == (True, None, "")
    assert void.recording.metrics["input_tokens"] == 100
    assert scored.recording.metrics["calls"] == 2
    assert server.requests[0].system.startswith("Find it, for $1. {Go} 4 at a time.\n\nYour actions are:")
    assert [len(request.pictures) for request in server.requests] == [4] * 4


@pytest.mark.slow
def test_a_study_resumes_with_its_scene_moved_but_not_changed(yard, phone_folder, tmp_path, monkeypatch):
    study, first, second = tmp_path / "study", tmp_path / "first", tmp_path / "second"
    shutil.copytree(phone_folder.parent, first)
    monkeypatch.chdir(first)
    proctor.plan(study, ["random"], [*yard, *cases(3, 0), "protocol.scene=yard.scene"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(CampusNav, "plan", lambda self: pytest.fail("It was planned again."))
    proctor.run(study, limit=1)
    first.rename(second)
    with pytest.raises(ProctorError, match="is gone"):
        proctor.run(study)
    proctor.run(study, [], [f"protocol.scene={phone_folder}"], limit=1)
    record = json.loads((second / "yard.scene/scene.json").read_text())
    record["frame"]["metres_per_unit"] *= 1.01
    (second / "yard.scene/scene.json").write_text(json.dumps(record))
    for other in ("second/yard.scene", "campus"):
        with pytest.raises(ProctorError, match="not the scene that this study was planned in"):
            proctor.run(study, [], [f"protocol.scene={other}"])
    with pytest.raises(ProctorError, match=r"limits\.calls"):
        proctor.run(study, [], ["protocol.limits.calls=7"])
    proctor.plan(study, [], ["protocol.device=cuda"])
    assert [attempt.scored for attempt, _, _ in attempts(study)] == [True, True]


@pytest.mark.slow
def test_ground_that_no_longer_fits_the_plan_is_refused(studied, phone):
    trial = Study.open(studied[0]).snapshot().trials[0]
    assert planned_route(phone, trial)
    longer = trial.model_copy(update={"setup": trial.setup | {"shortest_m": trial.setup["shortest_m"] + 0.1}})
    with pytest.raises(ProctorError, match="walkable area has changed"):
        planned_route(phone, longer)


@pytest.mark.slow
def test_the_plan_says_what_it_shortened_and_what_is_out_of_reach(yard, tmp_path):
    far = ["protocol.refining.optimise_pose=true", "protocol.refining.radius_m=20"]
    notes = proctor.plan(
        tmp_path / "study", [], [*yard, *far, *cases(2, 1), "protocol.limits.actions=2"]
    ).notes
    assert "pose optimisation may carry there" in notes[-1]
    assert re.search(r"the matched routes are [\d.]+ to \d+ m long, and not 25 to 60 m", " ".join(notes))
    assert "Within protocol.limits and protocol.actions, even the oracle cannot finish 3 cases." in notes


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("protocol.scene=nowhere", "proctor splat prepare"),
        (f"protocol.scene={__file__}", "is a file, and a scene is a folder"),
        ("protocol.cases.route_m=[3,9]", "from 6 m"),
        ("protocol.actions.names=[forward,stop]", "must hold forward, turn_left"),
        ("protocol.actions.step_m=4", "may not exceed"),
        ("protocol.device=gpu", "'cpu' or 'cuda'"),
    ],
)
def test_a_mistaken_setting(override, words, tmp_path):
    with pytest.raises(ProctorError, match=words):
        proctor.plan(tmp_path / "study", [], [*PLAIN, override])


@pytest.mark.parametrize(
    ("prompt", "words"),
    [("Use $action.", r"unknown placeholder \$action"), ({"language": "Go."}, r"Put \$route")],
)
def test_a_mistaken_prompt(prompt, words, tmp_path):
    policy = policy_file(tmp_path, {"kind": "openai", "model": "any", "prompt": prompt})
    with pytest.raises(ProctorError, match=words):
        proctor.plan(tmp_path / "study", [policy], PLAIN)
