"""Finds the height of the ground in each cell of a scene's grid.

In a generated scene the ground is the lowest surface. In a trained one it is not: training leaves large,
faint Gaussians under a road and over it. There, the ground is the lowest sheet of many thin Gaussians.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from proctor.sim.splat.gaussians import Gaussians
from proctor.sim.splat.scene.frame import SceneFrame
from proctor.sim.splat.scene.ground import CELL_M, Cells, Grid
from proctor.sim.splat.scene.point_cloud import Floats, PointCloud, is_inside

STEP_M = 0.25
"""The most that the ground may rise from one cell to the next."""
_LAYER_M = 0.125
_THINNEST_COVER = 0.4
_SMALLEST_ISLAND_M2 = 10
_STOREY_M = 1.5

_THIN_M = 0.02
_FEWEST_IN_SHEET = 4
_LEAST_SHARE_OF_DENSEST = 0.3
_COARSE_CELLS = 3
_WIDEST_FURNITURE_M = 2.75
_FIT_REACHES_M = (0.3, 0.2, 0.12)
_FIT_WINDOWS_CELLS = (15, 7, 3, 1)


def find_captured_floor(gaussians: Gaussians, frame: SceneFrame, cloud: PointCloud) -> tuple[Floats, Floats]:
    """The height in each cell, and how many times over Gaussians cover it there, or 0 in a hole."""
    grid, (points_m, weights) = cloud.grid, _weighted_centres(gaussians, frame)
    # Asphalt and other plain ground has few Gaussians, so it shows as a sheet only over a wider area.
    rows, columns = (-(-side // _COARSE_CELLS) for side in grid.shape)
    coarse = Grid(grid.corner_m, (rows, columns), _COARSE_CELLS * CELL_M)
    fine_m = _lowest_sheet(grid, points_m, weights)
    coarse_m = _lowest_sheet(coarse, points_m, weights)[coarse.cells(grid.centres_m())]
    lowest_m = np.where(np.isnan(fine_m) | (coarse_m < fine_m - _STOREY_M), coarse_m, fine_m)
    on_ground = _without_furniture(lowest_m, _ground_among(lowest_m))
    if not on_ground.any():
        return np.zeros(grid.shape), np.zeros(grid.shape)
    height_m = ndimage.median_filter(_filled_from_nearest(lowest_m, on_ground), 3)
    height_m, support = _fitted(height_m, grid, points_m, weights)
    # The Gaussians under a sheet help to make it opaque.
    above_m = cloud.above_m(height_m)
    cover_m2 = cloud.per_cell(cloud.cover_m2 * ((above_m < 0.6 * STEP_M) & (above_m > -_STOREY_M)))
    cover = ndimage.uniform_filter(cover_m2, 3) / CELL_M**2
    seen = (cover > _THINNEST_COVER) & (window_sums(support, 3 * _COARSE_CELLS) > 1)
    return _filled_from_nearest(height_m, seen) if seen.any() else height_m, cover * seen


def window_sums(values: Floats, side: int) -> Floats:
    """The sum over the square of `side` cells around each cell."""
    return np.asarray(ndimage.uniform_filter(values, side) * side**2)


def _weighted_centres(gaussians: Gaussians, frame: SceneFrame) -> tuple[Floats, Floats]:
    """Each Gaussian's centre, and how surely it marks a surface: 1 if it is opaque and vertically thin."""
    centres_m = frame.to_world(gaussians.means)
    rows = np.flatnonzero(is_inside(centres_m, frame))
    up, quats = np.array(frame.up, np.float32), gaussians.quats[rows]
    twice = 2 * np.cross(up, quats[:, 1:])
    own_up = up + quats[:, :1] * twice + np.cross(twice, quats[:, 1:])
    depths_m = np.linalg.norm(own_up * gaussians.scales[rows], axis=1) * frame.metres_per_unit
    thin_m = max(_THIN_M, np.median(depths_m)) if len(rows) else _THIN_M
    return centres_m[rows], gaussians.opacities[rows] * (thin_m / depths_m.clip(thin_m)).astype(
        np.float64
    ) ** 2


def _lowest_sheet(grid: Grid, points_m: Floats, weights: Floats) -> Floats:
    """The height of each cell's lowest layer that is dense, and not far less so than one just over it.

    It is NaN in a cell that has none.
    """
    storey = round(_STOREY_M / _LAYER_M)
    heights_m, cells = points_m[:, 2], np.ravel_multi_index(grid.cells(points_m[:, :2]), grid.shape)
    voxels, members, depth = _voxels(cells, heights_m, storey + 2)
    totals, moments = (
        np.r_[0, np.bincount(members, each).cumsum()] for each in (weights, weights * heights_m)
    )
    around = np.zeros(len(voxels))
    for starts, stops in _neighbouring_runs(voxels, depth, grid):
        around += totals[stops] - totals[starts]
    densest = around.copy()
    for rise in range(1, storey + 1):
        over = around[rise:] * (voxels[rise:] - voxels[:-rise] <= storey)
        densest[:-rise] = np.maximum(densest[:-rise], over)
    is_dense = (around > _FEWEST_IN_SHEET) & (around > _LEAST_SHARE_OF_DENSEST * densest)
    dense = np.flatnonzero(is_dense & (np.diff(totals) > 1e-3))
    found, firsts = np.unique(voxels[dense] // depth, return_index=True)
    starts, stops = dense[firsts], voxels.searchsorted(voxels[dense[firsts]] + 3)
    lowest_m = np.full(grid.shape, np.nan)
    lowest_m.ravel()[found] = (moments[stops] - moments[starts]) / (totals[stops] - totals[starts])
    return lowest_m


def _without_furniture(lowest_m: Floats, on_ground: Cells) -> Cells:
    """The ground without small raised tops, such as a bed that a bench beside it joins to the floor."""
    side = round(_WIDEST_FURNITURE_M / CELL_M)
    around_m = ndimage.minimum_filter(np.where(on_ground, lowest_m, np.inf), side)
    around_m = ndimage.maximum_filter(np.where(on_ground, around_m, -np.inf), side)
    raised = on_ground & (lowest_m > around_m + STEP_M)
    labels, _ = ndimage.label(raised)
    small = np.bincount(labels.ravel()) * CELL_M**2 < _SMALLEST_ISLAND_M2
    return np.asarray(on_ground & ~(raised & small[labels]))


def _fitted(height_m: Floats, grid: Grid, points_m: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The surface moved onto the centres near it, and their weight in each cell.

    Wide windows come first, and a narrower one overrules them as far as it has weight of its own.
    """
    cells = np.ravel_multi_index(grid.cells(points_m[:, :2]), grid.shape)
    near = abs(points_m[:, 2] - height_m.ravel()[cells]) < 2 * _FIT_REACHES_M[0]
    cells, heights_m, weights = cells[near], points_m[near, 2], weights[near]
    for reach_m in _FIT_REACHES_M:
        within = weights * (abs(heights_m - height_m.ravel()[cells]) < reach_m)
        support, moments = (
            np.bincount(cells, each, height_m.size).astype(np.float64).reshape(grid.shape)
            for each in (within, within * heights_m)
        )
        height_m = np.where(support < 1, ndimage.median_filter(height_m, 5), height_m)
        for side in _FIT_WINDOWS_CELLS:
            errors = window_sums(moments - support * height_m, side)
            height_m = height_m + errors / (window_sums(support, side) + 2)
        height_m = ndimage.median_filter(height_m, 3)
    return height_m, support


def _voxels(
    cells: NDArray[np.intp], heights_m: Floats, spare_layers: int
) -> tuple[NDArray[np.intp], NDArray[np.intp], int]:
    """The sorted numbers of the occupied voxels, each point's index among them, and the layers in a cell."""
    layers = ((heights_m - heights_m.min(initial=0)) / _LAYER_M).astype(np.intp) + 1
    depth = int(layers.max(initial=0)) + spare_layers
    voxels, members = np.unique(cells * depth + layers, return_inverse=True)
    return voxels, members, depth


def _neighbouring_runs(
    voxels: NDArray[np.intp], depth: int, grid: Grid
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """For each of the nine cells around a voxel, the range of voxels there that are within a layer of it."""
    for shift in (depth * (row * grid.shape[1] + column) for row in (-1, 0, 1) for column in (-1, 0, 1)):
        yield voxels.searchsorted(voxels + shift - 1), voxels.searchsorted(voxels + shift + 2)


def find_lowest_floor(cloud: PointCloud) -> tuple[Floats, Floats]:
    """As `find_captured_floor`, for a scene with nothing under its ground."""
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
    voxels, members, depth = _voxels(cloud.cells, cloud.heights_m, 2)
    cover_m2 = np.bincount(members, cloud.cover_m2)
    totals, around_m2 = np.r_[0, cover_m2.cumsum()], np.zeros(len(voxels))
    for starts, stops in _neighbouring_runs(voxels, depth, cloud.grid):
        around_m2 += totals[stops]
        around_m2 -= totals[starts]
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
