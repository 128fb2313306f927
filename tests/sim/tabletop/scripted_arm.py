"""An arm that follows a script, written without the baselines' planning."""

import numpy as np

from proctor.arm.tabletop.oracle import JointPath
from proctor.core.arm import Chunk
from proctor.sim.tabletop.kinematics import FIXED_PAD_M, reach
from tests.shipped import twin_spec

HIGH_M, LOW_M = 0.1, 0.008


class ScriptedArm:
    """A policy built of chained moves. The jaws close along x, on the middle of an item 3 cm wide."""

    def __init__(self):
        self._motion = JointPath(twin_spec(), twin_spec().home)
        self._chunks = []

    def reset(self, briefing):
        self._left = iter(self._chunks)

    def act(self, observation):
        return next(self._left, None) or Chunk(self._chunks[-1].targets[-1:])

    def to(self, point, z_m, seconds=0.7):
        tip_m = np.array([point[0] + FIXED_PAD_M - 0.017, point[1], z_m])
        return self.joints(reach(tip_m, 0).joints_deg, seconds)

    def joints(self, degrees, seconds=0.7):
        return self._add(self._motion.through([np.array(degrees, float)], seconds))

    def grip(self, percent):
        return self._add(self._motion.grip(percent, 0.4))

    def wait(self, seconds):
        return self._add(Chunk(np.repeat(self._motion.finish().targets, round(30 * seconds), axis=0)))

    def home(self):
        return self._add(self._motion.home())

    def down_to(self, point, z_m=LOW_M):
        return self.to(point, HIGH_M).to(point, 0.045, 0.4).to(point, z_m, 0.4)

    def up_from(self, point):
        return self.to(point, 0.045, 0.4).to(point, HIGH_M, 0.4)

    def take(self, point):
        return self.grip(32).down_to(point).grip(0).up_from(point)

    def leave(self, point):
        return self.down_to(point, LOW_M + 0.002).grip(32).up_from(point)

    def fumble(self, point):
        """Closes on the air just above it."""
        return self.grip(32).down_to(point, 0.035).grip(0).up_from(point)

    def _add(self, chunk):
        self._chunks.append(chunk)
        return self
