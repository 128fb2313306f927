"""What the six tasks have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import ClassVar, Literal

from proctor.core.errors import ProctorError, unknown
from proctor.core.tabletop import Item, Placement
from proctor.eval_protocols.spa_bench.planning.design import Design, TaskDefinition
from proctor.eval_protocols.spa_bench.planning.questions import ByName, Question
from proctor.study.matrix import Cell


@dataclass(frozen=True)
class TaskCase:
    """A question about a scene."""

    question: Question
    placements: tuple[Placement, ...]
    target: Item | None = None
    """The item that the scene was drawn for. The answer is worked out separately, and must agree."""
    role: str = ""
    """The role of the guest object, if the scene has one."""


type Draw = Callable[[int, Random], Sequence[TaskCase]]
"""Draws one scene's cases.

The number is the turn, which counts up with each use, so choices can alternate.
"""


class Task(ABC):
    """The base of Spa-Bench's tasks: a concept matrix, and ways to draw a scene for each condition.

    A guest is an object that the task's demonstrations never show. A foil is the object that the target must
    be told apart from.
    """

    known_concepts: ClassVar[Collection[str]]
    counterfactual_size: ClassVar[int] = 2

    def __init__(self, name: str, definition: TaskDefinition, design: Design) -> None:
        self.name, self.definition, self.design, self.table = name, definition, design, design.table
        self.objects = [self._item(item_id) for item_id in definition.objects]
        self.guests = [self._item(item_id) for item_id in definition.guests]
        for concept in definition.concepts:
            if concept not in self.known_concepts:
                raise unknown(f"{name} concept", concept, self.known_concepts)
        for concept in definition.absent:
            if concept not in definition.concepts:
                raise unknown(f"absent {name} concept", concept, definition.concepts)
        self.concepts = [concept for concept in definition.concepts if concept not in definition.absent]

    @cached_property
    def arguments(self) -> dict[str, tuple[Item, ...]]:
        """The matrix's columns, with the objects that each stands for."""
        if len({item.name for item in self.objects}) < len(self.objects):
            raise self.definition_error("has two objects of one name. Rename or replace one")
        return {item.name: (item,) for item in self.objects}

    @cached_property
    def cells(self) -> list[Cell]:
        for concept, argument in self.definition.withheld:
            if concept not in self.concepts:
                raise unknown(f"withheld {self.name} concept", concept, self.concepts)
            if argument not in self.arguments:
                raise unknown(f"withheld {self.name} argument", argument, self.arguments)
            if not self.possible(concept, argument):
                raise self.definition_error(
                    f"withholds [{concept}, {argument}], which no scene can show. Remove it"
                )
        return [
            Cell(
                id=f"{row} / {column}",
                row=row,
                column=column,
                status=self._status(row, column),
                row_title=self.row_title(row),
            )
            for row in self.definition.concepts
            for column in self.arguments
        ]

    @cached_property
    def observed(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.status == "observed"]

    @cached_property
    def withheld(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.status == "withheld"]

    def unsupported(self) -> list[Cell]:
        """Withheld cells with an ingredient that no observed cell has."""
        shown = {ingredient for cell in self.observed for ingredient in self._ingredients(cell)}
        return [cell for cell in self.withheld if not shown.issuperset(self._ingredients(cell))]

    def possible(self, concept: str, argument: str) -> bool:
        return True

    def row_title(self, concept: str) -> str:
        return concept

    @abstractmethod
    def spatial(self, cell: Cell, turn: int, rng: Random) -> Sequence[TaskCase]:
        """The one case of an ID or OOD scene."""

    def direct(self, case: TaskCase, rng: Random) -> TaskCase:
        """The control that is matched to an OOD case."""
        assert case.target
        return TaskCase(ByName(case.target.name), case.placements, case.target)

    @abstractmethod
    def with_guests(self) -> list[list[Draw]]:
        """The kinds of cross-task or novel-object scene.

        The inner lists are used in turn, and so are their members.
        """

    def without_intervention(self) -> list[list[Draw]]:
        """Like `with_guests`, for scenes where the arm must stay still.

        A second case is the corrective one.
        """
        return []

    def share_a_scene(self, first: Cell, second: Cell) -> bool:
        return False

    def counterfactual(self, cells: Sequence[Cell], turns: Sequence[int], rng: Random) -> Sequence[TaskCase]:
        """One scene's cases for two cells that share a scene: the first cell's, then the second's."""
        raise NotImplementedError

    def definition_error(self, what: str) -> ProctorError:
        return ProctorError(f"definitions.{self.name} {what}.")

    def some_distractors(self, pool: Sequence[Item], rng: Random) -> list[Item]:
        return rng.sample(pool, rng.randint(0, min(self.definition.distractors, len(pool))))

    def pairs_by_category(self, items: Sequence[Item]) -> dict[str, tuple[Item, ...]]:
        pairs = {item.category: tuple(o for o in items if o.category == item.category) for item in items}
        for category, pair in pairs.items():
            if len(pair) != 2:
                raise self.definition_error(
                    f"has {len(pair)} objects of the category {category!r}. Give it two"
                )
        return pairs

    def _ingredients(self, cell: Cell) -> list[tuple[str, str]]:
        arguments = [item.id for item in self.arguments[cell.column]] or [cell.column]
        return [("concept", cell.row), *(("argument", argument) for argument in arguments)]

    def _status(
        self, concept: str, argument: str
    ) -> Literal["observed", "withheld", "not_applicable", "absent"]:
        if concept in self.definition.absent:
            return "absent"
        if not self.possible(concept, argument):
            return "not_applicable"
        return "withheld" if (concept, argument) in self.definition.withheld else "observed"

    def _item(self, item_id: str) -> Item:
        items = {item.id: item for item in self.design.objects}
        if item_id not in items:
            raise unknown(f"{self.name} object", item_id, items)
        if items[item_id].size_m[1] > self.table.max_grip_m:
            raise self.definition_error(f"uses {item_id}, which is wider than table.max_grip_m. Replace it")
        return items[item_id]
