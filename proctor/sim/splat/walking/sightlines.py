"""Straight lines over a grid of free cells, compiled. Points are a column and a row, in cells."""

import math

import numba
import numpy as np
from numpy.typing import NDArray

from proctor.sim.splat.scene.ground import Cells

CORNER_GAP = 1e-3
"""Routes pass this far from a corner, so that rounding never decides on which side they pass."""


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def free_share(free: Cells, x: float, y: float, to_x: float, to_y: float) -> float:
    """How much of the line lies before its first blocked cell. The grid's border must be blocked.

    It moves between cells by their sides, so it cannot slip between two that touch at a corner.
    """
    column, row = math.floor(x), math.floor(y)
    columns_left, rows_left = abs(math.floor(to_x) - column), abs(math.floor(to_y) - row)
    east, north = to_x > x, to_y > y
    while columns_left or rows_left:
        at_column = (column + east - x) / (to_x - x) if columns_left else math.inf
        at_row = (row + north - y) / (to_y - y) if rows_left else math.inf
        if at_column < at_row:
            column, columns_left = column + 2 * east - 1, columns_left - 1
        else:
            row, rows_left = row + 2 * north - 1, rows_left - 1
        if not free[row, column]:
            return min(at_column, at_row, 1 - 1e-12)
    return 1.0


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def corners_in_reach(
    free: Cells, corners: NDArray[np.float64], x: float, y: float, slant: float
) -> NDArray[np.intp]:
    """The corners that a taut string could run to from a point, which is itself a corner if it has a slant.

    A row of `corners` is a point and its slant: 1 if the obstacle is north-east or south-west of it, else -1.
    """
    found = np.zeros(len(corners), np.bool_)
    for index, (to_x, to_y, to_slant) in enumerate(corners):
        across, up = to_x - x, to_y - y
        slack = 4 * CORNER_GAP * (abs(across) + abs(up))
        grazes = across * up * to_slant <= slack and across * up * slant <= slack
        found[index] = grazes and free_share(free, x, y, to_x, to_y) == 1
    return np.flatnonzero(found)
