"""What makes one episode unfit for training. `verify` lists these faults, and the other tools stop at one."""

import math
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
from PIL import Image

from proctor.core.errors import ProctorError
from proctor.datasets import layout
from proctor.datasets.tools.metadata import OPENPI_STATE
from proctor.datasets.tools.source import DamageError, Dataset, Episode, Span, numbers
from proctor.datasets.tools.video_index import TOLERANCE_S, read_video_index

DEPTH = "depth_mm."
_TRIM = "`proctor dataset trim` cuts an episode to its shortest stream."


def is_learned(key: str) -> bool:
    """Whether LeRobot or openpi feeds this feature to a policy."""
    return key.startswith(("observation", "action")) or key == OPENPI_STATE


def is_on_time(rows: pa.Table, fps: float) -> bool:
    """Whether each row's `timestamp` is its number divided by the rate."""
    return bool((np.abs(rows["timestamp"].to_numpy() - np.arange(len(rows)) / fps) <= TOLERANCE_S).all())


def row_faults(dataset: Dataset, rows: pa.Table) -> Iterator[str]:
    frames = np.arange(len(rows))
    if not np.array_equal(rows["frame_index"].to_numpy(), frames):
        yield "frame_index does not count up from 0, so rows are missing, repeated or out of order."
    elif dataset.info.videos and not is_on_time(rows, dataset.info.fps):
        yield f"timestamp is not frame_index / {dataset.info.fps}, so LeRobot cannot find the frames."
    for key, feature in dataset.info.features.items():
        if feature.is_numeric and is_learned(key):
            try:
                values = numbers(rows, key).reshape(len(rows), math.prod(feature.shape)).astype(np.float64)
            except (ValueError, TypeError):
                yield f"{key} does not have the shape {list(feature.shape)} in every row."
                continue
            if not np.isfinite(values).all():
                yield f"{key} has values that are not finite."


def streams(dataset: Dataset, episode: Episode) -> dict[str, Span]:
    """An episode's videos, and its depth files if Proctor recorded any. A depth file holds one episode."""
    whole_s = episode.length / dataset.info.fps
    depth = {
        f"{DEPTH}{camera}": Span(layout.depth_path(episode.index, camera), 0.0, whole_s)
        for camera in dataset.depth_cameras
    }
    return {**episode.videos, **depth}


def whole_stream(dataset: Dataset, span: Span) -> int:
    """A stream's number of frames, or 0 if it is damaged: it has no frames, or it continues after a gap."""
    fps, video = dataset.info.fps, read_video_index(dataset.root, span.file)
    count = video.count(span, fps)
    ends = video.first(span) + count == len(video.times_s) or count == round((span.to_s - span.from_s) * fps)
    return count if ends else 0


def video_faults(dataset: Dataset, key: str, span: Span, length: int) -> Iterator[str]:
    video = read_video_index(dataset.root, span.file)
    if key in dataset.info.features and video.size != (size := dataset.frame_size(key)):
        yield f"{key} is {video.size[0]}x{video.size[1]}, not {size[0]}x{size[1]} like the dataset."
    first, count = video.first(span), video.count(span, dataset.info.fps)
    if ((first <= video.broken) & (video.broken < first + length)).any():
        yield f"{span.file} is cut short or overwritten."
    elif count < length:
        next_s = span.from_s + count / dataset.info.fps
        why = _TRIM if whole_stream(dataset, span) else f"The next is not at {next_s:.3f} s."
        yield f"{key} has {count} frames for {length} rows. {why}"


def picture(dataset: Dataset, key: str, cell: pa.StructScalar) -> Image.Image:
    """Decode an image that is stored in the data table and not in a video."""
    image = dataset.decode(key, cell)
    if image.size != dataset.frame_size(key):
        raise DamageError(dataset.root, f"{key} has a picture of another size than the dataset's.")
    return image


def require_undamaged(dataset: Dataset, episode: Episode, rows: pa.Table, keys: Collection[str]) -> None:
    """Refuse a damaged episode, since renumbering its rows would hide the damage.

    `keys` are the streams to check.
    """
    faults = list(row_faults(dataset, rows))
    for key, span in streams(dataset, episode).items():
        faults += video_faults(dataset, key, span, len(rows)) if key in keys else ()
    if faults:
        raise _damaged(dataset, episode, faults[0])


def require_length(dataset: Dataset, episode: Episode, rows: pa.Table) -> None:
    if len(rows) != episode.length:
        raise _damaged(dataset, episode, f"it has {len(rows)} rows, and lists {episode.length}. {_TRIM}")


def _damaged(dataset: Dataset, episode: Episode, fault: str) -> ProctorError:
    return ProctorError(
        f"Episode {episode.index} of {dataset.root} is damaged: {fault}\n`proctor dataset verify` names "
        "every such episode, and `proctor dataset merge --drop` leaves them out."
    )
