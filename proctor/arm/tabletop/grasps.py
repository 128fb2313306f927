"""Where to put the fingers to pick an item up, and to set it down."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from proctor.core.footprints import Footprint, Point, bowl_gap, edge_gap, over_bowl
from proctor.core.tabletop import Table
from proctor.sim.tabletop.bodies import ItemBody
from proctor.sim.tabletop.kinematics import FIXED_PAD_M, IkSolution, Vector, reach

_FINGER_GAP_M = 0.004
"""The gap between the fixed finger and the item, on the way down. The moving finger's is twice this."""
_FINGER_M = 0.014
"""A fingertip's breadth and, a little way up, its thickness."""
_GRASP_DEPTH_M = 0.018
_HOVER_M = 0.003
"""How far above the table the fingertips, or an item about to be released, stop."""
AMPLE_CLEARANCE_M = 0.012
"""More clearance than this is no safer."""


class Descent(NamedTuple):
    """A path of the hand straight down to a grasp or a release."""

    steps: list[IkSolution]
    opening_m: float
    clearance_m: float

    @property
    def down(self) -> list[Vector]:
        return [step.joints_deg for step in self.steps]

    @property
    def contact_pose(self) -> IkSolution:
        """The pose with the fixed finger against the item.

        The moving finger, pushing alone, can jam a wide item on the table.
        """
        bottom = self.steps[-1]
        return reach(bottom.tip_m + _FINGER_GAP_M * _unit(bottom.heading_deg), bottom.heading_deg) or bottom


@dataclass(frozen=True, slots=True)
class Obstacles:
    """What the hand must avoid: the bowl and the other items."""

    table: Table
    others: Sequence[Footprint]
    safe_height_m: float
    """Fingertips this high, and whatever they hold, pass over everything."""

    def clearance_m(self, *shapes: Footprint) -> float:
        """The distance to the nearest item or the bowl's wall, capped at `AMPLE_CLEARANCE_M`."""
        bowl, gaps = self.table.bowl, [AMPLE_CLEARANCE_M]
        for shape in shapes:
            if over_bowl(shape.centre, bowl):
                furthest_m = max(math.dist(corner, (bowl.x_m, bowl.y_m)) for corner in shape.corners())
                gaps.append(bowl.floor_radius_m + _FINGER_GAP_M - furthest_m)
            else:
                gaps.append(bowl_gap(shape, bowl))
            for other in self.others:
                if (
                    math.dist(shape.centre, other.centre)
                    < shape.radius_m + other.radius_m + AMPLE_CLEARANCE_M
                ):
                    gaps.append(edge_gap(shape, other) or -AMPLE_CLEARANCE_M)
        return min(gaps)

    def descent(self, bottom: IkSolution, opening_m: float, *carried: Footprint) -> Descent | None:
        x_m, y_m, z_m = bottom.tip_m
        heights_m = np.linspace(max(self.safe_height_m, z_m), z_m, 5)[:-1]
        above = [reach(np.array([x_m, y_m, height_m]), bottom.heading_deg) for height_m in heights_m]
        steps = [step for step in above if step is not None]
        if len(steps) < len(above):
            return None
        middle_m = bottom.tip_m + bottom.axes[:, 2] * (opening_m / 2 - FIXED_PAD_M)
        jaws = Footprint(middle_m[0], middle_m[1], bottom.heading_deg, opening_m + 2 * _FINGER_M, _FINGER_M)
        return Descent([*steps, bottom], opening_m, self.clearance_m(jaws, *carried))


def clearest(descents: Iterable[Descent | None]) -> Descent | None:
    """The first descent with ample clearance, or else the one with the most."""
    best = None
    for descent in descents:
        if descent is not None and (best is None or descent.clearance_m > best.clearance_m):
            best = descent
            if best.clearance_m >= AMPLE_CLEARANCE_M:
                break
    return best


def grasps(body: ItemBody, obstacles: Obstacles) -> Iterator[Descent | None]:
    """The ways to grasp an item.

    Central grasps come first, and among them those that turn the wrist least.
    """
    shape = body.footprint
    widths_m = dict.fromkeys((90, 270), shape.width_m)
    if body.is_round:
        widths_m = dict.fromkeys(range(0, 360, 30), shape.width_m)
    elif shape.length_m <= obstacles.table.max_grip_m:
        widths_m |= dict.fromkeys((0, 180), shape.length_m)
    outwards_deg = math.degrees(math.atan2(shape.y_m, shape.x_m))
    turns_deg = sorted(
        widths_m, key=lambda turn: abs(math.remainder(shape.yaw_deg + turn - outwards_deg, 360))
    )
    slender = shape.length_m > 3 * shape.width_m
    for shift_m in (0, 0.012, -0.012) if slender else (0,):
        middle = body.centre_m + shift_m * _unit(shape.yaw_deg)
        for turn_deg in turns_deg:
            yield _grasp(body, middle, shape.yaw_deg + turn_deg, widths_m[turn_deg], obstacles)


def _grasp(
    body: ItemBody, middle: Vector, heading_deg: float, width_m: float, obstacles: Obstacles
) -> Descent | None:
    opening_m = width_m + 3 * _FINGER_GAP_M
    x_m, y_m, _ = middle + _unit(heading_deg) * (FIXED_PAD_M - width_m / 2 - _FINGER_GAP_M)
    z_m = max(
        body.centre_m[2] - _GRASP_DEPTH_M / 2 if body.is_ball else body.top_m - _GRASP_DEPTH_M, _HOVER_M
    )
    rough = reach(np.array([x_m, y_m, z_m]), heading_deg)
    if rough is None:
        return None
    # A tilted hand has one fingertip lower than the other.
    slope = rough.axes[2, 2]
    dip_m = -min(slope * -FIXED_PAD_M, slope * (width_m - FIXED_PAD_M))
    z_m = max(z_m - slope * (width_m / 2 - FIXED_PAD_M), _HOVER_M + dip_m)
    bottom = reach(np.array([x_m, y_m, z_m]), heading_deg)
    return bottom and obstacles.descent(bottom, opening_m)


@dataclass(frozen=True, slots=True)
class HeldItem:
    """An item and its pose in the hand that holds it."""

    body: ItemBody
    hand: IkSolution
    opening_m: float

    def moved_with(self, hand: IkSolution) -> ItemBody:
        turn = hand.axes @ self.hand.axes.T
        centre_m = hand.tip_m + turn @ (self.body.centre_m - self.hand.tip_m)
        return ItemBody(self.body.item, centre_m, turn @ self.body.axes)

    def release(self, spot: Point, heading_deg: float, obstacles: Obstacles) -> Descent | None:
        """The descent that leaves the item on a spot.

        The hand's tilt depends on its position, so this iterates.
        """
        tip_m = np.array([*spot, _GRASP_DEPTH_M])
        for _ in range(3):
            hand = reach(tip_m, heading_deg)
            if hand is None:
                return None
            body = self.moved_with(hand)
            tip_m = tip_m + np.array([*spot, body.half_height_m + _HOVER_M]) - body.centre_m
            tip_m[2] = max(tip_m[2], _HOVER_M - min(hand.axes[2, 2] * self.opening_m, 0))
        return hand and obstacles.descent(hand, self.opening_m, body.footprint)


def _unit(heading_deg: float) -> Vector:
    return np.array([math.cos(math.radians(heading_deg)), math.sin(math.radians(heading_deg)), 0])
