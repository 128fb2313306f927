"""Gauss-Newton on colour differences, for several poses at once."""

import numpy as np

from proctor.sim.splat.alignment.pictures import NEAREST_M, Level, Points
from proctor.sim.splat.alignment.surroundings import Floats, Surroundings

_OUTLIER = 0.03
"""A colour difference that has half the weight."""
_LONGEST_STEP = np.array([0.4, 0.4, 0.06])
_AROUND_M = np.array([(0, 0), (0.5, 0), (0, 0.5), (-0.5, 0), (0, -0.5)])


def descend(
    points: Points, goal: Level, around: Surroundings, poses: Floats, steps: int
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
    points: Points, goal: Level, around: Surroundings, poses: Floats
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
