"""Finds from the Gaussians alone where an agent can walk, and which places are badly reconstructed."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from proctor.sim.splat.gaussians import Gaussians
from proctor.sim.splat.scene.floor import STEP_M, find_captured_floor, find_lowest_floor, window_sums
from proctor.sim.splat.scene.frame import SceneFrame
from proctor.sim.splat.scene.ground import CELL_M, Cells, Grid, Ground, largest_piece
from proctor.sim.splat.scene.overhead import cut_heights_m
from proctor.sim.splat.scene.point_cloud import Floats, PointCloud, to_point_cloud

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

_BODY_RADIUS_M = 0.2
_OUTLINE_CELL_M = CELL_M / 5
_LEAST_OUTLINE_COVER = 0.6
_LARGE_M = 0.175
_FAINTEST_SMALL, _FAINTEST_LARGE = 0.15, 0.3


@dataclass(frozen=True, eq=False)
class Traversability:
    """The ground's height, free cells and badly reconstructed cells, before the user's corrections."""

    grid: Grid
    height_m: Floats
    clear: Cells
    """Where an agent could stand, whether or not it could get there."""
    poor: Cells
    cut_m: Floats
    """How far above the floor a map must leave things out to show it. It is infinite in the open."""

    def ground(self, added: Cells, removed: Cells) -> Ground:
        """The final ground, with the user's corrections applied."""
        inside = np.pad(np.ones(np.subtract(self.grid.shape, 2), bool), 1)
        walkable = largest_piece((self.clear | added) & ~removed & inside)
        return Ground(self.grid, self.height_m.astype(np.float32), walkable, walkable & ~self.poor)


def find_traversability(gaussians: Gaussians, frame: SceneFrame, *, captured: bool = False) -> Traversability:
    """`captured` allows for what training leaves around the ground, for doorways and for ceilings.

    Studies in the campus, and in scenes of format 1, depend on the exact result without it.
    """
    cloud = to_point_cloud(gaussians, frame)
    height_m, cover = find_captured_floor(gaussians, frame, cloud) if captured else find_lowest_floor(cloud)
    above_m = cloud.above_m(height_m)
    at_body_height = (above_m >= _KNEE_M) & (above_m < _KNEE_M + (_LAYERS + 2) * CELL_M)
    standing = cloud.subset(at_body_height)
    if captured:
        standing = standing.subset(~_is_smear(gaussians, frame, standing, height_m))
    obstacles, in_obstacle, haze_m2 = _obstacles_and_haze(standing, standing.above_m(height_m))
    if captured:
        clear = (
            ndimage.binary_erosion(cover > 0, _BODY)
            & ~obstacles
            & ~_within_reach(standing.subset(in_obstacle))
        )
    else:
        clear = ndimage.binary_erosion((cover > 0) & ~obstacles, _BODY)
    # A wall hides the emptiness behind it, so a hole spoils only the places that can see into it.
    holes = ndimage.binary_opening((cover == 0) & ~obstacles, _BODY)
    by_hole = ndimage.binary_dilation(holes, iterations=_NEARBY_CELLS + 1, mask=~obstacles, border_value=1)
    hazy = _nearby(haze_m2) > _HAZE_M2
    weights = cloud.cover_m2 * (abs(above_m) < STEP_M)
    blurred = _nearby(cloud.per_cell(weights * (cloud.widths_m - _BLURRED_M))) > 0
    thin = _nearby((cover - _SEE_THROUGH_COVER) * (cover > 0)) < 0
    clear &= ~_too_steep(height_m)
    cut_m = (
        cut_heights_m(cloud, above_m, cover > 0, largest_piece(clear))
        if captured
        else np.full(clear.shape, np.inf)
    )
    poor = by_hole | hazy | blurred | thin
    return Traversability(cloud.grid, height_m, clear, poor, cut_m)


def _nearby(values: Floats) -> Floats:
    return window_sums(values, 2 * _NEARBY_CELLS + 1)


def _is_smear(gaussians: Gaussians, frame: SceneFrame, cloud: PointCloud, height_m: Floats) -> Cells:
    """The points of Gaussians that are too faint to be solid, or are centred underfoot or overhead."""
    centres_m = frame.to_world(gaussians.means[cloud.rows])
    above_m = centres_m[:, 2] - height_m[cloud.grid.cells(centres_m[:, :2])]
    large = gaussians.scales[cloud.rows].max(axis=1) * frame.metres_per_unit > _LARGE_M
    faint = gaussians.opacities[cloud.rows] < np.where(large, _FAINTEST_LARGE, _FAINTEST_SMALL)
    return np.asarray(faint | (above_m < _KNEE_M) | (large & (above_m > _HEAD_M)))


def _within_reach(obstacles: PointCloud) -> Cells:
    """The cells where a body would touch an obstacle. Outlines are finer than cells, for doorways."""
    grid = obstacles.grid
    rows, columns = (round(side * CELL_M / _OUTLINE_CELL_M) for side in grid.shape)
    fine = Grid(grid.corner_m, (rows, columns), _OUTLINE_CELL_M)
    found, members = np.unique(
        np.ravel_multi_index(fine.cells(obstacles.places_m), fine.shape), return_inverse=True
    )
    solid = found[np.bincount(members, obstacles.cover_m2) > _LEAST_OUTLINE_COVER * fine.cell_m**2]
    places_m = (np.c_[solid % columns, solid // columns] + 0.5) * fine.cell_m + grid.corner_m
    distances_m, _ = KDTree(places_m).query(grid.centres_m(), distance_upper_bound=_BODY_RADIUS_M + 1e-3)
    return np.asarray(np.isfinite(distances_m))


def _too_steep(height_m: Floats) -> Cells:
    """The cells that are too steep or at a ledge. Stairs pass, since slope is measured over about a metre."""
    slopes = ndimage.gaussian_gradient_magnitude(height_m, 1.5) / CELL_M
    ledges = np.zeros(height_m.shape, bool)
    for neighbours in ((1, 3), (3, 1)):
        ledges |= ndimage.morphological_gradient(height_m, neighbours) > 1.6 * STEP_M
    return np.asarray((slopes > _STEEPEST) | ledges)


def _obstacles_and_haze(cloud: PointCloud, above_m: Floats) -> tuple[Cells, Cells, Floats]:
    """Sorts the points at body height into obstacles, by cell and by point, and haze.

    A cluster is an obstacle if it stands on the ground, hangs from above or is as long as a rail. The rest is
    haze.
    """
    shape = (_LAYERS + 2, *cloud.grid.shape)
    layers = np.floor((above_m - _KNEE_M) / CELL_M).astype(np.intp).clip(max=shape[0] - 1)
    voxels = layers * np.prod(cloud.grid.shape) + cloud.cells
    cover_m2 = np.bincount(voxels, cloud.cover_m2, int(np.prod(shape))).reshape(shape)
    labels, count = ndimage.label(cover_m2 > _FAINTEST_VOXEL_M2, np.ones((3, 3, 3), bool))
    boxes = [[(side.start, side.stop) for side in box] for box in ndimage.find_objects(labels) if box]
    starts, stops = np.array(boxes).reshape(-1, 3, 2).T
    anchored = (starts[0] == 0) | (stops[0] == shape[0])
    long = (stops - starts)[1:].max(axis=0) * CELL_M >= _SHORTEST_RAIL_M
    members = np.bincount(labels.ravel()[voxels], cloud.shares, count + 1)[1:]
    solid = np.r_[False, (anchored | long) & (members >= _FEWEST_GAUSSIANS)][labels]
    haze_m2 = (cover_m2 * ~solid)[:-1].sum(axis=0, dtype=np.float64)
    return np.asarray(solid[:_LAYERS].any(axis=0)), solid.ravel()[voxels] & (layers < _LAYERS), haze_m2
