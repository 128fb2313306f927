"""Keeping to a provider's rate limits, across every thread and policy that uses it."""

import threading
import time
from collections import defaultdict
from weakref import WeakValueDictionary


class Pace:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._paused_until_s = 0.0
        self._next_turn_s: dict[str, float] = defaultdict(float)

    def pause(self, seconds: float) -> None:
        with self._lock:
            self._paused_until_s = max(self._paused_until_s, time.monotonic() + seconds)

    def wait(self, model: str, gap_s: float, stopped: threading.Event) -> None:
        """Until any pause is over, and the last request for this model is `gap_s` old."""
        while not stopped.is_set():
            with self._lock:
                now_s = time.monotonic()
                left_s = max(self._paused_until_s, self._next_turn_s[model]) - now_s
                if left_s <= 0:
                    self._next_turn_s[model] = now_s + gap_s
                    return
            stopped.wait(left_s)


_paces: WeakValueDictionary[str, Pace] = WeakValueDictionary()


def pace_of(origin: str) -> Pace:
    return _paces.setdefault(origin, Pace())
