"""Sections of success rates."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from proctor.scoring.analysis import Analysis, Rate
from proctor.scoring.report.document import Block, IntervalFigure, Point, ReportTable, TableCell, TableRow
from proctor.scoring.report.wording import RATE_NOTE, rate_cell
from proctor.study.report_spec import ALL_TASKS, ConsistencySection, RatesSection

type _Rates = Mapping[tuple[str, str], Sequence[Rate | None]]
"""Each policy's rate, by a row's heading and label."""


def rates_blocks(analysis: Analysis, section: RatesSection) -> list[Block]:
    if section.about and analysis.conditions.keys().isdisjoint(section.about):
        return []
    titles = {name: analysis.conditions[name] for name in section.conditions if name in analysis.conditions}
    if not section.by_task:
        rates = {
            ("", title): [analysis.rate(e, name, section.total) for e in analysis.entrants]
            for name, title in titles.items()
        }
        return _blocks(
            analysis, section, rates, dict.fromkeys(titles.values(), False), "Condition", RATE_NOTE
        )
    rates = {
        (title, label): [analysis.rate(entrant, name, task) for entrant in analysis.entrants]
        for name, title in titles.items()
        for task, label in task_rows(analysis, analysis.tasks_with(name), section.total).items()
    }
    tasks = task_rows(analysis, analysis.tasks_with(*titles), section.total)
    labels = {label: task == section.total for task, label in tasks.items()}
    return _blocks(analysis, section, rates, labels, "Task", RATE_NOTE)


def consistency_blocks(analysis: Analysis, section: ConsistencySection) -> list[Block]:
    found = {
        task: [analysis.consistency(entrant, section.tag, task) for entrant in analysis.entrants]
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


def _blocks(
    analysis: Analysis,
    section: RatesSection | ConsistencySection,
    rates: _Rates,
    totals: Mapping[str, bool],
    label_header: str,
    note: str,
) -> list[Block]:
    policies = [entrant.name for entrant in analysis.entrants]
    rows, panels = [], defaultdict(list)
    for (heading, label), found in rates.items():
        subject = [part for part in (heading, label) if part]
        cells = [rate_cell(rate, policy, *subject) for policy, rate in zip(policies, found, strict=True)]
        if any(found):
            rows.append(TableRow([TableCell(label), *cells], totals[label], heading))
        for series, (rate, cell) in enumerate(zip(found, cells, strict=True)):
            if rate and cell.evidence:
                panels[heading].append(Point(label, series, rate.value, *rate.bounds, cell.evidence))
    caption = f"{section.title}, with 95% Wilson intervals."
    figure = IntervalFigure(section.id, caption, list(panels.items()), totals, policies)
    return (
        [figure, ReportTable(section.id, section.title, [label_header, *policies], rows, note)]
        if rows
        else []
    )
