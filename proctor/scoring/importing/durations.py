"""Durations as people write them: 45, 45 s, 1 min 5 s or 1:05, with a unit in the cell or the header."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from proctor.core.errors import ProctorError
from proctor.core.utils.spreadsheets import normalise
from proctor.scoring.importing.scores import is_blank, number

_SECONDS_PER = {
    **dict.fromkeys(("ms", "msec", "millis", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
}
_HEADER = re.compile(
    r"(?:(?:episode|ep|trial|task|rollout|completion|execution|total|elapsed|run)_?)?"
    r"(?P<noun>duration|time|elapsed)(?:_?(?:taken|to_?success|to_?complete|to_?completion))?"
    rf"(?:_?(?:in_)?(?P<unit>{'|'.join(_SECONDS_PER)}|(?:h+_)?m+_ss))?"
    r"|(?P<only>ms|secs?|seconds|mins|minutes)"
)
_PART = r"([\d.,]+)\s*([a-z]+)\.?\s*"
_CLOCK = re.compile(r"(?:(\d{1,3}):)?(\d{1,3}):([0-5]\d(?:[.,]\d{1,9})?)")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


def is_duration(header: str, cells: Collection[str]) -> bool:
    """Whether a column holds durations. Under a bare `Time`, 14:05 is a time of day."""
    key = normalise(header)
    return bool(_HEADER.fullmatch(key)) and not (key == "time" and any(":" in text for text in cells))


@dataclass(frozen=True)
class Durations:
    """How to read one column of durations."""

    unit_s: float
    assumed: bool
    """Whether its plain numbers are taken as seconds, because nothing gives a unit."""

    @classmethod
    def of(cls, header: str, cells: Collection[str]) -> "Durations":
        words = normalise(header).split("_")
        found = _HEADER.fullmatch(normalise(header))
        unit = (found["unit"] or found["only"] if found else words[-1]) or ""
        unit_s, plain = _SECONDS_PER.get(unit), [text for text in cells if number(text)]
        if unit in ("steps", "frames", "ticks"):
            raise ProctorError(f"{header!r} is in {unit}, and their rate is unknown. Convert it to seconds.")
        clocks = [clock for text in cells if (clock := _CLOCK.fullmatch(text))]
        if clocks and all(clock[1] and not number(clock[3]) for clock in clocks):
            raise ProctorError(
                f"Every time under {header!r} has 00 seconds, as {clocks[0][0]!r} does. A spreadsheet takes "
                "0:45 for hours and minutes. Write the durations in seconds."
            )
        if plain and unit_s is None:
            other = (t for t in cells if not is_blank(t) and number(t) is None and not _in_seconds(t))
            if (text := next(other, None)) and (_CLOCK.fullmatch(text) or _parts(text)):
                raise ProctorError(
                    f"{header!r} has both {text!r} and {plain[0]!r}, which has no unit. "
                    f"Put the unit in the header, as in '{header} (s)'."
                )
        _refuse_thousands(header, plain, unit_s or 1)
        return cls(unit_s or 1, assumed=bool(plain) and unit_s is None)

    def seconds(self, text: str) -> float | None:
        if is_blank(text):
            return None
        if (value := number(text)) is not None:
            return round(value * self.unit_s, 6)
        if clock := _CLOCK.fullmatch(text):
            return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + (number(clock[3]) or 0)
        if parts := _parts(text):
            return round(sum(value * unit_s for value, unit_s in parts), 6)
        raise ProctorError(f"{text!r} is not a duration. Write it as 65, 65 s or 1:05, or leave it empty.")


def _parts(text: str) -> list[tuple[float, float]]:
    """Each number of a text such as `1 min 5 s`, with its unit in seconds. Empty for any other text."""
    if len(text) > 40 or not re.fullmatch(f"(?:{_PART})+", text.casefold()):
        return []
    parts = [(number(value), _SECONDS_PER.get(unit)) for value, unit in re.findall(_PART, text.casefold())]
    known = [(value, unit_s) for value, unit_s in parts if value is not None and unit_s]
    return known if len(known) == len(parts) else []


def _in_seconds(text: str) -> bool:
    return [unit_s for _, unit_s in _parts(text)] == [1]


def _refuse_thousands(header: str, plain: Collection[str], unit_s: float) -> None:
    """Refuse 1,250 unless another cell shows that the comma is a decimal mark.

    A point is in doubt only among milliseconds.
    """
    for text in plain:
        if (found := _GROUPED.fullmatch(text)) and (found[1] == "," or unit_s < 1):
            if any(found[1] in other and not _GROUPED.fullmatch(other) for other in plain):
                return
            raise ProctorError(
                f"Under {header!r}, {text!r} could be {text.replace(found[1], '')} or a number with three "
                "decimals. Write it with no thousands separator, or with two decimals."
            )
