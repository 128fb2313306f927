"""What a sheet's columns hold: one policy's outcomes, a column for each policy, or failure labels."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from proctor.core.errors import ProctorError
from proctor.core.sheets import Sheet
from proctor.scoring.importing import columns
from proctor.scoring.importing.findings import Findings
from proctor.scoring.importing.spellings import Names, is_outcome, outcome

NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d{1,2})?", re.IGNORECASE)
_QUANTITY = re.compile(
    r"^(n|num|number|unnamed)_|(^|_)(count|number|index|id|position|seed|session|day|round|block|version)$"
)
_PLACEHOLDER = re.compile(r"column_?\d+")
_OUTCOME_SUFFIX = re.compile(rf"(?<=.)[\s_:(-]+({'|'.join(columns.OUTCOME)})\)?$", re.IGNORECASE)
_MOST_NUMERIC_TYPOS = 0.1
_SET_ASIDE = "#"


@dataclass(frozen=True)
class Layout:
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
    sheet: Sheet, policies: Names, tags: Collection[str], option: str, findings: Findings
) -> Layout:
    """The study's `policies` and `tags` settle what a column of that name is. `option` is --policy."""
    others = {
        column: values
        for column, typed in sheet.headers.items()
        if column not in columns.KNOWN and column not in tags and not typed.startswith(_SET_ASIDE)
        if (values := _values(sheet, column))
    }
    layout = _choose(sheet, others, policies, option)
    if layout.outcome in others:
        findings.note(sheet.where(), f"Read the column {sheet.headers[layout.outcome]!r} as the outcomes.")
    if layout.policies:
        findings.note(sheet.where(), f"Read as one column per policy: {', '.join(layout.policies.values())}.")
    if layout.only_trials:
        findings.note(sheet.where(), "Found no outcomes, so only the trials were read.")
    used = {layout.outcome, *layout.policies, *layout.metrics}
    unread = [repr(sheet.headers[column]) for column in others if column not in used]
    unread += [f"number {position} (no header)" for position in sheet.unnamed_columns]
    if unread:
        findings.note(sheet.where(), f"Columns not read: {', '.join(unread)}.")
    return layout


def _choose(sheet: Sheet, others: dict[str, list[str]], policies: Names, option: str) -> Layout:
    named = [
        name for name in columns.OUTCOME if not sheet.headers.get(name, _SET_ASIDE).startswith(_SET_ASIDE)
    ]
    filled = [column for column in named if _values(sheet, column)]
    scored = [column for column in filled if _holds_outcomes(_values(sheet, column))]
    if len(scored) > 1:
        headers = " and ".join(repr(sheet.headers[column]) for column in scored)
        raise ProctorError(f"Both {headers} hold outcomes. Delete or rename the one that does not count.")
    if sheet.headers.keys() >= columns.OF_OWN_RESULTS:
        metrics = (column for column, values in others.items() if any(map(NUMBER.match, values)))
        return Layout(outcome="success", metrics=tuple(metrics))
    if scored:
        return Layout(outcome=scored[0])
    has_modes = not sheet.headers.keys().isdisjoint(columns.FAILURE_MODE)
    certain, likely = _policy_columns(sheet, others, policies)
    # Beside a Status or a failure mode, a column of yes and no is somebody's tick.
    if certain or (likely and not named and not has_modes):
        return _by_policy_columns(sheet, certain, likely, policies, option)
    if filled or (named and not has_modes):
        return Layout(outcome=(filled or named)[0])
    return Layout(labels=has_modes)


def _policy_columns(
    sheet: Sheet, others: dict[str, list[str]], policies: Names
) -> tuple[list[str], list[str]]:
    """Those whose header or words say that they hold outcomes, and those of bare 1 and 0 or yes and no."""
    certain, likely = [], []
    for column, values in others.items():
        typed, fits = sheet.headers[column], _holds_outcomes(values)
        if _policy_name(typed) in policies or (fits and (_in_words(values) or _OUTCOME_SUFFIX.search(typed))):
            certain.append(column)
        elif fits and any(map(_is_collected, values)) and not _QUANTITY.search(column):
            likely.append(column)
    return certain, likely


def _by_policy_columns(
    sheet: Sheet, certain: list[str], likely: list[str], policies: Names, option: str
) -> Layout:
    found = {column: _policy_name(sheet.headers[column]) for column in certain + likely}
    (first, name), *more = found.items()
    is_the_option = name in Names([option])
    if any(row.get(*columns.POLICY) for row in sheet.rows) or (
        option and not more and not is_the_option and name not in policies
    ):
        # Copied sheets often have their one column of outcomes under a stray header.
        if len(certain) == 1:
            return Layout(outcome=first)
        raise ProctorError(
            "The policy is named already, so it is unclear what these columns hold: "
            f"{', '.join(found.values())}. Head the column of outcomes Status."
        )
    if likely and any(_in_words(_values(sheet, column)) for column in certain):
        typed = sheet.headers[likely[0]]
        raise ProctorError(
            f"The column {typed!r} is not filled in like the policies' columns. "
            f"Head it '{typed} success' if it is a policy, or '{_SET_ASIDE}{typed}' if it is not."
        )
    if placeholder := next(filter(_PLACEHOLDER.fullmatch, found), None):
        raise ProctorError(
            f"The column {sheet.headers[placeholder]!r} holds outcomes but names no policy. "
            "Head it with the policy's name."
        )
    return Layout(policies=found)


def _policy_name(header: str) -> str:
    return _OUTCOME_SUFFIX.sub("", header)


def _is_collected(text: str) -> bool:
    return is_outcome(text) and outcome(text) is not None


def _in_words(values: list[str]) -> bool:
    return any(text.casefold().startswith(("succe", "fail", "pass")) for text in values)


def _values(sheet: Sheet, column: str) -> list[str]:
    return [text for row in sheet.rows if (text := row.cells[column])]


def _holds_outcomes(values: list[str]) -> bool:
    """True despite a few typos, so that they are reported and the column is not passed over."""
    misfits = [text for text in values if not is_outcome(text)]
    fits = sum(map(_is_collected, values))
    if all(map(NUMBER.fullmatch, misfits)) and len(misfits) > max(1, _MOST_NUMERIC_TYPOS * len(values)):
        return False
    return fits >= len(misfits)
