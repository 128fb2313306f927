"""A list of household objects, from CSV, xlsx or YAML, as items that the arm can handle."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.core.tabletop import Item, State, Table
from proctor.core.utils.files import read_yaml
from proctor.core.utils.spreadsheets import normalise, read_sheet, spelling_key
from proctor.eval_protocols.spa_bench.planning.household import cells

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
    """The items, sorted so that the order of rows is immaterial, and notes on how they were read."""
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
    name, quantity = cells.name_and_quantity(typed["name"])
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
    states, strangers = cells.states(typed["states"])
    category = cells.plain(typed["category"])
    category = category if re.search(r"[^\W\d_]", category) and category.lower() != "n/a" else name
    return _Entry(
        where, name, category, sides_m, states, tuple(strangers), int(typed["quantity"] or quantity)
    )


def _sides_m(record: Mapping[str, str]) -> tuple[float, ...]:
    """From a size column, or else from columns for length, width and height."""
    found: list[list[float]] = []
    for spellings in _SIZES:
        headers = [header for header in record if record[header] and {*header.split("_")} & {*spellings}]
        if len(headers) > 1:
            raise ValueError(f"both {headers[0]} and {headers[1]} give its size. Keep one")
        for header in headers:
            units = [word for word in header.split("_") if word in cells.UNITS_M]
            found.append(cells.sides_m(record[header], units[-1] if units else ""))
        if len(found) == 1 and (spellings is _SIZES[0] or len(found[0]) > 1):
            break
    sides_m = tuple(side for sides in found for side in sides)
    if not 0 < len(sides_m) <= 3:
        raise ValueError("the object has no size. Give one such as 5 cm, under the header 'size'")
    return sides_m


def _tidied(entries: list[_Entry]) -> list[_Entry]:
    """With names fit for the middle of a sentence, and one spelling for each category."""
    names = _uncapitalised([entry.name for entry in entries])
    stems = Counter((_COPY_MARK.sub("", name), e.sides_m) for name, e in zip(names, entries, strict=True))
    names = [
        stem if stems[stem := _COPY_MARK.sub("", name), entry.sides_m] > 1 else name
        for name, entry in zip(names, entries, strict=True)
    ]
    typed = _uncapitalised([_COPY_MARK.sub("", entry.category) for entry in entries])
    categories = [cells.singular(category, names) for category in typed]
    spellings = {spelling_key(category): category for category in sorted(categories)}
    return [
        replace(entry, name=name, category=spellings[spelling_key(category)])
        for entry, name, category in zip(entries, names, categories, strict=True)
    ]


def _uncapitalised(texts: list[str]) -> list[str]:
    """Capitals are kept, as in "Coke can", unless a whole column has them out of habit."""
    if all(text == text.upper() for text in texts):
        return [text.lower() for text in texts]
    if not any(text[0].islower() for text in texts):
        return [re.sub(r"\b[^\W\d](?=[^\W\dA-Z])", lambda first: first[0].lower(), text) for text in texts]
    return texts


def _merged(entries: list[_Entry]) -> list[_Entry]:
    """Rows of one name are copies of one thing."""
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
    """With sides missing, the largest box that the gripper could hold."""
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
