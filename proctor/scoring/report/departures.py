"""The section on everything that did not go as planned."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress

from proctor.core.utils.words import counted
from proctor.scoring.analysis import Analysis
from proctor.scoring.policy_results import PolicyResults, StudySource, TrialResult
from proctor.scoring.primary import have_worst_value, planned_tests
from proctor.scoring.report.differences import planned_blocks
from proctor.scoring.report.document import Block, LinkedTrials, ReportTable, Section, TableCell, TableRow
from proctor.scoring.report.rates import rates_blocks
from proctor.scoring.report.wording import listed_briefly
from proctor.study.origins import GUARD, judge_of, was_imported
from proctor.study.records import Attempt
from proctor.study.report_spec import RatesSection

_AMENDMENTS = {
    "add_policy": "Policy added",
    "add_trials": "Trials added",
    "withdraw_policy": "Policy withdrawn",
    "withdraw_task": "Task withdrawn",
    "withdraw_object": "Object withdrawn",
    "withdraw_trial": "Trial withdrawn",
    "retry_trial": "Trial given more retries",
    "unblind": "Unblinded",
}
_VOIDS = {
    "fault": "Voids by a fault",
    "operator": "Voids by the operator",
    "interrupted": "Voids that used no retry",
}
_IRREGULAR_RECORDINGS = {
    "late_frames": ("With late frames", "frame"),
    "repeated_frames": ("With repeated frames", "frame"),
    "guard_interventions": ("With guard interventions", "intervention"),
    "gripper_overloads": ("With a gripper overload", "alarm"),
    "voltage_dips": ("With a voltage dip", "dip"),
}
_OPERATOR_EVENTS: dict[str, Callable[[Attempt], object]] = {
    "Stopped by the operator": lambda a: a.recording and a.recording.stopped,
    "Ended early by the operator": lambda a: a.recording and a.recording.ended_early,
    "With an unsure verdict": lambda a: a.verdict and a.verdict.unsure,
    "Begun despite a reset warning": lambda a: a.recording and a.recording.metrics.get("reset_warned"),
}


def departures_section(analysis: Analysis) -> Section:
    blocks: list[Block] = [
        *(text for source in analysis.sources for text in _notes(analysis, source)),
        *_amendments(analysis),
        *_skips(analysis),
        *([_attempt_counts(analysis)] if analysis.policies else []),
        *_voids(analysis, "Voided automatically", ("fault", "interrupted")),
        *_voids(analysis, "Voided by the operator", ("operator",)),
        *_remarks(analysis),
        *_lost_as_failed(analysis),
    ]
    text = "A void attempt is neither a success nor a failure. Its trial is run again, up to a limit."
    return Section("departures", "Departures from the plan", text, blocks)


def _notes(analysis: Analysis, source: StudySource) -> Iterator[str]:
    snapshot, prefix = source.snapshot, f"{source.name}: " if len(analysis.sources) > 1 else ""
    yield from (f"{prefix}Noted in the plan: {note}" for note in snapshot.manifest.plan_notes)
    if withdrawn := len(snapshot.trials) - len(snapshot.active_trials) - len(snapshot.skipped):
        yield f"{prefix}Amendments withdrew {counted(withdrawn, 'trial')}. Earlier results still count."
    for comparison in analysis.spec.comparisons:
        if alone := len(source.design.select(comparison.first)) - len(source.design.pairs(comparison)):
            yield f"{prefix}{comparison.title} leaves out {counted(alone, 'trial')} with no partner."
    if analysis.spec.primary and source is analysis.sources[-1]:
        yield from _unequal_tasks(analysis, analysis.spec.primary.condition)


def _unequal_tasks(analysis: Analysis, condition: str) -> Iterator[str]:
    uneven = [
        policy.name
        for policy in analysis.policies
        if len(set(Counter(o.trial.task for o in analysis.outcomes(policy, condition)).values())) > 1
    ]
    if uneven:
        yield (
            f"Tasks have unequal numbers of {f'scored {analysis.conditions[condition]}'.strip()} trials for "
            f"{listed_briefly(uneven)}. Totals pool trials, so a task with more trials weighs more."
        )


def _amendments(analysis: Analysis) -> list[Block]:
    rows = [
        TableRow(
            [
                TableCell(_AMENDMENTS[change.kind]),
                TableCell(change.subject),
                TableCell(change.reason),
                TableCell(change.at),
            ],
            heading=source.name if len(analysis.sources) > 1 else "",
        )
        for source in analysis.sources
        for change in source.snapshot.amendments
    ]
    header = ["Change", "Subject", "Reason", "When"]
    return [ReportTable("departures_amendments", "Amendments", header, rows, labels=4)] if rows else []


def _skips(analysis: Analysis) -> list[Block]:
    rows = []
    for source in analysis.sources:
        for skip in source.snapshot.skips:
            kept = sum(trial in skip.trials for _, trial in source.snapshot.scored)
            cells = map(TableCell, (skip.scene, skip.reason, skip.author, str(len(skip.trials)), str(kept)))
            rows.append(TableRow(list(cells), heading=source.name if len(analysis.sources) > 1 else ""))
    header = ["Scene", "Reason", "Operator", "Trials", "Already scored"]
    note = "Attempts already scored on these trials count in rates, but are in no pair with a skipped one."
    return [ReportTable("departures_skips", "Scenes skipped", header, rows, note, labels=3)] if rows else []


def _attempt_counts(analysis: Analysis) -> ReportTable:
    """The table of what became of every attempt. Rows of all zeros are left out, and named in the note."""
    columns = [dict(_attempt_counts_of(analysis, policy)) for policy in analysis.policies]
    rows = [TableRow([TableCell(label), *(column[label] for column in columns)]) for label in columns[0]]
    empty = [row for row in rows[2:] if all(cell.text == "0" for cell in row.cells[1:])]
    note = f"Zero for every policy: {', '.join(row.cells[0].text.lower() for row in empty)}." if empty else ""
    imported = [was_imported(o.attempt) for policy in analysis.policies for o in policy.attempts]
    if any(imported):
        lacking = (
            "voids" if analysis.sources[0].has_trajectories else "voids, frames or the guard's interventions"
        )
        unknown = f"Imported results bring no record of {lacking}."
        note = unknown if all(imported) else f"{note} {unknown}".strip()
    header = ["", *(policy.name for policy in analysis.policies)]
    return ReportTable(
        "departures", "Trials and attempts", header, [row for row in rows if row not in empty], note
    )


def _attempt_counts_of(analysis: Analysis, policy: PolicyResults) -> Iterator[tuple[str, TableCell]]:
    snapshot, made = policy.source.snapshot, policy.attempts

    def attempts(label: str, chosen: Iterable[TrialResult], *details: str) -> tuple[str, TableCell]:
        groups = tuple((outcome,) for outcome in chosen)
        evidence = LinkedTrials(f"{policy.name} · {label}", groups)
        return label, TableCell(f"{len(groups):,}", details, evidence) if groups else TableCell("0")

    remaining = sum(policy_name == policy.entry.name for policy_name, _ in snapshot.remaining)
    skipped = len(snapshot.skipped.keys() - policy.outcomes.keys() - policy.lost.keys())
    cancelled = {trial for name, trial in snapshot.cancelled if name == policy.entry.name}
    planned, unneeded = len(snapshot.trials), len(cancelled - snapshot.skipped.keys())
    withdrawn = planned - len(policy.outcomes) - len(policy.lost) - remaining - skipped - unneeded
    if snapshot.manifest.report.pairing != "planned":  # It owes no result for another policy's trials.
        planned, withdrawn = len(policy.outcomes), 0
    yield "Trials", TableCell(f"{planned:,}")
    yield attempts("Scored", policy.outcomes.values())
    yield "Still to be scored", TableCell(f"{remaining:,}")
    if analysis.stopping:
        yield "Not needed by the stop rule", TableCell(f"{unneeded:,}")
        late = (o for o in made if o.attempt.scored and o.trial.id in cancelled)
        yield attempts("Of those, run and not counted", late)
    yield "Withdrawn unscored", TableCell(f"{withdrawn:,}")
    yield attempts("Out of retries", policy.lost.values())
    yield attempts("Awaiting a verdict", (o for o in made if not o.attempt.void and not o.attempt.verdict))
    on_an_arm = not policy.source.has_trajectories
    for cause, label in _VOIDS.items():
        if on_an_arm or cause != "operator":
            yield attempts(label, (o for o in made if o.attempt.void and o.attempt.void.cause == cause))
    yield attempts("Imported", (o for o in made if was_imported(o.attempt)))
    unsafe = (o for o in made if o.attempt.verdict and judge_of(o.attempt.verdict) == GUARD)
    if on_an_arm:
        yield attempts("Failed for an unsafe action", unsafe)
    yield attempts("Re-scored", (o for o in made if o.attempt.id in snapshot.overturned))
    if any(source.snapshot.manifest.judged_blind for source in analysis.sources):
        yield "Skipped with their scene", TableCell(f"{skipped:,}")
        for label, applies in _OPERATOR_EVENTS.items():
            yield attempts(label, (o for o in policy.outcomes.values() if applies(o.attempt)))
    for field, (label, unit) in _IRREGULAR_RECORDINGS.items() if on_an_arm else ():
        counts = [getattr(o.attempt.recording, field) if o.attempt.recording else 0 for o in made]
        yield attempts(label, compress(made, counts), f"({counted(sum(counts), unit)})")


def _voids(analysis: Analysis, caption: str, causes: Sequence[str]) -> list[Block]:
    rows = []
    for policy in analysis.policies:
        for outcome in policy.attempts:
            if (void := outcome.attempt.void) and void.cause in causes:
                number = str(outcome.attempt.id)
                evidence = LinkedTrials(f"{policy.name} · void attempt {number}", ((outcome,),))
                cells = map(
                    TableCell, (outcome.trial.id, void.reason, "no" if void.cause == "interrupted" else "yes")
                )
                rows.append(TableRow([TableCell(number, evidence=evidence), *cells], heading=policy.name))
    header = ["Attempt", "Trial", "Reason", "Used a retry"]
    return [ReportTable("", caption, header, rows, labels=4, folded=len(rows) > 20)] if rows else []


def _remarks(analysis: Analysis) -> list[Block]:
    """The verdicts on which a person left a note, or which they marked as unsure."""
    rows = []
    for policy in analysis.policies:
        for outcome in policy.outcomes.values():
            verdict = outcome.attempt.verdict
            if verdict and (verdict.unsure or (verdict.note and verdict.author_kind == "person")):
                evidence = LinkedTrials(f"{policy.name} · {outcome.trial.id}", ((outcome,),))
                result = outcome.result + (", unsure" if verdict.unsure else "")
                cells = [
                    TableCell(outcome.trial.id, evidence=evidence),
                    *map(TableCell, (result, verdict.note)),
                ]
                rows.append(TableRow(cells, heading=policy.name))
    caption, header = "Notes and unsure verdicts", ["Trial", "Verdict", "Note"]
    return [ReportTable("", caption, header, rows, labels=3, folded=len(rows) > 20)] if rows else []


def _lost_as_failed(analysis: Analysis) -> list[Block]:
    if (pessimistic := analysis.lost_as_failed) is None:
        return []
    affected = [
        condition
        for condition in analysis.conditions
        if any(
            len(pessimistic.outcomes(b, condition)) != len(analysis.outcomes(a, condition))
            for a, b in zip(analysis.policies, pessimistic.policies, strict=True)
        )
    ]
    section = RatesSection(kind="rates", id="lost_as_failed", title="Success", conditions=tuple(affected))
    tests = planned_tests(pessimistic)
    blocks = [
        *rates_blocks(pessimistic, section),
        *planned_blocks(pessimistic, tests if have_worst_value(tests) else ()),
    ]
    return [
        replace(
            table,
            name=f"departures_lost_as_failed_{number}",
            caption=f"{table.caption}, counting trials out of retries as failures",
        )
        for number, table in enumerate((block for block in blocks if isinstance(block, ReportTable)), start=1)
    ]
