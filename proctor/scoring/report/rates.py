"""Sections of success rates."""

from collections.abc import Sequence

from proctor.scoring.analysis import Analysis, Rate
from proctor.scoring.report.document import Block, Cell, Evidence, IntervalFigure, Point, Row, Table
from proctor.scoring.report.wording import RATE_NOTE, rate_cell
from proctor.study.report_spec import ALL_TASKS, ConsistencySection, RatesSection

type _Line = tuple[str, str, bool, Sequence[Rate | None]]
"""A heading, a label, whether it is a total, and each policy's rate."""


def rates_blocks(analysis: Analysis, section: RatesSection) -> list[Block]:
    if section.about and analysis.conditions.keys().isdisjoint(section.about):
        return []
    lines: list[_Line] = []
    for condition in section.conditions:
        title = analysis.conditions.get(condition, "")
        if not section.by_task:
            lines.append(
                ("", title, False, [analysis.rate(e, condition, section.total) for e in analysis.entrants])
            )
            continue
        for task, label in task_rows(analysis, analysis.tasks_with(condition), section.total).items():
            rates = [analysis.rate(entrant, condition, task) for entrant in analysis.entrants]
            lines.append((title, label, task == section.total, rates))
    return _blocks(
        analysis, section.id, section.title, "Task" if section.by_task else "Condition", lines, RATE_NOTE
    )


def consistency_blocks(analysis: Analysis, section: ConsistencySection) -> list[Block]:
    tasks = [
        t for t in analysis.tasks if any(analysis.consistency(e, section.tag, t) for e in analysis.entrants)
    ]
    lines: list[_Line] = [
        (
            "",
            label,
            task == ALL_TASKS,
            [analysis.consistency(e, section.tag, task) for e in analysis.entrants],
        )
        for task, label in task_rows(analysis, tasks).items()
    ]
    note = "Consistent families over those scored in full, with a 95% Wilson interval."
    return _blocks(analysis, section.id, section.title, "Task", lines, note)


def task_rows(analysis: Analysis, tasks: Sequence[str], total: str = ALL_TASKS) -> dict[str, str]:
    """Labels by id: the tasks in the total, the total itself if it has several, then the other tasks."""
    inside = {task: analysis.tasks[task] for task in tasks if task in analysis.members(total)}
    summed = {total: analysis.totals[total]} if len(inside) > 1 else {}
    return inside | summed | {task: analysis.tasks[task] for task in tasks if task not in inside}


def _blocks(
    analysis: Analysis, name: str, caption: str, label_header: str, lines: list[_Line], note: str
) -> list[Block]:
    policies = [entrant.name for entrant in analysis.entrants]
    rows, panels = [], dict[str, list[Point]]()
    for heading, label, total, rates in lines:
        if not any(rates):
            continue
        subject = [part for part in (heading, label) if part]
        cells = [rate_cell(rate, policy, *subject) for policy, rate in zip(policies, rates, strict=True)]
        rows.append(Row([Cell(label), *cells], total, heading))
        panels.setdefault(heading, []).extend(
            Point(
                label,
                series,
                rate.value,
                *rate.bounds,
                Evidence(" · ".join([policies[series], *subject]), rate.groups),
                total,
            )
            for series, rate in enumerate(rates)
            if rate
        )
    if not rows:
        return []
    return [
        IntervalFigure(name, f"{caption}, with 95% Wilson intervals.", list(panels.items()), policies),
        Table(name, caption, [label_header, *policies], rows, note),
    ]
