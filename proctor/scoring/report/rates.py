"""Sections of success rates: by condition, by task, by family, and by cell of a concept matrix."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from proctor.scoring.analysis import Analysis, Group, Rate, success_rate
from proctor.scoring.policy_results import PolicyResults
from proctor.scoring.report.document import (
    Block,
    IntervalFigure,
    LinkedTrials,
    MatrixFigure,
    Point,
    ReportTable,
    TableCell,
    TableRow,
)
from proctor.scoring.report.wording import RATE_NOTE, rate_cell, with_task_count
from proctor.study.matrix import Matrix
from proctor.study.measures import SUCCESS
from proctor.study.report_spec import ALL_TASKS, ConsistencySection, MatricesSection, RatesSection

type _Rates = Mapping[tuple[str, str], Sequence[Rate | None]]
"""Each policy's rate, by a row's heading and label."""


_NO_TRIALS = {"not_applicable": "n/a", "absent": "absent"}


def rates_blocks(analysis: Analysis, section: RatesSection) -> list[Block]:
    if section.about and analysis.conditions.keys().isdisjoint(section.about):
        return []
    titles = {name: analysis.conditions[name] for name in section.conditions if name in analysis.conditions}
    if not section.by_task:
        titles = {name: title or analysis.spec.metric(SUCCESS.id).title for name, title in titles.items()}
        rates = {
            ("", title): [analysis.rate(p, name, section.total) for p in analysis.policies]
            for name, title in titles.items()
        }
        header = "Condition" if analysis.names_conditions else ""
        return _blocks(analysis, section, rates, dict.fromkeys(titles.values(), False), header, RATE_NOTE)
    rates = {
        (title, label): [analysis.rate(policy, name, task) for policy in analysis.policies]
        for name, title in titles.items()
        for task, label in task_rows(analysis, analysis.tasks_with(name), section.total).items()
    }
    tasks = task_rows(analysis, analysis.tasks_with(*titles), section.total)
    labels = {label: task == section.total for task, label in tasks.items()}
    return _blocks(analysis, section, rates, labels, "Task", RATE_NOTE)


def consistency_blocks(analysis: Analysis, section: ConsistencySection) -> list[Block]:
    found = {
        task: [analysis.consistency(policy, section.tag, task) for policy in analysis.policies]
        for task in (*analysis.tasks, ALL_TASKS)
    }
    tasks = task_rows(analysis, [task for task in analysis.tasks if any(found[task])])
    rates = {("", label): found[task] for task, label in tasks.items()}
    labels = {label: task == ALL_TASKS for task, label in tasks.items()}
    note = "Consistent families over those scored in full, with a 95% Wilson interval."
    return _blocks(analysis, section, rates, labels, "Task", note)


def task_rows(analysis: Analysis, tasks: Sequence[str], total: str = ALL_TASKS) -> dict[str, str]:
    """Labels by id: the tasks in the total, the total itself if it has several, then the other tasks."""
    inside = {task: analysis.tasks[task] for task in tasks if task in analysis.members(total)}
    summed = {total: analysis.totals[total]} if len(inside) > 1 else {}
    return inside | summed | {task: analysis.tasks[task] for task in tasks if task not in inside}


def matrices_blocks(analysis: Analysis, section: MatricesSection) -> list[Block]:
    # Studies planned with different objects have different matrices for the same task.
    panels: dict[Matrix, list[ReportTable]] = defaultdict(list)
    for policy in analysis.policies:
        for matrix in policy.source.snapshot.manifest.report.matrices:
            if panel := _matrix_panel(analysis, policy, matrix, section):
                panels[matrix].append(panel)
    ordered = sorted(panels, key=lambda matrix: list(analysis.tasks).index(matrix.task))
    stems = [re.sub(r"[^a-z0-9]+", "_", f"{section.id}_{matrix.task.lower()}")[:100] for matrix in ordered]
    return [
        MatrixFigure(
            stem if stems.count(stem) == 1 else f"{stem}_{number}",
            analysis.tasks[matrix.task],
            panels[matrix],
        )
        for number, (stem, matrix) in enumerate(zip(stems, ordered, strict=True), start=1)
    ]


def _blocks(
    analysis: Analysis,
    section: RatesSection | ConsistencySection,
    rates: _Rates,
    totals: Mapping[str, bool],
    label_header: str,
    note: str,
) -> list[Block]:
    policies = [policy.name for policy in analysis.policies]
    rows, panels = [], defaultdict(list)
    for (heading, label), found in rates.items():
        subject = [part for part in (heading, label) if part]
        cells = [
            rate_cell(rate, policy_name, *subject) for policy_name, rate in zip(policies, found, strict=True)
        ]
        if isinstance(section, RatesSection) and not section.by_task:
            cells = [with_task_count(cell, len(analysis.members(section.total))) for cell in cells]
        if any(found):
            rows.append(TableRow([TableCell(label), *cells], totals[label], heading))
        for series, (rate, cell) in enumerate(zip(found, cells, strict=True)):
            if rate and cell.evidence:
                panels[heading].append(Point(label, series, rate.value, *rate.bounds, cell.evidence))
    caption = f"{section.title}, with 95% Wilson intervals."
    if any(rate and rate.sequential for found in rates.values() for rate in found):
        caption, note = (text.replace(" Wilson", "") for text in (caption, note))
    figure = IntervalFigure(section.id, caption, list(panels.items()), totals, policies)
    return (
        [figure, ReportTable(section.id, section.title, [label_header, *policies], rows, note)]
        if rows
        else []
    )


def _matrix_panel(
    analysis: Analysis, policy: PolicyResults, matrix: Matrix, section: MatricesSection
) -> ReportTable | None:
    by_cell: dict[str, list[Group]] = defaultdict(list)
    for condition in section.conditions:
        for outcome in analysis.outcomes(policy, condition, matrix.task):
            by_cell[outcome.trial.tags.get("cell", "")].append((outcome,))
    if not any(cell.id in by_cell for cell in matrix.cells):
        return None
    titles = {cell.row: cell.row_title or cell.row for cell in matrix.cells}
    drawn = {}
    for cell in matrix.cells:
        if rate := success_rate(by_cell[cell.id]):
            subject = f"{policy.name} · {titles[cell.row]} · {cell.column} ({cell.status})"
            evidence = LinkedTrials(subject, rate.groups)
            drawn[cell.row, cell.column] = TableCell(
                f"{rate.k}/{rate.n}", (), evidence, rate.value, cell.status
            )
        else:
            drawn[cell.row, cell.column] = TableCell(
                _NO_TRIALS.get(cell.status, "\N{EN DASH}"), status=cell.status
            )
    columns = list(dict.fromkeys(cell.column for cell in matrix.cells))
    rows = [
        TableRow([TableCell(title), *(drawn.get((row, column), TableCell()) for column in columns)])
        for row, title in titles.items()
    ]
    return ReportTable("", policy.name, ["", *columns], rows)
