"""LeRobot's real SO-101 driver, against emulated servos."""

import gc
import json
import os
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from proctor.core.errors import FaultError, ProctorError, UnsafeActionError
from proctor.robot.arms import alarms, open_arm
from tests.emulators.calibrations import FOLLOWER, FULL_ROLL_FOLLOWER, SHORTER_FOLLOWER
from tests.emulators.so101 import HOME, JOINTS, EmulatedArm
from tests.robot.arms.helpers import DEGREES, NORMALISED, RAISED, released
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
    degrees_per_unit = np.array([1.2004, 1.0501, 0.971, 1.0404, 1.6919, 1]) if spec is NORMALISED else 1
    with opened(servos, spec) as arm:
        assert arm.read().joints == pytest.approx(np.divide(HOME, degrees_per_unit), abs=0.2)
        for pose in np.random.default_rng(0).uniform([-60] * 5 + [0], 60, (3, 6)):
            move(arm, servos, pose)
            assert servos.joints() == pytest.approx(pose * degrees_per_unit, abs=0.2)


@pytest.mark.parametrize(
    ("calibration", "reaches_deg"),
    [
        (FOLLOWER, [120.0, 105.0, 97.1, 104.0, 169.2]),
        (SHORTER_FOLLOWER, [110.7, 103.6, 97.4, 102.3, 170.4]),
        (FULL_ROLL_FOLLOWER, [120.7, 101.5, 100.0, 99.9, 180.0]),
    ],
)
def test_the_limits_are_those_of_the_calibration_which_is_described(tmp_path, calibration, reaches_deg):
    with EmulatedArm(tmp_path, calibration=calibration) as servos, opened(servos) as arm:
        assert [joint.high for joint in arm.joints] == pytest.approx([*reaches_deg, 100], abs=0.06)
        assert [-joint.low for joint in arm.joints] == pytest.approx([*reaches_deg, 0], abs=0.06)
        described = json.loads(json.dumps(arm.describe()))["calibration"]["elbow_flex.pos"]
        assert described == json.loads(servos.calibration_file.read_text())["elbow_flex"]


def test_a_labs_own_limit_holds_where_it_is_the_narrower(servos):
    pan = DEGREES.joints[0].model_copy(update={"low": -45})
    with opened(servos, DEGREES.model_copy(update={"joints": (pan, *DEGREES.joints[1:])})) as arm:
        assert (arm.joints[0].low, arm.joints[0].high) == pytest.approx((-45, 120), abs=0.1)


@pytest.mark.parametrize("joint", [0, 1, 2, 3, 5])
def test_a_joint_whose_calibration_wrapped_is_refused_untouched(tmp_path, joint):
    calibration = [(400, 2, 4094) if place == joint else entry for place, entry in enumerate(FOLLOWER)]
    with EmulatedArm(tmp_path, calibration=calibration) as servos:
        with pytest.raises(ProctorError, match=f"{JOINTS[joint]}.pos was calibrated over 360 degrees"):
            open_arm(servos.settings, DEGREES)
        assert servos.writes() == []


def test_a_tick_is_three_packets_and_a_needless_recovery_writes_nothing(arm, servos):
    before = servos.packets()
    arm.write(np.float32(HOME))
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
        for call in (arm.read, lambda: arm.write(np.float32(HOME))):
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


def read_until(arm, condition):
    return until(lambda: condition(reading := arm.read()) and reading)


def grasp(arm, servos):
    """As a policy does: it asks for jaws that are shut, around an object that keeps them at 30."""
    move(arm, servos, [*HOME[:5], 50])
    servos.set_object(30)
    arm.write(np.float32([*HOME[:5], 0]))
    read_until(arm, lambda reading: reading.joints[5] < 31)


def test_a_stalled_joint_is_unsafe_and_every_servo_stops_pushing(arm, servos):
    grasp(arm, servos)
    servos.block("elbow_flex")
    arm.write(np.float32([0, -104, 0, 70, 0, 0]))
    with pytest.raises(UnsafeActionError, match=r"^The servo of elbow_flex.pos is overloaded.$"):
        read_until(arm, lambda _: False)
    assert servos.goals()[[2, 5]] == pytest.approx([96, 30], abs=0.2)
    arm.read()


def test_an_overload_that_stays_is_not_blamed_on_the_next_policy(arm, servos):
    servos.overload("wrist_flex", latched=True)
    with pytest.raises(FaultError, match=r"wrist_flex\.pos is overloaded.*power"):
        arm.recover()
    servos.heal()
    arm.recover()
    arm.read()


def test_a_firm_grasp_raises_the_grippers_alarm_which_is_counted_once_and_ends_nothing(arm, servos):
    grasp(arm, servos)
    read_until(arm, lambda reading: reading.alarms.gripper_overloaded)
    assert [arm.read().alarms.gripper_overloads for _ in range(3)] == [1, 1, 1]
    assert servos.goals()[5] == pytest.approx(0, abs=0.1), "The policy's grip is its own"
    arm.write(np.float32([*HOME[:5], 30]))
    assert not arm.read().alarms.gripper_overloaded
    assert arm.describe()["alarms"]["gripper_overloads"] == 1


def test_a_gripper_that_a_killed_run_left_squeezing_is_eased_on_opening(servos):
    with opened(servos) as arm:
        grasp(arm, servos)
    before = len(servos.writes())
    with opened(servos):
        assert servos.goals()[5] == pytest.approx(30, abs=0.2)
    assert {write.joint for write in servos.writes()[before:]} == {"gripper"}


def test_a_joint_may_be_allowed_to_overload(servos):
    with opened(servos, may_overload=["wrist_roll.pos"]) as arm:
        servos.overload("wrist_roll", latched=True)
        arm.read()
        servos.overload("wrist_flex")
        with pytest.raises(UnsafeActionError, match="wrist_flex"):
            arm.read()


def test_the_supply_sags_in_fast_motion_which_is_counted_and_ends_nothing(arm, servos):
    def swing():
        for pose in ([80, 60, -60, -60, 90, 90], HOME):
            move(arm, servos, pose)
        return arm.read().alarms.voltage_dips

    assert until(swing) >= 1


def test_a_voltage_that_stays_low_is_a_fault(arm, servos, monkeypatch):
    servos.set_voltage("wrist_roll", 3.5)
    assert read_until(arm, lambda reading: reading.alarms.voltage_dips).alarms.voltage_dips == 1
    monkeypatch.setattr(alarms, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 3))
    with pytest.raises(FaultError, match=r"wrist_roll\.pos has a voltage"):
        arm.read()


def test_a_hot_servo_that_has_let_go_is_not_given_its_torque_back(arm, servos):
    move(arm, servos, RAISED)
    servos.set_temperature("wrist_flex", 75)
    servos.set_register("wrist_flex", "torque_enable", 0)
    with pytest.raises(FaultError, match="overheating"):
        arm.read()
    assert list(servos.torque()) == [True, True, True, False, True, True]


def test_heat_is_a_fault_that_outranks_an_overload_and_ends_a_squeeze(arm, servos):
    grasp(arm, servos)
    servos.set_temperature("gripper", 75)
    servos.overload("shoulder_lift")
    with pytest.raises(FaultError, match=r"gripper\.pos is overheating"):
        arm.read()
    assert servos.goals()[5] == pytest.approx(30, abs=0.2)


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
        (lambda s: s.set_voltage("gripper", 12), "gripper.pos has a voltage outside"),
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
