"""`rig=so101`: an arm and its cameras, driven from this process."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from typing import Any

from proctor.core import registry
from proctor.core.arm import Joints, JointSpec, Observation
from proctor.core.clock import NS_PER_S
from proctor.core.errors import ProctorError
from proctor.core.utils.signals import uninterrupted
from proctor.core.values import parse
from proctor.robot.alignment import Aligner, Sample
from proctor.robot.devices import Arm, Camera
from proctor.robot.live import LiveRig, LiveSettings

_ALIGNED_WITHIN_NS = NS_PER_S // 10


class DirectSettings(LiveSettings):
    """The settings of a rig whose arm and cameras are opened in this process."""

    arm: dict[str, Any]
    leader: dict[str, Any] = {}
    cameras: dict[str, dict[str, Any]]


class DirectHardware:
    """The `Hardware` of an arm and cameras that are opened in this process.

    No signal interrupts a call to the arm. Half a packet would leave its bus unable to hold or park it.
    """

    def __init__(self, arm: Arm, cameras: Mapping[str, Camera], fps: int) -> None:
        self._arm, self._cameras = arm, cameras
        self._aligner = Aligner(NS_PER_S // fps, _ALIGNED_WITHIN_NS)

    @property
    def joints(self) -> tuple[JointSpec, ...]:
        return self._arm.joints

    def observe(self, cameras: Collection[str]) -> Observation:
        """The joints are read now, so only the cameras are aligned."""
        with uninterrupted():
            reading = self._arm.read()
        frames = {
            name: [
                Sample(frame, frame.captured_ns, frame.captured_ns) for frame in self._cameras[name].recent()
            ]
            for name in cameras
        }
        state = Sample(reading.joints, reading.captured_ns, reading.captured_ns)
        return self._aligner.align([state], frames, reading.captured_ns)

    def write(self, targets: Joints) -> None:
        with uninterrupted():
            self._arm.write(targets)

    def recover(self) -> None:
        with uninterrupted():
            self._arm.recover()

    def describe(self) -> dict[str, Any]:
        return {
            "arm": self._arm.describe(),
            "cameras": {name: c.describe() for name, c in self._cameras.items()},
        }

    def close(self, *, release: bool) -> None:
        with ExitStack() as stack:
            for camera in self._cameras.values():
                stack.callback(camera.close)
            self._arm.close(release=release)


def notes_on_unused_cameras(settings: Mapping[str, Any]) -> list[str]:
    """A note for each camera in `rig.cameras` that the spec lacks, unless the spec has dropped it."""
    if "arm" not in settings:
        return []
    # Every rig locates the twin's two cameras, and a lab drops one from the spec alone.
    known = {*settings["spec"]["cameras"], *registry.defaults("rig", "twin")["spec"]["cameras"]}
    return [
        f"Camera {name!r} is under rig.cameras but not under rig.spec.cameras, so it is neither recorded nor "
        f"shown to a policy. To use it, add `{name}: {{width: 640, height: 480}}` there, in a new study."
        for name in settings.get("cameras") or ()
        if name not in known
    ]


def open_rig(settings: Mapping[str, Any]) -> LiveRig:
    from proctor.robot.arms.config import ARM
    from proctor.robot.arms.driver import Driver
    from proctor.robot.arms.follower import Follower
    from proctor.robot.cameras import open_camera

    rig = parse(DirectSettings, settings, "rig")
    if missing := [name for name in rig.spec.cameras if name not in rig.cameras]:
        raise ProctorError(f"Nothing says where camera {missing[0]!r} is. Add it under rig.cameras.")
    # The arm comes last, so that a missing camera never leaves it under torque.
    with ExitStack() as opened:
        cameras = {}
        for name, camera in rig.spec.cameras.items():
            cameras[name] = open_camera(name, rig.cameras[name], camera, rig.spec.fps)
            opened.callback(cameras[name].close)
        driver = Driver(ARM, rig.arm, rig.spec)
        with uninterrupted():  # Connecting turns the torque on.
            arm = Follower(driver)
            live = LiveRig(rig, DirectHardware(arm, cameras, rig.spec.fps), found_limp=arm.found_limp)
            opened.pop_all()
            opened.callback(live.close_unmoved)
        opened.pop_all()
    return live
