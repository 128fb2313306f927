"""The Parquet files of one episode, and the list of instructions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from proctor.datasets import layout, stats
from proctor.datasets.staged import StagedEpisode
from proctor.datasets.stats import Distribution, Distributions

type Columns = Mapping[str, NDArray[Any]]

_COUNTERS = ("timestamp", "frame_index", "episode_index", "index", "task_index")
_OF_ITS_ATTEMPT = ("attempt", "trial", "length", "tasks")


def columns(
    episode: StagedEpisode, rows: NDArray[np.void], *, index: int, first_frame: int, task: int
) -> Columns:
    frame = np.arange(episode.frames, dtype=np.int64)
    constants = {
        "episode_index": index,
        "task_index": task,
        "attempt": episode.attempt,
        "trial": episode.trial,
    }
    return {
        **{name: rows[name] for name in rows.dtype.names or ()},
        "timestamp": (frame / episode.rig.fps).astype(np.float32),
        "frame_index": frame,
        "index": first_frame + frame,
        **{name: np.full(episode.frames, value) for name, value in constants.items()},
    }


def distributions(data: Columns, pixel_counts: Mapping[str, list[list[int]]]) -> Distributions:
    """The distributions of LeRobot's own features.

    The other columns are never normalised, and need not be finite.
    """
    levels = np.arange(256, dtype=np.float64) / 255
    numbers = {
        key: [Distribution.of(dimension) for dimension in data[key].reshape(len(data[key]), -1).T]
        for key in (layout.ACTION, layout.STATE, *_COUNTERS)
    }
    images = {
        layout.video_key(camera): [Distribution.of_counts(levels, np.array(counts)) for counts in channels]
        for camera, channels in pixel_counts.items()
    }
    return numbers | images


def data_file(rig: layout.RigIdentity, data: Columns) -> bytes:
    arrays = {}
    for key, feature in layout.features(rig, interventions=layout.INTERVENTION in data).items():
        if feature["dtype"] != "video":
            flat, width = pa.array(data[key].ravel(), type=feature["dtype"]), feature["shape"][0]
            # LeRobot reads a feature of one number as a scalar.
            arrays[key] = flat if width == 1 else pa.FixedSizeListArray.from_arrays(flat, width)
    return _parquet(pa.table(arrays))


def listing_file(
    episode: StagedEpisode, own: Distributions, extras: Mapping[str, object], *, index: int, first_frame: int
) -> bytes:
    """The episode's row of `meta/episodes`."""
    position = layout.position(index)
    span = {"from_timestamp": 0.0, "to_timestamp": episode.frames / episode.rig.fps}
    groups: dict[str, Mapping[str, object]] = {
        "data": position,
        **{f"videos/{layout.video_key(camera)}": position | span for camera in episode.rig.cameras},
        **{f"stats/{key}": values for key, values in stats.for_lerobot(own, episode.frames).items()},
        "meta/episodes": position,
    }
    row = {
        "episode_index": index,
        "tasks": [episode.instruction],
        "length": episode.frames,
        "dataset_from_index": first_frame,
        "dataset_to_index": first_frame + episode.frames,
        **episode.model_dump(include={"attempt", "trial", "late_frames", "repeated_frames"}),
        **extras,
        **{f"{group}/{name}": value for group, values in groups.items() for name, value in values.items()},
    }
    return _parquet(pa.Table.from_struct_array(pa.array([row])))


def tasks_file(instructions: Sequence[str]) -> bytes:
    """The contents of `meta/tasks.parquet`. LeRobot looks an instruction up in the pandas index."""
    import pandas as pd  # Here, so that a study with no dataset does not wait for it.

    frame = pd.DataFrame({"task_index": range(len(instructions))}, index=pd.Index(instructions, name="task"))
    return _parquet(pa.Table.from_pandas(frame, nthreads=1))


def read_tasks(path: Path) -> list[str]:
    return list(_read(path, ["task"])["task"].to_pylist())


def read_listing(path: Path) -> dict[str, Any]:
    """What an episode's row of `meta/episodes` says of its attempt. Any other file raises `ValueError`."""
    [row] = _read(path, _OF_ITS_ATTEMPT).to_pylist()
    if missing := set(_OF_ITS_ATTEMPT) - row.keys():
        raise ValueError(f"It has no column {min(missing)}.")
    return dict(row)


def read_columns(path: Path, names: Sequence[str] | None = None) -> Columns:
    table = _read(path, names)
    return {name: np.array(table[name].to_pylist()) for name in table.column_names}


def holds_rows(path: Path, rows: NDArray[np.void]) -> bool:
    """Whether an episode's data file was made from these staged rows."""
    names = rows.dtype.names or ()
    saved = read_columns(path, names)
    return all(np.array_equal(saved[name].ravel(), rows[name].ravel(), equal_nan=True) for name in names)


def _read(path: Path, columns: Sequence[str] | None) -> pa.Table:
    # Arrow takes a relative path with a colon for a URI.
    with pq.ParquetFile(path.absolute()) as file:
        return file.read(columns, use_threads=False)


def _parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, use_dictionary=False)
    return bytes(sink.getvalue())
