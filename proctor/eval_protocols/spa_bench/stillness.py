"""What can be judged from the joints alone, and so on any rig."""

import numpy as np

from proctor.core.arm import Observation, RigSpec
from proctor.core.clock import NS_PER_S
from proctor.eval_protocols.motion import home_offsets
from proctor.eval_protocols.spa_bench.goals import Criteria


class JointWatch:
    """Follows the measured joints through one attempt."""

    def __init__(self, spec: RigSpec, criteria: Criteria) -> None:
        self._spec, self._criteria = spec, criteria
        self._latest = self._rest = spec.home
        self._now_ns = self._rest_since_ns = 0
        self._started = False
        self.moved = False
        """Whether any joint, the gripper included, has ever left its starting position."""

    def watch(self, observation: Observation) -> None:
        self._latest, self._now_ns = observation.joints, observation.captured_ns
        if not self._started or np.abs(self._latest - self._rest).max() >= self._criteria.still_tolerance:
            self._rest, self._rest_since_ns = self._latest, self._now_ns
            self.moved, self._started = self._started, True

    @property
    def home(self) -> bool:
        return bool(home_offsets(self._latest, self._spec).max() <= self._criteria.home_tolerance)

    @property
    def settled(self) -> bool:
        """Whether the arm has been still for `settle_s`."""
        return self._now_ns - self._rest_since_ns >= self._criteria.settle_s * NS_PER_S
