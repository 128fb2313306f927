"""The thread that warms a camera up, keeps its newest frames, counts what was lost, and reconnects."""

import threading
from collections import deque
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from proctor.core.arm import CameraSpec, Frame
from proctor.core.clock import NS_PER_S
from proctor.core.errors import FaultError, ProctorError
from proctor.core.utils.priority import keep_starting_priority
from proctor.robot.cameras.rotation import rotate, rotate_intrinsics

_LONGEST_EXTENSION_S = 3.0
"""The most that warm-up runs past `warmup_s`. The room may be dark, or the light may flicker."""
_STEADY_FRAMES = 3
_STEADY_RATIO = 0.03
_ROWS_SAMPLED = 24
_BLACK, _WHITE = 8, 250

_FRAMES_KEPT = 4
_RETRY_S = 0.5
_FIRST_FRAME_S = 30.0
"""Time enough for a silent RealSense to be reset and come back."""
_CLOSING_S = 15.0


class Warmup:
    """Holds back a camera's first frames until its exposure has settled.

    It lasts `warmup_s`, as LeRobot's does, and then for as long as the picture is black or still changing.
    """

    def __init__(self, warmup_s: float) -> None:
        self._least_ns = round(warmup_s * NS_PER_S)
        self._started_ns: int | None = None
        self._seen: deque[tuple[int, NDArray[np.float32]]] = deque()
        self.over = not warmup_s

    def admits(self, pixels: NDArray[np.uint8], time_ns: int) -> bool:
        """Whether warm-up is over.

        Call it with each frame in turn. Once it is over, the call costs nothing.
        """
        if not self.over:
            self._started_ns = time_ns if self._started_ns is None else self._started_ns
            step = max(1, len(pixels) // _ROWS_SAMPLED)
            self._seen.append((time_ns, pixels[::step, ::step].mean(axis=2, dtype=np.float32)))
            extension_s = (time_ns - self._started_ns - self._least_ns) / NS_PER_S
            self.over = extension_s >= _LONGEST_EXTENSION_S or (extension_s >= 0 and self._steady())
        return self.over

    def _steady(self) -> bool:
        """Whether exposure was steady over the last quarter of `warmup_s`, and over a few frames at least."""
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


@dataclass(frozen=True, slots=True)
class Capture:
    """One frame from a camera, with the count of frames lost before it."""

    frame: Frame
    dropped: int
    """Frames that the device took, or should have taken, since the last one, and that never arrived."""


class CameraSource(Protocol):
    """The driver of one kind of camera. It is used by one thread at a time, except for `describe`."""

    def connect(self) -> None:
        """Raises `ProctorError` if the camera is missing, busy or cannot do what the spec asks."""

    def read(self) -> Capture:
        """Waits for the next frame. Raises `FaultError` if none comes."""

    def disconnect(self) -> None: ...

    def describe(self) -> dict[str, Any]: ...


class CapturingCamera:
    """A `Camera` that reads a `CameraSource` on its own thread, and reconnects after a fault."""

    def __init__(self, name: str, source: CameraSource, rotation: int = 0, warmup_s: float = 0.0) -> None:
        self._source, self._rotation, self._warmup_s = source, rotation, warmup_s
        self._recent: tuple[Frame, ...] = ()
        self._counts = {"delivered": 0, "dropped": 0, "reconnections": 0}
        self._fault: str | None = None
        self._arrival, self._closing = threading.Condition(), threading.Event()
        source.connect()
        # A daemon, because a driver may block for ever on a broken camera.
        self._thread = threading.Thread(target=self._run, name=f"camera-{name}", daemon=True)
        self._thread.start()
        try:
            if self.next_after(None, _FIRST_FRAME_S + warmup_s) is None:
                raise ProctorError(
                    f"It starts but sends no frames. {self._fault or ''} Replug it, into a port of its own."
                )
        except BaseException:
            self.close()
            raise

    def latest(self) -> Frame | None:
        return self._recent[-1] if self._recent else None

    def recent(self) -> tuple[Frame, ...]:
        return self._recent

    def next_after(self, frame: Frame | None, timeout_s: float) -> Frame | None:
        """The frame that followed `frame`, for a reader that wants every one. If that is gone, the newest."""
        with self._arrival:
            arrived = self._arrival.wait_for(lambda: self.latest() is not frame, timeout_s)
            following = (later for earlier, later in pairwise(self._recent) if earlier is frame)
            return next(following, self.latest()) if arrived else None

    def describe(self) -> dict[str, Any]:
        with self._arrival:
            facts = {**self._source.describe(), **self._counts, "fault": self._fault}
        if self._rotation % 180:
            facts |= {"width": facts["height"], "height": facts["width"]}
        if self._rotation and facts["intrinsics"]:
            after = CameraSpec(width=facts["width"], height=facts["height"])
            facts["intrinsics"] = rotate_intrinsics(facts["intrinsics"], self._rotation, after)
        return facts | {"rotation": self._rotation, "warmup_s": self._warmup_s}

    def close(self) -> None:
        self._closing.set()
        self._thread.join(_CLOSING_S)

    def _run(self) -> None:
        keep_starting_priority()
        self._stream()
        while not self._closing.wait(_RETRY_S):
            try:
                self._source.connect()
            except ProctorError as error:
                self._fault = str(error)
            else:
                self._counts["reconnections"] += 1
                self._stream()

    def _stream(self) -> None:
        warmup = Warmup(self._warmup_s)
        try:
            while not self._closing.is_set():
                capture = self._source.read()
                if warmup.admits(capture.frame.pixels, capture.frame.captured_ns):
                    self._publish(self._rotated(capture.frame), capture.dropped)
                else:
                    self._fault = "It is warming up."
        except (FaultError, ProctorError) as error:
            self._fault = str(error)
        finally:
            self._source.disconnect()

    def _rotated(self, frame: Frame) -> Frame:
        if not self._rotation:
            return frame
        depth_mm = None if frame.depth_mm is None else rotate(frame.depth_mm, self._rotation)
        return replace(frame, pixels=rotate(frame.pixels, self._rotation), depth_mm=depth_mm)

    def _publish(self, frame: Frame, dropped: int) -> None:
        with self._arrival:
            self._recent, self._fault = (*self._recent, frame)[-_FRAMES_KEPT:], None
            self._counts["delivered"] += 1
            self._counts["dropped"] += dropped
            self._arrival.notify_all()
