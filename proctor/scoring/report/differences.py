"""Paired differences in any metric: between conditions, policies, or two metrics of an attempt."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product

from proctor.scoring.analysis import Analysis, Contrast
from proctor.scoring.report.document import (
    Block,
    Evidence,
    IntervalFigure,
    Point,
    ReportTable,
    TableCell,
    TableRow,
)
from proctor.scoring.report.rates import task_rows
from proctor.scoring.report.wording import (
    METRIC_METHOD_NOTE,
    NO_INTERVAL_NOTE,
    UNCORRECTED_NOTE,
    column_title,
    difference_cell,
    figure_of,
    listed_with,
    p_value,
)
from proctor.study.measures import Metric
from proctor.study.report_spec import ALL_TASKS, ChangesSection, PairedSection, PoliciesSection

_MOST_UNFOLDED_ROWS = 30


@dataclass(frozen=True)
class _Line:
    """A difference, with its place in a table and in the figure."""

    contrast: Contrast
    table: tuple[str, str, str]
    """Its caption, and the names of the two sides."""
    heading: str
    label: str
    panel: str
    row: str
    """Empty for a line that the figure leaves out."""
    series: int
    metrics: tuple[Metric, ...]


def matched_blocks(analysis: Analysis, section: PairedSection) -> list[Block]:
    lines, titles = [], analysis.spec.condition_titles
    comparisons = [c for c in analysis.spec.comparisons if c.id in section.comparisons]
    for comparison, metric in product(comparisons, map(analysis.spec.metric, section.metrics)):
        table = (comparison.title, titles[comparison.first], titles[comparison.second])
        tasks = task_rows(analysis, analysis.tasks_with(comparison.first)) if section.by_task else {}
        scopes = {task: f" · {title}" for task, title in tasks.items() if len(tasks) > 1} | {ALL_TASKS: ""}
        for (series, entrant), (task, suffix) in product(enumerate(analysis.entrants), scopes.items()):
            if contrast := analysis.within(entrant, comparison, task, metric):
                name, row = column_title(metric), "" if suffix else comparison.title
                label = entrant.name + suffix
                lines.append(_Line(contrast, table, name, label, name, row, series, listed_with(metric)))
    return _blocks(analysis, section.id, lines)


def policy_pairs_blocks(analysis: Analysis, section: PoliciesSection) -> list[Block]:
    lines = []
    table = (f"Policy against policy: {analysis.conditions.get(section.condition)}", "First", "Second")
    for metric, (first, second) in product(map(analysis.spec.metric, section.metrics), analysis.rivals):
        if contrast := analysis.between(first, second, section.condition, metric=metric):
            name, label = column_title(metric), f"{first.name} minus {second.name}"
            lines.append(_Line(contrast, table, name, label, name, label, -1, listed_with(metric)))
    return _blocks(analysis, section.id, lines)


def changes_blocks(analysis: Analysis, section: ChangesSection) -> list[Block]:
    lines = []
    conditions = {
        name: analysis.conditions[name] for name in section.conditions if name in analysis.conditions
    }
    for change, (condition, title) in product(section.changes, conditions.items()):
        metrics = (analysis.spec.metric(change.first), analysis.spec.metric(change.second))
        table = (change.title, column_title(metrics[0]), column_title(metrics[1]))
        for series, entrant in enumerate(analysis.entrants):
            if contrast := analysis.change(entrant, change, condition):
                lines.append(
                    _Line(contrast, table, title, entrant.name, change.title, title, series, metrics)
                )
    return _blocks(analysis, section.id, lines)


def _blocks(analysis: Analysis, name: str, lines: Sequence[_Line]) -> list[Block]:
    if not lines:
        return []
    panels, tables = defaultdict(list), defaultdict(list)
    for line in lines:
        tables[line.table].append(line)
        if line.row:
            found = line.contrast.difference
            point = Point(line.row, line.series, found.value, found.low, found.high, _evidence(line))
            panels[line.panel, line.contrast.metric].append(point)
    figure = IntervalFigure(
        name,
        "Paired differences, in each metric's unit or in percentage points, with 95% intervals.",
        [(title, points) for (title, _), points in panels.items()],
        {line.row: False for line in lines if line.row},
        [entrant.name for entrant in analysis.entrants],
        differences=True,
        metrics=[metric for _, metric in panels],
    )
    names = [f"{name}_{number + 1}" for number in range(len(tables))] if len(tables) > 1 else [name]
    return [figure, *map(_table, names, tables.values())]


def _table(name: str, lines: Sequence[_Line]) -> ReportTable:
    caption, *sides = lines[0].table
    notes = [METRIC_METHOD_NOTE, UNCORRECTED_NOTE]
    if any(math.isinf(line.contrast.difference.low) for line in lines):
        notes.append(NO_INTERVAL_NOTE)
    rows = [TableRow(list(_cells(line)), heading=line.heading) for line in lines]
    header = ["", *sides, "Difference", "Pairs", "Families", "p"]
    return ReportTable(name, caption, header, rows, " ".join(notes), folded=len(rows) > _MOST_UNFOLDED_ROWS)


def _cells(line: _Line) -> Iterable[TableCell]:
    contrast, evidence, found = line.contrast, _evidence(line), line.contrast.difference
    yield TableCell(line.label)
    yield from (TableCell(figure_of(side, contrast.metric), evidence=evidence) for side in contrast.sides)
    yield replace(difference_cell(contrast), evidence=evidence)
    yield from map(TableCell, (f"{found.pairs:,}", f"{found.families:,}", p_value(found.p)))


def _evidence(line: _Line) -> Evidence:
    return Evidence(" · ".join((line.label, line.table[0], line.heading)), line.contrast.pairs, line.metrics)
