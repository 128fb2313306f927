"""Telling when a camera that has just started has found its exposure."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from proctor.core.clock import NS_PER_S

_LONGEST_EXTENSION_S = 3.0
"""After this a picture is taken as it is: the room may be dark, or the light may flicker."""
_STEADY_FRAMES = 3
_STEADY_RATIO = 0.03
_ROWS_SAMPLED = 24
_BLACK, _WHITE = 8, 250


class Warmup:
    """Lasts `warmup_s`, as LeRobot's does, and then for as long as the picture is black or still changing."""

    def __init__(self, warmup_s: float) -> None:
        self._least_ns = round(warmup_s * NS_PER_S)
        self._started_ns: int | None = None
        self._seen: deque[tuple[int, NDArray[np.float32]]] = deque()
        self.over = not warmup_s

    def admits(self, pixels: NDArray[np.uint8], time_ns: int) -> bool:
        """Give it each frame in turn. Once it has admitted one, it admits all, at no cost."""
        if not self.over:
            self._started_ns = time_ns if self._started_ns is None else self._started_ns
            step = max(1, len(pixels) // _ROWS_SAMPLED)
            self._seen.append((time_ns, pixels[::step, ::step].mean(axis=2, dtype=np.float32)))
            extension_s = (time_ns - self._started_ns - self._least_ns) / NS_PER_S
            self.over = extension_s >= _LONGEST_EXTENSION_S or (extension_s >= 0 and self._steady())
        return self.over

    def _steady(self) -> bool:
        """Over the last quarter of `warmup_s`, and a few frames at least."""
        seen, (now_ns, newest) = self._seen, self._seen[-1]
        while len(seen) > _STEADY_FRAMES and now_ns - seen[1][0] >= self._least_ns // 4:
            seen.popleft()
        return len(seen) >= _STEADY_FRAMES and all(_same_exposure(grey, newest) for _, grey in seen)


def _same_exposure(earlier: NDArray[np.float32], later: NDArray[np.float32]) -> bool:
    """Exposure scales every pixel, and motion only some, so the median ratio tells them apart."""
    lit = np.maximum(earlier, later) > _BLACK
    telling = lit & (np.minimum(earlier, later) < _WHITE)
    if not telling.any():
        return bool(lit.any())
    return bool(abs(np.median((later[telling] + 1) / (earlier[telling] + 1)) - 1) <= _STEADY_RATIO)
