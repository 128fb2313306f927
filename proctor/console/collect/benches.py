"""What a person demonstrates on: the twin by keys or sticks, or a live rig by its leader arm."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, cast

import numpy as np
from pydantic import ValidationError

from proctor.arm.paced_twin import PacedTwin
from proctor.arm.protocol import open_rig
from proctor.collection.teleop import Axes, JogTeleop, LeaderTeleop
from proctor.console.channel import Command
from proctor.console.live_view import LiveView
from proctor.core.arm import Joints, Observation
from proctor.core.errors import FaultError, ProctorError
from proctor.core.tabletop import Scene
from proctor.core.values import parse
from proctor.engine.config import StudyConfig, rig_spec
from proctor.robot.devices import Leader
from proctor.robot.live import LiveRig, Safety
from proctor.robot.teleop import glide
from proctor.sim.tabletop.bodies import ItemBody
from proctor.sim.tabletop.kinematics import GRIPPER, gripper_percent
from proctor.sim.tabletop.rig import TwinRig

_OPENINGS_M = np.linspace(0, 0.1, 21)
_GRIPPER_AT_OPENINGS = [gripper_percent(opening_m) for opening_m in _OPENINGS_M]


class TeleopRig(ABC):
    """It is also the desk's `Controls`."""

    by: str
    rig: LiveRig | PacedTwin

    @abstractmethod
    def prepare(self, scene: Scene, start: Joints | None) -> None: ...

    @abstractmethod
    def steering(self) -> JogTeleop | LeaderTeleop:
        """For one episode."""

    @abstractmethod
    def from_above(self, observation: Observation) -> dict[str, Any] | None:
        """The hand and the objects, where they are known."""

    @abstractmethod
    def lose_page(self) -> None: ...

    @abstractmethod
    def steer(self, command: Command) -> None: ...

    def glance(self) -> str:
        """While the arm waits: keep the live view fresh, and say what is wrong with the rig, if anything."""
        return self.rig.glance()

    def stop(self) -> None:
        self.rig.stop()

    def resume(self) -> None:
        self.rig.resume()

    def describe(self) -> dict[str, Any]:
        return self.rig.describe()

    def close(self) -> None:
        self.rig.close()


def open_teleop_rig(config: StudyConfig, live: LiveView, attending: Callable[[], bool]) -> TeleopRig:
    if rig_spec(config).has_truth:
        return TwinTeleopRig(cast(TwinRig, open_rig(config)), live, attending)
    settings = config.rig.settings
    if "ros" not in settings and not settings.get("leader"):
        raise ProctorError(f"rig={config.rig.name} has no leader arm to demonstrate with. Add rig.leader.")
    safety = parse(Safety, settings.get("safety"), "rig.safety")
    if "ros" in settings:
        from proctor.robot.ros.rig import RosRig

        remote = cast(RosRig, open_rig(config))
        return LeaderTeleopRig(remote, remote.open_leader(), safety, live)
    from proctor.robot.arms import open_leader

    # The leader comes first, so that a missing one never leaves the follower under torque.
    with ExitStack() as opened:
        leader = open_leader(settings["leader"], rig_spec(config))
        opened.callback(leader.close)
        bench = LeaderTeleopRig(cast(LiveRig, open_rig(config)), leader, safety, live)
        opened.pop_all()
    return bench


class TwinTeleopRig(TeleopRig):
    by = "keyboard or gamepad"

    def __init__(self, twin: TwinRig, live: LiveView, attending: Callable[[], bool]) -> None:
        self.twin, self.rig = twin, PacedTwin(twin, attending)
        self._live, self._jogger = live, JogTeleop(twin)
        self._scene: Scene | None = None

    def prepare(self, scene: Scene, start: Joints | None) -> None:
        self._scene = scene
        self.rig.reset(scene)
        if start is not None:
            glide(self.twin, start)
        self._live.offer(self.rig.observe(self.rig.spec.cameras).frames)

    def steering(self) -> JogTeleop:
        self._jogger = JogTeleop(self.twin)
        return self._jogger

    def from_above(self, observation: Observation) -> dict[str, Any]:
        assert self._scene
        truth, joints = self.twin.truth(), observation.joints
        bodies = map(ItemBody.at, (placed.item for placed in self._scene.placements), truth.poses)
        x_m, y_m, z_m = truth.grip_m.round(4).tolist()
        return {
            "bowl": self._scene.table.bowl.model_dump(),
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

    def lose_page(self) -> None:
        self._jogger.push(Axes())

    def steer(self, command: Command) -> None:
        if command["do"] == "home":
            self._jogger.go_home()
        elif command["do"] == "steer":
            with suppress(ValidationError):
                self._jogger.push(Axes.model_validate(command.get("axes")))


class LeaderTeleopRig(TeleopRig):
    by = "leader arm"
    rig: LiveRig

    def __init__(self, rig: LiveRig, leader: Leader, safety: Safety, live: LiveView) -> None:
        self.rig, self._leader, self._safety = rig, leader, safety
        rig.viewer = live.offer
        rig.interrupt("Nothing moves until you say so.")

    def prepare(self, scene: Scene, start: Joints | None) -> None:
        """The person leads the arm to any start but home."""
        self.rig.reset(scene)

    def steering(self) -> LeaderTeleop:
        return LeaderTeleop(self._leader, self.rig.spec, self._safety.slow_speed_per_s)

    def glance(self) -> str:
        problem = self.rig.glance()
        try:
            self._leader.read()
        except FaultError as fault:
            return problem or str(fault)
        return problem

    def from_above(self, observation: Observation) -> None:
        return None

    def lose_page(self) -> None:
        self.rig.interrupt("The page was closed, hidden or cut off.")

    def steer(self, command: Command) -> None:
        """Only the leader arm steers."""

    def describe(self) -> dict[str, Any]:
        return self.rig.describe() | {"leader": self._leader.describe()}

    def close(self) -> None:
        """A page that was closed while the arm waited must not keep it from parking. A stop does."""
        if not self.rig.stopped:
            self.rig.resume()
        try:
            self.rig.close()
        finally:
            self._leader.close()
