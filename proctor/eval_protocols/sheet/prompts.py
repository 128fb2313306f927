"""The rows of a lab's sheet of prompts. Scores and notes beside them are not read."""

from collections.abc import Collection, Mapping
from pathlib import Path

from pydantic import PositiveInt, ValidationError

from proctor.core.errors import ProctorError, unknown
from proctor.core.utils.spreadsheets import SPREADSHEET_ERROR, Row, Sheet, normalise, read_sheets
from proctor.core.values import Frozen
from proctor.eval_protocols.sheet.regions import Positions
from proctor.eval_protocols.sheet.stages import Stages
from proctor.scoring.importing import columns as headers

MAX_TRIALS = 20_000

_HEADERS: dict[str, tuple[str, ...]] = {
    "prompt": ("prompt", "instruction", "prompts", "instructions"),
    "task": headers.TASK,
    "condition": headers.CONDITION,
    "scene": headers.TAGS["scene"],
    "answer": headers.TAGS["answer"],
    "repeats": ("repeats", "repetitions"),
    "episode": (*headers.EPISODE, *headers.TRIAL),
    "family": headers.FAMILY,
    "reference": headers.REFERENCE,
    "stages": ("stages", "task_stages"),
    "positions": ("start_positions", "start_regions"),
}


class PromptRow(Frozen):
    """One row of a sheet of prompts."""

    prompt: str
    task: str = ""
    condition: str = ""
    scene: str = ""
    answer: str = ""
    repeats: PositiveInt | None = None
    episode: str = ""
    family: str = ""
    reference: str = ""
    """The episode, of the same task, that this one is compared with."""
    stages: Stages = ()
    positions: Positions = ""


def read_prompts(
    path: Path, own_headers: Mapping[str, str], *, without: Collection[str] = (), as_typed: bool = True
) -> tuple[list[PromptRow], list[str]]:
    """Read a sheet, and return its rows and notes for the user.

    `own_headers` maps a field to the header of its column. The fields in `without` are not read.
    Unless `as_typed`, the lines of each prompt, scene and answer are joined into one.
    """
    for field in own_headers.keys() - _HEADERS.keys():
        raise unknown("field in protocol.columns:", field, _HEADERS)
    chosen = {field: normalise(header) for field, header in own_headers.items()}
    # A column of prompts may be headed `Task`.
    usual = {field: tuple(n for n in names if n != chosen.get("prompt")) for field, names in _HEADERS.items()}
    columns = {field: names for field, names in usual.items() if field not in without}
    columns |= {field: (name,) for field, name in chosen.items()}
    sheets = read_sheets(path, [name for names in columns.values() for name in names])
    tables = [sheet for sheet in sheets if sheet.headers.keys() & columns["prompt"] and sheet.rows]
    if not tables:
        wanted = own_headers.get("prompt", "Prompt")
        raise ProctorError(
            f"{path} has no prompts under a column headed {wanted!r}. "
            "Add some, or name their column with protocol.columns.prompt=HEADER."
        )
    notes = [f"{sheet.where()} has no prompts, and is left out." for sheet in sheets if sheet not in tables]
    prompts = []
    for sheet in tables:
        for field, name in chosen.items():
            if name not in sheet.headers:
                raise unknown(f"column of {sheet.where()}:", own_headers[field], sheet.headers.values())
        task = sheet.worksheet if len(tables) > 1 else ""
        prompts += [_read_row(sheet, row, columns, task, as_typed=as_typed) for row in sheet.rows]
        read = {name for names in columns.values() for name in names}
        if unread := [typed for name, typed in sheet.headers.items() if name not in read]:
            notes.append(f"Columns of {sheet.where()} that the plan does not use: {', '.join(unread)}.")
    return prompts, notes


def _read_row(
    sheet: Sheet, row: Row, columns: Mapping[str, tuple[str, ...]], task: str, *, as_typed: bool
) -> PromptRow:
    cells = {field: " ".join(row.get(*names).split()) for field, names in columns.items()}
    where, repeats = sheet.where(row.line), cells.pop("repeats")
    if not cells["prompt"]:
        raise ProctorError(f"{where}: the prompt is blank. Write one, or delete the row.")
    if error := next(filter(SPREADSHEET_ERROR.fullmatch, cells.values()), None):
        raise ProctorError(f"{where}: a cell holds the error {error}. Repair its formula.")
    if repeats and not (repeats.isdecimal() and len(repeats) < 10 and int(repeats)):
        raise ProctorError(
            f"{where}: the repeats {repeats!r} are not a whole number from 1. Write digits alone."
        )
    cells["task"] = cells["task"] or task
    for field in ("reference", "stages", "positions"):  # A dash means none.
        if not any(map(str.isalnum, cells.get(field, ""))):
            cells[field] = ""
    # Line breaks separate the parts of these.
    cells |= {field: row.get(*columns[field]) for field in ("stages", "positions") if cells[field]}
    if as_typed:
        cells |= {field: row.get(*columns[field]) for field in ("prompt", "scene", "answer")}
    try:
        return PromptRow.model_validate({**cells, "repeats": int(repeats) if repeats else None})
    except ValidationError as invalid:
        problem = invalid.errors()[0]
        cure = problem["msg"].removeprefix("Value error, ")
        if problem["loc"][0] == "positions":
            raise ProctorError(f"{where}: cannot read the start positions: {cure}.") from None
        raise ProctorError(
            f"{where}: cannot read the stages {cells['stages']!r}. {cure.capitalize()}."
        ) from None
