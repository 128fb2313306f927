"""The walkable area of a scene: motion with collisions, and shortest routes."""

import heapq
import math
from collections.abc import Callable, Sequence
from functools import cache

import numba
import numpy as np
from numpy.typing import NDArray

from proctor.core.navigation import Pose2D
from proctor.sim.splat.scene.ground import Cells, Grid
from proctor.sim.splat.walking.geometry import apart_m, length_m, moved

type Point = tuple[float, float]

_STOP_SHORT_M = 0.01
_SLIDES_DEG = [side * off_deg for off_deg in range(5, 90, 5) for side in (1, -1)]
_START = -1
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
        self._onward = cache(lambda corner: self._in_reach(*self._corners[corner].tolist()))

    def holds(self, place: Pose2D) -> bool:
        (x, y), (rows, columns) = self._point(place), self._free.shape
        return 0 <= x < columns and 0 <= y < rows and bool(self._free[int(y), int(x)])

    def is_clear(self, start: Pose2D, end: Pose2D) -> bool:
        """Whether the agent can go in a straight line from `start` to `end`."""
        return self.holds(start) and _free_share(self._free, *self._point(start), *self._point(end)) == 1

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

    def distance_m(self, start: Pose2D, goal: Pose2D) -> float:
        """The length of the shortest route."""
        return length_m(self.route(start, goal))

    def route(self, start: Pose2D, goal: Pose2D) -> tuple[Pose2D, ...]:
        """The start, each bend and the goal of the shortest route. Bends have no heading."""
        first, last = self._inside(start), self._inside(goal)
        if _free_share(self._free, *first, *last) == 1:
            return start, goal
        bends_m = self._corners[self._bends(first, last), :2] * self._cell_m + self._corner_m
        return start, *(Pose2D(x_m=x, y_m=y) for x, y in bends_m.tolist()), goal

    def rest_of(self, route: Sequence[Pose2D]) -> Callable[[Pose2D], float]:
        """A fast `distance_m` to the route's end, for places near the route.

        It goes by the best visible bend.
        """
        onward_m = [length_m(route[number:]) for number in range(len(route))]

        def rest_m(place: Pose2D) -> float:
            ways = sorted((apart_m(place, bend) + onward_m[index], index) for index, bend in enumerate(route))
            return next((metres for metres, index in ways if self.is_clear(place, route[index])), math.inf)

        return rest_m

    def _bends(self, start: Point, goal: Point) -> list[int]:
        """A* over the corners. Which corners see each other is worked out as it is needed, and kept."""
        to_goal = np.hypot(*(self._corners[:, :2] - goal).T)
        sees_goal = set(self._in_reach(*goal)[0].tolist())
        walked, came_from = np.full(len(to_goal), np.inf), np.full(len(to_goal), _START)
        queue = [(0.0, 0.0, _START)]
        while queue:
            _, so_far, corner = heapq.heappop(queue)
            if corner in sees_goal:
                bends = [corner]
                while came_from[bends[-1]] != _START:
                    bends.append(int(came_from[bends[-1]]))
                return bends[::-1]
            if corner != _START and so_far > walked[corner]:
                continue
            others, lengths = self._in_reach(*start) if corner == _START else self._onward(corner)
            shorter = so_far + lengths < walked[others]
            others, totals = others[shorter], so_far + lengths[shorter]
            walked[others], came_from[others] = totals, corner
            for entry in zip(
                (totals + to_goal[others]).tolist(), totals.tolist(), others.tolist(), strict=True
            ):
                heapq.heappush(queue, entry)
        raise ValueError("No route joins the two places.")

    def _in_reach(
        self, x: float, y: float, slant: float = 0.0
    ) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        found = _corners_in_reach(self._free, self._corners, x, y, slant)
        return found, np.hypot(*(self._corners[found, :2] - (x, y)).T)

    def _point(self, place: Pose2D) -> Point:
        return (place.x_m - self._corner_m[0]) / self._cell_m, (place.y_m - self._corner_m[1]) / self._cell_m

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


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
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


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _corners_in_reach(
    free: Cells, corners: NDArray[np.float64], x: float, y: float, slant: float
) -> NDArray[np.intp]:
    """The corners that a taut string could run to from a point, which is itself a corner if it has a slant.

    A row of `corners` is a point and its slant: 1 if the obstacle is north-east or south-west of it, else -1.
    """
    found = np.zeros(len(corners), np.bool_)
    for index, (to_x, to_y, to_slant) in enumerate(corners):
        across, up = to_x - x, to_y - y
        slack = 4 * _CORNER_GAP * (abs(across) + abs(up))
        grazes = across * up * to_slant <= slack and across * up * slant <= slack
        found[index] = grazes and _free_share(free, x, y, to_x, to_y) == 1
    return np.flatnonzero(found)
