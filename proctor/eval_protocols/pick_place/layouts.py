"""Where the object lies in each trial, and where the arm begins a demonstration."""

import math
from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from proctor.core.arm import Joints
from proctor.core.errors import ProctorError
from proctor.core.footprints import Footprint, bowl_gap
from proctor.core.seeds import stream
from proctor.core.tabletop import Item, Placement, Table
from proctor.core.values import Frozen
from proctor.sim.tabletop.kinematics import gripper_percent, reach

_DRAWS = 1000
_HOVER_M, _JAWS_PLAY_M = 0.075, 0.012
_PART_OF_THE_WAY = (0.5, 1)


class Region(Frozen):
    """A sector of a ring around the arm's pan axis. Bearings are to the robot's left."""

    reach_m: tuple[PositiveFloat, PositiveFloat]
    bearing_deg: tuple[float, float]
    turn_deg: float = Field(ge=0, le=360)
    """How far either way the object may be turned from facing the arm."""

    @model_validator(mode="after")
    def _ascending(self) -> Self:
        if self.reach_m[0] > self.reach_m[1] or self.bearing_deg[0] > self.bearing_deg[1]:
            raise ValueError("give each range as [least, greatest]")
        return self

    def check(self, table: Table) -> None:
        nearest_m, furthest_m = table.reach_m
        widest_deg = max(map(abs, self.bearing_deg))
        if self.reach_m[0] < nearest_m or self.reach_m[1] > furthest_m or widest_deg > table.max_bearing_deg:
            raise ProctorError(
                f"protocol.region goes beyond the arm's reach. Keep reach_m within {nearest_m:g} to "
                f"{furthest_m:g}, and bearing_deg within {table.max_bearing_deg:g} either way."
            )


class Astray(Frozen):
    """Demonstrations that begin with the hand on its way to the wrong place, and so show a correction."""

    share: Annotated[float, Field(ge=0, le=1)]
    miss_m: PositiveFloat
    """The furthest that the wrong place is from the object."""


def place(item: Item, region: Region, table: Table, seed: int, trial: str) -> Placement:
    """Uniform over the region's area. Each trial id has a stream of its own, so the plans share no layout."""
    rng = stream(seed, "pick_place", trial)
    for _ in range(_DRAWS):
        reach_m = math.sqrt(rng.uniform(region.reach_m[0] ** 2, region.reach_m[1] ** 2))
        bearing_deg = rng.uniform(*region.bearing_deg)
        bearing = math.radians(bearing_deg)
        x_m, y_m = round(reach_m * math.cos(bearing), 4), round(reach_m * math.sin(bearing), 4)
        yaw_deg = round(bearing_deg + rng.uniform(-region.turn_deg, region.turn_deg), 1)
        if bowl_gap(Footprint(x_m, y_m, yaw_deg, *item.size_m[:2]), table.bowl) >= table.finger_room_m:
            return Placement(item=item, x_m=x_m, y_m=y_m, yaw_deg=yaw_deg)
    raise ProctorError("protocol.region leaves no room for the fingers beside the bowl. Move or widen it.")


def start_pose(placed: Placement, astray: Astray, home: Joints, seed: int, trial: str) -> Joints | None:
    """For the twin. None is at home."""
    rng = stream(seed, "pick_place start", trial)
    miss_m, direction = astray.miss_m * math.sqrt(rng.random()), rng.uniform(0, math.tau)
    x_m, y_m = placed.x_m + miss_m * math.cos(direction), placed.y_m + miss_m * math.sin(direction)
    hand = reach(np.array([x_m, y_m, _HOVER_M]), math.degrees(math.atan2(y_m, x_m)))
    if hand is None or rng.random() >= astray.share:
        return None
    above = np.array([*hand.joints_deg, gripper_percent(placed.item.size_m[1] + _JAWS_PLAY_M)])
    return np.array(home + rng.uniform(*_PART_OF_THE_WAY) * (above - home), np.float32)
