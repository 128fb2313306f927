"""Fitting items side by side on the bowl's floor, which is too tight for drawing at random and hoping."""

import math
from collections.abc import Sequence
from random import Random

from proctor.core.footprints import Footprint
from proctor.core.tabletop import Item, Table

_ROUNDS = 60
_SPARE_M = 0.0015
"""Beyond each clearance, so that rounding to the millimetre and the degree keeps it."""


def pack(items: Sequence[Item], table: Table, rng: Random) -> list[Footprint]:
    """Heaps the items in the bowl, then pushes them apart. The caller checks whether that was enough."""
    reach = table.bowl.floor_radius_m / 2
    bodies = [
        _Body(
            item, table, complex(rng.uniform(-reach, reach), rng.uniform(-reach, reach)), rng.randint(-90, 90)
        )
        for item in items
    ]
    for _ in range(_ROUNDS):
        pushes = [one.push_apart(other, table.gap_m) for i, one in enumerate(bodies) for other in bodies[:i]]
        pushes += [body.push_inside(table.bowl.floor_radius_m) for body in bodies]
        if max(pushes, default=0) < _SPARE_M / 3:
            break
    return [body.footprint(table) for body in bodies]


class _Body:
    """An item and its finger room, as two rectangles. Points are complex numbers from the bowl's centre."""

    def __init__(self, item: Item, table: Table, centre: complex, yaw_deg: int) -> None:
        self.item, self.centre, self.yaw_deg = item, centre, yaw_deg
        self.heading = complex(math.cos(math.radians(yaw_deg)), math.sin(math.radians(yaw_deg)))
        self.solid = complex(*item.size_m[:2]) / 2
        self.jaws = complex(table.finger_room_m / 2, item.size_m[1] / 2 + table.finger_room_m)

    def push_apart(self, other: "_Body", gap_m: float) -> float:
        worst = 0.0
        for mine, theirs, clearance_m in (
            (self.solid, other.solid, gap_m),
            (self.jaws, other.solid, 0),
            (self.solid, other.jaws, 0),
        ):
            lack_m, way = min(
                *self._overlaps(mine, other, theirs, 1),
                *other._overlaps(theirs, self, mine, -1),
                key=lambda o: o[0],
            )
            lack_m += clearance_m + _SPARE_M
            if lack_m > 0:
                self.centre -= way * lack_m * 0.7
                other.centre += way * lack_m * 0.7
                worst = max(worst, lack_m)
        return worst

    def push_inside(self, radius_m: float) -> float:
        worst = 0.0
        for half in (self.solid, self.jaws):
            local = self.centre / self.heading
            corner = local + complex(
                math.copysign(half.real, local.real), math.copysign(half.imag, local.imag)
            )
            lack_m = abs(corner) + _SPARE_M - radius_m
            if lack_m > 0:
                self.centre -= corner / abs(corner) * lack_m * self.heading
                worst = max(worst, lack_m)
        return worst

    def footprint(self, table: Table) -> Footprint:
        at = 1000 * (self.centre + complex(table.bowl.x_m, table.bowl.y_m))
        return Footprint(round(at.real) / 1000, round(at.imag) / 1000, self.yaw_deg, *self.item.size_m[:2])

    def _overlaps(
        self, mine: complex, other: "_Body", theirs: complex, sign: int
    ) -> list[tuple[float, complex]]:
        turn, offset = other.heading / self.heading, (other.centre - self.centre) / self.heading
        cos, sin = abs(turn.real), abs(turn.imag)
        along = mine.real + theirs.real * cos + theirs.imag * sin - abs(offset.real)
        across = mine.imag + theirs.real * sin + theirs.imag * cos - abs(offset.imag)
        return [
            (along, math.copysign(1, offset.real) * sign * self.heading),
            (across, math.copysign(1, offset.imag) * sign * self.heading * 1j),
        ]
