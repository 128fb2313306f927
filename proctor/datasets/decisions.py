"""The append-only log of what a person decided about a dataset's episodes: keep, drop or a corrected prompt.

A line names its episode by number and by a hash of its rows. So a decision follows an episode that another
program has renumbered, and never passes to the one that took its number. LeRobot does not read the log.
"""

import fcntl
import hashlib
import json
import math
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Annotated, BinaryIO, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import NonNegativeInt, ValidationError, model_validator

from proctor.core import limits
from proctor.core.errors import ProctorError
from proctor.core.utils import durable
from proctor.core.utils.files import read_bytes
from proctor.core.utils.versions import up_to
from proctor.core.utils.words import counted
from proctor.core.values import Frozen
from proctor.datasets.tools.findings import named
from proctor.datasets.tools.metadata import COUNTERS
from proctor.datasets.tools.source import DamageError, Dataset, Episode, numbers

LOG = "meta/proctor/review.jsonl"
FORMAT_VERSION = 1
_WIDEST = 1024
"""A feature of more numbers, such as a point cloud, is left out of an episode's hash."""

type Choice = Literal["keep", "drop", "prompt"]
type Origin = Literal["review", "collect"]


class EpisodeDecision(Frozen):
    """One line of the log."""

    format_version: Annotated[int, up_to(FORMAT_VERSION, "A dataset's log of decisions")] = FORMAT_VERSION
    id: str
    at: str
    origin: Origin
    action: Choice | Literal["undo"]
    """`prompt` also keeps the episode."""
    episode: NonNegativeInt
    """Its `episode_index` when the decision was made."""
    digest: str
    prompt: str = ""
    reason: str = ""
    undoes: str = ""
    """The id of the decision that an `undo` takes back."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.action == "prompt") != bool(self.prompt) or (self.action == "undo") != bool(self.undoes):
            raise ValueError("its action does not fit its other fields")
        return self


@dataclass(frozen=True)
class Decisions:
    """The decisions that stand, by each episode's present number."""

    kept: frozenset[int] = frozenset()
    dropped: frozenset[int] = frozenset()
    prompts: Mapping[int, str] = field(default_factory=dict)
    """The corrected prompts of episodes that are not dropped."""
    lost: frozenset[int] = frozenset()
    """The former numbers of episodes that were dropped or corrected, and have since changed or gone."""

    @classmethod
    def of(cls, log: Sequence[EpisodeDecision], digests: Mapping[int, str], *, complete: bool = True) -> Self:
        """`digests` are `complete` if they cover every episode that a decision could have moved to."""
        by_digest = defaultdict(list)
        for index, digest in digests.items() if complete else ():
            by_digest[digest].append(index)
        is_kept: dict[int, bool] = {}
        prompts: dict[int, str] = {}
        missing: dict[tuple[int, str], bool] = {}
        for decision in standing(log):
            index = decision.episode
            if digests.get(index) != decision.digest:
                if len(moved := by_digest[decision.digest]) != 1:
                    missing[index, decision.digest] = decision.action != "keep"
                    continue
                index = moved[0]
            is_kept[index] = decision.action != "drop"
            if decision.prompt:
                prompts[index] = decision.prompt
        return cls(
            kept=frozenset(index for index, kept in is_kept.items() if kept),
            dropped=frozenset(index for index, kept in is_kept.items() if not kept),
            prompts={index: prompt for index, prompt in sorted(prompts.items()) if is_kept[index]},
            lost=frozenset(index for (index, _), matters in missing.items() if matters and complete),
        )

    def instructions(self, episode: int, recorded: Sequence[str]) -> list[str]:
        """Each row's instruction, with the episode's corrected prompt if it has one."""
        return [self.prompts[episode]] * len(recorded) if episode in self.prompts else list(recorded)

    def notes(self, name: object) -> list[str]:
        """What a tool that honours these decisions should say of the dataset `name`."""
        notes = []
        if self.dropped:
            notes.append(f"Left out {named(self.dropped)} of {name}, as decided in review.")
        if self.prompts:
            notes.append(f"Corrected the prompt of {named(self.prompts)} of {name}, as decided in review.")
        return notes + self.warnings(name)

    def warnings(self, name: object) -> list[str]:
        if not self.lost:
            return []
        return [
            f"Not applied: {counted(len(self.lost), 'decision')} about {name}, since what was reviewed as "
            f"{named(self.lost)} has changed or is gone. Review it again if it is still there."
        ]


def standing(log: Sequence[EpisodeDecision]) -> list[EpisodeDecision]:
    """The decisions that have not been undone, oldest first."""
    undone = {decision.undoes for decision in log}
    return [decision for decision in log if decision.action != "undo" and decision.id not in undone]


class DecisionLog:
    """A dataset's log of decisions. Several processes may append to it at once.

    It is in the dataset, or among the user's own files for a dataset in the Hub's cache. That copy starts
    from the log that the dataset was published with.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._published = self.path = dataset.root / LOG
        if dataset.hub_id:
            own_files = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
            self.path = own_files / "proctor/reviews" / f"{dataset.hub_id.partition('@')[0].lower()}.jsonl"

    def read(self) -> list[EpisodeDecision]:
        path = self.path if self.path.exists() else self._published
        if not path.exists():
            return []
        *lines, last = read_bytes(path, limits.JSON_BYTES).removeprefix(b"\xef\xbb\xbf").split(b"\n")
        log = []
        for number, line in enumerate([*lines, last] if _is_whole(last) else lines, 1):
            try:
                log += [EpisodeDecision.model_validate_json(line)] if line.strip() else []
            except ValidationError:
                raise ProctorError(
                    f"Line {number} of {path} is damaged. Restore the file from a copy, or delete that line "
                    "and review its episode again."
                ) from None
        return log

    def add(
        self, action: Choice, episode: int, digest: str, origin: Origin, prompt: str = "", reason: str = ""
    ) -> EpisodeDecision:
        return self._append(
            origin=origin, action=action, episode=episode, digest=digest, prompt=prompt, reason=reason
        )

    def undo(self, decision: EpisodeDecision) -> None:
        about = decision.model_dump(include={"origin", "episode", "digest"})
        self._append(action="undo", undoes=decision.id, **about)

    def require_writable(self) -> None:
        existing = next(path for path in (self.path, *self.path.absolute().parents) if path.exists())
        if not os.access(existing, os.W_OK):
            raise ProctorError(f"Cannot save decisions, since {existing} is read-only. Review a copy.")

    def _append(self, **fields: object) -> EpisodeDecision:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        decision = EpisodeDecision.model_validate({"id": os.urandom(6).hex(), "at": now, **fields})
        line = decision.model_dump_json(exclude={name for name, value in decision if value == ""})
        with self._locked() as file:
            file.seek(0)
            content = file.read()
            last = content.rpartition(b"\n")[2]
            # A line that a power cut left unfinished was never reported as saved.
            end = len(content) if _is_whole(last) else len(content) - len(last)
            try:
                file.truncate(end)
                unwritten = f"{'\n' * _is_whole(last)}{line}\n".encode()
                while unwritten:
                    unwritten = unwritten[file.write(unwritten) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(end)
                raise
        return decision

    @contextmanager
    def _locked(self) -> Iterator[BinaryIO]:
        try:
            durable.make_folder(self.path.parent)
            if not self.path.exists() and self._published.exists():
                durable.write_bytes(self.path, read_bytes(self._published, limits.JSON_BYTES))
            with self.path.open("a+b", buffering=0) as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                yield file
            durable.sync(self.path.parent)
        except OSError as error:
            raise ProctorError(
                f"Cannot write to {self.path}: {error.strerror}. Check its permissions and the disk's free "
                "space. Earlier decisions are safe."
            ) from error


def _is_whole(last_line: bytes) -> bool:
    """Whether a line with no line end is complete, as when an editor has saved the file."""
    try:
        json.loads(last_line)
    except (ValueError, RecursionError):
        return False
    return True


def read_decisions(dataset: Dataset) -> Decisions:
    """The decisions that stand. Only the episodes that have one are read, unless some have moved."""
    log = DecisionLog(dataset).read()
    if not (decided := {(decision.episode, decision.digest) for decision in standing(log)}):
        return Decisions()
    digests = episode_digests(dataset, {index for index, _ in decided})
    return Decisions.of(log, digests if decided <= digests.items() else episode_digests(dataset))


def decide(
    dataset: Dataset, episode: int, action: Choice, origin: Origin, *, prompt: str = "", reason: str = ""
) -> EpisodeDecision:
    """Append a decision about one episode. It is on disk when this returns."""
    digests = episode_digests(dataset, [episode])
    if episode not in digests:
        raise ProctorError(f"{dataset.root} has no episode {episode}.")
    return DecisionLog(dataset).add(action, episode, digests[episode], origin, prompt, reason)


def carry_decisions(decisions: Decisions, copy: Dataset) -> None:
    """Repeat each keep and drop in a copy whose episodes have the same numbers, such as a trimmed one."""
    if decided := decisions.kept | decisions.dropped:
        log = DecisionLog(copy)
        for index, digest in episode_digests(copy, decided).items():
            log.add("keep" if index in decisions.kept else "drop", index, digest, "review")


def episode_digests(dataset: Dataset, chosen: Collection[int] | None = None) -> dict[int, str]:
    return {
        episode.index: episode_digest(dataset, episode, rows)
        for episode, rows in read_past_damage(dataset, chosen)
    }


def episode_digest(dataset: Dataset, episode: Episode, rows: pa.Table | DamageError) -> str:
    """A hash of an episode's numbers, without the counters that change when it is renumbered."""
    if isinstance(rows, DamageError):
        return f"unreadable-{episode.index}-{episode.length}-of-{dataset.info.total_frames}"
    digest = hashlib.sha256(str(len(rows)).encode())
    for key in _hashed_columns(dataset):
        try:
            digest.update(numbers(rows, key).astype(np.float64).tobytes())
        except (ValueError, TypeError):
            digest.update(repr(rows[key].to_pylist()).encode())  # Its rows differ in length.
    return digest.hexdigest()[:16]


def read_past_damage(
    dataset: Dataset, chosen: Collection[int] | None = None, also: Sequence[str] = ()
) -> Iterator[tuple[Episode, pa.Table | DamageError]]:
    """Each episode with its columns of numbers and those in `also` or, if they cannot be read, the reason."""
    wanted = (episode for episode in dataset.episodes() if chosen is None or episode.index in chosen)
    for _, episodes in groupby(wanted, key=lambda episode: episode.data_file):
        yield from read_file(dataset, list(episodes), also)


def read_file(
    dataset: Dataset, episodes: Sequence[Episode], also: Sequence[str] = ()
) -> Iterator[tuple[Episode, pa.Table | DamageError]]:
    """As `read_past_damage`, for episodes that share a data file."""
    name, waiting = episodes[0].data_file, {episode.index: episode for episode in episodes}
    fault = DamageError(dataset.root, f"{name} has no rows of it.")
    try:
        for index, rows in dataset.runs(
            name, ["episode_index", "task_index", *_hashed_columns(dataset), *also]
        ):
            if index in waiting:
                yield waiting.pop(index), rows
            if not waiting:
                break
    except DamageError as error:
        fault = error
    for episode in waiting.values():
        yield episode, fault


def _hashed_columns(dataset: Dataset) -> list[str]:
    return sorted(
        key
        for key, feature in dataset.info.features.items()
        if feature.is_numeric and key not in COUNTERS and math.prod(feature.shape) <= _WIDEST
    )
