"""The objects of a task and the regions in which they start, as a user writes them.

    sock: E6-J8, 8x5 cm, turn any; drawer: 30 cm ahead, 15 cm left

Lengths are in centimetres, in the table's frame: ahead of the pan axis, and to the robot's left.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator

from proctor.core import mat
from proctor.core.utils.spreadsheets import normalise

MAX_OBJECTS = 12
MAX_CHARACTERS = 2000
MAX_CM = 100

type Span = tuple[float, float]
type _Clause = tuple[str, tuple[Any, ...]]
"""A key of `_CLAUSES`, and the groups that it matched."""

_CELL_CM = round(100 * mat.CELL_M)
_FIRST_ROW_CM, _FIRST_COLUMN_CM = round(100 * mat.X_LINES_M[0]), round(100 * mat.Y_LINES_M[0])
_USUAL_CM = 4.0
_ANY_TURN = (-180.0, 180.0)
_EXAMPLES = (
    "Write it as in 'sock: E6-J8, 8x5 cm, turn any' or 'sock: 15-25 cm ahead, 10 cm left to 5 cm right'"
)

_TYPESET = str.maketrans("\u2010\u2011\u2013\u2014\u2212\u00d7\u3001", "-----x,")
_NUMBER, _TO, _CM = r"(\d+(?:\.\d+)?)", r" ?(?:-|\.\.\.?|to|~) ?", r" ?(?:cm)? ?"
_CELL, _ANGLE = r"([a-z])(\d+)", r"([-+]?\d+(?:\.\d+)?) ?(?:°|degrees|deg)?"
_CLAUSES = {
    field: re.compile(rf"{pattern}(?!\w) ?", re.ASCII)
    for field, pattern in {
        "cells": rf"(?:(?:in|at|from) )?{_CELL}(?:(?:{_TO}| ?: ?){_CELL})?",
        "ahead": rf"{_NUMBER}{_CM}(?:{_TO}{_NUMBER}{_CM})?ahead",
        "side": rf"(?:{_NUMBER}{_CM}(left|right)?{_TO})?{_NUMBER}{_CM}(left|right)",
        "size": rf"(?:size ?[:=]? ?)?{_NUMBER}{_CM}x ?{_NUMBER}(?:{_CM}x ?{_NUMBER})?(?: ?cm)?",
        "turn": rf"turn(?:ed)? ?[:=]? ?(?:(any)|(?:±|\+/?-) ?{_ANGLE}|{_ANGLE}(?:{_TO}{_ANGLE})?)",
    }.items()
}
_NAMED = re.compile(r"([^:=@]*)[:=@](.*)")
_NAMED_WITHOUT_COLON = re.compile(rf"(.+?) ((?:in |at |from )?{_CELL}\b.*)", re.IGNORECASE)
_ENDS_IN_A_CELL = re.compile(r"(?:^| )[a-n][1-9]$", re.IGNORECASE)


@dataclass(frozen=True)
class StartRegion:
    """An object, and where it may start.

    The whole object stays within a span. A span of one value is the place of the object's centre.
    """

    name: str
    ahead_cm: Span
    left_cm: Span
    size_cm: tuple[float, float, float]
    turn_deg: Span
    """Anticlockwise from above. At 0, the object's length points away from the robot."""

    @property
    def id(self) -> str:
        return normalise(self.name)

    def __str__(self) -> str:
        size = "x".join(f"{length:g}" for length in self.size_cm)
        turn = "any" if self.turn_deg == _ANY_TURN else " to ".join(f"{t:g}" for t in _ends(self.turn_deg))
        return f"{self.name}: {self._cells() or self._measures()}, {size} cm" + f", turn {turn}" * (
            turn != "0"
        )

    @property
    def described(self) -> str:
        """With the distances that its cells stand for, so that the user can check them."""
        return f"{self} ({self._measures()})" if self._cells() else str(self)

    def _measures(self) -> str:
        ahead = " to ".join(f"{cm:g}" for cm in _ends(self.ahead_cm))
        sides = (f"{abs(cm):g} cm {'right' if cm < 0 else 'left'}" for cm in _ends(self.left_cm))
        return f"{ahead} cm ahead, {' to '.join(sides)}"

    def _cells(self) -> str:
        """The cells that give the same region, if any do."""
        inward_cm = [_CELL_CM / 2 * (low < high) for low, high in (self.ahead_cm, self.left_cm)]
        corners = [
            mat.cell(((ahead + way * inward_cm[0]) / 100, (left + way * inward_cm[1]) / 100))
            for way, ahead, left in zip((1, -1), self.ahead_cm, self.left_cm, strict=True)
        ]
        cells = "-".join(dict.fromkeys(corners))
        found = _CLAUSES["cells"].fullmatch(cells.lower())
        return cells if found and _spans_of_cells(*found.groups()) == (self.ahead_cm, self.left_cm) else ""


def parse_regions(text: str) -> tuple[StartRegion, ...]:
    """The regions in a text, in the order of their names. Raises `ValueError` with the cause and the cure."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"they have over {MAX_CHARACTERS} characters. Shorten them")
    regions = sorted((_region(name, clauses) for name, clauses in _objects(text)), key=lambda r: r.id)
    if len(regions) > MAX_OBJECTS:
        raise ValueError(f"they have over {MAX_OBJECTS} objects. Name only those whose place matters")
    if len({region.id for region in regions}) < len(regions):
        raise ValueError("two objects have the same name. Number them, as in 'cube 1' and 'cube 2'")
    return tuple(regions)


def _standard_text(typed: object) -> object:
    if isinstance(typed, Mapping):
        typed = [f"{name}: {region}" for name, region in typed.items() if region is not None]
    if isinstance(typed, list | tuple):
        return _standard_text(
            ";".join(str(_standard_text(p) if isinstance(p, Mapping) else p) for p in typed)
        )
    return "; ".join(map(str, parse_regions("" if typed is None else str(typed))))


type Positions = Annotated[str, BeforeValidator(_standard_text)]
"""Objects and their regions, from a text, a list or a mapping. All ways to write them give one text."""


def _objects(text: str) -> list[tuple[str, list[_Clause]]]:
    """Each object's name, with the clauses that follow it."""
    objects: list[tuple[str, list[_Clause]]] = []
    for typed in re.split(r"[;,|\n]", unicodedata.normalize("NFKC", text).translate(_TYPESET)):
        if not (piece := " ".join(typed.split())):
            continue
        if objects and (clauses := _clauses(piece)):
            objects[-1][1].extend(clauses)
            continue
        named = _NAMED.fullmatch(piece) or _NAMED_WITHOUT_COLON.fullmatch(piece)
        name = named[1].strip() if named else ""
        if not (named and any(map(str.isalnum, name)) and (clauses := _clauses(named[2]))):
            raise ValueError(f"{piece!r} is not understood. {_EXAMPLES}")
        if _ENDS_IN_A_CELL.search(name):
            raise ValueError(
                f"in {piece!r}, {name[-2:]} could be a cell or part of the name. "
                "Put a colon after the name, and do not end the name with a cell"
            )
        objects.append((name, clauses))
    return objects


def _clauses(text: str) -> list[_Clause]:
    """Empty unless the whole text is understood."""
    rest, clauses = text.strip().lower(), []
    while rest:
        found = next(((kind, hit) for kind, form in _CLAUSES.items() if (hit := form.match(rest))), None)
        if found is None:
            return []
        clauses.append((found[0], found[1].groups()))
        rest = rest[found[1].end() :]
    return clauses


def _region(name: str, clauses: Sequence[_Clause]) -> StartRegion:
    given = dict(clauses)
    if len(given) < len(clauses):
        raise ValueError(f"{name} has two regions, sizes or turns. Give one of each, and a range as E6-J8")
    place = given.keys() - {"size", "turn"}
    if place == {"cells"}:
        ahead_cm, left_cm = _spans_of_cells(*given["cells"])
    elif place == {"ahead", "side"}:
        ahead_cm, left_cm = _span(*given["ahead"]), _span_of_sides(*given["side"])
    else:
        raise ValueError(f"{name} needs either cells, or distances both ahead and to the side. {_EXAMPLES}")
    length, width, *height = (_tenths(cm) for cm in given.get("size", (_USUAL_CM, _USUAL_CM)) if cm)
    size_cm = (length, width, height[0] if height else min(length, width, _USUAL_CM))
    if not min(size_cm) or max(map(abs, (*size_cm, *ahead_cm, *left_cm))) > MAX_CM:
        raise ValueError(f"a length of {name} is 0 or over {MAX_CM} cm. Give lengths in centimetres")
    turn_deg = _span_of_turns(*given.get("turn", (None, None, "0", None)))
    if max(map(abs, turn_deg)) > 360 or turn_deg[1] - turn_deg[0] > 360:
        raise ValueError(f"{name} turns by over 360 degrees. For every direction, write 'turn any'")
    return StartRegion(name, ahead_cm, left_cm, size_cm, turn_deg)


def _spans_of_cells(*corners: Any) -> tuple[Span, Span]:
    cells = {(letter.upper(), row) for letter, row in (corners[:2], corners[2:]) if letter}
    for letter, row in cells:
        if letter not in mat.COLUMNS or row not in mat.ROWS:
            raise ValueError(
                f"the mat has no cell {letter}{row}. Its cells run from A1 to {mat.COLUMNS[-1]}{mat.ROWS[-1]}"
            )

    def span(first_cm: int, indices: list[int]) -> Span:
        inward_cm = _CELL_CM / 2 * (len(cells) == 1)
        low, high = (first_cm + _CELL_CM * index for index in (min(indices), max(indices) + 1))
        return low + inward_cm, high - inward_cm

    return (
        span(_FIRST_ROW_CM, [mat.ROWS.index(row) for _, row in cells]),
        span(_FIRST_COLUMN_CM, [mat.COLUMNS.index(letter) for letter, _ in cells]),
    )


def _span_of_sides(first: str | None, first_side: str | None, last: str, last_side: str) -> Span:
    sign = {"left": "", "right": "-"}
    return _span(sign[last_side] + last, first and sign[first_side or last_side] + first)


def _span_of_turns(any_turn: str | None, either_way: str | None, first: str, last: str | None) -> Span:
    if either_way:
        return _span(either_way, str(-float(either_way)))
    return _ANY_TURN if any_turn else _span(first, last)


def _span(first: str, last: str | None) -> Span:
    ends = [_tenths(end) for end in (first, last or first)]
    return min(ends), max(ends)


def _tenths(number: str | float) -> float:
    return round(float(number), 1) + 0.0  # Adding zero turns -0.0 into 0.0.


def _ends(span: Span) -> list[float]:
    return list(dict.fromkeys(span))
