"""The checks of an answer that need no judge: distance, grid cell and count."""

import math
import re
from contextlib import suppress
from decimal import Decimal

from proctor.core.navigation import Pose2D

_TOLERANCES = tuple(Decimal(twentieths) / 20 for twentieths in range(1, 11))
_CELL = re.compile(r"x\s*:\s*(\d+)\s+y\s*:\s*(\d+)")
_LOOSE_CELL = re.compile(r"\bx\s*[:=]\s*(\d+)[\s,;]*y\s*[:=]\s*(\d+)(?![.,]?\d)")
_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)*")
_NUMBER_WORDS = (  # noqa: SIM905
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
).split()
_LARGER_NUMBER = re.compile(r"\b(?:(?:thir|for|fif|six|seven|eigh|nine)ty|dozen|hundred|thousand)")


def distance_m(first: Pose2D, second: Pose2D) -> float:
    return math.hypot(first.x_m - second.x_m, first.y_m - second.y_m)


def read_cell(answer: str, *, lenient: bool) -> tuple[Decimal, Decimal] | None:
    found = _CELL.search(answer.lower()) or (_LOOSE_CELL.search(answer.lower()) if lenient else None)
    return (Decimal(found[1]), Decimal(found[2])) if found else None


def read_count(answer: str, *, lenient: bool) -> Decimal | None:
    """Parses the whole answer as a finite decimal.

    If lenient, its only number will do, in digits or a word.
    """
    with suppress(ArithmeticError):
        if (number := Decimal(answer)).is_finite():
            return number
    if not lenient or _LARGER_NUMBER.search(answer.lower()):
        return None
    words = (word for word in re.findall(r"[a-z]+", answer.lower()) if word in _NUMBER_WORDS)
    numbers = {*_NUMBER.findall(answer), *(str(_NUMBER_WORDS.index(word)) for word in words)}
    return read_count(numbers.pop(), lenient=False) if len(numbers) == 1 else None


def relative_accuracy(answer: Decimal, truth: int) -> float:
    """The share of the tolerances 5%, 10%, ... 50% that the relative error is strictly below."""
    if truth == 0:
        return float(answer == 0)
    # Comparing decimals is exact, whereas arithmetic on the answer would round or overflow.
    return sum(truth * (1 - t) < answer < truth * (1 + t) for t in _TOLERANCES) / len(_TOLERANCES)
