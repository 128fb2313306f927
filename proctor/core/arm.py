"""What a rig, a policy and a recorder pass to one another."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat, PositiveInt

from proctor.core.clock import Clock
from proctor.core.tabletop import Scene
from proctor.core.values import Frozen, Removable

type Joints = NDArray[np.float32]
"""One value per joint, in the order and units of the rig's spec."""

Unit = Literal["degrees", "percent", "normalised", "radians"]
"""`percent` is LeRobot's 0..100 gripper; `normalised` is its -100..100 over the calibrated range."""


class JointSpec(Frozen):
    """One joint's name, unit, limits and home position."""

    name: str
    unit: Unit
    low: float
    high: float
    home: float | None
    """Where attempts start. None on a real arm, until its study or collection has chosen the pose."""
    max_speed_per_s: PositiveFloat


class CameraSpec(Frozen):
    """The size of one camera's images."""

    width: PositiveInt
    height: PositiveInt
    depth: bool = False
    """It also gives depth, aligned with the colour image."""


class RigSpec(Frozen):
    """What a rig senses and accepts. Known from its config, before it is connected."""

    robot_type: str
    simulated: bool
    live: bool = False
    """It runs on the wall clock and hides its true state, as a real rig does, even if it is simulated."""
    fps: PositiveInt
    joints: tuple[JointSpec, ...]
    cameras: Removable[CameraSpec]

    @property
    def has_truth(self) -> bool:
        """Whether its true state can be read.

        Only such a rig can judge itself, run privileged baselines or wait for a slow policy.
        """
        return self.simulated and not self.live

    @property
    def joint_names(self) -> tuple[str, ...]:
        return tuple(joint.name for joint in self.joints)

    @property
    def grippers(self) -> NDArray[np.bool_]:
        """Whether each joint is a gripper."""
        return np.array([joint.unit == "percent" or is_gripper(joint.name) for joint in self.joints])

    @property
    def home(self) -> Joints:
        """The home pose. A joint whose home is not chosen yet is put in the middle of its range."""
        return self.home_or(np.array([(joint.low + joint.high) / 2 for joint in self.joints]))

    @property
    def has_home(self) -> bool:
        return all(joint.home is not None for joint in self.joints)

    def home_or(self, pose: NDArray[np.floating]) -> Joints:
        """Each joint's own home, or its value in `pose` if it has none."""
        pairs = zip(self.joints, pose, strict=True)
        return np.array([value if joint.home is None else joint.home for joint, value in pairs], np.float32)

    def with_home(self, home: Mapping[str, float]) -> Self:
        joints = tuple(joint.model_copy(update={"home": home[joint.name]}) for joint in self.joints)
        return self.model_copy(update={"joints": joints})


@dataclass(frozen=True, slots=True)
class Frame:
    """One image from a camera, with its timestamps."""

    pixels: NDArray[np.uint8]
    """Height x width x RGB. Never written to again, so it may be queued without a copy."""
    captured_ns: int
    """On the rig's clock."""
    hardware_ns: int | None = None
    """The camera's own time, or the stamp of its ROS message."""
    depth_mm: NDArray[np.uint16] | None = None


@dataclass(frozen=True, slots=True)
class Observation:
    """The joints and camera frames at one tick."""

    joints: Joints
    captured_ns: int
    frames: Mapping[str, Frame]


@dataclass(frozen=True, slots=True)
class Step:
    """One tick of a control loop, as it is recorded."""

    scheduled_ns: int
    observation: Observation
    requested: Joints
    sent: Joints


class Rig(Protocol):
    """An arm with its cameras, real or simulated.

    It gives observations and takes joint targets. It raises `FaultError` when it breaks.
    """

    @property
    def spec(self) -> RigSpec: ...

    @property
    def clock(self) -> Clock: ...

    def reset(self, scene: Scene | None) -> None:
        """Return with the arm at home and the scene in place. None is a bare table."""

    def observe(self, cameras: Collection[str]) -> Observation:
        """The joints, and a frame from each named camera. The others are skipped, since rendering is slow."""

    def send(self, targets: Joints) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class EpisodeContext:
    """All that a policy is told at the start of an attempt."""

    instruction: str
    seed: int
    insight: object | None = None
    """The protocol's view of the simulator's true state, given to privileged baselines only."""


@dataclass(frozen=True, slots=True)
class Chunk:
    """An action chunk: the joint targets that a policy returns for one observation."""

    targets: NDArray[np.float32]
    """Steps x joints: absolute targets, one row per action."""
    last: bool = False
    """True if a scripted policy will hold the final target from now on, so the attempt need not wait."""


class ArmPolicy(Protocol):
    """A policy for an arm. It is reset before each attempt, and then maps observations to action chunks."""

    def reset(self, briefing: EpisodeContext) -> None: ...

    def act(self, observation: Observation) -> Chunk: ...


def is_so_arm(robot_type: str) -> bool:
    """Whether LeRobot's name for a robot or a teleoperator is that of an SO-100 or SO-101, or of a pair."""
    return re.match(r"(bi_)?so(\d|_)", robot_type) is not None


def is_gripper(joint: str) -> bool:
    """On a rig with two arms too, as in `left_gripper.pos`."""
    return "gripper" in joint.casefold()
