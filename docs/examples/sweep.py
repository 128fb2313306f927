"""Two scripted policies for the tutorial. They are for the twin only: they never look at the table."""

from itertools import pairwise

import numpy as np

from proctor.sdk import Chunk, EpisodeContext, Observation

# Shoulder pan and lift, elbow, wrist flex and roll in degrees, then the gripper.
HOME = (0, -95, 60, 70, 0, 5)
TURNED_RIGHT = (45, -95, 60, 70, 0, 5)
LOW_ON_THE_RIGHT = (45, 20, -26, 92, 0, 5)
LOW_ON_THE_LEFT = (-45, 20, -26, 92, 0, 5)
TURNED_LEFT = (-45, -95, 60, 70, 0, 5)
TICKS_PER_MOVE = 20


class Sweep:
    """Lowers its hand on the right, sweeps it across the table, and goes home."""

    poses: tuple[tuple[int, ...], ...] = (TURNED_RIGHT, LOW_ON_THE_RIGHT, LOW_ON_THE_LEFT, TURNED_LEFT, HOME)

    def reset(self, context: EpisodeContext) -> None:
        pass

    def act(self, observation: Observation) -> Chunk:
        moves = pairwise([observation.joints, *self.poses])
        targets = np.vstack([np.linspace(start, end, TICKS_PER_MOVE) for start, end in moves])
        return Chunk(targets.astype(np.float32), last=True)


class Timid(Sweep):
    """Lowers its hand, and goes no further."""

    poses = (TURNED_RIGHT, LOW_ON_THE_RIGHT)
