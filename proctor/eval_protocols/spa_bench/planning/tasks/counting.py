"""Counting: add one object to the bowl or take one out, so that it holds the number asked for."""

from collections.abc import Sequence
from functools import cached_property, partial
from random import Random
from typing import cast

from proctor.core.tabletop import Item, Placement
from proctor.eval_protocols.spa_bench.planning.layout import SceneBuilder
from proctor.eval_protocols.spa_bench.planning.questions import AddOrRemove, MakeCount
from proctor.eval_protocols.spa_bench.planning.tasks.base import Draw, Task, TaskCase
from proctor.eval_protocols.spa_bench.planning.wording import NUMBERS
from proctor.study.matrix import Cell


class Counting(Task):
    """The Counting task. A concept is the bowl's final count, and an argument is addition or removal."""

    known_concepts = tuple(str(count) for count in range(len(NUMBERS)))

    @cached_property
    def arguments(self) -> dict[str, tuple[Item, ...]]:
        return {"addition": (), "removal": ()}

    def possible(self, concept: str, argument: str) -> bool:
        return all(0 <= count <= len(self.objects) for count in (int(concept), _start(concept, argument)))

    def row_title(self, concept: str) -> str:
        return f"end with {concept} in the bowl"

    def spatial(self, cell: Cell, turn: int, rng: Random) -> list[TaskCase]:
        return self.counterfactual([cell], [turn], rng)

    def direct(self, case: TaskCase, rng: Random) -> TaskCase:
        removing = cast(MakeCount, case.question).count < sum(each.in_bowl for each in case.placements)
        target = rng.choice([each.item for each in case.placements if each.in_bowl == removing])
        return TaskCase(
            AddOrRemove(target.name, "removal" if removing else "addition"), case.placements, target
        )

    def with_guests(self) -> list[list[Draw]]:
        """As the target, the guest is the only object that may be moved; as a distractor, it may not be."""
        cells = {
            "target": [cell for cell in self.observed if cell.column == "addition" or cell.row == "0"],
            "distractor": [cell for cell in self.observed if _start(cell.row, cell.column) > 0],
        }
        return [
            [partial(self._draw_guest, guest, role, cell) for guest in self.guests for cell in cells[role]]
            for role in cells
        ]

    def without_intervention(self) -> list[list[Draw]]:
        return [
            [partial(self._draw_satisfied, count) for count in sorted({int(c.row) for c in self.observed})]
        ]

    def share_a_scene(self, first: Cell, second: Cell) -> bool:
        return first != second and _start(first.row, first.column) == _start(second.row, second.column)

    def counterfactual(self, cells: Sequence[Cell], turns: Sequence[int], rng: Random) -> list[TaskCase]:
        scene = self._scene(self._shuffled(rng), _start(cells[0].row, cells[0].column), rng)
        return [TaskCase(MakeCount(int(cell.row)), scene) for cell in cells]

    def _draw_guest(self, guest: Item, role: str, cell: Cell, turn: int, rng: Random) -> list[TaskCase]:
        start, hosts = _start(cell.row, cell.column), self._shuffled(rng)
        if (cell.column == "removal") == (role == "target"):
            items = [guest, *hosts[1:]]
        else:
            items = [*hosts[: start if role == "target" else max(start, len(hosts) - 1)], guest]
        return [TaskCase(MakeCount(int(cell.row)), self._scene(items, start, rng), role=role)]

    def _draw_satisfied(self, count: int, turn: int, rng: Random) -> list[TaskCase]:
        return [TaskCase(MakeCount(count), self._scene(self._shuffled(rng), count, rng))]

    def _shuffled(self, rng: Random) -> list[Item]:
        return rng.sample(self.objects, len(self.objects))

    def _scene(self, items: list[Item], in_bowl: int, rng: Random) -> tuple[Placement, ...]:
        return SceneBuilder(self.table, rng).fill_bowl(items[:in_bowl]).scatter(items[in_bowl:]).placements


def _start(goal: str, operation: str) -> int:
    """How many objects the bowl holds at first."""
    return int(goal) + (1 if operation == "removal" else -1)
