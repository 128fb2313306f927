"""Tasks from upstream's seven CSV files."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from proctor.core.errors import ProctorError
from proctor.core.utils.spreadsheets import SPREADSHEET_ERROR, Row, Sheet, read_sheet, spelling_key
from proctor.eval_protocols.cityarena.tasks import FAMILIES, GRID_SIDE, CityTask, FamilyId, difficulty_named

LOCALIZATION_MAP = "localization/map_localization.png"

_GOAL = ("gt_x", "gt_y")
_COLUMNS: dict[FamilyId, tuple[str, ...]] = {
    "localization": ("gt_grid_x", "gt_grid_y"),
    "landmark_search_language": ("landmark", *_GOAL),
    "landmark_search_image": ("photo_id", *_GOAL),
    "language_guided_navigation": ("directions", *_GOAL),
    "relational_spatial_reasoning": ("landmark_name", "relation", "gt"),
    "map_navigation": ("map_id", *_GOAL),
    "counting": ("range", "object", "gt"),
}
_OPTIONAL = ("difficulty", "dificulty", "landmark_name")
_SUFFIXES = (".csv", ".tsv", ".xlsx")
# With three digits after it, a comma might mark thousands.
_METRES = re.compile(r"[+-]?\d{1,6}(\.\d*|,\d{1,2}|,\d{4,})?|\d(\.\d+)?[eE][+-]?0?[0-5]", re.ASCII)
_FILE_STEM = re.compile(r"\w[\w .-]*")


def task_files(folder: Path) -> dict[FamilyId, Path]:
    found: dict[FamilyId, Path] = {}
    for family in FAMILIES:
        named = (path for path in sorted(folder.glob("*")) if spelling_key(path.stem) == spelling_key(family))
        match [path for path in named if path.suffix.lower() in _SUFFIXES]:
            case [path]:
                found[family] = path
            case [first, second, *_]:
                raise ProctorError(f"{folder} has both {first.name} and {second.name}. Keep one of them.")
    return found


def read_tasks(folder: Path) -> Iterator[tuple[CityTask, str]]:
    """Each task, and where it was found."""
    for family, path in task_files(folder).items():
        needed = ("task_id", "initial_index", *_COLUMNS[family])
        sheet = read_sheet(path, (*needed, *_OPTIONAL))
        if missing := [column for column in needed if column not in sheet.headers]:
            raise ProctorError(f"{sheet.where()} has no column {missing[0]}. It needs: {', '.join(needed)}.")
        for row in sheet.rows:
            yield _task(family, _Cells(sheet, row)), sheet.where(row.line)


class _Cells:
    def __init__(self, sheet: Sheet, row: Row) -> None:
        self._where, self.optional = sheet.where(row.line), row.get

    def text(self, column: str) -> str:
        text = self.optional(column)
        if not text or SPREADSHEET_ERROR.fullmatch(text):
            raise ProctorError(
                f"{self._where}: {column} is {text or 'empty'}. Fill it in, or delete the row."
            )
        return text

    def whole(self, column: str, below: int = 10**9) -> int:
        text = self.text(column)
        if not (re.fullmatch(r"[0-9]{1,9}", text) and int(text) < below):
            raise self._wrong(column, f"a whole number{f' from 0 to {below - 1}' if below < 10**9 else ''}")
        return int(text)

    def metres(self, column: str) -> float:
        if not _METRES.fullmatch(self.text(column)):
            raise self._wrong(column, "a number of metres, as in 123.45")
        return round(float(self.text(column).replace(",", ".")), 2)

    def stem(self, column: str) -> str:
        if not _FILE_STEM.fullmatch(self.text(column)):
            raise self._wrong(column, "the name of an image, without its folder or .png")
        return self.text(column)

    def _wrong(self, column: str, wanted: str) -> ProctorError:
        return ProctorError(f"{self._where}: {column} is {self.optional(column)!r}. Write {wanted}.")


def _task(family: FamilyId, cells: _Cells) -> CityTask:
    fields: dict[str, Any] = {
        "id": cells.whole("task_id"),
        "start_index": cells.whole("initial_index"),
        "difficulty": difficulty_named(cells.optional("difficulty", "dificulty")),
    }
    if "goal" in FAMILIES[family].needs:
        fields["goal"] = {"x_m": cells.metres("gt_x"), "y_m": cells.metres("gt_y")}
    return CityTask(family=family, **fields, **_family_fields(family, cells))


def _family_fields(family: FamilyId, cells: _Cells) -> dict[str, Any]:
    match family:
        case "localization":
            cell = cells.whole("gt_grid_x", GRID_SIDE), cells.whole("gt_grid_y", GRID_SIDE)
            return {"cell": cell, "reference": LOCALIZATION_MAP}
        case "landmark_search_language":
            return {"landmark": cells.text("landmark")}
        case "landmark_search_image":
            image = f"landmark_images/{cells.stem('photo_id')}.png"
            return {"landmark": cells.optional("landmark_name"), "reference": image}
        case "language_guided_navigation":
            return {"directions": cells.text("directions")}
        case "relational_spatial_reasoning":
            anchor = cells.text("landmark_name")
            return {"landmark": anchor, "relation": cells.text("relation"), "name": cells.text("gt")}
        case "map_navigation":
            return {
                "map_id": cells.stem("map_id"),
                "reference": f"navigation_maps/{cells.stem('map_id')}.png",
            }
        case "counting":
            return {"area": cells.text("range"), "counted": cells.text("object"), "count": cells.whole("gt")}
