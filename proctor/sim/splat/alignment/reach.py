"""Where pose optimisation may end."""

import numpy as np
from scipy import ndimage

from proctor.sim.splat.alignment.surroundings import Floats, Pose
from proctor.sim.splat.scene.ground import Ground


class Reach:
    """Within a turn of the start's heading, on ground that one can walk to without leaving a circle."""

    def __init__(self, ground: Ground, start: Pose, radius_m: float, turn_rad: float) -> None:
        grid = ground.grid
        (low, high), (left, right) = grid.cells(start[:2] + radius_m * np.array([[-1], [1]]))
        rows, columns = np.mgrid[low : high + 1, left : right + 1]
        centres_m = (np.dstack([columns, rows]) + 0.5) * grid.cell_m + grid.corner_m
        self._half_cell_m = 0.499 * grid.cell_m
        gaps_m = (abs(centres_m - start[:2]) - self._half_cell_m).clip(0)
        row, column = grid.cells(start[:2])
        own = (rows == row) & (columns == column)
        circle = np.linalg.norm(gaps_m, axis=2) <= radius_m
        pieces, _ = ndimage.label(ground.walkable[rows, columns] & circle | own)
        joined = pieces == pieces[own]
        self._centres_m: Floats = centres_m[joined]
        self.places_m: Floats = centres_m[joined & ((rows - row + columns - column) % 2 == 0)]
        """Every other cell, as on a chessboard."""
        self.start, self._radius_m, self.turn_rad = start, radius_m, turn_rad

    def admit(self, pose: Pose) -> Pose | None:
        """A goal may be at the ground's very edge, so a pose that is just over it is moved back."""
        low_m, high_m = self._centres_m - self._half_cell_m, self._centres_m + self._half_cell_m
        nearest_m = pose[:2].clip(low_m, high_m)
        gaps_m = np.linalg.norm(nearest_m - pose[:2], axis=1)
        place_m = nearest_m[gaps_m.argmin()]
        turn_rad = (pose[2] - self.start[2] + np.pi) % (2 * np.pi) - np.pi
        too_far = np.linalg.norm(place_m - self.start[:2]) > self._radius_m
        if too_far or abs(turn_rad) > self.turn_rad or gaps_m.min() > self._half_cell_m:
            return None
        return np.array([*place_m, pose[2]])
