"""Reads LeRobot v2.0 and v2.1 in place. They have a file for each episode, and JSON Lines for metadata."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field, ValidationError

from proctor.core import limits
from proctor.core.utils.files import read_json
from proctor.datasets import layout
from proctor.datasets.tools import checks
from proctor.datasets.tools.cameras import PooledImageStats
from proctor.datasets.tools.metadata import COUNTERS, Info
from proctor.datasets.tools.source import DamageError, Dataset, Episode, Span, numbers
from proctor.datasets.tools.video_index import read_video_index

LISTS = EPISODES, TASKS, EPISODE_STATS = (
    "meta/episodes.jsonl",
    "meta/tasks.jsonl",
    "meta/episodes_stats.jsonl",
)

type _Count = Annotated[int, Field(ge=0, lt=limits.DATASET_EPISODES.most)]


class _EpisodeLine(BaseModel):
    episode_index: _Count
    length: _Count
    tasks: list[str] | str = []

    @property
    def instructions(self) -> list[str]:
        return [self.tasks] if isinstance(self.tasks, str) else self.tasks


class _TaskLine(BaseModel):
    task_index: _Count
    task: str


class _StatsLine(BaseModel):
    episode_index: int
    stats: dict[str, Any]


@dataclass(frozen=True)
class V2Dataset(Dataset):
    """A v2.0 or v2.1 dataset, which gives the episodes and rows that its v3.0 copy would have.

    Many were written by a lab's own script, so the counters that a file lacks are filled in.
    """

    @classmethod
    def counted(cls, root: Path, info: Info, hub_id: str | None) -> Self:
        """Open it with the totals of its list of episodes, since those of `info.json` are often stale."""
        dataset = cls(root, info, hub_id)
        lines = dataset._lines.values()
        totals = {"total_episodes": len(lines), "total_frames": sum(line.length for line in lines)}
        if totals == info.model_dump(include=set(totals)):
            return dataset
        return replace(dataset, info=info.model_copy(update=totals | {"splits": {}}))

    @cached_property
    def indices(self) -> Sequence[int]:
        return list(self._lines)

    @cached_property
    def tasks(self) -> list[str]:
        by_number = self._task_texts
        return [by_number.get(number, "") for number in range(max(by_number, default=-1) + 1)]

    @property
    def has_task_column(self) -> bool:
        return False

    @property
    def misnumbers_tasks(self) -> bool:
        return False

    @cached_property
    def stats(self) -> dict[str, Any]:
        """v2.0 has `stats.json`. v2.1 has a line for each episode, of which only the cameras' are needed."""
        stored = read_json(self.root / layout.STATS) if (self.root / layout.STATS).exists() else {}
        pooled: dict[str, PooledImageStats] = defaultdict(PooledImageStats)
        has_lines = (self.root / EPISODE_STATS).exists()
        for line in self._parsed(EPISODE_STATS, _StatsLine) if has_lines else ():
            for key in self.cameras if line.episode_index in self._lines else ():
                pooled[key].add(line.stats.get(key) or {}, self._lines[line.episode_index].length)
        return stored | {key: each.stats() for key, each in pooled.items() if each}

    @cached_property
    def listing_files(self) -> list[str]:
        return [EPISODES]

    @cached_property
    def listing_schema(self) -> pa.Schema:
        return pa.schema([])

    def listed_in(self, name: str) -> Iterator[Episode]:
        return map(self._episode_of, self._lines)

    def instructions(self, rows: pa.Table) -> list[str]:
        if not set(rows["task_index"].to_pylist()) <= self._task_texts.keys():
            raise DamageError(self.root, f"a task_index is not in {TASKS}.")
        return super().instructions(rows)

    def warnings(self) -> Iterator[str]:
        stored, info = read_json(self.root / layout.INFO), self.info
        if (stored.get("total_episodes"), stored.get("total_frames")) != (
            info.total_episodes,
            info.total_frames,
        ):
            yield f"The totals in {layout.INFO} are not those of {EPISODES}, which were used."
        if self.indices[-1] >= len(self.indices):
            yield f"{EPISODES} skips some episode numbers. `proctor dataset merge` numbers them anew."

    def episode_warnings(self, episode: Episode) -> Iterator[str]:
        with self._reading(episode.data_file) as file:
            present = file.schema_arrow.names
            rows = file.read([key for key in COUNTERS if key in present], use_threads=False)
        if absent := [key for key in COUNTERS if key not in present]:
            yield f"the rows have no {', '.join(absent)}, which Proctor fills in."
        if undeclared := [
            key for key in present if key not in self.info.features and not key.startswith("__")
        ]:
            yield f"{layout.INFO} does not declare {', '.join(undeclared)}, which every tool leaves out."
        if "episode_index" in present and (numbers(rows, "episode_index") != episode.index).any():
            yield "the rows have another episode_index than their file's name, which was used."
        if "timestamp" in present and len(rows) > 1:
            times_s = numbers(rows, "timestamp")[:, 0]
            if not checks.is_on_time(pa.table({"timestamp": times_s}), self.info.fps):
                yield (
                    f"timestamp is not frame_index / {self.info.fps}. Each row is paired with the video "
                    f"frame of its number, and taken to last 1/{self.info.fps} s{self._true_rate}."
                )

    def _batches(self, name: str, columns: Sequence[str] | None) -> Iterator[tuple[int, pa.RecordBatch]]:
        episode, wanted = self._episode_of(self._indices_by_file[name]), columns or self.info.columns
        with self._reading(name) as file:
            limits.EPISODE_ROWS.check(file.metadata.num_rows, f"Episode {episode.index} of {self.root}")
            present, length = file.schema_arrow.names, file.metadata.num_rows
            if absent := [key for key in wanted if key not in (*present, *COUNTERS)]:
                raise DamageError(self.root, f"{name} lacks the column {absent[0]}.")
            stored = file.read([key for key in wanted if key in present], use_threads=False)
        try:
            rows = pa.table(
                {
                    key: self._counter(episode, stored, length, key) if key in COUNTERS else stored[key]
                    for key in wanted
                },
                metadata=stored.schema.metadata,
            )
        except (ValueError, TypeError):
            raise DamageError(
                self.root, f"{name} has a counter that is not one number in each row."
            ) from None
        for field in rows.schema:
            if not self._fits(field):
                raise DamageError(self.root, f"{name} stores {field.name} as {field.type}.")
        for batch in rows.to_batches() if length else ():
            yield episode.index, batch

    def _counter(self, episode: Episode, stored: pa.Table, length: int, key: str) -> pa.Array:
        frames = np.arange(length)
        if key == "episode_index":
            return pa.array(np.full(length, episode.index))
        if key == "index":
            return pa.array(episode.listed["dataset_from_index"] + frames)
        nominal_s = pa.array((frames / self.info.fps).astype(np.float32))
        if key not in stored.column_names or not length:
            if key == "task_index":
                return pa.array(np.full(length, self._only_task(episode)))
            return nominal_s if key == "timestamp" else pa.array(frames)
        values = pa.array(numbers(stored, key).reshape(length))
        if key != "timestamp":
            return values.cast(pa.int64())
        is_nominal = checks.is_on_time(pa.table({key: values}), self.info.fps)
        return nominal_s if is_nominal or self._has_a_frame_for_each_row(episode) else values

    def _has_a_frame_for_each_row(self, episode: Episode) -> bool:
        """If so, the rows and frames were written in pairs, whatever the measured times say."""
        for span in episode.videos.values():
            with suppress(DamageError):  # The checks of the videos report it.
                if len(read_video_index(self.root, span.file).times_s) != episode.length:
                    return False
        return True

    def _only_task(self, episode: Episode) -> int:
        listed = episode.listed["tasks"] or list(self._task_texts.values())
        if len(listed) != 1 or listed[0] not in self.tasks:
            raise DamageError(
                self.root, f"{episode.data_file} has no task_index, and no one task is its own."
            )
        return self.tasks.index(listed[0])

    @cached_property
    def _true_rate(self) -> str:
        """A clause that gives the measured rate of the first episode, if it is not the declared one."""
        first = self._episode_of(self.indices[0])
        with suppress(DamageError, KeyError, ValueError, TypeError), self._reading(first.data_file) as file:
            times_s = numbers(file.read(["timestamp"], use_threads=False), "timestamp")
            if (took_s := float(np.ptp(times_s))) > 0:
                return (
                    f", though episode {first.index} ran at {(len(times_s) - 1) / took_s:.3g} rows a second"
                )
        return ""

    def _episode_of(self, index: int) -> Episode:
        line, first = self._lines[index], self._first_rows[index]
        videos = {
            key: Span(self._path(self.info.video_path, index, key), 0.0, line.length / self.info.fps)
            for key in self.info.videos
        }
        listed = {
            "episode_index": index,
            "tasks": line.instructions,
            "length": line.length,
            "dataset_from_index": first,
            "dataset_to_index": first + line.length,
        }
        return Episode(index, line.length, self._path(self.info.data_path, index), videos, listed)

    def _path(self, template: str | None, index: int, key: str = "") -> str:
        chunk = index // self.info.chunks_size
        return (template or "").format(
            episode_index=index, episode_chunk=chunk, chunk_index=chunk, video_key=key
        )

    @cached_property
    def _lines(self) -> dict[int, _EpisodeLine]:
        lines: dict[int, _EpisodeLine] = {}
        for line in self._parsed(EPISODES, _EpisodeLine):
            if lines.setdefault(line.episode_index, line) != line:
                raise DamageError(self.root, f"{EPISODES} has two lines for episode {line.episode_index}.")
        if not lines:
            raise DamageError(self.root, f"{EPISODES} lists no episodes.")
        return dict(sorted(lines.items()))

    @cached_property
    def _first_rows(self) -> dict[int, int]:
        starts = accumulate((line.length for line in self._lines.values()), initial=0)
        return dict(zip(self._lines, starts, strict=False))

    @cached_property
    def _indices_by_file(self) -> dict[str, int]:
        return {self._path(self.info.data_path, index): index for index in self._lines}

    @cached_property
    def _task_texts(self) -> dict[int, str]:
        texts: dict[int, str] = {}
        for line in self._parsed(TASKS, _TaskLine):
            if texts.setdefault(line.task_index, line.task) != line.task:
                raise DamageError(self.root, f"{TASKS} has two instructions for task {line.task_index}.")
        return texts

    def _parsed[Line: BaseModel](self, name: str, kind: type[Line]) -> Iterator[Line]:
        if not (self.root / name).is_file():
            raise DamageError(self.root, f"{name} is missing.")
        with (self.root / name).open("rb") as file:
            for number, line in enumerate(iter(lambda: file.readline(limits.JSON_BYTES.most + 1), b""), 1):
                limits.JSON_BYTES.check(len(line), f"Line {number} of {self.root / name}")
                try:
                    if text := line.removeprefix(b"\xef\xbb\xbf").strip():
                        yield kind.model_validate_json(text)
                except ValidationError as error:
                    [fault, *_] = error.errors()
                    cause = ": ".join([*map(str, fault["loc"][:1]), fault["msg"]])
                    raise DamageError(
                        self.root, f"line {number} of {name} cannot be read ({cause})."
                    ) from None
