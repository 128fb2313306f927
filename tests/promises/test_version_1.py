"""What users have on disk, which every later release must open. Never make these archives again: add others.

Commit a5c8a56 made the arm study and the demonstrations, and the first code with navigation made the rest.
Each was stopped short, so that there is something to resume.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import proctor
from proctor.sim.splat.walking.site import fingerprint, open_site
from proctor.study.folder import Study
from proctor.study.trajectory import read_pictures, read_trajectory, trace_path
from tests.agents.scripted import ScriptedServer
from tests.promises.commands import handles, labelling, linked_files, save_a_label

pytestmark = pytest.mark.slow


@pytest.fixture
def root(name, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("version_1") / f"{name}.tar.xz", tmp_path, filter="data")
    return tmp_path / name


def walk_on(request):
    return '{"reasoning": "It must be ahead.", "actions": ["forward 1"]}'


def reported(root, links):
    """The page, and each figure over all tasks as (n, value), by policy and metric."""
    report = proctor.report(root)
    assert [link.is_file() for link in linked_files(report)] == [True] * links
    assert "cut short" not in " ".join(report.headline.conclusions)
    rows = pd.read_csv(root / "report/summary.csv").query("task == 'all'").itertuples()
    return report.index.read_text(), {(r.policy, r.metric): (r.n, round(r.value, 3)) for r in rows}


def check_it_resumes(root, policies=(), *, total):
    before = Study.open(root).snapshot().attempts
    status = proctor.run(root, policies)
    assert (status.complete, status.total.scored, status.total.voids) == (True, total, 0)
    assert Study.open(root).snapshot().attempts[: len(before)] == before


@pytest.mark.parametrize("name", ["arm"])
def test_an_arm_study_with_videos_labels_and_an_amendment(root, stock):
    page, figures = reported(root, links=4)
    assert figures == {
        ("oracle", "success"): (2, 1),
        ("still", "success"): (2, 0),
        ("still", "failure_mode:wrong_object"): (2, 1),
    }
    assert "It never moved." in page
    assert [(a.kind, a.subject) for a in Study.open(root).snapshot().amendments] == [("add_policy", "still")]
    with labelling(root) as labels:
        assert all(labels.get(f"/rollouts/{h}?rater=rater-a").json()["joints"] for h in handles(labels))
        assert save_a_label(labels).is_success

    check_it_resumes(root, total=6)
    assert stock(root / "episodes").num_episodes == 6
    assert not proctor.verify_dataset(root / "episodes").errors


@pytest.mark.parametrize("name", ["demonstrations"])
def test_a_collected_dataset(root, stock):
    found = proctor.verify_dataset(root)
    assert (found.episodes, found.frames, found.errors, found.warnings) == (2, 112, (), ())

    collected = proctor.collect(root, policy="oracle")
    assert (collected.episodes, collected.remaining) == (3, 0)
    assert stock(root)[112]["episode_index"] == 2
    assert not proctor.verify_dataset(root).errors


@pytest.mark.parametrize("name", ["campus"])
def test_a_campus_study_with_a_models_journeys(root):
    _, figures = reported(root, links=4)
    pinned = {
        ("oracle", "success"): (2, 1),
        ("oracle", "trajectory_m"): (2, 10.095),
        ("scripted", "success"): (2, 0),
        ("scripted", "dtg_m"): (2, 13.307),
        ("scripted", "failure_mode:wrong_way"): (2, 1),
        ("scripted", "total:input_tokens"): (2, 800),
    }
    assert pinned.items() <= figures.items()
    journey = read_trajectory(trace_path(root, 1))
    assert ([step.reply.text for step in journey.steps], journey.ending) == (
        [walk_on(None)] * 4,
        "out of calls",
    )
    assert [picture.image().size for picture in read_pictures(trace_path(root, 1)).values()] == [
        (32, 24)
    ] * 16

    with ScriptedServer(walk_on) as server:
        check_it_resumes(root, [server.policy()], total=6)


@pytest.mark.parametrize("name", ["town"])
def test_a_town_study(root):
    _, figures = reported(root, links=2)
    pinned = {
        ("oracle", "official_score"): (2, 0.5),
        ("oracle", "corrected_score"): (1, 1),
        ("random", "failure_mode:step_limit"): (1, 1),
        ("random", "steps"): (1, 2),
    }
    assert pinned.items() <= figures.items()
    check_it_resumes(root, total=4)


@pytest.mark.parametrize("name", ["scene"])
def test_a_prepared_scene(root):
    """A floor and a wall. Its fingerprint is what a study would have frozen."""
    scene = str(root / "yard.scene")
    assert fingerprint(scene) == "sha256:49cb637ae946bcfd04b45dd264af98d625cd9b20846cfdde286ea99fc9ea4166"
    assert open_site(scene).scene.ground.walkable.sum() == 499
