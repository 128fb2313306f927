"""Places items on the table at random, within reach and with room for the jaws around each one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from random import Random
from typing import Self

from proctor.core import footprints as plane
from proctor.core.footprints import Footprint, Point, finger_room, footprint
from proctor.core.tabletop import Item, Placement, Table
from proctor.eval_protocols.spa_bench.planning.answers import UnfitSceneError

_PACKING_ROUNDS = 30
_SPARE_M = 0.0015
"""Added to each clearance, so that it survives rounding to the millimetre and the degree."""
_LEVER_M = 0.015
"""A push this far off an item's centre turns it as much as it shifts it."""

_PLACEMENT_TRIES = 40


@dataclass(frozen=True)
class SceneBuilder:
    """A partly built scene. Each method returns a copy with more items, or raises `UnfitSceneError`."""

    table: Table
    rng: Random
    placements: tuple[Placement, ...] = ()

    def add(self, placement: Placement) -> Self:
        if not self._fits(footprint(placement), placement.in_bowl, self._shapes()):
            where = "in the bowl" if placement.in_bowl else "on the table"
            raise UnfitSceneError(f"there is no room for the {placement.item.name} {where}")
        return replace(self, placements=(*self.placements, placement))

    def put(
        self,
        item: Item,
        where: Callable[[], Point],
        *,
        max_yaw_deg: int = 90,
        suits: Callable[[Footprint], bool] = lambda _: True,
    ) -> Self:
        """Place an item at the first point from `where` that fits and that `suits` accepts.

        Its pose is rounded to the millimetre and the degree.
        """
        others = self._shapes()
        for _ in range(_PLACEMENT_TRIES):
            x_m, y_m = (round(1000 * value) / 1000 for value in where())
            yaw_deg = self.rng.randint(-max_yaw_deg, max_yaw_deg)
            shape = Footprint(x_m, y_m, yaw_deg, *item.size_m[:2])
            if self._fits(shape, False, others) and suits(shape):
                placed = Placement(item=item, x_m=x_m, y_m=y_m, yaw_deg=yaw_deg)
                return replace(self, placements=(*self.placements, placed))
        raise UnfitSceneError(f"there is no room for the {item.name} on the table")

    def scatter(self, items: Sequence[Item]) -> Self:
        """Place items anywhere. The order is random, since the first has more of the table to choose from."""
        builder = self
        for item in self.rng.sample(items, len(items)):
            builder = builder.put(item, self.anywhere)
        return builder

    def fill_bowl(self, items: Sequence[Item]) -> Self:
        builder = self
        for item, (x_m, y_m, yaw_deg, *_) in zip(items, _pack(items, self.table, self.rng), strict=True):
            builder = builder.add(Placement(item=item, x_m=x_m, y_m=y_m, yaw_deg=yaw_deg, in_bowl=True))
        return builder

    def anywhere(self) -> Point:
        return self.around((0, 0), self.table.reach_m, 0, self.table.max_bearing_deg)()

    def around(
        self, centre: Point, radii_m: tuple[float, float], bearing_deg: float = 0, spread_deg: float = 180
    ) -> Callable[[], Point]:
        """A function that draws points uniformly from a sector of a ring."""

        def draw() -> Point:
            radius = math.sqrt(self.rng.uniform(radii_m[0] ** 2, radii_m[1] ** 2))
            angle = math.radians(bearing_deg + self.rng.uniform(-spread_deg, spread_deg))
            return centre[0] + radius * math.cos(angle), centre[1] + radius * math.sin(angle)

        return draw

    def shape(self, item: Item) -> Footprint:
        return next(footprint(each) for each in self.placements if each.item.id == item.id)

    def _shapes(self) -> list[Footprint]:
        return [footprint(each) for each in self.placements]

    def _fits(self, shape: Footprint, in_bowl: bool, others: list[Footprint]) -> bool:
        table = self.table
        if in_bowl:
            # The bowl may straddle the limit on bearing: every task needs the arm to turn to it anyway.
            placed = table.reach_m[0] <= round(math.hypot(*shape.centre), 9) <= table.reach_m[1]
            placed = placed and plane.on_bowl_floor(shape, table.bowl)
            placed = placed and all(plane.apart(shape, other, table.gap_m) for other in others)
        else:
            placed = plane.is_free(shape, others, table)
        return (
            placed
            and plane.has_finger_room(shape, others, table)
            and all(plane.apart(shape, plane.finger_room(other, table)) for other in others)
        )


def _pack(items: Sequence[Item], table: Table, rng: Random) -> list[Footprint]:
    """Drop the items into the bowl at random, then push them apart. The caller checks the result."""
    bodies = [_PackedItem(item, table, rng) for item in items]
    for _ in range(_PACKING_ROUNDS):
        lacks_m = [body.leave_wall(box) for body in bodies for box in (body.solid, body.jaws)]
        for one, other in combinations(bodies, 2):
            lacks_m.append(_push_apart(one, one.solid, other, other.solid, table.gap_m))
            lacks_m.append(_push_apart(one, one.jaws, other, other.solid, 0))
            lacks_m.append(_push_apart(one, one.solid, other, other.jaws, 0))
        if max(lacks_m, default=0) < _SPARE_M / 3:
            break
    return [body.footprint() for body in bodies]


class _PackedItem:
    """An item and its finger room: two boxes, each given by its half length and half width."""

    def __init__(self, item: Item, table: Table, rng: Random) -> None:
        self._bowl, self._shape = table.bowl, Footprint(0, 0, 0, *item.size_m[:2])
        shapes = self._shape, finger_room(self._shape, table)
        self.solid, self.jaws = (complex(shape.length_m, shape.width_m) / 2 for shape in shapes)
        self.centre = complex(rng.uniform(-0.6, 0.6), rng.uniform(-0.6, 0.6)) * table.bowl.floor_radius_m
        self.heading = _unit(complex(rng.uniform(0.01, 1), rng.uniform(-1, 1)))

    def corner(self, box: complex, towards: complex) -> complex:
        local = towards / self.heading
        half = complex(math.copysign(box.real, local.real), math.copysign(box.imag, local.imag))
        return self.centre + half * self.heading

    def push(self, at: complex, way: complex, distance_m: float) -> None:
        lever = ((at - self.centre).conjugate() * way).imag / _LEVER_M
        shift_m = distance_m / (1 + lever * lever)
        self.centre += way * shift_m
        self.heading = _unit(self.heading * complex(1, shift_m * lever / _LEVER_M))

    def leave_wall(self, box: complex) -> float:
        corner = self.corner(box, self.centre)
        lack_m = abs(corner) + _SPARE_M - self._bowl.floor_radius_m
        if lack_m > 0:
            self.push(corner, -_unit(corner), 1.4 * lack_m)
        return lack_m

    def footprint(self) -> Footprint:
        at_mm = 1000 * (self.centre + complex(self._bowl.x_m, self._bowl.y_m))
        yaw_deg = (round(math.degrees(math.atan2(self.heading.imag, self.heading.real))) + 90) % 180 - 90
        return self._shape._replace(
            x_m=round(at_mm.real) / 1000, y_m=round(at_mm.imag) / 1000, yaw_deg=yaw_deg
        )


def _push_apart(
    one: _PackedItem, box: complex, other: _PackedItem, other_box: complex, clearance_m: float
) -> float:
    """Pushes two boxes apart by the shortest way, and returns how much clearance they lacked."""
    sides = []
    for owner, half, intruder, its_box in ((one, box, other, other_box), (other, other_box, one, box)):
        for axis, extent_m in ((owner.heading, half.real), (owner.heading * 1j, half.imag)):
            normal = axis * math.copysign(1, ((intruder.centre - owner.centre) / axis).real)
            corner = intruder.corner(its_box, -normal)
            lack_m = extent_m + clearance_m + _SPARE_M - ((corner - owner.centre) / normal).real
            if lack_m <= 0:
                return 0
            sides.append((lack_m, owner, intruder, corner, normal))
    lack_m, owner, intruder, corner, normal = min(sides, key=lambda side: side[0])
    owner.push(corner, -normal, 0.7 * lack_m)
    intruder.push(corner, normal, 0.7 * lack_m)
    return lack_m


def _unit(direction: complex) -> complex:
    return direction / math.sqrt(direction.real * direction.real + direction.imag * direction.imag)
