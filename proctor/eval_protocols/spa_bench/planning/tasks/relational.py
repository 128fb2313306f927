"""Relational Placement: put one object in front of, behind, to the left or to the right of another."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import combinations
from random import Random
from typing import cast

from proctor.arm.tabletop.goals import DIRECTION_VECTORS, Direction
from proctor.core.footprints import Footprint, edge_gap
from proctor.core.tabletop import Item
from proctor.eval_protocols.spa_bench.planning.answers import answer
from proctor.eval_protocols.spa_bench.planning.layout import SceneBuilder
from proctor.eval_protocols.spa_bench.planning.questions import PlaceBeside
from proctor.eval_protocols.spa_bench.planning.tasks.base import Draw, Task, TaskCase
from proctor.study.matrix import Cell

OPPOSITES: dict[str, Direction] = {"front": "behind", "behind": "front", "left": "right", "right": "left"}


def pair_name(first: Item, second: Item) -> str:
    return f"{first.name} + {second.name}"


class RelationalPlacement(Task):
    """The Relational Placement task. A concept is a direction, and an argument is a pair of objects."""

    known_concepts = OPPOSITES.keys()
    counterfactual_size = 4

    @cached_property
    def arguments(self) -> dict[str, tuple[Item, ...]]:
        return {pair_name(*pair): pair for pair in combinations(self.objects, 2)}

    def spatial(self, cell: Cell, turn: int, rng: Random) -> list[TaskCase]:
        return self._draw(*self._roles(cell, turn), cell.row, rng)

    def direct(self, case: TaskCase, rng: Random) -> TaskCase:
        asked = cast(PlaceBeside, case.question)
        return TaskCase(PlaceBeside(asked.target, asked.reference, None), case.placements, case.target)

    def with_guests(self) -> list[list[Draw]]:
        return [
            [partial(self._draw_guest, guest, role, direction) for direction in self.concepts]
            for guest in self.guests
            for role in ("target", "reference")
        ]

    def without_intervention(self) -> list[list[Draw]]:
        return [[partial(self._draw_satisfied, cell) for cell in self.observed]]

    def share_a_scene(self, first: Cell, second: Cell) -> bool:
        return first.column == second.column and second.row == OPPOSITES[first.row]

    def counterfactual(self, cells: Sequence[Cell], turns: Sequence[int], rng: Random) -> list[TaskCase]:
        builder = self._apart(*self._roles(cells[0], turns[0]), cells[0].row, rng)
        return [_case(*self._roles(cell, turn), cell.row, builder) for cell in cells for turn in (0, 1)]

    def _roles(self, cell: Cell, turn: int) -> tuple[Item, Item]:
        pair = self.arguments[cell.column]
        return pair[turn % 2], pair[1 - turn % 2]

    def _draw(
        self, target: Item, reference: Item, direction: str, rng: Random, role: str = ""
    ) -> list[TaskCase]:
        builder = self._apart(target, reference, direction, rng)
        # The opposite side must be free too, or the scene would show which side is meant.
        answer(
            PlaceBeside(target.name, reference.name, OPPOSITES[direction]), builder.placements, self.design
        )
        return [_case(target, reference, direction, builder, role)]

    def _draw_guest(self, guest: Item, role: str, direction: str, turn: int, rng: Random) -> list[TaskCase]:
        host = rng.choice(self.objects)
        target, reference = (guest, host) if role == "target" else (host, guest)
        return self._draw(target, reference, direction, rng, role)

    def _apart(self, target: Item, reference: Item, direction: str, rng: Random) -> SceneBuilder:
        """The target starts too far off to be near, and at right angles to the axis that is asked about."""
        builder = SceneBuilder(self.table, rng).scatter([reference])
        fixed = builder.shape(reference)
        clear_m = self.design.criteria.edge_gap_m[1] + self.design.margins.relation_m
        radii = clear_m, 1.5 * clear_m + fixed.radius_m + target.size_m[0] / 2
        bearing_deg = _bearing_deg(direction) + rng.choice((-90, 90))
        where = builder.around(fixed.centre, radii, bearing_deg, 0.7 * (90 - self.design.criteria.sector_deg))
        builder = builder.put(target, where, suits=lambda shape: edge_gap(shape, fixed) >= clear_m)
        return builder.scatter(self._distractors(target, reference, rng))

    def _draw_satisfied(self, cell: Cell, turn: int, rng: Random) -> list[TaskCase]:
        """The same scene twice: with the target where it is asked for, then as close on the opposite side."""
        target, reference = self._roles(cell, turn)
        rest = SceneBuilder(self.table, rng).scatter([reference, *self._distractors(target, reference, rng)])
        fixed = rest.shape(reference)
        least, most = self.design.criteria.edge_gap_m
        margin_m = self.design.margins.relation_m
        radii = least, most + fixed.radius_m + target.size_m[0] / 2

        def is_close(shape: Footprint) -> bool:
            return least + margin_m <= edge_gap(shape, fixed) <= most - margin_m

        cases = []
        for side in (cell.row, OPPOSITES[cell.row]):
            where = rest.around(fixed.centre, radii, _bearing_deg(side), self.design.criteria.sector_deg / 2)
            cases.append(_case(target, reference, cell.row, rest.put(target, where, suits=is_close)))
        return cases

    def _distractors(self, target: Item, reference: Item, rng: Random) -> list[Item]:
        return self.some_distractors([item for item in self.objects if item not in (target, reference)], rng)


def _case(target: Item, reference: Item, direction: str, builder: SceneBuilder, role: str = "") -> TaskCase:
    return TaskCase(
        PlaceBeside(target.name, reference.name, cast(Direction, direction)), builder.placements, target, role
    )


def _bearing_deg(direction: str) -> float:
    x, y = DIRECTION_VECTORS[cast(Direction, direction)]
    return math.degrees(math.atan2(y, x))
