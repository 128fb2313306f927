"""The parts of a live rig. Times are `time.monotonic_ns()`, and joints are in the units of the rig's spec.

A device raises `ProctorError` when it cannot be opened as configured, and `FaultError` when it breaks later.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from proctor.core.arm import Frame, Joints, JointSpec, Observation
from proctor.core.values import Frozen

LONGEST_LEADER_JUMP_DEG = 3
"""A leader that is further than this outside its range gets no torque, since it would jump to the edge."""


class ServoAlarms(Frozen):
    """Counts of the servo alarms that are reported but end no attempt, since the arm was opened."""

    gripper_overloads: int = 0
    voltage_dips: int = 0
    gripper_overloaded: bool = False
    """At the latest reading."""


@dataclass(frozen=True, slots=True)
class Reading:
    """An arm's joint positions at one time, with its alarms."""

    joints: Joints
    captured_ns: int
    alarms: ServoAlarms | None = None


class Device(Protocol):
    """A part of a live rig that can describe itself."""

    def describe(self) -> dict[str, Any]:
        """What is stored with every attempt, as JSON values: calibration, intrinsics, counts of misses."""


class Drive(Device, Protocol):
    """A device that takes joint targets. Opening one holds the arm where it is."""

    @property
    def joints(self) -> tuple[JointSpec, ...]:
        """The spec's joints, narrowed to what this arm's calibration allows."""

    def write(self, targets: Joints) -> None: ...

    def recover(self) -> None:
        """Between attempts: reconnect what was lost, without moving or releasing the arm."""

    def close(self, *, release: bool) -> None:
        """Without `release`, the arm keeps its torque and its position."""


class Arm(Drive, Protocol):
    """A follower arm: a `Drive` whose joints can be read."""

    def read(self) -> Reading:
        """Raises `UnsafeActionError` when any servo but a gripper's reports an overload."""


class Leader(Device, Protocol):
    """A leader arm, which a person moves to teleoperate the follower."""

    def read(self) -> Reading: ...

    def close(self) -> None: ...


@runtime_checkable
class MotorisedLeader(Leader, Protocol):
    """A leader arm whose own motors can move it. It is limp until `hold`, and again after `release`."""

    @property
    def limits(self) -> list[tuple[float, float]]:
        """Each joint's calibrated range, to which its servo clamps any target."""

    def overtravel_deg(self) -> float:
        """The furthest that any joint is outside that range, which its reading may not show."""

    def hold(self) -> None:
        """Stay where it is now, under torque."""

    def write(self, targets: Joints) -> None: ...

    def release(self) -> None: ...


class Camera(Device, Protocol):
    """A live camera. It captures on its own thread, and reconnects by itself after a replug."""

    def recent(self) -> Sequence[Frame]:
        """The last few frames, oldest first. A frozen camera keeps them, and the rig finds them stale."""

    def close(self) -> None: ...


class Hardware(Drive, Protocol):
    """An arm with its cameras, in this process or across a ROS graph."""

    def observe(self, cameras: Collection[str]) -> Observation:
        """Never waits for a frame. Raises `StoppedError` if the arm was stopped from elsewhere."""
