"""Finding a video file's frames without decoding it, and reading them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from proctor.datasets.tools.source import DamageError, Span
from proctor.datasets.video import quiet_ffmpeg

TOLERANCE_S = 1e-4
"""LeRobot refuses a frame that is further than this from the time that it asks for."""
_LENGTH_PREFIXED = ("h264", "hevc")
_CONTAINERS = {b"RIFF": "avi", b"\x1aE\xdf\xa3": "matroska"}
"""By a file's first bytes. Any other file is read as MP4."""
_FILES_REMEMBERED = 16
_NO_DECODER = {"codec_whitelist": "none"}
"""Stops FFmpeg from decoding a frame on opening, which takes as long as reading an episode's packets."""

type _Opened = tuple[av.container.InputContainer, av.VideoStream]


@dataclass(frozen=True)
class VideoIndex:
    """An index of a video file's frames and packets.

    Each packet holds one frame. Packets are in decoding order, which may differ from the order of the frames.
    """

    root: Path
    file: str
    size: tuple[int, int]
    coding: tuple[object, ...]
    """Packets can share a file only if this is equal."""
    times_s: NDArray[np.float64]
    """The time of each frame."""
    frames: NDArray[np.intp]
    """The frame number of each packet."""
    keyframes: NDArray[np.bool_]
    """Whether each packet is a keyframe."""
    broken: NDArray[np.intp]
    """The frames whose packets are cut short or overwritten."""

    def opened(self) -> AbstractContextManager[_Opened]:
        return open_video(self.root, self.file)

    def first(self, span: Span) -> int:
        return int(self.times_s.searchsorted(span.from_s - TOLERANCE_S))

    def count(self, span: Span, fps: float) -> int:
        """How many frames in a row, from the span's start, are where LeRobot will look for them."""
        times_s = self.times_s[self.first(span) :][: max(round((span.to_s - span.from_s) * fps), 0)]
        misplaced = np.abs(times_s - span.from_s - np.arange(len(times_s)) / fps) > TOLERANCE_S
        return int(misplaced.argmax()) if misplaced.any() else len(times_s)

    def packets_for(self, first: int, count: int) -> range:
        """The fewest packets that decode by themselves to an unbroken run that includes these frames."""
        whole = np.maximum.accumulate(self.frames) == np.arange(len(self.frames))
        cuts = np.concatenate([[0], np.flatnonzero(whole) + 1])
        starts = cuts[cuts <= first]
        clean = starts[self.keyframes[starts] & (self.frames[starts] == starts)]
        return range(int(clean[-1]) if len(clean) else 0, int(cuts[cuts >= first + count][0]))

    def packets(self, wanted: range) -> Iterator[av.Packet]:
        with self.opened() as (container, stream):
            assert stream.time_base
            start = round(self.times_s[wanted.start] / stream.time_base)
            # Some containers seek by decoding time and land late, so aim a frame early and read on.
            container.seek(max(start - 1, 0), stream=stream)
            remaining = len(wanted)
            for packet in container.demux(stream):
                if packet.size and (remaining < len(wanted) or _time(packet) == start):
                    yield packet
                    if not (remaining := remaining - 1):
                        return
        raise DamageError(self.root, f"{self.file} cannot be read from frame {wanted.start}.")

    def pictures(self, first: int, count: int) -> Iterator[av.VideoFrame]:
        wanted = self.packets_for(first, count)
        number = wanted.start
        with self.opened() as (_, stream):
            stream.codec_context.options = {"err_detect": "explode"}
            for packet in chain(self.packets(wanted), [None]):
                for picture in stream.codec_context.decode(packet):
                    if picture.is_corrupt:
                        raise DamageError(self.root, f"{self.file} has a damaged picture.")
                    if first <= number < first + count:
                        yield picture
                    number += 1
        if number != wanted.stop:
            raise DamageError(self.root, f"{self.file} has frames that cannot be decoded.")


def read_video_index(root: Path, file: str) -> VideoIndex:
    if not (root / file).is_file():
        raise DamageError(root, f"{file} is missing.")
    status = (root / file).stat()
    return _scan(root, file, (status.st_ino, status.st_ctime_ns, status.st_size))


@lru_cache(_FILES_REMEMBERED)
def _scan(root: Path, file: str, _version: object) -> VideoIndex:
    """Read a file's index. It is cached, since many episodes may share a file."""
    quiet_ffmpeg()
    with open_video(root, file, _NO_DECODER) as (container, stream):
        codec = stream.codec_context
        prefixed = codec.name in _LENGTH_PREFIXED and (codec.extradata or b"").startswith(b"\1")
        packets = [
            (
                _time(packet),
                packet.is_keyframe,
                packet.is_corrupt,
                size_bytes,
                int.from_bytes(memoryview(packet)[:4]),
            )
            for packet in container.demux(stream)
            if (size_bytes := packet.size)
        ]
        ticks, keyframes, corrupt, sizes, starts = np.array(packets, dtype=np.int64).reshape(-1, 5).T
        # No packet starts with the zeros that a power cut leaves, nor with a length greater than its own.
        broken = corrupt.astype(bool) | (starts == 0) | (prefixed & (starts > sizes))
        frames = ticks.argsort(kind="stable").argsort()
        size = codec.width, codec.height
        if not all(size):  # Only the decoder knows the size of MPEG-4 part 2, which OpenCV calls mp4v.
            with open_video(root, file) as (_, decoded):
                size = decoded.codec_context.width, decoded.codec_context.height
        return VideoIndex(
            root=root,
            file=file,
            size=size,
            coding=(codec.name, codec.extradata, size),
            times_s=np.sort(ticks).astype(np.float64) * float(stream.time_base or 0),
            frames=frames,
            keyframes=keyframes.astype(bool),
            broken=frames[broken],
        )


def _time(packet: av.Packet) -> int:
    return (packet.dts or 0) if (pts := packet.pts) is None else pts


@contextmanager
def open_video(root: Path, file: str, options: dict[str, str] | None = None) -> Iterator[_Opened]:
    try:
        # Naming the format keeps FFmpeg from following a playlist that is named like a video.
        with (root / file).open("rb") as start:
            kind = _CONTAINERS.get(start.read(4), "mp4")
        with av.open(str((root / file).absolute()), format=kind, container_options=options) as opened:
            if not opened.streams.video or opened.streams.video[0].codec_context is None:
                raise DamageError(root, f"{file} holds no video.")
            yield opened, opened.streams.video[0]
    except (av.FFmpegError, OSError) as error:
        raise DamageError(root, f"{file} cannot be read ({error.strerror}).") from None
