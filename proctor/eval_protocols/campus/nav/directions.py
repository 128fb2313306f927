"""A route in words, from its geometry, and from landmarks where the scene names any."""

import math
from collections.abc import Sequence
from itertools import pairwise

from proctor.core.travel import Place
from proctor.eval_protocols.campus.nav.settings import Language
from proctor.sim.splat.walking.places import apart_m, bearing_deg, heading_deg, moved, turn_deg, turned
from proctor.sim.splat.walking.site import Landmark, Site

_NOTICEABLE_SLOPE = 0.05
_DIRECTIONS = (
    *("ahead", "ahead to your left", "to your left"),
    *("behind you",) * 3,
    *("to your right", "ahead to your right"),
)
"""By eighths of a turn to the left."""


def describe(site: Site, route: Sequence[Place], language: Language) -> str:
    """Each figure makes up for the rounding of those before it, so errors do not add up."""
    reckoned, sentences = route[0], []
    unmentioned = list(site.landmarks if language.landmarks_within_m else ())
    for start, end in pairwise(_simplified(route, language.straight_within_m)):
        left_deg = _rounded(turn_deg(heading_deg(reckoned), bearing_deg(reckoned, end)), language.round_deg)
        leg_m = max(language.round_m, _rounded(apart_m(reckoned, end), language.round_m))
        reckoned = moved(turned(reckoned, left_deg), heading_deg(reckoned) + left_deg, leg_m)
        passed = _passed(unmentioned, start, end, language.landmarks_within_m)
        unmentioned = [landmark for landmark in unmentioned if landmark not in passed]
        sights = " and ".join(f"{_named(landmark)} on your {side}" for landmark, side in passed.items())
        walk = f"walk about {leg_m:g} m{_slope(site, start, end)}{f', passing {sights}' if sights else ''}"
        sentences.append(f"{_turn(left_deg)} and {walk}." if left_deg else f"Keep straight on and {walk}.")
    goal = route[-1]
    left_deg = _rounded(turn_deg(heading_deg(reckoned), heading_deg(goal)), language.round_deg)
    sentences.append(
        f"{_turn(left_deg)} to see the goal's view." if left_deg else "The goal's view is ahead."
    )
    if language.landmarks_within_m and site.landmarks:
        sentences.append(_bearings(site.landmarks, goal, unmentioned))
    return " ".join(sentences)


def _simplified(route: Sequence[Place], within_m: float) -> list[Place]:
    """Douglas and Peucker's method: bends that stray little from a straight line are left out."""
    strays_m = [_from_leg_m(route[0], route[-1], place) for place in route[1:-1]]
    if not strays_m or max(strays_m) <= within_m:
        return [route[0], route[-1]]
    split = 1 + strays_m.index(max(strays_m))
    return _simplified(route[: split + 1], within_m)[:-1] + _simplified(route[split:], within_m)


def _offsets_m(start: Place, end: Place, place: Place) -> tuple[float, float]:
    """How far the place is along the leg, and to its left."""
    off = math.radians(bearing_deg(start, place) - bearing_deg(start, end))
    return apart_m(start, place) * math.cos(off), apart_m(start, place) * math.sin(off)


def _from_leg_m(start: Place, end: Place, place: Place) -> float:
    along_m, left_m = _offsets_m(start, end, place)
    return math.hypot(max(0, -along_m, along_m - apart_m(start, end)), left_m)


def _passed(landmarks: Sequence[Landmark], start: Place, end: Place, within_m: float) -> dict[Landmark, str]:
    """In order, each with its side."""
    offsets_m = {landmark: _offsets_m(start, end, landmark.centre) for landmark in landmarks}
    return {
        landmark: "left" if left_m > 0 else "right"
        for landmark, (along_m, left_m) in sorted(offsets_m.items(), key=lambda item: item[1])
        if 0 < along_m < apart_m(start, end) and abs(left_m) < landmark.radius_m + within_m
    }


def _bearings(landmarks: Sequence[Landmark], goal: Place, unmentioned: Sequence[Landmark]) -> str:
    nearest = min(landmarks, key=lambda landmark: apart_m(goal, landmark.centre) - landmark.radius_m)
    eighth = round(turn_deg(heading_deg(goal), bearing_deg(goal, nearest.centre)) / 45)
    name = _named(nearest) if nearest in unmentioned else f"the {nearest.name}"
    return f"The nearest landmark is then {name}, {_DIRECTIONS[eighth]}."


def _slope(site: Site, start: Place, end: Place) -> str:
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
