"""The control loop that every arm protocol shares."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from proctor.core.arm import Joints, Observation, Rig, Step
from proctor.core.clock import NS_PER_S, Clock
from proctor.core.errors import FaultError, StoppedError, UnsafeActionError
from proctor.robot.guard import Guard
from proctor.study.records import Verdict

MEASURED_JOINTS = "joints/measured"


class SuccessDetector(Protocol):
    """Follows one attempt. Made after the rig's reset, and never reused."""

    def watch(self, observation: Observation) -> bool:
        """Called once a tick. True once the attempt may end before its time limit."""

    def verdict(self) -> Verdict | None:
        """None leaves it to a person."""

    def trace(self) -> Mapping[str, NDArray[Any]]:
        """What it saw, such as the items' poses at each tick."""


class ActionSource(Protocol):
    """Where the targets come from: a policy's playback, or a person's steering."""

    @property
    def finished(self) -> bool: ...

    @property
    def cameras_needed(self) -> tuple[str, ...]: ...

    def next(self, observation: Observation, last_sent: Joints) -> Joints: ...


@runtime_checkable
class TimedActionSource(Protocol):
    """A pilot that may wait for part of a tick, and so must know when the tick was due."""

    def begin_tick(self, due_ns: int) -> None: ...


@dataclass(frozen=True)
class TimeLimits:
    attempt_s: float
    settle_s: float
    """How long to go on after a scripted policy's last action."""


@dataclass
class Rollout:
    ticks: list[tuple[Joints, Joints, Joints]] = field(default_factory=list)
    """The joints as measured, requested and sent."""
    times_ns: list[tuple[int, int, int]] = field(default_factory=list)
    """When each tick was due, when it began and when its action had been sent."""
    duration_s: float = 0.0
    guard_interventions: int = 0
    ended_by: FaultError | StoppedError | UnsafeActionError | None = None

    def trace(self) -> dict[str, NDArray[Any]]:
        measured, requested, sent = np.array(self.ticks).swapaxes(0, 1)
        joints = {MEASURED_JOINTS: measured, "joints/requested": requested, "joints/sent": sent}
        due_ns, began_ns, sent_ns = np.array(self.times_ns).T
        return joints | {"ticks/due_ns": due_ns, "ticks/began_ns": began_ns, "ticks/sent_ns": sent_ns}


def roll_out(
    rig: Rig,
    playback: ActionSource,
    referee: SuccessDetector,
    limits: TimeLimits,
    record: Callable[[Step], None] | None,
) -> Rollout:
    """Run one attempt on a rig just reset. A fault, a stop or an unsafe action ends it."""
    rollout, fps, all_cameras = Rollout(), rig.spec.fps, tuple(rig.spec.cameras)
    guard = Guard(rig.spec, rig.observe(()).joints)
    started_ns = rig.clock.now_ns()
    ticks_to_settle = round(limits.settle_s * fps)
    timed = playback if isinstance(playback, TimedActionSource) else None
    try:
        for scheduled_ns in _ticks(rig.clock, fps, limits.attempt_s):
            began_ns = rig.clock.now_ns()
            if timed:
                timed.begin_tick(scheduled_ns)
            observation = rig.observe(all_cameras if record else playback.cameras_needed)
            over = referee.watch(observation)
            requested = playback.next(observation, guard.last_sent)
            try:
                rig.send(guard.admit(requested))
            except UnsafeActionError as unsafe:
                rollout.ended_by = unsafe
            times_ns = (scheduled_ns, began_ns, rig.clock.now_ns())
            if record:
                record(Step(scheduled_ns, observation, requested, guard.last_sent))
            rollout.ticks.append((observation.joints, requested, guard.last_sent))
            rollout.times_ns.append(times_ns)
            ticks_to_settle -= playback.finished
            if over or rollout.ended_by or ticks_to_settle < 0:
                break
    except (FaultError, StoppedError, UnsafeActionError) as error:
        rollout.ended_by = rollout.ended_by or error
    rollout.duration_s = (rig.clock.now_ns() - started_ns) / NS_PER_S + 1 / fps
    rollout.guard_interventions = guard.interventions
    return rollout


def _ticks(clock: Clock, fps: int, duration_s: float) -> Iterator[int]:
    """Waits for each tick. A loop that falls behind skips some, since a burst would beat the speed limit."""
    started_ns, tick = clock.now_ns(), 0
    while tick < max(1, round(duration_s * fps)):
        scheduled_ns = started_ns + tick * NS_PER_S // fps
        clock.sleep_until(scheduled_ns)
        yield scheduled_ns
        tick = max(tick + 1, (clock.now_ns() - started_ns) * fps // NS_PER_S)
