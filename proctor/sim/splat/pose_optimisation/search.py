"""Pose optimisation: moving a stop to where the scene looks like the goal image.

One view is rendered at the stop. Its depth lets `search` score every pose within `reach`, and `descent`
sharpen the best of them. Those are then rendered, and one is believed only if it is the goal image.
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
    Detail,
    Floats,
    Level,
    Points,
    Pose,
    SearchScene,
    Shot,
    agreement,
    place_of,
    pose_of,
)
from proctor.sim.splat.scene.ground import Ground
from proctor.sim.splat.walking import geometry

_OUTLIER = 0.03
"""A colour difference that has half the weight."""
_LONGEST_STEP = np.array([0.4, 0.4, 0.06])
_AROUND_M = np.array([(0, 0), (0.5, 0), (0, 0.5), (-0.5, 0), (0, -0.5)])

_COLOUR_TOLERANCE = 0.05
_EDGE_WEIGHT = 2.0
_HIDDEN_SHARE = 0.3
"""Of the points, at the true pose. It limits how much one that does not match can count against it."""
_VOTES_PER_NAT = 16
_PLACES_AT_ONCE = 64
_APART_M = 0.7
_APART_RAD = 0.1

type Goal = Mapping[Detail, Level]

MOST_RENDERS = 24
_SEARCHES = 2
_CANDIDATES = 12
_FOLLOWED = 4
_VOTING_SHARE = 0.6
"""Of the points. A plain wall or hedge would match itself at every pose, and outvote the rest."""
_SAME_POSE = np.array([0.25, 0.25, 0.05])
_NOISE_M, _NOISE_DEG = 0.02, 0.3
_LEAST_PROGRESS = 0.02
_RELATED_VIEW, _SAME_VIEW = 0.12, 0.9


class SearchRegion:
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


def descend(
    points: Points, goal: Level, around: SearchScene, poses: Floats, steps: int
) -> tuple[Floats, Floats]:
    """Where each of K x 3 poses comes to, and the share of the points in its view that match there."""
    for _ in range(steps):
        errors, jacobians, seen = _linearised(points, goal, around, poses)
        weights = seen / (1 + (errors**2).sum(axis=2) / _OUTLIER**2)
        plain = jacobians.reshape(len(poses), -1, 3)
        weighted = (plain * weights.repeat(3, axis=1)[..., None]).swapaxes(1, 2)
        curvature = weighted @ plain + 1e-6 * np.eye(3)
        step = -np.linalg.solve(curvature, weighted @ errors.reshape(len(poses), -1, 1))[..., 0]
        poses = poses + step / (abs(step) / _LONGEST_STEP).max(axis=1, keepdims=True).clip(1)
    return poses, weights.sum(axis=1) / (seen.sum(axis=1) + 0.1 * seen.shape[1] + 1)


def _linearised(
    points: Points, goal: Level, around: SearchScene, poses: Floats
) -> tuple[Floats, Floats, Floats]:
    """K x N x RGB errors, their change with each part of the pose, and 1 for each point in view."""
    eyes_m = around.eyes_m(poses[:, None, :2] + _AROUND_M)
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
    points: Points, goal: Level, eyes_m: Floats, heading_rad: float, turn_rad: float, count: int
) -> Floats:
    """The best few that are not each other's neighbours, best first."""
    if not len(points.layers):
        return np.empty((0, 3))
    step_rad = 1 / goal.focal_px[0]
    reach = int(turn_rad / step_rad)
    votes = _votes(points, goal, step_rad)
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
    return _peaks(np.concatenate(scores), eyes_m[:, :2], headings_rad, count)


def _votes(points: Points, goal: Level, step_rad: float) -> NDArray[np.int8]:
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


def _peaks(scores: NDArray[np.int32], places_m: Floats, headings_rad: Floats, count: int) -> Floats:
    left, found = scores.astype(np.float64), list[list[float]]()
    while len(found) < count and left.max() > 0:
        place, heading = np.unravel_index(left.argmax(), left.shape)
        found.append([*places_m[place], headings_rad[heading]])
        near = np.linalg.norm(places_m - places_m[place], axis=1) < _APART_M
        left[np.ix_(near, abs(headings_rad - headings_rad[heading]) < _APART_RAD)] = 0
    return np.array(found).reshape(-1, 3)


def optimise_pose(
    around: SearchScene, stop: Pose2D, picture: Picture, *, radius_m: float, turn_deg: float
) -> Pose2D:
    """The place within those bounds from which the same camera took the picture. Failing that, `stop`."""
    image = picture.image().convert("RGB")
    goal = {detail: Level.of(image, around.focal_px, detail) for detail in (COARSE, MEDIUM, FINE)}
    reach = SearchRegion(around.ground, pose_of(stop), radius_m, np.radians(turn_deg))
    for shot, agreed in islice(_shots(around, goal, reach), MOST_RENDERS):
        if agreed > _SAME_VIEW:
            poses, _ = descend(shot.points(FINE), goal[FINE], around, shot.pose[None], steps=3)
            pose = reach.admit(poses[0])
            return stop if pose is None else _beyond_noise(stop, place_of(pose))
    return stop


def _beyond_noise(stop: Pose2D, found: Pose2D) -> Pose2D:
    """An agent that stopped exactly at the goal would otherwise be reported as made worse."""
    if geometry.apart_m(stop, found) > _NOISE_M:
        return found
    left_deg = geometry.turn_deg(geometry.heading_deg(stop), geometry.heading_deg(found))
    return geometry.turned(stop, left_deg) if abs(left_deg) > _NOISE_DEG else stop


def _shots(around: SearchScene, goal: Goal, reach: SearchRegion) -> Iterator[tuple[Shot, float]]:
    """Views that may be the goal image, the likeliest first, and how well each agrees with it."""
    vantage = Shot(around, reach.start)
    yield vantage, agreement(vantage.level(FINE), goal[FINE])
    for _ in range(_SEARCHES):
        best, most = None, _RELATED_VIEW
        for pose in _candidates(around, goal, reach, vantage):
            for shot, agreed in _follow(around, goal, pose):
                yield shot, agreed
                if agreed > most:
                    best, most = shot, agreed
        if best is None:
            return
        # Nearer the goal, less is hidden and an error of depth matters less.
        vantage = best


def _candidates(around: SearchScene, goal: Goal, reach: SearchRegion, shot: Shot) -> list[Pose]:
    points, eyes_m = shot.points(COARSE), around.eyes_m(reach.places_m)
    poses = likely_poses(
        points.sharpest(_VOTING_SHARE), goal[COARSE], eyes_m, reach.start[2], reach.turn_rad, _CANDIDATES
    )
    if not len(poses):
        return []
    poses, _ = descend(points, goal[COARSE], around, poses, steps=5)
    poses, fits = descend(shot.points(MEDIUM), goal[MEDIUM], around, poses, steps=5)
    return _distinct(poses[np.argsort(-fits, kind="stable")])[:_FOLLOWED]


def _distinct(poses: Floats) -> list[Pose]:
    kept: list[Pose] = []
    for pose in poses:
        if not any((abs(pose - other) < _SAME_POSE).all() for other in kept):
            kept.append(pose)
    return kept


def _follow(around: SearchScene, goal: Goal, pose: Pose) -> Iterator[tuple[Shot, float]]:
    """Render and descend by turns, for as long as it helps."""
    best = _RELATED_VIEW - _LEAST_PROGRESS
    while True:
        shot = Shot(around, pose)
        agreed = agreement(shot.level(FINE), goal[FINE])
        yield shot, agreed
        if agreed < best + _LEAST_PROGRESS:
            return
        poses, _ = descend(shot.points(MEDIUM), goal[MEDIUM], around, pose[None], steps=8)
        poses, _ = descend(shot.points(FINE), goal[FINE], around, poses, steps=4)
        pose, best = poses[0], agreed
