"""Pose optimisation: moving a stop to where the scene looks like the goal image.

One view is rendered at the stop. Its depth lets `search` score every pose within `reach`, and `descent`
sharpen the best of them. Those are then rendered, and one is believed only if it is the goal image.
"""

from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np

from proctor.core.chat import Picture
from proctor.core.travel import Place
from proctor.sim.splat.alignment.descent import descend
from proctor.sim.splat.alignment.pictures import COARSE, FINE, MEDIUM, Detail, Level, Shot, agreement
from proctor.sim.splat.alignment.reach import Reach
from proctor.sim.splat.alignment.search import likely_poses
from proctor.sim.splat.alignment.surroundings import Floats, Pose, Surroundings, place_of, pose_of
from proctor.sim.splat.walking import places

__all__ = ["Surroundings", "align"]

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


def align(around: Surroundings, stop: Place, picture: Picture, *, radius_m: float, turn_deg: float) -> Place:
    """The place within those bounds from which the same camera took the picture. Failing that, `stop`."""
    image = picture.image().convert("RGB")
    goal = {detail: Level.of(image, around.focal_px, detail) for detail in (COARSE, MEDIUM, FINE)}
    reach = Reach(around.ground, pose_of(stop), radius_m, np.radians(turn_deg))
    for shot, agreed in islice(_shots(around, goal, reach), MOST_RENDERS):
        if agreed > _SAME_VIEW:
            poses, _ = descend(shot.points(FINE), goal[FINE], around, shot.pose[None], steps=3)
            pose = reach.admit(poses[0])
            return stop if pose is None else _beyond_noise(stop, place_of(pose))
    return stop


def _beyond_noise(stop: Place, found: Place) -> Place:
    """An agent that stopped exactly at the goal would otherwise be reported as made worse."""
    if places.apart_m(stop, found) > _NOISE_M:
        return found
    left_deg = places.turn_deg(places.heading_deg(stop), places.heading_deg(found))
    return places.turned(stop, left_deg) if abs(left_deg) > _NOISE_DEG else stop


def _shots(around: Surroundings, goal: Goal, reach: Reach) -> Iterator[tuple[Shot, float]]:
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


def _candidates(around: Surroundings, goal: Goal, reach: Reach, shot: Shot) -> list[Pose]:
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


def _follow(around: Surroundings, goal: Goal, pose: Pose) -> Iterator[tuple[Shot, float]]:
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
