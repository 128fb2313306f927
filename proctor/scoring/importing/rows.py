"""Parsing each row of a sheet into the study's ids, before it is compared with any other row."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import get_args

from proctor.core.errors import ProctorError
from proctor.core.utils.spreadsheets import SPREADSHEET_ERROR, Row, Sheet, normalise
from proctor.scoring.importing import columns
from proctor.scoring.importing.aliases import Aliases, UserNames, outcome
from proctor.scoring.importing.layout import NUMBER, SheetLayout, find_layout
from proctor.scoring.importing.messages import ImportMessages
from proctor.study.labels import AuthorKind, Label
from proctor.study.origins import GUARD
from proctor.study.records import Verdict
from proctor.study.snapshot import Slot, Snapshot

_WHOLE_NUMBER = re.compile(r"\d{1,15}")
_AUTHOR_KINDS: dict[str, AuthorKind] = {kind: kind for kind in get_args(AuthorKind)}


@dataclass(frozen=True)
class TrialRow:
    """What one row says about a trial. A field is empty if the row does not state it."""

    where: str
    id: str
    task: str
    conditions: frozenset[str]
    instruction: str
    family: str
    reference: str
    repeat: str
    tags: dict[str, str]


@dataclass(frozen=True)
class ResultRow[Judgement: (Verdict, Label)]:
    """A verdict or label that one row gives to one policy on one trial."""

    where: str
    slot: Slot
    judgement: Judgement


@dataclass
class ParsedRows:
    """Everything that was read from an import's sheets."""

    trials: list[TrialRow] = field(default_factory=list)
    verdicts: list[ResultRow[Verdict]] = field(default_factory=list)
    labels: list[ResultRow[Label]] = field(default_factory=list)
    not_collected: int = 0


class RowReader:
    """Parses the rows of sheets into `parsed`, and records each bad row as a problem."""

    def __init__(
        self, study: Snapshot, policy: str | None, task: str | None, messages: ImportMessages
    ) -> None:
        self.parsed = ParsedRows()
        self._messages = messages
        self._planned = study.manifest.origin == "planned"
        self._aliases = Aliases(study)
        self._tags = {normalise(tag) for trial in study.trials for tag in trial.tags}
        self._stored_policies = UserNames(entry.name for entry in study.policies)
        self._policies = UserNames(entry.name for entry in study.policies)
        self._ids = UserNames(trial.id for trial in study.trials)
        self._families = UserNames(trial.family for trial in study.trials)
        self._policy = (policy or "").strip()
        self._task = self._aliases.tasks.require(task) if task else ""

    def read(self, sheet: Sheet) -> SheetLayout:
        layout = find_layout(sheet, self._stored_policies, self._tags, self._policy, self._messages)
        read_columns = sheet.headers.keys() & columns.READ
        for row in sheet.rows:
            with self._messages.at(sheet.where(row.line)):
                refuse_spreadsheet_errors(sheet, row, read_columns)
                self._read_row(sheet, row, layout)
        return layout

    def check_options(self) -> None:
        judged = [row.slot for row in self.parsed.verdicts] + [row.slot for row in self.parsed.labels]
        tasks = {row.task for row in self.parsed.trials} - {""}
        given = {"policy": self._policy and self._policies.canonical(self._policy), "task": self._task}
        named = {"policy": {name for name, _ in judged}, "task": tasks}
        refuse_overridden_options(given, named, self._messages)

    def _read_row(self, sheet: Sheet, row: Row, layout: SheetLayout) -> None:
        outcomes = self._outcomes(sheet, row, layout)
        labelled = layout.labels and bool(row.get(*columns.FAILURE_MODE))
        if not layout.only_trials and not labelled:
            self.parsed.not_collected += max(len(layout.policies), 1) - len(outcomes)
        if not (outcomes or labelled or row.get(*columns.CONDITION)):
            return  # The row has only been numbered, and is not yet filled in.
        trial = self._trial(sheet, row)
        self.parsed.trials.append(trial)
        for name, success in outcomes:
            slot = (self._policy_name(row, name), trial.id)
            self.parsed.verdicts.append(
                ResultRow(trial.where, slot, self._verdict(sheet, row, layout, success))
            )
        if labelled:
            slot = (self._policy_name(row, ""), trial.id)
            self.parsed.labels.append(ResultRow(trial.where, slot, self._label(sheet, row)))

    def _outcomes(self, sheet: Sheet, row: Row, layout: SheetLayout) -> list[tuple[str, bool]]:
        """The row's collected outcomes, each with the policy that its column names, if any."""
        outcomes = []
        for column, name in ({layout.outcome: ""} if layout.outcome else layout.policies).items():
            try:
                success = outcome(row.cells[column])
            except ProctorError as error:
                way_out = " If the column is no policy, start its header with #." if name else ""
                message = f"Under {sheet.headers[column]!r}, {error}{way_out}"
                self._messages.problem(sheet.where(row.line), message)
                continue
            if success is not None:
                outcomes.append((name, success))
        return outcomes

    def _trial(self, sheet: Sheet, row: Row) -> TrialRow:
        typed_task, label = row.get(*columns.TASK), row.get(*columns.CONDITION)
        tasks = self._aliases.tasks
        task = tasks.require(typed_task) if typed_task else tasks.find(sheet.worksheet) or self._task
        family, reference = row.get(*columns.FAMILY), row.get(*columns.REFERENCE)
        if family and not self._planned and not family.casefold().startswith(task):
            family = f"{task}/{family}"
        repeat = row.get(*columns.REPEAT)
        return TrialRow(
            where=sheet.where(row.line),
            id=self._trial_id(row, task),
            task=task,
            conditions=self._aliases.conditions(label, row.get(*columns.SUBTYPE)) if label else frozenset(),
            instruction=row.get(*columns.INSTRUCTION),
            family=family and self._families.canonical(family),
            reference=self._id_of(reference, task) if any(map(str.isalnum, reference)) else "",
            repeat=repeat and str(_whole_number(repeat, "repeat")),
            tags={tag: text for tag, headers in columns.TAGS.items() if (text := row.get(*headers))},
        )

    def _trial_id(self, row: Row, task: str) -> str:
        named, episode = row.get(*columns.TRIAL), row.get(*columns.EPISODE)
        if self._planned and not named:
            raise ProctorError("The row has no trial id. Copy the trial column from the study's plan.csv.")
        if named and (self._planned or not _WHOLE_NUMBER.fullmatch(named)):
            return self._ids.canonical(named)
        if not (episode or named):
            raise ProctorError("The row has no episode number. Fill it in, or delete the row.")
        _whole_number(episode or named, "episode")
        if not task:
            raise ProctorError("The row names no task. Give one in a Task column or with --task.")
        return self._id_of(episode or named, task)

    def _id_of(self, text: str, task: str) -> str:
        """The trial id for a name or an episode number. Episode numbers restart in each task."""
        numbered = not self._planned and _WHOLE_NUMBER.fullmatch(text)
        return self._ids.canonical(numbered_trial(task, int(text)) if numbered else text)

    def _policy_name(self, row: Row, header: str) -> str:
        typed = " ".join((header or row.get(*columns.POLICY) or self._policy).split())
        if not typed:
            raise ProctorError("The row names no policy. Give one in a Model column or with --policy.")
        name = self._policies.canonical(typed)
        if name != typed:
            self._messages.note("", f"Took the policy {typed!r} to be {name!r}.")
        return name

    def _verdict(self, sheet: Sheet, row: Row, layout: SheetLayout, success: bool) -> Verdict:
        mode = row.get(*columns.FAILURE_MODE)
        if mode and len(layout.policies) > 1:
            raise ProctorError(
                f"The failure mode {mode!r} could be any policy's. "
                "Move failure modes to a sheet of their own, with a Model column."
            )
        if mode and success and any(map(str.isalnum, mode)) and normalise(mode) not in ("none", "n_a"):
            raise ProctorError(f"A success has the failure mode {mode!r}. Correct one or the other.")
        author, kind = author_of(sheet, row.get(*columns.JUDGE))
        return Verdict(
            success=success,
            author=author,
            author_kind=kind,
            failure_mode=self._aliases.failure_modes.require(mode) if mode and not success else "",
            flags=() if success else self._flags(row),
            note=row.get(*columns.NOTE),
            metrics={
                column: _number(row.cells[column], sheet.headers[column])
                for column in layout.metrics
                if row.cells[column]
            },
        )

    def _label(self, sheet: Sheet, row: Row) -> Label:
        author, kind = author_of(sheet, row.get(*columns.JUDGE))
        return Label(
            failure_mode=self._aliases.failure_modes.require(row.get(*columns.FAILURE_MODE)),
            author=author,
            author_kind=kind,
            flags=self._flags(row),
            confidence=row.get(*columns.CONFIDENCE).casefold(),
            note=row.get(*columns.NOTE),
        )

    def _flags(self, row: Row) -> tuple[str, ...]:
        typed = filter(None, map(str.strip, row.get(*columns.FLAGS).split(";")))
        return tuple(sorted(set(map(self._aliases.failure_modes.require, typed))))


def numbered_trial(task: str, episode: int) -> str:
    return f"{task}-{episode:03d}"


def refuse_overridden_options(
    given: Mapping[str, str], named: Mapping[str, set[str]], messages: ImportMessages
) -> None:
    """Refuse a --policy or --task that every file overrides. An option only fills in what they leave out."""
    for option, value in given.items():
        if value and named[option] and value not in named[option]:
            messages.problem(
                f"--{option} {value}",
                f"The files name their own {option}: {', '.join(sorted(named[option]))}. "
                "Leave the option out.",
            )


def author_of(sheet: Sheet, judge: str) -> tuple[str, AuthorKind]:
    """A row's author and their kind.

    A judge column holds either a kind, as in results.csv, or a person's name.
    """
    if judge.casefold() == GUARD:
        return f"{GUARD} in {sheet.path.name}", "simulator"
    if kind := _AUTHOR_KINDS.get(judge.casefold()):
        return sheet.path.name, kind
    return judge or sheet.path.name, "person"


def refuse_spreadsheet_errors(sheet: Sheet, row: Row, read_columns: set[str]) -> None:
    for column, text in row.cells.items():
        if column in read_columns and SPREADSHEET_ERROR.fullmatch(text):
            raise ProctorError(f"{sheet.headers[column]!r} holds the error {text}. Repair its formula.")


def _whole_number(text: str, what: str) -> int:
    if not _WHOLE_NUMBER.fullmatch(text):
        raise ProctorError(f"The {what} {text!r} is not a whole number. Write it in digits alone.")
    return int(text)


def _number(text: str, metric: str) -> float:
    # Proctor writes no thousands separator, so a comma is a spreadsheet's decimal mark.
    if not NUMBER.fullmatch(text) or len(text) > 100:
        raise ProctorError(f"The metric {metric!r} holds {text!r}. Write a number, or leave it empty.")
    return float(text.replace(",", "."))
