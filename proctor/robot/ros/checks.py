"""Listening to a graph for `proctor doctor`. No command is published and no service is called."""

import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from proctor.core.arm import Joints
from proctor.core.errors import FaultError, ProctorError, StoppedError, UnsafeActionError
from proctor.robot.ros.graph import Graph
from proctor.robot.ros.remote_arm import ArmListener
from proctor.robot.ros.remote_camera import RemoteCamera
from proctor.robot.ros.settings import Qos, read_settings
from proctor.robot.ros.status import ArmStatus
from proctor.robot.ros.streams import Stream, keep_subscribed

_LONGEST_WAIT_S = 10.0


@dataclass(frozen=True)
class StreamReport:
    topic: str
    rate_hz: float
    """Of usable messages with new stamps."""
    publisher_qos: Qos | None
    """None if nothing publishes it."""
    problem: str | None
    """Why the rig would refuse it now, with the cure."""


@dataclass(frozen=True)
class GraphReport:
    joint_states: StreamReport
    cameras: dict[str, list[StreamReport]]
    """Colour, then depth if the spec asks for it."""
    joints: Joints | None
    """In the spec's units."""
    status: ArmStatus | None
    """From Proctor's own arm node. Its `arm` is the driver's description, with the calibration."""
    problems: list[str]
    """With the arm node and the controllers, each with its cure."""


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

        before, started = [stream.received for stream in streams], time.monotonic()
        time.sleep(seconds)
        elapsed_s = time.monotonic() - started
        reports = {s: _report(s, (s.received - n) / elapsed_s) for s, n in zip(streams, before, strict=True)}
        return GraphReport(
            joint_states=reports[arm.states],
            cameras={name: [reports[stream] for stream in camera] for name, camera in cameras.items()},
            joints=arm.states.newest,
            status=arm.status,
            problems=_problems(graph, arm),
        )


def _report(stream: Stream[Any], rate_hz: float) -> StreamReport:
    try:
        stream.samples()
    except FaultError as error:
        return StreamReport(stream.topic, rate_hz, stream.offered(), str(error))
    return StreamReport(stream.topic, rate_hz, stream.offered(), None)


def _problems(graph: Graph, arm: ArmListener) -> list[str]:
    problems = [
        f"No controller listens on {controller.topic}. Start it, or correct rig.ros.follower.controllers."
        for controller, _ in arm.wire.controllers
        if not graph.node.count_subscribers(controller.topic)
    ]
    try:
        arm.forgive()
        arm.check()
    except (FaultError, ProctorError, StoppedError, UnsafeActionError) as error:
        problems.append(str(error))
    return problems
