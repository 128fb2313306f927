"""Every rate, mean and paired difference that a report can ask for, each with the outcomes behind it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from proctor.core.errors import ProctorError
from proctor.scoring.intervals import Bounds, effective_size, wilson
from proctor.scoring.means import compare_means, is_binary, mean_interval
from proctor.scoring.paired import Difference
from proctor.scoring.policy_results import PolicyResults, StudySource, TrialResult
from proctor.study.measures import SUCCESS, Metric, MetricChange
from proctor.study.report_spec import ALL_TASKS, Comparison, ReportSpec
from proctor.study.vocabulary import titles

type Group = tuple[TrialResult, ...]
"""The results that count as one observation: a single result, a pair, or the members of a family."""
type _Values = dict[TrialResult, float]


@dataclass(frozen=True)
class Rate:
    """A proportion: `k` of the groups that were counted."""

    k: int
    groups: tuple[Group, ...]

    @property
    def n(self) -> int:
        return len(self.groups)

    @property
    def value(self) -> float:
        return self.k / self.n

    @property
    def bounds(self) -> Bounds:
        if not self.groups[0][0].source.has_trajectories:  # Plain Wilson, as papers on arms publish it.
            return wilson(self.k, self.n)
        size = effective_size(np.unique([group[0].family for group in self.groups], return_counts=True)[1])
        return wilson(size * self.value, size)


@dataclass(frozen=True)
class Mean:
    """A metric's mean and its 95% interval, with the results that were averaged."""

    metric: Metric
    groups: tuple[Group, ...]
    value: float
    bounds: Bounds
    """Infinite where the data allow no interval."""
    k: int | None
    """The number of values that are 1, if the mean is `k / n`."""

    @property
    def finished(self) -> "Mean | None":
        """The mean over only the trials that have a result.

        None unless this mean counts trials both with and without one.
        """
        if not self.metric.unfinished_as_zero:
            return None
        values = {o: o.value(self.metric) or 0.0 for (o,) in self.groups if o.attempt.scored}
        return mean_of(self.metric, values) if len(values) < self.n else None

    @property
    def n(self) -> int:
        return len(self.groups)


@dataclass(frozen=True)
class Contrast:
    """A paired difference in one metric, with the pairs that it was computed from."""

    pairs: tuple[Group, ...]
    difference: Difference
    metric: Metric
    sides: tuple[float, float]
    """The mean of each side over these pairs."""


def success_rate(groups: Iterable[Group]) -> Rate | None:
    """The share of groups in which every member succeeded. None if there are no groups."""
    counted = tuple(groups)
    return Rate(sum(all(o.success for o in group) for group in counted), counted) if counted else None


def mean_of(metric: Metric, measured: _Values, weights: Sequence[float] = ()) -> Mean | None:
    if not measured:
        return None
    values, groups = np.array(list(measured.values())), tuple((outcome,) for outcome in measured)
    if metric.id == SUCCESS.id and not weights:
        rate = Rate(int(values.sum()), groups)
        return Mean(metric, groups, rate.value, rate.bounds, rate.k)
    shares = np.array(weights) if weights else np.ones(len(values))
    bounds = mean_interval(values, [outcome.family for outcome in measured], shares, metric)
    k = int(values.sum()) if is_binary(values, metric) and not weights else None
    return Mean(metric, groups, float(np.average(values, weights=shares)), bounds, k)


def mode_shares(outcomes: Iterable[TrialResult]) -> dict[str, Rate]:
    """Each failure mode's share of the failures. Failures without a mode have the key ""."""
    failures = tuple((outcome,) for outcome in outcomes if not outcome.success)
    modes = [outcome.attempt.failure_mode for (outcome,) in failures]
    return {mode: Rate(modes.count(mode), failures) for mode in dict.fromkeys(modes)}


class Analysis:
    """Computes the rates, means and paired differences of one or more studies.

    Any `task` argument can also be `all` or a task group.
    """

    def __init__(self, sources: Sequence[StudySource], policies: Sequence[PolicyResults]) -> None:
        self.sources, self.policies = sources, policies
        self.spec: ReportSpec = sources[0].snapshot.manifest.report
        trials = [trial for source in sources for trial in source.snapshot.trials]
        vocabulary = self.spec.vocabulary
        self.tasks = titles(vocabulary.tasks, (trial.task for trial in trials))
        """The titles of the studies' tasks, by id. `conditions` and `failure_modes` have the same form."""
        self.conditions = titles(vocabulary.conditions, (trial.condition for trial in trials)) | {
            s.id: s.title for s in self.spec.subsets if any(source.design.select(s.id) for source in sources)
        }
        modes = (o.attempt.failure_mode for policy in policies for o in policy.outcomes.values())
        self.failure_modes = titles(vocabulary.reported_modes, filter(None, modes))
        self.totals = {ALL_TASKS: "All tasks"} | {group.id: group.title for group in self.spec.task_groups}
        self._members = {ALL_TASKS: list(self.tasks)} | {
            group.id: [task for task in self.tasks if task in group.tasks] for group in self.spec.task_groups
        }
        if len(self.tasks) > 1 and (taken := sorted(self.tasks.keys() & self.totals.keys())):
            raise ProctorError(
                f"A task is called {taken[0]!r}, which the report uses for a total. "
                "Rename the task, and plan or import it into a new study."
            )
        self._outcomes: dict[tuple[PolicyResults, str], list[TrialResult]] = {}
        self._measured: dict[tuple[PolicyResults, Metric, str], _Values] = {}
        self._shared = {(a, b): a.shared_trials(b) for a in sources for b in sources}

    @cached_property
    def lost_as_failed(self) -> "Analysis | None":
        """The same analysis with each trial that ran out of retries as a failure, if any did."""
        if not any(policy.lost for policy in self.policies):
            return None
        return Analysis(self.sources, [policy.with_lost_as_failed() for policy in self.policies])

    @property
    def complete(self) -> bool:
        return all(source.snapshot.complete for source in self.sources)

    @property
    def policy_pairs(self) -> list[tuple[PolicyResults, PolicyResults]]:
        return list(combinations(self.policies, 2))

    def members(self, task: str) -> list[str]:
        return self._members.get(task, [task])

    def tasks_with(self, *conditions: str) -> list[str]:
        """The tasks that plan trials in any of the conditions."""
        planned = {
            t.task for source in self.sources for name in conditions for t in source.design.select(name)
        }
        return [task for task in self.tasks if task in planned]

    def outcomes(self, policy: PolicyResults, condition: str, task: str = ALL_TASKS) -> list[TrialResult]:
        if (policy, condition) not in self._outcomes:
            self._outcomes[policy, condition] = self._select(policy, condition, policy.outcomes)
        tasks = set(self.members(task))
        return [outcome for outcome in self._outcomes[policy, condition] if outcome.trial.task in tasks]

    def rate(self, policy: PolicyResults, condition: str, task: str = ALL_TASKS) -> Rate | None:
        return success_rate((outcome,) for outcome in self.outcomes(policy, condition, task))

    def consistency(self, policy: PolicyResults, tag: str, task: str = ALL_TASKS) -> Rate | None:
        """The share of sets of trials in which every trial succeeded.

        A set shares a value of the tag, and counts only if it is fully scored.
        """
        sets, tasks, scored = defaultdict(list), self.members(task), policy.outcomes
        for trial in policy.source.snapshot.trials:
            if trial.tags.get(tag) and trial.task in tasks:
                sets[trial.task, trial.tags[tag]].append(trial.id)
        whole = (names for names in sets.values() if len(names) > 1 and all(n in scored for n in names))
        return success_rate(tuple(scored[name] for name in names) for names in whole)

    def measured(
        self, policy: PolicyResults, metric: Metric, condition: str, task: str = ALL_TASKS
    ) -> _Values:
        """The outcomes that have a value of the metric, each with that value."""
        if (key := (policy, metric, condition)) not in self._measured:
            chosen = self._select(policy, condition, _counted(policy, metric))
            self._measured[key] = {o: value for o in chosen if (value := o.value(metric)) is not None}
        tasks = set(self.members(task))
        return {o: value for o, value in self._measured[key].items() if o.trial.task in tasks}

    def mean(
        self, policy: PolicyResults, metric: Metric, condition: str, task: str = ALL_TASKS
    ) -> Mean | None:
        return mean_of(metric, self.measured(policy, metric, condition, task))

    def means_by_tag(
        self, policy: PolicyResults, metric: Metric, condition: str, tag: str
    ) -> dict[str, Mean]:
        groups: dict[str, _Values] = defaultdict(dict)
        for outcome, value in self.measured(policy, metric, condition).items():
            groups[outcome.trial.tags.get(tag, "")][outcome] = value
        return {name: mean for name, values in groups.items() if name and (mean := mean_of(metric, values))}

    def mean_of_tasks(self, policy: PolicyResults, metric: Metric, condition: str) -> Mean | None:
        """The mean in which every task has the same weight. None until every task has a result."""
        values = self.measured(policy, metric, condition)
        sizes = Counter(outcome.trial.task for outcome in values)
        if not sizes.keys() >= set(self.tasks_with(condition)) - policy.source.snapshot.withdrawn("task"):
            return None
        return mean_of(metric, values, [1 / sizes[outcome.trial.task] for outcome in values])

    def within(
        self, policy: PolicyResults, comparison: Comparison, task: str = ALL_TASKS, metric: Metric = SUCCESS
    ) -> Contrast | None:
        """One policy's paired difference between the two conditions of a comparison."""
        scored, tasks = _counted(policy, metric), self.members(task)
        pairs = (
            (scored[first.id], scored[second.id])
            for first, second in policy.source.design.pairs(comparison)
            if first.task in tasks and first.id in scored and second.id in scored
        )
        return _contrast(metric, ((pair, pair[0].value(metric), pair[1].value(metric)) for pair in pairs))

    def between(
        self,
        first: PolicyResults,
        second: PolicyResults,
        condition: str,
        task: str = ALL_TASKS,
        metric: Metric = SUCCESS,
    ) -> Contrast | None:
        """The difference between two policies, over the trials that both have a result for."""
        shared = self._shared[first.source, second.source]
        ours, theirs = (self.measured(policy, metric, condition, task) for policy in (first, second))
        partners = {o.trial.id: o for o in theirs if o.trial.id in shared}
        return _contrast(
            metric,
            (((o, p), value, theirs[p]) for o, value in ours.items() if (p := partners.get(o.trial.id))),
        )

    def change(
        self, policy: PolicyResults, change: MetricChange, condition: str, task: str = ALL_TASKS
    ) -> Contrast | None:
        """The difference between two metrics of the same attempts."""
        metrics = self.spec.metric(change.first), self.spec.metric(change.second)
        first, second = (self.measured(policy, metric, condition, task) for metric in metrics)
        return _contrast(metrics[0], (((o,), value, second.get(o)) for o, value in first.items()))

    def _select(
        self, policy: PolicyResults, condition: str, scored: Mapping[str, TrialResult]
    ) -> list[TrialResult]:
        design = policy.source.design
        unpaired: set[str] = set()
        for subset in self.spec.subsets:
            if subset.id == condition:  # A subset's trial counts only if its partner is scored too.
                links = design.links(subset.paired_from, subset.condition)
                unpaired = {b.id for _, b in links} - {b.id for a, b in links if a.id in scored}
        return [scored[t.id] for t in design.select(condition) if t.id in scored and t.id not in unpaired]


def _counted(policy: PolicyResults, metric: Metric) -> dict[str, TrialResult]:
    return policy.scheduled if metric.unfinished_as_zero else policy.outcomes


def _contrast(metric: Metric, found: Iterable[tuple[Group, float | None, float | None]]) -> Contrast | None:
    """The contrast over the pairs that have a value on both sides."""
    if not (whole := [entry for entry in found if entry[1] is not None and entry[2] is not None]):
        return None
    pairs, *sides = zip(*whole, strict=True)
    first, second = np.array(sides)
    tasks: dict[str, int] = {}
    families = [pair[0].family for pair in pairs]
    strata = [tasks.setdefault(pair[0].trial.task, len(tasks)) for pair in pairs]
    difference = compare_means(first, second, families, strata, metric)
    return Contrast(pairs, difference, metric, (float(first.mean()), float(second.mean())))
