"""Partial scores as people write them: 0.5, 50%, 3/4, a number out of a top score, or a stage's name."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from proctor.core.errors import ProctorError
from proctor.core.utils.spreadsheets import spelling_key
from proctor.scoring.importing.aliases import is_outcome, outcome

type ScoreKind = Literal["outcome", "score", "stage"]
"""What a column's header says that it holds."""

_NUMBER = r"(?:\d{1,9}(?:[.,]\d{0,20})?|[.,]\d{1,20})(?:e[-+]?\d{1,2})?"
_BARE = re.compile(rf"\+?{_NUMBER}", re.IGNORECASE)
_PERCENT = re.compile(rf"({_NUMBER})\s*[%\uff05]", re.IGNORECASE)
_FRACTION = re.compile(rf"({_NUMBER})\s*(?:/|(?:out )?of)\s*({_NUMBER})", re.IGNORECASE)
_GLYPHS = {"½": "1/2", "⅓": "1/3", "⅔": "2/3", "¼": "1/4", "¾": "3/4"}
_MONTH = r"(?:jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_DATE = re.compile(
    rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}\b.*|\d\d?[-. ]+{_MONTH}|{_MONTH}[-. ]+\d\d?", re.IGNORECASE
)
_TOP_IN_HEADER = re.compile(
    r"(?:\b0|_0)\s*(?:[-_\u2013]|to|\.\.)\s*(\d{1,4})\W*$|(?<!\d)(?:/|out.of|max\w*)[\s_:=]*(\d{1,4})\W*$",
    re.IGNORECASE,
)
_PERCENT_IN_HEADER = re.compile(r"%|percent|(?<![a-z])pct(?![a-z])", re.IGNORECASE)
_LETTERS = {"s": True, "f": False, "t": True}
_NOT_RUN = ("void", "voided", "invalid", "skipped", "nan", "null")
_NO_STAGE = "none"
_ROUNDING = 0.05
"""In stages. A sheet may hold a third as 0.33."""


def number(text: str) -> float | None:
    """The value of a number that is not negative, with a decimal point or a decimal comma."""
    return float(text.replace(",", ".")) if _BARE.fullmatch(text) else None


def is_blank(text: str) -> bool:
    """Whether a cell says that there is no result."""
    return text.casefold() in _NOT_RUN or (is_outcome(text) and outcome(text) is None)


def is_marked(text: str) -> bool:
    """Whether a cell states its own scale, as a percentage or a fraction does."""
    return bool(text in _GLYPHS or _PERCENT.fullmatch(text) or _FRACTION.fullmatch(text))


def is_word(text: str) -> bool:
    """Whether a cell says success or failure in a word, a letter or a tick."""
    return number(text) is None and (is_outcome(text) or text.casefold() in (*_LETTERS, "p"))


def top_in_header(header: str) -> float | None:
    """The top score that a header states, as in `Score (0-5)`, `Score /5` and `Progress %`."""
    if _PERCENT_IN_HEADER.search(header):
        return 100
    found = _TOP_IN_HEADER.search(header)
    return float(found[1] or found[2]) or None if found else None


@dataclass(frozen=True)
class Scale:
    """How to read one column of outcomes or scores."""

    top: float | None = 1
    """The number that a success has. None if a number counts the stages completed."""
    assumed: bool = False
    """Whether the top is 1 only because no number is higher."""
    code: str = ""
    """The text that a success has, where any other text is a failure."""
    p_is_pass: bool = False

    @property
    def in_points(self) -> bool:
        """Whether the top is the lab's own, so that a number means nothing without it."""
        return self.top not in (None, 1, 100)

    def share(self, text: str, stages: Sequence[str]) -> float | None:
        """The cell's progress, from 0 to 1. None if there is no result."""
        keys, key = [*map(spelling_key, stages)], spelling_key(text)
        if self.code and key == spelling_key(self.code):
            return 1
        if is_blank(text):
            return None
        if self.code:
            if is_outcome(text) and outcome(text):
                raise ProctorError(f"{text!r} is not {self.code!r}, the value of --success. Write it alike.")
            return 0
        if key in keys:
            return (keys.index(key) + 1) / len(keys)
        if key == _NO_STAGE and stages:
            return 0
        if is_word(text) and (key != "p" or self.p_is_pass):
            return float(key == "p" or bool(_LETTERS[key] if key in _LETTERS else outcome(text)))
        points, top = self._points(_GLYPHS.get(text, text), stages)
        if not 0 <= points <= top or not top:
            raise ProctorError(f"{text!r} is over the top score of {top:g}. Correct it, or give --success.")
        return points / top

    def _points(self, text: str, stages: Sequence[str]) -> tuple[float, float]:
        if found := _PERCENT.fullmatch(text):
            return number(found[1]) or 0, 100
        if found := _FRACTION.fullmatch(text):
            return number(found[1]) or 0, number(found[2]) or 0
        if (points := number(text)) is not None:
            return points, self.top or len(stages) or 1
        if _DATE.fullmatch(text):
            raise ProctorError(
                f"{text!r} is a date. A spreadsheet makes one of a score such as 3/4: "
                "format the column as text and type the scores again, or write 0.75."
            )
        names = f"one of the stages ({', '.join(stages)}), " if stages else ""
        others = "" if stages else " For stages, give --stages A,B,C."
        raise ProctorError(
            f"{text!r} is not an outcome. Write Success, Failure, {names}or a score such as 0.5, 50% or 3/4."
            f"{others} For codes of your own, give the one for a success with --success CODE. "
            "If another column has the outcomes, give --column outcome=HEADER."
        )


def find_scale(
    header: str,
    kind: ScoreKind,
    cells: Collection[str],
    success: str,
    most_stages: int,
    of_successes: Collection[str] = (),
) -> Scale:
    """The scale of a column's cells, or an error if they could be read in two ways.

    `success` is the option of that name, and `of_successes` the cells of rows that another column calls a
    success.
    """
    if success and number(success) is None:
        return Scale(code=success)
    filled = {text.casefold() for text in cells if not is_blank(text)}
    p_is_pass = filled <= {"p", "f"}  # Beside an S, it could mean partial.
    bare = {value for text in filled if (value := number(text))}
    given, stated = number(success), top_in_header(header)
    if not bare:
        return Scale(p_is_pass=p_is_pass)
    highest, whole = max(bare), all(value.is_integer() for value in bare)
    shown = max(filter(None, map(number, of_successes)), default=None)

    def ambiguous(cause: str) -> ProctorError:
        return ProctorError(
            f"The scale of {header!r} is unclear: {cause}. Give the score of a success with --success N, "
            f"or in the header, as in '{header.split('(')[0].strip(' %')} (0-N)'."
        )

    if given:
        if kind == "outcome" and bare == {1} and given != 1:
            raise ProctorError(
                f"{header!r} holds only 0 and 1, but --success is {given:g}. Import this sheet without the "
                "option, or head the column Score."
            )
        return Scale(given)
    if stated == 100 and highest <= 1 and not shown:
        raise ambiguous(f"its header says percent, but {highest:g} could be {100 * highest:g}%")
    if stated:
        return Scale(shown or stated if stated == 100 and highest <= 1 else stated)
    if most_stages and whole and (kind == "stage" or 1 < highest <= most_stages):
        return Scale(None)
    if shown:
        return Scale(shown)
    marked = next(filter(is_marked, sorted(filled)), None)
    if marked and (highest > 1 or (whole and kind != "outcome")):
        raise ambiguous(f"it has both {marked} and the plain number {highest:g}")
    if kind == "stage" and whole:
        raise ProctorError(f"{header!r} counts stages, but not out of how many. Give --stages A,B,C.")
    if highest > 1:
        raise ambiguous(f"it goes up to {highest:g}, but a success may score more than that")
    if most_stages and whole and kind == "score":
        raise ambiguous("1 could be one stage or all of them")
    return Scale(assumed=kind == "score")


def count_stages(share: float, stages: Sequence[str]) -> int:
    """The number of stages that a share stands for."""
    count = round(share * len(stages))
    if abs(count - share * len(stages)) > _ROUNDING or (count == len(stages) and share < 1):
        raise ProctorError(
            f"A progress of {share:.3g} is no whole number of the {len(stages)} stages "
            f"({', '.join(stages)}). Correct the score or the stages."
        )
    return count
