"""The one reader for users' tables: CSV, TSV and xlsx, as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from proctor.core import limits
from proctor.core.errors import ProctorError
from proctor.core.utils.files import read_bytes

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
_PERCENT_FORMAT = re.compile(r"[0#?]\s?%")  # Not a quoted sign, which scales nothing.

SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|[A-Z/0]+!)")

_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_WORD = re.compile(r"(?:[^\W_]|\+|(?<=\d)\.(?=\d))+")
_GAP = re.compile(r"(?<!\d)_|_(?!\d)")  # One between digits stays: 1-11 is not 11-1.
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]00?")  # Not 1.000, which may be a thousand.
_SCIENTIFIC = re.compile(r"-?[0-9](?:\.([0-9]{1,30}))?[eE]\+([0-9]{2})")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
_FORMULA_GUARD = re.compile(r"^'(?=[=+\-@\t\r])")
_INVISIBLE = str.maketrans("\xa0", " ", "\0\ufeff\u200b")
_TYPESET_NUMBER = re.compile(r"[-\u2212\uff0d]?[0-9\uff10-\uff19][0-9.,\uff0c\uff0e\uff10-\uff19]*")


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a sheet, with its line number."""

    line: int
    cells: Mapping[str, str]
    """Stripped text under every key of the sheet's `headers`."""

    def get(self, *columns: str) -> str:
        """The first of these columns that holds anything, or "" if none does or exists."""
        return next((text for column in columns if (text := self.cells.get(column))), "")


@dataclass(frozen=True)
class Sheet:
    """One table from a CSV file or a worksheet."""

    path: Path
    worksheet: str
    """Empty for a text file."""
    headers: Mapping[str, str]
    """Each column's normalised header, and the header as it was typed."""
    rows: Sequence[Row]
    unnamed_columns: tuple[int, ...] = ()
    """The columns, counted from 1, that have values but no header. They are left out of `rows`."""

    def where(self, line: int | None = None) -> str:
        """The start of a message about the sheet, or about one of its lines."""
        place = f"{self.path} [{self.worksheet}]" if self.worksheet else str(self.path)
        return place if line is None else f"{place}, {'row' if self.worksheet else 'line'} {line}"


@lru_cache(maxsize=4096)
def normalise(text: str) -> str:
    """`Comparison / Subtype` becomes `comparison_subtype`. `pi0.5` and `ACT+` keep their marks."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return "_".join(_WORD.findall(folded)) or folded.strip()


@lru_cache(maxsize=4096)
def spelling_key(text: str) -> str:
    """Equal for texts that differ only in letter case, spacing and punctuation."""
    return _GAP.sub("", normalise(text))


def read_sheet(path: Path, known: Iterable[str]) -> Sheet:
    """A file's one table. `known` is as for `read_sheets`."""
    tables = [sheet for sheet in read_sheets(path, known) if sheet.headers]
    if len(tables) > 1:
        names = ", ".join(repr(sheet.worksheet) for sheet in tables)
        raise ProctorError(f"{path} has a table on each of {names}. Save the one that you mean by itself.")
    return tables[0]


def read_sheets(path: Path, known: Iterable[str], *, scores: bool = False) -> list[Sheet]:
    """A text file's table, or each worksheet's. A worksheet with no table has no headers and no rows.

    `known` lists normalised headers that the caller understands. The header is the row with most of them.
    With `scores`, a cell that a workbook shows as 50% is read so, and a row that an unquoted decimal comma
    may have shifted is refused.
    """
    names = {spelling_key(name): name for name in known}

    def header_fit(cells: list[str]) -> int:
        return len(names.keys() & map(spelling_key, cells))

    if path.suffix.lower() in _OTHER_SPREADSHEETS:
        raise ProctorError(f"Cannot read {path}: {path.suffix} is not supported. Save it as xlsx or CSV.")
    is_workbook = path.suffix.lower() in _WORKBOOKS
    grids = read_workbook_grids(path, scores) if is_workbook else {"": read_text_grid(path, header_fit)}
    sheets = []
    for worksheet, grid in grids.items():
        fits = {line: header_fit(cells) for line, cells in islice(grid.items(), HEADER_SEARCH_ROWS)}
        empty = Sheet(path, worksheet, {}, ())
        found = any(fits.values())
        if found and scores and not is_workbook:
            _refuse_split_decimals(empty, grid, max(fits, key=fits.__getitem__))
        sheets.append(
            _sheet_from_grid(empty, grid, max(fits, key=fits.__getitem__), names) if found else empty
        )
    if not any(sheet.headers for sheet in sheets):
        raise ProctorError(
            f"{path} has no header in its first {HEADER_SEARCH_ROWS} rows. "
            f"Add a row that names its columns, such as: {', '.join(islice(names.values(), 6))}."
        )
    return sheets


class Uncalculated(str):
    """The text of a formula whose result the workbook does not hold."""


def read_text_grid(path: Path, header_fit: Callable[[list[str]], int]) -> Grid:
    """Read a CSV or TSV file.

    The separator is the one that Excel's `sep=` line names, or else the one that gives the best header.
    """
    try:
        text = read_bytes(path, limits.SHEET_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ProctorError(f"{path}, line {line}: not UTF-8 text. Save it as CSV UTF-8 or as xlsx.") from None

    start = text[:_HEADER_SEARCH_CHARACTERS]

    def fit(separator: str) -> tuple[int, int, int]:
        rows = [cells for _, cells in islice(_csv_records(path, start, separator, False), HEADER_SEARCH_ROWS)]
        header = max(rows, key=header_fit, default=[])
        return header_fit(header), len(header), -sum(len(cells) > len(header) for cells in rows)

    declared = _SEPARATOR_LINE.match(text)
    separator = declared[1] if declared else max(_SEPARATORS, key=fit)
    limits.SHEET_CELLS.check(text.count(separator) + max(text.count("\n"), text.count("\r")), path)
    return dict(_csv_records(path, text, separator, True))


def read_workbook_grids(path: Path, percentages: bool = False) -> dict[str, Grid]:
    """Each worksheet, by name. With `percentages`, a cell that is formatted as one keeps its sign."""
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
                sheet.title: _worksheet_grid(path, sheet, formulas[sheet.title], percentages)
                for sheet in values.worksheets
            }
    except (*_DAMAGE, *_BAD_CONTENT):
        raise ProctorError(
            f"{path} is damaged, has a password or is not an xlsx workbook. Save it again as xlsx or CSV."
        ) from None


def _csv_records(path: Path, text: str, separator: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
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


def _worksheet_grid(path: Path, values: Any, formulas: Any, percentages: bool) -> Grid:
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
        texts = [_cell_text(cell, typed and typed[column], percentages) for column, cell in enumerate(cells)]
        if any(map(str.strip, texts)):
            grid[line] = texts
    _fill_down(grid, _MERGED_RANGE.findall(xml))
    return grid


def _cell_text(cell: Any, typed: object, percentages: bool) -> str:
    if cell.value is None:
        # A formula that gave "" is stored with the type "str". One never calculated has no type.
        return Uncalculated(typed) if typed and cell.data_type == "n" else ""
    if percentages and cell.data_type == "n" and _PERCENT_FORMAT.search(cell.number_format or ""):
        return f"{100 * cell.value:.13g}%"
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


def _sheet_from_grid(sheet: Sheet, grid: Grid, header_line: int, names: Mapping[str, str]) -> Sheet:
    typed = [" ".join(_clean_cell(cell).split()) for cell in grid[header_line]]
    keys = [names.get(spelling_key(header), normalise(header)) for header in typed]
    rows, unnamed = [], set()
    for line, raw in grid.items():
        if line <= header_line or raw == grid[header_line]:  # Pasting tables together repeats the header.
            continue
        _check_row(sheet, line, raw, len(keys))
        cells = dict.fromkeys(filter(None, keys), "")
        for column, text in enumerate(map(_clean_cell, raw)):
            if not text:
                continue
            if column >= len(keys) or not keys[column]:
                unnamed.add(column + 1)
            elif cells[keys[column]] not in ("", text):
                raise ProctorError(
                    f"{sheet.where(line)}: two columns are headed {typed[column]!r}, and they hold "
                    f"{cells[keys[column]]!r} and {text!r}. Rename or delete one of them."
                )
            else:
                cells[keys[column]] = text
        if any(cells.values()):
            rows.append(Row(line, cells))
    headers = {key: typed[keys.index(key)] for key in keys if key}
    return Sheet(sheet.path, sheet.worksheet, headers, rows, tuple(sorted(unnamed)))


def _refuse_split_decimals(sheet: Sheet, grid: Grid, header_line: int) -> None:
    """Refuse `0,5` without quotes in a row whose last cell is empty, where no text passes the last header."""
    width = len(grid[header_line])
    rows = {line: cells for line, cells in grid.items() if line > header_line}
    usual = [cells[width - 1 :] for cells in rows.values() if len(cells) <= width]
    if usual and not any(last[0].strip().isdecimal() for last in usual if last):
        for line, cells in rows.items():
            if len(cells) > width and any(a.isdecimal() and b.isdecimal() for a, b in pairwise(cells)):
                raise ProctorError(
                    f"{sheet.where(line)}: the row has more cells than the header, as if a decimal comma "
                    "had split a number. Write 0.5, or put quotes around 0,5."
                )


def _check_row(sheet: Sheet, line: int, cells: list[str], width: int) -> None:
    if not sheet.worksheet and (extra := next(filter(str.strip, cells[width:]), None)):
        raise ProctorError(
            f"{sheet.where(line)}: {extra!r} lies beyond the header's {width} columns. "
            "Put quotes around any cell that contains the separator, or give the column a header."
        )
    if formula := next((cell for cell in cells if isinstance(cell, Uncalculated)), None):
        raise ProctorError(
            f"{sheet.where(line)}: the formula {formula} has never been calculated. "
            "Open the workbook in a spreadsheet program and save it."
        )


def _clean_cell(cell: str) -> str:
    text = _FORMULA_GUARD.sub("", _COLOUR_CODE.sub("", cell).translate(_INVISIBLE).strip()).strip()
    text = unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))
    return _plain_number(text)


def _plain_number(text: str) -> str:
    """A number in its plain spelling. Any other text is left as it is."""
    if not text.isascii() and _TYPESET_NUMBER.fullmatch(text):
        text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    # As numpy writes 12. Not 1.23E+11, in which a spreadsheet has rounded digits away.
    if (found := _SCIENTIFIC.fullmatch(text)) and int(found[2]) <= len(found[1] or ""):
        number = Decimal(text)
        return str(int(number)) if number == int(number) else text
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text
