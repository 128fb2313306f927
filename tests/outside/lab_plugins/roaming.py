"""A policy for clusters. It notes each load of its weights, and does what its node's home tells it to."""

import time
from pathlib import Path

from lab_plugins.arms import Swing


class Roaming(Swing):
    def __init__(self, settings):
        super().__init__({"to": (Path(settings["path"]) / "angle.txt").read_text()})
        self.resets = 0
        if (Path.home() / "loads").exists():
            with (Path.home() / "loads").open("a") as loads:
                print(settings["path"], file=loads)

    def reset(self, briefing):
        self.resets += 1
        if (Path.home() / "hang").exists() and self.resets == 2:
            (Path.home() / "hanging").touch()
            time.sleep(600)
        while (Path.home() / "pause").exists():
            time.sleep(0.01)
