"""Which combinations of concept and argument a policy was shown in training."""

from typing import Literal

from proctor.core.values import Frozen


class Cell(Frozen):
    """One combination of concept and argument, and whether training showed it."""

    id: str
    """The `cell` tag of this cell's trials, within the matrix's task."""
    row: str
    column: str
    status: Literal["observed", "withheld", "not_applicable", "absent"]
    row_title: str = ""
    """The name to print, if `row` is a code."""


class Matrix(Frozen):
    """A task's concept matrix: a grid of cells."""

    task: str
    cells: tuple[Cell, ...]
    """Row by row, in the order to draw them."""
