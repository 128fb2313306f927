"""A camera's colour or depth file, each encoded on a thread of its own while the episode runs."""

from abc import ABC, abstractmethod
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import av
import av.logging
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from proctor.core.arm import CameraSpec, Frame
from proctor.core.utils import durable
from proctor.core.utils.priority import keep_usual_priority
from proctor.datasets.layout import KEYFRAME_INTERVAL

QUEUED_FRAMES = 30
_SAMPLED_ROWS = 60

_X264_OPTIONS = {
    "preset": "ultrafast",
    # A constant quantiser needs no look-ahead: it takes a third less CPU than a constant rate factor.
    "qp": "25",
    "g": str(KEYFRAME_INTERVAL),
    "threads": "1",
    # Say what swscale made of the sRGB pixels. A browser guesses from the size of an untagged video.
    "colorspace": "smpte170m",
    "color_range": "tv",
    "color_primaries": "bt709",
    "color_trc": "iec61966-2-1",
}
# Lossless for a seventh of the CPU of LeRobot's 12-bit HEVC, which one core cannot encode at 30 fps.
_FFV1_OPTIONS = {"g": "1", "threads": "1"}


def quiet_ffmpeg() -> None:
    """Stop FFmpeg from printing to the terminal, which LeRobot turns on for the whole process."""
    av.logging.set_level(av.logging.get_level())


def pixel_stride(width: int, height: int) -> int:
    """The spacing of the pixels that are sampled for a camera's statistics."""
    return max(1, min(width, height) // _SAMPLED_ROWS)


class VideoEncoder(ABC):
    """Encodes frames into one video file, on its own thread."""

    def __init__(self, path: Path, container_options: dict[str, str]) -> None:
        self._path = path
        quiet_ffmpeg()
        self._container = av.open(path.absolute(), "w", options=container_options)
        self._added = self._encoded = 0
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="encoder", initializer=keep_usual_priority)
        self._queued: deque[Future[None]] = deque()

    def wait_for_room(self) -> None:
        """Wait until the queue has room, and raise any error from the encoder.

        A failed frame stays in the queue, so every later call raises too.
        """
        while self._queued and (self._queued[0].done() or len(self._queued) >= QUEUED_FRAMES):
            self._queued[0].result()
            self._queued.popleft()

    def add(self, frame: Frame) -> None:
        self._queued.append(self._thread.submit(self._encode, self._added, frame))
        self._added += 1

    def finish(self) -> Future[int]:
        """Close and sync the file. The result is the number of frames that a reader finds in it."""
        return self._thread.submit(self._finish)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        # Only an abandoned file is still open, and its failure must not hide the reason for abandoning it.
        with suppress(av.FFmpegError):
            self._container.close()

    @abstractmethod
    def _picture(self, frame: Frame) -> av.VideoFrame: ...

    def _encode(self, number: int, frame: Frame) -> None:
        if number != self._encoded:
            return  # An earlier frame failed. Writing on after a full disk can crash FFmpeg.
        picture = self._picture(frame)
        picture.pts = number
        self._container.mux(self._container.streams.video[0].encode(picture))
        self._encoded += 1

    def _finish(self) -> int:
        for queued in self._queued:
            queued.result()
        self._container.mux(self._container.streams.video[0].encode())
        self._container.close()
        durable.sync(self._path)
        with closing(av.open(self._path.absolute())) as written:
            return written.streams.video[0].frames


class ColourEncoder(VideoEncoder):
    """Encodes a camera's colour frames as H.264, and samples their pixels for the statistics."""

    def __init__(self, path: Path, camera: CameraSpec, fps: int) -> None:
        super().__init__(path, {"movflags": "faststart"})
        stream = self._container.add_stream("libx264", fps, options=dict(_X264_OPTIONS))
        stream.width, stream.height, stream.pix_fmt = camera.width, camera.height, "yuv420p"
        self.pixel_counts = np.zeros((3, 256), dtype=np.int64)
        self._reformatter = VideoReformatter()
        self._stride = pixel_stride(camera.width, camera.height)

    def _picture(self, frame: Frame) -> av.VideoFrame:
        self._count_pixels(frame.pixels)
        rgb = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(frame.pixels), format="rgb24")
        # Nothing is resized, so the filter touches only chroma, and POINT costs a third of the default.
        return self._reformatter.reformat(rgb, format="yuv420p", interpolation="POINT")

    def _count_pixels(self, pixels: NDArray[np.uint8]) -> None:
        """Add a sample of the pixels to the histogram.

        The sampling grid shifts with each frame, so that it covers every pixel in turn.
        """
        top, left = divmod(self._encoded % self._stride**2, self._stride)
        sample = pixels[top :: self._stride, left :: self._stride]
        for channel, counts in enumerate(self.pixel_counts):
            counts += np.bincount(sample[..., channel].ravel(), minlength=256)


class DepthEncoder(VideoEncoder):
    """Encodes a camera's depth frames losslessly, as FFV1."""

    def __init__(self, path: Path, camera: CameraSpec, fps: int) -> None:
        super().__init__(path, {})
        stream = self._container.add_stream("ffv1", fps, options=dict(_FFV1_OPTIONS))
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height, stream.pix_fmt = camera.width, camera.height, "gray16le"

    def _picture(self, frame: Frame) -> av.VideoFrame:
        return av.VideoFrame.from_ndarray(np.ascontiguousarray(frame.depth_mm), format="gray16le")
