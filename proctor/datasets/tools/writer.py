"""Writes the dataset that a tool makes, an episode at a time, with new counters and statistics."""

import json
import math
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from proctor.core.errors import ProctorError
from proctor.datasets import layout, tables
from proctor.datasets.tools import checks, remux, timing
from proctor.datasets.tools.features import as_declared
from proctor.datasets.tools.metadata import COUNTERS, DERIVATION, Derivation, Info
from proctor.datasets.tools.quantiles import Column, Summary, summarise
from proctor.datasets.tools.source import numbers
from proctor.datasets.tools.video_index import VideoIndex

EPISODES_PER_FILE = 200
"""Parquet keeps a record of each episode in memory until its file is closed."""
_LISTED_AT_ONCE = 50
_WIDEST = 1024
"""A feature of more numbers, such as a point cloud, keeps the statistics that it came with."""


@dataclass(frozen=True)
class EpisodeSlice:
    """The rows and video frames of one episode, to be written into a dataset."""

    rows: pa.Table
    instructions: Sequence[str]
    """The instruction of each row."""
    videos: Mapping[str, tuple[VideoIndex, int]]
    """For each video feature, a file and the frame of the first row."""
    depth: Mapping[str, tuple[VideoIndex, int]] = field(default_factory=dict)
    """The same, for each camera with Proctor's own depth files."""
    listed: Mapping[str, Any] = field(default_factory=dict)
    """Further columns of `meta/episodes`, its cameras' statistics among them."""
    tasks: Sequence[str] = ()
    """The source's list of tasks, which GR00T's `annotation.*` columns refer to."""


class Writer:
    """A context manager that writes a new dataset, one episode at a time.

    `carried` is the schema of each slice's `listed`. `summarised` names extra features to compute statistics
    for.
    """

    def __init__(
        self,
        root: Path,
        info: Info,
        open_sink: Callable[[Path, str, Info], remux.VideoSink],
        carried: pa.Schema,
        summarised: Collection[str] = (),
    ) -> None:
        self._root, self._info, self._carried = root, info, carried
        self.episodes = self.frames = 0
        self._tasks: dict[str, int] = {}
        self._listed: list[dict[str, Any]] = []
        self._scratch = root / "columns"
        self._scratch.mkdir()
        self._columns = {
            key: Column(self._scratch / str(number))
            for number, (key, feature) in enumerate(info.features.items())
            if feature.is_numeric and math.prod(feature.shape) <= _WIDEST
            if (checks.is_learned(key) or key in COUNTERS or key in summarised)
        }
        self._sinks = {key: open_sink(root, key, info) for key in info.videos}
        self._data, self._listing = _Series(root, layout.data_path), _Series(root, layout.listing_path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with ExitStack() as stack:
            stack.callback(self._data.close)
            stack.callback(self._listing.close)
            for sink in self._sinks.values():
                stack.callback(sink.close)

    def add(self, episode_slice: EpisodeSlice) -> None:
        rows, fps = self._renumbered(episode_slice), self._info.fps
        if (
            self._data.tables >= EPISODES_PER_FILE
            or self._data.bytes >= self._info.data_files_size_in_mb * 2**20
        ):
            self._data.close()
        groups: dict[str, Mapping[str, Any]] = {"data": layout.position(self._data.write(rows))}
        for key, (video, first) in episode_slice.videos.items():
            file, from_s = self._sinks[key].add(video, first, len(rows))
            span = {"from_timestamp": from_s, "to_timestamp": from_s + len(rows) / fps}
            groups[f"videos/{key}"] = layout.position(file) | span
        for camera, (video, first) in episode_slice.depth.items():
            remux.cut_depth(
                video, self._root / layout.depth_path(self.episodes, camera), first, len(rows), fps
            )
        for key, column in self._columns.items():
            column.add(values := numbers(rows, key))
            groups[f"stats/{key}"] = self._stored(key, summarise(values), len(rows))
        groups["meta/episodes"] = layout.position(self.episodes // EPISODES_PER_FILE)
        own = {
            "episode_index": self.episodes,
            "tasks": list(dict.fromkeys(episode_slice.instructions)),
            "length": len(rows),
            "dataset_from_index": self.frames,
            "dataset_to_index": self.frames + len(rows),
            **timing.counts(rows, fps),
            **{
                f"{group}/{name}": value for group, values in groups.items() for name, value in values.items()
            },
        }
        if not self.episodes:
            typed = pa.Table.from_pylist([own]).schema
            self._carried = pa.schema(
                [*typed, *(column for column in self._carried if column.name not in own)]
            )
        self._listed.append({**episode_slice.listed, **own})
        self.episodes, self.frames = self.episodes + 1, self.frames + len(rows)
        if len(self._listed) == _LISTED_AT_ONCE:
            self._write_listing()

    def finish(self, kept_stats: Mapping[str, Any], derivation: Derivation) -> None:
        """Write the metadata.

        `info.json` comes last, so that even the hidden draft cannot be opened before it is complete.
        """
        self._write_listing()
        self.__exit__()
        stats = {
            key: self._stored(key, column.summary(), self.frames) for key, column in self._columns.items()
        }
        shutil.rmtree(self._scratch)
        info = self._info.model_dump(mode="json", exclude={"features", "total_videos", "total_chunks"}) | {
            "codebase_version": "v3.0",
            "total_episodes": self.episodes,
            "total_frames": self.frames,
            "total_tasks": len(self._tasks),
            "chunks_size": layout.FILES_PER_CHUNK,
            "splits": self._info.splits or {"train": f"0:{self.episodes}"},
            "data_path": layout.DATA_PATH,
            "video_path": layout.VIDEO_PATH if self._sinks else None,
            "features": {key: f.model_dump(exclude_unset=True) for key, f in self._info.features.items()},
        }
        (self._root / layout.TASKS).write_bytes(tables.tasks_file(list(self._tasks)))
        (self._root / DERIVATION).parent.mkdir()
        documents = {
            layout.STATS: {key: kept_stats[key] for key in self._info.features if key in kept_stats} | stats,
            DERIVATION: derivation.model_dump(),
            layout.INFO: info,
        }
        for name, content in documents.items():
            (self._root / name).write_text(json.dumps(content, indent=2), encoding="utf-8")

    def _renumbered(self, episode_slice: EpisodeSlice) -> pa.Table:
        frames = np.arange(len(episode_slice.rows))
        counters = {
            "timestamp": frames / self._info.fps,
            "frame_index": frames,
            "episode_index": np.full(len(frames), self.episodes),
            "index": self.frames + frames,
            "task_index": np.array(
                [self._tasks.setdefault(t, len(self._tasks)) for t in episode_slice.instructions]
            ),
        }
        rows = episode_slice.rows
        for key, feature in self._info.features.items():
            if key.startswith("annotation.") and "int" in feature.dtype:
                counters[key] = self._annotations(episode_slice, key, counters["task_index"])
        for key, values in counters.items():
            rows = rows.drop_columns([key] if key in rows.column_names else [])
            rows = rows.append_column(key, pa.array(values.astype(self._info.features[key].dtype)))
        # Hugging Face's note of the columns' types stays, for its viewer. That of pandas counts the rows.
        notes = {key: note for key, note in (rows.schema.metadata or {}).items() if key == b"huggingface"}
        stored = rows.select(self._info.columns)
        declared = pa.table(
            {key: as_declared(stored, key, self._info.features[key]) for key in stored.column_names}
        )
        return declared.replace_schema_metadata(
            notes if declared.schema.types == stored.schema.types else None
        )

    def _annotations(self, episode_slice: EpisodeSlice, key: str, new_tasks: NDArray[Any]) -> NDArray[Any]:
        """A column of GR00T's task numbers, numbered anew. One that is its row's task follows that."""
        old, tasks = numbers(episode_slice.rows, key), episode_slice.tasks
        if old.shape[1] != 1 or not np.isin(old, np.arange(len(tasks))).all():
            raise ProctorError(
                f"The column {key} should hold task numbers, as in GR00T's layout, and holds others. "
                "Remove it first, with lerobot-edit-dataset."
            )
        rows = zip(old[:, 0], episode_slice.rows["task_index"].to_numpy(), new_tasks, strict=True)
        return np.array(
            [
                new if number == task else self._tasks.setdefault(tasks[int(number)], len(self._tasks))
                for number, task, new in rows
            ]
        )

    def _stored(self, key: str, summary: Summary, count: int) -> dict[str, Any]:
        shape = self._info.features[key].shape
        return {name: values.reshape(shape).tolist() for name, values in summary.items()} | {"count": [count]}

    def _write_listing(self) -> None:
        if self._listed:
            self._listing.write(pa.Table.from_pylist(self._listed, self._carried))
        if self.episodes % EPISODES_PER_FILE == 0:
            self._listing.close()
        self._listed = []


class _Series:
    """Numbered Parquet files of one schema. Writing after `close` starts the next."""

    def __init__(self, root: Path, name: Callable[[int], str]) -> None:
        self._root, self._name = root, name
        self._file: pq.ParquetWriter | None = None
        self._schema: pa.Schema | None = None
        self._number = -1
        self.tables = self.bytes = 0

    def write(self, table: pa.Table) -> int:
        """Write a table as one row group. Returns its file's number."""
        self._schema = self._schema or table.schema
        if self._file is None:
            self._number += 1
            path = self._root / self._name(self._number)
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = pq.ParquetWriter(path.absolute(), self._schema, use_dictionary=False)
        self._file.write_table(table if table.schema == self._schema else table.cast(self._schema))
        self.tables, self.bytes = self.tables + 1, self.bytes + table.nbytes
        return self._number

    def close(self) -> None:
        file, self._file, self.tables, self.bytes = self._file, None, 0, 0
        if file:
            file.close()
