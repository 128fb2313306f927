"""What to report, as data, so that a study reports without its protocol installed.

Wherever a field names a condition, a subset will do too. A study may lack any of them.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from proctor.core.values import Frozen
from proctor.study.matrix import Matrix
from proctor.study.measures import SUCCESS, Flag, Map, Metric, MetricChange
from proctor.study.vocabulary import Vocabulary

ALL_TASKS = "all"
_SECTIONS_OF_EVERY_REPORT = ("overview", "planned_tests", "all_results", "departures", "provenance")


class Subset(Frozen):
    """The trials of `condition` that a trial of `paired_from` is paired with. With neither, every trial."""

    id: str
    title: str
    condition: str = ""
    paired_from: str = ""

    @property
    def is_everything(self) -> bool:
        return not (self.condition or self.paired_from)


class TaskGroup(Frozen):
    """Tasks that are totalled together, in the named conditions."""

    id: str
    title: str
    tasks: tuple[str, ...]
    conditions: tuple[str, ...]


class Comparison(Frozen):
    """Within one policy: each trial of `first`, minus the trial of `second` that it is paired with."""

    id: str
    title: str
    first: str
    second: str


class Primary(Frozen):
    """The one outcome that conclusions are drawn on: `metric` in `condition`, over all tasks.

    Its tests are every pair of policies, and each of `comparisons` for every policy.
    """

    condition: str
    comparisons: tuple[str, ...] = ()
    metric: str = SUCCESS.id


class _Section(Frozen):
    id: str = Field(pattern=r"^[a-z0-9_]+$")
    """Also the name of its files."""
    title: str
    text: str = ""


class RatesSection(_Section):
    kind: Literal["rates"]
    conditions: tuple[str, ...]
    by_task: bool = False
    total: str = ALL_TASKS
    """Or a task group."""
    about: tuple[str, ...] = ()
    """If given, a study with none of these conditions goes without the section."""


class PairedSection(_Section):
    kind: Literal["paired"]
    comparisons: tuple[str, ...]
    by_task: bool = False
    metrics: tuple[str, ...] = (SUCCESS.id,)


class PoliciesSection(_Section):
    """Policy against policy, task by task."""

    kind: Literal["policies"]
    condition: str
    metrics: tuple[str, ...] = (SUCCESS.id,)


class ConsistencySection(_Section):
    """How many of the sets of trials that share a value of `tag` succeeded in every member."""

    kind: Literal["consistency"]
    tag: str


class FailuresSection(_Section):
    """The failure modes of `condition` by task, and of every condition in total."""

    kind: Literal["failures"]
    condition: str


class MatricesSection(_Section):
    """Success in each cell of the concept matrices, over the trials of `conditions`."""

    kind: Literal["matrices"]
    conditions: tuple[str, ...]


class MetricsSection(_Section):
    """A row for each policy and a column for each metric, in each condition."""

    kind: Literal["metrics"]
    metrics: tuple[str, ...]
    conditions: tuple[str, ...]
    by_task: bool = False
    by_tag: str = ""
    """Adds the rows for each value of this tag of the trials."""


class TasksSection(_Section):
    """A column for each task and for their plain mean, and a radar chart."""

    kind: Literal["tasks"]
    condition: str
    metric: str = SUCCESS.id
    chance: dict[str, float] = {}
    """What guessing scores, by task."""


class ChangesSection(_Section):
    kind: Literal["changes"]
    changes: tuple[MetricChange, ...]
    conditions: tuple[str, ...]


class FlagsSection(_Section):
    kind: Literal["flags"]
    flags: tuple[Flag, ...]


class RoutesSection(_Section):
    """Each policy's routes in `condition`, on the map."""

    kind: Literal["routes"]
    condition: str


type SectionSpec = (
    RatesSection
    | PairedSection
    | PoliciesSection
    | ConsistencySection
    | FailuresSection
    | MatricesSection
    | MetricsSection
    | TasksSection
    | ChangesSection
    | FlagsSection
    | RoutesSection
)


class ReportSpec(Frozen):
    title: str
    vocabulary: Vocabulary
    introduction: str = ""
    """What a reader new to the protocol needs to follow the conclusions."""
    caveats: tuple[str, ...] = ()
    """What a reader must know before quoting a number. They stand above the conclusions."""
    methods: dict[str, str] = {}
    """Further rows of the provenance, such as the world and the source of the tasks."""
    attempts: Literal["rollouts", "journeys"] = "rollouts"
    """An arm's rollout has videos. A model's journey has a trace, which the report replays."""
    metrics: tuple[Metric, ...] = ()
    maps: tuple[Map, ...] = ()
    matrices: tuple[Matrix, ...] = ()
    subsets: tuple[Subset, ...] = ()
    task_groups: tuple[TaskGroup, ...] = ()
    comparisons: tuple[Comparison, ...] = ()
    primary: Primary | None = None
    headline: tuple[str, ...] = ()
    """The conditions whose rates open the report."""
    headline_metrics: tuple[str, ...] = (SUCCESS.id,)
    sections: tuple[Annotated[SectionSpec, Field(discriminator="kind")], ...] = ()

    @property
    def condition_titles(self) -> dict[str, str]:
        return {term.id: term.title for term in self.vocabulary.conditions} | {
            s.id: s.title for s in self.subsets
        }

    @property
    def families(self) -> str:
        """What to call them."""
        return "scene families" if self.attempts == "rollouts" else "independent cases"

    @property
    def leads_with_success(self) -> bool:
        """Alone, and under that name."""
        return [self.metric(name) for name in self.headline_metrics] == [SUCCESS]

    def metric(self, name: str) -> Metric:
        """`success` needs no definition, and one gives it another title."""
        return next(metric for metric in (*self.metrics, SUCCESS) if metric.id == name)

    @model_validator(mode="after")
    def _metrics_resolve(self) -> Self:
        defined = [metric.id for metric in self.metrics]
        _check("metric", defined if SUCCESS.id in defined else [SUCCESS.id, *defined], self._metrics_named())
        _check("map", [found.id for found in self.maps], ())
        success = self.metric(SUCCESS.id)
        if success.kind != "rate" or success.of or success.unfinished_as_zero or success.better != "higher":
            raise ValueError("success is the rate of successes in scored trials: give this metric another id")
        for change in self.changes:
            first, second = self.metric(change.first), self.metric(change.second)
            if (first.kind, first.limits, first.unit) != (second.kind, second.limits, second.unit):
                raise ValueError(f"the two metrics of {change.id!r} differ in kind, limits or unit")
        _check("comparison", [c.id for c in self.comparisons] + [c.id for c in self.changes], ())
        return self

    @property
    def changes(self) -> list[MetricChange]:
        return [
            c for section in self.sections if isinstance(section, ChangesSection) for c in section.changes
        ]

    def _metrics_named(self) -> Iterable[str]:
        yield from self.headline_metrics
        if self.primary:
            yield self.primary.metric
        for change in self.changes:
            yield from (change.first, change.second)
        for section in self.sections:
            match section:
                case PairedSection() | PoliciesSection() | MetricsSection():
                    yield from section.metrics
                case TasksSection():
                    yield section.metric

    @model_validator(mode="after")
    def _references_resolve(self) -> Self:
        # A misspelt name would otherwise read as something that the study merely lacks.
        plain = [term.id for term in self.vocabulary.conditions]
        conditions = [*plain, *(subset.id for subset in self.subsets)]
        comparisons = [comparison.id for comparison in self.comparisons]
        totals = [ALL_TASKS, *(group.id for group in self.task_groups)]
        linked = [subset for subset in self.subsets if not subset.is_everything]
        _check("condition", plain, (name for s in linked for name in (s.condition, s.paired_from)))
        _check("condition", conditions, self._conditions_named())
        _check("comparison", comparisons, self.primary.comparisons if self.primary else ())
        _check("section", [*_SECTIONS_OF_EVERY_REPORT, *(section.id for section in self.sections)], ())
        for section in self.sections:
            if isinstance(section, PairedSection):
                _check("comparison", comparisons, section.comparisons)
            elif isinstance(section, RatesSection):
                _check("task group", totals, [section.total])
        return self

    def _conditions_named(self) -> Iterable[str]:
        yield from self.headline
        if self.primary:
            yield self.primary.condition
        for comparison in self.comparisons:
            yield from (comparison.first, comparison.second)
        for group in self.task_groups:
            yield from group.conditions
        for section in self.sections:
            match section:
                case RatesSection():
                    yield from (*section.conditions, *section.about)
                case MatricesSection() | MetricsSection() | ChangesSection():
                    yield from section.conditions
                case PoliciesSection() | FailuresSection() | TasksSection() | RoutesSection():
                    yield section.condition


def _check(kind: str, defined: list[str], used: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(defined).items() if count > 1]:
        raise ValueError(f"the {kind} {repeated[0]!r} is defined twice")
    if missing := [name for name in used if name not in defined]:
        raise ValueError(f"the {kind} {missing[0]!r} is not one of: {', '.join(defined) or 'none'}")
