"""The dialogue between the control loop and a page that moves an arm, for trials and for collecting."""

import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Annotated, Any

from pydantic import StringConstraints, ValidationError

from proctor.arm.home import HomeQuestion, Pose
from proctor.arm.operator import Leave, SupervisedArm, Undo
from proctor.console.channel import Channel, Command
from proctor.console.live_view import LiveView
from proctor.core.values import Frozen
from proctor.robot.interlock import Interlock

_POLL_S = 0.1


class PageAnswer(Frozen, extra="ignore"):
    """A key that the person pressed, with whatever the page sent beside it."""

    do: str
    text: Annotated[str, StringConstraints(strip_whitespace=True)] = ""
    """A name, a reason or a note."""
    mode: str = ""
    unsure: bool = False
    source: str = ""
    task: str | None = None


@dataclass(frozen=True)
class PageWords:
    """How one page's messages spell what every page has."""

    phase: str = "phase"
    go_home: str = "home"
    leave: str = "leave"


class Dialogue:
    """Shows one step at a time, waits for the answer, and tells the interlock what the person does."""

    def __init__(self, silence_s: float, words: PageWords) -> None:
        self.interlock, self.live = Interlock(), LiveView()
        self.channel = Channel(self._hear, self.interlock.lose_page, silence_s)
        self.phase = ""
        self.heading: dict[str, Any] = {}
        """What every step shows."""
        self.on_input: Callable[[Command], None] = lambda command: None
        """Is given, on the server's thread, each command that answers nothing, such as steering."""
        self._words = words
        self._answers: SimpleQueue[PageAnswer] = SimpleQueue()
        self._step, self._lifts_stop = 0, ""
        self._accepted: Collection[str] = ()
        # Keeps a key for one step from reaching the next, and a new step from hiding the news of a stop.
        self._lock = threading.Lock()

    def show(
        self, phase: str, accepted: Collection[str] = (), *, lifts_stop: str = "", **details: Any
    ) -> None:
        """Begin a step. The key `lifts_stop` is the person's word that a stopped arm may move again."""
        with self._lock:
            self.phase, self._accepted, self._lifts_stop = phase, accepted, lifts_stop
            self._answers = SimpleQueue()  # Drops the second press of the last step's key.
            state = self.heading | details | {self._words.phase: phase, "stopped": self.interlock.stopped}
            self._step = self.channel.begin(state)

    def poll(self) -> PageAnswer | None:
        """The answer to this step, if one has come. It does not wait."""
        return None if self._answers.empty() else self._answers.get()

    def ask(
        self,
        phase: str,
        accepted: Collection[str],
        check_health: Callable[[], str] | None = None,
        *,
        may_leave: bool = True,
        **details: Any,
    ) -> PageAnswer:
        """Show a step and wait for its answer. Raises `Undo` or `Leave` if the person chooses that instead.

        `check_health` is called meanwhile, and the page shows what it finds wrong with the rig.
        """
        interrupts: dict[str, type[Exception]] = {"undo": Undo} if self.heading.get("undo") else {}
        interrupts |= {self._words.leave: Leave} if may_leave else {}
        self.show(phase, [*accepted, *interrupts], **details)
        shown = None
        while True:
            if check_health and (problem := check_health()) != shown:
                self.channel.update(problem=(shown := problem))
            with suppress(Empty):
                answer = self._answers.get(timeout=_POLL_S)
                if answer.do in interrupts:
                    raise interrupts[answer.do]
                return answer

    def ask_home(self, question: HomeQuestion, **details: Any) -> PageAnswer:
        """Show the poses that could be home. Raises `Leave` if the person would rather pose the arm first."""
        rig = question.rig
        rig.viewer = self.live.offer
        joints = [joint.model_dump(include={"name", "unit"}) for joint in rig.spec.joints]
        options = [vars(option) for option in question.options]
        try:
            return self.ask(
                "choose_home", ["choose"], rig.check_health, joints=joints, options=options, **details
            )
        except Leave:
            self.interlock.lift_stop()  # The arm is left as it was found, not holding.
            raise

    def choose_home(self, question: HomeQuestion) -> Pose:
        poses, source = {str(option.source): option.pose for option in question.options}, ""
        while source not in poses:
            source = self.ask_home(question).source
        self.show("loading")
        return poses[source]

    def confirm_homing(self, arm: SupervisedArm, check_health: Callable[[], str], **details: Any) -> None:
        """Show that the arm holds, until the person sends it home. They may open its gripper meanwhile."""
        go_home, refusal = self._words.go_home, ""
        while (
            self.ask(
                "held", [go_home, "open"], check_health, lifts_stop=go_home, refusal=refusal, **details
            ).do
            != go_home
        ):
            refusal = arm.open_gripper()

    def close(self, **details: Any) -> None:
        self.show("closed", closed=True, **details)
        self.channel.flush()

    def _hear(self, command: Command) -> None:
        """On the server's thread, so that nothing the loop is doing can delay a stop."""
        with self._lock:
            if command["do"] == "stop":
                self.interlock.stop()
            elif command["do"] == "end":
                self.interlock.end_rollout()
            elif command["do"] not in (*self._accepted, self._lifts_stop):
                self.on_input(command)
                return
            elif command["step"] == self._step:
                with suppress(ValidationError):
                    self._take(PageAnswer.model_validate(command))
            self.channel.update(stopped=self.interlock.stopped)

    def _take(self, answer: PageAnswer) -> None:
        self.interlock.hear_person()
        if answer.do == self._lifts_stop:
            self.interlock.lift_stop()
        elif answer.do == "open":
            self.interlock.allow_opening()
        if answer.do in self._accepted:
            self._answers.put(answer)
