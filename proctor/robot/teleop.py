"""Joining a leader arm, or taking a start pose, without a jump."""

import math

import numpy as np

from proctor.core.arm import Joints, Rig, RigSpec
from proctor.core.clock import NS_PER_S
from proctor.robot.devices import Reading
from proctor.robot.guard import Guard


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
        distance = float(abs(goal - self._target).max())
        self.joined = self.joined or distance <= self._step
        self._target = goal if self.joined else self._target + (goal - self._target) * (self._step / distance)
        self._last_ns = leader.captured_ns
        return self._target


def glide(rig: Rig, pose: Joints) -> None:
    """Ease a simulated arm to a pose, and let it come to rest there."""
    start, fps = rig.observe(()).joints, rig.spec.fps
    guard = Guard(rig.spec, start)
    for tick in range(1, 2 * fps):
        share = (1 - math.cos(math.pi * min(1.0, tick / (1.5 * fps)))) / 2
        rig.send(guard.admit(start + (pose - start) * share))
        rig.clock.sleep_until(rig.clock.now_ns() + NS_PER_S // fps)
