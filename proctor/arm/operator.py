"""The person at the rig, at a page or behind a Python object, and the arm that they supervise."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, Literal, Protocol, runtime_checkable

from numpy.typing import NDArray

from proctor.arm.paced_twin import PacedTwin
from proctor.core.arm import Frame, Observation
from proctor.core.errors import AttemptError, StoppedError
from proctor.core.utils.signals import uninterrupted
from proctor.engine.protocol import Judge
from proctor.robot.interlock import Interlock, Movement
from proctor.robot.live import LiveRig
from proctor.study.records import OperatorDecision, Trial


@dataclass(frozen=True)
class Controls:
    """What an `Operator` can do to a moving arm. Both may be called from any thread."""

    stop: Callable[[], None]
    """Hold the arm where it is, and end the run."""
    end: Callable[[], None] | None = None
    """End the rollout early. None while the arm is only homing or parking."""


@runtime_checkable
class Operator(Protocol):
    """A person at a live rig whom your own program talks to, in place of Proctor's page."""

    def set_up(self, trial: Trial) -> None:
        """Return once the scene stands and hands are clear."""

    def watching(self, controls: Controls) -> AbstractContextManager[None]:
        """The arm may move for as long as this lasts."""


class EarlyEnd:
    """A success detector that detects nothing, for attempts that only a person can end early and judge."""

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


class SupervisedArm:
    """An arm in front of a person at a page. Each of its movements passes the interlock, and is shown."""

    def __init__(
        self, rig: LiveRig | PacedTwin, interlock: Interlock, on_movement: Callable[[Movement], None]
    ) -> None:
        self.rig, self._interlock, self._on_movement = rig, interlock, on_movement
        interlock.attach(rig)

    @contextmanager
    def moving(self, movement: Movement, end: Callable[[], None] | None = None) -> Iterator[None]:
        with self._interlock.moving(movement, end):
            self._on_movement(movement)
            yield

    def may_home_unasked(self) -> bool:
        return self._interlock.may_home_unasked(at_home=self.rig.at_home)

    def check_health(self) -> str:
        """What is wrong with the rig, if anything. Call it often while waiting: it refreshes the cameras."""
        return self.rig.check_health()

    def raise_if_stopped(self) -> None:
        if self._interlock.stopped:
            raise StoppedError("The arm was stopped.")

    def open_gripper(self) -> str:
        """Returns what went wrong, if anything did."""
        return self._move_gripper("opening", LiveRig.open_gripper)

    def get_ready(self) -> str:
        """Bring the gripper home, once the person has said to start. Returns why the attempt cannot."""
        problem = (
            self.check_health() or self._move_gripper("starting", LiveRig.home_gripper) or self.check_health()
        )
        return problem and f"It did not start. {problem}"

    def close(self) -> None:
        """Park, unless the interlock holds the arm."""
        try:
            with uninterrupted(), self.moving("parking"):
                self.rig.close()
        finally:
            self._interlock.attach(None)

    def _move_gripper(self, movement: Movement, move: Callable[[LiveRig], None]) -> str:
        if not isinstance(self.rig, LiveRig):
            return ""  # Each reset puts the twin's at home.
        try:
            with self.moving(movement):
                move(self.rig)
        except AttemptError as error:
            return str(error)
        return ""


class OperatorInterrupt(Exception):  # noqa: N818 - it is the person's choice, and no error
    """What a person chose instead of answering. Any question put to a page may raise one."""


class Undo(OperatorInterrupt):
    """Take back `SessionStatus.last_decision`."""


class Leave(OperatorInterrupt):
    """End this run. It can be resumed."""


class SkipScene(OperatorInterrupt):
    """Skip a scene that cannot be built. Its one argument is the reason."""


@dataclass(frozen=True)
class SessionStatus:
    """How far a study has come. It is safe to show to a blind operator."""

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
    may_stop_early: bool = False
    """If so, `remaining` and `left_s` are upper bounds."""
    last_try: bool = False
    """Whether a void of `attempt` would leave its trial without a retry."""


@runtime_checkable
class ShowsLoading(Protocol):
    """A page that says what the person is waiting for before the first attempt."""

    def show_loading(self, words: str, done: int = 0, total: int = 0) -> None:
        """`words` must not name a policy."""


@runtime_checkable
class OperatorUI(Judge, Protocol):
    """The page of a trial session, at which one person is both the operator and the judge."""

    @property
    def interlock(self) -> Interlock: ...

    def sign_in(self) -> str:
        """The name of whoever is there now. Only the first call waits for it."""

    def show_status(self, status: SessionStatus) -> None:
        """Comes before each question."""

    def confirm_homing(self, arm: SupervisedArm, trouble: str) -> None:
        """Return once the person has said that the arm may go home."""

    def set_up_scene(self, trial: Trial, arm: SupervisedArm) -> dict[str, float]:
        """Return, with what was measured of the reset, once the scene stands and the gripper is at home.

        Raises `StoppedError` if the person presses stop instead.
        """

    def show_activity(self, activity: Movement | Literal["saving"]) -> None: ...

    def show_frames(self, frames: Mapping[str, Frame], elapsed_s: float | None = None) -> None:
        """Called from the control loop, so it must not wait."""

    def finish(self) -> None:
        """Nothing is left for this run. Return once the person has nothing to undo."""
