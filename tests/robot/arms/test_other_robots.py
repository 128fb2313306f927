"""Robots other than one SO-101, by config alone."""

import gc
import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from proctor.core.errors import FaultError, ProctorError, UnsafeActionError
from proctor.diagnostics import arm as examination
from proctor.robot.arms import open_arm
from proctor.robot.arms.config import ARM
from tests.emulators.dynamixel import DynamixelBus
from tests.emulators.so101 import HOME, JOINTS, EmulatedArm
from tests.robot.arms.helpers import DEGREES, NORMALISED, RAISED
from tests.waiting import until

pytestmark = pytest.mark.slow

SLIDER = DEGREES.model_copy(update={"joints": (DEGREES.joints[0].model_copy(update={"name": "slide.pos"}),)})


def test_two_arms_as_one_robot(servos, tmp_path):
    joints = tuple(
        joint.model_copy(update={"name": f"{side}_{joint.name}"})
        for side in ("left", "right")
        for joint in DEGREES.joints
    )
    with EmulatedArm(tmp_path / "right", pose=RAISED, holding=True) as right:
        shutil.copy(servos.calibration_file, tmp_path / "pair_left.json")
        shutil.copy(right.calibration_file, tmp_path / "pair_right.json")
        settings = servos.settings | {
            "type": "bi_so_follower",
            "id": "pair",
            "port": None,
            "calibration_dir": str(tmp_path),
            "left_arm_config": {"port": str(servos.port)},
            "right_arm_config": {"port": str(right.port)},
        }
        arm = open_arm(settings, DEGREES.model_copy(update={"joints": joints}))
        assert right.writes() == []
        assert arm.read().joints == pytest.approx(HOME + RAISED, abs=0.1)

        right.unplug()
        with pytest.raises(FaultError, match=str(right.port)):
            arm.read()
        right.replug()
        arm.recover()
        arm.write(np.array(RAISED + HOME, np.float32))
        until(lambda: np.allclose([*servos.joints(), *right.joints()], RAISED + HOME, atol=0.2))
        right.overload("wrist_flex")
        with pytest.raises(UnsafeActionError, match="right_wrist_flex"):
            arm.read()
        arm.close(release=True)
        assert not any(servos.torque() + right.torque())


def test_a_koch_arm_on_dynamixel_servos(tmp_path):
    entry = {"drive_mode": 0, "homing_offset": 0, "range_min": 1000, "range_max": 3000}
    calibration = {joint: {"id": number, **entry} for number, joint in enumerate(JOINTS, 1)}
    (tmp_path / "koch.json").write_text(json.dumps(calibration))
    common = {"min_position_limit": 1000, "max_position_limit": 3000, "present_position": 2500}
    common |= {"temperature_limit": 70, "present_temperature": 30}
    large, small = (
        {"model_number": 1060, "present_input_voltage": 120},
        {"model_number": 1200, "present_input_voltage": 50},
    )
    with closing(DynamixelBus({n: common | (large if n < 3 else small) for n in range(1, 7)})) as bus:
        settings = {
            "type": "koch_follower",
            "port": bus.port,
            "id": "koch",
            "calibration_dir": str(tmp_path),
        }
        settings["reply_timeout_s"] = 10
        findings = list(
            examination.check(ARM, settings, NORMALISED, examination.ArmReadout(NORMALISED.joints))
        )
        assert [finding.level for finding in findings] == ["ok"] * 4
        assert bus.writes == []

        open_arm(settings, NORMALISED).close(release=False)
        assert (bus.get("torque_enable"), bus.get("goal_position")) == ([1] * 6, [2500] * 6)
        bus.writes.clear()
        arm = open_arm(settings, NORMALISED)
        assert bus.writes == []
        arm.write(np.zeros(6, np.float32))
        assert arm.read().joints == pytest.approx([50] * 5 + [75])
        assert bus.get("goal_position") == [2000] * 5 + [1000]
        bus.set(2, "hardware_error_status", 1 << 2)
        with pytest.raises(FaultError, match=r"shoulder_lift\.pos is overheating"):
            arm.read()
        arm.close(release=True)
        assert bus.get("torque_enable") == [0] * 6


@pytest.fixture
def slider(monkeypatch):
    """Its events. Proctor must find and import the plugin by itself."""
    monkeypatch.syspath_prepend(Path(__file__).parent / "plugin")
    open_arm({"type": "slider"}, SLIDER).close(release=True)
    from lerobot_robot_slider import events

    events.clear()
    return events


def test_a_plugin_is_held_driven_and_let_go_only_on_release(slider):
    arm = open_arm({"type": "slider", "port": None, "id": None, "start": 3}, SLIDER)
    arm.write(np.array([7], np.float32))
    arm.recover()
    assert arm.read().joints == [7]
    with pytest.raises(FaultError, match="jammed"):
        arm.write(np.array([-1], np.float32))
    arm.close(release=False)
    del arm
    gc.collect()
    assert slider == ["connect", 3, 7]
    open_arm({"type": "slider"}, SLIDER).close(release=True)
    assert slider[-1] == "let go"


def test_an_uncalibrated_plugin_is_refused(slider):
    with pytest.raises(ProctorError, match=r"lerobot-calibrate --robot\.type=slider"):
        open_arm({"type": "slider", "calibrated": False}, SLIDER)
    assert slider == ["connect"]


def test_the_doctor_does_not_connect_a_driver_that_might_move(slider):
    findings = list(examination.check(ARM, {"type": "slider"}, SLIDER, examination.ArmReadout(SLIDER.joints)))
    assert (findings[-1].level, slider) == ("warning", [])
