"""The cells of a CSV file or a workbook, before any row is taken for the header."""

import csv
import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from proctor.core import limits
from proctor.core.errors import ProctorError
from proctor.core.files import read_bytes

HEADER_SEARCH_ROWS = 50

type Grid = dict[int, list[str]]
"""The rows that hold anything, by the line on which each starts."""

_HEADER_SEARCH_CHARACTERS = 100_000
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
_BAD_CONTENT = (LookupError, SyntaxError, TypeError, ValueError)
_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_MERGED_RANGE = re.compile(rb'<(?:\w+:)?mergeCell\s+ref="([A-Z]{1,3})(\d+):[A-Z]{1,3}(\d+)"')
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s/>]")


class Uncalculated(str):
    """The text of a formula whose result the workbook does not hold."""


def read_text_grid(path: Path, header_fit: Callable[[list[str]], int]) -> Grid:
    """The separator is the one that Excel's `sep=` line names, or else the one that best reveals a header."""
    try:
        text = read_bytes(path, limits.SHEET_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ProctorError(f"{path}, line {line}: not UTF-8 text. Save it as CSV UTF-8 or as xlsx.") from None

    start = text[:_HEADER_SEARCH_CHARACTERS]

    def fit(separator: str) -> tuple[int, int, int]:
        rows = [cells for _, cells in islice(_records(path, start, separator, False), HEADER_SEARCH_ROWS)]
        header = max(rows, key=header_fit, default=[])
        return header_fit(header), len(header), -sum(len(cells) > len(header) for cells in rows)

    declared = _SEPARATOR_LINE.match(text)
    separator = declared[1] if declared else max(_SEPARATORS, key=fit)
    limits.SHEET_CELLS.check(text.count(separator) + max(text.count("\n"), text.count("\r")), path)
    return dict(_records(path, text, separator, True))


def read_workbook_grids(path: Path) -> dict[str, Grid]:
    """Each worksheet, by name."""
    from openpyxl import load_workbook  # Takes a quarter of a second, which a CSV need not pay.

    content = read_bytes(path, limits.SHEET_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            limits.WORKBOOK_BYTES.check(sum(member.file_size for member in archive.infolist()), path)
        # openpyxl warns of styles and extensions that it would drop on saving.
        with (
            warnings.catch_warnings(action="ignore"),
            closing(load_workbook(io.BytesIO(content), read_only=True, data_only=True)) as values,
            closing(load_workbook(io.BytesIO(content), read_only=True)) as formulas,
        ):
            return {
                sheet.title: _worksheet_grid(path, sheet, formulas[sheet.title])
                for sheet in values.worksheets
            }
    except (*_DAMAGE, *_BAD_CONTENT):
        raise ProctorError(
            f"{path} is damaged, has a password or is not an xlsx workbook. Save it again as xlsx or CSV."
        ) from None


def _records(path: Path, text: str, separator: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict
    )
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise ProctorError(
                f"{path}, line {line}: not valid CSV ({error}). "
                "Close each quoted cell just before its separator, and double any quote inside it."
            ) from None


def _worksheet_grid(path: Path, values: Any, formulas: Any) -> Grid:
    # The streaming reader does not list merged cells, so they are found in the worksheet's XML.
    with values._get_source() as source:
        xml = source.read()
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # Some programs store a wrong size, which would hide rows.
    rows = zip(values.rows, formulas.values, strict=True) if _FORMULA.search(xml) else None
    grid, seen = {}, 0
    for line, (cells, typed) in enumerate(rows or ((row, None) for row in values.rows), start=1):
        seen += len(cells) or 1
        limits.SHEET_CELLS.check(seen, path)
        texts = [_cell_text(cell, typed and typed[column]) for column, cell in enumerate(cells)]
        if any(map(str.strip, texts)):
            grid[line] = texts
    _fill_down(grid, _MERGED_RANGE.findall(xml))
    return grid


def _cell_text(cell: Any, typed: object) -> str:
    if cell.value is None:
        # A formula that gave "" is stored with the type "str". One never calculated has no type.
        return Uncalculated(typed) if typed and cell.data_type == "n" else ""
    return f"{cell.value:.15g}" if isinstance(cell.value, float) else str(cell.value)


def _fill_down(grid: Grid, merged: Iterable[tuple[bytes, bytes, bytes]]) -> None:
    """A cell merged over several rows belongs to each of them."""
    from openpyxl.utils import column_index_from_string

    end = max(grid, default=0)
    for letters, first, last in merged:
        column = column_index_from_string(letters.decode()) - 1
        top = grid.get(int(first), [])[column : column + 1]
        for line in range(int(first) + 1, min(int(last), end) + 1):
            if top and (cells := grid.get(line)):
                cells += [""] * (column + 1 - len(cells))
                cells[column] = top[0]
