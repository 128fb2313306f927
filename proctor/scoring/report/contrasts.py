"""Sections of paired differences."""

from collections.abc import Sequence

from proctor.scoring.analysis import Analysis, Contrast, success_rate
from proctor.scoring.entrants import Entrant
from proctor.scoring.primary import PlannedTest
from proctor.scoring.report.document import Block, Cell, Evidence, IntervalFigure, Point, Row, Table
from proctor.scoring.report.rates import task_rows
from proctor.scoring.report.wording import (
    BLANK,
    DESCRIPTIVE_NOTE,
    METHOD_NOTE,
    counted,
    difference_cell,
    p_value,
    rate_cell,
)
from proctor.study.report_spec import ALL_TASKS, Comparison, PairedSection, PoliciesSection

_QUADRANTS = ((True, True), (True, False), (False, True), (False, False))


def paired_blocks(analysis: Analysis, section: PairedSection) -> list[Block]:
    panels, tables = [], []
    for comparison in analysis.spec.comparisons:
        if comparison.id in section.comparisons:
            points, table = _matched(analysis, comparison, section)
            if points:
                panels.append((comparison.title, points))
                tables.append(table)
    if not panels:
        return []
    caption = "Paired differences in success, with 95% intervals."
    policies = [entrant.name for entrant in analysis.entrants]
    return [IntervalFigure(section.id, caption, panels, policies, differences=True), *tables]


def policies_blocks(analysis: Analysis, section: PoliciesSection) -> list[Block]:
    tasks = task_rows(analysis, analysis.tasks_with(section.condition))
    lines = [(label, section.condition, task) for task, label in tasks.items()]
    caption = f"Policy against policy on {analysis.conditions.get(section.condition)} trials"
    return rivals_table(analysis, section.id, caption, lines)


def rivals_table(
    analysis: Analysis, name: str, caption: str, lines: Sequence[tuple[str, str, str]]
) -> list[Block]:
    """Every pair of policies, on each line's condition and task. A line starts with its label."""
    rows = []
    for first, second in analysis.rivals:
        for label, condition, task in lines:
            if contrast := analysis.between(first, second, condition, task):
                heading = f"{first.name} minus {second.name}"
                cells = _cells(contrast, heading, label, first.name, second.name)
                rows.append(Row([Cell(label), *cells], task == ALL_TASKS != lines[0][2], heading))
    header = _header("First", "Second")
    folded = not name or len(analysis.rivals) > 3
    return [Table(name, caption, header, rows, DESCRIPTIVE_NOTE, folded=folded)] if rows else []


def planned_blocks(analysis: Analysis, tests: Sequence[PlannedTest]) -> list[Block]:
    if not tests or analysis.spec.primary is None:
        return []
    rows, points = [], []
    for test in tests:
        found, label = test.contrast.difference, label_of(test)
        if isinstance(test.against, Entrant):
            heading, short = f"{analysis.conditions[analysis.spec.primary.condition]} success", label
        else:
            heading, short = test.against.title, test.entrant.name
        adjusted = BLANK if test.p_adjusted is None else Cell(p_value(test.p_adjusted))
        verdict = BLANK.text if test.p_adjusted is None else "Differ" if test.established else "Cannot tell"
        cells = [
            difference_cell(test.contrast, label),
            _size(test.contrast),
            Cell(p_value(found.p)),
            adjusted,
        ]
        rows.append(Row([Cell(short), *cells, Cell(verdict)], heading=heading))
        points.append(
            Point(label, -1, found.value, found.low, found.high, Evidence(label, test.contrast.pairs))
        )
    caption = "The planned differences, with 95% intervals that are not corrected for their number."
    header = ["", "Difference", "Pairs", "p", "Holm p", "Conclusion"]
    return [
        IntervalFigure("planned_tests", caption, [("", points)], [], differences=True),
        Table("planned_tests", "Planned tests", header, rows, METHOD_NOTE),
    ]


def label_of(test: PlannedTest) -> str:
    if isinstance(test.against, Entrant):
        return f"{test.entrant.name} minus {test.against.name}"
    return f"{test.entrant.name}: {test.against.title}"


def _matched(analysis: Analysis, comparison: Comparison, section: PairedSection) -> tuple[list[Point], Table]:
    first, second = (analysis.conditions.get(name, name) for name in (comparison.first, comparison.second))
    tasks = task_rows(analysis, analysis.tasks_with(comparison.first))
    if not section.by_task and len(tasks) > 1:
        tasks = {ALL_TASKS: tasks[ALL_TASKS]}
    points, rows = [], []
    for series, entrant in enumerate(analysis.entrants):
        for task, label in tasks.items():
            if contrast := analysis.within(entrant, comparison, task):
                found, subject = contrast.difference, f"{entrant.name} · {comparison.title}"
                evidence = Evidence(f"{subject} · {label}", contrast.pairs)
                points.append(
                    Point(label, series, found.value, found.low, found.high, evidence, task == ALL_TASKS)
                )
                cells = _cells(contrast, subject, label, first, second)
                if len(tasks) > 1:
                    rows.append(Row([Cell(label), *cells], task == ALL_TASKS, entrant.name))
                else:
                    rows.append(Row([Cell(entrant.name), *cells]))
    points.sort(key=lambda point: list(tasks.values()).index(point.row))
    name = (
        section.id
        if len(section.comparisons) == 1
        else f"{section.id}_{section.comparisons.index(comparison.id) + 1}"
    )
    return points, Table(name, comparison.title, _header(first, second), rows, DESCRIPTIVE_NOTE)


def _header(first: str, second: str) -> list[str]:
    return [
        "",
        first,
        second,
        "Difference",
        "Both",
        f"{first} only",
        f"{second} only",
        "Neither",
        "Families",
        "p",
    ]


def _cells(contrast: Contrast, subject: str, label: str, *sides: str) -> list[Cell]:
    """Each side's rate over these very pairs, their difference, the 2x2 table of successes and the test."""
    cells = [
        rate_cell(success_rate((pair[side],) for pair in contrast.pairs), subject, label, name)
        for side, name in enumerate(sides)
    ]
    cells.append(difference_cell(contrast, subject, label))
    for quadrant, name in zip(
        _QUADRANTS, ("both", f"{sides[0]} only", f"{sides[1]} only", "neither"), strict=True
    ):
        pairs = tuple(pair for pair in contrast.pairs if (pair[0].success, pair[1].success) == quadrant)
        evidence = Evidence(f"{subject} · {label} · {name} succeeded", pairs)
        cells.append(Cell(str(len(pairs)), evidence=evidence if pairs else None))
    return [*cells, Cell(str(contrast.difference.families)), Cell(p_value(contrast.difference.p))]


def _size(contrast: Contrast) -> Cell:
    return Cell(
        str(contrast.difference.pairs), (counted(contrast.difference.families, "family", "families"),)
    )
