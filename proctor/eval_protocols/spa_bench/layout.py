"""Where the twin's items are at one instant, and whether that meets a goal."""

import math
from dataclasses import dataclass

import numpy as np

from proctor.core.footprints import Footprint, angle_off_deg, edge_gap, over_bowl
from proctor.core.tabletop import Item, Scene
from proctor.eval_protocols.spa_bench.goals import (
    DIRECTION_VECTORS,
    Beside,
    BowlCount,
    Criteria,
    IntoBowl,
    Setup,
    StayStill,
)
from proctor.sim.tabletop.kinematics import Vector
from proctor.sim.tabletop.shapes import solid_kind

# A nudge does not count as having moved an item.
_NUDGE_M = 0.005


@dataclass(frozen=True, slots=True)
class Body:
    item: Item
    centre_m: Vector
    axes: Vector
    """Its rotation. The columns point along its length, width and height."""

    @classmethod
    def at(cls, item: Item, pose: Vector) -> "Body":
        w, x, y, z = pose[3:].tolist()
        halves = [
            [0.5 - y * y - z * z, x * y - w * z, x * z + w * y],
            [x * y + w * z, 0.5 - x * x - z * z, y * z - w * x],
            [x * z - w * y, y * z + w * x, 0.5 - x * x - y * y],
        ]
        return cls(item, pose[:3], 2 * np.array(halves))

    @property
    def is_ball(self) -> bool:
        return solid_kind(self.item) == "sphere"

    @property
    def is_round(self) -> bool:
        """Seen from above."""
        return self.is_ball or (solid_kind(self.item) == "cylinder" and abs(self.axes[2, 2]) > 0.7)

    @property
    def half_height_m(self) -> float:
        return (self.item.size_m[2] if self.is_ball else float(np.abs(self.axes[2]) @ self.item.size_m)) / 2

    @property
    def top_m(self) -> float:
        return float(self.centre_m[2]) + self.half_height_m

    @property
    def footprint(self) -> Footprint:
        """Of whichever face is underneath."""
        along, across = (axis for axis in range(3) if axis != np.abs(self.axes[2]).argmax())
        yaw_deg = math.degrees(math.atan2(self.axes[1, along], self.axes[0, along]))
        x_m, y_m, _ = self.centre_m.tolist()
        return Footprint(x_m, y_m, yaw_deg, self.item.size_m[along], self.item.size_m[across])


def gap_m(first: Body, second: Body) -> float:
    """From edge to edge, seen from above. A round item is a disc, however it has turned."""
    shapes = [body.footprint for body in (first, second)]
    radii_m = 0.0
    for index, body in enumerate((first, second)):
        if body.is_round:
            radii_m += shapes[index].width_m / 2
            shapes[index] = shapes[index]._replace(length_m=0, width_m=0)
    return max(edge_gap(*shapes) - radii_m, 0.0)


class Layout:
    def __init__(self, scene: Scene, poses: Vector) -> None:
        self.scene = scene
        self.bodies = {
            placed.item.id: Body.at(placed.item, pose)
            for placed, pose in zip(scene.placements, poses, strict=True)
        }

    def in_bowl(self, item_id: str) -> bool:
        x_m, y_m, _ = self.bodies[item_id].centre_m
        return over_bowl((x_m, y_m), self.scene.table.bowl)

    @property
    def crossed(self) -> list[str]:
        """The items that have gone into the bowl or come out of it."""
        return [p.item.id for p in self.scene.placements if p.in_bowl != self.in_bowl(p.item.id)]

    def travel_m(self, item_id: str) -> float:
        start = self.scene.placement(item_id)
        return math.dist(self.bodies[item_id].centre_m[:2], (start.x_m, start.y_m))

    def name(self, item_id: str) -> str:
        return self.bodies[item_id].item.name


def shortfall(setup: Setup, poses: Vector, criteria: Criteria) -> str:
    """What is wrong with where the items are, as a sentence. Empty when they meet the goal."""
    layout, goal = Layout(setup.scene, poses), setup.goal
    match goal:
        case IntoBowl():
            if not layout.in_bowl(goal.target):
                return f"The {layout.name(goal.target)} is not in the bowl."
            return _stray(layout, besides=goal.target)
        case BowlCount():
            count = sum(map(layout.in_bowl, layout.bodies))
            if count != goal.count:
                return f"The bowl holds {count}, not {goal.count}."
            if goal.target is not None and goal.target not in layout.crossed:
                return f"The {layout.name(goal.target)} is not the object that was moved."
            return ""
        case Beside():
            return _misplaced(layout, goal, criteria) or _stray(layout)
        case StayStill():
            return ""


def _stray(layout: Layout, besides: str | None = None) -> str:
    for item_id in layout.crossed:
        if item_id != besides:
            where = "in" if layout.in_bowl(item_id) else "out of"
            return f"The {layout.name(item_id)} should not be {where} the bowl."
    return ""


def _misplaced(layout: Layout, goal: Beside, criteria: Criteria) -> str:
    target, reference = layout.bodies[goal.target], layout.bodies[goal.reference]
    # Swapping the roles gives the same arrangement, so it matters which of the two was moved.
    if layout.travel_m(goal.reference) > layout.travel_m(goal.target) + _NUDGE_M:
        return f"The {reference.item.name} was moved instead of the {target.item.name}."
    gap, (least, most) = gap_m(target, reference), criteria.edge_gap_m
    if not least <= gap <= most:
        return (
            f"The {target.item.name} is {gap * 100:.1f} cm from the {reference.item.name}, "
            f"not {least * 100:g} to {most * 100:g}."
        )
    if goal.direction is not None:
        direction = DIRECTION_VECTORS[goal.direction]
        off_deg = angle_off_deg(target.footprint.centre, reference.footprint.centre, direction)
        if off_deg > criteria.sector_deg:
            return f"The {target.item.name} is {off_deg:.0f} degrees off the direction {goal.direction!r}."
    return ""
