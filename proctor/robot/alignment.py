"""Choosing one sample of each stream, so that together they show one instant."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from proctor.core.arm import Frame, Joints, Observation

_LONGEST_LAG = 1.25
_LOOSEST_MATCH = 0.75
"""Both in frame periods."""


@dataclass(frozen=True, slots=True)
class Sample[Value]:
    """One value from a sensor stream, with its timestamps."""

    value: Value
    stamp_ns: int
    captured_ns: int
    """On this machine's monotonic clock."""
    skew_ns: int = 0
    """Added to `captured_ns` for alignment, for a stream whose stamps cannot be trusted."""

    @property
    def aligned_ns(self) -> int:
        return self.captured_ns + self.skew_ns


class Aligner:
    """Synchronises the joints and cameras, at the latest instant that every stream has reached.

    Frames that arrive just as a tick begins would be alternately repeated and skipped. So once a frame has
    come late, the instant stays up to a frame behind, and each camera's frames are returned in order.
    """

    def __init__(self, period_ns: int, window_ns: int) -> None:
        self._period_ns, self._window_ns = period_ns, window_ns
        self._instant_ns = 0
        self._given_ns: dict[str, int] = {}

    def align(
        self, states: Sequence[Sample[Joints]], cameras: Mapping[str, Sequence[Sample[Frame]]], now_ns: int
    ) -> Observation:
        """Each stream's samples come oldest first. Without cameras, the joints are the newest."""
        if not cameras:
            return Observation(states[-1].value, states[-1].captured_ns, {})
        newest_ns = [samples[-1].aligned_ns for samples in (states, *cameras.values())]
        # A stream that has fallen out of the window cannot be matched, and must not age the others.
        reached_ns = min((ns for ns in newest_ns if now_ns - ns <= self._window_ns), default=max(newest_ns))
        next_ns = self._instant_ns + self._period_ns
        in_step = 0 < reached_ns - next_ns <= _LONGEST_LAG * self._period_ns
        self._instant_ns = next_ns if in_step else reached_ns
        state = min(self._recent(states, now_ns), key=self._distance_ns)
        chosen = {name: self._frame(name, self._recent(frames, now_ns)) for name, frames in cameras.items()}
        return Observation(state.value, state.captured_ns, chosen)

    def _frame(self, name: str, frames: Sequence[Sample[Frame]]) -> Frame:
        unseen = [frame for frame in frames if frame.aligned_ns > self._given_ns.get(name, 0)]
        if unseen and self._distance_ns(unseen[0]) <= _LOOSEST_MATCH * self._period_ns:
            chosen = unseen[0]
        else:
            not_older = [frame for frame in frames if frame.aligned_ns >= self._given_ns.get(name, 0)]
            chosen = min(not_older or frames, key=self._distance_ns)
        self._given_ns[name] = chosen.aligned_ns
        return chosen.value

    def _recent[Value](self, samples: Sequence[Sample[Value]], now_ns: int) -> Sequence[Sample[Value]]:
        return [s for s in samples if now_ns - s.aligned_ns <= self._window_ns] or samples[-1:]

    def _distance_ns[Value](self, sample: Sample[Value]) -> int:
        return abs(sample.aligned_ns - self._instant_ns)
