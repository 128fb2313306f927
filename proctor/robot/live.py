"""A rig on the wall clock: homing, the gripper, the start pose, stale observations, the stop and parking."""

import logging
import math
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat, model_validator

from proctor.core.arm import Frame, Joints, Observation, RigSpec
from proctor.core.clock import NS_PER_S, Clock, WallClock
from proctor.core.errors import (
    AttemptError,
    FaultError,
    ProctorError,
    StoppedError,
    UnsafeActionError,
    unknown,
)
from proctor.core.tabletop import Scene
from proctor.core.utils import signals
from proctor.core.values import Frozen, Removable
from proctor.robot.devices import Hardware, ServoAlarms
from proctor.robot.guard import Guard

LEFT_HOLDING = "The arm was stopped, so it keeps its torque. Support it before you switch it off."
_NOT_PARKED = "The arm did not park, so it keeps its torque. Support it before you switch it off."

_AT_REST = 0.2
"""Per tick: two counts of a servo, in degrees."""
_ARRIVED = 1.0
_SETTLING_S = 0.25
"""How long a joint must rest if it is further off than `_ARRIVED`, since it may not have started yet."""
_NEARLY_PARKED = 15
_TICKS_PER_VIEW = 3
_DEAD_GRIPPER_CURE = "Support the arm, and switch its power off and on."
_BLOCKED_GRIPPER = (
    "The gripper cannot reach its start position. Take out whatever is in its jaws. "
    f"If they are empty, its servo has stopped. {_DEAD_GRIPPER_CURE}"
)


class Safety(Frozen):
    """A live rig's safety settings, `rig.safety`. Positions and speeds are in each joint's own unit."""

    max_joint_age_s: PositiveFloat
    max_frame_age_s: PositiveFloat
    ready_timeout_s: PositiveFloat
    """How long to wait, before an attempt, for lost devices and fresh frames."""
    slow_speed_per_s: PositiveFloat
    """For homing, parking and joining a leader arm."""
    pose_tolerance: PositiveFloat
    park: Removable[float]
    """Where the arm can rest without torque. Joints left out go home, but a gripper stays as it is."""


class LiveSettings(Frozen):
    """The settings that every live rig has. Parse them before opening any hardware."""

    spec: RigSpec
    safety: Safety

    @model_validator(mode="after")
    def _parks_its_own_joints(self) -> Self:
        for joint in self.safety.park:
            if joint not in self.spec.joint_names:
                raise unknown("joint in rig.safety.park", joint, self.spec.joint_names)
        return self


class _NotInPositionError(FaultError):
    """A slow move did not arrive, or the arm is not where an attempt starts."""


class LiveRig:
    """A real arm and its cameras, with the safety rules that every such rig shares.

    Homing and parking leave the gripper as it is, so they neither squeeze nor drop what it holds.
    """

    def __init__(
        self,
        settings: LiveSettings,
        hardware: Hardware,
        clock: Clock | None = None,
        *,
        found_limp: bool = False,
    ) -> None:
        self.spec = settings.spec.model_copy(update={"joints": hardware.joints})
        self.clock = clock or WallClock()
        self._hardware, self._safety = hardware, settings.safety
        self._found_limp = found_limp
        self._grippers = self.spec.grippers
        self._low, self._high = np.array([(j.low, j.high) for j in self.spec.joints], np.float32).T
        self._overloads_tested = 0
        self._stop = threading.Event()
        self._interruption = ""
        self._guard: Guard | None = None
        self._holding = False
        self.viewer: Callable[[Mapping[str, Frame]], None] | None = None
        """Called with the cameras' frames at each `check_health`, and while the arm moves slowly."""
        signals.wait_for(self, _NOT_PARKED)

    @property
    def stopped(self) -> bool:
        """By `stop`, or by a second signal, which `resume` does not clear."""
        return self._stop.is_set() or signals.was_repeated()

    def stop(self) -> None:
        """Stop the arm, from any thread. The next `observe`, `send` or `close` holds the arm instead."""
        self._stop.set()

    def interrupt(self, reason: str) -> None:
        """Interrupt the arm, from any thread.

        It is like a stop, but counts as a fault, and `close` may still park after `resume`.
        """
        self._interruption = reason

    def resume(self) -> None:
        """Clear a stop or an interruption. It moves nothing."""
        self._stop.clear()
        self._interruption = ""

    @property
    def at_home(self) -> bool:
        """Whether the arm is at home, ignoring its gripper. False if the arm cannot be read."""
        with suppress(AttemptError):
            return not self._out_of_position(
                self._hardware.observe(()).joints, self.spec.home, ~self._grippers
            )
        return False

    @property
    def alarms(self) -> ServoAlarms:
        """The servo alarms, from `arm.alarms` in the hardware's `describe`. All zero if it reports none."""
        arm = self.describe().get("arm")
        return ServoAlarms.model_validate(arm.get("alarms", {}) if isinstance(arm, dict) else {})

    def check_health(self) -> str:
        """Send frames to the viewer, and return what is wrong with the rig, or "".

        Call it between attempts. It works even when the arm is stopped.
        """
        try:
            self._recover()
            self._refuse_unusable(self._update_viewer())
        except AttemptError as problem:
            self._guard = None  # The arm may come back in another pose.
            return str(problem)
        return ""

    def describe(self) -> dict[str, Any]:
        return self._hardware.describe()

    def reset(self, scene: Scene | None) -> None:
        """Bring the arm home, all but its gripper. A person builds the scene."""
        self._await_devices(())
        self.move_slowly(self.spec.home, ~self._grippers)

    def open_gripper(self) -> None:
        """Open the gripper. Call it only when a person has asked, since it drops what the gripper holds."""
        self._await_devices(())
        self._move_gripper(self._high, f"The gripper does not open. {_DEAD_GRIPPER_CURE}")

    def home_gripper(self) -> None:
        """Move the gripper home, once a person has said to start.

        Raises `FaultError` if it holds something, or no longer works.
        """
        here, home = self._await_devices(()).joints, self.spec.home
        tolerance = self._safety.pose_tolerance
        # Far enough that a gripper which does not follow is out of tolerance.
        step = 2 * tolerance
        # It closes a little first, where going home would drop an object or never touch it.
        if ((self._low + tolerance < here) & (here <= home + tolerance))[self._grippers].any():
            self._move_gripper(np.maximum(here - step, self._low), _BLOCKED_GRIPPER)
        self._move_gripper(home, _BLOCKED_GRIPPER)
        if (overloads := self.alarms.gripper_overloads) != self._overloads_tested:
            dead = f"The gripper has not moved since its overload. {_DEAD_GRIPPER_CURE}"
            self._move_gripper(np.where(home + step <= self._high, home + step, home - step), dead)
            self._move_gripper(home, dead)
            self._overloads_tested = overloads
        if self.alarms.gripper_overloaded:
            raise FaultError(f"The gripper still reports an overload. {_DEAD_GRIPPER_CURE}")

    def confirm_ready(self) -> None:
        """Check, just before an attempt, that every camera is delivering and the arm is at its start pose."""
        joints = self._await_devices(self.spec.cameras).joints
        self._confirm_pose(joints, self.spec.home, np.ones_like(self._grippers))

    def observe(self, cameras: Collection[str]) -> Observation:
        self._raise_if_stopped()
        try:
            observation = self._hardware.observe(cameras)
        except StoppedError:
            self.stop()
            raise
        self._refuse_unusable(observation)
        self._guard = self._guard or Guard(self.spec, observation.joints)
        return observation

    def send(self, targets: Joints) -> None:
        """Send targets to the arm. They pass through a guard, whoever sends them."""
        self._raise_if_stopped()
        guard = self._guard or Guard(self.spec, self.observe(()).joints)
        self._guard, self._holding = guard, False
        self._hardware.write(guard.admit(targets))

    def hold(self) -> None:
        """Stay where the arm is now, not where it was heading, so that no servo pushes on. Never raises."""
        if self._holding:
            return  # Each new hold would let a loaded joint sag a little further.
        # An arm that cannot be read or reached keeps its last target, and its next move starts afresh.
        self._guard = None
        with suppress(AttemptError):
            seen = self._hardware.observe(())
            self._refuse_stale("The joints' reading", seen.captured_ns, self._safety.max_joint_age_s)
            self._guard = Guard(self.spec, seen.joints)
            self._hardware.write(self._guard.admit(seen.joints))
            self._holding = True

    def ease_gripper(self, measured: Joints) -> None:
        """End a gripper's squeeze. The other joints keep their targets."""
        if self._guard:
            targets = np.where(self._grippers, measured, self._guard.last_sent)
            self._guard = Guard(self.spec, targets)
            self._hardware.write(self._guard.admit(targets))

    def move_slowly(self, pose: Joints, moving: NDArray[np.bool_] | None = None) -> None:
        """Move along a straight line in joint space, and confirm arrival.

        Only joints marked `moving` move.
        """
        start = joints = self.observe(()).joints
        moving = np.ones_like(self._grippers) if moving is None else moving
        if self._guard:
            # A joint that is to stay keeps its target, since aiming it where it has sagged to would lower it.
            sagged = abs(start - self._guard.last_sent) <= self._safety.pose_tolerance
            start = np.where(sagged & ~moving & ~self._grippers, self._guard.last_sent, start)
        pose = np.where(moving, pose, start)
        self._guard, fps = Guard(self.spec, start), self.spec.fps
        ticks = max(1, math.ceil(abs(pose - start).max() / self._safety.slow_speed_per_s * fps))
        resting_ticks = 0
        try:
            # Servos trail their targets, so they get up to two more seconds to come to rest.
            for tick in range(1, ticks + 2 * fps):
                next_tick_ns = self.clock.now_ns() + NS_PER_S // fps
                self.send(start + (pose - start) * min(1.0, tick / ticks))
                if self.viewer and tick % _TICKS_PER_VIEW == 0:
                    with suppress(FaultError):  # A lost camera must not keep the arm from parking.
                        self._update_viewer()
                self.clock.sleep_until(next_tick_ns)
                before, joints = joints, self.observe(()).joints
                at_rest = tick >= ticks and abs(joints - before).max() < _AT_REST
                resting_ticks = resting_ticks + 1 if at_rest else 0
                arrived = abs(joints - np.clip(pose, self._low, self._high))[moving].max(initial=0) < _ARRIVED
                settled = at_rest and (arrived or resting_ticks >= _SETTLING_S * fps)
                if settled and not self._out_of_position(joints, pose, moving):
                    return
            self._confirm_pose(joints, pose, moving)
        except BaseException:
            self.hold()
            raise

    def close(self) -> None:
        """Park, then release. An arm that was stopped, or that could not park, keeps its torque.

        A first signal lets it finish parking, and a second holds it.
        """
        parked = False
        with signals.uninterrupted():
            try:
                if self.stopped:
                    self.hold()
                else:
                    self._recover()
                    self._park()
                    parked = True
            except AttemptError as error:
                if not signals.was_repeated():
                    raise ProctorError(
                        f"The arm did not park, so it keeps its torque. {error} "
                        "Support it before you switch it off."
                    ) from error
            finally:
                self._close_hardware(release=parked)

    def close_unmoved(self) -> None:
        """Close an arm that was only read. It is released only if it was found limp and folded.

        In any other pose a hand may have been holding it up.
        """
        folded = False
        with suppress(AttemptError):
            joints = dict(zip(self.spec.joint_names, self._hardware.observe(()).joints, strict=True))
            offsets = [abs(joints[name] - parked) for name, parked in self._safety.park.items()]
            folded = max(offsets, default=math.inf) <= _NEARLY_PARKED
        if self._found_limp and not folded:
            logging.getLogger(__name__).warning(
                "The arm is not folded, so it keeps its torque. Support it before you switch it off."
            )
        self._close_hardware(release=self._found_limp and folded)

    def _close_hardware(self, *, release: bool) -> None:
        try:
            self._hardware.close(release=release)
        finally:
            signals.finished(self)

    def _park(self) -> None:
        park, names = self._safety.park, self.spec.joint_names
        home = self.spec.home_or(self.observe(()).joints)
        pose = np.array([park.get(name, value) for name, value in zip(names, home, strict=True)], np.float32)
        self.move_slowly(pose, ~self._grippers)

    def _move_gripper(self, pose: Joints, if_it_fails: str) -> None:
        try:
            self.move_slowly(pose, self._grippers)
        except _NotInPositionError:
            raise FaultError(if_it_fails) from None
        self.ease_gripper(self.observe(()).joints)

    def _recover(self) -> None:
        try:
            self._hardware.recover()
        except StoppedError:
            self._stop.set()  # The hardware's own stop must outlast a restart of its driver.
            raise

    def _await_devices(self, cameras: Collection[str]) -> Observation:
        deadline_ns = self.clock.now_ns() + round(self._safety.ready_timeout_s * NS_PER_S)
        while True:
            self._raise_if_stopped()
            try:
                self._recover()
                return self.observe(cameras)
            except (FaultError, UnsafeActionError):
                if self.clock.now_ns() >= deadline_ns:
                    raise
                self.clock.sleep_until(self.clock.now_ns() + NS_PER_S // 10)

    def _raise_if_stopped(self) -> None:
        if self.stopped:
            self.hold()
            raise StoppedError("The arm was stopped.")
        if self._interruption:
            self.hold()
            raise FaultError(self._interruption)

    def _update_viewer(self) -> Observation:
        observation = self._hardware.observe(self.spec.cameras)
        if self.viewer:
            self.viewer(observation.frames)
        return observation

    def _refuse_unusable(self, observation: Observation) -> None:
        self._refuse_stale("The joints' reading", observation.captured_ns, self._safety.max_joint_age_s)
        if not np.isfinite(observation.joints).all():
            raise FaultError(f"The arm reported non-finite joints: {observation.joints.tolist()}.")
        for name, frame in observation.frames.items():
            self._refuse_stale(
                f"Camera {name!r} froze: its frame", frame.captured_ns, self._safety.max_frame_age_s
            )

    def _refuse_stale(self, what: str, captured_ns: int, max_age_s: float) -> None:
        if (age_s := (self.clock.now_ns() - captured_ns) / NS_PER_S) > max_age_s:
            raise FaultError(f"{what} is {age_s:.2f} s old, and the limit is {max_age_s:g} s.")

    def _confirm_pose(self, joints: Joints, pose: Joints, checked: NDArray[np.bool_]) -> None:
        if problems := self._out_of_position(joints, pose, checked):
            raise _NotInPositionError(
                f"The arm is not in position: {'; '.join(problems)}. Something may be in its way."
            )

    def _out_of_position(self, joints: Joints, pose: Joints, checked: NDArray[np.bool_]) -> list[str]:
        return [
            f"{joint.name} is at {at:.1f}, not {wanted:.1f}"
            for joint, at, wanted, counts in zip(self.spec.joints, joints, pose, checked, strict=True)
            if counts and abs(at - np.clip(wanted, joint.low, joint.high)) > self._safety.pose_tolerance
        ]
