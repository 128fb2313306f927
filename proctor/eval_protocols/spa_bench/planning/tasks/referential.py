"""Referential Description: of two of a kind, the one closest to, furthest from or between other objects."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from random import Random

from proctor.core.footprints import Footprint
from proctor.core.tabletop import Item
from proctor.eval_protocols.spa_bench.planning.answers import UnfitSceneError, answer
from proctor.eval_protocols.spa_bench.planning.layout import SceneBuilder
from proctor.eval_protocols.spa_bench.planning.questions import ByReference
from proctor.eval_protocols.spa_bench.planning.tasks.base import Draw, Task, TaskCase
from proctor.study.matrix import Cell

_FLANKING_TRIES = 8


class ReferentialDescription(Task):
    """The Referential Description task.

    A concept is a relation, and an argument is a category of two objects.
    """

    known_concepts = ("closest", "furthest", "between")

    @cached_property
    def arguments(self) -> dict[str, tuple[Item, ...]]:
        pairs = self.pairs_by_category(self.objects)
        if len(pairs) < 2:
            raise self.definition_error(
                "needs two categories, as one's objects are the other's references. Add one"
            )
        return pairs

    def spatial(self, cell: Cell, turn: int, rng: Random) -> list[TaskCase]:
        return self._draw(self.arguments[cell.column], cell.row, "", turn, rng)

    def with_guests(self) -> list[list[Draw]]:
        return [
            [partial(self._draw, pair, relation, "candidates") for relation in self.concepts]
            for pair in self.pairs_by_category(self.guests).values()
        ]

    def without_intervention(self) -> list[list[Draw]]:
        return [[partial(self._draw_missing, cell) for cell in self.observed]]

    def _choose_references(
        self, pair: Sequence[Item], relation: str, rng: Random
    ) -> tuple[list[Item], list[Item]]:
        """The references, and the objects left over."""
        others = [item for item in self.objects if item not in pair]
        rng.shuffle(others)
        needed = 2 if relation == "between" else 1
        return others[:needed], others[needed:]

    def _draw(self, pair: Sequence[Item], relation: str, role: str, turn: int, rng: Random) -> list[TaskCase]:
        references, spare = self._choose_references(pair, relation, rng)
        distractors = self.some_distractors(spare, rng)
        question = ByReference(pair[0].category, relation, tuple(item.name for item in references))
        candidates = SceneBuilder(self.table, rng).scatter(pair)
        # The candidates stand only where either could be the answer. Otherwise the one nearer the middle
        # of the table would more often be the closest, and the one at the edge the furthest.
        scenes = []
        for target, foil in (pair, pair[::-1]):
            shapes = candidates.shape(target), candidates.shape(foil)
            if relation == "between":
                builder = self._flank(candidates, shapes[0], references)
            else:
                near, far = shapes if relation == "closest" else shapes[::-1]
                builder = candidates.put(
                    references[0], candidates.anywhere, suits=partial(self._nearer, near, far)
                )
            scenes.append(builder.scatter(distractors).placements)
            answer(question, scenes[-1], self.design)
        return [TaskCase(question, scenes[turn % 2], pair[turn % 2], role)]

    def _nearer(self, near: Footprint, far: Footprint, reference: Footprint) -> bool:
        lead_m = math.dist(far.centre, reference.centre) - math.dist(near.centre, reference.centre)
        return lead_m > self.design.margins.distance_m

    def _flank(self, builder: SceneBuilder, middle: Footprint, references: list[Item]) -> SceneBuilder:
        span = middle.width_m / 2 + self.table.gap_m, 2 * self.table.finger_room_m + middle.radius_m
        first, second = ((span[0], span[1] + item.size_m[0] / 2) for item in references)
        for _ in range(_FLANKING_TRIES):
            flanked = builder.put(references[0], builder.around(middle.centre, first))
            x_m, y_m = flanked.shape(references[0]).centre
            opposite_deg = math.degrees(math.atan2(middle.y_m - y_m, middle.x_m - x_m))
            try:
                return flanked.put(references[1], builder.around(middle.centre, second, opposite_deg, 10))
            except UnfitSceneError:
                continue
        raise UnfitSceneError("there is no room for a reference on each side of the target")

    def _draw_missing(self, cell: Cell, turn: int, rng: Random) -> list[TaskCase]:
        """Other objects stand in for the two candidates, so an emptier table is no clue."""
        references, spare = self._choose_references(self.arguments[cell.column], cell.row, rng)
        builder = SceneBuilder(self.table, rng).scatter(
            [*references, *spare[:2], *self.some_distractors(spare[2:], rng)]
        )
        return [
            TaskCase(
                ByReference(cell.column, cell.row, tuple(r.name for r in references)), builder.placements
            )
        ]
