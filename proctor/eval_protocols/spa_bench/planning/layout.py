"""Putting things on the table at random, in reach and with room for the jaws round every one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Self

from proctor.core import footprints as plane
from proctor.core.footprints import Footprint, Point, footprint
from proctor.core.tabletop import Item, Placement, Table
from proctor.eval_protocols.spa_bench.planning.answers import UnfitSceneError
from proctor.eval_protocols.spa_bench.planning.packing import pack

_TRIES = 40


@dataclass(frozen=True)
class Layout:
    """A scene so far. Each method returns a longer one, or raises UnfitSceneError."""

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
        """At the first point from `where` that fits and suits, to the millimetre and the degree."""
        others = self._shapes()
        for _ in range(_TRIES):
            x_m, y_m = (round(1000 * value) / 1000 for value in where())
            yaw_deg = self.rng.randint(-max_yaw_deg, max_yaw_deg)
            shape = Footprint(x_m, y_m, yaw_deg, *item.size_m[:2])
            if self._fits(shape, False, others) and suits(shape):
                placed = Placement(item=item, x_m=x_m, y_m=y_m, yaw_deg=yaw_deg)
                return replace(self, placements=(*self.placements, placed))
        raise UnfitSceneError(f"there is no room for the {item.name} on the table")

    def scatter(self, items: Sequence[Item]) -> Self:
        """In a random order, as whatever is placed first has more of the table to choose from."""
        layout = self
        for item in self.rng.sample(items, len(items)):
            layout = layout.put(item, self.anywhere)
        return layout

    def fill_bowl(self, items: Sequence[Item]) -> Self:
        layout = self
        for item, (x_m, y_m, yaw_deg, *_) in zip(items, pack(items, self.table, self.rng), strict=True):
            layout = layout.add(Placement(item=item, x_m=x_m, y_m=y_m, yaw_deg=yaw_deg, in_bowl=True))
        return layout

    def anywhere(self) -> Point:
        return self.around((0, 0), self.table.reach_m, 0, self.table.max_bearing_deg)()

    def around(
        self, centre: Point, radii_m: tuple[float, float], bearing_deg: float = 0, spread_deg: float = 180
    ) -> Callable[[], Point]:
        """Draws evenly from a slice of a ring."""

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
