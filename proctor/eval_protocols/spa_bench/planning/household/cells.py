"""Sizes, states and names as people type them. A ValueError says what to type instead."""

import re
import unicodedata
from typing import get_args

from proctor.core.tabletop import State
from proctor.core.utils.spreadsheets import spelling_key

UNITS_M = {
    spelling: metres
    for metres, spellings in (
        (0.001, "mm millimetre millimetres millimeter millimeters"),
        (0.01, "cm centimetre centimetres centimeter centimeters"),
        (1.0, "m metre metres meter meters"),
        (0.0254, 'in inch inches " ” ″'),
    )
    for spelling in spellings.split()
}

_SPELLINGS: dict[tuple[State, ...], str] = {
    ("open",): "open, opened, uncovered, uncapped, lid off, cap off, lid open",
    ("closed",): "closed, close, shut, covered, capped, sealed, lid on, cap on, lid closed",
    ("open", "closed"): "lid, has lid, has a lid, with lid, with a lid, lidded, openable",
    ("upright",): "upright, standing, right side up, right way up",
    ("upside-down",): "upside-down, inverted, flipped, overturned, upturned",
    ("upright", "upside-down"): "flippable, invertible",
    (): "none, no, na, nil, null, nan, -, --, \N{EN DASH}, \N{EM DASH}",
}
_STATES = {spelling_key(word): states for states, words in _SPELLINGS.items() for word in words.split(", ")}
_SIDE = re.compile(r"(?:about|approx\.?|~)?\s*(\d+(?:[.,]\d+)?|\.\d+)\s*([^\d\s.]*)\.?(?: long)?")
_QUANTITY = re.compile(
    r"(\d+) ?[x\xd7] (.+)|(.+?) \(?[x\xd7] ?(\d+)\)?|(.+?) \((\d+) ?[x\xd7]\)", re.IGNORECASE
)
_PLAUSIBLE_M = (0.004, 2.0)


def plain(text: str) -> str:
    """Without wide letters, underscores, doubled spaces or a closing full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("_", " ").split()).rstrip(". ")


def sides_m(text: str, header_unit: str) -> list[float]:
    """One, two or three lengths. A number with no unit takes the last unit in the text, else the header's."""
    parts = [_SIDE.fullmatch(part.strip()) for part in re.split(r"(?<!appro)[x\xd7*]| by ", text.lower())]
    sides = [(part[1], part[2]) for part in parts if part]
    if len(sides) != len(parts) or len(sides) > 3 or any(unit and unit not in UNITS_M for _, unit in sides):
        raise ValueError(f"cannot read the size {text!r}. Write a length such as 5 cm, or 10 x 2 x 1.5 cm")
    shared_unit = next((unit for _, unit in reversed(sides) if unit), header_unit)
    if not shared_unit:
        raise ValueError(f"the size {text!r} has no unit. Add mm, cm or m to it, or to the header: size (cm)")
    if any(re.fullmatch(r"[1-9]\d*,\d{3}", number) for number, _ in sides):
        raise ValueError(f"the comma in {text!r} could mark thousands or decimals. Write it without one")
    lengths = [
        round(float(number.replace(",", ".")) * UNITS_M[unit or shared_unit], 5) for number, unit in sides
    ]
    if min(lengths) <= 0 or not _PLAUSIBLE_M[0] <= max(lengths) <= _PLAUSIBLE_M[1]:
        raise ValueError(
            f"the size {text!r} ({shared_unit}) is not that of a household object. Check its unit"
        )
    return lengths


def states(text: str) -> tuple[tuple[State, ...], list[str]]:
    """Those that Proctor knows, and the words that it does not."""
    found: set[State] = set()
    strangers = []
    for part in re.split(r"[,;/|&+\n]| and | or ", re.sub(r"\bn/a\b", "", text.lower())):
        keys = [spelling_key(part)] if spelling_key(part) in _STATES else _split_at_spaces(part)
        if all(key in _STATES for key in keys):
            found.update(state for key in keys for state in _STATES[key])
        else:
            strangers.append(part.strip())
    return tuple(state for state in get_args(State) if state in found), strangers


def name_and_quantity(text: str) -> tuple[str, int]:
    """Two mugs may be `2 x mug` or `mug (x2)`. An article is dropped, as instructions supply their own."""
    name, quantity = plain(text), 1
    if found := _QUANTITY.fullmatch(name):
        name, quantity = found[2] or found[3] or found[5], int(found[1] or found[4] or found[6])
    return re.sub(r"^(?:an?|the) ", "", name, flags=re.IGNORECASE), quantity


def singular(category: str, names: list[str]) -> str:
    """A category typed as a heading, such as `pens`, in the form that an instruction needs."""
    words = set(" ".join(names).lower().split())
    endings = ("", ""), ("s", ""), ("es", ""), ("ies", "y"), ("ves", "fe")
    for plural, single in endings:
        candidate = category.removesuffix(plural) + single
        if category.endswith(plural) and words.issuperset(candidate.lower().split()[-1:]):
            return candidate
    return re.sub(r"(?<=[bdgklmnprty])s$", "", category)


def _split_at_spaces(text: str) -> list[str]:
    return [spelling_key(word) for word in re.sub(r"upside down", "upside-down", text).split()]
