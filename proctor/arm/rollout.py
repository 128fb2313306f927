"""The control loop that every arm protocol shares."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from proctor.core.arm import Joints, Observation, Rig, Step
from proctor.core.clock import NS_PER_S, Clock
from proctor.core.errors import AttemptError, UnsafeActionError
from proctor.core.utils.priority import Priority, real_time_priority
from proctor.core.utils.processes import collector_paused
from proctor.robot.guard import Guard
from proctor.study.records import Verdict

MEASURED_JOINTS = "joints/measured"
_SWITCH_INTERVAL_S = 0.0002


class SuccessDetector(Protocol):
    """Watches one attempt, and says whether it succeeded. It is made after the reset, and never reused."""

    def watch(self, observation: Observation) -> bool:
        """Called once a tick. True once the attempt may end before its time limit."""

    def verdict(self) -> Verdict | None:
        """None leaves it to a person."""

    def trace(self) -> Mapping[str, NDArray[Any]]:
        """What it saw, such as the items' poses at each tick."""


class NoVerdict:
    """The base of a `SuccessDetector` that only watches, and leaves the verdict to another."""

    def verdict(self) -> Verdict | None:
        return None

    def trace(self) -> Mapping[str, NDArray[Any]]:
        return {}


class ActionSource(Protocol):
    """Where the targets come from: a policy's chunks, or a person's teleoperation."""

    @property
    def finished(self) -> bool: ...

    @property
    def cameras_needed(self) -> tuple[str, ...]: ...

    def next(self, observation: Observation, last_sent: Joints) -> Joints: ...


@runtime_checkable
class TimedActionSource(Protocol):
    """An action source that may wait for part of a tick, and so must know when the tick was due."""

    def begin_tick(self, due_ns: int) -> None: ...


@dataclass(frozen=True)
class TimeLimits:
    """How long an attempt may last."""

    attempt_s: float
    settle_s: float
    """How long to go on after a scripted policy's last action."""


@dataclass
class Rollout:
    """What happened at each tick of one attempt, and what ended it."""

    ticks: list[tuple[Joints, Joints, Joints]] = field(default_factory=list)
    """The joints as measured, requested and sent."""
    times_ns: list[tuple[int, int, int]] = field(default_factory=list)
    """When each tick was due, when it began and when its action had been sent."""
    duration_s: float = 0.0
    guard_interventions: int = 0
    ended_by: AttemptError | None = None

    def trace(self) -> dict[str, NDArray[Any]]:
        measured, requested, sent = np.array(self.ticks).swapaxes(0, 1)
        joints = {MEASURED_JOINTS: measured, "joints/requested": requested, "joints/sent": sent}
        due_ns, began_ns, sent_ns = np.array(self.times_ns).T
        return joints | {"ticks/due_ns": due_ns, "ticks/began_ns": began_ns, "ticks/sent_ns": sent_ns}


def roll_out(
    rig: Rig,
    source: ActionSource,
    detector: SuccessDetector,
    limits: TimeLimits,
    record: Callable[[Step], None] | None,
) -> Rollout:
    """Run one attempt on a rig just reset. A fault, a stop or an unsafe action ends it."""
    rollout, fps, all_cameras = Rollout(), rig.spec.fps, tuple(rig.spec.cameras)
    guard = Guard(rig.spec, rig.observe(()).joints)
    started_ns = rig.clock.now_ns()
    ticks_to_settle = round(limits.settle_s * fps)
    timed = source if isinstance(source, TimedActionSource) else None
    try:
        for scheduled_ns in _ticks(rig.clock, fps, limits.attempt_s):
            began_ns = rig.clock.now_ns()
            if timed:
                timed.begin_tick(scheduled_ns)
            observation = rig.observe(all_cameras if record else source.cameras_needed)
            over = detector.watch(observation)
            requested = source.next(observation, guard.last_sent)
            try:
                rig.send(guard.admit(requested))
            except UnsafeActionError as unsafe:
                rollout.ended_by = unsafe
            times_ns = (scheduled_ns, began_ns, rig.clock.now_ns())
            if record:
                record(Step(scheduled_ns, observation, requested, guard.last_sent))
            rollout.ticks.append((observation.joints, requested, guard.last_sent))
            rollout.times_ns.append(times_ns)
            ticks_to_settle -= source.finished
            if over or rollout.ended_by or ticks_to_settle < 0:
                break
    except AttemptError as error:
        rollout.ended_by = rollout.ended_by or error
    rollout.duration_s = (rig.clock.now_ns() - started_ns) / NS_PER_S + 1 / fps
    rollout.guard_interventions = guard.interventions
    return rollout


@contextmanager
def on_time(rig: Rig) -> Iterator[None]:
    """Around a rollout on the wall clock, keeps Python and other programs from delaying the loop.

    With torch loaded a full garbage collection takes several ticks, and a thread may keep the GIL for 5 ms.
    """
    interval_s = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    # The twin draws its pictures on this thread, and would take a whole core from everything else.
    priority = nullcontext() if rig.spec.has_truth else real_time_priority(Priority.CONTROL_LOOP)
    try:
        with collector_paused(), priority:
            yield
    finally:
        sys.setswitchinterval(interval_s)


def _ticks(clock: Clock, fps: int, duration_s: float) -> Iterator[int]:
    """Waits for each tick. A loop that falls behind skips some, since a burst would beat the speed limit."""
    started_ns, tick = clock.now_ns(), 0
    while tick < max(1, round(duration_s * fps)):
        scheduled_ns = started_ns + tick * NS_PER_S // fps
        clock.sleep_until(scheduled_ns)
        yield scheduled_ns
        tick = max(tick + 1, (clock.now_ns() - started_ns) * fps // NS_PER_S)
