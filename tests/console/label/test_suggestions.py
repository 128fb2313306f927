from dataclasses import replace

import numpy as np
import pytest

from benchmarks.suggestions import logged
from proctor.arm.tabletop.goals import Setup
from proctor.console.label.rater_view import suggestion, symptoms
from proctor.datasets.joint_log import JointLog
from tests.arm.tabletop.test_success_detector import FAILURES, SCENE

NAMES = ("pan", "lift", "gripper.pos")


def suggested(log):
    return next((sign.mode for sign in symptoms(log) if sign.mode), "")


@pytest.mark.slow
@pytest.mark.parametrize(
    "act",
    [
        "never moves",
        "only twitches",
        "fumbles",
        "takes it home",
        "does not go home",
        "takes the other of its kind",
    ],
)
def test_the_joints_suggest_the_mode_that_the_twin_finds_in_any_unit_and_with_noise(act):
    goal, puppet, mode, _ = FAILURES[act]
    _, log = logged(puppet, Setup(scene=SCENE, goal=goal), limit_s=12)
    noise = np.random.default_rng(0).normal(0, 0.2, log.measured.shape).astype(np.float32)
    radians = replace(log, measured=np.radians(log.measured), sent=np.radians(log.sent))
    expected = "" if mode == "wrong_instance" else mode
    assert [suggested(each) for each in (log, radians, replace(log, measured=log.measured + noise))] == [
        expected
    ] * 3


@pytest.mark.parametrize(("degrees", "hertz", "mode"), [(12, 2, "drift"), (3, 2, ""), (12, 0.25, "")])
def test_only_wide_quick_swings_are_an_oscillation(degrees, hertz, mode):
    time_s = np.arange(240) / 30
    measured = np.full((240, 3), 50, np.float32)
    measured[:, 0] += degrees * np.sin(2 * np.pi * hertz * time_s)
    measured[:, 1] += 40 * np.sin(np.pi * time_s / 8)
    assert suggested(JointLog(NAMES, 30, measured, None)) == mode


@pytest.mark.parametrize("seed", range(30))
def test_any_log_gives_signs_within_the_rollout(seed):
    rng = np.random.default_rng(seed)
    frames, joints = rng.choice([1, 2, 9, 200]), rng.integers(0, 4)
    measured = rng.normal(0, 20, (frames, joints)).cumsum(axis=0).astype(np.float32)
    measured[rng.random(measured.shape) < 0.001] = np.nan
    log = JointLog(NAMES[3 - joints :], 30, measured, None if seed % 3 else measured - 9)
    assert all(0 <= (sign.at_s or 0) <= frames / 30 for sign in symptoms(log))


def test_nothing_is_suggested_that_the_codebook_lacks_or_decides():
    still = symptoms(JointLog(NAMES, 30, np.full((9, 3), 50, np.float32), None))
    assert suggestion(still, ["no_action"], fixed_mode="") == "no_action"
    assert (
        suggestion(still, ["grasp"], fixed_mode="")
        == suggestion(still, ["no_action"], fixed_mode="unnecessary")
        == ""
    )
