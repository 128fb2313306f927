"""What an instruction means, in the terms that it uses: names and categories, never ids or places."""

from dataclasses import dataclass
from typing import Literal

from proctor.arm.tabletop.goals import Direction


@dataclass(frozen=True)
class ByName:
    """Put the named object into the bowl."""

    target: str


@dataclass(frozen=True)
class ByState:
    """Put the object of this category that is in this state into the bowl."""

    category: str
    state: str


@dataclass(frozen=True)
class BySize:
    """Put the largest or the smallest object into the bowl."""

    extreme: str


@dataclass(frozen=True)
class ByReference:
    """Put into the bowl the object that is closest to, furthest from or between the references."""

    category: str
    relation: str
    references: tuple[str, ...]


@dataclass(frozen=True)
class ByPosition:
    """Put the object at this position in the row into the bowl."""

    position: int
    """Counted from 1."""
    side: Literal["left", "right"]


@dataclass(frozen=True)
class PlaceBeside:
    """Put the target beside the reference. With no direction, any side is accepted."""

    target: str
    reference: str
    direction: Direction | None


@dataclass(frozen=True)
class MakeCount:
    """Make the bowl hold this many objects."""

    count: int


@dataclass(frozen=True)
class AddOrRemove:
    """Add the named object to the bowl, or remove it."""

    target: str
    operation: str


type Question = ByName | ByState | BySize | ByReference | ByPosition | PlaceBeside | MakeCount | AddOrRemove
