"""The findings of a dataset check, and reading and writing lists of episode numbers."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

from proctor.core.errors import ProctorError

_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?")


@dataclass(frozen=True)
class DatasetFinding:
    """One error or warning about a dataset."""

    text: str
    episodes: tuple[int, ...] = ()
    """The episodes affected. Empty if the finding is about the whole dataset."""

    def __str__(self) -> str:
        return f"{named(self.episodes).capitalize()}: {self.text}" if self.episodes else self.text


class DatasetFindings:
    """Collects findings, and lists each one once with all the episodes that it applies to."""

    def __init__(self) -> None:
        self._episodes: dict[str, set[int]] = {}

    def add(self, text: str, *episodes: int) -> None:
        self._episodes.setdefault(text, set()).update(episodes)

    def __iter__(self) -> Iterator[DatasetFinding]:
        return (DatasetFinding(text, tuple(sorted(episodes))) for text, episodes in self._episodes.items())


def labelled(errors: Iterable[DatasetFinding], warnings: Iterable[DatasetFinding]) -> list[str]:
    return [*(f"ERROR    {error}" for error in errors), *(f"WARNING  {warning}" for warning in warnings)]


def named(episodes: Iterable[int]) -> str:
    """Episode numbers as text, such as `episodes 0-2,7`, in the form that `numbered` reads."""
    ascending = sorted(episodes)
    runs = [[number for _, number in run] for _, run in groupby(enumerate(ascending), lambda p: p[1] - p[0])]
    ranges = ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
    return f"episode{'s' if ascending[1:] else ''} {ranges}"


def numbered(text: str, total: int, where: str) -> set[int]:
    """The episodes that `0-2, 7` names in a dataset of `total`. Both ends of a range are included."""
    episodes: set[int] = set()
    for part in re.split(r"[\s,;]+", re.sub(r"\s*[-\N{EN DASH}]\s*", "-", text.strip(" ,;"))):
        found = _RANGE.fullmatch(part)
        if not found or int(found[2] or found[1]) < int(found[1]):
            raise ProctorError(f"{where}: cannot read {text!r} as episodes. Write them as 7, or as 0-9,12.")
        first, last = int(found[1]), int(found[2] or found[1])
        if last >= total:
            raise ProctorError(f"{where}: there is no episode {last}. Choose from 0 to {total - 1}.")
        episodes.update(range(first, last + 1))
    return episodes
