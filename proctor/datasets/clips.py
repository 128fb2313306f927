"""A dataset's episodes, cut out into files of their own that a browser plays."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av

from proctor.core.errors import ProctorError
from proctor.core.utils import durable
from proctor.datasets.joint_log import JointLog, JointLogInfo
from proctor.datasets.layout import KEYFRAME_INTERVAL
from proctor.datasets.tools import checks
from proctor.datasets.tools.features import lerobot_keys
from proctor.datasets.tools.source import DamageError, Dataset, Episode, Span
from proctor.datasets.tools.video_index import read_video_index

JOINTS = "joints.parquet"
_PLAYABLE = ("h264", "av1", "libdav1d")
_FAST_START = {"movflags": "faststart"}


@dataclass(frozen=True)
class Clips:
    """One episode of a dataset, ready to be written as a joint log and a video for each camera."""

    dataset: Dataset
    episode: Episode
    instruction: str
    joints: JointLog
    files: dict[str, str]
    """The name of each camera's file, by the camera's key."""
    digest: str
    """A hash of the episode's joints and images."""

    def write(self, folder: Path) -> None:
        durable.make_folder(folder)
        self.joints.write(folder / JOINTS)
        for key, name in self.files.items():
            if key in self.episode.videos:
                self._cut(self.episode.videos[key], folder / name)
            else:
                _encode(self._stills(key), self.joints.fps, folder / name)
        for path in (*folder.iterdir(), folder):
            durable.sync(path)

    def _cut(self, span: Span, path: Path) -> None:
        """Write one camera's clip. Packets are copied where possible, which is lossless and fast."""
        video, length = read_video_index(self.dataset.root, span.file), self.episode.length
        first = video.first(span)
        wanted = video.packets_for(first, length)
        with video.opened() as (_, stream):
            playable = stream.codec_context.name in _PLAYABLE and stream.codec_context.pix_fmt == "yuv420p"
            if not playable or wanted != range(first, first + length):
                _encode(video.pictures(first, length), self.joints.fps, path)
                return
            with av.open(str(path.absolute()), "w", options=_FAST_START) as clip:
                copy, start = clip.add_stream_from_template(stream, opaque=True), None
                for packet in video.packets(wanted):
                    assert packet.pts is not None
                    assert packet.dts is not None
                    start = packet.pts if start is None else start
                    packet.pts, packet.dts, packet.stream = packet.pts - start, packet.dts - start, copy
                    clip.mux(packet)

    def _stills(self, key: str) -> Iterator[av.VideoFrame]:
        [(_, rows)] = self.dataset.read(["episode_index", key], [self.episode.index])
        for cell in rows[key]:
            image = checks.picture(self.dataset, key, cell).convert("RGB")
            yield av.VideoFrame.from_image(image)  # type: ignore[no-untyped-call]


def read_clips(dataset: Dataset) -> list[Clips]:
    """List a dataset's episodes, and check that all their frames are present. Nothing is written."""
    features = dataset.info.features
    cameras = [key for key in dataset.cameras if not features[key].is_depth]
    if not cameras:
        raise ProctorError(f"{dataset.root} has no camera, so a rater would have nothing to watch.")
    files = {key: f"camera-{number}.mp4" for number, key in enumerate(sorted(cameras))}
    stills = [key for key in cameras if key not in dataset.info.videos]
    columns = ["episode_index", "task_index", *dataset.info.joint_keys, *stills]
    keys = {key: usual for key, usual in lerobot_keys(dataset.info).items() if key in dataset.info.joint_keys}
    about = JointLogInfo(fps=dataset.info.fps, features={keys.get(k, k): f for k, f in features.items()})
    found = []
    for episode, rows in dataset.read(columns):
        try:
            joints = JointLog.of(rows.rename_columns(keys), about)
        except ValueError:
            raise DamageError(dataset.root, f"episode {episode.index} has joints of another shape.") from None
        digest = hashlib.sha256(joints.measured.tobytes())
        for key in cameras:
            stored = (still["bytes"] for still in rows[key].to_pylist()) if key in stills else None
            for picture in stored or _packets(dataset, episode, key):
                digest.update(picture)
        instruction = dataset.instructions(rows)[0]
        found.append(Clips(dataset, episode, instruction, joints, files, digest.hexdigest()[:20]))
    return found


def _packets(dataset: Dataset, episode: Episode, key: str) -> Iterator[bytes]:
    span = episode.videos[key]
    video = read_video_index(dataset.root, span.file)
    first = video.first(span)
    damaged = ((video.broken >= first) & (video.broken < first + episode.length)).any()
    if damaged or video.count(span, dataset.info.fps) < episode.length:
        raise DamageError(dataset.root, f"{span.file} lacks frames of episode {episode.index}.")
    return map(bytes, video.packets(video.packets_for(first, episode.length)))


def _encode(pictures: Iterable[av.VideoFrame], fps: float, path: Path) -> None:
    first, rate = next(rest := iter(pictures)), Fraction(fps).limit_denominator(1001)
    with av.open(str(path.absolute()), "w", options=_FAST_START) as clip:
        stream = clip.add_stream("libx264", rate, options={"preset": "veryfast", "g": str(KEYFRAME_INTERVAL)})
        stream.width, stream.height, stream.pix_fmt = first.width & ~1, first.height & ~1, "yuv420p"
        for number, picture in enumerate(chain([first], rest)):
            picture.pts, picture.time_base = number, 1 / rate
            clip.mux(stream.encode(picture))
        clip.mux(stream.encode())
