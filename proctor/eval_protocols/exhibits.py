"""What `proctor export` asks of a protocol whose trials can be written out as pictures and text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from proctor.core.chat import Picture
from proctor.study.records import Trial


@dataclass(frozen=True)
class Exhibit:
    fields: Mapping[str, Any]
    """For the trial's line of JSON. They are a public format: add to them, but never change one."""
    pictures: Mapping[str, Picture]
    """By a name fit for a file, in the order that a model is shown them."""


@runtime_checkable
class Exportable(Protocol):
    def exhibits(self, trials: Sequence[Trial]) -> Iterator[Exhibit]:
        """One for each trial, in order."""
