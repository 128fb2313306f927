"""What surrounds a rollout: on the twin a referee, and on a live rig a person and an arm's safety."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

from proctor.core.arm import Joints, Rig
from proctor.core.garbage import collector_paused
from proctor.core.priority import Priority, real_time_priority
from proctor.core.tabletop import Scene
from proctor.eval_protocols.motion import Tolerances
from proctor.eval_protocols.operator import Controls, EarlyEnd, Operator
from proctor.eval_protocols.paced import PacedTwin
from proctor.eval_protocols.referee import Referee
from proctor.eval_protocols.rollout import TimeLimits
from proctor.robot.live import LiveRig
from proctor.robot.teleop import glide
from proctor.study.records import Trial

_SWITCH_INTERVAL_S = 0.0002
_HALT = (
    "The arm was stopped, and holds its position. Make the table safe, then run the same command to resume."
)


@dataclass(frozen=True)
class ArmRules:
    """A protocol's own part in an attempt."""

    limits: TimeLimits
    scene: Callable[[Trial], Scene]
    referee: Callable[[Rig, Trial], Referee]
    insight: Callable[[Rig, Trial], object]
    unsafe_failure_mode: str
    criteria: Callable[[Trial], Sequence[str]] = lambda trial: ("The instruction was carried out.",)
    """What makes an attempt a success, in short sentences for the person who judges it."""
    tolerances: Tolerances = field(default_factory=Tolerances)
    start_pose: Callable[[Trial], Joints | None] = lambda trial: None
    """Where the twin's arm begins a demonstration. None is at home."""


class Station(Protocol):
    halt_at_a_stop: ClassVar[str]
    """Why a stop ends the run. Empty where a person can say that it is safe to go on."""
    shows_cameras: ClassVar[bool]
    """Every camera is read at each tick, even if nothing is recorded."""
    mends_faults: ClassVar[bool]
    """A person puts right what fails before a rollout, so such a fault uses up none of a trial's retries."""

    @property
    def rig(self) -> Rig:
        """The one to roll out on."""

    @property
    def rules(self) -> ArmRules: ...

    def prepare(self, trial: Trial) -> dict[str, float]:
        """Return with the arm at home and the scene in place, and with what was measured of the reset."""

    def rolling_out(self, trial: Trial) -> AbstractContextManager[Referee]: ...

    def describe(self) -> dict[str, Any]: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class TwinStation:
    rig: Rig
    rules: ArmRules

    halt_at_a_stop: ClassVar[str] = _HALT
    shows_cameras: ClassVar[bool] = False
    mends_faults: ClassVar[bool] = False

    def prepare(self, trial: Trial) -> dict[str, float]:
        self.rig.reset(self.rules.scene(trial))
        if (pose := self.rules.start_pose(trial)) is not None:
            glide(self.rig, pose)
        return {}

    @contextmanager
    def rolling_out(self, trial: Trial) -> Iterator[Referee]:
        yield self.rules.referee(self.rig, trial)

    def describe(self) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        self.rig.close()


@dataclass(frozen=True)
class LiveStation:
    rig: LiveRig
    rules: ArmRules
    operator: Operator

    halt_at_a_stop: ClassVar[str] = _HALT
    shows_cameras: ClassVar[bool] = False
    mends_faults: ClassVar[bool] = True

    def prepare(self, trial: Trial) -> dict[str, float]:
        with self.operator.watching(Controls(self.rig.stop)):
            self.rig.reset(self.rules.scene(trial))
        self.operator.set_up(trial)
        with self.operator.watching(Controls(self.rig.stop)):
            self.rig.home_gripper()
        return {}

    @contextmanager
    def rolling_out(self, trial: Trial) -> Iterator[Referee]:
        referee = EarlyEnd()
        with self.operator.watching(Controls(self.rig.stop, referee.end)), ready_then_held(self.rig):
            yield referee

    def describe(self) -> dict[str, Any]:
        return self.rig.describe()

    def close(self) -> None:
        with self.operator.watching(Controls(self.rig.stop)):
            self.rig.close()


@contextmanager
def ready_then_held(rig: LiveRig | PacedTwin) -> Iterator[None]:
    """Around a rollout on the wall clock."""
    with unpaused(rig):
        rig.confirm_ready()
        try:
            yield
        finally:
            rig.hold()


@contextmanager
def unpaused(rig: Rig) -> Iterator[None]:
    """With torch loaded a full collection takes several ticks, and a thread may keep the GIL for 5 ms."""
    interval_s = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    # The twin draws its pictures on this thread, and would take a whole core from everything else.
    priority = real_time_priority(Priority.CONTROL_LOOP) if isinstance(rig, LiveRig) else nullcontext()
    try:
        with collector_paused(), priority:
            yield
    finally:
        sys.setswitchinterval(interval_s)
