import time
from pathlib import Path

import numpy as np

from proctor.core.arm import Chunk


class Sweep:
    """Pans to and fro at 15 degrees a second, in chunks of a second. It thinks in Python, holding the GIL."""

    def __init__(self, settings):
        self.think_s, self.trigger = settings["think_s"], settings["hang_once_if_present"]

    def reset(self, briefing):
        self.start = None

    def act(self, observation):
        if self.trigger and Path(self.trigger).exists():
            Path(self.trigger).unlink()
            time.sleep(3600)
        done_s = time.monotonic() + self.think_s
        while time.monotonic() < done_s:
            pass
        self.start = self.start or observation
        elapsed_s = (observation.captured_ns - self.start.captured_ns) / 1e9 + np.arange(1, 31) / 30
        targets = np.tile(self.start.joints, (30, 1))
        targets[:, 0] += 105 - abs(15 * elapsed_s % 210 - 105)
        return Chunk(targets)
