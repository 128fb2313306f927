"""Sections that count what went wrong: attempts by failure mode, and by flag."""

from collections import defaultdict
from collections.abc import Sequence

from proctor.scoring.analysis import Analysis
from proctor.scoring.policy_results import TrialResult
from proctor.scoring.report.document import Block, LinkedTrials, ReportTable, ShareFigure, TableCell, TableRow
from proctor.scoring.report.rates import task_rows
from proctor.scoring.report.wording import count_cell, joined, percent
from proctor.study.measures import Flag
from proctor.study.report_spec import ALL_TASKS, FailuresSection, FlagsSection

type _Line = tuple[str, str, bool, Sequence[TrialResult]]
"""A policy, a row's label, whether the row is a total, and the results to search for failures."""


_MOST_UNFOLDED_ROWS = 20


def failures_blocks(analysis: Analysis, section: FailuresSection) -> list[Block]:
    if not analysis.failure_modes:
        return []
    by_task: list[_Line] = [
        (policy.name, label, task == ALL_TASKS, analysis.outcomes(policy, section.condition, task))
        for policy in analysis.policies
        for task, label in task_rows(analysis, analysis.tasks_with(section.condition)).items()
    ]
    if not analysis.names_conditions:
        if len(analysis.tasks) == 1:
            by_task = [("", policy, False, outcomes) for policy, *_, outcomes in by_task]
        only = _mode_figure(analysis, section.id, "Failure modes", by_task, folded=False)
        return [only, only.table] if only else []
    subsets = {subset.id for subset in analysis.spec.subsets}
    by_condition: list[_Line] = [
        (policy.name, title, False, analysis.outcomes(policy, condition))
        for policy in analysis.policies
        for condition, title in analysis.conditions.items()
        if condition not in subsets
    ]
    caption = f"Failure modes of {analysis.conditions.get(section.condition)} trials"
    main = _mode_figure(analysis, section.id, caption, by_task, folded=False)
    rest = _mode_figure(
        analysis, f"{section.id}_by_condition", "Failure modes by condition", by_condition, folded=bool(main)
    )
    return [main, main.table, *([rest.table] if rest else [])] if main else [rest, rest.table] if rest else []


def flags_blocks(analysis: Analysis, section: FlagsSection) -> list[Block]:
    if not any(policy.attempts for policy in analysis.policies):
        return []
    counts, unused = [], []
    carried: dict[TrialResult, list[str]] = defaultdict(list)
    for flag in section.flags:
        found = {p.name: [o for o in p.attempts if _has_flag(o, flag)] for p in analysis.policies}
        if any(found.values()):
            cells = [count_cell(outcomes, policy_name, flag.title) for policy_name, outcomes in found.items()]
            counts.append(TableRow([TableCell(flag.title, (flag.meaning,)), *cells]))
        else:
            unused.append(flag.title)
        for outcome in (outcome for outcomes in found.values() for outcome in outcomes):
            carried[outcome].append(flag.title)
    note = f"No attempt carries: {'; '.join(unused)}." if unused else ""
    if not counts:
        return [note]
    rows = [
        _flagged_row(analysis, o, carried[o]) for p in analysis.policies for o in p.attempts if o in carried
    ]
    policies, header = [p.name for p in analysis.policies], ["Trial", "Task", "Result", "Flags"]
    return [
        ReportTable(section.id, "Attempts with each flag", ["Flag", *policies], counts, note),
        ReportTable("", "Flagged attempts", header, rows, labels=4, folded=len(rows) > _MOST_UNFOLDED_ROWS),
    ]


def _mode_figure(
    analysis: Analysis, name: str, caption: str, lines: list[_Line], *, folded: bool
) -> ShareFigure | None:
    failed = [
        (policy, label, total, [o for o in found if not o.success]) for policy, label, total, found in lines
    ]
    seen = {outcome.attempt.failure_mode for *_, failures in failed for outcome in failures}
    modes = {
        mode: title for mode, title in (analysis.failure_modes | {"": "No label"}).items() if mode in seen
    }
    rows = []
    for policy, label, total, failures in failed:
        if not failures:
            continue
        cells = [
            TableCell(label),
            TableCell(str(len(failures)), (), _evidence(failures, policy, label, "failures")),
        ]
        for mode, title in modes.items():
            found = [outcome for outcome in failures if outcome.attempt.failure_mode == mode]
            share = (f"({percent(len(found) / len(failures))}%)",)
            cells.append(
                TableCell(str(len(found)), share, _evidence(found, policy, label, title))
                if found
                else TableCell("0")
            )
        rows.append(TableRow(cells, total, policy))
    note = "Counts, and each as a share of the failures in its row."
    table = ReportTable(name, caption, ["", "Failures", *modes.values()], rows, note, folded=folded)
    known = [term.id for term in analysis.spec.vocabulary.failure_modes]
    palette = list(dict.fromkeys([*known, *analysis.failure_modes]))
    return ShareFigure(table, [palette.index(mode) if mode else -1 for mode in modes]) if rows else None


def _evidence(outcomes: Sequence[TrialResult], *subject: str) -> LinkedTrials:
    return LinkedTrials(joined(*subject), tuple((outcome,) for outcome in outcomes))


def _has_flag(outcome: TrialResult, flag: Flag) -> bool:
    verdict = outcome.attempt.verdict
    return bool((verdict and flag.id in verdict.flags) or outcome.stored(flag.id))


def _flagged_row(analysis: Analysis, outcome: TrialResult, titles: list[str]) -> TableRow:
    trial = outcome.trial
    link = TableCell(trial.id, evidence=LinkedTrials(f"{outcome.policy} · {trial.id}", ((outcome,),)))
    words = (analysis.tasks[trial.task], outcome.result, "; ".join(titles))
    return TableRow([link, *map(TableCell, words)], heading=outcome.policy)
