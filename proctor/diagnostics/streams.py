"""Measures the rates at which frames arrive, from cameras in this process or across a ROS graph."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any

from proctor.core.arm import RigSpec
from proctor.core.errors import ProctorError
from proctor.diagnostics.arm import ArmReadout
from proctor.diagnostics.findings import Finding, Level
from proctor.robot.cameras import open_camera

if TYPE_CHECKING:
    from proctor.robot.ros.checks import StreamReport

_LEAST_SHARE_OF_RATE = 0.9
_BLACK = 16
_LONGEST_DELAY_S = 0.1
"""From a stamp to its arrival. A healthy camera takes a frame or two."""
_SLOW_CAMERA = (
    "Add light, since a long exposure lowers the rate. Give each camera a USB 3 port of its own, and close "
    "other heavy programs."
)
_BEST_EFFORT = (
    "Its QoS is the likely cause: best effort loses most large messages. Make the publisher reliable (in "
    "realsense-ros, color_qos:=SYSTEM_DEFAULT), and leave its qos in rig.ros at auto."
)
_SLOW_TOPIC = (
    "Check the publisher's own rate, and that neither end's QoS is best effort. Close other subscribers, "
    "and over a network use compressed images."
)


def check_cameras(
    where: Mapping[str, Mapping[str, Any]], spec: RigSpec, listen_s: float, if_slow: Level = "problem"
) -> Iterator[Finding]:
    """Check the cameras. They all stream at once, as in a study, since they may share a USB controller."""
    with ExitStack() as stack:
        cameras = {}
        for name, camera in spec.cameras.items():
            try:
                if name not in where:
                    raise ProctorError("Nothing says where it is. Add it under rig.cameras.")
                cameras[name] = stack.enter_context(closing(open_camera(name, where[name], camera, spec.fps)))
            except ProctorError as error:
                yield Finding(f"camera {name}", "problem", str(error))
        before, started_s = {name: c.describe()["delivered"] for name, c in cameras.items()}, time.monotonic()
        time.sleep(listen_s if cameras else 0)
        after, elapsed_s = {name: c.describe() for name, c in cameras.items()}, time.monotonic() - started_s
        frames = {name: opened.latest() for name, opened in cameras.items()}
    for name, frame in frames.items():
        subject, rate_hz = f"camera {name}", (after[name]["delivered"] - before[name]) / elapsed_s
        if fault := after[name]["fault"]:
            yield Finding(subject, "problem", f"It stopped: {fault}", "Replug it, into a port of its own.")
        else:
            yield _check_rate(subject, "It", rate_hz, spec.fps, _SLOW_CAMERA, if_slow)
        if frame is not None and frame.pixels.max() < _BLACK:
            yield Finding(subject, "warning", "Its picture is black.", "Uncover the lens, and add light.")


def check_graph(
    settings: Mapping[str, Any],
    spec: RigSpec,
    readout: ArmReadout,
    listen_s: float,
    if_slow: Level = "problem",
) -> Iterator[Finding]:
    from proctor.robot.ros.checks import measure

    report = measure(settings, listen_s)
    yield from _check_topic("arm", report.joint_states, spec.fps, if_slow)
    yield from (Finding("arm", "problem", problem) for problem in report.problems)
    yield from (Finding("arm", "warning", *warning) for warning in report.warnings)
    readout.joints, readout.calibrated = report.limits, report.calibrated
    if report.joints is not None:
        readout.pose = dict(zip(spec.joint_names, report.joints.tolist(), strict=True))
        pose = ", ".join(f"{name} {value:.1f}" for name, value in readout.pose.items())
        yield Finding("arm pose", "ok", f"By your signs and zero points, the arm is at: {pose}.")
    if report.status is not None and not report.problems:
        yield Finding("arm", "ok", "The arm node has the rig's joints and units, and reports no fault.")
    elif report.status is None and report.joints is not None:
        text = "No arm node of Proctor's is running, so the servos' health and calibration are unchecked."
        cure = "Stop the controller, and run `proctor doctor rig=so101` on the arm's computer."
        yield Finding("arm", "warning", text, cure)
    for name, topics in report.cameras.items():
        for topic in topics:
            yield from _check_topic(f"camera {name}", topic, spec.fps, if_slow)


def _check_topic(
    subject: str, stream: "StreamReport", fps: int, if_slow: Level = "problem"
) -> Iterator[Finding]:
    cure = _BEST_EFFORT if stream.publisher_qos == "best_effort" else _SLOW_TOPIC
    if stream.problem:
        yield Finding(
            subject, "problem", stream.problem, cure if stream.publisher_qos == "best_effort" else ""
        )
        return
    yield _check_rate(subject, stream.topic, stream.rate_hz, fps, cure, if_slow)
    if stream.delay_s is not None and stream.delay_s > _LONGEST_DELAY_S:
        text = (
            f"{stream.topic} arrives {stream.delay_s:.2f} s after its stamps. Either it lags, or its stamps "
            "are early. It is matched with the other streams by arrival, but its age counts from its stamps."
        )
        yield Finding(subject, "warning", text, f"{stream.skew_cure}.")


def _check_rate(subject: str, source: str, rate_hz: float, fps: int, cure: str, if_slow: Level) -> Finding:
    text = f"{source} delivers {rate_hz:.1f} a second, and the rig runs at {fps}."
    if rate_hz < _LEAST_SHARE_OF_RATE * fps:
        return Finding(subject, if_slow, text, cure)
    return Finding(subject, "ok", text)
