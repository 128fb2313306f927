"""Bringing a follower and its leader together, or taking a start pose, without a jump."""

import math
from contextlib import suppress

import numpy as np

from proctor.core.arm import Joints, Rig, RigSpec
from proctor.core.clock import NS_PER_S
from proctor.core.errors import FaultError
from proctor.robot.devices import LONGEST_LEADER_JUMP_DEG, MotorisedLeader, Reading
from proctor.robot.guard import Guard


def step_towards(here: Joints, goal: Joints, step: float) -> Joints:
    """A point on the straight line to `goal`, at which no joint has moved further than `step`."""
    distance = float(abs(goal - here).max())
    return goal if distance <= step else here + (goal - here) * (step / distance)


class Ramp:
    """A ramp that moves the follower slowly to the leader's pose, and from then on tracks the leader.

    Call `towards` once a tick. Start a new ramp after a fault, and whenever this one has `lapsed`.
    """

    def __init__(self, spec: RigSpec, follower: Joints, slow_speed_per_s: float, max_gap_s: float) -> None:
        self._low, self._high = np.array([(joint.low, joint.high) for joint in spec.joints], np.float32).T
        self._step, self._max_gap_ns = slow_speed_per_s / spec.fps, max_gap_s * NS_PER_S
        self._target = follower
        self._last_ns: int | None = None
        self.joined = False

    def lapsed(self, leader: Reading) -> bool:
        """Whether the last reading of the leader is so old that the leader may be anywhere."""
        return self._last_ns is not None and leader.captured_ns - self._last_ns > self._max_gap_ns

    def towards(self, leader: Reading) -> Joints:
        # A leader held beyond the follower's limits must still be reachable.
        goal: Joints = np.clip(leader.joints, self._low, self._high)
        self.joined = self.joined or float(abs(goal - self._target).max()) <= self._step
        self._target = goal if self.joined else step_towards(self._target, goal, self._step)
        self._last_ns = leader.captured_ns
        return self._target


class LeaderMover:
    """Moves a leader arm slowly to a pose, one step for each call of `towards`, and holds it there.

    A leader that falls behind its target is in someone's hand or against something. It is released at once,
    and not moved again until the next `start`.
    """

    def __init__(self, leader: MotorisedLeader, slow_step: float, tolerance: float) -> None:
        self._leader, self._step, self._tolerance = leader, slow_step, tolerance
        self._low, self._high = np.array(leader.limits, np.float32).T
        self._target: Joints | None = None

    @property
    def holding(self) -> bool:
        """Whether the leader is under torque."""
        return self._target is not None

    def start(self) -> None:
        """Take up torque, unless a joint is so far out of range that its servo would jump to the edge."""
        joints = self._leader.read().joints
        if self._leader.overtravel_deg() <= LONGEST_LEADER_JUMP_DEG:
            self._target = joints  # First, so that a hold which fails halfway is still released.
            self._leader.hold()

    def towards(self, pose: Joints) -> bool:
        """Returns whether the leader is still on its way."""
        if self._target is None:
            return False
        if abs(self._leader.read().joints - self._target).max() > 2 * self._tolerance:
            self.release()
            return False
        goal: Joints = np.clip(pose, self._low, self._high)
        if np.array_equal(goal, self._target):
            return False
        self._target = step_towards(self._target, goal, self._step)
        self._leader.write(self._target)
        return True

    def stop(self) -> None:
        """Hold a leader that is under torque, since nobody may be there to catch it. Never raises."""
        if self.holding:
            with suppress(FaultError):
                self._leader.hold()

    def release(self) -> None:
        if self.holding:
            self._leader.release()
            self._target = None


def glide(rig: Rig, pose: Joints) -> None:
    """Ease a simulated arm to a pose, and let it come to rest there."""
    start, fps = rig.observe(()).joints, rig.spec.fps
    guard = Guard(rig.spec, start)
    for tick in range(1, 2 * fps):
        share = (1 - math.cos(math.pi * min(1.0, tick / (1.5 * fps)))) / 2
        rig.send(guard.admit(start + (pose - start) * share))
        rig.clock.sleep_until(rig.clock.now_ns() + NS_PER_S // fps)
