"""At a live rig: `proctor.run(study, [policy_file(...)], ["rig=so101", ...], judge=ScriptedOperator())`.

A live rig runs each policy in a spawned process, so a test's policy is a plugin in tests/outside.
"""

import threading
from contextlib import contextmanager

import yaml

from proctor.study.records import Verdict

PATIENT = [
    "rig.safety.max_joint_age_s=3",
    "rig.safety.max_frame_age_s=3",
    "rig.safety.ready_timeout_s=30",
    "rig.safety.slow_speed_per_s=150",
]
"""Overrides under which a busy machine causes no fault."""


def policy_file(folder, kind="swing", name="policy", **settings):
    path = folder / f"{name}.yaml"
    path.write_text(
        yaml.safe_dump({"kind": kind, "units": "degrees", "fps": 30, "deadline_s": 20} | settings)
    )
    return str(path)


class ScriptedOperator:
    """Passes every rollout. The nth of `during` runs beside the nth rollout, and is given its controls."""

    def __init__(self, *during, on_set_up=lambda trial: None):
        self.during, self.set_up, self.judged = list(during), on_set_up, []

    @contextmanager
    def watching(self, controls):
        if not controls.end or not self.during:
            yield
            return
        meddling = threading.Thread(target=self.during.pop(0), args=(controls,), daemon=True)
        meddling.start()
        yield
        meddling.join(60)

    def judge(self, trial, recording):
        self.judged.append(recording)
        return Verdict(success=not recording.stopped, author="operator", author_kind="person")
