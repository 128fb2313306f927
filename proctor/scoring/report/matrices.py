"""The section of concept matrices, with success in each cell."""

import re
from collections import defaultdict

from proctor.scoring.analysis import Analysis, Group, success_rate
from proctor.scoring.policy_results import PolicyResults
from proctor.scoring.report.document import Block, Evidence, MatrixFigure, ReportTable, TableCell, TableRow
from proctor.study.matrix import Matrix
from proctor.study.report_spec import MatricesSection

_NO_TRIALS = {"not_applicable": "n/a", "absent": "absent"}


def matrices_blocks(analysis: Analysis, section: MatricesSection) -> list[Block]:
    # Studies planned with different objects have different matrices for the same task.
    panels: dict[Matrix, list[ReportTable]] = defaultdict(list)
    for entrant in analysis.entrants:
        for matrix in entrant.source.snapshot.manifest.report.matrices:
            if panel := _panel(analysis, entrant, matrix, section):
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


def _panel(
    analysis: Analysis, entrant: PolicyResults, matrix: Matrix, section: MatricesSection
) -> ReportTable | None:
    by_cell: dict[str, list[Group]] = defaultdict(list)
    for condition in section.conditions:
        for outcome in analysis.outcomes(entrant, condition, matrix.task):
            by_cell[outcome.trial.tags.get("cell", "")].append((outcome,))
    if not any(cell.id in by_cell for cell in matrix.cells):
        return None
    titles = {cell.row: cell.row_title or cell.row for cell in matrix.cells}
    drawn = {}
    for cell in matrix.cells:
        if rate := success_rate(by_cell[cell.id]):
            subject = f"{entrant.name} · {titles[cell.row]} · {cell.column} ({cell.status})"
            evidence = Evidence(subject, rate.groups)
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
    return ReportTable("", entrant.name, ["", *columns], rows)
