"""The `proctor` command on a clock that is behind, so that a camera node stamps early as usb_cam does."""

import runpy
import time

from tests.robot.cameras.sources import STAMPED_EARLY_S

if __name__ == "__main__":
    true_time_ns = time.time_ns
    time.time_ns = lambda: true_time_ns() - round(STAMPED_EARLY_S * 1e9)
    runpy.run_module("proctor", run_name="__main__")
