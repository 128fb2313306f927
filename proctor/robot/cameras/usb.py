"""Plain USB cameras, and video files that stand in for them, through OpenCV."""

import math
import os
import sys
import time
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from proctor.core.arm import CameraSpec, Frame
from proctor.core.clock import NS_PER_S, WallClock
from proctor.core.errors import FaultError, ProctorError
from proctor.core.utils.files import typed_path
from proctor.robot.cameras.capture import CameraSource, Capture

_V4L2_DEVICES = Path("/sys/class/video4linux")
_MJPG = cv2.VideoWriter.fourcc(*"MJPG")
_BUFFERS = 4
"""How many frames OpenCV lets the kernel keep for a reader that is behind."""
_PLAUSIBLE_AGE_NS = 60 * NS_PER_S


def usb_source(device: int | str, fourcc: str, camera: CameraSpec, fps: int) -> CameraSource:
    if camera.depth:
        raise ProctorError("A camera of kind usb gives no depth. Use kind realsense, or turn depth off.")
    # OpenCV's thread pool spends more on waking up than a frame's colour conversion costs.
    cv2.setNumThreads(1)
    # It would warn on the operator's terminal at each try to reconnect.
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    if isinstance(device, int) or device.isdecimal():
        found = Path(f"/dev/video{int(device)}") if sys.platform == "linux" else int(device)
    else:
        found = typed_path(device).absolute()
    if isinstance(found, Path) and found.is_file():
        return VideoFile(found, camera)
    return UsbCamera(found, fourcc.upper(), camera, fps)


class UsbCamera:
    """The `CameraSource` for a plain USB camera."""

    def __init__(self, device: Path | int, fourcc: str, camera: CameraSpec, fps: int) -> None:
        self._device, self._fourcc, self._camera, self._fps = device, fourcc, camera, fps
        self._video = cv2.VideoCapture()
        self._previous_ns: int | None = None
        self._stamped = self._raw_jpeg = False

    def connect(self) -> None:
        self._open()
        # The format comes first, because it decides which sizes and rates there are.
        self._video.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*self._fourcc))
        asked = {
            cv2.CAP_PROP_FRAME_WIDTH: self._camera.width,
            cv2.CAP_PROP_FRAME_HEIGHT: self._camera.height,
            cv2.CAP_PROP_FPS: self._fps,
        }
        for setting, value in asked.items():
            self._video.set(setting, value)
        width, height, fps = got = [round(self._video.get(setting)) for setting in asked]
        if got != list(asked.values()):
            self.disconnect()
            raise ProctorError(
                f"{self._device} gives {width}x{height} at {fps} fps, not {self._camera.width}x"
                f"{self._camera.height} at {self._fps}. `v4l2-ctl -d {self._device} --list-formats-ext` "
                "lists its modes: put one in rig.spec, or choose another `format`."
            )
        # Given a garbled JPEG, OpenCV's V4L2 backend repeats the frame before under a new stamp.
        self._raw_jpeg = isinstance(self._device, Path) and self._video.get(cv2.CAP_PROP_FOURCC) == _MJPG
        self._video.set(cv2.CAP_PROP_CONVERT_RGB, int(not self._raw_jpeg))
        self._previous_ns = None

    def read(self) -> Capture:
        pixels, arrived_ns = self._next_whole_frame()
        # V4L2 stamps a frame on the monotonic clock as its first bytes come in. Other backends do not.
        stamp_ns = round(self._video.get(cv2.CAP_PROP_POS_MSEC) * 1000) * 1000
        self._stamped = 0 <= arrived_ns - stamp_ns < _PLAUSIBLE_AGE_NS
        captured_ns = stamp_ns if self._stamped else arrived_ns
        periods = (captured_ns - (self._previous_ns or captured_ns)) * self._fps / NS_PER_S
        self._previous_ns = captured_ns
        frame = Frame(pixels, captured_ns, stamp_ns if self._stamped else None)
        return Capture(frame, max(0, round(periods) - 1))

    def disconnect(self) -> None:
        self._video.release()

    def describe(self) -> dict[str, Any]:
        return _described(self._device, self._camera, self._fps, "kernel" if self._stamped else None)

    def _next_whole_frame(self) -> tuple[NDArray[np.uint8], int]:
        """Cheap cameras garble a frame now and then, above all the first. It counts as dropped."""
        for _ in range(self._fps):
            grabbed, arrived_ns = self._video.grab(), time.monotonic_ns()
            if not grabbed:
                raise FaultError(f"{self._device} sends no frames.")
            if (pixels := _rgb(self._video, self._camera, raw_jpeg=self._raw_jpeg)) is not None:
                return pixels, arrived_ns
        raise FaultError(f"The frames of {self._device} cannot be decoded. Choose another `format`.")

    def _open(self) -> None:
        device = self._device
        if isinstance(device, int):
            opened = self._video.open(device)
        elif not device.exists():
            raise ProctorError(f"{device} does not exist. Plug it in, or set `device`. {_present()}")
        elif not os.access(device, os.R_OK | os.W_OK):
            raise ProctorError(
                f"You may not use {device}. Run `sudo usermod -aG video $USER` and log in again."
            )
        else:
            opened = self._video.open(str(device), cv2.CAP_V4L2)
        if not opened:
            raise ProctorError(
                f"{device} is busy, or is not a camera. Close whatever uses it, or set `device`. {_present()}"
            )


class VideoFile:
    """A `CameraSource` that plays a video in a loop, at the video's own rate.

    Like a camera, it drops frames for a reader that is far behind.
    """

    def __init__(self, path: Path, camera: CameraSpec) -> None:
        self._path, self._camera = path, camera
        self._video = cv2.VideoCapture()
        self._fps, self._started_ns, self._played = 0.0, 0, 0

    def connect(self) -> None:
        self._rewind()
        self._started_ns, self._played = time.monotonic_ns(), 0

    def read(self) -> Capture:
        due = math.floor((time.monotonic_ns() - self._started_ns) * self._fps / NS_PER_S)
        dropped = due - self._played if due - self._played >= _BUFFERS else 0
        for _ in range(dropped + 1):
            self._grab()
        if (pixels := _rgb(self._video, self._camera)) is None:
            raise FaultError(f"A frame of {self._path} cannot be decoded.")
        position_ns = round((self._played + dropped) * NS_PER_S / self._fps)
        self._played += dropped + 1
        WallClock().sleep_until(self._started_ns + position_ns)
        return Capture(Frame(pixels, self._started_ns + position_ns, position_ns), dropped)

    def disconnect(self) -> None:
        self._video.release()

    def describe(self) -> dict[str, Any]:
        return _described(self._path, self._camera, self._fps, "playback")

    def _grab(self) -> None:
        if not self._video.grab():
            self._rewind()
            if not self._video.grab():
                raise FaultError(f"{self._path} holds no frames.")

    def _rewind(self) -> None:
        if not self._video.open(str(self._path.absolute()), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1]):
            raise ProctorError(f"{self._path} cannot be played. Set `device` to a video file or a camera.")
        self._fps = self._video.get(cv2.CAP_PROP_FPS)
        width, height = (
            round(self._video.get(p)) for p in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)
        )
        if (width, height) != (self._camera.width, self._camera.height):
            self.disconnect()
            raise ProctorError(
                f"{self._path} is {width}x{height}, not {self._camera.width}x{self._camera.height}. "
                "Put its size in rig.spec."
            )


def _rgb(video: cv2.VideoCapture, camera: CameraSpec, *, raw_jpeg: bool = False) -> NDArray[np.uint8] | None:
    try:
        retrieved, data = video.retrieve()
        bgr = cv2.imdecode(data, cv2.IMREAD_COLOR) if retrieved and raw_jpeg else data
    except cv2.error:
        return None
    if not retrieved or bgr is None or bgr.shape != (camera.height, camera.width, 3):
        return None
    return np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB, bgr), np.uint8)


def _described(device: Path | int, camera: CameraSpec, fps: float, clock: str | None) -> dict[str, Any]:
    size = {"width": camera.width, "height": camera.height, "fps": fps}
    return {"kind": "usb", "device": str(device), **size, "hardware_clock": clock, "intrinsics": None}


def _present() -> str:
    names = sorted(_V4L2_DEVICES.glob("video*/name"))
    listed = ", ".join(f"/dev/{name.parent.name} ({name.read_text().strip()})" for name in names)
    return f"Video devices present: {listed or 'none'}."
