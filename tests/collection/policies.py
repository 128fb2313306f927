"""A policy for a live rig, in a module that its own process can import."""

from types import MappingProxyType

import numpy as np

from proctor.core.arm import Chunk
from tests.emulators.so101 import HOME


class Pan:
    """Asks for one pose from its first action on, so that only the hand-over keeps the arm from jumping."""

    units, fps = "degrees", 30
    policy_settings = MappingProxyType({"deadline_s": 60})

    def __init__(self, degrees):
        self.pose = [degrees, *HOME[1:]]

    def reset(self, briefing):
        pass

    def act(self, observation):
        return Chunk(np.tile(self.pose, (10, 1)))
