"""The walkable area of a scene: motion with collisions, and shortest routes."""

import math
from collections.abc import Callable, Sequence

import numba
import numpy as np
from numpy.typing import NDArray

from proctor.core.navigation import Pose2D
from proctor.sim.splat.scene.ground import Cells, Grid
from proctor.sim.splat.walking.geometry import length_m, moved

type Point = tuple[float, float]

_STOP_SHORT_M = 0.01
_SLIDES_DEG = [side * off_deg for off_deg in range(5, 90, 5) for side in (1, -1)]
_START = _NO_CORNER = -1
_FIRST_DETOUR_CELLS, _DETOUR_GROWTH = 2, 3
_ROUNDING_CELLS = 1e-6
_CORNER_GAP = 1e-3
"""Routes pass this far from a corner, so that rounding never decides on which side they pass."""


class WalkableArea:
    """The walkable cells as a polygon, within which the agent's centre moves freely. Threads may share it.

    A shortest route bends only at the corners of obstacles, so it is found exactly, at any angle.
    """

    def __init__(self, grid: Grid, walkable: Cells) -> None:
        self._cell_m = grid.cell_m
        self._corner_m = grid.corner_m[0] - grid.cell_m, grid.corner_m[1] - grid.cell_m
        self._free = np.pad(walkable, 1)
        self._corners = _corners(self._free)

    def holds(self, place: Pose2D) -> bool:
        return self._holds(*self._point(place))

    def is_clear(self, start: Pose2D, end: Pose2D) -> bool:
        """Whether the agent can go in a straight line from `start` to `end`."""
        return self.is_clear_between((start.x_m, start.y_m), (end.x_m, end.y_m))

    def is_clear_between(self, start_m: Point, end_m: Point) -> bool:
        """`is_clear` for plain coordinates, in searches that cannot afford a pose for each."""
        start = self._in_cells(*start_m)
        return self._holds(*start) and _free_share(self._free, *start, *self._in_cells(*end_m)) == 1

    def advance(self, start: Pose2D, bearing_deg: float, metres: float) -> tuple[Pose2D, bool]:
        """Where a straight move ends, and whether it was blocked. The agent does not slide or turn."""
        end = moved(start, bearing_deg, metres)
        share = _free_share(self._free, *self._inside(start), *self._point(end))
        if share == 1:
            return end, False
        end = moved(start, bearing_deg, max(0, share * metres - _STOP_SHORT_M))
        return end if self.holds(end) else start, True

    def slide(self, contact: Pose2D, bearing_deg: float, metres: float) -> Pose2D:
        """Where the rest of a blocked move ends, along the nearest clear direction that leads onward."""
        for off_deg in _SLIDES_DEG:
            end = moved(contact, bearing_deg + off_deg, metres * math.cos(math.radians(off_deg)))
            if self.is_clear(contact, end):
                return end
        return contact

    def distance_m(self, start: Pose2D, goal: Pose2D, most_m: float = math.inf) -> float:
        """The length of the shortest route. Over `most_m` it may be infinity, which is quicker to find."""
        route = self._route(start, goal, most_m)
        return length_m(route) if route else math.inf

    def route(self, start: Pose2D, goal: Pose2D) -> tuple[Pose2D, ...]:
        """The start, each bend and the goal of the shortest route. Bends have no heading."""
        return self._route(start, goal, math.inf)

    def rest_of(self, route: Sequence[Pose2D]) -> Callable[[float, float], float]:
        """A fast `distance_m` to the route's end, from the x and y of a place near the route.

        It goes by the best visible bend.
        """
        bends = [(bend.x_m, bend.y_m, length_m(route[number:])) for number, bend in enumerate(route)]

        def rest_m(x_m: float, y_m: float) -> float:
            ways = sorted([(math.hypot(x_m - x, y_m - y) + onward_m, (x, y)) for x, y, onward_m in bends])
            return next(
                (metres for metres, bend in ways if self.is_clear_between((x_m, y_m), bend)), math.inf
            )

        return rest_m

    def _route(self, start: Pose2D, goal: Pose2D, most_m: float) -> tuple[Pose2D, ...]:
        """Searches under a limit on the length, and raises it until a route fits or it passes `most_m`.

        A limit leaves only the corners in an ellipse around the straight line, which are usually few.
        """
        first, last = self._inside(start), self._inside(goal)
        if _free_share(self._free, *first, *last) == 1:
            return start, goal
        numbers, lengths = np.empty((3, len(self._corners)), np.intp), np.empty((2, len(self._corners)))
        detour, most = _FIRST_DETOUR_CELLS, most_m / self._cell_m + _ROUNDING_CELLS
        while True:
            longest = min(math.dist(first, last) + detour, most)
            corner = _last_bend(self._free, self._corners, *first, *last, longest, *numbers, *lengths)
            if corner != _NO_CORNER:
                break
            if longest == most:
                return ()
            if longest > 2 * self._free.size:
                raise ValueError("No route joins the two places.")
            detour *= _DETOUR_GROWTH
        bends, came_from = [], numbers[0]
        while corner != _START:
            x, y, _ = self._corners[corner].tolist()
            west_m, south_m = self._corner_m
            bends.append(Pose2D(x_m=x * self._cell_m + west_m, y_m=y * self._cell_m + south_m))
            corner = came_from[corner]
        return start, *bends[::-1], goal

    def _holds(self, x: float, y: float) -> bool:
        rows, columns = self._free.shape
        return 0 <= x < columns and 0 <= y < rows and bool(self._free[int(y), int(x)])

    def _point(self, place: Pose2D) -> Point:
        return self._in_cells(place.x_m, place.y_m)

    def _in_cells(self, x_m: float, y_m: float) -> Point:
        return (x_m - self._corner_m[0]) / self._cell_m, (y_m - self._corner_m[1]) / self._cell_m

    def _inside(self, place: Pose2D) -> Point:
        if not self.holds(place):
            raise ValueError(f"{place} is not walkable.")
        return self._point(place)


def _corners(free: Cells) -> NDArray[np.float64]:
    """Each point where one blocked cell meets three free ones, offset into the open, and its slant."""
    around = {(1, 1): free[:-1, :-1], (-1, 1): free[:-1, 1:], (1, -1): free[1:, :-1], (-1, -1): free[1:, 1:]}
    is_corner = np.sum(list(around.values()), axis=0, dtype=np.uint8) == 3
    found = []
    for (east, north), is_free in around.items():
        rows, columns = np.nonzero(is_corner & ~is_free)
        # Unequal gaps keep a diagonal between two corners off the grid's points.
        x, y = columns + 1 + east * _CORNER_GAP, rows + 1 + north * _CORNER_GAP / math.sqrt(2)
        found.append(np.c_[x, y, np.full(len(x), east * north)])
    return np.concatenate(found)


# It keeps the GIL, since winning that back would take longer than the call.
@numba.njit(cache=True, _nrt=False)  # type: ignore[untyped-decorator]
def _free_share(free: Cells, x: float, y: float, to_x: float, to_y: float) -> float:
    """The fraction of a line that lies before its first blocked cell. The grid's border must be blocked.

    Points are a column and a row, in cells. The line crosses between cells by their sides, so it cannot slip
    between two that touch at a corner.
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


@numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)  # type: ignore[untyped-decorator]
def _grazes(across: float, up: float, slant: float) -> bool:
    """Whether a taut string could pass a corner in this direction.

    The slant is 1 if the obstacle is north-east or south-west of the corner, -1 if not, and 0 at the start.
    """
    return across * up * slant <= 4 * _CORNER_GAP * (abs(across) + abs(up))


@numba.njit(cache=True, nogil=True, _nrt=False)  # type: ignore[untyped-decorator]
def _last_bend(
    free: Cells,
    corners: NDArray[np.float64],
    x: float,
    y: float,
    goal_x: float,
    goal_y: float,
    longest: float,
    came_from: NDArray[np.intp],
    near: NDArray[np.intp],
    is_open: NDArray[np.intp],
    walked: NDArray[np.float64],
    to_goal: NDArray[np.float64],
) -> int:
    """A* over the corners, for a route no longer than `longest`. It fills `came_from`, and uses the rest."""
    count = 0
    for other in range(len(corners)):
        to_x, to_y = corners[other, 0], corners[other, 1]
        by_it = math.sqrt((to_x - x) ** 2 + (to_y - y) ** 2)
        if by_it + math.sqrt((to_x - goal_x) ** 2 + (to_y - goal_y) ** 2) <= longest + _ROUNDING_CELLS:
            near[count], is_open[other], walked[other] = other, 0, math.inf
            to_goal[other] = math.hypot(to_x - goal_x, to_y - goal_y)
            count += 1
    corner, so_far, slant = _START, 0.0, 0.0
    while True:
        best, least = _NO_CORNER, math.inf
        for index in range(count):
            other = near[index]
            to_x, to_y = corners[other, 0], corners[other, 1]
            across, up = to_x - x, to_y - y
            # The square root rules most out at a tenth of the cost. `hypot` decides between equal routes.
            at_least = so_far + math.sqrt(across * across + up * up) - _ROUNDING_CELLS
            may_help = at_least < walked[other] and at_least + to_goal[other] <= longest
            if may_help and _grazes(across, up, slant) and _grazes(across, up, corners[other, 2]):
                total = so_far + math.hypot(across, up)
                if total < walked[other] and _free_share(free, x, y, to_x, to_y) == 1:
                    walked[other], came_from[other], is_open[other] = total, corner, 1
            whole = walked[other] + to_goal[other]
            if is_open[other] and (whole < least or (whole == least and walked[other] < walked[best])):
                best, least = other, whole
        if least > longest:
            return _NO_CORNER
        corner, so_far, is_open[best] = best, walked[best], 0
        x, y, slant = corners[corner, 0], corners[corner, 1], corners[corner, 2]
        if _grazes(x - goal_x, y - goal_y, slant) and _free_share(free, goal_x, goal_y, x, y) == 1:
            return corner
