"""What a person demonstrates on: the twin by keys or sticks, or a live rig by its leader arm."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, cast

import numpy as np

from proctor.arm.paced_twin import PacedTwin
from proctor.arm.protocol import open_rig
from proctor.collection.teleop import Axes, JogTeleop, LeaderTeleop
from proctor.core.arm import Joints, Observation
from proctor.core.errors import FaultError, ProctorError
from proctor.core.tabletop import Scene
from proctor.core.values import parse
from proctor.engine.config import StudyConfig, rig_spec
from proctor.robot.devices import Leader, MotorisedLeader
from proctor.robot.live import LiveRig, Safety
from proctor.robot.teleop import LeaderMover, glide
from proctor.sim.tabletop.bodies import ItemBody
from proctor.sim.tabletop.kinematics import GRIPPER, gripper_percent
from proctor.sim.tabletop.rig import TwinRig

TWIN_SLOW_SPEED_PER_S = 40
"""The default of a live rig's `rig.safety.slow_speed_per_s`."""
_OPENINGS_M = np.linspace(0, 0.1, 21)
_GRIPPER_AT_OPENINGS = [gripper_percent(opening_m) for opening_m in _OPENINGS_M]


class TeleopRig(ABC):
    """A rig, and what a person steers it with."""

    by: str
    """What they steer with, as each take records it."""
    rig: LiveRig | PacedTwin
    slow_speed_per_s: float = TWIN_SLOW_SPEED_PER_S
    """At a hand-over."""
    pose_tolerance: float = math.inf
    leader_mover: LeaderMover | None = None
    """None unless a leader arm can be brought to the follower's pose."""

    @abstractmethod
    def prepare(self, scene: Scene | None, start: Joints | None) -> None: ...

    @abstractmethod
    def action_source(self) -> JogTeleop | LeaderTeleop:
        """For one episode."""

    def hold(self) -> None:
        """The follower, and a leader that is under torque."""
        self.rig.hold()
        if self.leader_mover:
            self.leader_mover.stop()

    def from_above(self, observation: Observation) -> dict[str, Any] | None:
        """The hand and the objects, where they are known."""
        return None

    def leader_offsets(self, pose: Joints) -> dict[str, int] | None:
        """How far each joint of the leader is from a pose, where there is a leader."""
        return None

    def check_health(self) -> str:
        """While the arm waits: keep the live view fresh, and say what is wrong with the rig, if anything."""
        return self.rig.check_health()

    def describe(self) -> dict[str, Any]:
        return self.rig.describe()


@contextmanager
def open_teleop_rig(config: StudyConfig, attended: Callable[[], bool]) -> Iterator[TeleopRig]:
    """The caller parks and closes its `rig`. The twin's time stands still while nobody has it `attended`."""
    if rig_spec(config).has_truth:
        yield TwinTeleopRig(cast(TwinRig, open_rig(config)), attended)
        return
    settings = config.rig.settings
    if "ros" not in settings and not settings.get("leader"):
        raise ProctorError(f"rig={config.rig.name} has no leader arm to demonstrate with. Add rig.leader.")
    safety = parse(Safety, settings.get("safety"), "rig.safety")
    if "ros" in settings:
        from proctor.robot.ros.rig import RosRig

        remote = cast(RosRig, open_rig(config))
        with closing(remote.open_leader()) as leader:
            yield LeaderTeleopRig(remote, leader, safety)
        return
    from proctor.robot.arms import open_leader

    # The leader comes first, so that a missing one never leaves the follower under torque.
    with closing(open_leader(settings["leader"], rig_spec(config))) as leader:
        yield LeaderTeleopRig(cast(LiveRig, open_rig(config)), leader, safety)


class _PausingTwin(PacedTwin):
    """The twin, for which a lost page costs no take: its time stands still, and the keys are let go."""

    def __init__(self, twin: TwinRig, attended: Callable[[], bool], release_keys: Callable[[], None]) -> None:
        super().__init__(twin, attended)
        self._release_keys = release_keys

    def interrupt(self, reason: str) -> None:
        self._release_keys()


class TwinTeleopRig(TeleopRig):
    """The twin, steered by keys or sticks."""

    by = "keyboard or gamepad"

    def __init__(self, twin: TwinRig, attended: Callable[[], bool]) -> None:
        self.twin, self.jog = twin, JogTeleop(twin)
        self.rig = _PausingTwin(twin, attended, lambda: self.jog.push(Axes()))
        self._scene: Scene | None = None

    def prepare(self, scene: Scene | None, start: Joints | None) -> None:
        self._scene = scene
        self.rig.reset(scene)
        if start is not None:
            glide(self.twin, start)
            if self.rig.viewer:
                self.rig.viewer(self.rig.observe(self.rig.spec.cameras).frames)

    def action_source(self) -> JogTeleop:
        self.jog = JogTeleop(self.twin)
        return self.jog

    def from_above(self, observation: Observation) -> dict[str, Any]:
        truth, joints = self.twin.truth(), observation.joints
        placements = self._scene.placements if self._scene else ()
        bodies = map(ItemBody.at, (placed.item for placed in placements), truth.poses)
        x_m, y_m, z_m = truth.grip_m.round(4).tolist()
        return {
            "bowl": self._scene and self._scene.bowl and self._scene.bowl.model_dump(),
            "hand": {
                "x_m": x_m,
                "y_m": y_m,
                "z_m": z_m,
                "heading_deg": round(math.degrees(math.atan2(y_m, x_m)) + float(joints[4]), 1),
                "opening_m": round(np.interp(joints[GRIPPER], _GRIPPER_AT_OPENINGS, _OPENINGS_M).item(), 4),
            },
            "items": [
                {
                    **{key: round(float(value), 4) for key, value in body.footprint._asdict().items()},
                    "id": body.item.id,
                    "name": body.item.name,
                    "round": body.is_round,
                    "held": index in truth.held,
                }
                for index, body in enumerate(bodies)
            ],
        }


class LeaderTeleopRig(TeleopRig):
    """A live rig, steered by its leader arm."""

    by = "leader arm"
    rig: LiveRig

    def __init__(self, rig: LiveRig, leader: Leader, safety: Safety) -> None:
        self.rig, self._leader = rig, leader
        self.slow_speed_per_s, self.pose_tolerance = safety.slow_speed_per_s, safety.pose_tolerance
        if isinstance(leader, MotorisedLeader):
            self.leader_mover = LeaderMover(leader, self.slow_speed_per_s / rig.spec.fps, self.pose_tolerance)

    def prepare(self, scene: Scene | None, start: Joints | None) -> None:
        """The person leads the arm to any start but home."""
        if self.leader_mover:
            self.leader_mover.release()
        self.rig.reset(scene)

    def action_source(self) -> LeaderTeleop:
        return LeaderTeleop(self._leader, self.rig.spec, self.slow_speed_per_s)

    def leader_offsets(self, pose: Joints) -> dict[str, int]:
        offsets = (self._leader.read().joints - pose).tolist()
        return dict(zip(self.rig.spec.joint_names, map(round, offsets), strict=True))

    def check_health(self) -> str:
        problem = self.rig.check_health()
        try:
            self._leader.read()
        except FaultError as fault:
            return problem or str(fault)
        return problem

    def describe(self) -> dict[str, Any]:
        return self.rig.describe() | {"leader": self._leader.describe()}
