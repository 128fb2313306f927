"""Geometry on the map. Directions are in degrees, anticlockwise from east."""

import math
from collections.abc import Sequence
from itertools import pairwise

from proctor.core.navigation import Pose2D


def moved(place: Pose2D, bearing_deg: float, metres: float) -> Pose2D:
    """The pose moved along a bearing, ignoring obstacles. The heading is unchanged."""
    bearing = math.radians(bearing_deg)
    x_m, y_m = place.x_m + metres * math.cos(bearing), place.y_m + metres * math.sin(bearing)
    return Pose2D(x_m=x_m, y_m=y_m, heading_deg=place.heading_deg)


def turned(place: Pose2D, left_deg: float) -> Pose2D:
    return Pose2D(x_m=place.x_m, y_m=place.y_m, heading_deg=(heading_deg(place) + left_deg) % 360)


def heading_deg(place: Pose2D) -> float:
    if place.heading_deg is None:
        raise ValueError(f"{place} has no heading.")
    return place.heading_deg


def bearing_deg(start: Pose2D, end: Pose2D) -> float:
    return math.degrees(math.atan2(end.y_m - start.y_m, end.x_m - start.x_m)) % 360


def turn_deg(from_deg: float, to_deg: float) -> float:
    """The smaller turn between two directions. Left is positive."""
    return (to_deg - from_deg + 180) % 360 - 180


def apart_m(one: Pose2D, other: Pose2D) -> float:
    """The straight-line distance on the map."""
    return math.hypot(one.x_m - other.x_m, one.y_m - other.y_m)


def length_m(route: Sequence[Pose2D]) -> float:
    return math.fsum(apart_m(*leg) for leg in pairwise(route))
