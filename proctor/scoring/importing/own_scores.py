"""One attempt's outcome and progress, from whichever columns a lab's sheet has for them."""

from collections.abc import Sequence
from typing import NamedTuple

from proctor.core.errors import ProctorError
from proctor.core.utils.spreadsheets import Row, Sheet
from proctor.scoring.importing.messages import ImportMessages
from proctor.scoring.importing.own_columns import OwnLayout
from proctor.scoring.importing.scores import (
    Scale,
    ScoreKind,
    find_scale,
    is_blank,
    is_marked,
    is_word,
    number,
    top_in_header,
)


class RowScore(NamedTuple):
    """What a row says about one attempt."""

    success: bool
    share: float | None
    """The progress, from 0 to 1. None for a failure that does not say how far it got."""
    points: float | None = None
    """The number as it was written, if it is out of a top score of the lab's own."""
    code: str = ""
    """The lab's own code for a failure."""


class ScoreReader:
    """Reads the scores of one sheet. Making it refuses a scale that could be read in two ways."""

    def __init__(self, sheet: Sheet, layout: OwnLayout, success: str, most_stages: int) -> None:
        self._sheet, self._layout = sheet, layout
        self._outcome = layout.column("outcome")
        kinds: tuple[ScoreKind, ...] = ("stage", "score") if most_stages else ("score", "stage")
        self._score, kind = next(((layout.column(k), k) for k in kinds if layout.column(k)), ("", kinds[0]))
        self.unread = [column for k in kinds for column in layout.fields[k] if column != self._score]
        self.scales: dict[str, Scale] = {}
        for_score = success if self._score and (number(success) is not None or not self._outcome) else ""
        if outcomes := [*layout.policies, *filter(None, [self._outcome])]:
            headers = [sheet.headers[column] for column in outcomes]
            if len(set(map(top_in_header, headers))) > 1:
                raise ProctorError(
                    f"The headers {', '.join(headers)} give different scales. Make them alike."
                )
            cells = [row.cells[column] for column in outcomes for row in sheet.rows]
            scale = find_scale(headers[0], "outcome", cells, "" if for_score else success, most_stages)
            self.scales |= dict.fromkeys(outcomes, scale)
        if self._score:
            cells = [row.cells[self._score] for row in sheet.rows]
            won = [row.cells[self._score] for row in sheet.rows if self._is_success(row)]
            header = sheet.headers[self._score]
            self.scales[self._score] = find_scale(header, kind, cells, for_score, most_stages, won)

    @property
    def has_scores(self) -> bool:
        return bool(self._score or self._layout.stages)

    def refuse_totals(self) -> None:
        """Without trial numbers, 7/10 may sum up trials. So may 0.7, as a policy's only row for a task."""
        layout, rows = self._layout, self._sheet.rows
        if layout.column("trial"):
            return
        named = [c for name in ("policy", "checkpoint", "task", "condition") for c in layout.fields[name]]
        is_a_summary = len({tuple(row.cells[column] for column in named) for row in rows}) == len(rows)
        for text in (row.cells[column] for row in rows for column in self.scales if column != self._score):
            if is_marked(text) or (is_a_summary and number(text) not in (None, 0, 1)):
                raise ProctorError(
                    f"{text!r} may be a total over several trials, and Proctor needs a row for each trial. "
                    "If it is one trial's score, add a Trial column."
                )

    def describe(self, messages: ImportMessages) -> None:
        """Say how the numbers were read, wherever a reader could have read them otherwise."""
        for column, scale in self.scales.items():
            header, where = repr(self._sheet.headers[column]), self._sheet.where()
            if scale.top is None:
                messages.note(where, f"Read the numbers under {header} as the count of stages completed.")
            elif scale.top != 1 or scale.assumed:
                messages.note(where, f"Read {header} as a score from 0 to {scale.top:g}, which is a success.")
            elif scale.p_is_pass and any(row.cells[column].casefold() == "p" for row in self._sheet.rows):
                messages.note(where, f"Read P under {header} as a pass, and F as a fail.")

    def read(self, row: Row, column: str, stages: Sequence[str]) -> RowScore | None:
        """The score in a policy's `column` or, if that is empty, in the row. None if there is no result."""
        column = column or self._outcome
        stated = self._cell(row, column, stages) if column else None
        if self._layout.stages:
            scored = self._from_stages(row)
        else:
            scored = self._cell(row, self._score, stages) if self._score else None
        if stated is None or scored is None:
            if stated and self.has_scores and stated.share == 0:
                return stated._replace(share=None)
            return stated or scored
        if stated.success != scored.success or stated.share not in (None, 0, scored.share):
            other = "its stages" if self._layout.stages else repr(self._sheet.headers[self._score])
            raise ProctorError(
                f"{self._sheet.headers[column]!r} is {row.cells[column]!r}, but the progress by {other} is "
                f"{scored.share or 0:.0%}. Progress is 100% for a success, and only then. Correct the row, "
                "or start a header with # if its column is not progress."
            )
        return scored._replace(code=stated.code)

    def _is_success(self, row: Row) -> bool:
        try:
            return bool(self._outcome) and self.scales[self._outcome].share(row.cells[self._outcome], ()) == 1
        except ProctorError:
            return False  # It is reported with its row.

    def _cell(self, row: Row, column: str, stages: Sequence[str]) -> RowScore | None:
        text, scale = row.cells[column], self.scales[column]
        try:
            share = scale.share(text, stages)
        except ProctorError as error:
            raise ProctorError(f"Under {self._sheet.headers[column]!r}, {error}") from None
        if share is None:
            return None
        if share == 0 and column != self._score and (scale.code or is_word(text)):
            return RowScore(False, None, code="" if is_word(text) or text == "0" else text)
        return RowScore(share == 1, share, number(text) if scale.in_points else None)

    def _from_stages(self, row: Row) -> RowScore | None:
        cells = [row.cells[column] for column in self._layout.stages]
        if all(map(is_blank, cells)):
            return None
        done = []
        for column, text in zip(self._layout.stages, cells, strict=True):
            if not (is_blank(text) or text in ("0", "1") or (is_word(text) and text.casefold() != "p")):
                header = self._sheet.headers[column]
                raise ProctorError(f"Under {header!r}, {text!r} does not say yes or no. Write 1 or 0.")
            done.append(Scale().share(text, ()) == 1)
        if done != sorted(done, reverse=True):
            skipped = self._sheet.headers[self._layout.stages[done.index(False)]]
            raise ProctorError(
                f"A stage after {skipped!r} is completed, and that one is not. "
                "Correct the row, or the order of --stages."
            )
        return RowScore(all(done), sum(done) / len(done))
