"""Between the page's thread and the arm's: one stage at a time, and the keys that end it."""

import queue
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, Protocol

from proctor.console.channel import Channel, Command

_IDLE_S = 0.1
_MOVING = ("homing", "gripper", "joining", "positioning", "recording")


class TeleopControls(Protocol):
    """Called on the page's thread, in the order in which the person acted."""

    def stop(self) -> None: ...

    def resume(self) -> None: ...

    def lose_page(self) -> None: ...

    def steer(self, command: Command) -> None: ...


class CollectController:
    def __init__(self, silence_s: float) -> None:
        self.channel = Channel(self._hear, self._lose_page, silence_s)
        self.controls: TeleopControls | None = None
        """None until the rig is open."""
        self._lock = threading.Lock()
        self._answers: queue.SimpleQueue[Command] = queue.SimpleQueue()
        self._offered: Collection[str] = ()
        self._go_resumes = self._moving = False
        self.held_for_the_page = False
        """The page was lost while the arm moved, and nobody has pressed a key since."""

    def begin(self, state: dict[str, Any], *offered: str, go_resumes: bool = False) -> None:
        """With `go_resumes`, `go` is the person's word that a stopped arm may move again."""
        with self._lock:
            self._answers, self._offered, self._go_resumes = queue.SimpleQueue(), offered, go_resumes
            self._moving = state["stage"] in _MOVING
            self.channel.begin(state)

    def close(self, state: dict[str, Any]) -> None:
        self.begin(state | {"closed": True})
        self.channel.flush()

    def poll(self) -> Command | None:
        return None if self._answers.empty() else self._answers.get()

    def wait(self, idle: Callable[[], None]) -> Command:
        while True:
            idle()
            with suppress(queue.Empty):
                return self._answers.get(timeout=_IDLE_S)

    def _hear(self, command: Command) -> None:
        action, controls = command["do"], self.controls
        with self._lock:
            if action in self._offered:
                self.held_for_the_page = False
                if controls and action == "go" and self._go_resumes:
                    controls.resume()
                self._answers.put(command)
            elif controls and action == "stop":
                controls.stop()
                self.channel.update(stopped=True)
            elif controls:
                controls.steer(command)

    def _lose_page(self) -> None:
        self.held_for_the_page |= self._moving
        if self.controls:
            self.controls.lose_page()
