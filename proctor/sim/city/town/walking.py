"""What each key does, as in Unity, where a street is a video that plays while `W` is held."""

import math
from dataclasses import dataclass, replace

from proctor.sim.city.actions import LONGEST_HOLD_S, TURN_DEG_PER_S, KeyPress
from proctor.sim.city.town.streets import Segment, Town

BRANCH_DEG = {"LEFT": 90.0, "UP": 0.0, "RIGHT": -90.0}
"""The angle of each branch from the direction of arrival, whichever way the camera faces."""
# The clips run at five times a walker's 1.4 m/s, and are played at 0.4 of that. Their ends are 0.3 s long.
_WALK_M_PER_S, _END_M = 2.8, 2.1
_HIGHEST_DEG, _LOWEST_DEG = 75.0, -85.0
_DEFAULT_HOLD_S = {"W": 2.0, "A": 0.6, "D": 0.6, "Q": 0.7, "E": 0.7}


@dataclass(frozen=True)
class StreetPose:
    """The agent's position along a segment, and the direction of its camera."""

    segment: Segment
    along_m: float = 0
    yaw_deg: float = 0
    """To the left of the segment's direction, from -180 to 180."""
    pitch_deg: float = 0
    """Positive is up."""

    @property
    def place(self) -> complex:
        return self.segment.at(self.along_m)

    @property
    def faces_back(self) -> bool:
        return abs(self.yaw_deg) > 90


def after(town: Town, pose: StreetPose, press: KeyPress) -> StreetPose:
    """The pose after a key press."""
    hold_s = min(press.hold_s or _DEFAULT_HOLD_S.get(press.action, 0), LONGEST_HOLD_S)
    turn_deg = TURN_DEG_PER_S * hold_s * (1 if press.action in ("A", "Q") else -1)
    match press.action:
        case "W":
            along_m = pose.along_m + _WALK_M_PER_S * hold_s * (-1 if pose.faces_back else 1)
            return replace(pose, along_m=min(max(round(along_m, 6), 0), _last_m(pose.segment)))
        case "A" | "D":
            return replace(pose, yaw_deg=round(math.remainder(pose.yaw_deg + turn_deg, 360), 6))
        case "Q" | "E":
            return replace(pose, pitch_deg=min(max(pose.pitch_deg + turn_deg, _LOWEST_DEG), _HIGHEST_DEG))
        case "S":
            return StreetPose(pose.segment, pose.along_m)
        case "LEFT" | "UP" | "RIGHT":
            return _branched(town, pose, BRANCH_DEG[press.action])
        case "ANSWER":
            return pose


def arrival(town: Town, pose: StreetPose) -> Segment | None:
    """The segment that leads into the junction where the agent stands. None between junctions."""
    if pose.along_m >= _last_m(pose.segment):
        return pose.segment
    return town.reverse(pose.segment) if pose.along_m <= _END_M else None


def _branched(town: Town, pose: StreetPose, wanted_deg: float) -> StreetPose:
    """Takes the exit nearest to the requested angle, however far from that angle it is."""
    way_in = arrival(town, pose)
    if way_in is None or pose.faces_back == (way_in == pose.segment):
        return pose
    return StreetPose(min(town.exits(way_in), key=lambda way: abs(way_in.turn_deg(way) - wanted_deg)))


def _last_m(segment: Segment) -> float:
    return segment.length_m - _END_M
