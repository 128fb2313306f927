"""The hand-over itself, tick by tick, with a policy whose replies come late and a leader that is a number."""

from concurrent.futures import Future
from types import SimpleNamespace

import numpy as np
import pytest

from proctor.collection.takeover import PolicyTurns, Takeover
from proctor.core.arm import Chunk, EpisodeContext, Observation
from proctor.core.errors import UnsafeActionError
from proctor.policies.config import ArmPolicyConfig
from proctor.policies.rtc import RtcSettings
from proctor.robot.guard import Guard
from proctor.robot.teleop import LeaderMover
from tests.shipped import twin_spec

SPEC = twin_spec()
SLOW_PER_S, TOLERANCE = 40, 6
SLOW_STEP = SLOW_PER_S / SPEC.fps + 1e-4
SLOW_TICKS = SPEC.fps // 2
CLOCK = SimpleNamespace(now_ns=lambda: 0)


class LatePolicy:
    """Each reset gives it a new pan angle to ask for. It answers when it is told to."""

    def __init__(self, config, rng):
        self.config, self._rng, self._open, self.pan, self.resets = config, rng, [], None, 0

    def reset(self, context):
        self.pan, self.resets = np.float32(self._rng.uniform(-100, 100)), self.resets + 1

    def ask(self, observation):
        self._open.append((reply := Future(), np.tile([self.pan, *SPEC.home[1:]], (40, 1))))
        return reply

    def answer(self):
        while self._open:
            reply, targets = self._open.pop()
            reply.set_result(Chunk(targets))


class Hand:
    finished = False

    def __init__(self, pose):
        self.pose = np.array(pose, np.float32)

    def next(self, observation, last_sent):
        return self.pose


class Loop:
    def __init__(self, policy):
        turns = PolicyTurns(policy, EpisodeContext("Wave.", 0), SPEC, CLOCK)
        self.takeover, self.guard = Takeover(turns, SLOW_PER_S, TOLERANCE), Guard(SPEC, SPEC.home)

    def tick(self, measured=None):
        before = self.guard.last_sent
        seen = Observation(before if measured is None else np.array(measured, np.float32), 0, {})
        return self.guard.admit(self.takeover.next(seen, before)) - before


def config(kind="plain"):
    settings = {"overlap": {"overlap_s": 1}, "smoothing": {"smoothing": {"weight": 0.5}}}.get(kind, {})
    plain = ArmPolicyConfig(cameras={}, **settings)
    return plain.with_real_time_chunking(RtcSettings()) if kind == "rtc" else plain


@pytest.mark.parametrize("kind", ["plain", "overlap", "smoothing", "rtc"])
@pytest.mark.parametrize("seed", range(3))
def test_no_hand_over_jumps_and_no_earlier_action_survives_one(kind, seed):
    rng = np.random.default_rng(seed)
    policy = LatePolicy(config(kind), rng)
    loop, reached = Loop(policy), 0
    takeover = loop.takeover

    def run(goal_of):
        """The arm only ever goes towards this turn's own goal, whichever replies arrive."""
        steps = []
        for _ in range(rng.integers(1, 150)):
            if rng.random() < 0.2:
                policy.answer()
            left = goal_of() - loop.guard.last_sent[0]
            steps.append(loop.tick())
            assert min(left, 0) - 1e-3 <= steps[-1][0] <= max(left, 0) + 1e-3
        return abs(np.array(steps))

    run(lambda: policy.pan)
    for turn in range(1, 6):
        takeover.pause()
        assert run(lambda: loop.guard.last_sent[0]).max() == 0
        if rng.random() < 0.7:
            takeover.correct(hand := Hand([rng.uniform(-100, 100), *SPEC.home[1:]]))
            assert run(lambda hand=hand: hand.pose[0]).max() <= SLOW_STEP
        takeover.hand_back()
        assert policy.resets == turn + 1
        steps = run(lambda: policy.pan)
        # Smoothing gives a path that only nears the goal, and so goes on after the slow start.
        assert steps[: SLOW_TICKS if kind == "smoothing" else None].max() <= SLOW_STEP
        reached += steps.max() > 0
    assert reached


def test_after_a_hand_back_every_action_is_reached_in_order_and_then_the_policy_runs_at_full_speed():
    path = np.tile(SPEC.home, (30, 1))
    path[:, 0] = 20 + 5 * (np.arange(30) % 2)

    def ask(observation):
        (reply := Future()).set_result(Chunk(path, last=True))
        return reply

    loop = Loop(SimpleNamespace(config=config(), reset=lambda context: None, ask=ask))
    loop.takeover.pause()
    loop.takeover.hand_back()
    steps = np.array([loop.tick()[0] for _ in range(120)])
    pans = SPEC.home[0] + steps.cumsum()
    assert [round(pan) for pan in pans[steps != 0] if min(abs(pan - 20), abs(pan - 25)) < 1e-3] == [
        20,
        25,
    ] * 15
    assert (abs(steps) > SLOW_STEP).sum() == len(path) - SLOW_TICKS


def test_a_person_is_followed_at_full_speed_once_the_arm_has_caught_up_and_nan_still_ends_the_attempt():
    loop, hand = Loop(LatePolicy(config(), np.random.default_rng(0))), Hand(SPEC.home)
    loop.takeover.correct(hand)
    for _ in range(SLOW_TICKS):
        loop.tick()
    hand.pose = hand.pose + 5
    assert loop.tick() == pytest.approx(5)
    loop.takeover.correct(Hand([np.nan, *SPEC.home[1:]]))
    with pytest.raises(UnsafeActionError):
        loop.tick()


def test_a_pause_keeps_the_grip_and_eases_a_blocked_joint_only_once():
    loop = Loop(LatePolicy(config(), np.random.default_rng(0)))
    loop.takeover.pause()
    blocked = SPEC.home + np.array([20, 0, 0, 0, 0, 30])
    steps = [loop.tick(blocked) for _ in range(SPEC.fps)] + [loop.tick(blocked + 20) for _ in range(SPEC.fps)]
    assert abs(np.array(steps)).max() <= SLOW_STEP
    assert loop.guard.last_sent - SPEC.home == pytest.approx([20 - TOLERANCE, 0, 0, 0, 0, 0])


class Leader:
    limits = ((-50, 50),)

    def __init__(self, pan):
        self.pan, self.stuck, self.stiff, self.goals = pan, False, False, []

    def read(self):
        return SimpleNamespace(joints=np.array([self.pan], np.float32))

    def overtravel_deg(self):
        return max(0, abs(self.pan) - 50)

    def hold(self):
        self.stiff = True

    def release(self):
        self.stiff = False

    def write(self, targets):
        self.goals.append(targets[0])
        self.pan = self.pan if self.stuck else targets[0]


@pytest.mark.parametrize(
    ("start", "stuck", "stiff", "last_goal"),
    [(0, False, True, 50), (0, True, False, 13), (-60, False, False, None)],
)
def test_a_leader_goes_as_far_as_it_can_and_never_fights_a_hand_or_jumps_into_range(
    start, stuck, stiff, last_goal
):
    leader = Leader(start)
    leader.stuck, mover = stuck, LeaderMover(leader, 1, TOLERANCE)
    mover.start()
    while mover.towards(np.array([80], np.float32)):
        pass
    assert (leader.stiff, mover.holding) == (stiff, stiff)
    assert leader.goals == pytest.approx(list(range(1, (last_goal or 0) + 1)), abs=1e-3)
