"""rig=ros2 on ros2_control and a Feetech driver: scale, limits, and whether anything obeys."""

import json
from contextlib import closing

import numpy as np
import pytest
import yaml

import proctor
from proctor.core.errors import FaultError
from proctor.robot.ros.checks import measure
from proctor.robot.ros.graph import Graph
from proctor.robot.ros.rig import RosHardware, open_rig
from proctor.robot.ros_topics.joint_conversion import JointConverter
from proctor.robot.ros_topics.settings import read_settings
from tests.emulators.calibrations import FOLLOWERS, JOINTS, as_lerobot_saves_it
from tests.robot.live.operator import PATIENT
from tests.robot.ros.graph import rig_settings
from tests.robot.ros.ros2_control import RANGES, TRAJECTORY, Ros2Control
from tests.waiting import until

ARM_ALONE = [*PATIENT, "rig.spec.cameras={wrist:null,middle:null}"]


@pytest.fixture
def lab(domain):
    with Ros2Control() as graph:
        yield graph


@pytest.fixture
def calibration(tmp_path):
    """An override that names the driver's own file."""
    joints = {joint: {"range_min": low, "range_max": high} for joint, (low, high) in RANGES.items()}
    (file := tmp_path / "follower_joints.yaml").write_text(yaml.safe_dump({"joints": joints}))
    return f"rig.ros.calibration={file}"


def complaints(*overrides):
    findings = proctor.doctor([], ["rig=ros2", *ARM_ALONE, *overrides], listen_s=0.01).findings
    return " ".join(f"{f.text} {f.cure}" for f in findings if f.subject == "arm" and f.level != "ok")


def assert_refused(settings, reason):
    """Fails if the rig is ready even once while it discovers the graph."""

    def refusal():
        with pytest.raises(FaultError) as refused:
            hardware.recover()
        return str(refused.value)

    with closing(Graph("study")) as graph:
        hardware = RosHardware(graph, read_settings(settings), ())
        graph.serve_in_background()
        until(lambda: reason in refusal())


@pytest.mark.parametrize("arm", FOLLOWERS)
@pytest.mark.parametrize("unit", ["degrees", "normalised"])
@pytest.mark.parametrize("drive_mode", [0, 1])
def test_a_calibration_gives_the_values_that_lerobot_reads_from_the_same_counts(
    tmp_path, arm, unit, drive_mode
):
    from lerobot.motors import Motor, MotorCalibration, MotorNormMode
    from lerobot.motors.feetech import FeetechMotorsBus

    saved = {joint: entry | {"drive_mode": drive_mode} for joint, entry in as_lerobot_saves_it(arm).items()}
    (file := tmp_path / "follower.json").write_text(json.dumps(saved))
    modes = [MotorNormMode.DEGREES if unit == "degrees" else MotorNormMode.RANGE_M100_100] * 5
    motors = {
        joint: Motor(saved[joint]["id"], "sts3215", mode)
        for joint, mode in zip(JOINTS, [*modes, MotorNormMode.RANGE_0_100], strict=True)
    }
    bus = FeetechMotorsBus("unopened", motors, {joint: MotorCalibration(**e) for joint, e in saved.items()})
    units = [f"rig.spec.joints.{index}.unit={unit}" for index in range(5)]
    converter = JointConverter(read_settings(rig_settings(f"rig.ros.calibration={file}", *units)))

    for counts in np.linspace(*np.array(arm)[:, 1:].T, 4).round():
        theirs = list(bus._normalize(dict(enumerate(counts, 1))).values())
        radians = (counts - 2048) * 2 * np.pi / 4096
        assert converter.from_radians(JOINTS, radians) == pytest.approx(theirs, abs=1e-3)


def test_with_a_calibration_the_arm_has_lerobot_s_scale_and_its_own_limits(lab, calibration):
    lab.load_forward_controller()
    lab.counts["gripper"] = RANGES["gripper"][1]
    with closing(open_rig(rig_settings(*ARM_ALONE, calibration))) as rig:
        assert rig.observe(()).joints == pytest.approx([0, 0, 0, 0, 0, 100], abs=1e-3)
        assert rig.describe()["arm"]["calibration"]["gripper.pos"]["range_max"] == 3483
        for _ in range(30):
            rig.send(np.float32([500, -500, 0, 0, 0, -500]))
        until(
            lambda: list(lab.counts.values()) == pytest.approx([3231, 896, 1966, 2080, 2039, 2027], abs=0.5)
        )
        rig.stop()
    assert "rig.ros.calibration" not in complaints(calibration)


def test_without_one_the_urdf_s_limits_hold_and_the_doctor_and_the_run_say_so(lab, capfd):
    lab.load_forward_controller()
    lab.held_at = {"gripper": RANGES["gripper"][1]}
    with closing(open_rig(rig_settings(*ARM_ALONE))) as rig:
        for _ in range(30):
            rig.send(np.float32([500, -500, 0, 0, 0, 50]))
        limits = [2048 + degrees * 4096 / 360 for degrees in (110, -100)]
        until(lambda: list(lab.counts.values())[:2] == pytest.approx(limits, abs=0.5))
        rig.stop()
    assert "set rig.ros.calibration" in capfd.readouterr().err

    said = complaints("+rig.ros.joints.shoulder_pan.zero_rad=0")
    assert "gripper.pos reads 123.7" in said
    assert "radians map to shoulder_lift, elbow_flex" in said
    assert "those of the SO-101's URDF are used" in said


def test_an_inactive_controller_is_refused_until_it_is_active_and_faults_when_it_no_longer_is(
    lab, calibration
):
    lab.load_forward_controller("inactive")
    lab.watch_the_commands("plotter")
    assert "forward_controller is inactive" in complaints(calibration)
    assert_refused(rig_settings(*ARM_ALONE, calibration), "set_controller_state forward_controller active")

    lab.states["forward_controller"] = "active"
    with closing(open_rig(rig_settings(*ARM_ALONE, calibration))) as rig:
        lab.states["forward_controller"] = "inactive"
        with pytest.raises(FaultError, match="is inactive"):
            until(lambda: rig.send(np.float32([0, 0, 0, 0, 0, 50])))
        rig.stop()


def test_a_recorder_is_no_controller(lab, calibration):
    for name in ("rosbag2_recorder", "episode_recorder", "_ros2cli_4242"):
        lab.watch_the_commands(name)
    [problem] = measure(rig_settings(*ARM_ALONE, calibration), 0.01).problems
    assert "No controller takes Float64MultiArray" in problem
    assert "rosbag2_recorder" in problem
    assert_refused(rig_settings(*ARM_ALONE, calibration), "No controller takes")


@pytest.mark.parametrize(
    ("parameters", "due_ns"),
    [
        ({"interpolate_from_desired_state": False}, 0),
        ({"interpolate_from_desired_state": True}, 10**9 // 30),
        ({"interpolate_from_desired_state": False, "open_loop_control": True}, 10**9 // 30),
    ],
)
def test_a_controller_that_interpolates_from_the_measured_position_is_given_no_time_to(
    lab, calibration, parameters, due_ns
):
    lab.load_trajectory_controller(**parameters)
    controller = f"rig.ros.follower.controllers=[{{topic:{TRAJECTORY},kind:trajectory}}]"
    with closing(open_rig(rig_settings(*ARM_ALONE, calibration, controller))) as rig:
        rig.send(np.float32([1, 0, 0, 0, 0, 50]))
        [point] = until(lambda: lab.trajectories)[0].points
        rig.stop()
    assert point.time_from_start.nanosec == due_ns
