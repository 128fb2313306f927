"""What an instruction means, in the terms that it uses: names and categories, never ids or places."""

from dataclasses import dataclass
from typing import Literal

from proctor.arm.tabletop.goals import Direction


@dataclass(frozen=True)
class ByName:
    target: str


@dataclass(frozen=True)
class ByState:
    category: str
    state: str


@dataclass(frozen=True)
class BySize:
    extreme: str


@dataclass(frozen=True)
class ByReference:
    category: str
    relation: str
    references: tuple[str, ...]


@dataclass(frozen=True)
class ByPosition:
    position: int
    """From one."""
    side: Literal["left", "right"]


@dataclass(frozen=True)
class PlaceBeside:
    target: str
    reference: str
    direction: Direction | None


@dataclass(frozen=True)
class MakeCount:
    count: int


@dataclass(frozen=True)
class AddOrRemove:
    target: str
    operation: str


type Question = ByName | ByState | BySize | ByReference | ByPosition | PlaceBeside | MakeCount | AddOrRemove
