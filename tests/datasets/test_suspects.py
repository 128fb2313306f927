"""The detectors of suspect episodes."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from proctor.core.arm import CameraSpec
from proctor.datasets.decisions import read_past_damage
from proctor.datasets.quality import Motion, Trace, runs
from proctor.datasets.suspects import EpisodeMeasurer, Measured, plain_faults, rank
from proctor.datasets.tools.source import Dataset
from tests.datasets import spoiling
from tests.datasets.recordings import changed
from tests.datasets.spoiling import Demonstration

FPS = 10


def reach(rng, seconds=6):
    """Two joints go out and back, a gripper holds something in between, and the camera pans with them."""
    phase = np.linspace(0, 1, round(seconds * FPS * rng.uniform(0.9, 1.1)))
    arm = np.column_stack([np.sin(2 * np.pi * phase), 1 - np.cos(2 * np.pi * phase)]) * rng.uniform(30, 40, 2)
    closed = (phase > 0.4) & (phase < 0.8)
    state, action = (np.column_stack([arm, np.where(closed, width, 50.0)]) for width in (20, 0))
    stripes = np.sin(np.arange(32) / 5 + 9 * phase[:, None]) * 100 + 128
    pictures = np.broadcast_to(stripes[:, None, :, None], (len(phase), 32, 32, 3)).astype(np.uint8)
    return Demonstration(state + rng.normal(0, 0.05, state.shape), action, pictures, FPS)


def measured(index, demo, task=0, scale=1.0):
    state, action = demo.state * scale, demo.action * scale
    trace = Trace(state[:, :2], action[:, :2], state[:, 2:], action[:, 2:], FPS, 3 * scale)
    return Measured(index, len(state) / FPS, task, Motion.of(trace), {}, ())


def flagged(episodes):
    return {each.index: {reason.sign for reason in each.reasons} for each in rank(episodes) if each.reasons}


@pytest.mark.parametrize("seed", range(5))
def test_each_fault_of_motion_is_named_in_any_unit_and_no_sound_episode_is(seed):
    rng = np.random.default_rng(seed)
    demos = [reach(rng) for _ in range(20)]
    ways = {"length": spoiling.cut_short, "idle": spoiling.paused, "jerk": spoiling.jerked}
    ways |= {"no_grasp": spoiling.missed_grasp, "no_motion": lambda demo, rng: demo.taking([0] * 60)}
    demos += [way(reach(rng), rng) for way in ways.values()]

    found = flagged([measured(*each) for each in enumerate(demos)])
    assert found.keys() == set(range(20, 25))
    assert all(sign in found[index] for index, sign in enumerate(ways, 20))
    assert flagged([measured(*each, scale=np.pi / 180) for each in enumerate(demos)]) == found


def test_an_episode_is_compared_with_those_of_its_own_instruction():
    rng = np.random.default_rng(0)
    grasps = [measured(index, reach(rng)) for index in range(30)]
    pushes = [spoiling.missed_grasp(reach(rng, 20), np.random.default_rng(0)) for _ in range(10)]
    assert not flagged(grasps + [measured(index, demo, task=1) for index, demo in enumerate(pushes, 30)])
    assert len(flagged(grasps + [measured(index, demo) for index, demo in enumerate(pushes, 30)])) == 10


@pytest.mark.parametrize("frames", [1, 2, 3, 4])
def test_the_shortest_episodes_are_ranked_first(frames):
    rng = np.random.default_rng(0)
    demos = [*(reach(rng) for _ in range(5)), reach(rng).taking(np.arange(frames))]
    assert rank([measured(*each) for each in enumerate(demos)])[0].index == 5


def test_runs_are_exactly_the_true_flags():
    for flags in np.random.default_rng(0).random((50, 9)) < 0.5:
        found = runs(flags)
        assert [at for run in found for at in run] == np.flatnonzero(flags).tolist()
        assert all(one.stop < other.start for one, other in pairwise(found))


def test_cameras_and_damage_are_found_in_real_files(tmp_path):
    rng = np.random.default_rng(0)
    demos = [reach(rng, 4) for _ in range(10)]
    count = [len(demo.pictures) for demo in demos]
    demos[0] = replace(demos[0], pictures=rng.integers(0, 6, demos[0].pictures.shape, np.uint8))
    demos[1] = replace(demos[1], pictures=demos[1].pictures[[0] * count[1]])
    demos[2] = replace(demos[2], pictures=demos[2].pictures[np.minimum(np.arange(count[2]), 15)])
    demos[3] = demos[3].taking([0] * count[3])
    spec = changed(fps=FPS, cameras={"wrist": CameraSpec(width=32, height=32)})
    dataset = Dataset.open(spoiling.record(tmp_path / "demos", spec, demos))
    next(dataset.root.glob("videos/*/*/file-004.mp4")).write_bytes(b"not a video")
    (dataset.root / "data/chunk-000/file-005.parquet").unlink()

    with EpisodeMeasurer(dataset) as measurer:
        episodes = [measurer.measure(*each) for each in read_past_damage(dataset)]
    assert {
        each.index: [r.text for r in plain_faults(each)] for each in episodes if any(plain_faults(each))
    } == {
        0: ["Camera wrist is black or blank throughout."],
        1: ["Camera wrist is frozen while the arm moves."],
        3: ["The arm never moves."],
    }
    camera, damage = {"camera"}, {"damage"}
    assert flagged(episodes) == {0: camera, 1: camera, 2: camera, 3: {"no_motion"}, 4: damage, 5: damage}
