"""LeRobot's real SO-101 driver, against emulated servos."""

import gc
import json
import os
from contextlib import contextmanager

import numpy as np
import pytest

from proctor.core.errors import FaultError, ProctorError, UnsafeActionError
from proctor.robot.arms import open_arm
from tests.arms.helpers import DEGREES, NORMALISED, RAISED, released
from tests.emulators.so101 import HOME, JOINTS, EmulatedArm
from tests.waiting import until

pytestmark = pytest.mark.slow


@contextmanager
def opened(servos, spec=DEGREES, **settings):
    arm = open_arm(servos.settings | settings, spec)
    try:
        yield arm
    finally:
        arm.close(release=False)


@pytest.fixture
def arm(servos):
    with opened(servos) as arm:
        yield arm


def move(arm, servos, pose):
    arm.write(np.array(pose, np.float32))
    until(lambda: np.allclose(arm.read().joints, pose, atol=0.2))
    until(lambda: np.array_equal(servos.joints(), servos.goals()))


def test_stock_lerobot_throws_the_emulated_arm_at_its_stale_goal_and_drops_it(servos):
    from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig

    folder = servos.calibration_file.parent
    robot = SO101Follower(SO101FollowerConfig(port=str(servos.port), id="follower", calibration_dir=folder))
    robot.bus.default_timeout = 10_000
    robot.connect()
    until(lambda: servos.joints()[0] < -100)
    del robot
    gc.collect()
    assert not any(servos.torque())


def test_a_limp_arm_gets_its_own_pose_as_a_goal_before_any_torque(servos):
    servos.set_pose(RAISED)
    with opened(servos) as arm:
        assert all(servos.torque())
        assert servos.goals() == pytest.approx(RAISED, abs=0.1)
        assert arm.read().joints == pytest.approx(RAISED, abs=0.1)
    for joint in JOINTS:
        assert next(write.register for write in servos.writes() if write.joint == joint) == "goal_position"
    assert servos.register("gripper", "max_torque_limit") == 500, "LeRobot's own configuration ran"
    assert not {"homing_offset", "min_position_limit"} & {write.register for write in servos.writes()}


def test_nothing_is_written_to_an_arm_that_is_holding(tmp_path):
    with EmulatedArm(tmp_path, pose=RAISED, holding=True) as servos:
        with opened(servos) as arm:
            assert set(arm.describe()["gains"]["P_Coefficient"].values()) == {32}
        assert servos.writes() == []
        assert all(servos.torque())


def test_only_a_release_drops_the_torque(servos):
    open_arm(servos.settings, DEGREES)
    before = released(servos)
    gc.collect()
    open_arm(servos.settings | {"disable_torque_on_disconnect": True}, DEGREES).close(release=False)
    gc.collect()
    assert released(servos) == before
    assert all(servos.torque())
    open_arm(servos.settings, DEGREES).close(release=True)
    assert not any(servos.torque())


@pytest.mark.parametrize("spec", [DEGREES, NORMALISED], ids=["degrees", "normalised"])
def test_targets_and_readings_are_in_the_specs_units(servos, spec):
    degrees_per_unit = np.array([1.1007, 1.0004, 0.9688, 0.9503, 1.8, 1]) if spec is NORMALISED else 1
    with opened(servos, spec) as arm:
        assert arm.read().joints == pytest.approx(spec.home, abs=0.2)
        for pose in np.random.default_rng(0).uniform([-60] * 5 + [0], 60, (3, 6)):
            move(arm, servos, pose)
            assert servos.joints() == pytest.approx(pose * degrees_per_unit, abs=0.2)


def test_limits_narrow_to_the_calibration_which_is_described(servos):
    calibration = json.loads(servos.calibration_file.read_text())
    calibration["elbow_flex"] |= {"range_min": 1154, "range_max": 2974}
    servos.calibration_file.write_text(json.dumps(calibration))
    servos.set_register("elbow_flex", "min_position_limit", 1154)
    servos.set_register("elbow_flex", "max_position_limit", 2974)
    with opened(servos) as arm:
        assert (arm.joints[2].low, arm.joints[2].high) == pytest.approx((-80, 80))
        assert arm.joints[4] == DEGREES.joints[4]
        assert (
            json.loads(json.dumps(arm.describe()))["calibration"]["elbow_flex.pos"]
            == calibration["elbow_flex"]
        )


def test_a_tick_is_three_packets_and_a_needless_recovery_writes_nothing(arm, servos):
    before = servos.packets()
    arm.write(DEGREES.home)
    arm.read()
    assert servos.packets() - before - arm.describe()["lost_packets"] == 3
    writes = servos.writes()
    arm.recover()
    assert servos.writes() == writes
    assert arm.describe()["reconnections"] == 0


@pytest.mark.parametrize("fault", ["drop", "corrupt"])
def test_lost_packets_are_retried_and_counted(arm, servos, fault):
    getattr(servos, fault)(1)
    assert arm.read().joints == pytest.approx(HOME, abs=0.1)
    assert arm.describe()["lost_packets"] >= 1


def test_too_many_lost_packets_are_a_fault_that_leaves_the_arm_holding(arm, servos):
    before = released(servos)
    servos.corrupt(1000)
    with pytest.raises(FaultError, match="4 packets in a row"):
        arm.read()
    with pytest.raises(FaultError, match="No servo answers"):
        arm.recover()
    servos.heal()
    arm.recover()
    move(arm, servos, RAISED)
    assert released(servos) == before


@pytest.mark.parametrize("noticed", [True, False])
def test_a_replugged_port_is_reopened_without_a_write(arm, servos, noticed):
    move(arm, servos, RAISED)
    writes = servos.writes()
    servos.unplug()
    if noticed:
        for call in (arm.read, lambda: arm.write(DEGREES.home)):
            with pytest.raises(FaultError, match="vanished"):
                call()
        with pytest.raises(FaultError, match="no port"):
            arm.recover()
    servos.replug()
    arm.recover()
    assert servos.writes() == writes
    assert arm.describe()["reconnections"] == 1
    move(arm, servos, HOME)


def test_another_arm_on_the_returning_port_is_refused(arm, servos, leader_servos):
    servos.unplug()
    servos.port.symlink_to(leader_servos.port)
    with pytest.raises(FaultError, match="swap ports"):
        arm.recover()
    assert leader_servos.writes() == []


def test_after_a_power_cut_the_arm_is_held_where_it_fell_and_configured_again(arm, servos):
    servos.power_cycle()
    servos.set_pose(RAISED)
    arm.recover()
    assert all(servos.torque())
    assert servos.goals() == pytest.approx(RAISED, abs=0.1)
    assert servos.register("elbow_flex", "acceleration") == 254


def test_an_overload_is_unsafe_and_the_arm_stops_pushing_but_keeps_its_grip(arm, servos):
    servos.block("elbow_flex")
    servos.block("gripper")
    arm.write(np.array([0, -95, 0, 70, 0, 0], np.float32))
    arm.read()
    servos.overload("elbow_flex")
    with pytest.raises(UnsafeActionError, match="elbow_flex"):
        arm.read()
    assert servos.goals()[[2, 5]] == pytest.approx([60, 0], abs=0.2)
    arm.read()


def test_an_overload_that_stays_is_not_blamed_on_the_next_policy(arm, servos):
    servos.overload("gripper", latched=True)
    with pytest.raises(FaultError, match=r"gripper\.pos is overloaded.*power"):
        arm.recover()
    servos.heal()
    arm.recover()
    arm.read()


def test_a_gripper_may_be_allowed_to_overload(servos):
    with opened(servos, may_overload=["gripper.pos"]) as arm:
        servos.overload("gripper", latched=True)
        arm.read()
        servos.overload("wrist_flex")
        with pytest.raises(UnsafeActionError, match="wrist_flex"):
            arm.read()


def test_heat_and_voltage_are_faults_by_joint_and_outrank_an_overload(arm, servos):
    servos.set_temperature("shoulder_lift", 75)
    servos.set_voltage("wrist_roll", 3.5)
    servos.overload("shoulder_lift")
    with pytest.raises(FaultError, match=r"shoulder_lift\.pos is overheating.*wrist_roll\.pos has a voltage"):
        arm.read()


def test_a_busy_port_is_refused(arm, servos):
    with pytest.raises(ProctorError, match="is busy"):
        open_arm(servos.settings, DEGREES)


def test_a_forbidden_port_names_the_group(servos, tmp_path, monkeypatch):
    # Root may open anything, so a file that is no port stands in for the one that is forbidden.
    (tmp_path / "port").touch()
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(ProctorError, match="usermod -aG dialout"):
        open_arm(servos.settings | {"port": str(tmp_path / "port")}, DEGREES)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (
            lambda s: s.calibration_file.unlink(),
            "no calibration file.*lerobot-calibrate --robot.type=so101_f",
        ),
        (lambda s: s.calibration_file.write_text("{"), "damaged.*lerobot-calibrate"),
        (
            lambda s: s.set_register("wrist_flex", "homing_offset", 5),
            "differs.*wrist_flex.*--robot.id=follower",
        ),
        (lambda s: s.set_pose((0, -95, 120, 70, 0, 5)), "elbow_flex.pos is 23 degrees outside"),
        (lambda s: s.set_register("gripper", "model_number", 1), "gripper.pos has the model number 1"),
        (lambda s: s.set_temperature("gripper", 80), "gripper.pos is overheating"),
        (lambda s: s.unplug(), "no port.*lerobot-find-port"),
    ],
)
def test_an_unfit_arm_is_refused_untouched(servos, harm, message):
    harm(servos)
    with pytest.raises(ProctorError, match=message):
        open_arm(servos.settings, DEGREES)
    assert servos.writes() == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"type": "so101_folower"}, "Did you mean 'so101_follower'"),
        ({"prot": "x"}, "Did you mean 'port'"),
        ({"port": None}, "Correct the settings in rig.arm.*port"),
        ({"position_p_coefficient": "high"}, "position_p_coefficient"),
        ({"use_degrees": False}, "contradicts rig.spec"),
        ({"max_relative_target": 5}, "max_speed_per_s"),
        ({"cameras": {"wrist": {}}}, "rig.cameras"),
        ({"may_overload": ["gripper"]}, "Did you mean 'gripper.pos'"),
        ({"id": 7}, r"7\.json"),
    ],
)
def test_mistaken_settings_are_explained(tmp_path, settings, message):
    sound = {"type": "so101_follower", "port": str(tmp_path / "port"), "calibration_dir": str(tmp_path)}
    with pytest.raises(ProctorError, match=message):
        open_arm(sound | settings, DEGREES)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"name": "pan.pos"}, r"but the rig has pan\.pos"), ({"unit": "radians"}, "has it in radians")],
)
def test_a_spec_that_is_not_the_drivers_is_refused(servos, change, message):
    joints = (DEGREES.joints[0].model_copy(update=change), *DEGREES.joints[1:])
    with pytest.raises(ProctorError, match=message):
        open_arm(servos.settings, DEGREES.model_copy(update={"joints": joints}))
    assert servos.packets() == 0


def test_joints_follow_the_specs_order(servos):
    with opened(servos, DEGREES.model_copy(update={"joints": DEGREES.joints[::-1]})) as arm:
        move(arm, servos, RAISED[::-1])
    assert servos.joints() == pytest.approx(RAISED, abs=0.2)
