"""The person at the rig, as an attempt sees them."""

import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, Protocol, runtime_checkable

from numpy.typing import NDArray

from proctor.core.arm import Frame, Observation
from proctor.engine.protocol import Judge
from proctor.study.records import OperatorDecision, Trial

type Movement = Literal["homing", "opening", "starting", "rollout", "parking"]


@dataclass(frozen=True)
class Controls:
    """Both may be called from any thread."""

    stop: Callable[[], None]
    """Hold the arm where it is, and end the run."""
    end: Callable[[], None] | None = None
    """End the rollout early. None while the arm is only homing or parking."""


@runtime_checkable
class Operator(Judge, Protocol):
    def set_up(self, trial: Trial) -> None:
        """Return once the scene stands and hands are clear."""

    def watching(self, controls: Controls) -> AbstractContextManager[None]:
        """The arm may move for as long as this lasts."""


class EarlyEnd:
    """Stands in for a referee where only a person can tell that an attempt is over."""

    def __init__(self) -> None:
        self._ended = threading.Event()

    @property
    def ended(self) -> bool:
        return self._ended.is_set()

    def end(self) -> None:
        self._ended.set()

    def watch(self, observation: Observation) -> bool:
        return self.ended

    def verdict(self) -> None:
        return None

    def trace(self) -> Mapping[str, NDArray[Any]]:
        return {}


@dataclass(frozen=True)
class WaitingArm:
    """What a person may have done to the arm between attempts. Each returns what is wrong, if anything."""

    glance: Callable[[], str]
    """To be called often while waiting, since it refreshes the cameras."""
    open_gripper: Callable[[], str]
    home_gripper: Callable[[], str]


class OperatorInterrupt(Exception):  # noqa: N818 - it is the person's choice, and no error
    """Any question put to the attendant may raise one in place of an answer."""


class Undo(OperatorInterrupt):
    """Take back `SessionStatus.last_decision`."""


class Leave(OperatorInterrupt):
    """End this run. The study can be resumed."""


class SkipScene(OperatorInterrupt):
    """Its one argument is the reason."""


@dataclass(frozen=True)
class SessionStatus:
    """Where the study stands. It is safe to show to a blind operator."""

    scored: int
    remaining: int
    left_s: float
    attempt: int | None
    """The one that awaits a verdict."""
    left_in_scene: int
    """How many attempts a skip would drop."""
    last_decision: OperatorDecision | None
    """None unless it can be undone."""
    notice: str


@runtime_checkable
class OperatorUI(Judge, Protocol):
    def sign_in(self) -> str:
        """The person's name."""

    def show_status(self, status: SessionStatus) -> None:
        """Comes before each question."""

    def clear_to_home(self, arm: WaitingArm, *, at_home: bool, trouble: str) -> None:
        """Return once the person expects the arm to move."""

    def build(self, trial: Trial, arm: WaitingArm) -> dict[str, float]:
        """Return, with what was measured of the reset, once the scene stands and the gripper is at home.

        Raises `StoppedError` if the person presses stop instead.
        """

    def attending(
        self, movement: Movement, controls: Controls, interrupt: Callable[[str], None]
    ) -> AbstractContextManager[None]:
        """The arm may move for as long as this lasts. `interrupt` holds it once nobody could stop it."""

    def see(self, frames: Mapping[str, Frame], elapsed_s: float | None = None) -> None:
        """Called from the control loop, so it must not wait."""

    def finish(self) -> None:
        """Nothing is left for this run. Return once the person has nothing to undo."""
