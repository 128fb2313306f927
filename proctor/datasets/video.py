"""One camera's H.264 file, encoded on a thread of its own while the episode runs."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from proctor.core import durable
from proctor.core.arm import CameraSpec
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


class VideoEncoder:
    def __init__(self, path: Path, camera: CameraSpec, fps: int) -> None:
        self.pixel_counts = np.zeros((3, 256), dtype=np.int64)
        self._path = path
        self._container = av.open(path.absolute(), "w", options={"movflags": "faststart"})
        self._stream = self._container.add_stream("libx264", fps, options=dict(_X264_OPTIONS))
        self._stream.width, self._stream.height, self._stream.pix_fmt = camera.width, camera.height, "yuv420p"
        self._reformatter = VideoReformatter()
        self._stride = max(1, min(camera.width, camera.height) // _SAMPLED_ROWS)
        self._added = self._encoded = 0
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="encoder")
        self._queued: deque[Future[None]] = deque()

    def wait_for_room(self) -> None:
        """Raises what the encoder raised. A failed frame stays in the queue, so every later call does too."""
        while self._queued and (self._queued[0].done() or len(self._queued) >= QUEUED_FRAMES):
            self._queued[0].result()
            self._queued.popleft()

    def add(self, pixels: NDArray[np.uint8]) -> None:
        self._queued.append(self._thread.submit(self._encode, self._added, pixels))
        self._added += 1

    def finish(self) -> Future[int]:
        """Close and sync the file. The result is the number of frames that a reader finds in it."""
        return self._thread.submit(self._finish)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        # Only an abandoned file is still open, and its failure must not hide the reason for abandoning it.
        with suppress(av.FFmpegError):
            self._container.close()

    def _encode(self, number: int, pixels: NDArray[np.uint8]) -> None:
        if number != self._encoded:
            return  # An earlier frame failed. Writing on after a full disk can crash FFmpeg.
        rgb = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(pixels), format="rgb24")
        # Nothing is resized, so the filter touches only chroma, and POINT costs a third of the default.
        frame = self._reformatter.reformat(rgb, format="yuv420p", interpolation="POINT")
        frame.pts = number
        self._container.mux(self._stream.encode(frame))
        self._count_pixels(pixels)
        self._encoded += 1

    def _count_pixels(self, pixels: NDArray[np.uint8]) -> None:
        """The sampling grid shifts with each frame, so that every pixel has its turn."""
        top, left = divmod(self._encoded % self._stride**2, self._stride)
        sample = pixels[top :: self._stride, left :: self._stride]
        for channel, counts in enumerate(self.pixel_counts):
            counts += np.bincount(sample[..., channel].ravel(), minlength=256)

    def _finish(self) -> int:
        for queued in self._queued:
            queued.result()
        self._container.mux(self._stream.encode())
        self._container.close()
        durable.sync(self._path)
        with closing(av.open(self._path.absolute())) as written:
            return written.streams.video[0].frames
