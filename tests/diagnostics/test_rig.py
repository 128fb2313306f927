import shutil
from types import SimpleNamespace

import pytest

import proctor
from proctor.diagnostics.arm import _check_packet_loss
from proctor.diagnostics.streams import _check_topic
from proctor.robot.arms import open_arm
from proctor.robot.arms.config import ARM
from proctor.robot.arms.driver import Driver
from tests.diagnostics.matching import assert_lines
from tests.emulators.so101 import HOME
from tests.robot.arms.helpers import DEGREES

pytestmark = pytest.mark.slow


def test_the_command_passes_a_sound_rig_and_writes_nothing_to_a_servo(
    cli, rig, camera, servos, leader_servos
):
    # The camera is far faster than the rig, so that a busy machine cannot make it look slow.
    output = cli("doctor", *rig, *leader_servos.overrides, *camera("wrist", 240), "rig.spec.fps=5")
    for subject in ("arm port", "arm calibration", "arm servos", "leader servos", "camera wrist", "disk"):
        assert f"OK       {subject}:" in output
    assert "gripper.pos 32 C, 5.0 V" in output
    for arm in (servos, leader_servos):
        assert arm.packets() > 100
        assert arm.writes() == []
        assert not any(arm.torque())
        assert arm.joints() == pytest.approx(HOME)


def test_the_command_exits_with_2_on_a_problem(cli):
    output = cli("doctor", "new-study", "rig=twin", "--policy", "oracel", "protocol.fraction=0.1", code=2)
    assert "Did you mean 'oracle'" in output
    assert "disk:" in output


def test_a_holding_arm_is_left_holding(examine, servos):
    open_arm(servos.settings, DEGREES).close(release=False)
    writes = servos.writes()
    assert examine() == []
    assert servos.writes() == writes


def test_many_faults_at_once_are_all_found_each_with_its_cure(examine, servos, camera, tmp_path):
    servos.silence("wrist_roll")
    servos.set_register("shoulder_pan", "homing_offset", 0)
    servos.set_temperature("shoulder_lift", 74)
    servos.set_temperature("elbow_flex", 64)
    servos.set_voltage("wrist_flex", 4.0)
    servos.overload("gripper", latched=True)
    servos.set_register("gripper", "firmware_minor_version", 9)
    cameras = [*camera("wrist", 7), *camera("middle", 30)]
    (tmp_path / "middle.avi").unlink()
    assert_lines(
        examine(
            *cameras,
            "rig.arm.reply_timeout_s=2",
            "+rig.arm.num_read_retries=0",
            "rig.spec.joints.2.home=120",
            "rig.safety.park={wrist_flex.pos:106}",
            policies=["oracle"],
        ),
        r"problem arm port: .*no answer comes from wrist_roll.pos.*cable",
        r"problem arm calibration: .*differs.* for shoulder_pan.pos\..*lerobot-calibrate",
        r"problem arm servos: .*shoulder_lift.pos is overheating.*74 C.*cool",
        r"problem arm servos: .*gripper.pos is overloaded.*power off and on",
        r"warning arm servos: .*elbow_flex.pos is at 64 C.*cool",
        r"warning arm servos: .*wrist_flex.pos gets 4.0 V.*cable",
        r"problem arm servos: .*firmware.*gripper.pos 3.9.*Feetech",
        r"problem camera middle: .*does not exist.*Plug",
        r"problem camera wrist: It delivers .* runs at 30.*USB 3",
        r"problem poses: The home of elbow_flex.pos is 120.*rig.spec.joints",
        r"warning poses: The park of wrist_flex.pos is 106.*rig.safety.park",
        r"problem policy oracle: .*rig=twin",
    )
    assert servos.writes() == []


def test_a_missing_port_does_not_hide_a_missing_calibration(examine, servos):
    servos.unplug()
    assert_lines(
        examine("rig.arm.id=blue"),
        "problem arm port: There is no port",
        "problem arm calibration: .*calibrated so far: follower.*lerobot-calibrate .*--robot.id=blue",
    )


def test_a_port_in_use_is_left_to_its_user(examine, servos):
    arm = open_arm(servos.settings, DEGREES)
    packets = servos.packets()
    assert_lines(examine(), "problem arm port: .*is busy.*fuser")
    assert servos.packets() == packets
    arm.close(release=True)


def test_an_arm_without_power(examine, servos):
    servos.drop_all()
    assert_lines(
        examine("rig.arm.reply_timeout_s=0.01"), "problem arm port: No servo answers.*Switch the arm on"
    )


def test_a_joint_calibrated_over_part_of_its_travel(examine, servos):
    text = servos.calibration_file.read_text()
    servos.calibration_file.write_text(text.replace("3110", "2039"))
    servos.set_register("elbow_flex", "max_position_limit", 2039)
    servos.set_pose((0, -95, 0, 70, 0, 5))
    assert_lines(
        examine("rig.spec.joints.2.home=60"),
        "warning arm calibration: elbow_flex.pos was calibrated over only 100 degrees",
        "problem poses: The home of elbow_flex.pos is 60, outside -50.0 to 50.0",
        "problem poses: The park of elbow_flex.pos is 92",
    )


def test_a_joint_whose_calibration_wrapped(examine, servos):
    text = servos.calibration_file.read_text()
    servos.calibration_file.write_text(text.replace(": 822,", ": 2,").replace("3211", "4094"))
    assert_lines(examine(), "problem arm calibration: shoulder_lift.pos was calibrated over 360 degrees")


def test_a_camera_that_the_spec_lacks_is_not_passed_over_in_silence(examine):
    assert_lines(
        examine("+rig.cameras.top={kind:usb}"), "warning cameras: Camera 'top' is under rig.cameras but"
    )


def test_units_that_the_driver_cannot_give(examine):
    assert_lines(
        examine("rig.spec.joints.0.unit=radians"), "problem arm units: .*shoulder_pan.pos in degrees"
    )


def test_the_normalised_rig_is_sound(examine):
    assert examine("rig=so101_normalised") == []


@pytest.mark.parametrize(("free", "expected"), [(1e6, ["problem disk"]), (2e9, ["warning disk"]), (1e12, [])])
def test_the_disk_is_weighed_against_the_studys_video(tmp_path, monkeypatch, free, expected):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    findings = proctor.doctor([], ["rig=twin", "protocol.fraction=0.1"], study=tmp_path / "new").findings
    assert [f"{f.level} {f.subject}" for f in findings if f.level != "ok"] == expected
    assert not (tmp_path / "new").exists()


def test_a_study_gives_its_frozen_config_and_its_policies(rig, servos, tmp_path):
    policy = tmp_path / "swing.yaml"
    policy.write_text("kind: swing\nunits: degrees\nfps: 30\ncameras: {}\n")
    summary = proctor.plan(tmp_path / "study", [str(policy)], ["rig=so101", *rig])
    checkup = proctor.doctor(study=tmp_path / "study")
    texts = {finding.subject: finding.text for finding in checkup.findings}
    assert checkup.healthy
    assert str(servos.port) in texts["arm port"]
    assert "fit the rig" in texts["policy swing"]
    assert f" {sum(summary.trials.values())} attempts" in texts["disk"]

    changed = proctor.doctor(overrides=["rig.spec.fps=60"], study=tmp_path / "study")
    assert [f.subject for f in changed.findings if f.level == "problem"] == ["study"]


def test_a_labs_config_may_choose_the_rig(tmp_path):
    (tmp_path / "lab.yaml").write_text("rig: twin\nprotocol: {fraction: 0.1}\n")
    checkup = proctor.doctor(["oracle"], config=tmp_path / "lab.yaml", study=tmp_path)
    assert [finding.subject for finding in checkup.findings] == ["rig", "policy oracle", "disk"]


def test_without_ros_the_rest_is_still_checked(examine):
    assert_lines(examine("rig=ros2"), "problem ros: .*source /opt/ros")


@pytest.mark.parametrize(
    ("qos", "cure"), [("best_effort", "QoS is the likely cause"), ("reliable", "own rate")]
)
def test_a_slow_topic_is_put_down_to_its_qos_only_if_that_is_best_effort(qos, cure):
    stream = SimpleNamespace(topic="/image", rate_hz=7.0, publisher_qos=qos, problem=None, delay_s=None)
    [finding] = _check_topic("camera wrist", stream, 30)
    assert (finding.level, cure in finding.cure) == ("problem", True)


def test_a_follower_that_rests_outside_its_range_would_jump_but_a_leader_would_not(
    examine, servos, leader_servos
):
    for arm in (servos, leader_servos):
        arm.set_pose((0, -95, 120, 70, 0, 5))
    lines = examine(*leader_servos.overrides, "rig.leader.reply_timeout_s=30")
    assert_lines(lines, "problem arm calibration: elbow_flex.pos is 23 degrees outside")


@pytest.mark.parametrize(
    ("spoilt", "expected"), [(2, "warning .*2 of 100 reads"), (5, "problem .*5 of 5 reads")]
)
def test_lost_packets_are_counted(servos, spoilt, expected):
    (bus,) = Driver(ARM, servos.settings | {"reply_timeout_s": 30}, DEGREES).buses
    bus.open()
    servos.corrupt(spoilt)
    assert_lines([f"{f.level} {f.text}" for f in _check_packet_loss("arm port", bus)], expected)
    bus.close()
