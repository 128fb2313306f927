"""Reading users' YAML, and writing CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import yaml

from proctor.core import durable
from proctor.core.errors import ProctorError

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def read_yaml(path: Path) -> object:
    try:
        with path.open("rb") as file:
            return yaml.load(file, Loader=yaml.CSafeLoader)
    except OSError as error:
        raise ProctorError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except yaml.YAMLError as error:
        raise ProctorError(f"{path} is not valid YAML. Correct it here:\n{error}") from None


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. None is an empty cell."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in (header, *rows):
        writer.writerow(
            f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell for cell in row
        )
    durable.write_text(path, text.getvalue())
