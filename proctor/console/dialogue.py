"""One step of the session at a time: the loop shows it, and waits for the page's answer."""

import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Annotated, Any

from pydantic import StringConstraints, ValidationError

from proctor.arm.operator import Leave, Undo
from proctor.console.channel import Channel, Command
from proctor.console.interlock import Interlock
from proctor.core.values import Frozen

_GLANCE_S = 0.1


class PageAnswer(Frozen, extra="ignore"):
    do: str
    text: Annotated[str, StringConstraints(strip_whitespace=True)] = ""
    """A name, a reason or a note."""
    mode: str = ""
    unsure: bool = False


class Dialogue:
    def __init__(self, silence_s: float) -> None:
        self.interlock = Interlock()
        self.channel = Channel(self._hear, self.interlock.lose_the_page, silence_s)
        self.phase = ""
        self.heading: dict[str, Any] = {}
        """What every step shows."""
        self._commands: SimpleQueue[Command] = SimpleQueue()
        # Keeps a new step from overwriting the news of a stop.
        self._telling = threading.Lock()

    def show(self, phase: str, **details: Any) -> None:
        with self._telling:
            self.phase = phase
            self.channel.begin(self.heading | details | {"phase": phase, "stopped": self.interlock.stopped})

    def ask(
        self, phase: str, accepted: Collection[str], while_waiting: Callable[[], None] | None, **details: Any
    ) -> PageAnswer:
        """Raises `Undo` or `Leave` if the person chooses that instead."""
        self.show(phase, **details)
        with suppress(Empty):
            while True:
                self._commands.get_nowait()  # The second press of the last step's key.
        while True:
            if while_waiting:
                while_waiting()
            with suppress(Empty, ValidationError):
                answer = PageAnswer.model_validate(self._commands.get(timeout=_GLANCE_S))
                if answer.do == "undo" and self.heading.get("undo"):
                    raise Undo
                if answer.do == "leave" and "leave" in accepted:
                    raise Leave
                if answer.do in accepted:
                    return answer

    def _hear(self, command: Command) -> None:
        """On the server's thread, so that nothing the loop is doing can delay a stop."""
        interlock = self.interlock
        match command["do"]:
            case "stop":
                interlock.stop()
            case "end":
                interlock.end()
            case action:
                interlock.hear_a_person()
                if (self.phase, action) in (("held", "home"), ("finish", "lift")):
                    interlock.lift_the_stop()
                elif (self.phase, action) == ("held", "open"):
                    interlock.free_the_gripper()
                self._commands.put(command)
        with self._telling:
            self.channel.update(stopped=interlock.stopped)
