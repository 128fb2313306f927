"""Listening to a graph for `proctor doctor`. No command is published, and only parameters are asked for."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from proctor.core.arm import Joints, JointSpec
from proctor.core.errors import FaultError, ProctorError, StoppedError, UnsafeActionError
from proctor.robot.ros.controllers import CommandTopic
from proctor.robot.ros.graph import Graph
from proctor.robot.ros.remote_arm import ArmListener
from proctor.robot.ros.remote_camera import RemoteCamera
from proctor.robot.ros.status import ArmStatus
from proctor.robot.ros.streams import Stream, keep_subscribed
from proctor.robot.ros_topics.settings import Qos, read_settings

_LONGEST_WAIT_S = 10.0


@dataclass(frozen=True)
class StreamReport:
    """What was measured on one topic."""

    topic: str
    rate_hz: float
    """The rate of usable messages with new stamps."""
    publisher_qos: Qos | None
    """None if nothing publishes it."""
    problem: str | None
    """Why the rig would refuse it now, with the cure."""
    delay_s: float | None
    """The least time from a stamp to its arrival. None unless it is aligned by stamp."""
    skew_cure: str


@dataclass(frozen=True)
class GraphReport:
    """What was measured on a rig's ROS graph: its topics, its arm and its controllers."""

    joint_states: StreamReport
    cameras: dict[str, list[StreamReport]]
    """Colour, then depth if the spec asks for it."""
    joints: Joints | None
    """In the spec's units."""
    limits: tuple[JointSpec, ...]
    """The spec's joints, with the limits that a study would keep to."""
    calibrated: bool
    """Whether those come from a calibration."""
    status: ArmStatus | None
    """From Proctor's own arm node. Its `arm` is the driver's description, with the calibration."""
    problems: list[str]
    """Problems with the arm node and the controllers, each with its fix."""
    warnings: list[tuple[str, str]]
    """What is only assumed of a lab's own driver and controllers, each with its cure."""


def measure(settings: Mapping[str, Any], seconds: float = 3.0) -> GraphReport:
    """Wait for the streams of the rig's `settings` to appear, then count their messages for `seconds`."""
    rig = read_settings(settings)
    with closing(Graph("proctor_doctor")) as graph:
        arm = ArmListener(graph, rig)
        cameras = {name: RemoteCamera(graph, rig, name).streams for name in rig.spec.cameras}
        streams = [arm.states, *(stream for camera in cameras.values() for stream in camera)]
        keep_subscribed(graph, streams)
        graph.serve_in_background()
        deadline = time.monotonic() + min(rig.ros.discovery_timeout_s, _LONGEST_WAIT_S)
        while time.monotonic() < deadline and not all(s.received or s.refused for s in streams):
            time.sleep(0.05)

        while any(topic.is_awaited() for topic in arm.commands):
            time.sleep(0.05)

        before, started = [stream.received for stream in streams], time.monotonic()
        time.sleep(seconds)
        elapsed_s = time.monotonic() - started
        reports = {s: _report(s, (s.received - n) / elapsed_s) for s, n in zip(streams, before, strict=True)}
        return GraphReport(
            joint_states=reports[arm.states],
            cameras={name: [reports[stream] for stream in camera] for name, camera in cameras.items()},
            joints=arm.states.newest,
            limits=arm.joints,
            calibrated=bool(arm.status or arm.converter.calibration),
            status=arm.status,
            problems=_problems(arm),
            warnings=_warnings(arm, rig.safety.pose_tolerance),
        )


def _report(stream: Stream[Any], rate_hz: float) -> StreamReport:
    problem = None
    try:
        stream.samples()
    except FaultError as error:
        problem = str(error)
    return StreamReport(stream.topic, rate_hz, stream.offered(), problem, stream.delay_s, stream.skew_cure)


def _problems(arm: ArmListener) -> list[str]:
    problems = []
    for topic in arm.commands:
        try:
            topic.check()
        except FaultError as error:
            problems.append(str(error))
    try:
        arm.clear_faults()
        arm.check()
    except (FaultError, ProctorError, StoppedError, UnsafeActionError) as error:
        problems.append(str(error))
    return problems


def _warnings(arm: ArmListener, tolerance: float) -> list[tuple[str, str]]:
    if arm.status or (pose := arm.states.newest) is None:
        return []
    warnings = [
        *arm.warnings(),
        *(warning for topic in arm.commands for warning in _controller_warnings(topic)),
    ]
    if outside := [
        f"{joint.name} reads {value:.1f}, outside {joint.low:.1f} to {joint.high:.1f}"
        for joint, value in zip(arm.joints, pose.tolist(), strict=True)
        if not joint.low - tolerance <= value <= joint.high + tolerance
    ]:
        cure = "Check that rig.ros.calibration and rig.ros.joints are for this arm and this driver."
        warnings.append((f"{'; '.join(outside)}.", cure))
    return warnings


def _controller_warnings(topic: CommandTopic) -> Iterator[tuple[str, str]]:
    try:
        states = topic.check()
    except FaultError:
        return  # It is among the problems.
    if not any(states.values()):
        yield (
            f"No controller manager says that the node on {topic.topic} ({', '.join(states)}) is active.",
            "Check that it drives the arm, with `ros2 control list_controllers` for example.",
        )
    if topic.kind == "trajectory" and topic.starts_from_last_command is None:
        yield (
            f"The controller on {topic.topic} does not say where it starts each trajectory. If that is the "
            "measured position, the arm will lag and its grip will weaken.",
            "Set its interpolate_from_desired_state to true, or use a forward controller.",
        )
