"""Reads one rosbag2 or MCAP recording as an episode, with the topics and units of `rig=ros2`."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rosbags.rosbag2 import Reader
from rosbags.typesys import Stores, get_typestore

from proctor.core import limits
from proctor.core.arm import CameraSpec
from proctor.core.clock import NS_PER_S
from proctor.core.errors import ProctorError
from proctor.core.utils.pictures import decoded
from proctor.core.values import Frozen
from proctor.datasets.episode_writer import LONGEST_EPISODE_S
from proctor.robot.cameras.rotation import rotate
from proctor.robot.ros_topics import image_reading
from proctor.robot.ros_topics.joint_conversion import JointConversion, JointConverter
from proctor.robot.ros_topics.settings import AlignBy, RosSettings

_STATE, _STATUS = "sensor_msgs/msg/JointState", "std_msgs/msg/String"
_FORWARD, _TRAJECTORY = "std_msgs/msg/Float64MultiArray", "trajectory_msgs/msg/JointTrajectory"
_IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_TRUSTED_DELAY_NS = (-20_000_000, 50_000_000)
"""As on the live rig, a topic's stamps are used only if its shortest delay is within this range."""
_JITTER_NS = 1_000_000

type Times = NDArray[np.int64]


class _ArmStatus(Frozen, extra="ignore"):
    """What Proctor's own arm and twin nodes publish about themselves."""

    simulated: bool
    wire: tuple[JointConversion, ...]


@dataclass
class _Messages:
    """The messages of one camera, or the positions of one joint, in their order of arrival."""

    arrived_ns: list[int] = field(default_factory=list)
    stamps_ns: list[int] = field(default_factory=list)
    radians: list[float] = field(default_factory=list)

    def add(self, arrived_ns: int, stamp_ns: int, radians: float = 0.0) -> None:
        if not math.isfinite(radians):
            raise ValueError("a joint's position is not finite")
        # A new command cancels what was left of an earlier trajectory.
        while self.arrived_ns and self.arrived_ns[-1] > arrived_ns:
            del self.arrived_ns[-1], self.stamps_ns[-1], self.radians[-1]
        self.arrived_ns.append(arrived_ns)
        self.stamps_ns.append(stamp_ns)
        self.radians.append(radians)


class BagEpisode:
    """One recording, sampled at the rig's rate. The pictures stay on disk until `pictures` is called.

    A row has the joint state and the pictures nearest to its time, and the last command before the next row.
    """

    def __init__(self, path: Path, settings: RosSettings, converter: JointConverter) -> None:
        self.path, self._settings, self._converter = path, settings, converter
        self.warnings: list[str] = []
        self.simulated = settings.spec.simulated
        self.sizes: dict[str, tuple[int, int]] = {}
        """Each camera's width and height, after its rotation."""
        self._period_ns = NS_PER_S / settings.spec.fps
        with self._opened() as reader:
            self._choose_topics({c.topic: c.msgtype for c in reader.connections if c.msgcount})
            self._sample(*self._scan(reader))

    def pictures(self) -> Iterator[tuple[str, NDArray[np.uint8]]]:
        """A camera's name and its picture for the next row."""
        seen: dict[str, int] = defaultdict(int)
        with self._opened() as reader:
            for topic, _, message in _messages(reader, self._cameras.values()):
                for camera in (name for name, own in self._cameras.items() if own == topic):
                    if repeats := self._repeats[camera][seen[camera]]:
                        pixels = self._pixels(camera, message)
                        if pixels.shape[1::-1] != self.sizes[camera]:
                            raise ValueError(f"the images on {topic} change size")
                        yield from [(camera, pixels)] * repeats
                    seen[camera] += 1

    def _choose_topics(self, types: Mapping[str, str]) -> None:
        def find(topic: str, kinds: Collection[str]) -> str | None:
            names = (f"/{topic.lstrip('/')}{end}" for end in ("", "/compressed"))
            return next((name for name in names if types.get(name) in kinds), None)

        def lacks(what: str, cure: str) -> ProctorError:
            present = "".join(f"\n  {topic} ({kind})" for topic, kind in sorted(types.items())[:40])
            return ProctorError(f"{self.path} has no {what}. {cure}. It has:{present or ' no messages'}")

        ros = self._settings.ros
        if not (states := find(ros.follower.states, [_STATE])):
            raise lacks(f"joint states on {ros.follower.states}", "Set rig.ros.follower.states=TOPIC")
        self._states, self._status = states, find(ros.follower.status, [_STATUS])
        self._commands = {
            topic: [self._converter.names[index] for index in indices]
            for controller, indices in self._converter.controllers
            if (topic := find(controller.topic, [_FORWARD, _TRAJECTORY]))
        }
        wanted = ", ".join(controller.topic for controller in ros.follower.controllers)
        if not self._commands and (leader := find(ros.leader_states, [_STATE])):
            self._commands = {leader: self._converter.names}
            self.warnings.append(
                f"there are no commands on {wanted}, so the actions are the joints on {leader}."
            )
        elif len(self._commands) < len(ros.follower.controllers):
            cure = "Set rig.ros.follower.controllers, or rig.ros.leader_states=TOPIC to use a leader's joints"
            raise lacks(f"commands on {'each of ' * bool(self._commands)}{wanted}", cure)
        self._cameras = {}
        for name in self._settings.spec.cameras:
            image = self._settings.camera_topics(name).colour
            if not (topic := find(image, _IMAGES)):
                cure = f"Set +rig.ros.cameras.{name}.image=TOPIC, or drop it with '~rig.spec.cameras.{name}'"
                raise lacks(f"images of the camera {name} on {image}", cure)
            self._cameras[name] = topic
        if others := [t for t, kind in types.items() if kind in _IMAGES and t not in self._cameras.values()]:
            self.warnings.append(f"left out the images on {', '.join(sorted(others))}.")
        if not self._status and (unmapped := self._converter.unmapped):
            self.warnings.append(
                f"nothing says how the driver's radians map to {', '.join(unmapped)}, so LeRobot's zero "
                "and the SO-101's gripper were assumed. If they differ, set rig.ros.calibration or "
                "rig.ros.joints."
            )

    def _scan(
        self, reader: Reader
    ) -> tuple[dict[str, _Messages], dict[str, _Messages], dict[str, _Messages]]:
        """The states and the commands of each joint, and the messages of each camera's topic."""
        states, commands, images = (defaultdict[str, _Messages](_Messages) for _ in range(3))
        topics = [self._states, *self._commands, *self._cameras.values(), *filter(None, [self._status])]
        for topic, arrived_ns, message in _messages(reader, topics):
            stamp = message.header.stamp if hasattr(message, "header") else None
            stamp_ns = stamp.sec * NS_PER_S + stamp.nanosec if stamp else 0
            if topic == self._states:
                for name, radians in zip(message.name, message.position.tolist(), strict=False):
                    if name in self._converter.names:
                        states[name].add(arrived_ns, stamp_ns, radians)
                    else:
                        states.setdefault(name, _Messages())
            for later_ns, name, radians in self._targets(topic, message) if topic in self._commands else ():
                commands[name].add(arrived_ns + later_ns, 0, radians)
            if topic == self._status:
                self._take_status(_ArmStatus.model_validate_json(message.data))
            if topic in self._cameras.values():
                images[topic].add(arrived_ns, stamp_ns)
                for camera in (c for c, own in self._cameras.items() if own == topic and c not in self.sizes):
                    height, width, _ = self._pixels(camera, message).shape
                    self.sizes[camera] = width, height
        for series, topic in ((states, self._states), (commands, ", ".join(self._commands))):
            if missing := [name for name in self._converter.names if name not in series]:
                raise ProctorError(
                    f"In {self.path}, {topic} has positions of {', '.join(series) or 'no joint'}, but not of "
                    f"{', '.join(missing)}. Give each joint's name as +rig.ros.joints.JOINT.name=NAME."
                )
        return states, commands, images

    def _targets(self, topic: str, message: Any) -> Iterator[tuple[int, str, float]]:
        """Each joint's targets in a command, with how long after its arrival each one applies."""
        if not hasattr(message, "points"):
            names, positions = self._commands[topic], getattr(message, "data", None)
            names, positions = (message.name, message.position) if positions is None else (names, positions)
            if len(names) != len(positions):
                raise ProctorError(
                    f"In {self.path}, {topic} has {len(positions)} positions for {len(names)} joints. "
                    "List the controller's joints, in its order, in rig.ros.follower.controllers."
                )
            yield from ((0, name, radians) for name, radians in zip(names, positions.tolist(), strict=True))
        elif message.points:
            due_ns = [p.time_from_start.sec * NS_PER_S + p.time_from_start.nanosec for p in message.points]
            positions = np.array([point.positions for point in message.points])
            ticks = math.ceil(due_ns[-1] / self._period_ns) if message.points[1:] else 0
            limits.EPISODE_ROWS.check(ticks, f"A trajectory in {self.path}")
            for name, path in zip(message.joint_names, positions.T, strict=True):
                for later_ns in (round(tick * self._period_ns) for tick in range(max(ticks, 1))):
                    # A row's action is where the arm should be one period later.
                    yield later_ns, name, float(np.interp(later_ns + self._period_ns, due_ns, path))

    def _take_status(self, status: _ArmStatus) -> None:
        if status.wire != self._converter.joints:
            raise ProctorError(
                f"The arm node in {self.path} had other joints, units or rig.ros.joints than this config. "
                "Give the --config and overrides that the node was started with."
            )
        self.simulated = status.simulated

    def _sample(
        self, states: dict[str, _Messages], commands: dict[str, _Messages], images: dict[str, _Messages]
    ) -> None:
        settings, names = self._settings, self._converter.names
        joints_ns = [self._times(states[name], self._states, settings.ros.align_by) for name in names]
        cameras_ns = {
            name: self._times(
                images[topic], topic, settings.camera_topics(name).align_by or settings.ros.align_by
            )
            for name, topic in self._cameras.items()
        }
        ticks_ns = self._ticks(
            [*cameras_ns.values(), *joints_ns], min(commands[n].arrived_ns[0] for n in names)
        )
        measured, sent = np.empty((2, len(ticks_ns), len(names)))
        for column, (name, times_ns) in enumerate(zip(names, joints_ns, strict=True)):
            rows = self._nearest(times_ns, ticks_ns, self._states, settings.safety.max_joint_age_s)
            measured[:, column] = np.array(states[name].radians)[rows]
            last = (
                np.searchsorted(commands[name].arrived_ns, ticks_ns + round(self._period_ns) - _JITTER_NS) - 1
            )
            # Until its controller's first command, a joint is meant to stay where it is.
            sent[:, column] = np.where(last < 0, measured[:, column], np.array(commands[name].radians)[last])
        self.state, self.action = (
            np.array([self._converter.from_radians(names, row) for row in radians.tolist()])
            for radians in (measured, sent)
        )
        self._repeats = {}
        for name, times_ns in cameras_ns.items():
            rows = self._nearest(times_ns, ticks_ns, self._cameras[name], settings.safety.max_frame_age_s)
            self._repeats[name] = np.bincount(rows, minlength=len(times_ns)).tolist()
            if len(np.unique(rows)) < 0.9 * len(rows):
                self.warnings.append(
                    f"{self._cameras[name]} is slower than {settings.spec.fps} images a second, so some are "
                    "repeated. --fps sets a lower rate."
                )

    def _ticks(self, sensors_ns: list[Times], first_command_ns: int) -> Times:
        """The rows' times, from the first command for as long as every sensor lasts."""
        half_ns = round(self._period_ns / 2)
        earliest_ns = max(
            first_command_ns - 2 * half_ns + _JITTER_NS, *(ns[0] - half_ns for ns in sensors_ns)
        )
        # Rows that start on one of the first camera's frames stay far from the midpoints between its frames.
        starts_ns = sensors_ns[0][sensors_ns[0] >= earliest_ns]
        end_ns = min(times_ns[-1] for times_ns in sensors_ns) + half_ns
        if not len(starts_ns) or end_ns <= starts_ns[0]:
            raise ValueError("its joint states, commands and images have no time in common")
        if end_ns - starts_ns[0] > LONGEST_EPISODE_S * NS_PER_S:
            raise ProctorError(
                f"{self.path} lasts over {LONGEST_EPISODE_S} s, the longest episode in which LeRobot finds "
                "every frame. Cut it into one bag for each episode, with `ros2 bag convert`."
            )
        rows = math.ceil((end_ns - starts_ns[0]) / self._period_ns)
        limits.EPISODE_ROWS.check(rows, self.path)
        ticks_ns: Times = starts_ns[0] + np.round(np.arange(rows) * self._period_ns).astype(np.int64)
        return ticks_ns

    def _times(self, series: _Messages, topic: str, align_by: AlignBy) -> Times:
        arrived_ns, stamps_ns = np.array(series.arrived_ns), np.array(series.stamps_ns)
        delays_ns = arrived_ns - stamps_ns
        by_stamp = align_by == "stamp"
        if by_stamp and not (
            _TRUSTED_DELAY_NS[0] <= delays_ns.min() <= _TRUSTED_DELAY_NS[1] and stamps_ns.all()
        ):
            self.warnings.append(
                f"the stamps on {topic} do not follow the recorder's clock, so arrival was used."
            )
            by_stamp = False
        return np.maximum.accumulate(stamps_ns if by_stamp else arrived_ns)

    def _nearest(self, times_ns: Times, ticks_ns: Times, topic: str, max_age_s: float) -> NDArray[np.intp]:
        nearest = np.searchsorted(times_ns[:-1] + np.diff(times_ns) // 2, ticks_ns)
        if np.abs(times_ns[nearest] - ticks_ns).max() > max_age_s * NS_PER_S / 2:
            self.warnings.append(
                f"{topic} is silent for over {max_age_s:g} s, so its nearest message is repeated."
            )
        return nearest

    def _pixels(self, camera: str, message: Any) -> NDArray[np.uint8]:
        source = f"an image on {self._cameras[camera]}"
        if hasattr(message, "encoding"):
            limits.PICTURE_PIXELS.check(message.width * message.height, f"In {self.path}, {source}")
            pixels = image_reading.read_colour(
                message, CameraSpec(width=message.width, height=message.height)
            )
        else:
            pixels = np.asarray(decoded(message.data.tobytes(), source).convert("RGB"))
        return rotate(pixels, self._settings.rotation(camera))

    @contextmanager
    def _opened(self) -> Iterator[Reader]:
        try:
            with Reader(self.path) as reader:
                yield reader
        except ProctorError:
            raise
        except Exception as error:  # SQLite, the decompressors and the decoder each have errors of their own.
            raise ProctorError(
                f"Cannot import {self.path}: {str(error).strip('.')}. If the recording was cut off, "
                "mend it with `ros2 bag reindex` or `mcap recover`. Otherwise move it out of the folder."
            ) from None


def _messages(reader: Reader, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
    """Each message's topic, time of arrival and content. Only standard types are read, which never change."""
    types = get_typestore(Stores.ROS2_JAZZY)
    if connections := [connection for connection in reader.connections if connection.topic in topics]:
        for connection, arrived_ns, raw in reader.messages(connections):
            yield connection.topic, arrived_ns, types.deserialize_cdr(raw, connection.msgtype)
