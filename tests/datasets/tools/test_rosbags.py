"""Importing bags. The MCAP files are written by Foxglove's library, which shares no code with the reader."""

import io
import json
import math
import shlex

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap_ros2.writer import Writer
from PIL import Image
from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore
from typer.testing import CliRunner

import proctor
from proctor.api.dataset_importing import import_rosbags
from proctor.cli.dataset import app
from proctor.datasets.tools.source import Dataset, numbers
from tests.datasets.recordings import SPEC, number_in, picture

JOINTS = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]
STATES, COMMANDS = "/follower/joint_states", "/follower/forward_controller/commands"
WRIST, MIDDLE = (f"/camera/{name}/color/image_raw" for name in ("wrist", "middle"))
NO_CAMERAS = ["~rig.spec.cameras.wrist", "~rig.spec.cameras.middle"]
START_NS, TICKS = 1_800_000_000 * 10**9, 9
TYPES = get_typestore(Stores.ROS2_JAZZY)


def at(tick):
    return START_NS + round(tick * 1e9 / 30)


def header(ns):
    return {"stamp": {"sec": ns // 10**9, "nanosec": ns % 10**9}, "frame_id": ""}


def radians(value):
    """Each joint at `value` plus its number, in degrees. The gripper is in percent of -10 to 100."""
    return [*(math.radians(value + joint) for joint in range(5)), math.radians(-10 + 1.1 * (value + 5))]


def states(topic=STATES, offset=0, skew_ns=0, names=JOINTS):
    """Twice as often as the rows, and in alphabetical order, as ros2_control may publish them."""
    for half in range(2 * TICKS):
        joints = dict(sorted(zip(names, radians(half / 2 + offset), strict=True)))
        message = {
            "header": header(at(half / 2) + skew_ns),
            "name": [*joints],
            "position": [*joints.values()],
        }
        yield at(half / 2 + 0.05), topic, "sensor_msgs/msg/JointState", message


def commands(first=0):
    for tick in range(first, TICKS):
        yield at(tick + 0.3), COMMANDS, "std_msgs/msg/Float64MultiArray", {"data": radians(tick + 20)}


def images(ticks=range(TICKS)):
    """Each arrives over a frame after its stamp. One camera gives padded BGR, and the other JPEG."""
    for tick in ticks:
        padded = np.pad(picture(tick, SPEC.cameras["wrist"])[..., ::-1].reshape(64, -1), [(0, 0), (0, 8)])
        raw = {"height": 64, "width": 64, "encoding": "bgr8", "step": 200, "data": padded.tobytes()}
        yield at(tick + 1.2), WRIST, "sensor_msgs/msg/Image", {"header": header(at(tick)), **raw}
        Image.fromarray(picture(100 + tick, SPEC.cameras["middle"])).save(jpeg := io.BytesIO(), "JPEG")
        packed = {"header": header(at(tick + 0.2)), "format": "jpeg", "data": jpeg.getvalue()}
        yield at(tick + 1.4), f"{MIDDLE}/compressed", "sensor_msgs/msg/CompressedImage", packed


def write_mcap(path, *streams):
    path.parent.mkdir(exist_ok=True)
    with Writer(str(path)) as writer:
        schemas = {}
        for ns, topic, kind, message in sorted((m for stream in streams for m in stream), key=lambda m: m[0]):
            if kind not in schemas:
                schemas[kind] = writer.register_msgdef(kind, TYPES.generate_msgdef(kind, ros_version=2)[0])
            writer.write_message(topic, schemas[kind], message, log_time=ns)
    return path


def first_joint(out, key):
    [(_, rows)] = Dataset.open(out).read()
    return numbers(rows, key)[:, 0].round(3).tolist()


@pytest.mark.slow
def test_bags_become_episodes_in_the_rigs_units(tmp_path, out, stock):
    mcap = write_mcap(tmp_path / "bags/take_10.mcap", states(), commands(2), images())
    (mcap.parent / "._take_10.mcap").write_bytes(b"\0\5\26\7")
    with rosbag2.Writer(mcap.parent / "take_9", version=9) as sqlite, mcap.open("rb") as file:
        sqlite.set_custom_data("instruction", "Its own.")
        connections = {}
        for schema, channel, message in make_reader(file).iter_messages():
            if channel.id not in connections:
                connections[channel.id] = sqlite.add_connection(channel.topic, schema.name, typestore=TYPES)
            sqlite.write(connections[channel.id], message.log_time, message.data)
    line = f"import {mcap.parent} {out} --instruction 'Lift it.'"
    printed = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False).output
    assert "Episodes 0-1: nothing says how the driver's radians map" in printed
    dataset = stock(out)
    assert (len(dataset), dataset.fps, dataset.meta.robot_type) == (14, 30, "so_follower")
    assert dataset.meta.features["action"]["units"] == ["degrees"] * 5 + ["percent"]
    for index in (0, 3, 6, 7, 13):
        item, tick = dataset[index], index % 7 + 2
        assert item["task"] == ("Its own.", "Lift it.")[index // 7]
        assert item["observation.state"].tolist() == pytest.approx(tick + np.arange(6), abs=1e-4)
        assert item["action"].tolist() == pytest.approx(tick + 20 + np.arange(6), abs=1e-4)
        assert number_in(item["observation.images.wrist"]) == tick
        assert number_in(item["observation.images.middle"]) == 100 + tick
        assert item["observation.images.middle"][:, 32, 85].numpy() * 255 == pytest.approx(
            (200, 90, 30), abs=8
        )
    assert not proctor.verify_dataset(out).errors


def test_a_labs_own_topics_names_and_clock(tmp_path, out):
    names = ["base", *JOINTS[1:]]
    streams = (
        states("/joint_states", skew_ns=-(10**12), names=names),
        states("/leader/joint_states", 40, names=names),
    )
    own = ["rig.ros.follower.states=/joint_states", "+rig.ros.joints.shoulder_pan={name: base, sign: -1}"]
    path = write_mcap(tmp_path / "a.mcap", *streams, images())
    notes = "\n".join(import_rosbags(path, out, [*NO_CAMERAS, *own], fps=15, instruction="Go.").notes)
    for note in ("actions are the joints on /leader", "arrival was used", f"left out the images on {MIDDLE}"):
        assert note in notes
    assert first_joint(out, "observation.state") == [0, -2, -4, -6, -8]
    assert first_joint(out, "action") == [-41.5, -43.5, -45.5, -47.5, -48.5]


def test_a_trajectory_is_followed_until_the_next_replaces_it(tmp_path, out):
    def trajectory(tick, *points):
        points = [
            {"positions": radians(value), "time_from_start": {"sec": 0, "nanosec": at(due) - START_NS}}
            for due, value in points
        ]
        message = {"header": header(0), "joint_names": JOINTS, "points": points}
        return at(tick + 0.1), COMMANDS, "trajectory_msgs/msg/JointTrajectory", message

    path = write_mcap(tmp_path / "a.mcap", states(), [trajectory(0, (0, 0), (8, 80)), trajectory(4, (1, 7))])
    import_rosbags(path, out, NO_CAMERAS, instruction="Go.")
    assert first_joint(out, "action") == [10, 20, 30, 40, 7, 7, 7, 7, 7]


def test_a_camera_that_stalls_is_named(tmp_path, out):
    path = write_mcap(tmp_path / "a.mcap", states(), commands(), images([0, 1, 8]))
    written = import_rosbags(path, out, ["rig.safety.max_frame_age_s=0.1"], instruction="Go.")
    assert f"Episode 0: {WRIST} is silent for over 0.1 s" in "\n".join(written.notes)


OTHER_NODE = (
    at(0),
    "/follower/status",
    "std_msgs/msg/String",
    {"data": json.dumps({"simulated": True, "wire": []})},
)


@pytest.mark.parametrize(
    ("streams", "message"),
    [
        (
            lambda: [states("/joint_states"), commands()],
            "(?s)no joint states on /follower.*\n  /joint_states",
        ),
        (lambda: [states()], "no commands on"),
        (lambda: [states(names="abcdef"), commands()], "positions of a, b.*but not of shoulder_pan"),
        (lambda: [states(), [(*next(commands())[:3], {"data": [0.0]})]], "1 positions for 6 joints"),
        (lambda: [states(), [(at(99), *next(commands())[1:])]], "no time in common"),
        (
            lambda: [states(), commands(), [(at(10**5), *next(states(skew_ns=10**13))[1:])]],
            "lasts over 2048 s",
        ),
        (lambda: [states(), commands(), [OTHER_NODE]], "had other joints"),
    ],
)
def test_a_bag_of_another_rig_is_refused(tmp_path, out, streams, message):
    with pytest.raises(proctor.ProctorError, match=message):
        import_rosbags(write_mcap(tmp_path / "a.mcap", *streams()), out, NO_CAMERAS, instruction="Go.")
    assert not out.exists()


def test_a_recording_that_was_cut_off_is_refused(tmp_path, out):
    for part in range(2):
        path = write_mcap(tmp_path / f"take/take_{part}.mcap", states(), commands())
    with pytest.raises(proctor.ProctorError, match="one bag in several parts"):
        import_rosbags(tmp_path, out, NO_CAMERAS, instruction="Go.")
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(proctor.ProctorError, match="mcap recover"):
        import_rosbags(path, out, NO_CAMERAS, instruction="Go.")
