"""Answers that were given elsewhere to a planned study's trials, for its own protocol to score."""

import json
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

from proctor.core.errors import ProctorError
from proctor.core.utils.json_lines import read_json_lines
from proctor.core.utils.spreadsheets import SPREADSHEET_ERROR, normalise, read_sheets, spelling_key
from proctor.scoring.importing import columns
from proctor.scoring.importing.aliases import UserNames
from proctor.scoring.importing.changes import OUTRANKED, Changes
from proctor.scoring.importing.importer import note_consequences, refuse_results_that_reopen
from proctor.scoring.importing.messages import ImportMessages
from proctor.scoring.importing.rows import refuse_overridden_options
from proctor.scoring.importing.summary import ImportSummary
from proctor.study.folder import Study
from proctor.study.origins import was_imported
from proctor.study.records import Trial, Verdict
from proctor.study.snapshot import Slot, Snapshot

REPLY, _ACTIONS = "reply", "actions"
_REPLIES = (REPLY, "replies", "response", "prediction", "output", _ACTIONS)
_TRIAL = (*columns.TRIAL, "id")
_BESIDE_A_GIVEN_ANSWER = {"answer", *_TRIAL, *columns.POLICY, *columns.TASK, *columns.NOTE}
"""In plan.csv and in an export, `answer` is the right one. So it is a reply only in a file with no more."""
_OF_THE_TRIAL = ("instruction", "answer", "start", "goal")
"""What a row that was copied from an export or from plan.csv says of its trial."""
_JSON = (".jsonl", ".ndjson", ".json")
_LONGEST_QUOTE = 2000

type GivenReply = str | tuple[str, ...]
"""A reply's text, or the text of each call's reply in an episode."""
type AnswerScorer = Callable[[Trial, GivenReply], Verdict]
"""Raises `ProctorError` if the file, and not whoever answered, is at fault."""


@runtime_checkable
class ScoresAnswers(Protocol):
    """A protocol that can score answers which were given elsewhere."""

    def answer_scorer(self) -> AbstractContextManager[AnswerScorer]: ...


@dataclass(frozen=True)
class AnswerRow:
    """One row of a file of answers, as it was written."""

    where: str
    policy: str
    trial: str
    reply: GivenReply | None
    """None if it was not collected."""
    of_the_trial: Mapping[str, object]


def read_answers(path: Path, header: str = "") -> list[AnswerRow] | None:
    """The file's answers, or None for a sheet of something else. `header` names an unusual column."""
    wanted = (normalise(header),) if header else _REPLIES
    if path.suffix.lower() in _JSON:
        lines = [(f"{path}, line {number}", fields) for number, fields in read_json_lines(path)]
        if not (column := _reply_column(path, {key for _, fields in lines for key in fields}, wanted)):
            raise ProctorError(
                f"{path} has no `{wanted[0]}`. Add what was answered to each line under that name. Beside a "
                "question, `answer` is taken for the right one."
            )
        return [_row(where, fields, column) for where, fields in lines]
    rows = []
    for sheet in read_sheets(path, (*_TRIAL, *wanted, *columns.KNOWN)):
        if not header and not sheet.headers.keys().isdisjoint(columns.OUTCOME):
            return None
        if column := _reply_column(path, set(sheet.headers), wanted):
            rows += [
                _row(sheet.where(row.line), {key: text for key, text in row.cells.items() if text}, column)
                for row in sheet.rows
            ]
    if header and not rows:
        raise ProctorError(f"{path} has no answers under {header!r}. Check the header in --column.")
    return rows or None


def import_answers(
    study: Study, rows: Sequence[AnswerRow], protocol: ScoresAnswers, policy: str | None
) -> ImportSummary:
    """Scores the answers and appends their verdicts: all of them, or none."""
    with study.writing() as store:
        before, messages = study.snapshot(), ImportMessages()
        given = _by_slot(before, rows, (policy or "").strip(), messages)
        answered = sum(row.reply is not None for row in rows)
        new = dict(_not_yet_stored(before, given, messages))
        refuse_results_that_reopen(
            before, {s: row.where for s, row in new.items() if s not in before.scored}, messages
        )
        messages.stop_at_problems()
        changes = _scored(before, new, protocol, messages) if new else Changes()
        messages.stop_at_problems()
        note_consequences(before, changes, messages)
        with store.transaction():
            changes.append_to(store, before)
    return ImportSummary(
        trials=0,
        results=len(changes.results),
        corrections=len(changes.corrections),
        labels=0,
        not_collected=len(rows) - answered,
        already_present=answered - len(new),
        notes=messages.notes,
    )


def _reply_column(path: Path, present: set[str], wanted: Sequence[str]) -> str:
    found = [column for column in wanted if column in present]
    if found[1:]:
        raise ProctorError(
            f"{path} has both {found[0]!r} and {found[1]!r}. "
            f"Say which to score, as in --column {REPLY}={found[0]}."
        )
    is_given = "answer" in present and present <= _BESIDE_A_GIVEN_ANSWER and wanted == _REPLIES
    return found[0] if found else "answer" if is_given else ""


def _row(where: str, fields: Mapping[str, object], column: str) -> AnswerRow:
    def first(keys: Sequence[str]) -> str:
        return next((text for key in keys if (text := " ".join(str(fields.get(key, "")).split()))), "")

    def text(value: object) -> str:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    reply = fields.get(column)
    given: GivenReply | None = None if reply is None else text(reply)
    if isinstance(reply, list) and column != _ACTIONS:
        given = tuple(map(text, reply))
    copied = _OF_THE_TRIAL if {"family", "condition"} <= fields.keys() else ()
    of_the_trial = {key: fields[key] for key in copied if key in fields and key != column}
    return AnswerRow(where, first(columns.POLICY), first(_TRIAL), given, of_the_trial)


def _refuse_another_trial(row: AnswerRow, trial: Trial) -> None:
    """Studies with other seeds or scenes have the same ids, so an id does not show what was answered."""
    for key, said in row.of_the_trial.items():
        planned = trial.instruction if key == "instruction" else trial.setup.get(key)
        if isinstance(said, str) and isinstance(planned, str):
            is_in_words = key == "answer" and len(said) > 1
            differs = not is_in_words and spelling_key(said) != spelling_key(planned)
        else:
            differs = isinstance(said, dict) and isinstance(planned, dict) and said != planned
        if differs:
            raise ProctorError(
                f"Its `{key}` is not that of this study's trial, so it may answer another study. Import it "
                f"into the study that it was copied from. If you changed `{key}` yourself, remove it."
            )


def _by_slot(
    study: Snapshot, rows: Sequence[AnswerRow], policy: str, messages: ImportMessages
) -> dict[Slot, AnswerRow]:
    ids, policies = UserNames(t.id for t in study.trials), UserNames(p.name for p in study.policies)
    given, trials = dict[Slot, AnswerRow](), {trial.id: trial for trial in study.trials}
    for row in (row for row in rows if row.reply is not None):
        with messages.at(row.where):
            if row.trial not in ids:
                said = f"The plan has no trial {row.trial[:60]!r}" if row.trial else "The row names no trial"
                raise ProctorError(f"{said}. Copy `trial` from the study's plan.csv or from its export.")
            if not (row.policy or policy):
                raise ProctorError("The row names no policy. Give one under `policy`, or with --policy.")
            if isinstance(row.reply, str) and SPREADSHEET_ERROR.fullmatch(row.reply):
                raise ProctorError(f"The reply is the error {row.reply}. Repair its formula.")
            slot = policies.canonical(row.policy or policy), ids.canonical(row.trial)
            _refuse_another_trial(row, trials[slot[1]])
            if (first := given.setdefault(slot, row)).reply != row.reply:
                raise ProctorError(f"{' on '.join(slot)} has another answer in {first.where}. Keep one.")
    named = {"policy": {name for name, _ in given}}
    refuse_overridden_options({"policy": policy and policies.canonical(policy)}, named, messages)
    return given


def _not_yet_stored(
    study: Snapshot, given: Mapping[Slot, AnswerRow], messages: ImportMessages
) -> Iterator[tuple[Slot, AnswerRow]]:
    """An answer is scored once, since that may take a render or a paid judge."""
    latest = {entry.attempt: entry.judgement for entry in study.verdict_log if not entry.judgement.on_review}
    for slot, row in given.items():
        if (attempt := study.scored.get(slot)) is None:
            yield slot, row
        elif not was_imported(attempt):
            messages.problem(
                row.where, f"Proctor has run {slot[0]} on this trial. Give these answers another name."
            )
        elif (stored := latest.get(attempt.id)) is None or stored.author_kind == "person":
            messages.note(row.where, OUTRANKED)
        elif not stored.note.endswith(_quoted(row)):
            yield slot, row


def _scored(
    study: Snapshot, new: Mapping[Slot, AnswerRow], protocol: ScoresAnswers, messages: ImportMessages
) -> Changes:
    changes, trials = Changes(), {trial.id: trial for trial in study.trials}
    with protocol.answer_scorer() as score:
        for slot, row in new.items():
            with messages.at(row.where):
                verdict = score(trials[slot[1]], row.reply or "")
                if verdict.metrics.get("unparseable"):
                    messages.note(row.where, "A reply could not be read, which counts against its policy.")
                if slot in study.scored:
                    messages.note(
                        row.where, "The answer differs from the stored one, and was scored in its place."
                    )
                noted = verdict.model_copy(update={"note": f"{verdict.note} {_quoted(row)}".strip()})
                (changes.corrections if slot in study.scored else changes.results)[slot] = noted
    stored = {policy.name for policy in study.policies}
    changes.policies = list(dict.fromkeys(name for name, _ in changes.results if name not in stored))
    return changes


def _quoted(row: AnswerRow) -> str:
    """The answer, for the verdict's note. A long one keeps its end, and a checksum of the whole."""
    text = row.reply if isinstance(row.reply, str) else json.dumps(row.reply, ensure_ascii=False)
    if len(text) > _LONGEST_QUOTE:
        text = f"[{zlib.crc32(text.encode()):08x}] …{text[-_LONGEST_QUOTE:]}"
    return f"Imported reply: {text}".strip()
