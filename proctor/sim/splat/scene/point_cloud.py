"""A scene's Gaussians as a point cloud, with no point larger than a cell of the ground's grid."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from proctor.core.seeds import stream
from proctor.sim.splat.gaussians import Gaussians
from proctor.sim.splat.scene.frame import SceneFrame
from proctor.sim.splat.scene.ground import CELL_M, Grid

type Floats = NDArray[np.float64]

_FAINTEST = 0.02
_WIDEST_POINT_M = 0.7 * CELL_M
# Anything wider is sky or a smear, and tells nothing of where a surface is.
_WIDEST_M = 2.5
_MOST_POINTS = 30_000_000


@dataclass(frozen=True, eq=False)
class PointCloud:
    """Points sampled from a scene's Gaussians, each assigned to a cell of the ground's grid."""

    grid: Grid
    cells: NDArray[np.intp]
    """Indices into the flattened grid."""
    places_m: NDArray[np.float32]
    heights_m: Floats
    cover_m2: Floats
    """Each point's area times its opacity."""
    shares: Floats
    """The fraction of one Gaussian that each point stands for."""
    widths_m: Floats
    """The middle one of the three standard deviations of each point's Gaussian."""
    rows: NDArray[np.intp]
    """The Gaussian that each point comes from."""

    def per_cell(self, weights: Floats) -> Floats:
        rows, columns = self.grid.shape
        return np.bincount(self.cells, weights, rows * columns).astype(np.float64).reshape(rows, columns)

    def subset(self, chosen: NDArray[np.bool_]) -> Self:
        return replace(self, **{name: array[chosen] for name, array in vars(self).items() if name != "grid"})

    def above_m(self, surface_m: Floats) -> Floats:
        return self.heights_m - surface_m.ravel()[self.cells]


def to_point_cloud(gaussians: Gaussians, frame: SceneFrame) -> PointCloud:
    """Samples the Gaussians. A large one gives many points, since it may be several square metres of road."""
    centres_m, sigmas_m = frame.to_world(gaussians.means), gaussians.scales * frame.metres_per_unit
    _, widths_m, lengths_m = np.sort(sigmas_m, axis=1).astype(np.float64).T
    counts = np.ceil(8 * lengths_m * np.maximum(widths_m, CELL_M / 3) / CELL_M**2)
    counts[lengths_m <= _WIDEST_POINT_M] = 1
    counts[(lengths_m > _WIDEST_M) | (gaussians.opacities < _FAINTEST) | ~is_inside(centres_m, frame)] = 0
    counts = np.ceil(counts * min(1, _MOST_POINTS / max(1, counts.sum())))
    rows = np.arange(len(counts)).repeat(counts.astype(np.intp))
    points_m, broken = centres_m[rows], counts[rows] > 1
    if broken.any():
        offsets_m = stream("matter").uniform(-1.5, 1.5, (broken.sum(), 3)) * sigmas_m[rows[broken]]
        turns = Rotation.from_quat(gaussians.quats[rows[broken]], scalar_first=True)
        points_m[broken] += turns.apply(offsets_m) @ frame.axes.T
    inside = is_inside(points_m, frame)
    rows, points_m, grid = rows[inside], points_m[inside], Grid.over(frame)
    cover_m2 = (2 * np.pi * widths_m * lengths_m * gaussians.opacities)[rows] / counts[rows]
    cells = np.ravel_multi_index(grid.cells(points_m[:, :2]), grid.shape)
    places_m, heights_m = points_m[:, :2].astype(np.float32), points_m[:, 2].copy()
    return PointCloud(grid, cells, places_m, heights_m, cover_m2, 1 / counts[rows], widths_m[rows], rows)


def is_inside(points_m: Floats, frame: SceneFrame) -> NDArray[np.bool_]:
    low_m, high_m = frame.box_m
    return np.asarray(((points_m > low_m) & (points_m < high_m)).all(axis=1))
