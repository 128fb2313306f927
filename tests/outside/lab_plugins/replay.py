import numpy as np

from proctor.core.arm import Chunk


class Replay:
    """Plays saved actions as one chunk, then stays at the last."""

    def __init__(self, settings):
        self.path = settings["actions"]

    def reset(self, briefing):
        self.actions = np.load(self.path)

    def act(self, observation):
        return Chunk(self.actions, last=True)
