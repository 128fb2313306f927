"""Scores every place and heading within reach, by where one view's points would fall in the goal image.

The camera is level, so a point's height on a cylinder around it depends on the place alone, and a turn only
slides it along. Every heading at a place is therefore one slice of a table.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from proctor.sim.splat.alignment.pictures import Level, Points
from proctor.sim.splat.alignment.surroundings import Floats

_COLOUR_TOLERANCE = 0.05
_EDGE_WEIGHT = 2.0
_HIDDEN_SHARE = 0.3
"""Of the points, at the true pose. It limits how much one that does not match can count against it."""
_VOTES_PER_NAT = 16
_PLACES_AT_ONCE = 64
_APART_M = 0.7
_APART_RAD = 0.1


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
