import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from proctor.core.arm import Chunk, Frame, Observation
from proctor.core.errors import ProctorError, UnsafeActionError
from proctor.policies.chunk_executor import ChunkExecutor
from proctor.policies.config import ArmPolicyConfig
from proctor.policies.handles import LocalPolicy
from proctor.robot.guard import Guard
from tests.clock import ManualClock
from tests.shipped import twin_spec

RIG = twin_spec()
ZERO = np.zeros(6, np.float32)


class Counting:
    """Its nth action is n on every joint."""

    def __init__(self, chunk_size):
        self.chunk_size, self.given, self.seen = chunk_size, 0, []

    def act(self, observation):
        self.seen.append(observation)
        self.given += self.chunk_size
        return Chunk(np.outer(np.arange(self.given - self.chunk_size, self.given) + 1, np.ones(6)))


def play(policy, ticks, **config):
    handle, sent = LocalPolicy("p", ArmPolicyConfig(**config), policy, RIG), [ZERO]
    executor = ChunkExecutor(handle.ask, handle.config, RIG, ManualClock())
    for _ in range(ticks):
        frames = {name: Frame(name, 0) for name in executor.cameras_needed}
        sent.append(executor.next(Observation(ZERO, 0, frames), sent[-1]))
    return np.array(sent[1:])


def test_a_chunk_is_played_out_before_the_policy_is_asked_again_through_its_own_camera_names():
    policy = Counting(4)
    assert play(policy, 9, cameras={"middle": "front"})[:, 0].tolist() == list(range(1, 10))
    assert [seen.frames for seen in policy.seen] == [{"front": Frame("middle", 0)}] * 3


@pytest.mark.parametrize("fps", [10, 15, 20, 29])
@pytest.mark.parametrize("chunk_size", [1, 4, 7])
def test_a_slower_policy_is_played_at_its_own_speed(fps, chunk_size):
    played = play(Counting(chunk_size), 300, fps=fps)[:, 0]
    ideal = np.arange(1, 301) * fps / 30
    assert played == pytest.approx(ideal, abs=1e-3 if 30 % fps == 0 else 0.7)
    assert (np.diff(played) > 0).all()


def test_smoothing_is_the_papers_filter_across_chunks_and_spares_the_gripper():
    played = play(Counting(2), 3, smoothing={"weight": 0.25})
    assert played[:, 0].tolist() == [0.25, 0.6875, 1.265625]
    assert played[:, 5].tolist() == [1, 2, 3]


@pytest.mark.parametrize("shape", [(6,), (0, 6), (3, 7)])
def test_a_wrong_shaped_chunk_stops_the_run(shape):
    policy = Counting(1)
    policy.act = lambda _: Chunk(np.zeros(shape))
    with pytest.raises(ProctorError, match="actions of shape"):
        play(policy, 1)


@pytest.mark.parametrize(
    ("config", "simulated", "message"),
    [
        ({"units": "normalised"}, True, "Its units are normalised"),
        ({"units": ["degrees"] * 6}, True, "Its units are"),
        ({"joints": RIG.joint_names[::-1]}, True, "Its joints are gripper.pos"),
        ({"fps": 50}, True, "faster than the rig's 30"),
        ({"cameras": {"wirst": "a"}}, True, "Did you mean 'wrist'"),
        ({"cameras": {"wrist": "a", "middle": "a"}}, True, "Two cameras"),
        ({"smoothing": {"weight": 0.5, "skip": ["gripper"]}}, True, "Did you mean 'gripper.pos'"),
        ({"units": "degrees"}, False, "units and rate"),
        ({"privileged": True}, False, "simulator's state"),
    ],
)
def test_a_mismatch_with_the_rig_is_refused(config, simulated, message):
    rig = twin_spec(simulated=simulated)
    ArmPolicyConfig(units="degrees", fps=10, joints=RIG.joint_names).check(rig)
    with pytest.raises(ProctorError, match=message):
        ArmPolicyConfig(**config).check(rig)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(arrays(np.float32, (40, 6), elements=st.floats(-1e4, 1e4, width=32)))
def test_the_guard_keeps_any_request_within_limits_and_speed(requests):
    guard = Guard(RIG, RIG.home)
    sent = np.array([RIG.home, *map(guard.admit, requests)])

    for joint, path in zip(RIG.joints, sent.T, strict=True):
        assert joint.low - 1e-4 <= path.min() <= path.max() <= joint.high + 1e-4
        assert abs(np.diff(path)).max() <= joint.max_speed_per_s / RIG.fps + 1e-4
    assert guard.interventions == (sent[1:] != requests).any(axis=1).sum()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_the_guard_passes_a_small_step_and_refuses_a_non_finite_one(bad):
    guard = Guard(RIG, RIG.home)
    assert (guard.admit(RIG.home + 1) == RIG.home + 1).all()
    with pytest.raises(UnsafeActionError, match="elbow_flex"):
        guard.admit(np.array([0, 0, bad, 0, 0, 0], np.float32))
    assert (guard.last_sent == RIG.home + 1).all()
