"""The simulator in place of the arm and its cameras and, given `study:=FOLDER`, the trial session."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent))
from proctor_processes import describe, node, session


def processes(given):
    trial = [f"--trial={given['trial']}"] if given["trial"] else []
    return [node(given, "twin", "twin", *trial), *session(given, "rig.spec.simulated=true")]


def generate_launch_description():
    return describe(processes, "trial", "study", "policies")
