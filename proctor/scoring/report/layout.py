"""Turning tables and figures so that each policy has a row, when too many would sit side by side."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from proctor.scoring.report.document import (
    Block,
    IntervalFigure,
    ReportTable,
    ShareFigure,
    TableCell,
    TableRow,
)
from proctor.scoring.report.ranking import MOST_POLICIES_SIDE_BY_SIDE
from proctor.scoring.report.wording import BLANK, joined
from proctor.study.measures import Metric

_MOST_UNFOLDED_ROWS, _MOST_HEADER_CHARACTERS = 60, 120


def laid_out(block: Block, policies: Sequence[str], *, plain: bool) -> Block:
    """The block as it reads best with these policies. A `plain` study has one task and one condition."""
    many = len(policies) > MOST_POLICIES_SIDE_BY_SIDE
    if isinstance(block, IntervalFigure) and (many or plain or list(block.rows) == [""]):
        return _figure_by_policy(block)
    if isinstance(block, ShareFigure) and many:
        return _shares_by_policy(block)
    if not isinstance(block, ReportTable):
        return block
    if list(block.header[1:]) == list(policies) and (
        many or len("".join(policies)) > _MOST_HEADER_CHARACTERS
    ):
        block = _table_by_policy(block)
    return replace(block, folded=True) if many and len(block.rows) > _MOST_UNFOLDED_ROWS else block


def _table_by_policy(table: ReportTable) -> ReportTable:
    labels = list(dict.fromkeys(row.cells[0] for row in table.rows))
    if len(labels) > max(len(table.header), MOST_POLICIES_SIDE_BY_SIDE):  # It would only get wider.
        return table
    groups: dict[str, dict[TableCell, Sequence[TableCell]]] = defaultdict(dict)
    for row in table.rows:
        groups[row.heading][row.cells[0]] = row.cells
    rows = [
        TableRow(
            [TableCell(policy), *(cells[label][column] if label in cells else BLANK for label in labels)],
            heading=heading,
        )
        for heading, cells in groups.items()
        for column, policy in enumerate(table.header[1:], start=1)
    ]
    meanings = (f"{label.text}: {' '.join(label.details)}" for label in labels if label.details)
    header, note = ["Policy", *(label.text for label in labels)], " ".join([table.note, *meanings]).strip()
    return replace(table, header=header, rows=rows, note=note)


def _shares_by_policy(figure: ShareFigure) -> ShareFigure:
    """One bar for each policy's total, if the figure has totals or a single row for each policy."""
    rows = [row for row in figure.table.rows if row.total] or figure.table.rows
    if len({row.heading for row in rows} - {""}) < len(rows):
        return figure
    bars = [TableRow([TableCell(row.heading), *row.cells[1:]]) for row in rows]
    return replace(figure, table=replace(figure.table, rows=bars))


def _figure_by_policy(figure: IntervalFigure) -> IntervalFigure:
    """A panel for each of the figure's rows or, where a panel has a total, for the total alone."""
    if any(point.series < 0 for _, points in figure.panels for point in points):
        return figure
    panels = []
    metrics: list[Metric] = []
    for number, (title, points) in enumerate(figure.panels):
        rows = [row for row in figure.rows if any(point.row == row for point in points)]
        for row in [row for row in rows if figure.rows[row]] or rows:
            turned = [replace(p, row=figure.policies[p.series], series=-1) for p in points if p.row == row]
            panels.append((joined(title, row), turned))
            metrics += figure.metrics[number : number + 1]
    return replace(figure, panels=panels, rows=dict.fromkeys(figure.policies, False), metrics=metrics)
