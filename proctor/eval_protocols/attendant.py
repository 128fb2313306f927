"""An operator who can also skip a scene, undo, and go on after a stop: what the console's page is."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal, Protocol, runtime_checkable

from proctor.core.arm import Frame
from proctor.eval_protocols.operator import Controls, Judge
from proctor.study.records import Decision, Trial

type Movement = Literal["homing", "opening", "starting", "rollout", "parking"]


@dataclass(frozen=True)
class WaitingArm:
    """What a person may have done to the arm between attempts. Each returns what is wrong, if anything."""

    glance: Callable[[], str]
    """To be called often while waiting, since it refreshes the cameras."""
    open_gripper: Callable[[], str]
    home_gripper: Callable[[], str]


class Detour(Exception):  # noqa: N818 - it is the person's choice, and no error
    """Any question put to the attendant may raise one in place of an answer."""


class Undo(Detour):
    """Take back `Standing.last_decision`."""


class Leave(Detour):
    """End this run. The study can be resumed."""


class SkipScene(Detour):
    """Its one argument is the reason."""


@dataclass(frozen=True)
class Standing:
    """Where the study stands. It is safe to show to a blind operator."""

    scored: int
    remaining: int
    left_s: float
    attempt: int | None
    """The one that awaits a verdict."""
    left_in_scene: int
    """How many attempts a skip would drop."""
    last_decision: Decision | None
    """None unless it can be undone."""
    notice: str


@runtime_checkable
class Attendant(Judge, Protocol):
    def sign_in(self) -> str:
        """The person's name."""

    def brief(self, standing: Standing) -> None:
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

    def sign_off(self) -> None:
        """Nothing is left for this run. Return once the person has nothing to undo."""
