"""A table, the things on it and where they stand.

The table's frame has its origin on the table top under the arm's pan axis: x points away from the robot,
y to the robot's left and z up. Left, right, front and behind are always the robot's.
"""

import re
from typing import Any, Literal

from pydantic import PositiveFloat, SerializerFunctionWrapHandler, model_serializer

from proctor.core.values import Frozen

State = Literal["open", "closed", "upright", "upside-down"]

START_POSITION = "start_position"
"""The tag that numbers a trial's start position. Trials that have it run in that order."""


def tag_cell(tag: str, text: str) -> str | float:
    """A trial's tag for a CSV file. A start position's measures are numbers, so -5 is not quoted as text."""
    is_measure = tag.endswith(("_ahead_cm", "_left_cm", "_turn_deg")) and re.fullmatch(r"-?\d+(\.\d+)?", text)
    return float(text) if is_measure else text


class TwinModel(Frozen):
    """How the twin builds an item."""

    shape: str
    colours: tuple[str, ...]


class Item(Frozen):
    """An object that a trial can put on the table."""

    id: str
    name: str
    """What an instruction calls it. Two items may share a name, as two white cups do."""
    category: str
    size_m: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    """Length, width and height as it rests, lid included. The gripper closes across the width."""
    states: tuple[State, ...] = ()
    twin: TwinModel | None = None


class Placement(Frozen):
    """An item's position and state in a scene."""

    item: Item
    x_m: float
    y_m: float
    yaw_deg: float = 0.0
    """Of the item's length, anticlockwise from x."""
    closed: bool = False
    upside_down: bool = False
    in_bowl: bool = False


class Bowl(Frozen):
    """The position and size of the bowl."""

    x_m: float
    y_m: float
    radius_m: PositiveFloat
    """At the rim."""
    floor_radius_m: PositiveFloat
    height_m: PositiveFloat


class Table(Frozen):
    """The workspace: the bowl, the arm's reach, and the clearances that a scene must keep."""

    bowl: Bowl
    reach_m: tuple[PositiveFloat, PositiveFloat]
    """The nearest and furthest that an item's centre may be from the origin."""
    max_bearing_deg: PositiveFloat
    """How far to either side of x that centre may be."""
    gap_m: PositiveFloat
    """The least distance between two footprints, or a footprint and the bowl."""
    finger_room_m: PositiveFloat
    """Free space on both sides of an item's width, for the jaws."""
    max_grip_m: PositiveFloat


class Scene(Frozen):
    """A table and the items placed on it."""

    table: Table
    placements: tuple[Placement, ...]
    has_bowl: bool = True
    """Whether the table's bowl is there. A lab's own task has only the objects that it names."""

    @property
    def bowl(self) -> Bowl | None:
        return self.table.bowl if self.has_bowl else None

    @model_serializer(mode="wrap")
    def _without_the_default(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        # A scene is part of a plan's hash, which must not change for a scene with the bowl.
        return {key: value for key, value in dump(self).items() if (key, value) != ("has_bowl", True)}

    def placement(self, item_id: str) -> Placement:
        return {placement.item.id: placement for placement in self.placements}[item_id]
