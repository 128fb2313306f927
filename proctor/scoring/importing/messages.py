"""An import's problems and notes, collected so that one run can name many bad rows."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from proctor.core.errors import ProctorError
from proctor.core.utils.words import counted

_MOST_SHOWN = 15


class ImportMessages:
    """Collects an import's problems and notes, with the places that each applies to."""

    def __init__(self) -> None:
        self._problems: dict[str, list[str]] = defaultdict(list)
        self._notes: dict[str, list[str]] = defaultdict(list)

    def problem(self, where: str, message: str) -> None:
        self._problems[message].append(where)

    def note(self, where: str, message: str) -> None:
        """`where` is empty for a note about the import as a whole."""
        self._notes[message].append(where)

    @contextmanager
    def at(self, where: str) -> Iterator[None]:
        """Record a ProctorError from the block as a problem at `where`, and continue after the block."""
        try:
            yield
        except ProctorError as error:
            self.problem(where, str(error))

    def stop_at_problems(
        self, heading: str = "Nothing was imported. Put this right and import again:"
    ) -> None:
        if not self._problems:
            return
        lines = _lines(self._problems)
        if len(lines) > _MOST_SHOWN:
            lines[_MOST_SHOWN:] = [f"... and {counted(len(lines) - _MOST_SHOWN, 'more problem')}."]
        raise ProctorError("\n  ".join([heading, *lines]))

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(_lines(self._notes))


def _lines(places_by_message: dict[str, list[str]]) -> list[str]:
    lines = []
    for message, places in places_by_message.items():
        first, *others = dict.fromkeys(places)
        more = f" (and {len(others):,} more)" if others else ""
        lines.append(f"{first}{more}: {message}" if first else message)
    return lines
