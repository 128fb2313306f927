"""Finds the dense core of a scene and its up direction, without knowing its scale.

The ground is the widest smooth sheet that has things standing on one side of it, which gives the axis and its
sign. Ground may slope, so walls and trunks then give the exact direction.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from proctor.core.errors import ProctorError
from proctor.core.seeds import stream
from proctor.sim.splat.gaussians import Gaussians
from proctor.sim.splat.scene.frame import level_axes

type Floats = NDArray[np.float64]

_SAMPLE = 50_000
_FEWEST = 200
_NEIGHBOURS = 24
_FAINTEST = 0.1
# Sky and floaters are sparse: their neighbours are this many times further off than is usual in the scene.
_SPARSE = 5
_STEEPEST_GROUND = np.radians(25)
_LEAST_SHARE_OF_GROUND = 0.2
_WALL_LEANS = np.radians([20, 20, 12, 12, 12, 6, 6, 6])
# Small, so that the ground's own slope counts only where walls say nothing.
_WEIGHT_OF_GROUND = 0.003
_USUAL_UPS = np.array([(0, -1, 0), (0, 0, 1)])


@dataclass(frozen=True, eq=False)
class SceneCore:
    """A sample of the scene without its sky and floaters, as small patches of surface."""

    points: Floats
    normals: Floats
    areas: Floats
    flatness: Floats
    """1 on a plane, and near 0 in foliage or at a corner."""
    neighbours: NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class UpEstimate:
    """An estimated up direction, with any reasons to doubt it."""

    direction: Floats
    doubts: tuple[str, ...]


def find_core(gaussians: Gaussians) -> SceneCore:
    rows = np.flatnonzero(gaussians.opacities > _FAINTEST)
    rows = stream("levelling").choice(rows, min(len(rows), _SAMPLE), replace=False)
    points = np.unique(gaussians.means[rows], axis=0).astype(np.float64)
    if len(points) < _FEWEST:
        raise ProctorError(
            f"The scene has only {len(points)} visible Gaussians in distinct places, and finding its ground "
            f"takes at least {_FEWEST}. Give a fully trained capture."
        )
    nearest = KDTree(points).query(points, _NEIGHBOURS)
    distances, neighbours = np.asarray(nearest[0], np.float64), np.asarray(nearest[1], np.intp)
    dense = _is_dense(distances[:, -1], neighbours)
    patches = points[neighbours[dense]]
    patches -= patches.mean(axis=1, keepdims=True)
    spreads, directions = np.linalg.eigh(patches.swapaxes(1, 2) @ patches)
    roughness = (abs(spreads[:, 0]) + 1e-9 * spreads[:, 2]) / (abs(spreads[:, 1]) + 1e-9 * spreads[:, 2])
    own = np.arange(dense.sum())[:, None]
    kept = np.where(dense[neighbours[dense]], (np.cumsum(dense) - 1)[neighbours[dense]], own)
    return SceneCore(
        points[dense], directions[..., 0], distances[dense, -1] ** 2, np.exp(-roughness / 0.05), kept
    )


def estimate_up(core: SceneCore) -> UpEstimate:
    sheets = [(axis, *_sheet(core, axis)) for axis in _common_normals(core)]
    scores = [area * (0.2 + abs(one_sidedness)) for _, area, one_sidedness in sheets]
    axis, area, one_sidedness = sheets[np.argmax(scores)]
    doubts = []
    if area < _LEAST_SHARE_OF_GROUND * core.areas.sum():
        doubts.append("little of the scene looks like ground")
    if abs(one_sidedness) < 0.3:
        doubts.append("little stands on the ground to tell its top from its underside")
        one_sidedness = max(_USUAL_UPS @ axis, key=abs)
    if sum(score >= 0.6 * max(scores) for score in scores) > 1:
        doubts.append("another surface looks nearly as much like the ground")
    return UpEstimate(_refine_with_walls(core, axis if one_sidedness >= 0 else -axis), tuple(doubts))


def _common_normals(core: SceneCore) -> Iterator[Floats]:
    weights = core.areas * core.flatness
    tries = core.normals[:: 1 + len(core.normals) // 150]
    near = (abs(tries @ core.normals.T) > np.cos(_STEEPEST_GROUND)).astype(np.float32)
    for _ in range(3):
        best = np.argmax(near @ weights)
        axis = np.linalg.eigh(_scatter(core.normals, weights * near[best]))[1][:, -1]
        yield axis
        weights = weights * (abs(core.normals @ axis) < np.cos(2 * _STEEPEST_GROUND))
        if not weights.any():
            return


def _scatter(normals: Floats, weights: Floats) -> Floats:
    return (normals.T * weights) @ normals


def _sheet(core: SceneCore, axis: Floats) -> tuple[float, float]:
    """The open area of the widest sheet across the axis, and the side that the rest is on, from -1 to 1."""
    flat = abs(core.normals @ axis) > np.cos(_STEEPEST_GROUND)
    labels = _pieces(core.neighbours, flat)
    sheet = labels == np.bincount(labels, core.areas * flat).argmax()
    level, rest = core.points @ level_axes(axis).T, np.flatnonzero(~sheet)[::4]
    distances, nearest = KDTree(level[sheet, :2]).query(level[rest, :2])
    rises, spacings = level[rest, 2] - level[sheet, 2][nearest], np.sqrt(core.areas[sheet][nearest])
    # Counted and not weighed by area, or a few floaters would outvote a wall.
    sides = np.sign(rises) * (abs(rises) > spacings)
    # A wall of a street faces another, whereas the ground faces the sky.
    faced = 4 * core.areas[rest] @ (flat[rest] & (distances < spacings) & (sides != 0))
    area = core.areas[sheet].sum()
    return float(area - 0.8 * min(faced, area)), float(sides.sum() / (abs(sides).sum() + len(flat) / 400))


def _pieces(neighbours: NDArray[np.intp], members: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Labels the members that are joined through their neighbours."""
    starts, ends = np.arange(len(members)).repeat(_NEIGHBOURS), neighbours.ravel()
    joined = members[starts] & members[ends]
    links = coo_array(
        (np.ones(joined.sum()), (starts[joined], ends[joined])), shape=(len(members), len(members))
    )
    return connected_components(links, directed=False)[1]


def _is_dense(reaches: Floats, neighbours: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Which points are not sky or floaters.

    A subject can be far denser than the ground around it. But those two touch each other, and the sky touches
    neither.
    """
    labels = _pieces(neighbours, np.ones(len(reaches), bool))
    touching = labels == np.bincount(labels).argmax()
    around = touching & (reaches < _SPARSE / 2 * np.percentile(reaches[touching], 90))
    return np.asarray(around | (reaches < _SPARSE * np.median(reaches)))


def _refine_with_walls(core: SceneCore, up: Floats) -> Floats:
    weights = np.minimum(core.areas, np.percentile(core.areas, 90)) * core.flatness**2
    ground = _scatter(core.normals, weights * (abs(core.normals @ up) > np.cos(_STEEPEST_GROUND)))
    for lean in _WALL_LEANS:
        upright = (1 - np.square(core.normals @ up / np.sin(lean))).clip(0) ** 2
        vertical = np.linalg.eigh(_scatter(core.normals, weights * upright) - _WEIGHT_OF_GROUND * ground)[1][
            :, 0
        ]
        up = np.copysign(1, vertical @ up) * vertical
    return up
