"""An emulated SO-101 and two cameras that play files, with a folder for a study."""

import time
from types import SimpleNamespace

import pytest

import proctor
from proctor.study.folder import Study
from tests.cli.small import FOUR_TRIALS
from tests.robot.cameras.sources import lab_cameras
from tests.robot.live.operator import PATIENT, policy_file
from tests.shipped import shipped
from tests.waiting import until

PARKED = shipped("live/safety")["safety"]["park"]["elbow_flex.pos"]
ELBOW = 2


class Lab:
    def __init__(self, folder, servos):
        self.folder, self.servos, self.study = folder, servos, folder / "study"
        cameras = lab_cameras(folder / "cameras")
        self.video = cameras.video
        self.rig_overrides = ["rig=so101", *PATIENT, *servos.overrides, *cameras.overrides]
        self.overrides = [*self.rig_overrides, *FOUR_TRIALS]

    def run(self, operator, *overrides, limit=1, **policy):
        policies = [policy_file(self.folder, "sweep", **policy)]
        # The two as separate objects. Other tests give one as both.
        people = {"operator": operator, "judge": SimpleNamespace(judge=operator.judge)}
        return proctor.run(self.study, policies, [*self.overrides, *overrides], limit=limit, **people)

    def once_moving(self, mishap):
        def meddle(controls):
            until(lambda: self.servos.joints()[0] > 5)
            mishap(controls)

        return meddle

    @property
    def attempts(self):
        return Study.open(self.study).snapshot().attempts

    def is_holding(self):
        goals = self.servos.goals()
        time.sleep(0.3)
        return all(self.servos.torque()) and (self.servos.goals() == goals).all() and goals[0] > 4

    def is_parked(self):
        return not any(self.servos.torque()) and self.servos.joints()[ELBOW] == pytest.approx(PARKED, abs=3)


@pytest.fixture
def lab(tmp_path, servos):
    return Lab(tmp_path, servos)
