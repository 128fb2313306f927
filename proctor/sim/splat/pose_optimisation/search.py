"""Pose optimisation: moves an agent's final pose to where the scene looks like the goal image.

One view is rendered at the final pose. From its depth, `likely_poses` scores every pose in the
`SearchRegion`, and `descend` refines the best of them. Those are then rendered, and one is accepted only if
it matches the goal image.
"""

from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage

from proctor.core.chat import Picture
from proctor.core.navigation import Pose2D
from proctor.sim.splat.pose_optimisation.pictures import (
    COARSE,
    FINE,
    MEDIUM,
    NEAREST_M,
    Floats,
    Keyframe,
    Pose,
    PyramidLevel,
    Resolution,
    ScenePoints,
    SearchScene,
    agreement,
    place_of,
    pose_of,
)
from proctor.sim.splat.scene.ground import Ground
from proctor.sim.splat.walking import geometry

# Gauss-Newton descent on the photometric error.
_OUTLIER_COLOUR_ERROR = 0.03
"""The colour difference at which a point gets half the weight."""
_LONGEST_STEP = np.array([0.4, 0.4, 0.06])
_SLOPE_PROBES_M = np.array([(0, 0), (0.5, 0), (0, 0.5), (-0.5, 0), (0, -0.5)])

# The coarse search, in which each point votes for poses.
_COLOUR_TOLERANCE = 0.05
_EDGE_WEIGHT = 2.0
_HIDDEN_SHARE = 0.3
"""The share of points assumed hidden at the true pose. It limits the penalty for a point that mismatches."""
_VOTES_PER_NAT = 16
_PLACES_AT_ONCE = 64
_PEAKS_APART_M = 0.7
_PEAKS_APART_RAD = 0.1

type Goal = Mapping[Resolution, PyramidLevel]

# Choosing among the candidates.
MOST_RENDERS = 24
_SEARCHES = 2
_CANDIDATES = 12
_REFINED_CANDIDATES = 4
_VOTING_SHARE = 0.6
"""The share of points that vote. A plain wall or hedge would match at every pose, and outvote the rest."""
_SAME_POSE = np.array([0.25, 0.25, 0.05])
_NOISE_M, _NOISE_DEG = 0.02, 0.3
_LEAST_PROGRESS = 0.02
_RELATED_VIEW, _SAME_VIEW = 0.12, 0.9


class SearchRegion:
    """The poses that the search may return.

    They are within a turn of the start's heading, on ground that can be reached on foot without leaving a
    circle around the start.
    """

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
        """The pose, or None if it is outside.

        A goal may be at the edge, so a pose just over it is moved back.
        """
        low_m, high_m = self._centres_m - self._half_cell_m, self._centres_m + self._half_cell_m
        nearest_m = pose[:2].clip(low_m, high_m)
        gaps_m = np.linalg.norm(nearest_m - pose[:2], axis=1)
        place_m = nearest_m[gaps_m.argmin()]
        turn_rad = (pose[2] - self.start[2] + np.pi) % (2 * np.pi) - np.pi
        too_far = np.linalg.norm(place_m - self.start[:2]) > self._radius_m
        if too_far or abs(turn_rad) > self.turn_rad or gaps_m.min() > self._half_cell_m:
            return None
        return np.array([*place_m, pose[2]])


def descend(
    points: ScenePoints, goal: PyramidLevel, scene: SearchScene, poses: Floats, steps: int
) -> tuple[Floats, Floats]:
    """Refines K x 3 poses. Returns them, and for each the share of the points in its view that match."""
    for _ in range(steps):
        errors, jacobians, seen = _linearised(points, goal, scene, poses)
        weights = seen / (1 + (errors**2).sum(axis=2) / _OUTLIER_COLOUR_ERROR**2)
        plain = jacobians.reshape(len(poses), -1, 3)
        weighted = (plain * weights.repeat(3, axis=1)[..., None]).swapaxes(1, 2)
        curvature = weighted @ plain + 1e-6 * np.eye(3)
        step = -np.linalg.solve(curvature, weighted @ errors.reshape(len(poses), -1, 1))[..., 0]
        poses = poses + step / (abs(step) / _LONGEST_STEP).max(axis=1, keepdims=True).clip(1)
    return poses, weights.sum(axis=1) / (seen.sum(axis=1) + 0.1 * seen.shape[1] + 1)


def _linearised(
    points: ScenePoints, goal: PyramidLevel, scene: SearchScene, poses: Floats
) -> tuple[Floats, Floats, Floats]:
    """K x N x RGB errors, their change with each part of the pose, and 1 for each point in view."""
    eyes_m = scene.eyes_m(poses[:, None, :2] + _SLOPE_PROBES_M)
    rise_east, rise_north = (eyes_m[:, 1:3, 2] - eyes_m[:, 3:, 2]).T[..., None]
    east, north, up = points.positions_m.T[:, None] - eyes_m[:, 0].T[..., None]
    cos, sin = np.cos(poses[:, 2:]), np.sin(poses[:, 2:])
    ahead_m = east * cos + north * sin
    nearness = 1 / ahead_m.clip(NEAREST_M)
    right, down = (east * sin - north * cos) * nearness, -up * nearness
    layers, inside = goal.sample(np.stack([right, down], axis=-1))
    rightwards = (right * cos - sin) * nearness, (right * sin + cos) * nearness, 1 + right**2
    downwards = (down * cos + rise_east) * nearness, (down * sin + rise_north) * nearness, right * down
    flow = np.moveaxis(np.array([rightwards, downwards]), (0, 1), (2, 3))
    jacobians = layers[:, :, 1:].swapaxes(2, 3) @ flow
    return layers[:, :, 0] - points.layers[:, 0], jacobians, 1.0 * (inside & (ahead_m > NEAREST_M))


def likely_poses(
    points: ScenePoints, goal: PyramidLevel, eyes_m: Floats, heading_rad: float, turn_rad: float, count: int
) -> Floats:
    """The highest-scoring poses, best first, leaving out any that is next to a better one."""
    if not len(points.layers):
        return np.empty((0, 3))
    step_rad = 1 / goal.focal_px[0]
    reach = int(turn_rad / step_rad)
    votes = _vote_table(points, goal, step_rad)
    rows, columns = votes.shape[1:]
    # The margins vote for nothing, and take the points that are out of the picture.
    padded = np.pad(votes, ((0, 0), (1, 1), (2 * reach + 1,) * 2))
    slices = sliding_window_view(padded, 2 * reach + 1, axis=2)
    scores = []
    for eyes in np.array_split(eyes_m, -(-len(eyes_m) // _PLACES_AT_ONCE)):
        east, north, up = (points.positions_m.T[:, None] - eyes.T[..., None]).astype(np.float32)
        rightwards = (float(heading_rad) - np.arctan2(north, east) + np.pi) % (2 * np.pi) - np.pi
        down = -up / (np.hypot(east, north) + 1e-6)
        row = np.rint(down * goal.focal_px[1] + (rows - 1) / 2 + 1).clip(0, rows + 1)
        column = np.rint(rightwards / step_rad + (columns - 1) / 2 + reach + 1).clip(0, slices.shape[2] - 1)
        cast = slices[np.arange(len(votes)), row.astype(np.intp), column.astype(np.intp)]
        scores.append(cast.sum(axis=1, dtype=np.int32))
    headings_rad = heading_rad + step_rad * np.arange(-reach, reach + 1)
    return _best_poses(np.concatenate(scores), eyes_m[:, :2], headings_rad, count)


def _vote_table(points: ScenePoints, goal: PyramidLevel, step_rad: float) -> NDArray[np.int8]:
    """Points x rows x columns of the cylinder: how much better than chance the point matches there."""
    half = int(np.arctan(goal.size[0] / 2 / goal.focal_px[0]) / step_rad)
    down = (np.arange(goal.size[1]) - (goal.size[1] - 1) / 2) / goal.focal_px[1]
    angles, down = np.meshgrid(step_rad * np.arange(-half, half + 1), down)
    layers, inside = goal.sample(np.dstack([np.tan(angles), down / np.cos(angles)]))
    scale = np.array([1, *(_EDGE_WEIGHT / goal.focal_px)])[:, None] / _COLOUR_TOLERANCE
    ours, theirs = ((each * scale).reshape(-1, 9).astype(np.float32) for each in (points.layers, layers))
    distances = (ours**2).sum(axis=1)[:, None] + (theirs**2).sum(axis=1) - 2 * ours @ theirs.T
    # The floor keeps the odds under 500, and so a vote within a byte.
    likeness = (1 / (1 + distances) ** 2 + 0.002).reshape(len(ours), *inside.shape)
    chance = likeness[:, inside].mean(axis=1)[:, None, None]
    odds = _HIDDEN_SHARE + (1 - _HIDDEN_SHARE) * likeness / chance
    return np.asarray(np.rint(_VOTES_PER_NAT * np.log(odds) * inside), np.int8)


def _best_poses(scores: NDArray[np.int32], places_m: Floats, headings_rad: Floats, count: int) -> Floats:
    left, found = scores.astype(np.float64), list[list[float]]()
    while len(found) < count and left.max() > 0:
        place, heading = np.unravel_index(left.argmax(), left.shape)
        found.append([*places_m[place], headings_rad[heading]])
        near = np.linalg.norm(places_m - places_m[place], axis=1) < _PEAKS_APART_M
        left[np.ix_(near, abs(headings_rad - headings_rad[heading]) < _PEAKS_APART_RAD)] = 0
    return np.array(found).reshape(-1, 3)


def optimise_pose(
    scene: SearchScene, stop: Pose2D, picture: Picture, *, radius_m: float, turn_deg: float
) -> Pose2D:
    """The pose within these bounds from which the same camera took the picture, or else `stop`."""
    image = picture.image().convert("RGB")
    goal = {
        resolution: PyramidLevel.of(image, scene.focal_px, resolution)
        for resolution in (COARSE, MEDIUM, FINE)
    }
    region = SearchRegion(scene.ground, pose_of(stop), radius_m, np.radians(turn_deg))
    for keyframe, match in islice(_keyframes(scene, goal, region), MOST_RENDERS):
        if match > _SAME_VIEW:
            poses, _ = descend(keyframe.points(FINE), goal[FINE], scene, keyframe.pose[None], steps=3)
            pose = region.admit(poses[0])
            return stop if pose is None else _beyond_noise(stop, place_of(pose))
    return stop


def _beyond_noise(stop: Pose2D, found: Pose2D) -> Pose2D:
    """Ignores a change that is within noise, which would make an exact stop look worse after optimisation."""
    if geometry.apart_m(stop, found) > _NOISE_M:
        return found
    left_deg = geometry.turn_deg(geometry.heading_deg(stop), geometry.heading_deg(found))
    return geometry.turned(stop, left_deg) if abs(left_deg) > _NOISE_DEG else stop


def _keyframes(scene: SearchScene, goal: Goal, region: SearchRegion) -> Iterator[tuple[Keyframe, float]]:
    """Views that may be the goal image, the likeliest first, and how well each agrees with it."""
    reference = Keyframe(scene, region.start)
    yield reference, agreement(reference.level(FINE), goal[FINE])
    for _ in range(_SEARCHES):
        best, most = None, _RELATED_VIEW
        for pose in _candidates(scene, goal, region, reference):
            for keyframe, match in _refine_candidate(scene, goal, pose):
                yield keyframe, match
                if match > most:
                    best, most = keyframe, match
        if best is None:
            return
        # Nearer the goal, less is hidden and an error of depth matters less.
        reference = best


def _candidates(scene: SearchScene, goal: Goal, region: SearchRegion, keyframe: Keyframe) -> list[Pose]:
    points, eyes_m = keyframe.points(COARSE), scene.eyes_m(region.places_m)
    poses = likely_poses(
        points.sharpest(_VOTING_SHARE), goal[COARSE], eyes_m, region.start[2], region.turn_rad, _CANDIDATES
    )
    if not len(poses):
        return []
    poses, _ = descend(points, goal[COARSE], scene, poses, steps=5)
    poses, fits = descend(keyframe.points(MEDIUM), goal[MEDIUM], scene, poses, steps=5)
    return _distinct(poses[np.argsort(-fits, kind="stable")])[:_REFINED_CANDIDATES]


def _distinct(poses: Floats) -> list[Pose]:
    kept: list[Pose] = []
    for pose in poses:
        if not any((abs(pose - other) < _SAME_POSE).all() for other in kept):
            kept.append(pose)
    return kept


def _refine_candidate(scene: SearchScene, goal: Goal, pose: Pose) -> Iterator[tuple[Keyframe, float]]:
    """Alternates rendering and descent for as long as the match improves."""
    best = _RELATED_VIEW - _LEAST_PROGRESS
    while True:
        keyframe = Keyframe(scene, pose)
        match = agreement(keyframe.level(FINE), goal[FINE])
        yield keyframe, match
        if match < best + _LEAST_PROGRESS:
            return
        poses, _ = descend(keyframe.points(MEDIUM), goal[MEDIUM], scene, pose[None], steps=8)
        poses, _ = descend(keyframe.points(FINE), goal[FINE], scene, poses, steps=4)
        pose, best = poses[0], match
