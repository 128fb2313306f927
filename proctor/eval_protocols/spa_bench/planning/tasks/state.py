"""Object State: two of a kind, of which one is open, closed, upright or upside-down."""

from collections.abc import Sequence
from functools import cached_property, partial
from random import Random

from proctor.core.tabletop import Item, Placement
from proctor.eval_protocols.spa_bench.planning.answers import UnfitSceneError
from proctor.eval_protocols.spa_bench.planning.layout import SceneBuilder
from proctor.eval_protocols.spa_bench.planning.questions import ByName, ByState
from proctor.eval_protocols.spa_bench.planning.tasks.base import Draw, Task, TaskCase
from proctor.study.matrix import Cell

OPPOSITES = {"open": "closed", "closed": "open", "upright": "upside-down", "upside-down": "upright"}


def can_differ(items: Sequence[Item], state: str) -> bool:
    return all({state, OPPOSITES[state]} <= set(item.states) for item in items)


class ObjectState(Task):
    """The Object State task. A concept is a state, and an argument is a category of two objects."""

    known_concepts = OPPOSITES.keys()

    @cached_property
    def arguments(self) -> dict[str, tuple[Item, ...]]:
        return self.pairs_by_category(self.objects)

    def possible(self, concept: str, argument: str) -> bool:
        return can_differ(self.arguments[argument], concept)

    def spatial(self, cell: Cell, turn: int, rng: Random) -> list[TaskCase]:
        return self._draw(self.arguments[cell.column], cell.row, "", turn, rng)

    def direct(self, case: TaskCase, rng: Random) -> TaskCase:
        """The control, in which an object of another category takes the foil's place and state."""
        target = case.target
        assert target
        present = [each.item for each in case.placements]
        spare = [item for item in self.objects if item not in present]
        if not spare:
            raise UnfitSceneError("no object of another category is left to replace the rival")
        builder = SceneBuilder(self.table, rng)
        for each in case.placements:
            if each.item.category == target.category and each.item != target:
                each = _posed(
                    each.model_copy(update={"item": rng.choice(spare)}), each.closed, each.upside_down
                )
            builder = builder.add(each)
        return TaskCase(ByName(target.name), builder.placements, target)

    def with_guests(self) -> list[list[Draw]]:
        return [
            [
                partial(self._draw, pair, state, "candidates")
                for state in self.concepts
                if can_differ(pair, state)
            ]
            for pair in self.pairs_by_category(self.guests).values()
        ]

    def without_intervention(self) -> list[list[Draw]]:
        return [[partial(self._draw_none, cell) for cell in self.observed]]

    def _draw(self, pair: Sequence[Item], state: str, role: str, turn: int, rng: Random) -> list[TaskCase]:
        target, foil = pair[turn % 2], pair[1 - turn % 2]
        states = {target: state, foil: OPPOSITES[state]}
        states |= {item: rng.choice((state, OPPOSITES[state])) for item in self._distractors(pair, rng)}
        return [TaskCase(ByState(target.category, state), self._scene(states, rng), target, role)]

    def _draw_none(self, cell: Cell, turn: int, rng: Random) -> list[TaskCase]:
        pair = self.arguments[cell.column]
        states = dict.fromkeys([*pair, *self._distractors(pair, rng)], OPPOSITES[cell.row])
        return [TaskCase(ByState(cell.column, cell.row), self._scene(states, rng))]

    def _distractors(self, pair: Sequence[Item], rng: Random) -> list[Item]:
        """One other object always stays off the table, for the direct control."""
        others = [item for item in self.objects if item not in pair]
        return self.some_distractors(rng.sample(others, max(len(others) - 1, 0)), rng)

    def _scene(self, states: dict[Item, str], rng: Random) -> tuple[Placement, ...]:
        """A scene in these states.

        The state that is not asked about is the same for all items: upright, or one state of the lid.
        """
        lids_on = rng.random() < 0.5
        closed = {"open": False, "closed": True, "upright": lids_on, "upside-down": lids_on}
        return tuple(
            _posed(each, closed[states[each.item]], states[each.item] == "upside-down")
            for each in SceneBuilder(self.table, rng).scatter(list(states)).placements
        )


def _posed(placement: Placement, closed: bool, upside_down: bool) -> Placement:
    """The placement in these states, as far as its item can take them."""
    can = placement.item.states
    closed = "closed" in can and (closed or "open" not in can)
    return placement.model_copy(
        update={"closed": closed, "upside_down": upside_down and "upside-down" in can}
    )
