"""Clocks. They are injected, so that the twin can run faster than real time or wait for a slow policy."""

import time
from typing import Protocol

NS_PER_S = 1_000_000_000


class Clock(Protocol):
    """A source of monotonic time, real or simulated."""

    def now_ns(self) -> int: ...

    def sleep_until(self, time_ns: int) -> None:
        """Return once `time_ns` has come. A simulator steps its physics here."""


class WallClock:
    """The `Clock` of real time."""

    def now_ns(self) -> int:
        return time.monotonic_ns()

    def sleep_until(self, time_ns: int) -> None:
        time.sleep(max(0, time_ns - self.now_ns()) / NS_PER_S)
