"""Places to set an item down, each with a heading for the hand. Gentler choices come first."""

import math
from collections.abc import Iterator

import numpy as np

from proctor.arm.tabletop.goals import DIRECTION_VECTORS, Criteria, Direction
from proctor.arm.tabletop.grasps import Load
from proctor.core.footprints import Point
from proctor.core.tabletop import Bowl, Table
from proctor.sim.tabletop.bodies import ItemBody, gap_m

type Spots = Iterator[tuple[Point, float]]

_BOLDNESS = np.linspace(0.05, 1, 120) ** 0.5
# Any nearer and a long item meets the robot's base.
_NEAREST_M = 0.095


def in_bowl(load: Load, bowl: Bowl, rng: np.random.Generator) -> Spots:
    for boldness in _BOLDNESS:
        spot = _step(
            (bowl.x_m, bowl.y_m), rng.uniform(0, 360), boldness * bowl.floor_radius_m * rng.uniform(0, 0.8)
        )
        yield spot, _heading_deg(load, spot, boldness, rng)


def on_table(load: Load, table: Table, rng: np.random.Generator) -> Spots:
    nearest_m, furthest_m = table.reach_m
    for boldness in _BOLDNESS:
        spot = _step(
            (0, 0), boldness * rng.uniform(-1, 1) * table.max_bearing_deg, rng.uniform(nearest_m, furthest_m)
        )
        if math.dist(spot, (table.bowl.x_m, table.bowl.y_m)) > table.bowl.radius_m:
            yield spot, _heading_deg(load, spot, boldness, rng)


def beside(
    load: Load, reference: ItemBody, direction: Direction | None, criteria: Criteria, rng: np.random.Generator
) -> Spots:
    """Well inside the sector and the range of gaps. With no direction, any side is as likely as another."""
    origin = reference.footprint.centre
    for boldness in _BOLDNESS:
        if direction is None:
            bearing_deg = rng.uniform(0, 360)
        else:
            x, y = DIRECTION_VECTORS[direction]
            bearing_deg = math.degrees(math.atan2(y, x)) + boldness * criteria.sector_deg * rng.uniform(
                -0.7, 0.7
            )
        wanted_m = np.interp(boldness * rng.uniform(-0.6, 0.6), (-1, 1), criteria.edge_gap_m)
        distance_m = reference.footprint.radius_m + load.body.footprint.radius_m + wanted_m
        heading_deg = _heading_deg(load, _step(origin, bearing_deg, distance_m), boldness, rng)
        turn = math.radians(heading_deg - load.hand.heading_deg)
        cos, sin = math.cos(turn), math.sin(turn)
        axes = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ load.body.axes
        for _ in range(3):
            there = ItemBody(load.body.item, np.array([*_step(origin, bearing_deg, distance_m), 0]), axes)
            distance_m += wanted_m - gap_m(there, reference)
        spot = _step(origin, bearing_deg, distance_m)
        if math.hypot(*spot) >= _NEAREST_M:
            yield spot, heading_deg


def _heading_deg(load: Load, spot: Point, boldness: float, rng: np.random.Generator) -> float:
    """Near the one that leaves the wrist as it is."""
    swing = math.atan2(spot[1], spot[0]) - math.atan2(load.hand.tip_m[1], load.hand.tip_m[0])
    return load.hand.heading_deg + math.degrees(swing) + boldness * rng.uniform(-110, 110)


def _step(origin: Point, bearing_deg: float, distance_m: float) -> Point:
    bearing = math.radians(bearing_deg)
    return origin[0] + distance_m * math.cos(bearing), origin[1] + distance_m * math.sin(bearing)
