"""Working out which of a sheet's columns hold outcomes, failure labels and metrics."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from proctor.core.errors import ProctorError
from proctor.core.utils.spreadsheets import Sheet
from proctor.scoring.importing import columns
from proctor.scoring.importing.aliases import UserNames, is_outcome, outcome
from proctor.scoring.importing.messages import ImportMessages

NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d{1,2})?", re.IGNORECASE)
QUANTITY = re.compile(
    r"^(n|num|number|unnamed)_|(^|_)(count|number|index|id|position|seed|session|day|round|block|version)$"
)
_PLACEHOLDER = re.compile(r"column_?\d+")
_OUTCOME_SUFFIX = re.compile(rf"(?<=.)[\s_:(-]+({'|'.join(columns.OUTCOME)})\)?$", re.IGNORECASE)
_MOST_NUMERIC_TYPOS = 0.1
SET_ASIDE = "#"


@dataclass(frozen=True)
class SheetLayout:
    """Which of a sheet's columns hold outcomes, labels and metrics."""

    outcome: str = ""
    """The column of outcomes, where each row is about one policy."""
    policies: dict[str, str] = field(default_factory=dict)
    """Each column that holds a policy's outcomes, and that policy's name."""
    labels: bool = False
    metrics: tuple[str, ...] = ()

    @property
    def only_trials(self) -> bool:
        return not (self.outcome or self.policies or self.labels)


def find_layout(
    sheet: Sheet, policies: UserNames, tags: Collection[str], option: str, messages: ImportMessages
) -> SheetLayout:
    """Work out what a sheet's columns hold.

    A column named like one of the study's `policies` or `tags` is taken to be that. `option` is --policy.
    """
    others = {
        column: values
        for column, typed in sheet.headers.items()
        if column not in columns.KNOWN and column not in tags and not typed.startswith(SET_ASIDE)
        if (values := _values(sheet, column))
    }
    layout = _choose(sheet, others, policies, option)
    if layout.outcome in others:
        messages.note(sheet.where(), f"Read the column {sheet.headers[layout.outcome]!r} as the outcomes.")
    if layout.policies:
        messages.note(sheet.where(), f"Read as one column per policy: {', '.join(layout.policies.values())}.")
    if layout.only_trials:
        messages.note(sheet.where(), "Found no outcomes, so only the trials were read.")
    used = {layout.outcome, *layout.policies, *layout.metrics}
    unread = [repr(sheet.headers[column]) for column in others if column not in used]
    unread += [f"number {position} (no header)" for position in sheet.unnamed_columns]
    if unread:
        messages.note(sheet.where(), f"Columns not read: {', '.join(unread)}.")
    return layout


def _choose(sheet: Sheet, others: dict[str, list[str]], policies: UserNames, option: str) -> SheetLayout:
    named = [name for name in columns.OUTCOME if not sheet.headers.get(name, SET_ASIDE).startswith(SET_ASIDE)]
    filled = [column for column in named if _values(sheet, column)]
    scored = [column for column in filled if _holds_outcomes(_values(sheet, column))]
    if len(scored) > 1:
        headers = " and ".join(repr(sheet.headers[column]) for column in scored)
        raise ProctorError(f"Both {headers} hold outcomes. Delete or rename the one that does not count.")
    if sheet.headers.keys() >= columns.OF_OWN_RESULTS:
        metrics = (column for column, values in others.items() if any(map(NUMBER.match, values)))
        return SheetLayout(outcome="success", metrics=tuple(metrics))
    if scored:
        return SheetLayout(outcome=scored[0])
    has_modes = not sheet.headers.keys().isdisjoint(columns.FAILURE_MODE)
    certain, likely = _policy_columns(sheet, others, policies)
    # Beside a Status or a failure mode, a column of yes and no is a checkbox, not a policy.
    if certain or (likely and not named and not has_modes):
        return _by_policy_columns(sheet, certain, likely, policies, option)
    if filled or (named and not has_modes):
        return SheetLayout(outcome=(filled or named)[0])
    return SheetLayout(labels=has_modes)


def _policy_columns(
    sheet: Sheet, others: dict[str, list[str]], policies: UserNames
) -> tuple[list[str], list[str]]:
    """The columns that certainly hold outcomes, and those that probably do.

    A column is certain by its header or its words, and probable if it has only 1 and 0, or yes and no.
    """
    certain, likely = [], []
    for column, values in others.items():
        typed, fits = sheet.headers[column], _holds_outcomes(values)
        if policy_name(typed) in policies or (fits and (_in_words(values) or _OUTCOME_SUFFIX.search(typed))):
            certain.append(column)
        elif fits and any(map(_is_collected, values)) and not QUANTITY.search(column):
            likely.append(column)
    return certain, likely


def _by_policy_columns(
    sheet: Sheet, certain: list[str], likely: list[str], policies: UserNames, option: str
) -> SheetLayout:
    found = {column: policy_name(sheet.headers[column]) for column in certain + likely}
    (first, name), *more = found.items()
    is_the_option = name in UserNames([option])
    if any(row.get(*columns.POLICY) for row in sheet.rows) or (
        option and not more and not is_the_option and name not in policies
    ):
        # Copied sheets often have their one column of outcomes under a stray header.
        if len(certain) == 1:
            return SheetLayout(outcome=first)
        raise ProctorError(
            "The policy is named already, so it is unclear what these columns hold: "
            f"{', '.join(found.values())}. Head the column of outcomes Status."
        )
    if likely and any(_in_words(_values(sheet, column)) for column in certain):
        typed = sheet.headers[likely[0]]
        raise ProctorError(
            f"The column {typed!r} is not filled in like the policies' columns. "
            f"Head it '{typed} success' if it is a policy, or '{SET_ASIDE}{typed}' if it is not."
        )
    if placeholder := next(filter(_PLACEHOLDER.fullmatch, found), None):
        raise ProctorError(
            f"The column {sheet.headers[placeholder]!r} holds outcomes but names no policy. "
            "Head it with the policy's name."
        )
    return SheetLayout(policies=found)


def policy_name(header: str) -> str:
    return _OUTCOME_SUFFIX.sub("", header)


def _is_collected(text: str) -> bool:
    return is_outcome(text) and outcome(text) is not None


def _in_words(values: list[str]) -> bool:
    return any(text.casefold().startswith(("succe", "fail", "pass")) for text in values)


def _values(sheet: Sheet, column: str) -> list[str]:
    return [text for row in sheet.rows if (text := row.cells[column])]


def _holds_outcomes(values: list[str]) -> bool:
    """Whether a column holds outcomes.

    A few typos are allowed, so that they are reported and the column is not ignored.
    """
    misfits = [text for text in values if not is_outcome(text)]
    fits = sum(map(_is_collected, values))
    if all(map(NUMBER.fullmatch, misfits)) and len(misfits) > max(1, _MOST_NUMERIC_TYPOS * len(values)):
        return False
    return fits >= len(misfits)
