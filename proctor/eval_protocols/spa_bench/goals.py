"""What a trial asks for, and the thresholds by which it is judged."""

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


class IntoBowl(Frozen):
    kind: Literal["into_bowl"] = "into_bowl"
    target: str


class Beside(Frozen):
    kind: Literal["beside"] = "beside"
    target: str
    reference: str
    direction: Direction | None
    """None accepts any side."""


class BowlCount(Frozen):
    kind: Literal["bowl_count"] = "bowl_count"
    count: int
    target: str | None = None
    """The item that a direct prompt names. None lets any item be moved."""


class StayStill(Frozen):
    kind: Literal["stay_still"] = "stay_still"


Goal = Annotated[IntoBowl | Beside | BowlCount | StayStill, Field(discriminator="kind")]


class Setup(Frozen):
    """The protocol's own part of a trial, stored as `Trial.setup`. Goals name items by id."""

    scene: Scene
    goal: Goal


class Symptoms(Frozen):
    """How the twin tells one failure mode from another. None of these changes a score."""

    approach_m: PositiveFloat = 0.025
    """Fingers this near an item are trying for it..."""
    dwell_s: PositiveFloat = 0.3
    """...once they have stayed this long."""
    carry_m: PositiveFloat = 0.03
    """An item has been carried once it is held this far from where it lay."""
    drop_m: PositiveFloat = 0.04
    """An item that falls further on leaving the fingers was dropped, not put down."""
    wander_m: PositiveFloat = 1.5
    """An arm is drifting when its fingers travel further without taking or releasing anything."""


class Criteria(Frozen):
    """Success, in numbers. Joint thresholds are in each joint's own unit."""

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
