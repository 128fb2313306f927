"""A live rig or the twin, in front of a person who watches it through the console."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any, ClassVar

from numpy.typing import NDArray

from proctor.core.arm import Observation, Rig
from proctor.core.clock import NS_PER_S
from proctor.core.errors import FaultError, StoppedError, UnsafeActionError
from proctor.eval_protocols.attendant import Attendant, Movement, WaitingArm
from proctor.eval_protocols.operator import Controls, EarlyEnd
from proctor.eval_protocols.paced import PacedTwin
from proctor.eval_protocols.referee import Referee
from proctor.eval_protocols.stations import ArmRules, ready_then_held
from proctor.robot.live import LiveRig
from proctor.study.records import Trial


class AttendedStation:
    halt_at_a_stop: ClassVar[str] = ""
    shows_cameras: ClassVar[bool] = True
    mends_faults: ClassVar[bool] = True

    def __init__(self, rig: Rig, rules: ArmRules, attendant: Attendant) -> None:
        self._twin = None if isinstance(rig, LiveRig) else rig
        self.rig = rig if isinstance(rig, LiveRig) else PacedTwin(rig)
        self.rig.viewer = attendant.see
        # Stopping when a scripted policy has finished would tell the person which one it is.
        self.rules = replace(rules, limits=replace(rules.limits, settle_s=rules.limits.attempt_s))
        self._attendant = attendant

    def prepare(self, trial: Trial) -> dict[str, float]:
        """A stop, a lost page or a fault here belongs to no attempt, so the person simply tries again."""
        arm, trouble = self.rig, ""
        waiting = WaitingArm(
            arm.glance,
            open_gripper=lambda: self._move_gripper("opening", LiveRig.open_gripper),
            home_gripper=lambda: self._move_gripper("starting", LiveRig.home_gripper),
        )
        while True:
            self._attendant.clear_to_home(waiting, at_home=arm.at_home, trouble=trouble)
            try:
                with self._moving("homing"):
                    arm.reset(self.rules.scene(trial))
                metrics = self._attendant.build(trial, waiting)
                if arm.at_home:
                    return metrics
                trouble = "The arm is no longer at its start pose."
            except (FaultError, StoppedError, UnsafeActionError) as error:
                trouble = str(error)

    @contextmanager
    def rolling_out(self, trial: Trial) -> Iterator[Referee]:
        watcher = _Watcher(self._attendant, self.rules.referee(self._twin, trial) if self._twin else None)
        with self._moving("rollout", watcher.end), ready_then_held(self.rig):
            yield watcher

    def describe(self) -> dict[str, Any]:
        return self.rig.describe()

    def close(self) -> None:
        with self._moving("parking"):
            self.rig.close()

    def _move_gripper(self, movement: Movement, move: Callable[[LiveRig], None]) -> str:
        if not isinstance(self.rig, LiveRig):
            return ""  # Each reset puts the twin's at home.
        try:
            with self._moving(movement):
                move(self.rig)
        except (FaultError, StoppedError, UnsafeActionError) as error:
            return str(error)
        return ""

    def _moving(
        self, movement: Movement, end: Callable[[], None] | None = None
    ) -> AbstractContextManager[None]:
        """The attendant remembers a stop, and gives it again on entry until the person has lifted it."""
        self.rig.resume()
        return self._attendant.attending(movement, Controls(self.rig.stop, end), self.rig.interrupt)


class _Watcher(EarlyEnd):
    """Shows each tick to the person, who alone ends an attempt early: a referee's end is a verdict."""

    def __init__(self, attendant: Attendant, referee: Referee | None) -> None:
        super().__init__()
        self._attendant, self._referee = attendant, referee
        self._started_ns: int | None = None

    def watch(self, observation: Observation) -> bool:
        if self._referee:
            self._referee.watch(observation)
        if self._started_ns is None:
            self._started_ns = observation.captured_ns
        self._attendant.see(observation.frames, (observation.captured_ns - self._started_ns) / NS_PER_S)
        return self.ended

    def trace(self) -> Mapping[str, NDArray[Any]]:
        return self._referee.trace() if self._referee else {}
