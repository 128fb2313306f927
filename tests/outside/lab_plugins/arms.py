import numpy as np

from proctor.core.arm import Chunk
from proctor.core.errors import FaultError
from proctor.sim.tabletop.rig import open_twin


class Swing:
    """Asks for one shoulder pan angle from the fifth tick on, whatever the instruction."""

    def __init__(self, settings):
        self.to = float(settings["to"])

    def reset(self, briefing):
        assert briefing.insight is None

    def act(self, observation):
        targets = np.tile(observation.joints, (10, 1))
        targets[5:, 0] = self.to
        return Chunk(targets)


class FlakyTwin:
    """The twin, with a camera that freezes in some attempts."""

    def __init__(self, settings):
        self.settings = settings
        self.twin = open_twin({"spec": settings["spec"]})
        self.resets = self.ticks = 0

    def __getattr__(self, name):
        return getattr(self.twin, name)

    def reset(self, scene):
        self.resets, self.ticks = self.resets + 1, 0
        self.twin.reset(scene)

    def send(self, targets):
        self.ticks += 1
        self.twin.send(targets)

    def observe(self, cameras):
        if self.resets in self.settings["frozen_resets"] and self.ticks == self.settings["freeze_at_tick"]:
            raise FaultError("The wrist camera froze.")
        return self.twin.observe(cameras)
