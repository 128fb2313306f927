"""Joining a leader arm without a jump."""

import numpy as np

from proctor.core.arm import Joints, RigSpec
from proctor.core.clock import NS_PER_S
from proctor.robot.devices import Reading


class Ramp:
    """Leads the follower slowly from where it stands to the leader, and from then on follows the leader.

    Call `towards` once a tick. Start a new ramp after a fault, and whenever this one has `lapsed`.
    """

    def __init__(self, spec: RigSpec, follower: Joints, slow_speed_per_s: float, max_gap_s: float) -> None:
        self._low, self._high = np.array([(joint.low, joint.high) for joint in spec.joints], np.float32).T
        self._step, self._max_gap_ns = slow_speed_per_s / spec.fps, max_gap_s * NS_PER_S
        self._target = follower
        self._last_ns: int | None = None
        self.joined = False

    def lapsed(self, leader: Reading) -> bool:
        """The leader went unheard for so long that it may be anywhere."""
        return self._last_ns is not None and leader.captured_ns - self._last_ns > self._max_gap_ns

    def towards(self, leader: Reading) -> Joints:
        # A leader held beyond the follower's limits must still be reachable.
        goal: Joints = np.clip(leader.joints, self._low, self._high)
        distance = float(abs(goal - self._target).max())
        self.joined = self.joined or distance <= self._step
        self._target = goal if self.joined else self._target + (goal - self._target) * (self._step / distance)
        self._last_ns = leader.captured_ns
        return self._target
