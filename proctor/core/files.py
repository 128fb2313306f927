"""Reading users' YAML, and writing CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

import yaml

from proctor.core import durable
from proctor.core.errors import ProctorError

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class _UniqueKeyLoader(yaml.CSafeLoader):
    """PyYAML would keep the last of two equal keys, and silently drop all that is under the first."""

    def __init__(self, stream: BinaryIO) -> None:
        super().__init__(stream)
        self._checked: set[yaml.Node] = set()

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        # Only on the first visit: merging with `<<` then adds keys that may rightly be repeated.
        if node not in self._checked:
            self._checked.add(node)
            seen = set()
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                if key.value in seen:
                    problem = f"{key.value!r} is given twice; merge the two"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        super().flatten_mapping(node)


def read_yaml(path: Path) -> object:
    try:
        with path.open("rb") as file:
            return yaml.load(file, Loader=_UniqueKeyLoader)
    except OSError as error:
        raise ProctorError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except yaml.YAMLError as error:
        raise ProctorError(f"{path} is not valid YAML. Correct it here:\n{error}") from None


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
