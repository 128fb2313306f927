"""Reading users' files within their limits, hashing files, and writing CSV that is safe in a spreadsheet."""

import csv
import hashlib
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import yaml
from pydantic_core import from_json

from proctor.core import limits
from proctor.core.errors import ProctorError
from proctor.core.limits import Limit
from proctor.core.utils import durable

# 010 would be eight, and 12:30 would be 750. Kept as text, it is read as written or refused.
_MISLEADING_NUMBER = re.compile(r"[-+]?0[\d_]+|.*:.*")
_TAG = "tag:yaml.org,2002:"
_YAML_TYPES = {f"{_TAG}{name}" for name in ("null", "bool", "int", "float", "str", "seq", "map")}
_YAML_HINTS = {
    rb"^ *\t": "is indented with a tab. Use spaces",
    rb"(^ *-?|:)\xc2\xa0": "has a no-break space, as text copied from a page may. Type an ordinary one",
    rb"^```": "is a Markdown fence. Delete it",
}

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def typed_path(text: str | Path) -> Path:
    """A path that a user typed, with `~` expanded to the home folder."""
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


def read_json(path: Path, cure: str = "Restore it from a copy.") -> dict[str, Any]:
    """Read a file that holds one JSON object. `cure` is the advice to give if the file is damaged."""
    try:
        stored = from_json(read_bytes(path, limits.JSON_BYTES).decode("utf-8-sig"))
    except ValueError as error:
        raise ProctorError(f"{path} is damaged ({error}). {cure}") from None
    if not isinstance(stored, dict):
        raise ProctorError(f"{path} is damaged (it is not a JSON object). {cure}")
    return stored


def sha256_of(*files: Path) -> bytes:
    """The SHA-256 digest of the files' bytes, concatenated."""
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.digest()


def write_csv(
    path: Path, header: Sequence[str], rows: Iterable[Iterable[object]], line_end: str = "\n"
) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. None is an empty cell."""
    durable.write_text(path, _csv_text((header, *rows), line_end))


def append_csv(path: Path, rows: Iterable[Iterable[object]], line_end: str = "\n") -> None:
    """Add rows to what `write_csv` wrote. A power cut can cut them short, so the file must be only a copy."""
    with path.open("ab") as file:
        file.write(_csv_text(rows, line_end).encode())


def _csv_text(rows: Iterable[Iterable[object]], line_end: str) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator=line_end)
    for row in rows:
        writer.writerow(
            f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell for cell in row
        )
    return text.getvalue()


def read_yaml(path: Path) -> object:
    stream = io.BytesIO(read_bytes(path, limits.YAML_BYTES))
    stream.name = str(path)
    try:
        return load_yaml(stream)
    except yaml.reader.ReaderError as error:
        line = stream.getvalue().count(b"\n", 0, error.position) + 1
        raise ProctorError(f"{path}, line {line}: not plain UTF-8 text. Save it as UTF-8.") from None
    except yaml.YAMLError as error:
        hints = "".join(f"\n{hint}" for hint in _yaml_hints(stream.getvalue()))
        raise ProctorError(f"{path} is not valid YAML. Correct it here:\n{error}{hints}") from None


def load_yaml(stream: BinaryIO) -> object:
    """Parse YAML safely. Raises `YAMLError`, or `ProctorError` if a limit is exceeded."""
    _check_yaml_limits(stream)
    stream.seek(0)
    return yaml.load(stream, Loader=_YamlLoader)


class _YamlLoader(yaml.CSafeLoader):
    yaml_constructors = {
        tag: construct
        for tag, construct in yaml.CSafeLoader.yaml_constructors.items()
        if tag is None or tag in _YAML_TYPES
    }

    def __init__(self, stream: BinaryIO) -> None:
        super().__init__(stream)
        self._checked: set[yaml.Node] = set()

    def resolve(self, kind: type[yaml.Node], value: str, implicit: tuple[bool, bool]) -> str:
        tag: str = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        is_number = tag in (f"{_TAG}int", f"{_TAG}float")
        is_text = tag in (f"{_TAG}timestamp", f"{_TAG}value")
        return f"{_TAG}str" if is_text or (is_number and _MISLEADING_NUMBER.fullmatch(value)) else tag

    def construct_object(self, node: yaml.Node, deep: bool = False) -> object:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError):
            raise _yaml_error("this value cannot be read; if it is text, put it in quotes", node) from None

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """PyYAML would keep the last of two equal keys, and silently drop all that is under the first."""
        # Only on the first visit: merging with `<<` then adds keys that may rightly be repeated.
        if node not in self._checked:
            self._checked.add(node)
            seen = set()
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                if key.value in seen:
                    raise _yaml_error(f"{key.value!r} is given twice; merge the two", key)
                if key.value.startswith("\xa0"):
                    raise _yaml_error(f"{key.value!r} does not start with a name", key)
                seen.add(key.value)
                if key.tag != f"{_TAG}merge":
                    key.tag = f"{_TAG}str"  # `on` and `1` are names, as they are in an override.
        super().flatten_mapping(node)


def _yaml_hints(content: bytes) -> Iterator[str]:
    """Hints for a YAML file that did not parse, about causes that the parser's message does not show."""
    for pattern, cause in _YAML_HINTS.items():
        if found := re.search(pattern, content, re.MULTILINE):
            yield f"Line {content.count(b'\n', 0, found.start()) + 1} {cause}."


def _yaml_error(words: str, node: yaml.Node | yaml.Event) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=words, problem_mark=node.start_mark)  # type: ignore[arg-type]


def _check_yaml_limits(stream: BinaryIO) -> None:
    """Check the YAML limits on the parser's events, so that a document too large or deep is never built."""
    values = characters = 0
    anchored: dict[str | None, tuple[int, int, int]] = {}
    unclosed: list[tuple[str | None, int, int]] = []
    deepest = [0]  # Of the document, and then of each collection that is open.
    for event in yaml.parse(stream, Loader=yaml.CSafeLoader):
        extent = (0, 0, 0)  # Values, characters and levels.
        if isinstance(event, yaml.ScalarEvent):
            extent = anchored[event.anchor] = (1, len(event.value), 0)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                raise _yaml_error(
                    f"*{event.anchor} names nothing that ends before it; quote it if text", event
                )
            extent = anchored[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, values, characters))
            deepest.append(0)
            extent = (1, 0, 0)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = unclosed.pop()
            extent = (0, 0, deepest.pop() + 1)
            anchored[anchor] = (values - values_before, characters - characters_before, extent[2])
        values, characters = values + extent[0], characters + extent[1]
        deepest[-1] = max(deepest[-1], extent[2])
        limits.YAML_VALUES.check(values, stream.name)
        limits.YAML_BYTES.check(characters, stream.name)
        limits.YAML_LEVELS.check(len(unclosed) + extent[2], stream.name)
