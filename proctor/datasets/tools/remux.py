"""Putting video into a new dataset without re-encoding it, by linking files or copying packets."""

from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import Protocol

import av
import numpy as np

from proctor.datasets import journal, layout
from proctor.datasets.tools.metadata import Info
from proctor.datasets.tools.video_index import VideoIndex

LONGEST_FILE_S = 1024
"""Readers that hold times as float32 miss frames by over 0.1 ms in a longer file."""

type Place = tuple[int, float]
"""The number of a file, and the time in it."""


class VideoSink(Protocol):
    """The destination of one camera's video in a new dataset."""

    def add(self, video: VideoIndex, first: int, count: int) -> Place: ...

    def close(self) -> None: ...


class SharedFiles:
    """A video sink that keeps each source file as it is.

    A file takes no more disk if it can be hard-linked.
    """

    def __init__(self, root: Path, key: str, info: Info) -> None:
        self._root, self._key = root, key
        self._numbers: dict[Path, int] = {}

    def add(self, video: VideoIndex, first: int, count: int) -> Place:
        if (source := video.root / video.file) not in self._numbers:
            self._numbers[source] = number = len(self._numbers)
            share(video, _path(self._root, self._key, number))
        return self._numbers[source], float(video.times_s[first])

    def close(self) -> None:
        """No file is open."""


class PackedFiles:
    """A video sink that packs episodes into a few large files, as the Hub prefers.

    It starts a new file early if the next episode is encoded differently.
    """

    def __init__(self, root: Path, key: str, info: Info) -> None:
        self._root, self._key, self._fps = root, key, info.fps
        self._most_bytes = info.video_files_size_in_mb * 2**20
        self._packed: _PackedFile | None = None
        self._number = -1

    def add(self, video: VideoIndex, first: int, count: int) -> Place:
        packed = self._packed
        if (
            packed is None
            or packed.coding != _coding(video)
            or packed.bytes >= self._most_bytes
            or packed.frames + count > LONGEST_FILE_S * self._fps
        ):
            self.close()
            self._number += 1
            packed = self._packed = _PackedFile(_path(self._root, self._key, self._number), video, self._fps)
        return self._number, packed.append(video, first, count) / self._fps

    def close(self) -> None:
        packed, self._packed = self._packed, None
        if packed:
            packed.close()


def share(video: VideoIndex, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    journal.share((video.root / video.file).resolve(), path)  # The Hub's cache is made of symbolic links.


def cut_depth(video: VideoIndex, path: Path, first: int, count: int, fps: float) -> None:
    """Copy a range of a depth file. Every depth frame is a keyframe, so frame n still belongs to row n."""
    if count == len(video.times_s):
        share(video, path)
    else:
        with closing(_PackedFile(path, video, fps)) as packed:
            packed.append(video, first, count)


class _PackedFile:
    """One video file that episodes are appended to.

    Its frames are evenly spaced with no gaps, because torchcodec finds a frame by multiplying time by rate.
    """

    def __init__(self, path: Path, like: VideoIndex, fps: float) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.coding, self.frames, self.bytes = _coding(like), 0, 0
        self._period = 1 / Fraction(fps).limit_denominator(1001)
        options = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
        self._container = av.open(str(path.absolute()), "w", options=options)
        with like.opened() as (_, template):
            # `opaque` copies the parameters without seeking an encoder, which AV1's decoder has none of.
            self._stream = self._container.add_stream_from_template(template, opaque=True)
        self._stream.time_base = self._period

    def append(self, video: VideoIndex, first: int, count: int) -> int:
        """Append the frames, and return the new index of `first`.

        The frames since the previous keyframe are copied too, and are not used.
        """
        wanted, delay = video.packets_for(first, count), _delay(video)
        shift = self.frames - wanted.start
        for number, packet in enumerate(video.packets(wanted), wanted.start):
            packet.pts, packet.dts = int(video.frames[number]) + shift, number + shift - delay
            packet.duration, packet.time_base, packet.stream = 1, self._period, self._stream
            self.bytes += packet.size
            self._container.mux(packet)
        self.frames += len(wanted)
        return first + shift

    def close(self) -> None:
        self._container.close()


def _delay(video: VideoIndex) -> int:
    """The most frames by which a packet is decoded before it is shown."""
    return int((np.arange(len(video.frames)) - video.frames).max())


def _coding(video: VideoIndex) -> tuple[object, ...]:
    return *video.coding, _delay(video)


def _path(root: Path, key: str, number: int) -> Path:
    return root / layout.VIDEO_PATH.format(video_key=key, **layout.position(number))
