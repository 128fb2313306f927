"""Teleoperation: a follower that copies a leader arm, and the twin's hand steered by keys or sticks."""

import math
import threading
from typing import Annotated

import numpy as np
from pydantic import Field

from proctor.core.arm import Joints, Observation, RigSpec
from proctor.core.values import Frozen
from proctor.robot.devices import Leader
from proctor.robot.teleop import Ramp
from proctor.sim.tabletop.kinematics import GRIPPER, IkSolution, Vector, gripper_percent, reach
from proctor.sim.tabletop.rig import TwinRig

_MAX_GAP_S = 0.25

type Push = Annotated[float, Field(ge=-1, le=1)]

# Per second: metres along x, y and z, degrees of turn, and percent of the gripper's travel.
_FULL_SPEEDS = np.array([0.14, 0.14, 0.12, 90, 90])
_FIRST_SHARE, _FULL_SPEED_AFTER_S = 0.2, 0.6
_HEIGHTS_M = (0.004, 0.16)
_CLEAR_OF_THE_TABLE_M = 0.09
_WIDEST_M = 0.075
_MAX_TURN_DEG = 150
_JOINT_SPEED_PER_S = 130
_LAG_S = 0.06


class LeaderTeleop:
    """Targets that copy a leader arm. They approach it slowly at first, and after any gap in its readings."""

    finished = False

    def __init__(self, leader: Leader, spec: RigSpec, slow_speed_per_s: float) -> None:
        self._leader, self._spec, self._slow_speed_per_s = leader, spec, slow_speed_per_s
        self._ramp: Ramp | None = None
        self._target = spec.home
        self.cameras_needed = tuple(spec.cameras)

    @property
    def joined(self) -> bool:
        return self._ramp is not None and self._ramp.joined

    @property
    def home_offset(self) -> float:
        """Of the leader, once joined. The follower trails it, and may still be at home."""
        return float(abs(self._target - self._spec.home).max())

    def next(self, observation: Observation, last_sent: Joints) -> Joints:
        reading = self._leader.read()
        if self._ramp is None or self._ramp.lapsed(reading):
            self._ramp = Ramp(self._spec, last_sent, self._slow_speed_per_s, _MAX_GAP_S)
        self._target = self._ramp.towards(reading)
        return self._target


class Axes(Frozen):
    """How hard each axis is pushed, in the table's frame. `turn` is anticlockwise, and `grip` opens."""

    x: Push = 0
    y: Push = 0
    z: Push = 0
    turn: Push = 0
    grip: Push = 0


class JogTeleop:
    """Targets that jog the twin's hand through space, for one episode.

    The fingers point as nearly down as they can. A push starts gently, so a tap moves a few millimetres.
    `push` and `go_home` may be called from any thread.
    """

    finished = False

    def __init__(self, twin: TwinRig) -> None:
        self._twin, self._fps, self._home = twin, twin.spec.fps, twin.spec.home
        self.cameras_needed = tuple(twin.spec.cameras)
        self._lock = threading.Lock()
        self._held, self._tapped, self._held_s = np.zeros(5), np.zeros(5), np.zeros(5)
        self._homing = False
        self._hand: IkSolution | None = None
        """Where the hand is heading. None until it is first steered, and again once it is sent home."""

    def push(self, axes: Axes) -> None:
        with self._lock:
            self._held = np.array([axes.x, axes.y, axes.z, axes.turn, axes.grip])
            # A key that goes down and up between two ticks still counts for one.
            self._tapped = np.where(self._held, self._held, self._tapped)

    def go_home(self) -> None:
        self._homing = True

    @property
    def steered(self) -> bool:
        """Whether the next tick would move the hand."""
        with self._lock:
            return bool(self._homing or self._held.any() or self._tapped.any())

    def next(self, observation: Observation, last_sent: Joints) -> Joints:
        step = self._step()
        self._homing = self._homing and not step.any()
        if self._homing:
            goal = self._homewards(last_sent)
        else:
            if step[:4].any():
                self._hand = self._moved(step, last_sent)
            arm = self._hand.joints_deg if self._hand else last_sent[:GRIPPER]
            goal = np.array([*arm, last_sent[GRIPPER]])
        change = (goal - last_sent) * min(1, 1 / (_LAG_S * self._fps))
        change /= max(1, abs(change).max() * self._fps / _JOINT_SPEED_PER_S)
        if step[4]:
            grip = np.clip(last_sent[GRIPPER] + step[4], 0, gripper_percent(_WIDEST_M))
            change[GRIPPER] = grip - last_sent[GRIPPER]
        return (last_sent + change).astype(np.float32)

    def _step(self) -> Vector:
        with self._lock:
            pushed, self._tapped = np.where(self._held, self._held, self._tapped), np.zeros(5)
        share = np.interp(self._held_s, (0, _FULL_SPEED_AFTER_S), (_FIRST_SHARE, 1))
        self._held_s = np.where(pushed, self._held_s + 1 / self._fps, 0)
        step: Vector = pushed * share * _FULL_SPEEDS / self._fps
        return step

    def _moved(self, step: Vector, joints: Joints) -> IkSolution | None:
        """At the edge of its reach the hand slides along whichever axes it still can."""
        tip_m = self._hand.tip_m if self._hand else self._twin.truth().grip_m
        turn_deg = self._hand.heading_deg - _bearing_deg(tip_m) if self._hand else float(joints[4])
        turn_deg = float(np.clip(turn_deg + step[3], -_MAX_TURN_DEG, _MAX_TURN_DEG))
        for allowed in ((1, 1, 1), (0, 1, 1), (1, 0, 1), (1, 1, 0), (0, 0, 0)):
            there_m = tip_m + step[:3] * allowed
            there_m[2] = np.clip(there_m[2], *_HEIGHTS_M)
            if hand := reach(there_m, _bearing_deg(there_m) + turn_deg):
                return hand
        return self._hand

    def _homewards(self, joints: Joints) -> Vector:
        """Up first, so that the fingers sweep nothing along."""
        x_m, y_m, z_m = self._twin.truth().grip_m
        if self._hand and z_m < _CLEAR_OF_THE_TABLE_M:
            rise_m = np.array([x_m, y_m, z_m + 0.03])
            if above := reach(rise_m, self._hand.heading_deg):
                self._hand = above
                return np.array([*above.joints_deg, joints[GRIPPER]])
        self._hand = None
        return self._home.astype(float)


def _bearing_deg(tip_m: Vector) -> float:
    return math.degrees(math.atan2(tip_m[1], tip_m[0]))
