"""Tables and figures of differences: between conditions, policies, or two metrics of an attempt.

A section about success alone also shows the counts behind each rate, and the 2x2 table of outcomes.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from proctor.core.utils.words import counted
from proctor.scoring.analysis import Analysis, Contrast, success_rate
from proctor.scoring.policy_results import PolicyResults
from proctor.scoring.primary import PlannedTest
from proctor.scoring.report.document import (
    Block,
    IntervalFigure,
    LinkedTrials,
    Point,
    ReportTable,
    TableCell,
    TableRow,
)
from proctor.scoring.report.methods import MARKS, method_note
from proctor.scoring.report.ranking import shown_pairs
from proctor.scoring.report.rates import task_rows
from proctor.scoring.report.wording import (
    BLANK,
    NO_INTERVAL,
    NO_INTERVAL_NOTE,
    UNCORRECTED_NOTE,
    column_title,
    corrected_p,
    corrected_p_title,
    evidence_metrics,
    format_value,
    joined,
    p_value,
    primary_outcome,
    rate_cell,
    signed,
)
from proctor.study.measures import SUCCESS
from proctor.study.report_spec import (
    ALL_TASKS,
    ChangesSection,
    Comparison,
    PairedSection,
    PoliciesSection,
)

_QUADRANTS = {
    (True, True): "Both",
    (True, False): "{0} only",
    (False, True): "{1} only",
    (False, False): "Neither",
}
_POLICY_SIDES = ("First", "Second")
_MOST_UNFOLDED_ROWS, _MOST_UNFOLDED_POLICY_PAIRS = 30, 3


@dataclass(frozen=True)
class _DifferenceRow:
    """One difference, with its position in a table and in the section's figure."""

    contrast: Contrast
    evidence: LinkedTrials
    heading: str
    label: str
    total: bool = False
    panel: str = ""
    figure_row: str = ""
    """Empty for a difference that the figure leaves out."""
    series: int = -1
    sides: Sequence[str] = ()
    """The names of the two things compared, where they are more exact than the table's."""


@dataclass(frozen=True)
class _DifferenceTable:
    caption: str
    sides: Sequence[str]
    rows: Sequence[_DifferenceRow]


def paired_blocks(analysis: Analysis, section: PairedSection) -> list[Block]:
    """Each policy's difference between two conditions, over matched trials."""
    tables = [
        _DifferenceTable(
            comparison.title,
            [analysis.spec.condition_titles[side] for side in (comparison.first, comparison.second)],
            list(_paired_rows(analysis, section, comparison)),
        )
        for comparison in analysis.spec.comparisons
        if comparison.id in section.comparisons
    ]
    return _blocks(analysis, section.id, tables, success_only=_success_only(section))


def policies_blocks(analysis: Analysis, section: PoliciesSection) -> list[Block]:
    """The difference between each pair of policies: in success by task, or else in each metric."""
    title = analysis.conditions.get(section.condition)
    if _success_only(section):
        tasks = task_rows(analysis, analysis.tasks_with(section.condition))
        scopes = [(label, section.condition, task) for task, label in tasks.items()]
        if len(analysis.tasks) == 1 and not title:
            scopes = [(SUCCESS.title, condition, task) for _, condition, task in scopes]
        caption = f"Policy against policy on {title} trials" if title else "Policy against policy"
        return policy_pairs_table(analysis, section.id, caption, scopes)
    rows, caption = [], f"Policy against policy: {title}" if title else "Policy against policy"
    for metric, (first, second) in product(map(analysis.spec.metric, section.metrics), shown_pairs(analysis)):
        if contrast := analysis.between(first, second, section.condition, metric=metric):
            name, label = column_title(metric), f"{first.name} minus {second.name}"
            evidence = _evidence(contrast, label, caption, name)
            rows.append(_DifferenceRow(contrast, evidence, name, label, panel=name, figure_row=label))
    blocks = _blocks(analysis, section.id, [_DifferenceTable(caption, _POLICY_SIDES, rows)])
    return [_noting_omitted_pairs(analysis, b) if isinstance(b, ReportTable) else b for b in blocks]


def policy_pairs_table(
    analysis: Analysis, name: str, caption: str, scopes: Sequence[tuple[str, str, str]]
) -> list[Block]:
    """The difference in success between each pair of policies. A scope is a label, a condition and a task."""
    rows, by_task = [], any(task != ALL_TASKS for *_, task in scopes)
    for (first, second), (label, condition, task) in product(shown_pairs(analysis), scopes):
        if contrast := analysis.between(first, second, condition, task):
            heading, total = f"{first.name} minus {second.name}", by_task and task == ALL_TASKS
            evidence, sides = _evidence(contrast, heading, label), (first.name, second.name)
            rows.append(_DifferenceRow(contrast, evidence, heading, label, total, sides=sides))
    table = _table(name, _DifferenceTable(caption, _POLICY_SIDES, rows), success_only=True)
    folded = not name or len(analysis.policy_pairs) > _MOST_UNFOLDED_POLICY_PAIRS
    return [_noting_omitted_pairs(analysis, replace(table, folded=folded))] if rows else []


def changes_blocks(analysis: Analysis, section: ChangesSection) -> list[Block]:
    """Each policy's difference between two metrics of the same attempts."""
    tables, conditions = [], [name for name in section.conditions if name in analysis.conditions]
    for change in section.changes:
        rows, metrics = [], (analysis.spec.metric(change.first), analysis.spec.metric(change.second))
        for condition, (series, policy) in product(conditions, enumerate(analysis.policies)):
            if contrast := analysis.change(policy, change, condition):
                name, title = policy.name, analysis.conditions[condition]
                evidence = replace(_evidence(contrast, name, change.title, title), metrics=metrics)
                rows.append(
                    _DifferenceRow(contrast, evidence, title, name, False, change.title, title, series)
                )
        tables.append(_DifferenceTable(change.title, [column_title(metric) for metric in metrics], rows))
    return _blocks(analysis, section.id, tables)


def planned_blocks(analysis: Analysis, tests: Sequence[PlannedTest]) -> list[Block]:
    """The planned differences, each with its corrected p-value and its conclusion."""
    if not tests or analysis.spec.primary is None:
        return []
    rows, points, metric = [], [], tests[0].contrast.metric
    of_success = metric.id == SUCCESS.id
    pairs = set(shown_pairs(analysis))
    for test in tests:
        if isinstance(test.against, PolicyResults) and (test.policy, test.against) not in pairs:
            continue
        found, label = test.contrast.difference, label_of(test)
        if isinstance(test.against, PolicyResults):
            heading, short = primary_outcome(analysis, analysis.spec.primary), label
        else:
            heading, short = test.against.title, test.policy.name
        row = _DifferenceRow(test.contrast, _evidence(test.contrast, label), heading, short, figure_row=label)
        adjusted = BLANK if test.p_adjusted is None else TableCell(corrected_p(test))
        verdict = BLANK.text if test.p_adjusted is None else "Differ" if test.established else "Cannot tell"
        size = _size_cell(test.contrast) if test.contrast.independent else TableCell(f"{found.pairs:,}")
        if found.families < found.pairs:
            size = replace(size, details=(f"in {counted(found.families, 'family', 'families')}",))
        cells = [_difference_cell(row), size, TableCell(p_value(found.p)), adjusted, TableCell(verdict)]
        rows.append(TableRow([TableCell(row.label), *cells], heading=row.heading))
        points.append(_point(row))
    if not rows:
        return []
    caption = "The planned differences, with 95% intervals that are not corrected for their number."
    if any(test.sequential for test in tests):
        caption = "The planned differences, with 95% intervals."
    contrasts = [test.contrast for test in tests]
    size_title = "Trials" if any(contrast.independent for contrast in contrasts) else "Pairs"
    header = ["", "Difference", size_title, "p", corrected_p_title(tests), "Conclusion"]
    title = "Planned tests" if of_success else f"Planned tests of {metric.title}"
    labels = {point.row: False for point in points}
    note = method_note(contrasts)
    if any(test.has_cut_pairs for test in tests):
        note += " The corrected p counts each pair that was withdrawn after a look against the leader."
    if any(test.worst_case and test.has_retried_pairs for test in tests):
        note += " The corrected p also holds without the trials that were given more retries."
    return [
        IntervalFigure("planned_tests", caption, [("", points)], labels, [], True, evidence_metrics(metric)),
        _noting_omitted_pairs(analysis, ReportTable("planned_tests", title, header, rows, note)),
    ]


def label_of(test: PlannedTest) -> str:
    if isinstance(test.against, PolicyResults):
        return f"{test.policy.name} minus {test.against.name}"
    return f"{test.policy.name}: {test.against.title}"


def _noting_omitted_pairs(analysis: Analysis, table: ReportTable) -> ReportTable:
    if (pairs := len(analysis.policy_pairs)) == len(shown_pairs(analysis)):
        return table
    note = f"Only the first policy of the opening table is set against the others. All {pairs:,} pairs are in"
    return replace(table, note=f"{note} comparisons.csv. {table.note}")


def _success_only(section: PairedSection | PoliciesSection) -> bool:
    return section.metrics == (SUCCESS.id,)


def _paired_rows(
    analysis: Analysis, section: PairedSection, comparison: Comparison
) -> Iterator[_DifferenceRow]:
    """The figure has a panel per comparison for success alone, and otherwise a panel per metric."""
    tasks = task_rows(analysis, analysis.tasks_with(comparison.first))
    if not section.by_task and len(tasks) > 1:
        tasks = {ALL_TASKS: tasks[ALL_TASKS]}
    by_task, title = len(tasks) > 1, comparison.title
    for metric, (series, policy), (task, task_title) in product(
        map(analysis.spec.metric, section.metrics), enumerate(analysis.policies), tasks.items()
    ):
        if not (contrast := analysis.within(policy, comparison, task, metric)):
            continue
        if _success_only(section):
            heading, label = (policy.name, task_title) if by_task else ("", policy.name)
            evidence = _evidence(contrast, policy.name, title, task_title)
            total = by_task and task == ALL_TASKS
            yield _DifferenceRow(contrast, evidence, heading, label, total, title, task_title, series)
        else:
            name, is_one_task = column_title(metric), by_task and task != ALL_TASKS
            label, figure_row = (f"{policy.name} · {task_title}", "") if is_one_task else (policy.name, title)
            evidence = _evidence(contrast, label, title, name)
            yield _DifferenceRow(contrast, evidence, name, label, False, name, figure_row, series)


def _evidence(contrast: Contrast, *subject: str) -> LinkedTrials:
    return LinkedTrials(joined(*subject), contrast.pairs, evidence_metrics(contrast.metric))


def _blocks(
    analysis: Analysis, name: str, tables: Sequence[_DifferenceTable], *, success_only: bool = False
) -> list[Block]:
    """A figure of the differences, then each table that has any."""
    if not (rows := [row for table in tables for row in table.rows]):
        return []
    # The number is part of a LaTeX file's name. A table of success keeps its number when others are empty.
    numbered = [table for table in tables if table.rows or success_only]
    return [
        _figure(analysis, name, [row for row in rows if row.figure_row], success_only=success_only),
        *(
            _table(f"{name}_{number}" if len(numbered) > 1 else name, table, success_only=success_only)
            for number, table in enumerate(numbered, start=1)
            if table.rows
        ),
    ]


def _figure(
    analysis: Analysis, name: str, rows: Sequence[_DifferenceRow], *, success_only: bool
) -> IntervalFigure:
    points = defaultdict(list)
    for row in rows:
        points[row.panel, row.contrast.metric].append(_point(row))
    kind = "Differences" if any(row.contrast.independent for row in rows) else "Paired differences"
    ending = "." if all(math.isinf(row.contrast.difference.low) for row in rows) else ", with 95% intervals."
    if success_only:
        caption, metrics = f"{kind} in success{ending}", []
        labels = dict.fromkeys(analysis.tasks.values(), False) | {analysis.totals[ALL_TASKS]: True}
    else:
        caption = f"{kind}, in each metric's unit or in percentage points{ending}"
        labels, metrics = {row.figure_row: False for row in rows}, [metric for _, metric in points]
    panels = [(title, found) for (title, _), found in points.items()]
    policies = [policy.name for policy in analysis.policies]
    return IntervalFigure(name, caption, panels, labels, policies, differences=True, metrics=metrics)


def _point(row: _DifferenceRow) -> Point:
    found = row.contrast.difference
    return Point(row.figure_row, row.series, found.value, found.low, found.high, row.evidence)


def _table(name: str, table: _DifferenceTable, *, success_only: bool) -> ReportTable:
    contrasts = [row.contrast for row in table.rows]
    tested = [found.difference for found in contrasts if not math.isnan(found.difference.p)]
    notes = [method_note(contrasts), *([UNCORRECTED_NOTE] if tested else [])]
    if any(math.isinf(found.low) for found in tested):
        notes.append(NO_INTERVAL_NOTE)
    counts = [title.format(*table.sides) for title in _QUADRANTS.values()] if success_only else ["Pairs"]
    paired = not any(contrast.independent for contrast in contrasts)
    header = ["", *table.sides, "Difference", *([*counts, "Families"] if paired else ["Trials"]), "p"]
    rows = [
        TableRow(
            _cells(row, row.sides or table.sides, success_only=success_only, paired=paired),
            row.total,
            row.heading,
        )
        for row in table.rows
    ]
    folded = not success_only and len(rows) > _MOST_UNFOLDED_ROWS
    return ReportTable(name, table.caption, header, rows, " ".join(notes), folded=folded)


def _size_cell(contrast: Contrast) -> TableCell:
    if contrast.independent:
        return TableCell(f"{len(contrast.side(0)):,} and {len(contrast.side(1)):,}")
    return TableCell(counted(contrast.difference.pairs, "pair"))


def _cells(row: _DifferenceRow, sides: Sequence[str], *, success_only: bool, paired: bool) -> list[TableCell]:
    """Each side's mean over the same pairs, their difference, the numbers of pairs and the test."""
    contrast, found, subject = row.contrast, row.contrast.difference, row.evidence.title
    if success_only:
        rates = (success_rate(contrast.side(side)) for side in (0, 1))
        means = [rate_cell(rate, subject, name) for rate, name in zip(rates, sides, strict=True)]
    else:
        means = [
            TableCell(format_value(mean, contrast.metric), evidence=row.evidence) for mean in contrast.sides
        ]
    counts = [_size_cell(contrast)]
    if paired:
        pairs = _quadrant_cells(row, sides) if success_only else [TableCell(f"{found.pairs:,}")]
        counts = [*pairs, TableCell(f"{found.families:,}")]
    return [TableCell(row.label), *means, _difference_cell(row), *counts, TableCell(p_value(found.p))]


def _quadrant_cells(row: _DifferenceRow, sides: Sequence[str]) -> Iterator[TableCell]:
    for quadrant, title in _QUADRANTS.items():
        pairs = tuple(pair for pair in row.contrast.pairs if (pair[0].success, pair[1].success) == quadrant)
        evidence = LinkedTrials(f"{row.evidence.title} · {title.format(*sides)} succeeded", pairs)
        yield TableCell(f"{len(pairs):,}", evidence=evidence if pairs else None)


def _difference_cell(row: _DifferenceRow) -> TableCell:
    found, metric = row.contrast.difference, row.contrast.metric
    interval = "not tested" if math.isnan(found.p) else NO_INTERVAL
    if math.isfinite(found.low):
        interval = f"{signed(found.low, metric)} to {signed(found.high, metric)} [{MARKS[found.method]}]"
    return TableCell(signed(found.value, metric), (interval,), row.evidence)
