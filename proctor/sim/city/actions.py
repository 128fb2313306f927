"""What an agent can do in a city: ten keys, each held for a time that its size sets."""

from dataclasses import dataclass
from typing import Literal, get_args

Action = Literal["W", "A", "D", "Q", "E", "S", "LEFT", "RIGHT", "UP", "ANSWER"]
Size = Literal["SMALL", "MEDIUM", "LARGE"]

ACTIONS: tuple[Action, ...] = get_args(Action)
SIZES: tuple[Size, ...] = get_args(Size)
BRANCHES: tuple[Action, ...] = ("LEFT", "RIGHT", "UP")
MEANINGS: dict[Action, str] = {
    "W": "walk",
    "A": "turn left",
    "D": "turn right",
    "Q": "look up",
    "E": "look down",
    "S": "look along the street",
    "LEFT": "left street",
    "UP": "street ahead",
    "RIGHT": "right street",
}

FRONT, MAP = "front", "map"
"""The names of an observation's pictures."""

TURN_DEG_PER_S = 24.0
LONGEST_HOLD_S = 5.0

_SIZE_NAMES: dict[str, Size] = {name: size for size in SIZES for name in (size, size[0])} | {"BIG": "LARGE"}
_WALK_S: dict[Size | None, float] = {"SMALL": 1.0, "MEDIUM": 3.0, "LARGE": 5.0, None: 2.0}
_OTHER_S: dict[Size | None, float] = {"SMALL": 1.25, "MEDIUM": 2.5, "LARGE": 3.75, None: 0.5}


def size_of(answer: object) -> Size | None:
    """The size that a model's `answer` field names, if any."""
    return _SIZE_NAMES.get(answer.strip().upper()) if isinstance(answer, str) else None


@dataclass(frozen=True)
class KeyPress:
    """One action: a key, and how long it is held."""

    action: Action
    hold_s: float | None = None
    """If None, the environment holds the key for its own default time."""

    @classmethod
    def sized(cls, action: Action, size: Size | None = None) -> "KeyPress":
        return cls(action, (_WALK_S if action == "W" else _OTHER_S)[size])


@dataclass(frozen=True)
class UnusableReply:
    """The move for a reply that could not be used. Nothing moves, and the same place is shown again."""

    error: str


type Move = KeyPress | UnusableReply

FINISH = KeyPress("ANSWER")
"""Ends the episode, whether the agent or a stop rule decided so."""
