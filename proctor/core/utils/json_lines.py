"""The one reader for users' files of JSON objects."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from proctor.core import limits
from proctor.core.errors import ProctorError
from proctor.core.utils.files import read_bytes
from proctor.core.utils.spreadsheets import normalise

_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]\ufeff]*")
_CURE = "Write a JSON object on each line, with double quotes and no comments."


def read_json_lines(path: Path) -> list[tuple[int, dict[str, Any]]]:
    """Each object with the line on which it starts. They may be indented, or be the items of one list.

    An object's own keys are normalised as a sheet's headers are, and those that hold null are left out.
    """
    try:
        text = read_bytes(path, limits.JSON_BYTES).decode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ProctorError(f"{path}, line {line}: not UTF-8 text. Save it as UTF-8.") from None
    return list(_objects(path, text))


def _objects(path: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    decoder, line, start, end = json.JSONDecoder(object_pairs_hook=_without_repeats), 1, 0, 0
    while (gap := _BETWEEN_OBJECTS.match(text, end)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        try:
            found, end = decoder.raw_decode(text, start)
            if not isinstance(found, dict):
                raise ValueError(f"{text[start:end][:40]} is not an object")
            json.dumps(found, ensure_ascii=False).encode()  # Half of a surrogate pair could not be stored.
            fields = _without_repeats([(normalise(key), value) for key, value in found.items()])
        except json.JSONDecodeError as error:
            raise ProctorError(f"{path}, line {error.lineno}: not JSON ({error.msg}). {_CURE}") from None
        except UnicodeEncodeError:
            raise ProctorError(f"{path}, line {line}: a \\u escape is half a character. Remove it.") from None
        except RecursionError:
            raise ProctorError(f"{path}, line {line}: it is nested too deeply. {_CURE}") from None
        except ValueError as error:
            raise ProctorError(f"{path}, line {line}: {error}. {_CURE}") from None
        yield line, {key: value for key, value in fields.items() if value is not None}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError(f"{Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
    return fields
