"""The table mat, in the table's frame. Printed mats and stored registrations rely on these never changing."""

import math
from string import ascii_uppercase

from proctor.core.footprints import Point

CELL_M = 0.05
X_LINES_M = tuple(round(CELL_M * line, 2) for line in range(-2, 8))
Y_LINES_M = tuple(round(CELL_M * line, 2) for line in range(-7, 8))
ROWS = tuple(str(row) for row in range(1, len(X_LINES_M)))
"""Along x, from behind the robot."""
COLUMNS = tuple(ascii_uppercase[: len(Y_LINES_M) - 1])
"""Along y, from left to right for someone who faces the robot."""

BASE_M: tuple[Point, ...] = ((-0.063, -0.055), (-0.063, 0.055), (0.023, 0.055), (0.023, -0.055))
"""Roughly where an SO-101 stands."""

MARKS_M: tuple[Point, ...] = ((-0.1, -0.35), (-0.1, 0.35), (0.35, 0.15), (0.35, -0.15))
"""Clockwise from above, and clear of the objects. They form a trapezium, so only one order of clicks fits."""
MARK_RADIUS_M = 0.018
MARK_RINGS = (1.0, 0.6, 0.25)
"""The radii of a mark's black, white and black discs, as fractions."""


def cell(point: Point) -> str:
    """The mat's cell at a point, such as `F6`. For a point off the mat, its distances from the robot."""
    x_m, y_m = point
    row = math.floor(round((x_m - X_LINES_M[0]) / CELL_M, 6))
    column = math.floor(round((y_m - Y_LINES_M[0]) / CELL_M, 6))
    if 0 <= row < len(ROWS) and 0 <= column < len(COLUMNS):
        return COLUMNS[column] + ROWS[row]
    ahead, side = "ahead of" if x_m >= 0 else "behind", "left" if y_m >= 0 else "right"
    return f"{abs(x_m) * 100:.0f} cm {ahead} the robot and {abs(y_m) * 100:.0f} cm to its {side}"
