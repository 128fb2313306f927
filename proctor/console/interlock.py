"""Whether the arm may move: the stop key and the page's presence, as the server's thread hears of them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from proctor.arm.operator import Controls

PAGE_LOST = "The page was closed, hidden or cut off, so the arm held."


class Interlock:
    """It remembers a stop or a loss that comes between movements, and applies it to the next."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._controls: Controls | None = None
        self._interrupt: Callable[[str], None] | None = None
        self._absent = True
        self._held_for_the_page = self._gripper_is_free = False
        self.stopped = False

    def stop(self) -> None:
        with self._lock:
            self.stopped, self._gripper_is_free = True, False
            if self._controls:
                self._controls.stop()

    def lift_the_stop(self) -> None:
        with self._lock:
            self.stopped = False

    def free_the_gripper(self) -> None:
        """The gripper may make one movement, and the rest of a stopped arm stays stopped."""
        with self._lock:
            self._gripper_is_free = True

    def end(self) -> None:
        with self._lock:
            if self._controls and self._controls.end:
                self._controls.end()
                self._interrupt = None  # It is over, and closing the page now must not void it.

    def lose_the_page(self) -> None:
        with self._lock:
            self._absent = True
            if self._interrupt:
                self._interrupt(PAGE_LOST)
                self._held_for_the_page = True

    def hear_a_person(self) -> None:
        """A page that has merely reconnected is no proof that anyone is there."""
        with self._lock:
            self._absent = self._held_for_the_page = False

    @contextmanager
    def guarding(
        self, controls: Controls, interrupt: Callable[[str], None] | None, *, only_the_gripper: bool = False
    ) -> Iterator[None]:
        """Without `interrupt`, the movement needs no page, unless a lost one is why the arm holds."""
        with self._lock:
            self._controls, self._interrupt = controls, interrupt
            exempt, self._gripper_is_free = only_the_gripper and self._gripper_is_free, False
            if (self.stopped and not exempt) or (self._held_for_the_page and interrupt is None):
                self.stop()
            elif self._absent:
                self.lose_the_page()
        try:
            yield
        finally:
            with self._lock:
                self._controls = self._interrupt = None
