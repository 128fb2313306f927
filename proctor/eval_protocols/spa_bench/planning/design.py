"""Spa-Bench as data: everything that a plan depends on, apart from its seed."""

from collections import Counter
from typing import Annotated, Literal, Self, get_args

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveFloat, field_validator, model_validator

from proctor.arm.tabletop.goals import Criteria
from proctor.core.tabletop import Item, Table
from proctor.core.values import Frozen

Condition = Literal[
    "id",
    "ood",
    "direct",
    "ood_paraphrase",
    "direct_paraphrase",
    "cross_task",
    "novel_object",
    "no_intervention",
    "corrective",
]
CONDITIONS: tuple[Condition, ...] = get_args(Condition)

PARTNERS: dict[Condition, Condition] = {
    "direct": "ood",
    "ood_paraphrase": "ood",
    "direct_paraphrase": "direct",
    "corrective": "no_intervention",
}
"""For each paired condition, the condition of its partner trial."""

type Texts = Annotated[tuple[str, ...], Field(min_length=1)]
type Count = Annotated[int, Field(ge=0, le=1000)]


class Margins(Frozen):
    """How clearly the right answer must differ from the others for a scene to be used."""

    size_ratio: float = Field(gt=1)
    distance_m: PositiveFloat
    between_m: PositiveFloat
    order_m: PositiveFloat
    relation_m: PositiveFloat


class Wording(Frozen):
    """The sentence templates of one concept, for training and for paraphrases."""

    frames: Texts = ("{phrase}",)
    training: Texts
    paraphrases: Texts

    def templates(self, paraphrased: bool) -> list[str]:
        phrases = self.paraphrases if paraphrased else self.training
        return [frame.replace("{phrase}", phrase) for phrase in phrases for frame in self.frames]


class TaskDefinition(Frozen):
    """The definition of one task: its objects, concepts, withheld cells, trial counts and wording."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    objects: Texts
    guests: tuple[str, ...] = ()
    """Objects that this task's demonstrations never show."""
    concepts: Texts
    withheld: tuple[tuple[str, str], ...]
    absent: tuple[str, ...] = ()
    """Concepts that are neither demonstrated nor tested."""
    distractors: NonNegativeInt = 0
    """The most objects in a scene that its question does not need."""
    counts: dict[Condition, Count]
    counterfactual_families: NonNegativeInt = 0
    wording: dict[str, Wording]

    def count(self, condition: Condition) -> int:
        return self.counts.get(condition, 0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        _refuse_repeats("objects and guests", self.objects + self.guests)
        _refuse_repeats("concepts", self.concepts)
        for condition, partner in PARTNERS.items():
            if self.count(condition) > self.count(partner):
                raise ValueError(f"each {condition} trial needs its own {partner} trial: change the counts")
        return self


class DemoQuota(Frozen):
    """How many demonstrations of each kind one task has."""

    spatial: Count = 0
    masked: Count = 0
    direct: Count = 0
    post_drop_starts: Count = 0

    @property
    def total(self) -> int:
        return self.spatial + self.masked + self.direct


class Demonstrations(Frozen):
    """How many demonstrations the training set has, by task."""

    tasks: dict[str, DemoQuota] = {}
    recovery_starts: NonNegativeInt = 0


class Design(Frozen):
    """Everything that a Spa-Bench plan depends on, apart from its seed."""

    objects: tuple[Item, ...]
    table: Table
    criteria: Criteria
    margins: Margins
    definitions: dict[str, TaskDefinition | None]
    """None for a task that the objects cannot support."""
    demonstrations: Demonstrations = Demonstrations()
    tasks: Texts | None = None
    conditions: Texts | None = None
    fraction: float = Field(default=1.0, gt=0, le=1)
    inventory: str | None = None
    inventory_notes: tuple[str, ...] = ()

    @field_validator("tasks", "conditions", mode="before")
    @classmethod
    def _one_name_is_a_list(cls, names: object) -> object:
        return [names] if isinstance(names, str) else names

    @model_validator(mode="after")
    def _check(self) -> Self:
        _refuse_repeats("object ids", tuple(item.id for item in self.objects))
        wordings = [w for task in self.definitions.values() if task for w in task.wording.values()]
        trained, paraphrased = (
            {text.casefold().rstrip(". ") for wording in wordings for text in wording.templates(kind)}
            for kind in (False, True)
        )
        if both := trained & paraphrased:
            raise ValueError(f"the paraphrase {min(both)!r} is also a training wording: reword it")
        return self


def _refuse_repeats(what: str, names: tuple[str, ...]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{repeated[0]!r} is among the {what} more than once: remove the repeats")
