"""Fitting items side by side on the bowl's floor, which is too tight for drawing at random and hoping.

Points and directions are complex numbers, measured from the bowl's centre.
"""

import math
from collections.abc import Sequence
from itertools import combinations
from random import Random

from proctor.core.footprints import Footprint, finger_room
from proctor.core.tabletop import Item, Table

_ROUNDS = 30
_SPARE_M = 0.0015
"""Beyond each clearance, so that rounding to the millimetre and the degree keeps it."""
_LEVER_M = 0.015
"""A push this far off an item's centre turns it as much as it shifts it."""


def pack(items: Sequence[Item], table: Table, rng: Random) -> list[Footprint]:
    """Heaps the items in the bowl, then pushes them apart. The caller checks whether that was enough."""
    bodies = [_Body(item, table, rng) for item in items]
    for _ in range(_ROUNDS):
        lacks_m = [body.leave_wall(box) for body in bodies for box in (body.solid, body.jaws)]
        for one, other in combinations(bodies, 2):
            lacks_m.append(_part(one, one.solid, other, other.solid, table.gap_m))
            lacks_m.append(_part(one, one.jaws, other, other.solid, 0))
            lacks_m.append(_part(one, one.solid, other, other.jaws, 0))
        if max(lacks_m, default=0) < _SPARE_M / 3:
            break
    return [body.footprint() for body in bodies]


class _Body:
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


def _part(one: _Body, box: complex, other: _Body, other_box: complex, clearance_m: float) -> float:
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
