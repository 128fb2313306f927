"""Sections of paired differences."""

from collections.abc import Sequence

from proctor.core.utils.words import counted
from proctor.scoring.analysis import Analysis, Contrast, success_rate
from proctor.scoring.policy_results import PolicyResults
from proctor.scoring.primary import PlannedTest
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
    BLANK,
    DESCRIPTIVE_NOTE,
    METHOD_NOTE,
    METRIC_METHOD_NOTE,
    difference_cell,
    listed_with,
    p_value,
    rate_cell,
)
from proctor.study.measures import SUCCESS
from proctor.study.report_spec import (
    ALL_TASKS,
    Comparison,
    PairedSection,
    PoliciesSection,
    Primary,
    ReportSpec,
)

_QUADRANTS = {
    (True, True): "Both",
    (True, False): "{0} only",
    (False, True): "{1} only",
    (False, False): "Neither",
}


def paired_blocks(analysis: Analysis, section: PairedSection) -> list[Block]:
    panels, tables = [], []
    comparisons = [c for c in analysis.spec.comparisons if c.id in section.comparisons]
    for number, comparison in enumerate(comparisons, start=1):
        name = f"{section.id}_{number}" if len(comparisons) > 1 else section.id
        points, table = _matched(analysis, comparison, name, section.by_task)
        if points:
            panels.append((comparison.title, points))
            tables.append(table)
    caption = "Paired differences in success, with 95% intervals."
    rows = dict.fromkeys(analysis.tasks.values(), False) | {analysis.totals[ALL_TASKS]: True}
    policies = [entrant.name for entrant in analysis.entrants]
    figure = IntervalFigure(section.id, caption, panels, rows, policies, differences=True)
    return [figure, *tables] if panels else []


def policies_blocks(analysis: Analysis, section: PoliciesSection) -> list[Block]:
    tasks = task_rows(analysis, analysis.tasks_with(section.condition))
    lines = [(label, section.condition, task) for task, label in tasks.items()]
    caption = f"Policy against policy on {analysis.conditions.get(section.condition)} trials"
    return policy_pairs_table(analysis, section.id, caption, lines)


def policy_pairs_table(
    analysis: Analysis, name: str, caption: str, lines: Sequence[tuple[str, str, str]]
) -> list[Block]:
    """Every pair of policies, on each line's condition and task. A line starts with its label."""
    rows, by_task = [], any(task != ALL_TASKS for *_, task in lines)
    for first, second in analysis.rivals:
        for label, condition, task in lines:
            if contrast := analysis.between(first, second, condition, task):
                heading = f"{first.name} minus {second.name}"
                cells = _cells(contrast, heading, label, first.name, second.name)
                rows.append(TableRow([TableCell(label), *cells], by_task and task == ALL_TASKS, heading))
    header = _header("First", "Second")
    folded = not name or len(analysis.rivals) > 3
    return [ReportTable(name, caption, header, rows, DESCRIPTIVE_NOTE, folded=folded)] if rows else []


def planned_blocks(analysis: Analysis, tests: Sequence[PlannedTest]) -> list[Block]:
    if not tests or analysis.spec.primary is None:
        return []
    rows, points, metric = [], [], tests[0].contrast.metric
    of_success = metric.id == SUCCESS.id
    for test in tests:
        found, label = test.contrast.difference, label_of(test)
        if isinstance(test.against, PolicyResults):
            heading, short = primary_outcome(analysis.spec, analysis.spec.primary), label
        else:
            heading, short = test.against.title, test.entrant.name
        adjusted = BLANK if test.p_adjusted is None else TableCell(p_value(test.p_adjusted))
        verdict = BLANK.text if test.p_adjusted is None else "Differ" if test.established else "Cannot tell"
        size = TableCell(str(found.pairs), (f"in {counted(found.families, 'family', 'families')}",))
        cells = [difference_cell(test.contrast, label), size, TableCell(p_value(found.p)), adjusted]
        rows.append(TableRow([TableCell(short), *cells, TableCell(verdict)], heading=heading))
        points.append(_point(test.contrast, label, -1, label))
    caption = "The planned differences, with 95% intervals that are not corrected for their number."
    header = ["", "Difference", "Pairs", "p", "Holm p", "Conclusion"]
    title = "Planned tests" if of_success else f"Planned tests of {metric.title}"
    labels = {point.row: False for point in points}
    return [
        IntervalFigure("planned_tests", caption, [("", points)], labels, [], True, listed_with(metric)),
        ReportTable("planned_tests", title, header, rows, METHOD_NOTE if of_success else METRIC_METHOD_NOTE),
    ]


def primary_outcome(spec: ReportSpec, primary: Primary) -> str:
    condition = spec.condition_titles[primary.condition]
    if primary.metric == SUCCESS.id and spec.attempts == "rollouts":
        return f"{condition} success"
    return f"{spec.metric(primary.metric).title} ({condition})"


def label_of(test: PlannedTest) -> str:
    if isinstance(test.against, PolicyResults):
        return f"{test.entrant.name} minus {test.against.name}"
    return f"{test.entrant.name}: {test.against.title}"


def _matched(
    analysis: Analysis, comparison: Comparison, name: str, by_task: bool
) -> tuple[list[Point], ReportTable]:
    sides = [analysis.spec.condition_titles[side] for side in (comparison.first, comparison.second)]
    tasks = task_rows(analysis, analysis.tasks_with(comparison.first))
    if not by_task and len(tasks) > 1:
        tasks = {ALL_TASKS: tasks[ALL_TASKS]}
    points, rows = [], []
    for series, entrant in enumerate(analysis.entrants):
        subject = f"{entrant.name} · {comparison.title}"
        for task, label in tasks.items():
            if contrast := analysis.within(entrant, comparison, task):
                points.append(_point(contrast, label, series, f"{subject} · {label}"))
                cells = _cells(contrast, subject, label, *sides)
                if len(tasks) > 1:
                    rows.append(TableRow([TableCell(label), *cells], task == ALL_TASKS, entrant.name))
                else:
                    rows.append(TableRow([TableCell(entrant.name), *cells]))
    return points, ReportTable(name, comparison.title, _header(*sides), rows, DESCRIPTIVE_NOTE)


def _point(contrast: Contrast, row: str, series: int, title: str) -> Point:
    found = contrast.difference
    evidence = Evidence(title, contrast.pairs, listed_with(contrast.metric))
    return Point(row, series, found.value, found.low, found.high, evidence)


def _header(*sides: str) -> list[str]:
    return ["", *sides, "Difference", *(name.format(*sides) for name in _QUADRANTS.values()), "Families", "p"]


def _cells(contrast: Contrast, subject: str, label: str, *sides: str) -> list[TableCell]:
    """Each side's rate over these very pairs, their difference, the 2x2 table of successes and the test."""
    cells = [
        rate_cell(success_rate((pair[side],) for pair in contrast.pairs), subject, label, name)
        for side, name in enumerate(sides)
    ]
    cells.append(difference_cell(contrast, subject, label))
    for quadrant, name in _QUADRANTS.items():
        pairs = tuple(pair for pair in contrast.pairs if (pair[0].success, pair[1].success) == quadrant)
        evidence = Evidence(f"{subject} · {label} · {name.format(*sides)} succeeded", pairs)
        cells.append(TableCell(str(len(pairs)), evidence=evidence if pairs else None))
    return [*cells, TableCell(str(contrast.difference.families)), TableCell(p_value(contrast.difference.p))]
