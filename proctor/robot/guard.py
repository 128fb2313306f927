"""The one check between any requested action and an arm."""

import numpy as np

from proctor.core.arm import Joints, RigSpec
from proctor.core.errors import UnsafeActionError


class Guard:
    """The safety filter on an arm's targets.

    It keeps one attempt's targets within the joints' limits and speeds, starting from the measured pose.
    """

    def __init__(self, spec: RigSpec, start: Joints) -> None:
        self._names = spec.joint_names
        self._low, self._high, self._max_step = np.array(
            [(joint.low, joint.high, joint.max_speed_per_s / spec.fps) for joint in spec.joints], np.float32
        ).T
        self.last_sent = start
        self.interventions = 0

    def admit(self, requested: Joints) -> Joints:
        """The nearest allowed target."""
        finite = np.isfinite(requested)
        if not finite.all():
            joint = int(finite.argmin())
            raise UnsafeActionError(f"The policy asked for {requested[joint]} on {self._names[joint]}.")
        # The speed limit comes last, so an arm that starts out of range is brought back gently.
        in_range = np.minimum(np.maximum(requested, self._low), self._high)
        sent: Joints = np.minimum(
            np.maximum(in_range, self.last_sent - self._max_step), self.last_sent + self._max_step
        )
        self.interventions += bool((sent != requested).any())
        self.last_sent = sent
        return sent
