"""Demonstrating with rig=so101: LeRobot's drivers on two emulated arms, and cameras that play files."""

import json
import time

import numpy as np
import pytest

from tests.cli.small import SMALL_CAMERAS
from tests.collection.remote import Remote, collecting
from tests.console.operating import PATIENT_PAGE
from tests.console.programs import serving
from tests.emulators.so101 import HOME
from tests.robot.cameras.sources import lab_cameras, make_video
from tests.robot.live.operator import PATIENT
from tests.waiting import PATIENCE_S, until

pytestmark = pytest.mark.slow

SLOW_STEP = 90 / 30


def pan_goals(servos):
    writes = [w for w in servos.writes() if (w.joint, w.register) == ("shoulder_pan", "goal_position")]
    return np.array([w.value * 360 / 4095 for w in writes])


def ignores(servos, leader, pan):
    goals = servos.goals()
    leader.set_pose([pan, *HOME[1:]])
    time.sleep(0.2)
    return all(servos.torque()) and (servos.goals() == goals).all()


def test_a_sheet_by_leader_arm_with_a_lost_page_and_a_pulled_cable(servos, leader_servos, tmp_path, stock):
    (tmp_path / "tasks.csv").write_text("Prompt\nWave.\nPoint at the door.\n")
    overrides = [
        *(
            "rig=so101",
            "protocol=sheet",
            f"protocol.path={tmp_path / 'tasks.csv'}",
            "protocol.time_limit_s=600",
        ),
        *(*SMALL_CAMERAS, *PATIENT, *servos.overrides, *leader_servos.overrides),
        *("rig.safety.slow_speed_per_s=90", "rig.spec.cameras.middle=null", "rig.spec.joints.0.home=0"),
        f"rig.cameras.wrist.device={make_video(tmp_path / 'wrist.avi', 64, 48, frames=15)}",
    ]
    servos.set_pose([-12, *HOME[1:]])
    with collecting(tmp_path / "demos", overrides) as (page, call):
        [option] = page.stage("choose_home")["options"]
        assert list(option["pose"].values()) == pytest.approx(HOME, abs=0.2)
        page.press("choose", "held", source="rest")
        assert servos.joints()[0] == pytest.approx(-12, abs=0.5)
        first = page.press("go", "set_up")["trial"]["instruction"]
        assert ignores(servos, leader_servos, 40)

        page.press("go", "positioning")
        assert abs(np.diff(pan_goals(servos))).max() <= SLOW_STEP + 0.2
        page.press("go", "recording")
        leader_servos.set_pose([20, *HOME[1:]])
        until(lambda: servos.joints()[0] < 20.5)
        page.close()
        until(lambda: list(tmp_path.glob("demos/.staging/*/outcome.json")))
        assert ignores(servos, leader_servos, 0)

        page.open()
        assert "The page was closed" in " ".join(page.stage("review")["warnings"])
        page.press("go", "held")
        second = page.press("go", "set_up")["trial"]["instruction"]
        page.press("go", "recording")
        until(lambda: page.news["state"]["elapsed_s"] > 0)
        leader_servos.unplug()
        assert "usb-leader" in " ".join(page.stage("review")["warnings"])
        page.press("redo", "held")
        leader_servos.replug()
        until(lambda: page.news["state"].get("problem") == "")
        assert page.press("go", "set_up")["trial"]["instruction"] == second
        page.press("go", "recording")
        until(lambda: page.news["state"]["elapsed_s"] > 0)
        page.press("away", "review")
        assert not page.press("go", "closed")["warnings"]
        assert (call.result(PATIENCE_S).episodes, call.result().remaining) == (2, 0)

    assert not any(servos.torque())
    dataset = stock(tmp_path / "demos")
    assert list(dataset.meta.tasks.index) == [first, second]
    assert dataset[0]["action"][0] > 20
    take = json.loads((tmp_path / "demos/meta/proctor/collection/takes/1.json").read_text())
    assert json.dumps(json.loads(servos.calibration_file.read_text())["gripper"]) in json.dumps(take)

    with collecting(tmp_path / "more", overrides) as (page, call):
        page.stage("choose_home")
        page.press("choose", "held", source="rest")
        page.press("go", "set_up")
        page.press("stop", "held")
        page.press("open", "held")
        assert servos.joints()[5] > 95
        assert "keeps its torque" in page.press("quit", "closed")["warnings"][0]
    assert all(servos.torque())


def test_an_arm_that_holds_for_a_lost_page_does_not_park_unseen(servos, leader_servos, tmp_path):
    rig = ["rig=so101", *PATIENT, *PATIENT_PAGE, *servos.overrides, *leader_servos.overrides]
    slow_homing = ["rig.safety.slow_speed_per_s=1", "rig.spec.joints.0.home=100"]
    command = [
        "collect",
        "demos",
        "--instruction=Wave.",
        *rig,
        *slow_homing,
        *lab_cameras(tmp_path).overrides,
    ]
    with serving(tmp_path, *command) as program:
        page = Remote(f"127.0.0.1:{program.port}")
        page.stage("choose_home")
        page.press("choose", "held", source="rest")
        page.press("go", "homing")
        until(lambda: servos.joints()[0] > 0.5)
        page.close()
        until(lambda: ignores(servos, leader_servos, 0))
        goals = servos.goals()
        program.process.terminate()
        program.process.wait(PATIENCE_S)
    assert "keeps its torque" in program.output
    assert all(servos.torque())
    assert servos.goals() == pytest.approx(goals, abs=0.2)
