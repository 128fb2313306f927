"""`proctor dataset relabel`: new instructions for recorded episodes, from a sheet."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.core.progress import OnProgress
from proctor.core.utils.spreadsheets import Sheet, normalise, read_sheet
from proctor.core.utils.words import counted
from proctor.datasets.decisions import Decisions, read_decisions
from proctor.datasets.tools import copying
from proctor.datasets.tools.output import Written
from proctor.datasets.tools.selection import of_dataset
from proctor.datasets.tools.source import Dataset
from proctor.datasets.tools.writer import EpisodeSlice

_EPISODE = ("episode", "episodes", "episode_index")
_PLAIN = ("instruction", "prompt", "task")
_NEW = tuple(f"{kind}_{name}" for kind in ("new", "masked") for name in _PLAIN)
_OLD = tuple(f"{kind}_{name}" for kind in ("old", "original", "current") for name in _PLAIN)


@dataclass(frozen=True)
class _Change:
    where: str
    episodes: set[int] | None
    """None for every episode that has the old instruction."""
    old: str
    new: str

    def applies(self, episode: int, instruction: str) -> bool:
        if self.episodes is not None and episode not in self.episodes:
            return False
        return not self.old or normalise(self.old) == normalise(instruction)


def relabel(dataset: Dataset, out: Path, sheet: Path, on_progress: OnProgress) -> Written:
    decisions = read_decisions(dataset)
    changes = _read_changes(read_sheet(sheet, (*_EPISODE, *_NEW, *_OLD, *_PLAIN)), dataset, decisions)
    changed: list[int] = []

    def slices() -> Iterator[EpisodeSlice]:
        for episode, rows in dataset.read():
            episode_slice = copying.corrected(copying.whole_slice(dataset, episode, rows), episode, decisions)
            new = _new_instructions(changes, episode.index, set(episode_slice.instructions))
            if any(old != text for old, text in new.items()):
                changed.append(episode.index)
            yield replace(episode_slice, instructions=[new[old] for old in episode_slice.instructions])

    def notes() -> list[str]:
        return [f"Changed the instruction of {counted(len(changed), 'episode')}."]

    return copying.rewrite(dataset, out, "relabel", slices(), notes, on_progress, decisions)


def _new_instructions(changes: list[_Change], episode: int, instructions: set[str]) -> dict[str, str]:
    for change in changes:
        if episode in (change.episodes or ()) and not any(change.applies(episode, t) for t in instructions):
            raise ProctorError(
                f"{change.where}: episode {episode} says {min(instructions)!r}, not {change.old!r}. "
                "Check that the sheet is for this dataset, and counts episodes from 0."
            )
    new = {}
    for old in instructions:
        asked = {change.new: change.where for change in changes if change.applies(episode, old)}
        if len(asked) > 1:
            raise ProctorError(f"{' and '.join(asked.values())} differ about episode {episode}. Keep one.")
        new[old] = next(iter(asked), old)
    return new


def _read_changes(sheet: Sheet, dataset: Dataset, decisions: Decisions) -> list[_Change]:
    episode, old, new = _columns(sheet)
    known, changes = set(map(normalise, [*dataset.tasks, *decisions.prompts.values()])), []
    for row in sheet.rows:
        where, which = sheet.where(row.line), row.get(episode)
        if not row.get(new):
            continue
        if any(unicodedata.category(letter) == "Cc" and not letter.isspace() for letter in row.get(new)):
            raise ProctorError(f"{where}: {row.get(new)!r} has a control character. Delete it.")
        if not which and not row.get(old):
            raise ProctorError(f"{where}: say which episodes {row.get(new)!r} is for.")
        if not which and normalise(row.get(old)) not in known:
            raise ProctorError(f"{where}: no episode says {row.get(old)!r}. Correct or delete the row.")
        episodes = of_dataset(dataset, which, where) if which else None
        changes.append(_Change(where, episodes, row.get(old), " ".join(row.get(new).split())))
    if not changes:
        raise ProctorError(
            f"{sheet.where()} has nothing under {sheet.headers[new]!r}. Fill in the new wording."
        )
    return changes


def _columns(sheet: Sheet) -> tuple[str, str, str]:
    """A plain `instruction` is the new one, unless another column is. `task` counts only by itself."""

    def only(names: tuple[str, ...]) -> str:
        found = [name for name in names if name in sheet.headers]
        if len(found) > 1:
            both = " and ".join(repr(sheet.headers[name]) for name in found)
            raise ProctorError(f"{sheet.where()} has both {both}. Keep one of them.")
        return "".join(found)

    episode, old, new = only(_EPISODE), only(_OLD), only(_NEW)
    plain = only(_PLAIN[:2]) or only(_PLAIN[2:])
    old, new = (old or plain, new) if new else (old, plain)
    if not new or not (episode or old):
        raise ProctorError(
            f"{sheet.where()} needs a column `new_instruction`, and a column `episode` or `old_instruction`."
        )
    return episode, old, new
