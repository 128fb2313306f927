"""The ground of a prepared scene, as a grid in the world's coordinates."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from proctor.sim.splat.scene.frame import SceneFrame

type Cells = NDArray[np.bool_]

CELL_M = 0.25


@dataclass(frozen=True)
class Grid:
    """A regular grid of square cells on the map. Rows run along y, and columns along x."""

    corner_m: tuple[float, float]
    shape: tuple[int, int]
    cell_m: float = CELL_M

    @classmethod
    def over(cls, frame: SceneFrame) -> Self:
        low, high = frame.box_m[:, :2]
        columns, rows = np.ceil((high - low) / CELL_M).astype(int).tolist()
        return cls((float(low[0]), float(low[1])), (rows, columns))

    def centres_m(self) -> NDArray[np.float64]:
        """The centre of each cell: rows x columns x 2."""
        return np.asarray((np.indices(self.shape[::-1]).T + 0.5) * self.cell_m + self.corner_m)

    def cells(self, places_m: ArrayLike) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The row and column of each of ... x 2 places. One outside the grid gets the nearest cell."""
        places = np.asarray(places_m)
        # An axis at a time, since numpy is slow to broadcast along a last axis of two.
        column, row = (
            np.minimum(np.maximum((places[..., axis] - np.float64(corner_m)) / self.cell_m, 0), count - 1)
            for axis, (corner_m, count) in enumerate(zip(self.corner_m, self.shape[::-1], strict=True))
        )
        return row.astype(np.intp), column.astype(np.intp)


@dataclass(frozen=True, eq=False)
class Ground:
    """A scene's height map, and which of its cells are walkable."""

    grid: Grid
    height_m: NDArray[np.float32]
    """A cell where no ground was seen has the height of the nearest cell where it was."""
    walkable: Cells
    """Where the agent's centre can be. It is one 4-connected region, and never touches the grid's edge."""
    trusted: Cells
    """Walkable and well reconstructed. Other walkable cells may be crossed, but hold no start or goal."""


def largest_piece(cells: Cells) -> Cells:
    labels, _ = ndimage.label(cells)
    return np.asarray(cells & (labels == np.bincount(labels[cells], minlength=1).argmax()))
