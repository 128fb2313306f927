"""Relative Size: the largest or the smallest of the objects on the table."""

from functools import partial
from random import Random

from proctor.core.tabletop import Item
from proctor.eval_protocols.spa_bench.planning.answers import clearly_larger
from proctor.eval_protocols.spa_bench.planning.layout import SceneBuilder
from proctor.eval_protocols.spa_bench.planning.questions import BySize
from proctor.eval_protocols.spa_bench.planning.tasks.base import Draw, Task, TaskCase
from proctor.study.matrix import Cell


class RelativeSize(Task):
    """The Relative Size task. A concept is largest or smallest, and an argument is the target object."""

    known_concepts = ("largest", "smallest")

    def possible(self, concept: str, argument: str) -> bool:
        return bool(self._less_extreme(self.arguments[argument][0], concept, self.objects))

    def spatial(self, cell: Cell, turn: int, rng: Random) -> list[TaskCase]:
        return self._draw(self.arguments[cell.column][0], cell.row, None, turn, rng)

    def with_guests(self) -> list[list[Draw]]:
        as_target: list[Draw] = [
            partial(self._draw, guest, extreme, None)
            for guest in self.guests
            for extreme in self.concepts
            if self._less_extreme(guest, extreme, self.objects)
        ]
        as_distractor: list[Draw] = [
            partial(self._draw, target, cell.row, guest)
            for cell in self.observed
            for target in self.arguments[cell.column]
            for guest in self._less_extreme(target, cell.row, self.guests)
        ]
        return [as_target, as_distractor]

    def _less_extreme(self, target: Item, extreme: str, items: list[Item]) -> list[Item]:
        if extreme == "largest":
            return [item for item in items if clearly_larger(target, item, self.design)]
        return [item for item in items if clearly_larger(item, target, self.design)]

    def _draw(self, target: Item, extreme: str, guest: Item | None, turn: int, rng: Random) -> list[TaskCase]:
        less_extreme = self._less_extreme(target, extreme, self.objects)
        foil = guest or rng.choice(less_extreme)
        others = self.some_distractors([item for item in less_extreme if item != foil], rng)
        builder = SceneBuilder(self.table, rng).scatter([target, foil, *others])
        role = "distractor" if guest else "target" if target in self.guests else ""
        return [TaskCase(BySize(extreme), builder.placements, target, role)]
