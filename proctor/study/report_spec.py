"""What to report, stated as data, so that a study can be reported without its protocol installed.

A field that names a condition can also name a subset. A study need not have trials in all of them.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from operator import not_
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from proctor.core.values import Frozen
from proctor.study.matrix import Matrix
from proctor.study.measures import SUCCESS, Flag, Map, Metric, MetricChange
from proctor.study.vocabulary import Vocabulary

ALL_TASKS, EACH_TASK, MEAN_OF_TASKS = "all", "each", "task_mean"
_SECTIONS_OF_EVERY_REPORT = ("overview", "planned_tests", "all_results", "departures", "provenance")


class Subset(Frozen):
    """A named set of trials that the report treats as a condition.

    It holds the trials of `condition` that a trial of `paired_from` is paired with. If both are empty, it
    holds every trial.
    """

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
    """A paired comparison of two conditions, within one policy.

    Each pair is a trial of `first`, minus the trial of `second` that it is paired with.
    """

    id: str
    title: str
    first: str
    second: str


class Primary(Frozen):
    """The primary outcome, on which conclusions are drawn: `metric` in `condition`, over all tasks.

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
    """A section of each policy's success rate in each condition."""

    kind: Literal["rates"]
    conditions: tuple[str, ...]
    by_task: bool = False
    total: str = ALL_TASKS
    """The tasks to total: all of them, or a task group."""
    about: tuple[str, ...] = ()
    """If given, the section is left out of a study that has none of these conditions."""


class PairedSection(_Section):
    """A section of each policy's paired differences between conditions."""

    kind: Literal["paired"]
    comparisons: tuple[str, ...]
    by_task: bool = False
    metrics: tuple[str, ...] = (SUCCESS.id,)


class PoliciesSection(_Section):
    """A section of differences between each pair of policies. Success alone is shown task by task."""

    kind: Literal["policies"]
    condition: str
    metrics: tuple[str, ...] = (SUCCESS.id,)


class ConsistencySection(_Section):
    """A section that counts the sets of trials in which every member succeeded.

    The trials of a set share a value of `tag`.
    """

    kind: Literal["consistency"]
    tag: str


class FailuresSection(_Section):
    """A section of failure modes: by task for `condition`, and in total for every condition."""

    kind: Literal["failures"]
    condition: str


class MatricesSection(_Section):
    """A section of success in each cell of the concept matrices, over the trials of `conditions`."""

    kind: Literal["matrices"]
    conditions: tuple[str, ...]


class MetricsSection(_Section):
    """A section of means: a row for each policy and a column for each metric, in each condition."""

    kind: Literal["metrics"]
    metrics: tuple[str, ...]
    conditions: tuple[str, ...]
    by_task: bool = False
    by_tag: str = ""
    """Adds the rows for each value of this tag of the trials."""


class FactorsSection(_Section):
    """A section of the primary outcome for each value of the trials' tags. It is shown, and not tested."""

    kind: Literal["factors"]
    tags: tuple[str, ...] = ()
    """If none is given, every tag that takes more than one value."""


class TasksSection(_Section):
    """A section of one metric by task, with the unweighted mean of the tasks and a radar chart."""

    kind: Literal["tasks"]
    condition: str
    metric: str = SUCCESS.id
    chance: dict[str, float] = {}
    """The score of random guessing, by task."""


class TableColumn(Frozen):
    """A column of a main table: one metric, over some tasks."""

    title: str = ""
    """If empty, the metric's."""
    metric: str = SUCCESS.id
    task: str = ALL_TASKS
    """A task, `all`, `task_mean` for the unweighted mean of the tasks, or `each` for a column for each."""
    group: str = ""
    """A heading above the titles, which neighbouring columns share."""


class MainTableSection(_Section):
    """A section of one table in a paper's layout: a row for each policy, and a bare figure in each cell."""

    kind: Literal["main_table"]
    condition: str
    columns: tuple[TableColumn, ...] = Field(min_length=1)
    caption: str = ""
    """If empty, the section's title."""
    row_title: str = "Policy"
    chance: dict[str, float] = {}
    """The score of random guessing, by task."""
    by_tag: str = Field("", pattern=r"^[a-z0-9_]*$")
    """If this tag of the trials varies, a second table has a row for each value, and a pooled one."""


class ChangesSection(_Section):
    """A section of differences between two metrics of the same attempts."""

    kind: Literal["changes"]
    changes: tuple[MetricChange, ...]
    conditions: tuple[str, ...]


class FlagsSection(_Section):
    """A section that counts and lists the attempts with each flag."""

    kind: Literal["flags"]
    flags: tuple[Flag, ...]


class RoutesSection(_Section):
    """A section that draws each policy's routes in `condition` on the map."""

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
    | FactorsSection
    | TasksSection
    | MainTableSection
    | ChangesSection
    | FlagsSection
    | RoutesSection
)


class ReportSpec(Frozen):
    """A protocol's description of its report: names, metrics, planned comparisons and sections."""

    title: str
    vocabulary: Vocabulary
    introduction: str = ""
    """What a reader new to the protocol needs to follow the conclusions."""
    caveats: tuple[str, ...] = ()
    """What a reader must know before quoting a number. They are printed above the conclusions."""
    methods: dict[str, str] = {}
    """Further rows of the provenance, such as the world and the source of the tasks."""
    attempts: Literal["rollouts", "journeys"] = "rollouts"
    """`rollouts` for an arm's attempts, which have videos.

    `journeys` for an agent's, whose trajectories the report replays.
    """
    metrics: tuple[Metric, ...] = ()
    stages: dict[str, tuple[str, ...]] = Field({}, exclude_if=not_)
    """The names of each task's stages, in order. A task that is absent has only success or failure."""
    pairing: Literal["planned", "if_equal", "never"] = Field("planned", exclude_if=lambda p: p == "planned")
    """Whether policies are compared trial by trial, or as independent samples.

    `planned`: every policy owes a result for every trial. With the other two, none is owed. `if_equal` pairs
    them only while all have results for the same trials.
    """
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
    def fits_first_format(self) -> bool:
        """Whether a release that reads only version 1 of study.yaml can report it."""
        computed = any(metric.computed for metric in self.metrics)
        factors = any(isinstance(section, FactorsSection) for section in self.sections)
        return not (self.stages or computed or factors) and self.pairing == "planned"

    def map_of(self, tags: Mapping[str, str]) -> Map | None:
        """The map of the trial that has these tags."""
        named = tags.get("map") or tags.get("scene")
        return next((each for each in self.maps if len(self.maps) == 1 or each.id == named), None)

    @property
    def has_a_main_table(self) -> bool:
        return any(isinstance(section, MainTableSection) for section in self.sections)

    @property
    def families(self) -> str:
        """The report's words for this study's families."""
        return "scene families" if self.attempts == "rollouts" else "independent cases"

    @property
    def leads_with_success(self) -> bool:
        """Whether success is the only headline metric, and has its default title."""
        return [self.metric(name) for name in self.headline_metrics] == [SUCCESS]

    def metric(self, name: str) -> Metric:
        """The metric with this id.

        `success` is built in, and a protocol defines it only to change its title.
        """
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
                case MainTableSection():
                    yield from (column.metric for column in section.columns)

    @model_validator(mode="after")
    def _references_resolve(self) -> Self:
        # Otherwise a misspelt name would be taken for something that this study has no trials of.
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
            elif isinstance(section, MainTableSection):
                scopes = {*totals, EACH_TASK, MEAN_OF_TASKS, *(task.id for task in self.vocabulary.tasks)}
                _check("task", sorted(scopes), (column.task for column in section.columns))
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
                case MainTableSection():
                    yield section.condition


def _check(kind: str, defined: list[str], used: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(defined).items() if count > 1]:
        raise ValueError(f"the {kind} {repeated[0]!r} is defined twice")
    if missing := [name for name in used if name not in defined]:
        raise ValueError(f"the {kind} {missing[0]!r} is not one of: {', '.join(defined) or 'none'}")
