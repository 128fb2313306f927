"""Which combinations of concept and argument a policy was shown in training."""

from typing import Literal

from proctor.core.values import Frozen


class Cell(Frozen):
    id: str
    """Trials of this cell carry it, within the matrix's task, as their `cell` tag."""
    row: str
    column: str
    status: Literal["observed", "withheld", "not_applicable", "absent"]
    row_title: str = ""
    """For a reader, where `row` is a code."""


class Matrix(Frozen):
    task: str
    cells: tuple[Cell, ...]
    """Row by row, in the order to draw them."""
