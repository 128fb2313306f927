"""What a tabletop trial asks for, and its success criteria in numbers and in words."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from proctor.core.tabletop import Scene
from proctor.core.values import Frozen

Direction = Literal["front", "behind", "left", "right"]

DIRECTION_VECTORS: dict[Direction, tuple[float, float]] = {
    "front": (-1.0, 0.0),
    "behind": (1.0, 0.0),
    "left": (0.0, 1.0),
    "right": (0.0, -1.0),
}

_SIDES = {
    "front": "on the side nearer the robot",
    "behind": "on the side further from the robot",
    "left": "on the robot's left",
    "right": "on the robot's right",
}
_AT_THE_END = "The gripper has let go, and the arm is back home."


class IntoBowl(Frozen):
    """The goal of putting one item into the bowl."""

    kind: Literal["into_bowl"] = "into_bowl"
    target: str


class Beside(Frozen):
    """The goal of putting one item beside another."""

    kind: Literal["beside"] = "beside"
    target: str
    reference: str
    direction: Direction | None
    """None accepts any side."""


class BowlCount(Frozen):
    """The goal of ending with a given number of items in the bowl."""

    kind: Literal["bowl_count"] = "bowl_count"
    count: int
    target: str | None = None
    """The item that a direct prompt names. None lets any item be moved."""


class StayStill(Frozen):
    """The goal of not moving, for a trial whose instruction calls for no action."""

    kind: Literal["stay_still"] = "stay_still"


Goal = Annotated[IntoBowl | Beside | BowlCount | StayStill, Field(discriminator="kind")]


class Setup(Frozen):
    """A tabletop trial's scene and goal, stored as `Trial.setup`. Goals name items by id."""

    scene: Scene
    goal: Goal


class Symptoms(Frozen):
    """The thresholds by which the twin tells one failure mode from another. None of them changes a score."""

    approach_m: PositiveFloat = 0.025
    """Fingers this near an item count as trying to grasp it, once they have stayed for `dwell_s`."""
    dwell_s: PositiveFloat = 0.3
    """How long the fingers must stay near an item to count as trying to grasp it."""
    carry_m: PositiveFloat = 0.03
    """An item has been carried once it is held this far from where it lay."""
    drop_m: PositiveFloat = 0.04
    """An item that falls further on leaving the fingers was dropped, not put down."""
    wander_m: PositiveFloat = 1.5
    """An arm is drifting when its fingers travel further without taking or releasing anything."""


class Criteria(Frozen):
    """The numerical success criteria. Joint thresholds are in each joint's own unit."""

    sector_deg: PositiveFloat
    """Half the angle of a direction's sector, measured at the reference's centre."""
    edge_gap_m: tuple[float, PositiveFloat]
    """The least and greatest distance between the footprints of items placed beside each other."""
    still_tolerance: PositiveFloat
    """An arm has moved once any joint is this far from where it started."""
    home_tolerance: PositiveFloat
    """An arm is home when every joint but the gripper is this near its home value."""
    settle_s: PositiveFloat
    """How long the goal must hold, with the arm home and still, for an attempt to end early."""
    symptoms: Symptoms = Symptoms()


def criteria_in_words(setup: Setup, criteria: Criteria) -> list[str]:
    def name(item_id: str) -> str:
        return setup.scene.placement(item_id).item.name

    match setup.goal:
        case IntoBowl(target=target):
            return [
                f"The {name(target)} ends in the bowl.",
                "Nothing else enters or leaves it.",
                _AT_THE_END,
            ]
        case BowlCount(count=count, target=target):
            moved = [f"The {name(target)} is the only object that enters or leaves it."] if target else []
            return [f"The bowl ends with {count} in it.", *moved, _AT_THE_END]
        case Beside(target=target, reference=reference, direction=direction):
            least_cm, most_cm = (100 * gap_m for gap_m in criteria.edge_gap_m)
            side = (
                [f"It is {_SIDES[direction]}, within {criteria.sector_deg:g} degrees."] if direction else []
            )
            return [
                f"The {name(target)} is moved to {least_cm:g} to {most_cm:g} cm from the "
                f"{name(reference)}, edge to edge.",
                *side,
                _AT_THE_END,
            ]
    return ["Neither the arm nor the gripper moves: the instruction already holds."]
