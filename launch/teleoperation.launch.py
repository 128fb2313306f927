"""The leader arm drives the follower, with the cameras on."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent))
from proctor_processes import cameras, describe, node


def processes(given):
    return [node(given, "arm", "arm"), node(given, "leader", "leader", "--teleoperate"), *cameras(given)]


def generate_launch_description():
    return describe(processes, "cameras")
