"""Where the twin's items are at one instant, and whether that meets a goal."""

import math

from proctor.arm.tabletop.goals import (
    DIRECTION_VECTORS,
    Beside,
    BowlCount,
    Criteria,
    IntoBowl,
    Setup,
    StayStill,
)
from proctor.core.footprints import angle_off_deg, over_bowl
from proctor.core.tabletop import Scene
from proctor.sim.tabletop.bodies import ItemBody, gap_m
from proctor.sim.tabletop.kinematics import Vector

# A nudge does not count as having moved an item.
_NUDGE_M = 0.005


class ItemPoses:
    """The poses of a scene's items at one instant."""

    def __init__(self, scene: Scene, poses: Vector) -> None:
        self.scene = scene
        self.bodies = {
            placed.item.id: ItemBody.at(placed.item, pose)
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
    item_poses, goal = ItemPoses(setup.scene, poses), setup.goal
    match goal:
        case IntoBowl():
            if not item_poses.in_bowl(goal.target):
                return f"The {item_poses.name(goal.target)} is not in the bowl."
            return _stray(item_poses, besides=goal.target)
        case BowlCount():
            count = sum(map(item_poses.in_bowl, item_poses.bodies))
            if count != goal.count:
                return f"The bowl holds {count}, not {goal.count}."
            if goal.target is not None and goal.target not in item_poses.crossed:
                return f"The {item_poses.name(goal.target)} is not the object that was moved."
            return ""
        case Beside():
            return _misplaced(item_poses, goal, criteria) or _stray(item_poses)
        case StayStill():
            return ""


def _stray(item_poses: ItemPoses, besides: str | None = None) -> str:
    for item_id in item_poses.crossed:
        if item_id != besides:
            where = "in" if item_poses.in_bowl(item_id) else "out of"
            return f"The {item_poses.name(item_id)} should not be {where} the bowl."
    return ""


def _misplaced(item_poses: ItemPoses, goal: Beside, criteria: Criteria) -> str:
    target, reference = item_poses.bodies[goal.target], item_poses.bodies[goal.reference]
    # Swapping the roles gives the same arrangement, so it matters which of the two was moved.
    if item_poses.travel_m(goal.reference) > item_poses.travel_m(goal.target) + _NUDGE_M:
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
