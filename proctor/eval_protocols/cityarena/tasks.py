"""The benchmark's tasks and task families, and their conversion to and from trials."""

from dataclasses import dataclass
from typing import Literal, Self

from pydantic import NonNegativeInt, model_validator

from proctor.core.errors import unknown
from proctor.core.navigation import Pose2D
from proctor.core.utils.spreadsheets import normalise, spelling_key
from proctor.core.values import Frozen
from proctor.study.records import Trial

FamilyId = Literal[
    "localization",
    "landmark_search_language",
    "landmark_search_image",
    "language_guided_navigation",
    "relational_spatial_reasoning",
    "map_navigation",
    "counting",
]
GRID_SIDE = 5


@dataclass(frozen=True)
class TaskFamily:
    """One of the benchmark's seven kinds of task, and how it is scored."""

    id: FamilyId
    """Also the stem of its CSV file."""
    title: str
    metric: Literal["exact_match", "coordinate_match", "mean_relative_accuracy", "fuzzy_match"]
    needs: tuple[str, ...]
    """The fields that its tasks must fill."""
    radius_m: float | None = None

    @property
    def type_name(self) -> str:
        return self.title.title().replace(" ", "")


_IN_RUNNING_ORDER = (
    TaskFamily("localization", "Localization", "exact_match", ("cell", "reference")),
    TaskFamily(
        "landmark_search_language",
        "Landmark Search with Language",
        "coordinate_match",
        ("goal", "landmark"),
        10,
    ),
    TaskFamily(
        "landmark_search_image", "Landmark Search with Image", "coordinate_match", ("goal", "reference"), 10
    ),
    TaskFamily(
        "language_guided_navigation",
        "Language Guided Navigation",
        "coordinate_match",
        ("goal", "directions"),
        10,
    ),
    TaskFamily(
        "relational_spatial_reasoning",
        "Relational Spatial Reasoning",
        "fuzzy_match",
        ("landmark", "relation", "name"),
    ),
    TaskFamily("map_navigation", "Map Navigation", "coordinate_match", ("goal", "reference"), 20),
    TaskFamily("counting", "Counting", "mean_relative_accuracy", ("counted", "area", "count")),
)
FAMILIES: dict[FamilyId, TaskFamily] = {family.id: family for family in _IN_RUNNING_ORDER}
_WORDS = ("landmark", "directions", "relation", "counted", "area")


class CityTask(Frozen):
    """One task of the benchmark: its start, its wording and its right answer."""

    id: NonNegativeInt
    family: FamilyId
    start_index: NonNegativeInt
    """A row of the world's table of directed segments."""
    difficulty: str = ""

    landmark: str = ""
    """The place to find, or a relation's anchor. With a reference image it is never shown."""
    directions: str = ""
    relation: str = ""
    counted: str = ""
    area: str = ""
    text: str = ""
    """The task's complete wording, if its source provides one."""
    reference: str = ""
    """The key of its reference image, which the task's source can open."""
    map_id: str = ""

    goal: Pose2D | None = None
    cell: tuple[int, int] | None = None
    """The start's cell on the map's grid: x grows eastwards, and y southwards."""
    count: NonNegativeInt | None = None
    name: str = ""
    """The answer to a relational task."""

    repaired_goal: Pose2D | None = None
    """Where a goal that lies outside the world was probably meant to be."""
    repeat_of: int | None = None
    """The id of an earlier task in the plan that is identical apart from its id."""

    @model_validator(mode="after")
    def _has_what_its_family_needs(self) -> Self:
        needed = (field for field in self.kind.needs if not (self.text and field in _WORDS))
        if missing := [field for field in needed if getattr(self, field) in (None, "")]:
            raise ValueError(f"a {self.kind.title} task needs {' and '.join(missing)}")
        return self

    @property
    def kind(self) -> TaskFamily:
        return FAMILIES[self.family]

    @property
    def shows_map(self) -> bool:
        """Whether the agent sees the live map, which would reveal the answer to a localization task."""
        return self.family != "localization"

    @property
    def words(self) -> dict[str, str]:
        """The fields that a prompt may quote."""
        return {field: getattr(self, field) for field in _WORDS if field in self.kind.needs}

    @property
    def expected(self) -> str:
        """The right answer, as upstream writes it."""
        if self.goal:
            return f"x:{_short(self.goal.x_m)} y:{_short(self.goal.y_m)}"
        if self.cell:
            return "x:{} y:{}".format(*self.cell)
        return self.name or str(self.count)

    def trial(self, condition: str, instruction: str) -> Trial:
        # Tasks that share a start and a goal are not independent evidence.
        route = f"from-{self.start_index}-to-{self.expected}".replace(" ", "-").replace(":", "")
        return Trial(
            id=str(self.id),
            task=self.family,
            condition=condition,
            family=route if self.goal else str(self.id),
            instruction=instruction,
            tags={
                "difficulty": self.difficulty,
                "landmark": self.landmark,
                "map_id": self.map_id,
                "answer": self.expected,
            },
            setup=self.model_dump(mode="json", exclude_defaults=True),
        )

    @classmethod
    def of(cls, trial: Trial) -> Self:
        return cls.model_validate(trial.setup)


def difficulty_named(text: str) -> str:
    return normalise(text).replace("_", " ").capitalize()


def family_named(name: str) -> TaskFamily:
    """Finds a family by its id, its title or its type name, ignoring case."""
    for family in FAMILIES.values():
        if spelling_key(name) in (spelling_key(family.id), spelling_key(family.title)):
            return family
    raise unknown("family of tasks", name, FAMILIES)


def _short(number: float) -> str:
    return f"{number:.2f}".rstrip("0").rstrip(".")
