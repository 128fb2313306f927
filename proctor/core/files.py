"""Reading users' files within their limits, and writing CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic_core import from_json

from proctor.core import durable, limits, yaml_text
from proctor.core.errors import ProctorError
from proctor.core.limits import Limit

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def typed_path(text: str | Path) -> Path:
    """With `~` as the home folder."""
    try:
        path = Path(text).expanduser()
        path.stat()
    except RuntimeError:
        raise ProctorError(f"{text} starts at the home of no known user. Write ~/ for your own.") from None
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise ProctorError(f"Cannot use the path {str(text)[:200]!r}: {cause}. Check it.") from None
    return path


def read_bytes(path: Path, limit: Limit) -> bytes:
    try:
        size_bytes = path.stat().st_size
        limit.check(size_bytes, path)
        with path.open("rb") as file:
            content = file.read(size_bytes or limit.most + 1)  # A pipe has no size.
    except OSError as error:
        raise ProctorError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    limit.check(len(content), path)
    return content


def read_yaml(path: Path) -> object:
    stream = io.BytesIO(read_bytes(path, limits.YAML_BYTES))
    stream.name = str(path)
    try:
        return yaml_text.load(stream)
    except yaml.reader.ReaderError as error:
        line = stream.getvalue().count(b"\n", 0, error.position) + 1
        raise ProctorError(f"{path}, line {line}: not plain UTF-8 text. Save it as UTF-8.") from None
    except yaml.YAMLError as error:
        hints = "".join(f"\n{hint}" for hint in yaml_text.unseen_causes(stream.getvalue()))
        raise ProctorError(f"{path} is not valid YAML. Correct it here:\n{error}{hints}") from None


def read_json(path: Path, cure: str = "Restore it from a copy.") -> dict[str, Any]:
    """A file that holds one object. `cure` is for one that is damaged."""
    try:
        stored = from_json(read_bytes(path, limits.JSON_BYTES).decode("utf-8-sig"))
    except ValueError as error:
        raise ProctorError(f"{path} is damaged ({error}). {cure}") from None
    if not isinstance(stored, dict):
        raise ProctorError(f"{path} is damaged (it is not a JSON object). {cure}")
    return stored


def write_csv(
    path: Path, header: Sequence[str], rows: Iterable[Iterable[object]], line_end: str = "\n"
) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. None is an empty cell."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator=line_end)
    for row in (header, *rows):
        writer.writerow(
            f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell for cell in row
        )
    durable.write_text(path, text.getvalue())
