"""Measurements of one episode that show whether it is a good demonstration: its motion and its cameras."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Self

import av
import numpy as np
import pyarrow as pa
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from proctor.core.arm import is_gripper
from proctor.datasets.tools.metadata import Info
from proctor.datasets.tools.source import DamageError, Span, numbers
from proctor.datasets.tools.video_index import open_video
from proctor.datasets.video import quiet_ffmpeg

type Values = NDArray[np.float64]
type Thumbnail = NDArray[np.uint8]
type Samples = list[tuple[int, Thumbnail]]
"""Small grey pictures from one camera, each with its frame's number in the episode."""

PICTURES_SAMPLED = 6
_THUMBNAIL = (32, 24)
# In grey levels of 255. Averaging into a thumbnail leaves a sensor's noise below these.
_BLANK_SPREAD, _DARK, _SAME_PICTURE = 4, 12, 3
_LARGEST_RADIANS = 7.0
_STILL_DEGREES, _STILL_RADIANS = 3.0, 0.035
_IDLE_WINDOW_S, _GRIP_S = 0.5, 0.3
# As shares of a joint's range in the episode.
_IDLE_SHARE, _MOVED_SHARE, _STEADY_SHARE = 0.02, 0.25, 0.05
_LEAST_RANGE_SHARE = 0.25
"""A joint's range counts as at least this share of the widest, so that its noise is not taken for motion."""
_NOT_A_POSITION = re.compile(r"vel|speed|effort|torque|force|current|load", re.IGNORECASE)


@dataclass(frozen=True)
class Trace:
    """One episode's joints, as frames x joints."""

    arm: Values
    """The measured positions without the grippers, or the actions if the dataset has no state."""
    commanded_arm: Values
    """The same as `arm`, unless the actions are targets for the same joints."""
    grippers: Values
    commanded_grippers: Values
    fps: float
    still_within: float
    """The range of an arm's joint that is no motion, in its own unit."""

    @classmethod
    def of(cls, info: Info, rows: pa.Table) -> Self | None:
        """None if the dataset has no joints. Raises ValueError if they are ragged or not finite."""
        key = info.state_key or info.action_key
        if key is None or key not in rows.column_names:
            return None
        feature, measured = info.features[key], numbers(rows, key).astype(np.float64)
        commanded = measured
        if info.action_key and feature.is_named and info.features[info.action_key].labels == feature.labels:
            commanded = numbers(rows, info.action_key).astype(np.float64)
        if commanded.shape != measured.shape or not np.isfinite([measured, commanded]).all():
            raise ValueError("The joints are not all numbers.")
        names = feature.labels if len(feature.labels) == measured.shape[1] else [""] * measured.shape[1]
        positions = [joint for joint, name in enumerate(names) if not _NOT_A_POSITION.search(name)]
        grippers = [joint for joint in positions if is_gripper(names[joint])]
        arm = [joint for joint in positions if joint not in grippers] or list(range(len(names)))
        units = feature.units or ()
        small = "radians" in units if units else np.abs(measured[:, arm]).max() < _LARGEST_RADIANS
        parts = (values[:, joints] for joints in (arm, grippers) for values in (measured, commanded))
        arm_measured, arm_commanded, jaws_measured, jaws_commanded = parts
        still_within = _STILL_RADIANS if small else _STILL_DEGREES
        return cls(arm_measured, arm_commanded, jaws_measured, jaws_commanded, info.fps, still_within)

    @property
    def is_still(self) -> bool:
        return bool(np.ptp(self.arm, axis=0).max() < self.still_within)

    def scaled(self) -> Values:
        """The arm's joints, as shares of their ranges."""
        ranges = np.ptp(self.arm, axis=0)
        scales: Values = np.maximum(ranges, max(_LEAST_RANGE_SHARE * ranges.max(), self.still_within))
        return self.arm / scales


@dataclass(frozen=True, slots=True)
class Motion:
    """A summary of one episode's joints. Each array has a value for each joint, in that joint's unit."""

    is_still: bool
    ranges: NDArray[np.float32]
    idle_s: float
    """The total time in which no joint moves."""
    idle_from_s: float
    """When the longest pause begins."""
    jerks: NDArray[np.float32]
    """The largest third difference of the position, measured or commanded."""
    jerk_at_s: float
    roughness: NDArray[np.float32]
    """The mean of those differences."""
    stroke: float
    """The range of the gripper that moves most."""
    squeeze: float
    """How far a steady gripper stays from its target, as it does when it holds something."""

    @classmethod
    def of(cls, trace: Trace) -> Self:
        idle = _idle_frames(trace)
        pauses = [(len(run), run[0]) for run in runs(idle)]
        both = np.stack([trace.arm, trace.commanded_arm])
        changes = np.abs(np.diff(both, 3, axis=1)).max(axis=0) if len(idle) > 3 else np.zeros_like(trace.arm)
        return cls(
            is_still=trace.is_still,
            ranges=np.ptp(trace.arm, axis=0).astype(np.float32),
            idle_s=float(idle.sum() / trace.fps),
            idle_from_s=max(pauses, default=(0, 0))[1] / trace.fps,
            jerks=changes.max(axis=0).astype(np.float32),
            jerk_at_s=float(changes.max(axis=1).argmax() / trace.fps),
            roughness=changes.mean(axis=0).astype(np.float32),
            stroke=float(np.ptp(trace.grippers, axis=0).max(initial=0)),
            squeeze=_squeeze(trace),
        )


def _windows(values: Values, frames: int) -> Values:
    return np.lib.stride_tricks.sliding_window_view(values, min(max(frames, 2), len(values)), axis=0)


def _idle_frames(trace: Trace) -> NDArray[np.bool_]:
    # A gripper that barely moves in this episode is scaled by its size, and not by its noise.
    sizes = np.maximum(np.ptp(trace.grippers, axis=0), np.abs(trace.grippers).max(axis=0) + 1e-9)
    joints = np.hstack([trace.scaled(), trace.grippers / sizes])
    windows = _windows(joints, round(_IDLE_WINDOW_S * trace.fps))
    starts = np.ptp(windows, axis=2).max(axis=1) < _IDLE_SHARE
    return np.convolve(starts, np.ones(windows.shape[2])) > 0


def _squeeze(trace: Trace) -> float:
    frames = round(_GRIP_S * trace.fps)
    gaps = _windows(np.abs(trace.grippers - trace.commanded_grippers), frames).min(axis=2)
    steady = np.ptp(_windows(trace.grippers, frames), axis=2) <= _STEADY_SHARE * np.ptp(trace.grippers, 0)
    return float((gaps * steady).max(initial=0))


def runs(flags: NDArray[np.bool_]) -> list[range]:
    """The positions of each unbroken run of true flags."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return [range(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True)]


@dataclass(frozen=True, slots=True)
class CameraHealth:
    """What a few pictures from one episode show of a camera."""

    blank_share: float
    """The share of the pictures that are black or of one colour."""
    frozen_share: float
    """The share of the arm's movements between two pictures that left the picture as it was."""
    blank_from_s: float
    frozen_from_s: float
    is_dead: bool
    """Whether it is blank throughout, or shows one picture throughout while the arm moves."""

    @classmethod
    def of(cls, samples: Samples, trace: Trace | None, fps: float) -> Self:
        blank = [frame for frame, picture in samples if _is_blank(picture)]
        moves, frozen = 0, []
        if trace and not trace.is_still:
            arm = trace.scaled()
            for (start, before), (end, after) in pairwise(samples):
                if end < len(arm) and np.abs(arm[end] - arm[start]).max() >= _MOVED_SHARE:
                    moves += 1
                    if start not in blank and _are_alike(before, after):
                        frozen.append(start)
        return cls(
            blank_share=len(blank) / max(len(samples), 1),
            frozen_share=len(frozen) / max(moves, 1),
            blank_from_s=min(blank, default=0) / fps,
            frozen_from_s=min(frozen, default=0) / fps,
            is_dead=len(blank) == len(samples)
            or (bool(frozen) and all(_are_alike(samples[0][1], picture) for _, picture in samples)),
        )


def _is_blank(picture: Thumbnail) -> bool:
    return bool(np.ptp(picture) <= _BLANK_SPREAD or picture.max() <= _DARK)


def _are_alike(one: Thumbnail, other: Thumbnail) -> bool:
    return bool(np.abs(one.astype(int) - other).max() <= _SAME_PICTURE)


def sampled_frames(length: int) -> list[int]:
    return sorted({round(frame) for frame in np.linspace(0, length - 1, PICTURES_SAMPLED)}) if length else []


def thumbnail(image: Image.Image) -> Thumbnail:
    return np.asarray(image.convert("L").resize(_THUMBNAIL, Image.Resampling.BOX))


class VideoSampler(ExitStack):
    """Reads a few pictures of each episode from one camera's videos. It keeps the latest file open.

    It takes a nearby keyframe where there is one, since that is decoded without any other frame.
    """

    def __init__(self, root: Path, fps: float) -> None:
        super().__init__()
        self._root, self._fps = root, fps
        self._opened: Mapping[str, av.container.InputContainer] = {}
        self._reformatter = VideoReformatter()

    def samples(self, span: Span, length: int) -> Samples:
        slack = length // (2 * PICTURES_SAMPLED)
        try:
            container = self._open(span.file)
            found = dict(self._near(container, span, frame, slack) for frame in sampled_frames(length))
        except av.FFmpegError as error:
            raise DamageError(self._root, f"{span.file} cannot be read ({error.strerror}).") from None
        return sorted(found.items())

    def _open(self, file: str) -> av.container.InputContainer:
        if file not in self._opened:
            self.close()
            self._opened = {}
            quiet_ffmpeg()
            # FFmpeg would decode frames on opening, which takes longer than a sample does.
            container, stream = self.enter_context(open_video(self._root, file, {"codec_whitelist": "none"}))
            stream.codec_context.options = {"codec_whitelist": stream.codec_context.name}
            stream.codec_context.thread_count = 1  # Threads would decode frames ahead, to no purpose.
            self._opened = {file: container}
        return self._opened[file]

    def _near(
        self, container: av.container.InputContainer, span: Span, wanted: int, slack: int
    ) -> tuple[int, Thumbnail]:
        stream = container.streams.video[0]
        assert stream.time_base
        container.seek(int((span.from_s + (wanted + 0.5) / self._fps) / stream.time_base), stream=stream)
        for picture in container.decode(stream):
            frame = round((picture.time - span.from_s) * self._fps)
            if frame >= max(wanted - slack, 0):
                small = self._reformatter.reformat(picture, *_THUMBNAIL, "gray", interpolation="AREA")
                return frame, np.array(small.to_ndarray(), np.uint8)
        raise DamageError(self._root, f"{span.file} ends before the episode does.")
