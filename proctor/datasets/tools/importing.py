"""Writes a dataset from episodes that were read out of another format, and encodes their pictures."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from proctor.core.arm import CameraSpec, Frame
from proctor.core.errors import ProctorError
from proctor.core.progress import OnProgress, Progress
from proctor.datasets import layout, stats
from proctor.datasets.tools.metadata import SETUP, Derivation, Info, counter_features
from proctor.datasets.tools.output import Written, new_folder
from proctor.datasets.tools.remux import PackedFiles
from proctor.datasets.tools.video_index import read_video_index
from proctor.datasets.tools.writer import EpisodeSlice, Writer
from proctor.datasets.video import ColourEncoder

SOURCE_FILE = "source_file"
"""The column of `meta/episodes` that says where an episode was imported from."""

type PixelCounts = dict[str, NDArray[np.int64]]
"""For each camera and colour channel, how many sampled pixels had each level."""


@dataclass(frozen=True)
class Contents:
    """What all the imported episodes must have in common."""

    fps: int
    robot_type: str | None
    simulated: bool | None
    arrays: dict[str, dict[str, Any]]
    """The feature of each column of numbers."""
    cameras: dict[str, CameraSpec]

    def info(self) -> Info:
        videos = {
            layout.video_key(name): layout.video_feature(camera, self.fps)
            for name, camera in self.cameras.items()
        }
        features = self.arrays | videos | counter_features()
        return Info.model_validate({"fps": self.fps, "robot_type": self.robot_type, "features": features})

    def require_like(self, first: "Contents", name: object, first_name: object) -> None:
        for part, value in vars(self).items():
            if value != vars(first)[part]:
                raise ProctorError(
                    f"{name} differs from {first_name} in its {part.replace('_', ' ')}: {value}, against "
                    f"{vars(first)[part]}. Import each rig's episodes by themselves."
                )


@dataclass(frozen=True)
class SourceEpisode:
    """One episode, as it was read from another format."""

    arrays: Mapping[str, NDArray[Any]]
    """Rows x values, for each column."""
    pictures: Iterable[tuple[str, NDArray[np.uint8]]]
    """A camera's name and its next RGB picture. Each camera has one for each row."""
    instructions: Sequence[str]
    """The instruction of each row."""
    listed: Mapping[str, str | None] = field(default_factory=dict)
    """Its `SOURCE_FILE` and `SETUP`."""


def write_imported(
    contents: Contents,
    episodes: Iterable[SourceEpisode],
    total: int,
    out: Path,
    notes: Sequence[str],
    on_progress: OnProgress,
) -> Written:
    counts: PixelCounts = defaultdict(lambda: np.zeros((3, 256), np.int64))
    blank = _picture_stats({name: np.ones((3, 256), np.int64) for name in contents.cameras}, 1)
    texts = (pa.field(name, pa.string()) for name in (SETUP, SOURCE_FILE))
    carried = pa.schema([*pa.Table.from_pylist([_flat(blank)]).schema, *texts])
    with new_folder(out, []) as root, Writer(root, contents.info(), PackedFiles, carried) as writer:
        for episode in episodes:
            drafts = {name: f"{name}-{writer.episodes}.mp4" for name in contents.cameras}
            own = _encode(episode, contents, {name: root / draft for name, draft in drafts.items()})
            rows = pa.table({key: _column(episode.arrays[key]) for key in contents.arrays})
            videos = {layout.video_key(name): (read_video_index(root, drafts[name]), 0) for name in own}
            listed = {**episode.listed, **_flat(_picture_stats(own, len(rows)))}
            writer.add(EpisodeSlice(rows, episode.instructions, videos, listed=listed))
            for name in own:
                counts[name] += own[name]
                (root / drafts[name]).unlink()
            on_progress(Progress(writer.episodes, total))
        writer.finish(
            _picture_stats(counts, writer.frames), Derivation(tool="import", simulated=contents.simulated)
        )
    return Written(out, writer.episodes, writer.frames, tuple(notes))


def camera_spec(name: str, width: int, height: int) -> CameraSpec:
    """Raises `ValueError` unless a camera of this name and size can be written."""
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise ValueError(f"the camera {name!r} needs a name of letters, digits, '_', '-' and '.'")
    if not height * width or height % 2 or width % 2:
        raise ValueError(f"the camera {name} is {width}x{height}, and H.264 needs an even width and height")
    return CameraSpec(width=width, height=height)


def numerical_order(name: object) -> str:
    """A key to sort by, so that `episode_10` follows `episode_9`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(name).casefold())


def visible_files(folder: Path, suffixes: Sequence[str]) -> list[Path]:
    """The files of these kinds in a folder and in its subfolders, in numerical order."""
    paths = (path for path in folder.rglob("*") if path.suffix.lower() in suffixes and path.is_file())
    visible = (path for path in paths if not any(part[0] == "." for part in path.relative_to(folder).parts))
    return sorted(visible, key=numerical_order)


def _encode(episode: SourceEpisode, contents: Contents, paths: Mapping[str, Path]) -> PixelCounts:
    with ExitStack() as stack:
        encoders = {
            name: stack.enter_context(closing(ColourEncoder(paths[name], camera, contents.fps)))
            for name, camera in contents.cameras.items()
        }
        for name, pixels in episode.pictures:
            encoders[name].wait_for_room()
            encoders[name].add(Frame(pixels, captured_ns=0))
        for encoder in encoders.values():
            encoder.finish().result()
    return {name: encoder.pixel_counts for name, encoder in encoders.items()}


def _column(values: NDArray[Any]) -> pa.Array:
    flat, width = pa.array(values.astype(values.dtype.name).ravel()), values.shape[1]
    return flat if width == 1 else pa.FixedSizeListArray.from_arrays(flat, width)


def _picture_stats(counts: PixelCounts, frames: int) -> dict[str, dict[str, list[Any]]]:
    levels = np.arange(256, dtype=np.float64) / 255
    distributions = {
        layout.video_key(name): [stats.Distribution.of_counts(levels, channel) for channel in channels]
        for name, channels in counts.items()
    }
    return stats.for_lerobot(distributions, frames)


def _flat(summaries: dict[str, dict[str, list[Any]]]) -> dict[str, Any]:
    return {f"stats/{key}/{name}": value for key, own in summaries.items() for name, value in own.items()}
