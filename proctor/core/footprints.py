"""Plane geometry of things on a table, in metres. A footprint is the rectangle that bounds an item."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from proctor.core.tabletop import Bowl, Placement, Table

type Point = tuple[float, float]

# Lengths are rounded to a nanometre, so that a tie with a threshold falls the same way on every machine.
_DIGITS = 9


class Footprint(NamedTuple):
    """The rectangle that bounds an item, seen from above."""

    x_m: float
    y_m: float
    yaw_deg: float
    length_m: float
    width_m: float

    @property
    def centre(self) -> Point:
        return self.x_m, self.y_m

    @property
    def radius_m(self) -> float:
        """The radius of the circle through its corners."""
        return math.hypot(self.length_m, self.width_m) / 2

    def corners(self) -> list[Point]:
        """Its corners, in order around the rectangle."""
        cos, sin = math.cos(math.radians(self.yaw_deg)), math.sin(math.radians(self.yaw_deg))
        a, b = self.length_m / 2, self.width_m / 2
        return [
            (self.x_m + along * cos - across * sin, self.y_m + along * sin + across * cos)
            for along, across in ((a, b), (-a, b), (-a, -b), (a, -b))
        ]

    def local(self, points: Iterable[Point]) -> list[Point]:
        """The points as offsets along its length and across its width."""
        cos, sin = math.cos(math.radians(self.yaw_deg)), math.sin(math.radians(self.yaw_deg))
        offsets = ((x - self.x_m, y - self.y_m) for x, y in points)
        return [(x * cos + y * sin, y * cos - x * sin) for x, y in offsets]


def footprint(placement: Placement) -> Footprint:
    return Footprint(placement.x_m, placement.y_m, placement.yaw_deg, *placement.item.size_m[:2])


def edge_gap(first: Footprint, second: Footprint) -> float:
    """The shortest distance between two footprints: zero where they touch or overlap."""
    views = (first, first.local(second.corners())), (second, second.local(first.corners()))
    if not any(_beyond_one_side(shape, corners) for shape, corners in views):
        return 0.0
    return round(min(_distance(shape, corner) for shape, corners in views for corner in corners), _DIGITS)


def apart(first: Footprint, second: Footprint, gap_m: float = 0.0) -> bool:
    """Whether the footprints do not touch and have at least `gap_m` between them."""
    if math.dist(first.centre, second.centre) > first.radius_m + second.radius_m + gap_m + 1e-6:
        return True
    gap = edge_gap(first, second)
    return gap > 0 and gap >= gap_m


def finger_room(shape: Footprint, table: Table) -> Footprint:
    """The strip across an item's middle that the open jaws need.

    It extends `finger_room_m` beyond each side of the item, and is that broad.
    """
    room = table.finger_room_m
    return Footprint(shape.x_m, shape.y_m, shape.yaw_deg, room, shape.width_m + 2 * room)


def has_finger_room(shape: Footprint, others: Iterable[Footprint], table: Table) -> bool:
    """Whether the jaws miss the other items and the bowl's wall.

    The item may be inside or outside the bowl.
    """
    jaws = finger_room(shape, table)
    misses_wall = bowl_gap(jaws, table.bowl) > 0 or on_bowl_floor(jaws, table.bowl)
    return misses_wall and all(apart(jaws, other) for other in others)


def in_reach(point: Point, table: Table) -> bool:
    nearest, furthest = table.reach_m
    bearing_deg = round(math.degrees(math.atan2(point[1], point[0])), _DIGITS)
    distance = round(math.hypot(*point), _DIGITS)
    return nearest <= distance <= furthest and abs(bearing_deg) <= table.max_bearing_deg


def bowl_gap(shape: Footprint, bowl: Bowl) -> float:
    """The distance from a footprint to the bowl's rim. It is negative if it overhangs or lies inside."""
    (centre,) = shape.local([(bowl.x_m, bowl.y_m)])
    return round(_distance(shape, centre) - bowl.radius_m, _DIGITS)


def over_bowl(point: Point, bowl: Bowl) -> bool:
    """Whether a point is within the rim, seen from above."""
    return math.dist(point, (bowl.x_m, bowl.y_m)) < bowl.radius_m


def on_bowl_floor(shape: Footprint, bowl: Bowl) -> bool:
    """Whether the whole footprint is on the bowl's flat floor."""
    furthest = max(math.dist(corner, (bowl.x_m, bowl.y_m)) for corner in shape.corners())
    return round(furthest, _DIGITS) <= bowl.floor_radius_m


def is_free(shape: Footprint, others: Iterable[Footprint], table: Table) -> bool:
    """Whether an item may stand here on the table: in reach, and `gap_m` from the bowl and the others."""
    return (
        in_reach(shape.centre, table)
        and bowl_gap(shape, table.bowl) >= table.gap_m
        and all(apart(shape, other, table.gap_m) for other in others)
    )


def angle_off_deg(point: Point, origin: Point, direction: Point) -> float:
    """How far, from 0 to 180, the way from `origin` to `point` turns from `direction`."""
    x, y = point[0] - origin[0], point[1] - origin[1]
    turn = math.atan2(x * direction[1] - y * direction[0], x * direction[0] + y * direction[1])
    return round(abs(math.degrees(turn)), _DIGITS)


def _distance(shape: Footprint, local: Point) -> float:
    along, across = abs(local[0]) - shape.length_m / 2, abs(local[1]) - shape.width_m / 2
    return math.hypot(max(along, 0.0), max(across, 0.0))


def _beyond_one_side(shape: Footprint, local: list[Point]) -> bool:
    along, across = [point[0] for point in local], [point[1] for point in local]
    a, b = shape.length_m / 2, shape.width_m / 2
    return min(along) > a or max(along) < -a or min(across) > b or max(across) < -b
