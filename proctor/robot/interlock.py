"""The interlock: the one place that decides whether an arm in front of a page may move, home or park."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, Protocol

PAGE_LOST = "The page was closed, hidden or cut off, so the arm held."

type Movement = Literal["homing", "opening", "starting", "rollout", "parking"]
"""`opening` and `starting` move only the gripper: wide open, and to its position at home."""


class Stoppable(Protocol):
    """An arm that another thread can hold."""

    @property
    def stopped(self) -> bool: ...

    def stop(self) -> None: ...

    def interrupt(self, reason: str) -> None: ...

    def resume(self) -> None: ...


class Interlock:
    """Holds the arm at a stop or a lost page, and keeps it held until a person says otherwise.

    The page's thread reports what the person does, and the control loop makes every movement inside `moving`.
    A stop or a loss that comes between two movements is applied to the next.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._arm: Stoppable | None = None
        self._end: Callable[[], None] | None = None
        self._absent = True
        self._stopped = self._needs_a_page = self._held_for_the_page = False
        self._gripper_may_open = self._homing_announced = False

    @property
    def stopped(self) -> bool:
        """By the page's key, or from the arm's own side: by a ROS arm node, or by a second signal."""
        arm = self._arm
        return self._stopped or (arm is not None and arm.stopped)

    def attach(self, arm: Stoppable | None) -> None:
        """Once the arm is open, and with None once it is closed. A stop reaches it even while it waits."""
        with self._lock:
            self._stopped, self._arm = self.stopped, arm
            if self._stopped:
                self.stop()

    def stop(self) -> None:
        with self._lock:
            self._stopped, self._gripper_may_open = True, False
            if self._arm:
                self._arm.stop()

    def lift_stop(self) -> None:
        """Between movements, when a person has said that the arm may move again."""
        with self._lock:
            self._stopped = False
            if self._arm:
                self._arm.resume()

    def allow_opening(self) -> None:
        """The gripper may open once, and the rest of a stopped arm stays stopped."""
        with self._lock:
            self._gripper_may_open = True

    def end_rollout(self) -> None:
        with self._lock:
            if self._end:
                self._end()
                self._needs_a_page = False  # It is over, and closing the page now must not void it.

    def lose_page(self) -> None:
        with self._lock:
            self._absent = True
            if self._arm and self._needs_a_page:
                self._arm.interrupt(PAGE_LOST)
                self._held_for_the_page = True

    def hear_person(self) -> None:
        """Someone pressed a key. A page that has merely reconnected is no proof that anyone is there."""
        with self._lock:
            self._absent = self._held_for_the_page = False

    def announce_homing(self, announced: bool = True) -> None:
        """Whether the key just pressed told the person that the arm would now go home."""
        self._homing_announced = announced

    def may_home_unasked(self, *, at_home: bool) -> bool:
        """If not, hands may be in the way, and a person must say when. An announcement counts only once."""
        with self._lock:
            announced, self._homing_announced = self._homing_announced, False
            return not self.stopped and (at_home or announced)

    @contextmanager
    def moving(self, movement: Movement, end: Callable[[], None] | None = None) -> Iterator[None]:
        """The arm may move for as long as this lasts. If it may not, its next command raises instead.

        Parking needs no page, since an arm left under torque for the night is the greater risk. But an arm
        that a lost page has held in mid-movement does not park until someone has seen why.
        """
        with self._lock:
            assert self._arm
            self._stopped = self.stopped
            self._arm.resume()
            self._end, self._needs_a_page = end, movement != "parking"
            exempt, self._gripper_may_open = movement == "opening" and self._gripper_may_open, False
            if (self.stopped and not exempt) or (self._held_for_the_page and movement == "parking"):
                self.stop()
            elif self._absent:
                self.lose_page()
        try:
            yield
        finally:
            with self._lock:
                self._end, self._needs_a_page = None, False
