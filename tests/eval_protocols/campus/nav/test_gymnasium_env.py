"""The Gymnasium environment, as its users make it."""

import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import proctor
from proctor.core.errors import ProctorError
from proctor.study.folder import Study

pytestmark = pytest.mark.slow
FORWARD, TURN_LEFT, STOP = 0, 4, 6


@pytest.fixture
def overrides(phone_folder):
    small = ["protocol.optics.width=48", "protocol.optics.height=32", "protocol.limits.actions=60"]
    return [f"protocol.scene={phone_folder}", *small]


def make(overrides, **options):
    return gymnasium.make("proctor.api.envs:CampusNav-v0", overrides=overrides, **options)


def test_gymnasiums_own_checks_pass_without_a_warning(overrides):
    with warnings.catch_warnings(action="error"):
        check_env(make(overrides, render_mode="rgb_array").unwrapped)


def test_a_studys_case_is_walked_and_rewarded(overrides, tmp_path):
    """It begins facing the goal, on a case with nothing in the way."""
    overrides += ["seed=3", "protocol.cases.start_faces_within_deg=0.1", "protocol.cases.count=1"]
    plain = ["protocol=campus_nav", "protocol.cases.matched=0", "protocol.refining.similarity_model=null"]
    proctor.plan(tmp_path / "study", [], [*plain, *overrides])
    (trial,), env = Study.open(tmp_path / "study").snapshot().trials, make(overrides)
    _, info = env.reset(options={"case": 0})
    assert info["dtg_m"] == pytest.approx(trial.setup["shortest_m"], abs=1e-3)
    for _ in range(round(info["dtg_m"])):
        assert env.step(FORWARD)[1:4] == (0, False, False)
    _, reward, terminated, truncated, info = env.step(STOP)
    assert (reward, terminated, truncated) == (1, True, False)
    assert info["spl_2_5"] > 0.95
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(FORWARD)


def test_turning_brings_the_left_view_to_the_front_until_the_actions_run_out(overrides):
    env = make([*overrides, "protocol.limits.actions=3"])
    first, _ = env.reset(seed=0)
    with pytest.raises(ProctorError, match="below 7"):
        env.step(7)
    steps = [env.step(TURN_LEFT) for _ in range(3)]
    assert [step[1:4] for step in steps] == [(0, False, False), (0, False, False), (0, False, True)]
    assert np.array_equal(steps[-1][0]["front"], first["left"])
    assert not np.array_equal(first["front"], first["left"])
