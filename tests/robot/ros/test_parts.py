"""What needs no graph."""

import itertools
import json
import runpy
import sys

import numpy as np
import pytest
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

import proctor.robot.ros
from proctor import ProctorError
from proctor.core.arm import CameraSpec, Frame
from proctor.robot.alignment import Aligner, Sample
from proctor.robot.ros import images
from proctor.robot.ros.arm_node import CommandPacer
from proctor.robot.ros_topics import image_reading
from proctor.robot.ros_topics.joint_conversion import JointConverter
from proctor.robot.ros_topics.settings import read_settings
from tests.emulators.calibrations import FOLLOWER, as_lerobot_saves_it
from tests.robot.cameras.sources import picture
from tests.robot.ros.graph import rig_settings

MS, PERIOD_NS = 10**6, 10**9 // 30
CAMERA = CameraSpec(width=64, height=48)


def converter(*overrides):
    return JointConverter(read_settings(rig_settings(*overrides)))


def test_a_normalised_joint_needs_its_range_and_then_travels_as_radians():
    normalised = "rig.spec.joints.0.unit=normalised"
    with pytest.raises(ProctorError, match=r"rig\.ros\.joints\.shoulder_pan\.range_rad"):
        converter(normalised)
    ranged = converter(normalised, "+rig.ros.joints.shoulder_pan.range_rad=[-1,2]")
    radians = ranged.to_radians(np.float32([50, 90, 0, 0, 0, 100]))

    assert radians == pytest.approx([1.25, np.pi / 2, 0, 0, 0, 1.74533], abs=1e-5)
    assert ranged.from_radians(ranged.names[::-1], radians[::-1]) == pytest.approx([50, 90, 0, 0, 0, 100])


@pytest.mark.parametrize(
    ("override", "named"),
    [
        ("+rig.ros.joints.griper.sign=1", "Did you mean 'gripper'"),
        ("+rig.ros.joints.gripper.sign=-1", "range_rad"),
        ("+rig.ros.joints.elbow_flex.range_rad=[0,1]", "is an angle"),
        ("+rig.ros.joints.elbow_flex.name=gripper", "share a name"),
        ("+rig.ros.cameras.top.compressed=true", "Unknown camera 'top'"),
        ("rig.ros.follower.states=/my-arm/joints", "letters, digits and underscores"),
        ("rig.ros.follower.controllers.0.joints=[gripper]", "exactly one"),
        ("rig.ros.follower.controllers=[{topic:a},{topic:b}]", "exactly one"),
    ],
)
def test_a_mistaken_setting_is_refused(override, named):
    with pytest.raises(ProctorError, match=named):
        converter(override)


def calibrated(folder, calibration, *overrides):
    (file := folder / "follower.json").write_text(json.dumps(calibration))
    return converter(f"rig.ros.calibration={file}", *overrides)


def test_a_joint_s_own_mapping_outranks_the_calibration(tmp_path):
    own = ["+rig.ros.joints.shoulder_pan.zero_rad=0", "+rig.ros.joints.elbow_flex.name=elbow"]
    pan, _, elbow, *_ = calibrated(tmp_path, as_lerobot_saves_it(FOLLOWER), *own).joints

    assert (pan.zero_rad, elbow.name) == (0, "elbow")
    assert elbow.zero_rad == pytest.approx(((901 + 3110) / 2 - 2048) * np.pi / 2048)


@pytest.mark.parametrize(
    ("elbow", "named"),
    [
        (None, "has no range for elbow_flex"),
        ({"range_min": 900}, "range_max"),
        ({"range_min": 900, "range_max": 900}, "travel of 0 degrees"),
        ({"range_min": 0, "range_max": 4095}, "travel of 360 degrees"),
    ],
)
def test_a_calibration_that_cannot_be_this_arm_s_is_refused(tmp_path, elbow, named):
    calibration = as_lerobot_saves_it(FOLLOWER) | {"elbow_flex": elbow}
    with pytest.raises(ProctorError, match=named):
        calibrated(tmp_path, {joint: entry for joint, entry in calibration.items() if entry})


@pytest.mark.parametrize(("distribution", "cure"), [("humble", "Python 3.10.*rig=so101"), ("", "setup.bash")])
def test_a_missing_rclpy_has_its_distribution_s_cure(monkeypatch, distribution, cure):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    monkeypatch.setenv("ROS_DISTRO", distribution)
    with pytest.raises(ProctorError, match=cure):
        runpy.run_path(proctor.robot.ros.__file__)


def test_images_survive_the_wire_and_raw_ones_are_not_copied():
    pixels = picture(77, 64, 48)
    raw = images.raw_message(Header(), pixels, "rgb8")
    read = image_reading.read_colour(raw, CAMERA)

    assert (read == pixels).all()
    assert np.shares_memory(read, np.frombuffer(raw.data, np.uint8))
    assert (
        np.median(
            abs(image_reading.read_compressed(images.jpeg_message(Header(), pixels), CAMERA) - 1.0 * pixels)
        )
        < 3
    )
    big_endian = Image(
        height=48, width=64, encoding="16UC1", is_bigendian=1, step=130, data=b"\1\2" * 65 * 48
    )
    assert (image_reading.read_depth_mm(big_endian, CAMERA) == 258).all()


@pytest.mark.parametrize(
    ("read", "message", "named"),
    [
        (image_reading.read_colour, Image(height=48, width=64, encoding="yuv422"), "yuv422"),
        (image_reading.read_colour, Image(height=64, width=48, encoding="rgb8"), "48x64"),
        (
            image_reading.read_colour,
            Image(height=48, width=64, encoding="rgb8", step=192, data=b"1"),
            "1 bytes",
        ),
        (image_reading.read_depth_mm, Image(height=48, width=64, encoding="32FC1"), "16UC1"),
        (image_reading.read_compressed, CompressedImage(format="h264", data=b"\0\0\1"), "h264"),
    ],
)
def test_an_image_that_could_be_misread_is_refused(read, message, named):
    with pytest.raises(ValueError, match=named):
        read(message, CAMERA)


@pytest.mark.parametrize("seed", range(30))
def test_unsynchronised_cameras_lose_no_frame_and_stay_aligned_with_the_joints(seed):
    rng, aligner, given = np.random.default_rng(seed), Aligner(PERIOD_NS, 100 * MS), []

    def stream(period_ns, value):
        captured = rng.integers(period_ns) + np.arange(9 * 10**9 // period_ns) * period_ns
        captured += rng.integers(MS, size=len(captured))
        arrivals = captured + rng.integers(2 * MS, 14 * MS, len(captured))
        samples = [Sample(value(n, ns), ns, ns) for n, ns in enumerate(captured.tolist())]
        return lambda now_ns: samples[: np.searchsorted(arrivals, now_ns)][-8:]

    states = stream(PERIOD_NS // 2, lambda n, ns: np.float32([n]))
    cameras = {name: stream(PERIOD_NS, lambda n, ns: Frame(np.uint8([]), ns, n)) for name in "ab"}
    for now_ns in range(5 * PERIOD_NS, 8 * 10**9, PERIOD_NS):
        seen = aligner.align(states(now_ns), {name: sent(now_ns) for name, sent in cameras.items()}, now_ns)
        times = [seen.captured_ns, *(frame.captured_ns for frame in seen.frames.values())]
        assert np.ptp(times) < 1.1 * PERIOD_NS
        assert now_ns - min(times) < 2.5 * PERIOD_NS
        given.append([frame.hardware_ns for frame in seen.frames.values()])

    steps = np.diff(given, axis=0)
    assert steps.max() == 1
    assert (steps == 0).sum(axis=0).max() <= 1


def test_a_frozen_camera_does_not_age_the_joints():
    now_ns = 1000 * MS
    states = [Sample(np.float32([0]), ns, ns) for ns in range(700 * MS, now_ns + 1, 10 * MS)]
    frozen = [Sample(Frame(np.uint8([]), 800 * MS), 0, 800 * MS)]

    assert Aligner(PERIOD_NS, 100 * MS).align(states, {"wrist": frozen}, now_ns).captured_ns == now_ns


def test_the_pacer_caps_a_fast_sender_and_never_delays_a_jittery_one_at_the_rig_s_rate():
    fast, jittery, rng = CommandPacer(30), CommandPacer(30), np.random.default_rng(0)

    assert sum(map(fast.admit, range(10**9, 11 * 10**9, MS))) == pytest.approx(315, abs=2)
    ticks = itertools.islice(itertools.count(10**9, PERIOD_NS), 1000)
    assert all(jittery.admit(tick + int(rng.integers(30 * MS))) for tick in ticks)
