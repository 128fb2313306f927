"""A list of household objects, from CSV, xlsx or YAML, as items that the arm can handle."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from proctor.core.errors import ProctorError
from proctor.core.tabletop import Item, State, Table
from proctor.core.utils.files import read_yaml
from proctor.core.utils.spreadsheets import normalise, read_sheet, spelling_key

MAX_ROWS = 200

_COLUMNS = {
    "name": ("name", "object", "item", "object_name", "item_name"),
    "category": ("category", "type", "kind", "class"),
    "states": ("states", "state", "possible_states"),
    "quantity": ("quantity", "qty", "count", "copies", "how_many"),
}
_SIZES = (("size", "sizes", "dimensions"), ("length",), ("width",), ("height",))
_COPY_MARK = re.compile(r" (?:#|no\. ?)?\(?[abAB12]\)?$")

type _Record = tuple[str, Mapping[str, str]]
"""Where a row is, and its cells by normalised header."""


_UNITS_M = {
    spelling: metres
    for metres, spellings in (
        (0.001, "mm millimetre millimetres millimeter millimeters"),
        (0.01, "cm centimetre centimetres centimeter centimeters"),
        (1.0, "m metre metres meter meters"),
        (0.0254, 'in inch inches " ” ″'),
    )
    for spelling in spellings.split()
}

_STATE_SPELLINGS: dict[tuple[State, ...], str] = {
    ("open",): "open, opened, uncovered, uncapped, lid off, cap off, lid open",
    ("closed",): "closed, close, shut, covered, capped, sealed, lid on, cap on, lid closed",
    ("open", "closed"): "lid, has lid, has a lid, with lid, with a lid, lidded, openable",
    ("upright",): "upright, standing, right side up, right way up",
    ("upside-down",): "upside-down, inverted, flipped, overturned, upturned",
    ("upright", "upside-down"): "flippable, invertible",
    (): "none, no, na, nil, null, nan, -, --, \N{EN DASH}, \N{EM DASH}",
}
_STATES = {
    spelling_key(word): states for states, words in _STATE_SPELLINGS.items() for word in words.split(", ")
}
_SIDE = re.compile(r"(?:about|approx\.?|~)?\s*(\d+(?:[.,]\d+)?|\.\d+)\s*([^\d\s.]*)\.?(?: long)?")
_QUANTITY = re.compile(
    r"(\d+) ?[x\xd7] (.+)|(.+?) \(?[x\xd7] ?(\d+)\)?|(.+?) \((\d+) ?[x\xd7]\)", re.IGNORECASE
)
_PLAUSIBLE_M = (0.004, 2.0)


@dataclass(frozen=True)
class _Entry:
    where: str
    name: str
    category: str
    sides_m: tuple[float, ...]
    states: tuple[State, ...]
    unknown_states: tuple[str, ...]
    quantity: int


def read_inventory(path: Path, table: Table) -> tuple[list[Item], list[str]]:
    """The items, sorted so that the order of the rows does not matter, and notes on how they were read."""
    records = list(_yaml_records(path) if path.suffix.lower() in (".yaml", ".yml") else _sheet_records(path))
    if not 0 < len(records) <= MAX_ROWS:
        raise ProctorError(f"{path} lists {len(records)} objects. Give it between 1 and {MAX_ROWS}.")
    entries = _merged(_tidied([_entry(*record) for record in records]))
    items, notes = [], list(_reading_notes(entries, table))
    if unread := sorted({header for _, record in records for header in record if not _is_read(header)}):
        notes.append(f"These columns of the list are ignored: {', '.join(unread)}.")
    for entry in entries:
        size_m = _box_m(entry.sides_m, table)
        if size_m[1] > table.max_grip_m:
            notes.append(
                f"The {entry.name} is left out: it is {_cm(size_m[1])} wide, and the gripper holds "
                f"{_cm(table.max_grip_m)} (table.max_grip_m)."
            )
        elif size_m[0] > 2 * table.bowl.floor_radius_m:
            notes.append(
                f"The {entry.name} is left out: at {_cm(size_m[0])} it is too long to lie in the bowl."
            )
        else:
            for suffix in ("_a", "_b") if entry.quantity > 1 else ("",):
                items.append(
                    Item(
                        id=normalise(entry.name) + suffix,
                        name=entry.name,
                        category=entry.category,
                        size_m=size_m,
                        states=entry.states,
                    )
                )
    if repeated := [item_id for item_id, count in Counter(item.id for item in items).items() if count > 1]:
        raise ProctorError(f"{path}: two objects would both have the id {repeated[0]!r}. Rename one.")
    return items, notes


def _is_read(header: str) -> bool:
    is_size = any(word in spellings for word in header.split("_") for spellings in _SIZES)
    return is_size or any(header in spellings for spellings in _COLUMNS.values())


def _sheet_records(path: Path) -> Iterator[_Record]:
    known = ["name", "category", "size", "states", *(name for names in _COLUMNS.values() for name in names)]
    sheet = read_sheet(path, known)
    return ((sheet.where(row.line), row.cells) for row in sheet.rows)


def _yaml_records(path: Path) -> Iterator[_Record]:
    listed = read_yaml(path)
    if isinstance(listed, dict) and len(listed) == 1:
        (listed,) = listed.values()
    if not isinstance(listed, list) or not all(isinstance(entry, dict) for entry in listed):
        raise ProctorError(
            f"{path} is not a list of objects. Write one to a line, as in "
            "- {name: red pen, category: pen, size: 14 cm}"
        )
    for number, entry in enumerate(listed, 1):
        where, record = f"{path}, object {number}", {}
        for key, value in entry.items():
            header, parts = normalise(str(key)), value if isinstance(value, list) else [value]
            if any(isinstance(part, list | dict) for part in parts):
                raise ProctorError(
                    f"{where}: {key} is nested too deeply. Write it as text or as a plain list."
                )
            joint = ", " if header in _COLUMNS["states"] else " x "
            record[header] = joint.join(str(part).strip() for part in parts if part is not None)
        yield where, record


def _entry(where: str, record: Mapping[str, str]) -> _Entry:
    typed = {
        column: next((record[header] for header in headers if record.get(header)), "")
        for column, headers in _COLUMNS.items()
    }
    name, quantity = _name_and_quantity(typed["name"])
    try:
        if not re.search(r"[^\W\d_]", name):
            raise ValueError("the object has no name. Give it one in words, under the header 'name'")
        if any(unicodedata.category(letter) == "Cc" for letter in name):
            raise ValueError(f"the name {name!r} has a control character in it. Type it again")
        if not re.fullmatch(r"[1-9]\d{0,3}|", typed["quantity"]):
            raise ValueError(f"the quantity is {typed['quantity']!r}. Give a whole number, from 1 up")
        sides_m = _sides_m(record)
    except ValueError as error:
        raise ProctorError(f"{where}: {error}.") from None
    states, unrecognised = _parse_states(typed["states"])
    category = _plain(typed["category"])
    category = category if re.search(r"[^\W\d_]", category) and category.lower() != "n/a" else name
    return _Entry(
        where, name, category, sides_m, states, tuple(unrecognised), int(typed["quantity"] or quantity)
    )


def _sides_m(record: Mapping[str, str]) -> tuple[float, ...]:
    """From a size column, or else from columns for length, width and height."""
    found: list[list[float]] = []
    for spellings in _SIZES:
        headers = [header for header in record if record[header] and {*header.split("_")} & {*spellings}]
        if len(headers) > 1:
            raise ValueError(f"both {headers[0]} and {headers[1]} give its size. Keep one")
        for header in headers:
            units = [word for word in header.split("_") if word in _UNITS_M]
            found.append(_parse_sides_m(record[header], units[-1] if units else ""))
        if len(found) == 1 and (spellings is _SIZES[0] or len(found[0]) > 1):
            break
    sides_m = tuple(side for sides in found for side in sides)
    if not 0 < len(sides_m) <= 3:
        raise ValueError("the object has no size. Give one such as 5 cm, under the header 'size'")
    return sides_m


def _tidied(entries: list[_Entry]) -> list[_Entry]:
    """The entries with names that fit the middle of a sentence, and one spelling for each category."""
    names = _uncapitalised([entry.name for entry in entries])
    stems = Counter((_COPY_MARK.sub("", name), e.sides_m) for name, e in zip(names, entries, strict=True))
    names = [
        stem if stems[stem := _COPY_MARK.sub("", name), entry.sides_m] > 1 else name
        for name, entry in zip(names, entries, strict=True)
    ]
    typed = _uncapitalised([_COPY_MARK.sub("", entry.category) for entry in entries])
    categories = [_singular(category, names) for category in typed]
    spellings = {spelling_key(category): category for category in sorted(categories)}
    return [
        replace(entry, name=name, category=spellings[spelling_key(category)])
        for entry, name, category in zip(entries, names, categories, strict=True)
    ]


def _uncapitalised(texts: list[str]) -> list[str]:
    """Lower the case if the whole column is capitalised. Otherwise keep capitals, as in "Coke can"."""
    if all(text == text.upper() for text in texts):
        return [text.lower() for text in texts]
    if not any(text[0].islower() for text in texts):
        return [re.sub(r"\b[^\W\d](?=[^\W\dA-Z])", lambda first: first[0].lower(), text) for text in texts]
    return texts


def _merged(entries: list[_Entry]) -> list[_Entry]:
    """Merge rows of the same name, which are copies of one object."""
    copies = defaultdict(list)
    for entry in entries:
        copies[spelling_key(entry.name)].append(entry)
    for first, *others in copies.values():
        for other in others:
            if (other.category, other.sides_m, other.states) != (first.category, first.sides_m, first.states):
                raise ProctorError(
                    f"{other.where}: an earlier {first.name!r} has another category, size or states. "
                    "Make them agree if they are two of the same thing, or give each its own name."
                )
    return [
        replace(max(same, key=lambda entry: entry.name), quantity=sum(entry.quantity for entry in same))
        for _, same in sorted(copies.items())
    ]


def _box_m(sides_m: tuple[float, ...], table: Table) -> tuple[float, float, float]:
    """The bounding box. If sides are missing, the largest box that the gripper could hold is assumed."""
    length, width = max(sides_m[:2]), min(sides_m[:2])
    if len(sides_m) == 1:
        width = min(length, table.max_grip_m)
    return length, width, sides_m[2] if len(sides_m) == 3 else width


def _reading_notes(entries: list[_Entry], table: Table) -> Iterator[str]:
    if pairs := [entry.name for entry in entries if entry.quantity > 1]:
        yield f"The list is read as having at least two of each of these: {', '.join(pairs)}."
    if unsure := [e.name for e in entries if len(e.sides_m) == 1 and e.sides_m[0] > table.max_grip_m]:
        yield (
            f"These have one size, taken as their length; check that each is at most {_cm(table.max_grip_m)} "
            f"wide, or give length x width x height: {', '.join(unsure)}."
        )
    if ignored := [f"{state!r} ({entry.name})" for entry in entries for state in entry.unknown_states]:
        yield (
            "Only open, closed, upright and upside-down are tested, so these states are ignored: "
            f"{', '.join(ignored)}."
        )


def _cm(length_m: float) -> str:
    return f"{length_m * 100:.3g} cm"


def _plain(text: str) -> str:
    """The text without full-width letters, underscores, doubled spaces or a closing full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("_", " ").split()).rstrip(". ")


def _parse_sides_m(text: str, header_unit: str) -> list[float]:
    """One, two or three lengths. A number with no unit takes the last unit in the text, else the header's.

    The ValueError for unreadable text says what to type instead.
    """
    parts = [_SIDE.fullmatch(part.strip()) for part in re.split(r"(?<!appro)[x\xd7*]| by ", text.lower())]
    sides = [(part[1], part[2]) for part in parts if part]
    if len(sides) != len(parts) or len(sides) > 3 or any(unit and unit not in _UNITS_M for _, unit in sides):
        raise ValueError(f"cannot read the size {text!r}. Write a length such as 5 cm, or 10 x 2 x 1.5 cm")
    shared_unit = next((unit for _, unit in reversed(sides) if unit), header_unit)
    if not shared_unit:
        raise ValueError(f"the size {text!r} has no unit. Add mm, cm or m to it, or to the header: size (cm)")
    if any(re.fullmatch(r"[1-9]\d*,\d{3}", number) for number, _ in sides):
        raise ValueError(f"the comma in {text!r} could mark thousands or decimals. Write it without one")
    lengths = [
        round(float(number.replace(",", ".")) * _UNITS_M[unit or shared_unit], 5) for number, unit in sides
    ]
    if min(lengths) <= 0 or not _PLAUSIBLE_M[0] <= max(lengths) <= _PLAUSIBLE_M[1]:
        raise ValueError(
            f"the size {text!r} ({shared_unit}) is not that of a household object. Check its unit"
        )
    return lengths


def _parse_states(text: str) -> tuple[tuple[State, ...], list[str]]:
    """The states in the text that Proctor knows, and the words that it does not know."""
    found: set[State] = set()
    unrecognised = []
    for part in re.split(r"[,;/|&+\n]| and | or ", re.sub(r"\bn/a\b", "", text.lower())):
        keys = [spelling_key(part)] if spelling_key(part) in _STATES else _split_at_spaces(part)
        if all(key in _STATES for key in keys):
            found.update(state for key in keys for state in _STATES[key])
        else:
            unrecognised.append(part.strip())
    return tuple(state for state in get_args(State) if state in found), unrecognised


def _name_and_quantity(text: str) -> tuple[str, int]:
    """Two mugs may be `2 x mug` or `mug (x2)`. An article is dropped, as instructions supply their own."""
    name, quantity = _plain(text), 1
    if found := _QUANTITY.fullmatch(name):
        name, quantity = found[2] or found[3] or found[5], int(found[1] or found[4] or found[6])
    return re.sub(r"^(?:an?|the) ", "", name, flags=re.IGNORECASE), quantity


def _singular(category: str, names: list[str]) -> str:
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
