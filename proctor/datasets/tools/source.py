"""Reads a dataset one episode at a time, however its episodes are spread over its files."""

import json
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice, pairwise
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field, TypeAdapter, ValidationError

from proctor.core import limits
from proctor.core.errors import ProctorError
from proctor.core.utils.files import read_json
from proctor.core.utils.pictures import DamagedPictureError, decoded
from proctor.datasets import journal, layout
from proctor.datasets.tools.metadata import COUNTERS, DERIVATION, SETUP, Derivation, Info, read_info
from proctor.study.folder import Study

STUDY_EPISODES = "episodes"
COPY_MENDS = "`proctor dataset merge` writes a copy without this fault, and so does `train`."
MISNUMBERED_TASKS = (
    f"{layout.TASKS} does not number its rows from 0, in order. Like LeRobot, Proctor takes task_index for "
    "the number of the row. Check that the episodes have the right instructions."
)
_LISTINGS = "meta/episodes/[!.]*/[!.]*.parquet"
"""Hidden files are passed over everywhere, since macOS writes a `._NAME` beside each file that it copies."""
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
    """A LeRobot dataset, opened for reading. This class reads v3.0, and `V2Dataset` the older formats."""

    root: Path
    info: Info
    hub_id: str | None = None
    """Set if `root` is a snapshot in the Hub's cache, where nothing may be written."""

    @staticmethod
    def open(root: Path, hub_id: str | None = None) -> "Dataset":
        """Open a dataset's folder or, given a study's folder, the study's episodes."""
        from proctor.datasets.tools.v2 import V2Dataset

        if Study.exists(study := root):
            root = study / STUDY_EPISODES
            if not any((root / name).exists() for name in (layout.INFO, layout.MANIFEST)):
                raise ProctorError(f"The study {study} has saved no episode yet. Run it, with record=true.")
        info = read_info(root)
        return V2Dataset.counted(root, info, hub_id) if info.is_v2 else Dataset(root, info, hub_id)

    @property
    def name(self) -> str:
        return self.hub_id.partition("@")[0].partition("/")[2] if self.hub_id else self.root.resolve().name

    @property
    def indices(self) -> Sequence[int]:
        """The `episode_index` of each episode, in ascending order."""
        return range(self.info.total_episodes)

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

    def recorded_since(self) -> range:
        """The episodes that a run has saved since the dataset was opened, or is saving. They are not read.

        Ask after looking at the files, and this accounts for all that a run had put among them.
        """
        pending, total = journal.pending(self.root), self.info.total_episodes
        if not pending and not (self.root / layout.MANIFEST).exists():
            return range(total, total)
        return range(total, max(pending.episodes if pending else 0, read_info(self.root).total_episodes))

    @cached_property
    def simulated(self) -> bool | None:
        return self.manifest.rig.simulated if self.manifest else self.derivation.simulated

    @cached_property
    def protocol(self) -> dict[str, Any] | None:
        """The settings that it was recorded under, if Proctor recorded it."""
        plan = self.root / layout.COLLECTION / "plan.json"
        if not self.study and not plan.exists():
            return self.derivation.protocol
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
        Other programs put the text in a column `task`.
        """
        index, columns = self._task_table
        texts = columns["task"] if self.has_task_column else index
        if not all(isinstance(text, str) for text in texts):
            raise DamageError(self.root, f"{layout.TASKS} has no instructions in its index or in `task`.")
        return texts

    @property
    def has_task_column(self) -> bool:
        """Whether the instructions are in a column, so that LeRobot gives a policy numbers in their place."""
        index, columns = self._task_table
        return "task" in columns and not all(isinstance(text, str) for text in index)

    @property
    def hidden_files(self) -> list[Path]:
        """The hidden files that LeRobot takes for tables, and fails on."""
        return [
            path for folder in ("data", "meta/episodes") for path in self.root.glob(f"{folder}/*/.*.parquet")
        ]

    def warnings(self) -> Iterator[str]:
        """What is unusual in the dataset's files, but can be read."""
        if hidden := self.hidden_files:
            yield (
                f"Hidden files such as {min(hidden).relative_to(self.root)}, which macOS leaves, were passed "
                f"over. LeRobot fails on them. {COPY_MENDS}"
            )
        if self.info.total_tasks != len(self.tasks) and not self.recorded_since():
            yield f"total_tasks in {layout.INFO} is not the number in {layout.TASKS}."
        if self.has_task_column:
            yield (
                f"{layout.TASKS} has the instructions in a column, so LeRobot gives a policy their numbers. "
                f"{COPY_MENDS}"
            )
        if self.misnumbers_tasks:
            yield MISNUMBERED_TASKS

    @property
    def misnumbers_tasks(self) -> bool:
        index, columns = self._task_table
        return "task_index" in columns and columns["task_index"] != list(range(len(index)))

    def episode_warnings(self, episode: Episode) -> Iterator[str]:
        """What was changed in an episode's rows as they were read. v3.0 is read as it is."""
        return iter(())

    @cached_property
    def stats(self) -> dict[str, Any]:
        path = self.root / layout.STATS
        return read_json(path) if path.exists() else {}

    @cached_property
    def listing_files(self) -> list[str]:
        files = sorted(path.relative_to(self.root).as_posix() for path in self.root.glob(_LISTINGS))
        later = {layout.listing_path(index) for index in self.recorded_since()}
        if not (files := [name for name in files if name not in later]):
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
        unread = set(self.indices if chosen is None else chosen)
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
        if not all(number in range(len(self.tasks)) for number in set(numbers)):
            raise DamageError(self.root, "a task_index is not in the list of tasks.")
        return [self.tasks[number] for number in numbers]

    def decode(self, key: str, cell: pa.StructScalar) -> Image.Image:
        """Decode an image that is stored in the data table."""
        try:
            return decoded(cell["bytes"].as_py() or b"", f"In {self.root}, {key}")
        except (DamagedPictureError, KeyError, TypeError):
            raise DamageError(self.root, f"{key} has a picture that cannot be decoded.") from None

    def frame_size(self, key: str) -> tuple[int, int]:
        """A camera's width and height.

        LeRobot never checks the declared size, so it is often wrong. If the first and the last episode agree
        on a size, that is the camera's.
        """
        if key not in self._frame_sizes:
            sizes = set()
            with suppress(ProctorError):
                sizes = set() if self.manifest else {self._stored_size(key, each) for each in self._ends}
            self._frame_sizes[key] = sizes.pop() if len(sizes) == 1 else self.info.features[key].size
        return self._frame_sizes[key]

    def _stored_size(self, key: str, episode: Episode) -> tuple[int, int]:
        from proctor.datasets.tools.video_index import read_video_index

        if key in episode.videos:
            return read_video_index(self.root, episode.videos[key].file).size
        for _, batch in self._batches(episode.data_file, ["episode_index", key]):
            return self.decode(key, batch[key][0]).size
        raise DamageError(self.root, f"{episode.data_file} has no rows.")

    @cached_property
    def _frame_sizes(self) -> dict[str, tuple[int, int]]:
        return {}

    @cached_property
    def _ends(self) -> list[Episode]:
        return [*islice(self.episodes(), 1), *deque(self.listed_in(self.listing_files[-1]), maxlen=1)]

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
                episodes = _as_numpy(batch["episode_index"])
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
        if isinstance(listed.get("tasks"), str):
            listed["tasks"] = [listed["tasks"]]
        if isinstance(listed.get("trial"), str) and listed["trial"] in self._study_setups:
            listed[SETUP] = self._study_setups[listed["trial"]]
        index, length = value("episode_index", _COUNT), value("length", _COUNT)
        return Episode(index, length, file(self.info.data_path, "data"), videos, listed)

    @cached_property
    def _task_table(self) -> tuple[list[Any], dict[str, list[Any]]]:
        """Its index and its other columns, as pandas would give them."""
        with self._reading(layout.TASKS) as file:
            limits.DATASET_TASKS.check(file.metadata.num_rows, self.root)
            limits.TASK_BYTES.check(unpacked_bytes(file), self.root / layout.TASKS)
            table = file.read(use_threads=False)
        columns, indexed = table.to_pydict(), (table.schema.pandas_metadata or {}).get("index_columns", ())
        levels = [columns.pop(name) for name in table.column_names if name in indexed]
        return levels[0] if len(levels) == 1 else list(range(len(table))), columns

    @cached_property
    def derivation(self) -> Derivation:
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
            with pq.ParquetFile(
                (self.root / name).absolute(), buffer_size=_BUFFER_BYTES, pre_buffer=False
            ) as file:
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
    return _as_numpy(values).reshape(len(rows), -1)


def _as_numpy(values: pa.Array) -> NDArray[Any]:
    """Plain numbers do without `to_numpy`, which first spends half a second importing pandas."""
    is_number = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    is_plain = is_number and not values.null_count
    return np.from_dlpack(values) if is_plain else np.asarray(values.to_numpy(zero_copy_only=False))
