"""The arm and its cameras and, given `study:=FOLDER`, the trial session."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent))
from proctor_processes import cameras, describe, node, session


def processes(given):
    return [node(given, "arm", "arm"), *cameras(given), *session(given)]


def generate_launch_description():
    return describe(processes, "cameras", "study", "policies")
