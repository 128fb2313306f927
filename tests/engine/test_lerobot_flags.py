"""LeRobot's flags and YAML blocks, read as LeRobot's own parser reads them."""

import dataclasses
import json
import re

import pytest
from typer.testing import CliRunner

import proctor
from proctor import ProctorError
from proctor.cli import app
from proctor.engine.config import rig_spec
from proctor.engine.lerobot_flags import SO_FIELDS
from proctor.engine.overrides import resolve
from proctor.robot.cameras import open_camera
from proctor.robot.cameras.settings import CameraSettings
from proctor.study.folder import Study

FRONT = "{front: {type: opencv, index_or_path: 0, width: 640, height: 480, fps: 30}}"
ROBOT = ["--robot.type=so101_follower", "--robot.port=/dev/ttyACM3", "--robot.id=blue"]
OPENCV = {"type": "opencv", "index_or_path": "/dev/video4", "width": 480, "height": 640, "fps": 60}
OPENCV |= {"rotation": "ROTATE_270", "fourcc": "YUYV", "warmup_s": 2, "color_mode": "rgb", "backend": 200}
REALSENSE = {"type": "intelrealsense", "serial_number_or_name": "012345670123", "width": 848, "height": 480}
REALSENSE |= {"fps": 15, "use_depth": True, "use_rgb": True, "rotation": 180, "color_mode": "RGB"}
REALSENSE |= {"warmup_s": 3, "exposure": 150, "gain": 16, "white_balance": 4600}


def camera(**changes):
    return f"--robot.cameras={json.dumps({'top': OPENCV | changes})}"


@pytest.fixture
def plan(tmp_path, monkeypatch):
    """Runs `proctor plan` in this process, and returns the frozen rig."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sock.csv").write_text("prompt\nPut the sock in the drawer\n")

    def run(*arguments):
        command = ["plan", "sock", *arguments, "protocol=sheet", "protocol.path=sock.csv"]
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return Study.open(tmp_path / "sock").manifest.config["rig"]

    return run


@pytest.mark.slow
def test_a_command_line_means_what_it_means_to_lerobot(plan, tmp_path):
    import draccus
    from lerobot.cameras.opencv.configuration_opencv import OpenCVCameraConfig
    from lerobot.cameras.realsense.configuration_realsense import RealSenseCameraConfig
    from lerobot.robots.config import RobotConfig
    from lerobot.robots.so_follower.config_so_follower import SOFollowerRobotConfig
    from lerobot.teleoperators.config import TeleoperatorConfig
    from lerobot.teleoperators.so_leader.config_so_leader import SOLeaderTeleopConfig

    for ours, theirs in [
        (SO_FIELDS["robot"], SOFollowerRobotConfig),
        (SO_FIELDS["teleop"], SOLeaderTeleopConfig),
        (OPENCV, OpenCVCameraConfig),
        (REALSENSE, RealSenseCameraConfig),
    ]:
        assert set(ours) == {"type", *(field.name for field in dataclasses.fields(theirs))}

    cameras = json.dumps({"top": OPENCV, "side": REALSENSE}, separators=(",", ":"))
    flags = [
        *("--robot.type", "so100_follower", "--robot.port=/dev/ttyACM9", "--robot.port", "/dev/ttyACM3"),
        *("--robot.id=12", f"--robot.calibration_dir={tmp_path}", "--robot.cameras", cameras),
        *("--robot.use_degrees=False", "--robot.max_relative_target", "5", "--robot.num_read_retries=4"),
        *("--robot.position_p_coefficient=24", "--robot.disable_torque_on_disconnect=true"),
        *("--teleop.type=so101_leader", "--teleop.port", "COM4", "--teleop.use_degrees=false"),
    ]
    command = dataclasses.make_dataclass("Command", [("robot", RobotConfig), ("teleop", TeleoperatorConfig)])
    theirs, rig = draccus.parse(command, args=flags), plan(*flags)

    given = {key: value for key, value in rig["arm"].items() if key != "type"}
    elsewhere = {"cameras": {}, "use_degrees": True, "max_relative_target": None}
    assert draccus.decode(SOFollowerRobotConfig, given) == dataclasses.replace(theirs.robot, **elsewhere)
    assert (rig["name"], rig["leader"]["port"]) == ("so101_normalised", theirs.teleop.port)
    assert list(rig["spec"]["cameras"]) == list(rig["cameras"]) == list(theirs.robot.cameras)
    for name, expected in theirs.robot.cameras.items():
        size, device = rig["spec"]["cameras"][name], CameraSettings.of(name, rig["cameras"][name])
        assert (size["width"], size["height"]) == (expected.width, expected.height)
        assert size.get("depth", False) == getattr(expected, "use_depth", False)
        for field in ("fps", "rotation", "warmup_s", "exposure", "gain", "white_balance"):
            assert getattr(device, field) == getattr(expected, field, None)
    top, side = theirs.robot.cameras.values()
    assert (rig["cameras"]["top"]["device"], rig["cameras"]["top"]["format"]) == (
        str(top.index_or_path),
        top.fourcc,
    )
    assert rig["cameras"]["side"]["serial"] == side.serial_number_or_name
    assert rig["spec"]["fps"] == side.fps
    assert {joint["max_speed_per_s"] for joint in rig["spec"]["joints"]} == {5 * side.fps}
    assert plan(*flags) == rig


@pytest.mark.slow
def test_the_same_command_resumes_and_only_a_device_may_move(plan):
    flags = [*ROBOT, "--robot.cameras", FRONT, "rig.spec.joints.elbow_flex.home=95"]
    rig = plan(*flags)
    assert (rig["name"], rig["spec"]["cameras"]) == ("so101", {"front": {"width": 640, "height": 480}})
    assert plan(*flags) == plan() == plan(*ROBOT) == rig
    moved = ["--robot.port=COM5", f"--robot.cameras={FRONT.replace('path: 0', 'path: 2')}"]
    assert plan(*moved) == rig
    now = resolve(moved, frozen=Study.open(proctor.plan("sock").path.parent).manifest.config).rig.settings
    assert (now["arm"]["port"], now["arm"]["id"], now["cameras"]["front"]["device"]) == ("COM5", "blue", 2)
    with pytest.raises(ProctorError, match="width: 640 -> 320"):
        plan(f"--robot.cameras={FRONT.replace('640', '320')}")
    with pytest.raises(ProctorError, match="'so101' -> 'so101_normalised'"):
        plan("--robot.use_degrees=false")


@pytest.mark.parametrize("command", ["run", "collect", "doctor"])
def test_each_command_takes_the_flags(command, tmp_path):
    with pytest.raises(ProctorError, match=r"Did you mean '--robot\.port'"):
        CliRunner().invoke(app, [command, str(tmp_path), "--robot.prot", "COM3"], catch_exceptions=False)


def test_a_flag_is_not_taken_for_a_missing_folder():
    assert "Put the folder first" in CliRunner().invoke(app, ["collect", *ROBOT]).output


def test_a_robot_without_cameras_has_none():
    assert rig_spec(resolve(ROBOT)).cameras == {}


@pytest.mark.parametrize(
    "text",
    [
        f"rig:\n  arm: {{port: /dev/ttyACM3, id: blue}}\n  cameras: {FRONT}",
        f"robot:\n  type: so101_follower\n  port: /dev/ttyACM3\n  id: blue\n  cameras: {FRONT}",
    ],
)
def test_a_block_in_a_labs_file_is_the_same_as_the_flags(tmp_path, text):
    (lab := tmp_path / "lab.yaml").write_text(text)
    assert resolve([], lab) == resolve([*ROBOT, f"--robot.cameras={FRONT}"]) == resolve(ROBOT, lab)
    assert list(rig_spec(resolve([camera()], lab)).cameras) == ["top"]
    assert rig_spec(resolve(["rig=twin"], lab)).has_truth


def test_a_camera_is_not_declared_twice(tmp_path):
    (lab := tmp_path / "lab.yaml").write_text(
        f"rig: {{cameras: {FRONT}, spec: {{cameras: {{middle: null}}}}}}"
    )
    with pytest.raises(ProctorError, match=r"Remove rig\.spec\.cameras"):
        resolve([], lab)


def test_a_step_limit_never_loosens_the_guard_and_follows_the_rate():
    steps = dict.fromkeys(("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll"), 4)
    flag = f"--robot.max_relative_target={json.dumps(steps | {'gripper': 100})}"
    spec = rig_spec(resolve([flag, "rig.spec.fps=20"]))
    assert [joint.max_speed_per_s for joint in spec.joints] == [80] * 5 + [250]


def test_a_camera_slower_than_the_rig_is_refused():
    config = resolve([camera(fps=15), "rig.spec.fps=30"])
    with pytest.raises(ProctorError, match="fps of 15, and the rig runs at 30"):
        open_camera("top", config.rig.settings["cameras"]["top"], rig_spec(config).cameras["top"], 30)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["--robot.port="], "--robot.port has no value"),
        (["--teleop.cameras={}"], "'--teleop.cameras'"),
        (["--robot.disable_torque_on_disconnect=false"], "honour --robot.disable_torque_on_disconnect"),
        (["--robot.type=koch_follower"], "--robot.type is koch_follower"),
        (["--robot.type=bi_so_follower", f"--robot.left_arm_config.cameras={FRONT}"], "config.cameras"),
        (["--robot.use_degrees=false", "rig=so101"], "--robot.use_degrees is False"),
        (["--robot.use_degrees=maybe"], "--robot.use_degrees is maybe"),
        (["--teleop.use_degrees=false"], "--teleop.use_degrees is False"),
        (["--robot.max_relative_target=0"], "--robot.max_relative_target must be a number above 0"),
        (["--robot.max_relative_target={gripper: 5}"], "must name exactly these joints"),
        (["--robot.id=blue", "rig=twin"], "--robot.id is for a device"),
        (["--robot.id=blue", "rig=ros2"], "--robot.id is for a device"),
        (["--robot.cameras={front:"], "Cannot read the value of --robot.cameras"),
        (["--robot.cameras=0"], "must give each camera by name"),
        (["--robot.cameras={front: {type:opencv}}"], "a space after each colon"),
        (["--robot.cameras={front: {type: opencv, index_or_path: 0}}"], "width: Field required"),
        ([camera(type="zmq")], "Unknown --robot.cameras.top.type 'zmq'"),
        ([camera(color_mode="bgr")], "--robot.cameras.top.color_mode cannot be bgr"),
        ([camera(backend="DSHOW")], "--robot.cameras.top.backend cannot be DSHOW"),
        ([camera(use_depth=True)], "'use_depth'"),
        ([camera(rotation=45)], "a rotation is clockwise"),
        (["rig.spec.joints.elbow.home=95"], "Did you mean 'elbow_flex'"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(overrides, message):
    with pytest.raises(ProctorError, match=re.escape(message)):
        resolve(overrides)


def test_a_joint_is_addressed_by_its_name(tmp_path):
    expected = resolve(["rig.spec.joints.2.home=-9.5"])
    for override in [
        "rig.spec.joints.elbow_flex.home=-9.5",
        "rig.spec.joints.elbow_flex.pos.home=-9.5",
        "rig.spec.joints.elbow_flex={home:-9.5}",
        {"rig.spec.joints.elbow_flex.home": -9.5},
        {"rig": {"spec": {"joints": {"elbow_flex.pos": {"home": -9.5}}}}},
    ]:
        assert resolve([override]) == expected
    (lab := tmp_path / "lab.yaml").write_text("rig: {spec: {joints: {elbow_flex: {home: -9.5}}}}")
    assert resolve([], lab) == expected
    removal = ["~rig.spec.joints.gripper"]
    assert len(rig_spec(resolve(removal, frozen=resolve(removal).model_dump())).joints) == 5
