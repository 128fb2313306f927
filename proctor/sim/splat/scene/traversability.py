"""Finds from the Gaussians alone where an agent can walk, and which places are badly reconstructed."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from proctor.sim.splat.gaussians import Gaussians
from proctor.sim.splat.scene.frame import SceneFrame
from proctor.sim.splat.scene.ground import CELL_M, Cells, Grid, Ground, largest_piece
from proctor.sim.splat.scene.point_cloud import Floats, PointCloud, to_point_cloud

STEP_M = 0.25
"""The most that the ground may rise from one cell to the next."""
_LAYER_M = 0.125
_THINNEST_COVER = 0.4
_SMALLEST_ISLAND_M2 = 10
_STOREY_M = 1.5

_KNEE_M, _HEAD_M = 0.3, 1.8
_LAYERS = round((_HEAD_M - _KNEE_M) / CELL_M)
_STEEPEST = np.tan(np.radians(36))
_BODY = np.ones((3, 3), bool)  # Keeps at least a cell between the middle of a body and any obstacle.
_FAINTEST_VOXEL_M2 = 0.05 * CELL_M**2
_FEWEST_GAUSSIANS = 5
_SHORTEST_RAIL_M = 1.75
_NEARBY_CELLS = round(1 / CELL_M)
_HAZE_M2 = 0.25
_BLURRED_M = 0.35
_SEE_THROUGH_COVER = 1.0


def find_floor(cloud: PointCloud) -> tuple[Floats, Floats]:
    """The height in each cell, and how many times over Gaussians cover it there, or 0 in a hole."""
    lowest_m = _lowest_surface(cloud)
    on_ground = _ground_among(lowest_m)
    if not on_ground.any():
        return np.zeros(cloud.grid.shape), np.zeros(cloud.grid.shape)
    height_m = ndimage.median_filter(_filled_from_nearest(lowest_m, on_ground), 3)
    # Measured again near that surface, which gets back the cells that have a floater under them.
    for reach_m in (STEP_M, 0.6 * STEP_M):
        above_m = cloud.above_m(height_m)
        weights = cloud.cover_m2 * (abs(above_m) < reach_m)
        cover_m2 = cloud.per_cell(weights)
        height_m = height_m + cloud.per_cell(weights * above_m) / (cover_m2 + 1e-9)
        height_m = ndimage.median_filter(height_m, 3)
    cover = ndimage.uniform_filter(cover_m2, 3) / CELL_M**2
    seen = cover > _THINNEST_COVER
    return _filled_from_nearest(height_m, seen) if seen.any() else height_m, cover * seen


def _lowest_surface(cloud: PointCloud) -> Floats:
    """The height of each cell's lowest points that are not isolated, or NaN if it has none."""
    rows, columns = cloud.grid.shape
    layers = ((cloud.heights_m - cloud.heights_m.min(initial=0)) / _LAYER_M).astype(np.intp) + 1
    depth = layers.max(initial=0) + 2
    voxels, members = np.unique(cloud.cells * depth + layers, return_inverse=True)
    cover_m2 = np.bincount(members, cloud.cover_m2)
    totals, around_m2 = np.r_[0, cover_m2.cumsum()], np.zeros(len(voxels))
    for shift in (depth * (row * columns + column) for row in (-1, 0, 1) for column in (-1, 0, 1)):
        around_m2 += totals[voxels.searchsorted(voxels + shift + 2)]
        around_m2 -= totals[voxels.searchsorted(voxels + shift - 1)]
    solid = np.flatnonzero(around_m2 - cover_m2 > 8 * CELL_M**2 * _THINNEST_COVER / 2)
    cells, firsts = np.unique(voxels[solid] // depth, return_index=True)
    lowest_m = np.full(rows * columns, np.nan)
    lowest_m[cells] = (np.bincount(members, cloud.heights_m) / np.bincount(members))[solid[firsts]]
    return lowest_m.reshape(rows, columns)


def _ground_among(lowest_m: Floats) -> Cells:
    """The widest smooth piece that is not a roof, and any others at about its level."""
    found = np.isfinite(lowest_m)
    if not found.any():
        return found
    # Gaps of a cell between Gaussians should not part one piece from the next.
    found = ndimage.binary_closing(found, np.ones((3, 3), bool)) | found
    heights_m = np.where(found, _filled_from_nearest(lowest_m, np.isfinite(lowest_m)), np.nan)
    starts, ends = _pairs_of_neighbours(found.shape)
    rises_m = heights_m.ravel()[ends] - heights_m.ravel()[starts]
    joined = abs(rises_m) <= STEP_M
    links = coo_array((np.ones(joined.sum()), (starts[joined], ends[joined])), shape=(found.size, found.size))
    count, labels = connected_components(links, directed=False)
    areas_m2 = np.bincount(labels, found.ravel()) * CELL_M**2
    cliffs = abs(rises_m) > _STOREY_M
    feet, tops = (
        np.bincount(labels[np.where(rises_m > 0, *sides)[cliffs]], minlength=count)
        for sides in ((starts, ends), (ends, starts))
    )
    main = labels == np.argmax(areas_m2 * (feet + 0.05 * tops + 1) / (feet + tops + 1))
    apart_m = abs(heights_m - _filled_from_nearest(heights_m, main.reshape(found.shape))).ravel()
    level = np.bincount(labels, apart_m < _STOREY_M) > np.bincount(labels) / 2
    ground = main | (level & (areas_m2 > _SMALLEST_ISLAND_M2))[labels]
    return np.asarray(ground.reshape(found.shape) & np.isfinite(lowest_m))


def _pairs_of_neighbours(shape: tuple[int, ...]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    cells = np.arange(np.prod(shape)).reshape(shape)
    return np.r_[cells[1:].ravel(), cells[:, 1:].ravel()], np.r_[cells[:-1].ravel(), cells[:, :-1].ravel()]


def _filled_from_nearest(heights_m: Floats, known: Cells) -> Floats:
    rows, columns = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    return np.asarray(heights_m[rows, columns])


@dataclass(frozen=True, eq=False)
class Traversability:
    """The ground's height, free cells and badly reconstructed cells, before the user's corrections."""

    grid: Grid
    height_m: Floats
    clear: Cells
    """Where an agent could stand, whether or not it could get there."""
    poor: Cells

    def ground(self, added: Cells, removed: Cells) -> Ground:
        """The final ground, with the user's corrections applied."""
        inside = np.pad(np.ones(np.subtract(self.grid.shape, 2), bool), 1)
        walkable = largest_piece((self.clear | added) & ~removed & inside)
        return Ground(self.grid, self.height_m.astype(np.float32), walkable, walkable & ~self.poor)


def find_traversability(gaussians: Gaussians, frame: SceneFrame) -> Traversability:
    cloud = to_point_cloud(gaussians, frame)
    height_m, cover = find_floor(cloud)
    above_m = cloud.above_m(height_m)
    obstacles, haze_m2 = _obstacles_and_haze(cloud, above_m)
    clear = ndimage.binary_erosion((cover > 0) & ~obstacles, _BODY) & ~_too_steep(height_m)
    # A wall hides the emptiness behind it, so a hole spoils only the places that can see into it.
    holes = ndimage.binary_opening((cover == 0) & ~obstacles, _BODY)
    by_hole = ndimage.binary_dilation(holes, iterations=_NEARBY_CELLS + 1, mask=~obstacles, border_value=1)
    hazy = _nearby(haze_m2) > _HAZE_M2
    weights = cloud.cover_m2 * (abs(above_m) < STEP_M)
    blurred = _nearby(cloud.per_cell(weights * (cloud.widths_m - _BLURRED_M))) > 0
    thin = _nearby((cover - _SEE_THROUGH_COVER) * (cover > 0)) < 0
    return Traversability(cloud.grid, height_m, clear, by_hole | hazy | blurred | thin)


def _nearby(values: Floats) -> Floats:
    side = 2 * _NEARBY_CELLS + 1
    return np.asarray(ndimage.uniform_filter(values, side) * side**2)


def _too_steep(height_m: Floats) -> Cells:
    """The cells that are too steep or at a ledge. Stairs pass, since slope is measured over about a metre."""
    slopes = ndimage.gaussian_gradient_magnitude(height_m, 1.5) / CELL_M
    ledges = np.zeros(height_m.shape, bool)
    for neighbours in ((1, 3), (3, 1)):
        ledges |= ndimage.morphological_gradient(height_m, neighbours) > 1.6 * STEP_M
    return np.asarray((slopes > _STEEPEST) | ledges)


def _obstacles_and_haze(cloud: PointCloud, above_m: Floats) -> tuple[Cells, Floats]:
    """Sorts the points at body height into obstacles and haze.

    A cluster is an obstacle if it stands on the ground, hangs from above or is as long as a rail. The rest is
    haze.
    """
    shape = (_LAYERS + 2, *cloud.grid.shape)
    layers = np.floor((above_m - _KNEE_M) / CELL_M).astype(np.intp)
    within = (layers >= 0) & (layers < shape[0])
    voxels = layers[within] * np.prod(cloud.grid.shape) + cloud.cells[within]
    cover_m2 = np.bincount(voxels, cloud.cover_m2[within], int(np.prod(shape))).reshape(shape)
    labels, count = ndimage.label(cover_m2 > _FAINTEST_VOXEL_M2, np.ones((3, 3, 3), bool))
    boxes = [[(side.start, side.stop) for side in box] for box in ndimage.find_objects(labels) if box]
    starts, stops = np.array(boxes).reshape(-1, 3, 2).T
    anchored = (starts[0] == 0) | (stops[0] == shape[0])
    long = (stops - starts)[1:].max(axis=0) * CELL_M >= _SHORTEST_RAIL_M
    members = np.bincount(labels.ravel()[voxels], cloud.shares[within], count + 1)[1:]
    solid = np.r_[False, (anchored | long) & (members >= _FEWEST_GAUSSIANS)][labels]
    return np.asarray(solid[:_LAYERS].any(axis=0)), (cover_m2 * ~solid)[:-1].sum(axis=0, dtype=np.float64)
