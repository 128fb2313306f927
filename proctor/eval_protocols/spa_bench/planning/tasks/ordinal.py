"""Ordinal Position: the k-th object of a row, from the robot's left or right."""

from collections.abc import Sequence
from functools import partial
from random import Random

from proctor.core.tabletop import Item, Placement
from proctor.eval_protocols.spa_bench.planning.layout import SceneBuilder
from proctor.eval_protocols.spa_bench.planning.questions import ByPosition
from proctor.eval_protocols.spa_bench.planning.tasks.base import Draw, Task, TaskCase
from proctor.study.matrix import Cell

SLOTS = {f"n={length} L{slot}": (length, slot) for length in range(2, 7) for slot in range(1, length + 1)}
"""Each concept's row length, and its slot from the left."""

_PLACES = ("1st", "2nd", "3rd", "4th", "5th", "6th")
_MAX_YAW_DEG = 15
_STAGGER_M = 0.005
_SLACK_M = 0.025


class OrdinalPosition(Task):
    """The Ordinal Position task. A concept is a slot in a row, and an argument is the object in it."""

    known_concepts = SLOTS.keys()

    def possible(self, concept: str, argument: str) -> bool:
        return SLOTS[concept][0] <= len(self.objects)

    def row_title(self, concept: str) -> str:
        length, slot = SLOTS[concept]
        return f"row of {length}, {_PLACES[slot - 1]} from left"

    def spatial(self, cell: Cell, turn: int, rng: Random) -> list[TaskCase]:
        return self.counterfactual([cell], [turn], rng)

    def with_guests(self) -> list[list[Draw]]:
        slots = list(dict.fromkeys(cell.row for cell in self.observed))
        return [
            [partial(self._draw_guest, guest, slot, guest) for guest in self.guests for slot in slots],
            [
                partial(self._draw_guest, guest, cell.row, self.arguments[cell.column][0])
                for guest in self.guests
                for cell in self.observed
            ],
        ]

    def without_intervention(self) -> list[list[Draw]]:
        """The longest row is left out if it can be, as no training prompt counts past it."""
        lengths = sorted({SLOTS[cell.row][0] for cell in self.observed})
        return [[partial(self._draw_past_the_end, length)] for length in lengths[:-1] or lengths]

    def share_a_scene(self, first: Cell, second: Cell) -> bool:
        differ = first.row != second.row and first.column != second.column
        return differ and SLOTS[first.row][0] == SLOTS[second.row][0]

    def counterfactual(self, cells: Sequence[Cell], turns: Sequence[int], rng: Random) -> list[TaskCase]:
        targets = {SLOTS[cell.row][1]: self.arguments[cell.column][0] for cell in cells}
        row = self._row(SLOTS[cells[0].row][0], targets, rng)
        return [
            TaskCase(_question(cell.row, turn), row, target)
            for cell, turn, target in zip(cells, turns, targets.values(), strict=True)
        ]

    def _draw_guest(self, guest: Item, concept: str, target: Item, turn: int, rng: Random) -> list[TaskCase]:
        length, slot = SLOTS[concept]
        taken = {slot: target}
        if target != guest:
            taken[rng.choice([other for other in range(1, length + 1) if other != slot])] = guest
        role = "target" if target == guest else "distractor"
        return [TaskCase(_question(concept, turn), self._row(length, taken, rng), target, role)]

    def _draw_past_the_end(self, length: int, turn: int, rng: Random) -> list[TaskCase]:
        return [TaskCase(ByPosition(length + 1, "right" if turn % 2 else "left"), self._row(length, {}, rng))]

    def _row(self, length: int, taken: dict[int, Item], rng: Random) -> tuple[Placement, ...]:
        """Evenly spaced across the table, each item pointing roughly away from the robot."""
        spare = [item for item in self.objects if item not in taken.values()]
        rng.shuffle(spare)
        items = [taken.get(slot) or spare.pop() for slot in range(1, length + 1)]
        widest_m = sum(sorted(item.size_m[1] for item in items)[-2:]) / 2
        room_m = max(self.table.finger_room_m, self.table.gap_m)
        pitch_m = max(widest_m + room_m, self.design.margins.order_m) + rng.uniform(0.2, 1) * _SLACK_M
        builder = SceneBuilder(self.table, rng)
        x_m, middle_m = rng.uniform(*self.table.reach_m), rng.uniform(-0.5, 0.5) * self.table.reach_m[1]
        for index, item in enumerate(items):
            mark = x_m, middle_m + ((length - 1) / 2 - index) * pitch_m
            builder = builder.put(item, builder.around(mark, (0, _STAGGER_M)), max_yaw_deg=_MAX_YAW_DEG)
        return builder.placements


def _question(concept: str, turn: int) -> ByPosition:
    length, slot = SLOTS[concept]
    return ByPosition(length + 1 - slot, "right") if turn % 2 else ByPosition(slot, "left")
