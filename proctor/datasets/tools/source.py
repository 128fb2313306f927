"""Reads a dataset one episode at a time, however its episodes are spread over its files."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pydantic import Field, TypeAdapter, ValidationError

from proctor.core import limits
from proctor.core.errors import ProctorError
from proctor.core.utils.files import read_json
from proctor.datasets import journal, layout
from proctor.datasets.tools.metadata import COUNTERS, DERIVATION, SETUP, Derivation, Info, read_info
from proctor.study.folder import Study

STUDY_EPISODES = "episodes"
_LISTINGS = "meta/episodes/*/*.parquet"
_ROWS_AT_ONCE, _LISTED_AT_ONCE, _BUFFER_BYTES = 1024, 64, 2**20
_COUNT: TypeAdapter[int] = TypeAdapter(Annotated[int, Field(ge=0, lt=2**63)])
_SECONDS: TypeAdapter[float] = TypeAdapter(Annotated[float, Field(gt=-1e9, lt=1e9)])
_OPTIONAL: dict[str, TypeAdapter[Any]] = {
    "dataset_from_index": _COUNT,
    "dataset_to_index": _COUNT,
    "tasks": TypeAdapter(list[str | None] | str),
}


class DamageError(ProctorError):
    """A dataset's file is missing or unreadable. `verify` reports the `fault` and continues."""

    def __init__(self, root: Path, fault: str) -> None:
        super().__init__(f"In {root}, {fault} Run `proctor dataset verify` on it to see all that is wrong.")
        self.fault = fault


@dataclass(frozen=True)
class Span:
    """An episode's time range in a video file."""

    file: str
    from_s: float
    to_s: float


@dataclass(frozen=True)
class Episode:
    """One episode of a dataset: its length, and where its rows and videos are."""

    index: int
    length: int
    data_file: str
    videos: Mapping[str, Span]
    listed: Mapping[str, Any]
    """Its row of `meta/episodes`."""


@dataclass(frozen=True)
class Dataset:
    """A LeRobot v3.0 dataset, opened for reading."""

    root: Path
    info: Info

    @classmethod
    def open(cls, root: Path) -> Self:
        """Open a dataset's folder or, given a study's folder, the study's episodes."""
        root = root / STUDY_EPISODES if Study.exists(root) else root
        return cls(root, read_info(root))

    @property
    def cameras(self) -> list[str]:
        return [key for key, feature in self.info.features.items() if feature.is_camera]

    @cached_property
    def depth_cameras(self) -> list[str]:
        """The short names of the cameras that have Proctor's own depth files."""
        found = [path.name.removeprefix("depth_mm.") for path in self.root.glob("depth/depth_mm.*")]
        return sorted({*found, *(self.manifest.rig.depth_cameras if self.manifest else ())})

    @cached_property
    def manifest(self) -> journal.DatasetManifest | None:
        """Proctor's manifest. Only a dataset that is still as Proctor recorded it has one."""
        path = self.root / layout.MANIFEST
        return journal.read(journal.DatasetManifest, path) if path.exists() else None

    @cached_property
    def simulated(self) -> bool | None:
        return self.manifest.rig.simulated if self.manifest else self._derivation.simulated

    @cached_property
    def protocol(self) -> dict[str, Any] | None:
        """The settings that it was recorded under, if Proctor recorded it."""
        plan = self.root / layout.COLLECTION / "plan.json"
        if not self.study and not plan.exists():
            return self._derivation.protocol
        config: dict[str, Any] = (
            self.study.manifest.config if self.study else read_json(plan).get("config", {})
        )
        return config.get("protocol")

    @cached_property
    def study(self) -> Study | None:
        root = self.root.resolve()
        return Study.open(root.parent) if root.name == STUDY_EPISODES and Study.exists(root.parent) else None

    @cached_property
    def tasks(self) -> list[str]:
        """The instructions, in order of `task_index`.

        LeRobot treats `task_index` as a row number, and the pandas index, whatever its name, as the text.
        """
        with self._reading(layout.TASKS) as file:
            limits.DATASET_TASKS.check(file.metadata.num_rows, self.root)
            limits.TASK_BYTES.check(unpacked_bytes(file), self.root / layout.TASKS)
            tasks = file.read(use_threads=False).to_pandas(use_threads=False)
        if not all(isinstance(text, str) for text in tasks.index):
            raise DamageError(self.root, f"{layout.TASKS} does not have the instructions as its index.")
        if "task_index" not in tasks or list(tasks["task_index"]) != list(range(len(tasks))):
            raise DamageError(self.root, f"{layout.TASKS} does not number its rows from 0, in order.")
        return list(tasks.index)

    @cached_property
    def stats(self) -> dict[str, Any]:
        path = self.root / layout.STATS
        return read_json(path) if path.exists() else {}

    @cached_property
    def listing_files(self) -> list[str]:
        files = sorted(path.relative_to(self.root).as_posix() for path in self.root.glob(_LISTINGS))
        if not files:
            raise DamageError(self.root, "meta/episodes lists no episodes.")
        return files

    @cached_property
    def listing_schema(self) -> pa.Schema:
        with self._reading(self.listing_files[-1]) as file:
            schema = file.schema_arrow.remove_metadata()
        return (
            schema.append(pa.field(SETUP, pa.string()))
            if self.study and SETUP not in schema.names
            else schema
        )

    def episodes(self) -> Iterator[Episode]:
        for name in self.listing_files:
            yield from self.listed_in(name)

    def listed_in(self, name: str) -> Iterator[Episode]:
        with self._reading(name) as file:
            # Only a camera's statistics are of use to a tool, and these columns are most of the file.
            unused = tuple(f"stats/{key}/" for key in self.info.features if key not in self.cameras)
            columns = [column for column in file.schema_arrow.names if not column.startswith(unused)]
            for batch in file.iter_batches(_LISTED_AT_ONCE, columns=columns, use_threads=False):
                for listed in batch.to_pylist():
                    yield self._episode(name, listed)

    def runs(self, name: str, columns: Sequence[str] | None = None) -> Iterator[tuple[int, pa.Table]]:
        """A data file's rows, cut wherever `episode_index` changes."""
        for index, parts in groupby(self._batches(name, columns), key=lambda part: part[0]):
            batches, rows = [], 0
            for _, batch in parts:
                batches.append(batch)
                rows += len(batch)
                limits.EPISODE_ROWS.check(rows, f"Episode {index} of {self.root}")
            yield index, pa.Table.from_batches(batches)

    def read(
        self, columns: Sequence[str] | None = None, chosen: Collection[int] | None = None
    ) -> Iterator[tuple[Episode, pa.Table]]:
        """Each episode with its rows. `columns` must include `episode_index`."""
        wanted = (episode for episode in self.episodes() if chosen is None or episode.index in chosen)
        unread = set(range(self.info.total_episodes) if chosen is None else chosen)
        for name, episodes in groupby(wanted, key=lambda episode: episode.data_file):
            runs = self.runs(name, columns)
            for episode in episodes:
                if episode.index not in unread:
                    raise DamageError(self.root, f"episode {episode.index} is listed twice or not counted.")
                unread.remove(episode.index)
                rows = next((rows for index, rows in runs if index == episode.index), None)
                if rows is None:
                    raise DamageError(self.root, f"{name} has no rows of episode {episode.index}.")
                yield episode, rows
        if unread:
            raise DamageError(self.root, f"meta/episodes does not list episode {min(unread)}.")

    def instructions(self, rows: pa.Table) -> list[str]:
        """Each row's instruction. A policy is trained on these, whatever `meta/episodes` says."""
        numbers = rows["task_index"].to_pylist()
        if not set(numbers) <= set(range(len(self.tasks))):
            raise DamageError(self.root, f"a task_index is not in {layout.TASKS}.")
        return [self.tasks[number] for number in numbers]

    def _batches(self, name: str, columns: Sequence[str] | None) -> Iterator[tuple[int, pa.RecordBatch]]:
        with self._reading(name) as file:
            present = file.schema_arrow.names
            if absent := [key for key in columns or self.info.columns if key not in present]:
                raise DamageError(self.root, f"{name} lacks the column {absent[0]}.")
            for field in file.schema_arrow:
                if not self._fits(field):
                    raise DamageError(self.root, f"{name} stores {field.name} as {field.type}.")
            for batch in file.iter_batches(_ROWS_AT_ONCE, columns=columns, use_threads=False):
                if batch["episode_index"].null_count:
                    raise DamageError(self.root, f"{name} has rows with no episode_index.")
                episodes = batch["episode_index"].to_numpy()
                for start, stop in pairwise([0, *(np.flatnonzero(np.diff(episodes)) + 1), len(batch)]):
                    yield int(episodes[start]), batch.slice(start, stop - start)

    def _fits(self, field: pa.Field) -> bool:
        """Whether a column that must hold numbers does."""
        kind, feature = getattr(field.type, "storage_type", field.type), self.info.features.get(field.name)
        if field.name in COUNTERS:
            return bool((pa.types.is_floating if field.name == "timestamp" else pa.types.is_integer)(kind))
        while kind.num_fields == 1:
            kind = kind.field(0).type
        return not (feature and feature.is_numeric) or bool(pa.types.is_primitive(kind))

    def _episode(self, name: str, listed: dict[str, Any]) -> Episode:
        def value[Value](column: str, kind: TypeAdapter[Value]) -> Value:
            try:
                return kind.validate_python(listed.get(column))
            except ValidationError:
                fault = f"{name} has a row that lacks a value: {column} is {listed.get(column)!r:.40}."
                raise DamageError(self.root, fault) from None

        def file(template: str | None, group: str, **fields: str) -> str:
            place = {part: value(f"{group}/{part}", _COUNT) for part in ("chunk_index", "file_index")}
            return (template or "").format(**place, **fields)

        videos = {
            key: Span(
                file(self.info.video_path, f"videos/{key}", video_key=key),
                *(value(f"videos/{key}/{end}_timestamp", _SECONDS) for end in ("from", "to")),
            )
            for key in self.info.videos
        }
        for column, kind in _OPTIONAL.items():
            if listed.get(column) is not None:
                listed[column] = value(column, kind)
        if isinstance(listed.get("trial"), str) and listed["trial"] in self._study_setups:
            listed[SETUP] = self._study_setups[listed["trial"]]
        index, length = value("episode_index", _COUNT), value("length", _COUNT)
        return Episode(index, length, file(self.info.data_path, "data"), videos, listed)

    @cached_property
    def _derivation(self) -> Derivation:
        path = self.root / DERIVATION
        return journal.read(Derivation, path) if path.exists() else Derivation(tool="")

    @cached_property
    def _study_setups(self) -> dict[str, str]:
        trials = self.study.snapshot().trials if self.study else ()
        return {trial.id: json.dumps(trial.setup) for trial in trials}

    @contextmanager
    def _reading(self, name: str) -> Iterator[pq.ParquetFile]:
        if not (self.root / name).is_file():
            raise DamageError(self.root, f"{name} is missing.")
        try:
            with pq.ParquetFile(self.root / name, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
                yield file
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise DamageError(self.root, f"{name} cannot be read ({str(error).strip(' .\n')}).") from None


def unpacked_bytes(file: pq.ParquetFile) -> int:
    """A Parquet file's uncompressed size, according to its footer."""
    return sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))


def numbers(rows: pa.Table, key: str) -> NDArray[Any]:
    """A column as rows x values, however deeply its lists are nested. A null becomes NaN."""
    values = rows[key].combine_chunks()
    values = values.storage if isinstance(values, pa.ExtensionArray) else values
    while pa.types.is_nested(values.type):
        values = values.flatten()
    flat: NDArray[Any] = values.to_numpy(zero_copy_only=False)
    return flat.reshape(len(rows), -1)
