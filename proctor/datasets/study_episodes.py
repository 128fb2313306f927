"""A study's episodes, written as a dataset of their own with further columns for each."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from proctor.core.arm import CameraSpec
from proctor.core.errors import ProctorError
from proctor.core.progress import OnProgress, Progress
from proctor.datasets import layout
from proctor.datasets.joint_log import JointLog
from proctor.datasets.tools import checks, copying
from proctor.datasets.tools.cameras import MOMENTS, PooledImageStats
from proctor.datasets.tools.metadata import Derivation, Info, counter_features
from proctor.datasets.tools.remux import SharedFiles
from proctor.datasets.tools.source import STUDY_EPISODES, Dataset
from proctor.datasets.tools.video_index import VideoIndex, read_video_index
from proctor.datasets.tools.writer import EpisodeSlice, Writer
from proctor.study.records import Recording

_ONE_EPISODE_MB = 1e-9
"""Each episode gets a data file of its own, which is where the labelling page looks for its joints."""
_SAMPLED_FRAMES = 3


@dataclass(frozen=True)
class StudyEpisode:
    """One attempt's recording, with the columns that `meta/episodes` is to have for it."""

    recording: Recording
    instruction: str
    columns: Mapping[str, Any]


def write_episodes(
    study: Path,
    episodes: Sequence[StudyEpisode],
    columns: pa.Schema,
    derivation: Derivation,
    root: Path,
    on_progress: OnProgress,
) -> Info:
    """Write the episodes, which must be in the order in which they were recorded. No video is re-encoded."""
    slices: Iterator[EpisodeSlice]
    if episodes[0].recording.imported_joints:
        info, carried = _imported_info(study, episodes[0].recording), pa.schema([])
        slices, stats = (_imported_slice(study, episode, info) for episode in episodes), {}
    else:
        dataset = Dataset.open(study / STUDY_EPISODES)
        info, carried = dataset.info, copying.carried_columns([dataset], dataset.cameras)
        slices, stats = _recorded_slices(dataset, episodes), dataset.stats
    dropped = {*columns.names, "source", "source_episode"}
    schema = pa.schema([*columns, *(column for column in carried if column.name not in dropped)])
    pictures: dict[str, PooledImageStats] = defaultdict(PooledImageStats)
    split = info.model_copy(update={"splits": {}, "data_files_size_in_mb": _ONE_EPISODE_MB})
    with Writer(root, split, SharedFiles, schema, stats) as writer:
        for episode, episode_slice in zip(episodes, slices, strict=True):
            writer.add(replace(episode_slice, listed={**episode_slice.listed, **episode.columns}))
            for key, (video, _) in episode_slice.videos.items():
                own = {name: episode_slice.listed.get(f"stats/{key}/{name}") for name in MOMENTS}
                pictures[key].add(
                    own if all(own.values()) else _sampled_stats(video), len(episode_slice.rows)
                )
            on_progress(Progress(writer.episodes, len(episodes)))
        writer.finish(stats | {key: pooled.stats() for key, pooled in pictures.items()}, derivation)
    written = json.loads((root / layout.INFO).read_bytes()) | {
        "data_files_size_in_mb": info.data_files_size_in_mb
    }
    (root / layout.INFO).write_text(json.dumps(written, indent=2), encoding="utf-8")
    return Info.model_validate(written)


def _recorded_slices(dataset: Dataset, episodes: Sequence[StudyEpisode]) -> Iterator[EpisodeSlice]:
    chosen = {episode.recording.episode_index or 0 for episode in episodes}
    for episode, rows in dataset.read(chosen=chosen):
        checks.require_length(dataset, episode, rows)
        yield copying.whole_slice(dataset, episode, rows)


def _imported_info(study: Path, recording: Recording) -> Info:
    joints = _joints(study, recording)
    joint_feature = {"dtype": "float32", "shape": [len(joints.names)], "names": list(joints.names)}
    features = dict.fromkeys(_joint_columns(joints), joint_feature)
    for camera, file in recording.videos.items():
        video = read_video_index(study, file)
        feature = layout.video_feature(
            CameraSpec(width=video.size[0], height=video.size[1]), round(joints.fps)
        )
        with video.opened() as (_, stream):
            codec = {"video.codec": stream.codec_context.codec.canonical_name, "video.g": None}
        features[layout.video_key(camera)] = feature | {"info": feature["info"] | codec}
    fps = int(joints.fps) if joints.fps == int(joints.fps) else joints.fps
    return Info.model_validate({"fps": fps, "features": features | counter_features()})


def _imported_slice(study: Path, episode: StudyEpisode, info: Info) -> EpisodeSlice:
    recording = episode.recording
    if _shape(own := _imported_info(study, recording)) != _shape(info):
        raise ProctorError(
            f"The rollouts in {study} come from different rigs, and a dataset has one: {_shape(info)}, "
            f"against {_shape(own)}. Import each rig's into a study of its own."
        )
    joints = _joints(study, recording)
    columns = {
        key: pa.FixedSizeListArray.from_arrays(matrix.ravel(), len(joints.names))
        for key, matrix in _joint_columns(joints).items()
    }
    rows = pa.table(columns | {"frame_index": np.arange(recording.frames)})
    videos = {layout.video_key(name): (read_video_index(study, f), 0) for name, f in recording.videos.items()}
    return EpisodeSlice(rows, [episode.instruction] * recording.frames, videos)


def _joints(study: Path, recording: Recording) -> JointLog:
    for file in (recording.imported_joints, *recording.videos.values()):
        # A study may come from anyone, and must not have other files of this machine published.
        if not (study / file).resolve().is_relative_to(study.resolve()) or not (study / file).is_file():
            raise ProctorError(f"{study} lacks {file}. Restore it from a copy.")
    return JointLog.read(study / recording.imported_joints)


def _joint_columns(joints: JointLog) -> dict[str, Any]:
    both = {layout.ACTION: joints.sent, layout.STATE: joints.measured}
    return {key: matrix for key, matrix in both.items() if matrix is not None and joints.names}


def _shape(info: Info) -> str:
    described = (
        f"{key} {'x'.join(map(str, feature.size)) if feature.is_camera else ' '.join(feature.labels)}"
        for key, feature in sorted(info.features.items())
        if feature.is_camera or checks.is_learned(key)
    )
    return f"{info.fps:g} fps, {', '.join(described)}"


def _sampled_stats(video: VideoIndex) -> dict[str, Any]:
    """A camera's statistics over a few frames. An imported rollout comes with none."""
    frames = np.linspace(0, len(video.times_s) - 1, _SAMPLED_FRAMES, dtype=int)
    pictures = (picture for frame in frames for picture in islice(video.pictures(int(frame), 1), 1))
    sampled = [picture.to_ndarray(format="rgb24")[::4, ::4].reshape(-1, 3) for picture in pictures]
    pixels = np.concatenate(sampled).astype(np.float64) / 255
    values = (pixels.min(0), pixels.max(0), pixels.mean(0), pixels.std(0))
    return {name: value.reshape(3, 1, 1).tolist() for name, value in zip(MOMENTS, values, strict=True)}
