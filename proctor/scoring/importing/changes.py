"""What must be appended to a study for it to agree with the files."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from math import isclose
from typing import NamedTuple

from proctor.core.utils.spreadsheets import spelling_key
from proctor.core.utils.words import counted
from proctor.scoring.importing.messages import ImportMessages
from proctor.scoring.importing.rows import ParsedRows, ResultRow
from proctor.scoring.importing.trials import new_trials
from proctor.scoring.policy_results import DURATION
from proctor.study.labels import IMPORT_RATER, Label
from proctor.study.records import Amendment, Attempt, PolicyEntry, Recording, Trial, Verdict
from proctor.study.review import RaterRecord, records, rescore
from proctor.study.snapshot import Slot, Snapshot
from proctor.study.stages import PROGRESS, progress
from proctor.study.store import Store

OUTRANKED = "A person's judgement is stored and outranks this machine's, so the row was passed over."


@dataclass
class Changes:
    """The records that an import will append to a study."""

    trials: list[Trial] = field(default_factory=list)
    policies: list[str] = field(default_factory=list)
    results: dict[Slot, Verdict] = field(default_factory=dict)
    corrections: dict[Slot, Verdict] = field(default_factory=dict)
    labels: dict[Slot, Label] = field(default_factory=dict)
    recordings: dict[Slot, Recording] = field(default_factory=dict)
    already_present: int = 0

    def append_to(self, store: Store, study: Snapshot) -> None:
        store.add_trials(self.trials)
        for name in self.policies:
            store.add_policy(PolicyEntry(name=name, kind="imported"))
            if study.manifest.origin == "planned":
                store.add_amendment(Amendment(kind="add_policy", subject=name, reason="Results imported."))
        # A rollout that was recorded and awaits its verdict takes the sheet's.
        attempts = {(each.policy, each.trial): each.id for each in study.attempts if _awaits_verdict(each)}
        attempts |= {slot: attempt.id for slot, attempt in study.scored.items()}
        for facts in (self.results, self.corrections, self.labels, self.recordings):
            for slot, fact in facts.items():
                if slot not in attempts:
                    attempts[slot] = store.start_attempt(*slot)
                store.add(attempts[slot], fact)
        # Ratings override an imported result, whichever came first. A correction overrides the ratings.
        rated = {entry.attempt for entry in study.label_log if entry.judgement.role != "imported"}
        touched = (self.results.keys() | self.labels.keys()) - self.corrections.keys()
        rescore(store, rated & {attempts[slot] for slot in touched}, IMPORT_RATER)


class _Stored(NamedTuple):
    """What the study holds for one policy on one trial."""

    attempt: Attempt | None
    record: RaterRecord
    stages: tuple[str, ...]


def find_changes(study: Snapshot, parsed: ParsedRows, messages: ImportMessages) -> Changes:
    if study.blind:
        _refuse_blind_trials(study, parsed, messages)
    verdicts = _one_per_attempt(parsed.verdicts, _outcome_text, messages)
    labels = _one_per_attempt(parsed.labels, _label_text, messages)
    changes = Changes(already_present=len(parsed.verdicts) - len(verdicts) + len(parsed.labels) - len(labels))
    judged = records(study.verdict_log, study.label_log)
    tasks = {trial.id: trial.task for trial in study.trials}

    def held(slot: Slot) -> _Stored:
        attempt = study.scored.get(slot)
        record = judged[attempt.id] if attempt else RaterRecord()
        return _Stored(attempt, record, study.manifest.report.stages.get(tasks.get(slot[1], ""), ()))

    for row in verdicts.values():
        _add_verdict(changes, row, held(row.slot), study.blind, messages)
    for label in labels.values():
        _add_label(changes, label, held(label.slot), messages)
    for slot in labels.keys() & verdicts.keys():
        # A label sheet overrules a mode given beside the outcome.
        if changes.labels.get(slot) is not labels[slot].judgement:
            changes.labels.pop(slot, None)
    changes.trials = new_trials(study, parsed.trials, messages)
    stored = {policy.name for policy in study.policies}
    changes.policies = list(dict.fromkeys(name for name, _ in changes.results if name not in stored))
    return changes


def _awaits_verdict(attempt: Attempt) -> bool:
    return attempt.recording is not None and attempt.void is None and attempt.verdict is None


def _refuse_blind_trials(study: Snapshot, parsed: ParsedRows, messages: ImportMessages) -> None:
    """Refuse rows about trials that Proctor ran blind.

    This depends only on the trial, since even a count of corrections would reveal which policy made an
    attempt.
    """
    run_blind = {attempt.trial for attempt in study.attempts if attempt.recording or not attempt.scored}
    judged = [(c.where, c.slot) for c in parsed.verdicts] + [(c.where, c.slot) for c in parsed.labels]
    for where, (_, trial) in judged:
        if trial in run_blind:
            messages.problem(
                where,
                "Proctor has run this trial blind, and comparing the row with it would reveal the policy. "
                "Import the row once the study is complete or unblinded.",
            )
    messages.stop_at_problems()


def _one_per_attempt[Judgement: (Verdict, Label)](
    rows: Iterable[ResultRow[Judgement]], text: Callable[[Judgement], str], messages: ImportMessages
) -> dict[Slot, ResultRow[Judgement]]:
    """Keep one row for each attempt, preferring one with a failure mode.

    Rows about one attempt must agree.
    """
    kept: dict[Slot, ResultRow[Judgement]] = {}
    for row in rows:
        first = kept.setdefault(row.slot, row)
        if first is row:
            continue
        (first_main, first_detail), (main, detail) = _content(first.judgement), _content(row.judgement)
        if main != first_main or (detail and first_detail and detail != first_detail):
            messages.problem(
                row.where,
                f"{' on '.join(row.slot)} is {text(row.judgement)} here, "
                f"but {text(first.judgement)} in {first.where}. Keep the row that is right.",
            )
            continue
        messages.note(row.where, "The row repeats another about the same policy and trial, and counts once.")
        if detail and not first_detail:
            kept[row.slot] = row
    return kept


def _content(judgement: Verdict | Label) -> tuple[object, object]:
    """What two rows must agree on, and the detail that one of them may leave out."""
    if isinstance(judgement, Verdict):
        partial = 0 if judgement.success else judgement.metrics.get(PROGRESS, judgement.stages_completed or 0)
        return (judgement.success, round(partial, 6)), judgement.failure_mode
    return judgement.failure_mode, judgement.flags


def _outcome_text(verdict: Verdict) -> str:
    mode = f" ({verdict.failure_mode})" if verdict.failure_mode else ""
    if verdict.success:
        return "a success"
    if verdict.stages_completed:
        return f"a failure{mode} after {counted(verdict.stages_completed, 'stage')}"
    share = verdict.metrics.get(PROGRESS)
    return f"a failure{mode} with a progress of {share:.3g}" if share else f"a failure{mode}"


def _label_text(label: Label) -> str:
    return f"{label.failure_mode} (also {', '.join(label.flags)})" if label.flags else label.failure_mode


def _outranks(stored: Verdict | Label | None, new: Verdict | Label) -> bool:
    return stored is not None and stored.author_kind == "person" and new.author_kind != "person"


def _add_verdict(
    changes: Changes, row: ResultRow[Verdict], held: _Stored, blind: bool, messages: ImportMessages
) -> None:
    verdict, before = row.judgement, held.record.before_review
    now = held.attempt.verdict if held.attempt else None
    if before is None or now is None:
        changes.results[row.slot] = verdict
    elif _agrees(verdict, now, held) and (now.on_review or not _has_new_duration(verdict, now, held)):
        _add_details(changes, row, held, before, messages)
    elif _agrees(verdict, before, held) and not _agrees(verdict, now, held):
        changes.already_present += 1
        messages.note(row.where, "Raters have re-scored this rollout since, and their verdict stands.")
    elif _outranks(now, verdict):
        messages.note(row.where, OUTRANKED)
    else:
        # What was measured stays true when the outcome is judged again.
        kept: dict[str, object] = {"metrics": now.metrics | verdict.metrics}
        if verdict.success == now.success and not verdict.failure_mode:
            kept |= {"failure_mode": now.failure_mode, "flags": now.flags}
        subject = "an outcome" if blind else f"{' on '.join(row.slot)} to {_outcome_text(verdict)}"
        if _agrees(verdict, now, held):
            subject, kept["stages_completed"] = "a duration", now.stages_completed
        changes.corrections[row.slot] = verdict.model_copy(update=kept)
        messages.note(row.where, f"Corrected {subject}.")


def _agrees(row: Verdict, stored: Verdict, held: _Stored) -> bool:
    """Whether a row has a stored verdict's outcome and, if it gives one, its progress."""
    if row.success != stored.success:
        return False
    if row.success or (row.stages_completed is None and PROGRESS not in row.metrics):
        return True
    if held.stages:
        return progress(row, held.stages) == progress(stored, held.stages)
    share = _measured(stored, held).get(PROGRESS, 0)
    # A failure with a stored progress of 1 was first judged a success.
    return any(isclose(row.metrics.get(PROGRESS, 0), known, abs_tol=1e-6) for known in (share, share % 1))


def _has_new_duration(row: Verdict, stored: Verdict, held: _Stored) -> bool:
    known_s = _measured(stored, held).get(DURATION, -1)
    return DURATION in row.metrics and not isclose(row.metrics[DURATION], known_s, abs_tol=1e-3)


def _measured(stored: Verdict, held: _Stored) -> dict[str, float]:
    recording = held.attempt.recording if held.attempt else None
    return ({DURATION: recording.duration_s} | recording.metrics if recording else {}) | stored.metrics


def _add_details(
    changes: Changes, row: ResultRow[Verdict], held: _Stored, stored: Verdict, messages: ImportMessages
) -> None:
    """Handle a row whose outcome is already stored, but which may have gained a failure mode or a note."""
    verdict, label = row.judgement, held.record.consensus.label
    if verdict.failure_mode not in ("", stored.failure_mode, label and label.failure_mode):
        label = Label(**verdict.model_dump(include=set(Label.model_fields)))
        _add_label(changes, ResultRow(row.where, row.slot, label), held, messages)
        return
    changes.already_present += 1
    if spelling_key(verdict.note) not in ("", spelling_key(stored.note)):
        messages.note(row.where, "Only the observation differs from what is stored, and it was not added.")


def _add_label(changes: Changes, row: ResultRow[Label], held: _Stored, messages: ImportMessages) -> None:
    label, consensus = row.judgement, held.record.consensus
    stored = consensus.ratings.get(IMPORT_RATER) or consensus.by_machine
    verdict = changes.results.get(row.slot) or changes.corrections.get(row.slot)
    verdict = verdict or (held.attempt.verdict if held.attempt else None)
    subject = " on ".join(row.slot)
    if stored and (_content(stored), stored.confidence) == (_content(label), label.confidence):
        changes.already_present += 1
    elif verdict is None:
        messages.problem(
            row.where,
            f"There is no result of {subject} to label. Check the policy's name, and import the results too.",
        )
    elif verdict.success:
        messages.problem(
            row.where, f"{subject} is a success, so it takes no failure mode. Correct one or the other."
        )
    elif _outranks(consensus.label, label):
        messages.note(row.where, OUTRANKED)
    else:
        changes.labels[row.slot] = label
        if consensus.ratings.keys() - {IMPORT_RATER}:
            messages.note(
                row.where, "Raters have labelled this rollout, so the row counts as one more rater."
            )
        elif stored and stored.failure_mode != label.failure_mode:
            messages.note(row.where, "Replaced a failure mode that was imported earlier.")
