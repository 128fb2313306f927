"""What must be appended to a study for it to agree with the files."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from proctor.core.utils.spreadsheets import spelling_key
from proctor.scoring.importing.findings import ImportMessages
from proctor.scoring.importing.rows import ParsedRows, ResultRow
from proctor.scoring.importing.trials import new_trials
from proctor.study.labels import SHEETS, Label
from proctor.study.records import Amendment, Attempt, PolicyEntry, Recording, Trial, Verdict
from proctor.study.review import RaterRecord, records, rescore
from proctor.study.snapshot import Slot, Snapshot
from proctor.study.store import Store

_OUTRANKED = "A person's judgement is stored and outranks this machine's, so the row was passed over."


@dataclass
class Changes:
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
        # What raters saw outranks a first result, whichever came first. A correction is meant to overrule.
        rated = {entry.attempt for entry in study.label_log if entry.judgement.role != "imported"}
        touched = (self.results.keys() | self.labels.keys()) - self.corrections.keys()
        rescore(store, rated & {attempts[slot] for slot in touched}, SHEETS)


class _Stored(NamedTuple):
    """What the study holds for one policy on one trial."""

    attempt: Attempt | None
    record: RaterRecord


def find_changes(study: Snapshot, claims: ParsedRows, findings: ImportMessages) -> Changes:
    if study.blind:
        _refuse_blind_trials(study, claims, findings)
    verdicts = _one_each(claims.verdicts, _outcome_text, findings)
    labels = _one_each(claims.labels, _label_text, findings)
    changes = Changes(already_present=len(claims.verdicts) - len(verdicts) + len(claims.labels) - len(labels))
    judged = records(study.verdict_log, study.label_log)

    def held(slot: Slot) -> _Stored:
        attempt = study.scored.get(slot)
        return _Stored(attempt, judged[attempt.id] if attempt else RaterRecord())

    for claim in verdicts.values():
        _take_verdict(changes, claim, held(claim.slot), study.blind, findings)
    for label in labels.values():
        _take_label(changes, label, held(label.slot), findings)
    for slot in labels.keys() & verdicts.keys():
        # A label sheet overrules a mode given beside the outcome.
        if changes.labels.get(slot) is not labels[slot].judgement:
            changes.labels.pop(slot, None)
    changes.trials = new_trials(study, claims.trials, findings)
    stored = {policy.name for policy in study.policies}
    changes.policies = list(dict.fromkeys(name for name, _ in changes.results if name not in stored))
    return changes


def _awaits_verdict(attempt: Attempt) -> bool:
    return attempt.recording is not None and attempt.void is None and attempt.verdict is None


def _refuse_blind_trials(study: Snapshot, claims: ParsedRows, findings: ImportMessages) -> None:
    """The answer depends on the trial alone. Even a count of corrections would tell who made an attempt."""
    run_blind = {attempt.trial for attempt in study.attempts if attempt.recording or not attempt.scored}
    judged = [(c.where, c.slot) for c in claims.verdicts] + [(c.where, c.slot) for c in claims.labels]
    for where, (_, trial) in judged:
        if trial in run_blind:
            findings.problem(
                where,
                "Proctor has run this trial blind, and comparing the row with it would reveal the policy. "
                "Import the row once the study is complete or unblinded.",
            )
    findings.stop_at_problems()


def _one_each[Judgement: (Verdict, Label)](
    claims: Iterable[ResultRow[Judgement]], text: Callable[[Judgement], str], findings: ImportMessages
) -> dict[Slot, ResultRow[Judgement]]:
    """Rows about one attempt must agree. One that gives a failure mode is kept over one that does not."""
    kept: dict[Slot, ResultRow[Judgement]] = {}
    for claim in claims:
        first = kept.setdefault(claim.slot, claim)
        if first is claim:
            continue
        shorter, longer = sorted((text(first.judgement), text(claim.judgement)), key=len)
        if longer != shorter and not longer.startswith(f"{shorter} ("):
            findings.problem(
                claim.where,
                f"{' on '.join(claim.slot)} is {text(claim.judgement)} here, "
                f"but {text(first.judgement)} in {first.where}. Keep the row that is right.",
            )
            continue
        findings.note(
            claim.where, "The row repeats another about the same policy and trial, and counts once."
        )
        if text(first.judgement) != longer:
            kept[claim.slot] = claim
    return kept


def _outcome_text(verdict: Verdict) -> str:
    mode = f" ({verdict.failure_mode})" if verdict.failure_mode else ""
    return "a success" if verdict.success else f"a failure{mode}"


def _label_text(label: Label) -> str:
    return f"{label.failure_mode} (also {', '.join(label.flags)})" if label.flags else label.failure_mode


def _outranks(stored: Verdict | Label | None, new: Verdict | Label) -> bool:
    return stored is not None and stored.author_kind == "person" and new.author_kind != "person"


def _take_verdict(
    changes: Changes, claim: ResultRow[Verdict], held: _Stored, blind: bool, findings: ImportMessages
) -> None:
    verdict, before = claim.judgement, held.record.before_review
    now = held.attempt.verdict if held.attempt else None
    if before is None or now is None:
        changes.results[claim.slot] = verdict
    elif verdict.success == now.success:
        _take_details(changes, claim, held, before, findings)
    elif verdict.success == before.success:
        changes.already_present += 1
        findings.note(claim.where, "Raters have re-scored this rollout since, and their verdict stands.")
    elif _outranks(now, verdict):
        findings.note(claim.where, _OUTRANKED)
    else:
        # What was measured stays true when the outcome is judged again.
        changes.corrections[claim.slot] = verdict.model_copy(
            update={"metrics": now.metrics | verdict.metrics}
        )
        subject = "an outcome" if blind else f"{' on '.join(claim.slot)} to {_outcome_text(verdict)}"
        findings.note(claim.where, f"Corrected {subject}.")


def _take_details(
    changes: Changes, claim: ResultRow[Verdict], held: _Stored, stored: Verdict, findings: ImportMessages
) -> None:
    """The outcome is as stored, but the row may have gained a failure mode or a note."""
    verdict, label = claim.judgement, held.record.panel.label
    if verdict.failure_mode not in ("", stored.failure_mode, label and label.failure_mode):
        label = Label(**verdict.model_dump(include=set(Label.model_fields)))
        _take_label(changes, ResultRow(claim.where, claim.slot, label), held, findings)
        return
    changes.already_present += 1
    if spelling_key(verdict.note) not in ("", spelling_key(stored.note)):
        findings.note(claim.where, "Only the observation differs from what is stored, and it was not added.")


def _take_label(changes: Changes, claim: ResultRow[Label], held: _Stored, findings: ImportMessages) -> None:
    label, panel = claim.judgement, held.record.panel
    stored = panel.ratings.get(SHEETS) or panel.by_machine
    verdict = changes.results.get(claim.slot) or changes.corrections.get(claim.slot)
    verdict = verdict or (held.attempt.verdict if held.attempt else None)
    subject = " on ".join(claim.slot)
    if stored and (_label_text(stored), stored.confidence) == (_label_text(label), label.confidence):
        changes.already_present += 1
    elif verdict is None:
        findings.problem(
            claim.where,
            f"There is no result of {subject} to label. Check the policy's name, and import the results too.",
        )
    elif verdict.success:
        findings.problem(
            claim.where, f"{subject} is a success, so it takes no failure mode. Correct one or the other."
        )
    elif _outranks(panel.label, label):
        findings.note(claim.where, _OUTRANKED)
    else:
        changes.labels[claim.slot] = label
        if panel.ratings.keys() - {SHEETS}:
            findings.note(
                claim.where, "Raters have labelled this rollout, so the row counts as one more rater."
            )
        elif stored and stored.failure_mode != label.failure_mode:
            findings.note(claim.where, "Replaced a failure mode that was imported earlier.")
