"""Describes a route in words, from its geometry and from the scene's landmarks if it has any."""

import math
from collections.abc import Iterator, Sequence
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from proctor.core.navigation import Pose2D
from proctor.eval_protocols.campus.nav.settings import DirectionSettings
from proctor.sim.splat.walking.geometry import (
    apart_m,
    bearing_deg,
    heading_deg,
    length_m,
    moved,
    turn_deg,
    turned,
)
from proctor.sim.splat.walking.site import Landmark, Site

if TYPE_CHECKING:
    from proctor.sim.splat.walking.area import WalkableArea

_NOTICEABLE_SLOPE = 0.05
_SAME_PLACE_M = 0.01
_DIRECTIONS = (
    *("ahead", "ahead to your left", "to your left"),
    *("behind you",) * 3,
    *("to your right", "ahead to your right"),
)
"""Indexed by eighths of a turn to the left."""


class _Leg(NamedTuple):
    left_deg: float
    metres: float
    start: Pose2D
    end: Pose2D


def describe(site: Site, route: Sequence[Pose2D], language: DirectionSettings) -> str:
    """Directions for the route.

    Followed exactly, they avoid obstacles and end within `slack_m` of the goal.
    """
    expected_pose, sentences = route[0], []
    unmentioned = list(site.landmarks if language.landmarks_within_m else ())
    for left_deg, leg_m, start, end in _legs(site.area, route, language):
        expected_pose, passed = end, _passed(unmentioned, start, end, language.landmarks_within_m)
        unmentioned = [landmark for landmark in unmentioned if landmark not in passed]
        passed_text = " and ".join(f"{_named(landmark)} on your {side}" for landmark, side in passed.items())
        passing = f", passing {passed_text}" if passed_text else ""
        walk = f"walk about {leg_m:g} m{_slope(site, start, end)}{passing}"
        sentences.append(f"{_turn(left_deg)} and {walk}." if left_deg else f"Keep straight on and {walk}.")
    goal = route[-1]
    left_deg = _rounded(turn_deg(heading_deg(expected_pose), heading_deg(goal)), language.round_deg)
    sentences.append(
        f"{_turn(left_deg)} to see the goal's view." if left_deg else "The goal's view is ahead."
    )
    if language.landmarks_within_m and site.landmarks:
        sentences.append(_nearest_landmark_text(site.landmarks, goal, unmentioned))
    return " ".join(sentences)


def _legs(area: "WalkableArea", route: Sequence[Pose2D], language: DirectionSettings) -> Iterator[_Leg]:
    """Splits the route into legs.

    Each starts where the rounded leg before it ends, so errors do not add up.
    """
    while length_m(route) > language.slack_m:
        leg = (
            _best_leg(area, route, language, language.slack_m)
            or _best_leg(area, route, language, language.slack_m + 3 * language.round_m)
            or _rough_leg(route, language)
        )
        yield leg
        route = area.route(leg.end, route[-1])


def _rough_leg(route: Sequence[Pose2D], language: DirectionSettings) -> _Leg:
    """A leg to the next bend, for a spot that is too tight for rounded distances and angles."""
    start = route[0]
    bend = next((place for place in route if apart_m(start, place) > _SAME_PLACE_M), route[-1])
    left_deg = _rounded(turn_deg(heading_deg(start), bearing_deg(start, bend)), language.round_deg)
    end = bend.model_copy(update={"heading_deg": turned(start, left_deg).heading_deg})
    return _Leg(left_deg, max(language.round_m, _rounded(apart_m(start, end), language.round_m)), start, end)


def _best_leg(
    area: "WalkableArea", route: Sequence[Pose2D], language: DirectionSettings, slack_m: float
) -> _Leg | None:
    """The collision-free leg, in rounded figures, that makes the most progress with the least detour."""
    start, whole_m, rest_m = route[0], length_m(route), area.rest_of(route)
    best = math.inf, 0, 0.0, 0.0
    for metres, order, left_deg, end_m in sorted(_leg_ends(route, language, slack_m), reverse=True):
        # A leg leaves at least the rest of the shortest route, so no shorter leg can do better.
        if whole_m - metres > best[0] + _SAME_PLACE_M:
            break
        if area.is_clear_between((start.x_m, start.y_m), end_m):
            strayed_m = metres + (left_m := rest_m(*end_m)) - whole_m
            if strayed_m <= slack_m and left_m < whole_m - language.round_m / 4:
                best = min(best, (left_m + strayed_m / 2, order, metres, left_deg))
    cost_m, _, metres, left_deg = best
    facing = turned(start, left_deg)
    return (
        _Leg(left_deg, metres, start, moved(facing, heading_deg(facing), metres))
        if cost_m < math.inf
        else None
    )


def _leg_ends(
    route: Sequence[Pose2D], language: DirectionSettings, slack_m: float
) -> Iterator[tuple[float, int, float, tuple[float, float]]]:
    """The length, the turn's rank by size, the turn and the end of each leg that may keep to the slack."""
    start, goal, longest_m = route[0], route[-1], length_m(route) + slack_m
    most = math.floor(180 / language.round_deg)
    for order, turns in enumerate(sorted(range(-most, most + 1), key=abs)):
        left_deg = turns * language.round_deg
        bearing = math.radians((heading_deg(start) + left_deg) % 360)
        east, north = math.cos(bearing), math.sin(bearing)
        for steps in count(1):
            metres = steps * language.round_m
            x_m, y_m = start.x_m + metres * east, start.y_m + metres * north
            if metres + math.hypot(x_m - goal.x_m, y_m - goal.y_m) > longest_m:
                break
            yield metres, order, left_deg, (x_m, y_m)


def _offsets_m(start: Pose2D, end: Pose2D, place: Pose2D) -> tuple[float, float]:
    """How far the place is along the leg, and to its left."""
    off = math.radians(bearing_deg(start, place) - bearing_deg(start, end))
    return apart_m(start, place) * math.cos(off), apart_m(start, place) * math.sin(off)


def _passed(
    landmarks: Sequence[Landmark], start: Pose2D, end: Pose2D, within_m: float
) -> dict[Landmark, str]:
    """The landmarks that a leg passes, in order, each with the side that it is on."""
    offsets_m = {landmark: _offsets_m(start, end, landmark.centre) for landmark in landmarks}
    return {
        landmark: "left" if left_m > 0 else "right"
        for landmark, (along_m, left_m) in sorted(offsets_m.items(), key=lambda item: item[1])
        if 0 < along_m < apart_m(start, end) and abs(left_m) < landmark.radius_m + within_m
    }


def _nearest_landmark_text(
    landmarks: Sequence[Landmark], goal: Pose2D, unmentioned: Sequence[Landmark]
) -> str:
    nearest = min(landmarks, key=lambda landmark: apart_m(goal, landmark.centre) - landmark.radius_m)
    eighth = round(turn_deg(heading_deg(goal), bearing_deg(goal, nearest.centre)) / 45)
    name = _named(nearest) if nearest in unmentioned else f"the {nearest.name}"
    return f"The nearest landmark is then {name}, {_DIRECTIONS[eighth]}."


def _slope(site: Site, start: Pose2D, end: Pose2D) -> str:
    rise_m = site.ground_height_m(end) - site.ground_height_m(start)
    if abs(rise_m) <= _NOTICEABLE_SLOPE * apart_m(start, end):
        return ""
    return " uphill" if rise_m > 0 else " downhill"


def _named(landmark: Landmark) -> str:
    return f"the {landmark.name} ({landmark.looks})"


def _turn(left_deg: float) -> str:
    return f"Turn {'left' if left_deg > 0 else 'right'} about {abs(left_deg):g} degrees"


def _rounded(value: float, unit: float) -> float:
    return round(value / unit) * unit
