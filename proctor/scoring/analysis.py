"""Every rate, mean and difference that a report can ask for, each with the outcomes behind it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from proctor.core.errors import ProctorError
from proctor.scoring.independent import IndependentSample, compare_independent
from proctor.scoring.intervals import Bounds, effective_size, wilson
from proctor.scoring.means import UNKNOWN, compare_means, is_binary, mean_interval
from proctor.scoring.paired import Difference
from proctor.scoring.policy_results import PolicyResults, StudySource, TrialResult
from proctor.scoring.sequential.evidence import Evidence, TestEvidence, evidence_of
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
    sequential_bounds: Bounds | None = None
    """The interval that allows for early stopping, for the primary outcome of a study that can stop."""

    @property
    def n(self) -> int:
        return len(self.groups)

    @property
    def value(self) -> float:
        return self.k / self.n

    @property
    def sequential(self) -> bool:
        return self.sequential_bounds is not None

    @property
    def bounds(self) -> Bounds:
        if self.sequential_bounds:
            return self.sequential_bounds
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
    sequential: bool = False
    """Whether the interval allows for early stopping."""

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
    """A difference in one metric, with the pairs that it was computed from."""

    pairs: tuple[Group, ...]
    """Between independent samples, each result is a group of its own."""
    difference: Difference
    metric: Metric
    sides: tuple[float, float]
    """The mean of each side over these pairs."""

    @property
    def independent(self) -> bool:
        return self.difference.method == "independent_samples"

    def side(self, number: int) -> tuple[Group, ...]:
        """The results of the first side (0) or the second (1)."""
        if not self.independent:
            return tuple((pair[number],) for pair in self.pairs)
        first = self.pairs[0][0].policy
        return tuple(group for group in self.pairs if (group[0].policy != first) == number)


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

    Any `task` argument can also be `all` or a task group. In a study that can stop early, whatever was
    planned on the primary outcome comes from the stop rule's evidence, however it is asked for.
    """

    def __init__(
        self, sources: Sequence[StudySource], policies: Sequence[PolicyResults], *, counts_lost: bool = False
    ) -> None:
        self.sources, self.policies = sources, policies
        self.stopping: dict[StudySource, Evidence] = {
            source: found
            for source in sources
            if (found := evidence_of(source.snapshot, lost_as_failed=counts_lost))
        }
        """The evidence of each study that can stop early."""
        self._sequential_tests = {
            (source, test.policy, test.against): test
            for source, found in self.stopping.items()
            for test in found.tests
        }
        self.spec: ReportSpec = sources[0].snapshot.manifest.report
        trials = [trial for source in sources for trial in source.snapshot.trials]
        vocabulary = self.spec.vocabulary
        self.tasks = titles(vocabulary.tasks, (trial.task for trial in trials))
        """The titles of the studies' tasks, by id. `conditions` and `failure_modes` have the same form."""
        self.conditions = titles(vocabulary.conditions, (trial.condition for trial in trials)) | {
            s.id: s.title for s in self.spec.subsets if any(source.design.select(s.id) for source in sources)
        }
        self.names_conditions = (
            self.spec.attempts != "rollouts"
            or max(len(vocabulary.conditions), len({trial.condition for trial in trials})) > 1
        )
        """False if the protocol has only one condition. Its title is then empty, so nothing prints it."""
        if not self.names_conditions:
            self.conditions = dict.fromkeys(self.conditions, "")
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
        return Analysis(
            self.sources, [policy.with_lost_as_failed() for policy in self.policies], counts_lost=True
        )

    @property
    def complete(self) -> bool:
        return all(source.snapshot.complete for source in self.sources)

    @property
    def policy_pairs(self) -> list[tuple[PolicyResults, PolicyResults]]:
        return list(combinations(self.policies, 2))

    @property
    def distinct_conditions(self) -> dict[str, str]:
        """`conditions`, without the subsets that only repeat a study's one condition."""
        return self.conditions if self.names_conditions else dict(list(self.conditions.items())[:1])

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
        rate = success_rate((outcome,) for outcome in self.outcomes(policy, condition, task))
        if rate and self._is_sequential(policy, SUCCESS, condition, task):
            return replace(rate, sequential_bounds=self._sequential_bounds(policy, rate.value))
        return rate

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
        mean = mean_of(metric, self.measured(policy, metric, condition, task))
        if mean and self._is_sequential(policy, metric, condition, task):
            return replace(mean, bounds=self._sequential_bounds(policy, mean.value), sequential=True)
        return mean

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
        test = self.sequential_test(policy, comparison)
        is_whole = test and all(first.task in tasks for first, _ in policy.source.design.pairs(comparison))
        if test and is_whole and metric.id == self.stopping[policy.source].metric.id:
            return _sequential_contrast(metric, test, policy, policy)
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
        """The difference between two policies, over the trials that both have a result for.

        If their trials are unmatched, it is over the tasks and conditions that both have results in.
        """
        test = self.sequential_test(first, second)
        if test and self._is_sequential(first, metric, condition, task):
            return _sequential_contrast(metric, test, first, second)
        shared = self._shared[first.source, second.source]
        ours, theirs = (self.measured(policy, metric, condition, task) for policy in (first, second))
        if first.source.independent_of(second.source):
            return _independent_contrast(metric, ours, theirs)
        partners = {o.trial.id: o for o in theirs if o.trial.id in shared}
        return _contrast(
            metric,
            (((o, p), value, theirs[p]) for o, value in ours.items() if (p := partners.get(o.trial.id))),
            tested=not (self.picks(first.source) or self.picks(second.source)),
        )

    def picks(self, source: StudySource) -> bool:
        """Whether the study only picks its best policy, and tests none against another."""
        return source in self.stopping and self.stopping[source].rule.goal == "best"

    def sequential_test(
        self, policy: PolicyResults, against: PolicyResults | Comparison
    ) -> TestEvidence | None:
        """The stop rule's test of these two, if there is one. Policies must be in their study's order."""
        if isinstance(against, Comparison):
            comparisons = policy.source.snapshot.manifest.report.comparisons  # Its titles may be its own.
            own = next((found for found in comparisons if found.id == against.id), against)
            return self._sequential_tests.get((policy.source, policy.entry.name, own))
        if against.source is not policy.source:
            return None
        return self._sequential_tests.get((policy.source, policy.entry.name, against.entry.name))

    def change(
        self, policy: PolicyResults, change: MetricChange, condition: str, task: str = ALL_TASKS
    ) -> Contrast | None:
        """The difference between two metrics of the same attempts."""
        metrics = self.spec.metric(change.first), self.spec.metric(change.second)
        first, second = (self.measured(policy, metric, condition, task) for metric in metrics)
        return _contrast(metrics[0], (((o,), value, second.get(o)) for o, value in first.items()))

    def _is_sequential(self, policy: PolicyResults, metric: Metric, condition: str, task: str) -> bool:
        """Whether this is the whole primary outcome of a study that can stop, under any name."""
        primary, design = self.spec.primary, policy.source.design
        if policy.source not in self.stopping or primary is None or metric.id != primary.metric:
            return False
        tasks = set(self.members(task))
        chosen = {trial.id for trial in design.select(condition) if trial.task in tasks}
        return chosen == {trial.id for trial in design.select(primary.condition)}

    def _sequential_bounds(self, policy: PolicyResults, value: float) -> Bounds:
        evidence = self.stopping[policy.source]
        if (found := evidence.means.get(policy.entry.name)) is None:  # No family is complete yet.
            return evidence.metric.limits
        return min(found.low, value), max(found.high, value)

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


def _sequential_contrast(
    metric: Metric, test: TestEvidence, first: PolicyResults, second: PolicyResults
) -> Contrast | None:
    ours, theirs = (policy.lost | policy.outcomes for policy in (first, second))
    pairs = ((ours[a], theirs[b]) for (_, a), (_, b) in test.pairs)
    found = _contrast(metric, ((p, p[0].value(metric), p[1].value(metric)) for p in pairs), tested=False)
    if found is None:
        return None
    difference = replace(found.difference, low=test.low, high=test.high, method="betting", p=test.p)
    return replace(found, difference=difference)


def _contrast(
    metric: Metric, found: Iterable[tuple[Group, float | None, float | None]], *, tested: bool = True
) -> Contrast | None:
    """The contrast over the pairs that have a value on both sides."""
    if not (whole := [entry for entry in found if entry[1] is not None and entry[2] is not None]):
        return None
    pairs, *sides = zip(*whole, strict=True)
    first, second = np.array(sides)
    tasks: dict[str, int] = {}
    families = [pair[0].family for pair in pairs]
    strata = [tasks.setdefault(pair[0].trial.task, len(tasks)) for pair in pairs]
    if tested:
        difference = compare_means(first, second, families, strata, metric)
    else:
        value = float((first - second).mean())
        difference = Difference(len(pairs), len(set(families)), value, *UNKNOWN, "shared_trials", math.nan)
    return Contrast(pairs, difference, metric, (float(first.mean()), float(second.mean())))


def _independent_contrast(metric: Metric, *sides: _Values) -> Contrast | None:
    tried = [dict.fromkeys((o.trial.task, o.trial.condition) for o in side) for side in sides]
    if not (strata := {key: n for n, key in enumerate(key for key in tried[0] if key in tried[1])}):
        return None
    counted: list[Group] = []
    samples = []
    for side in sides:
        kept = {o: n for o in side if (n := strata.get((o.trial.task, o.trial.condition))) is not None}
        counted += ((outcome,) for outcome in kept)
        values, families = np.array([side[o] for o in kept]), np.array([o.family for o in kept])
        samples.append(IndependentSample(values, families, np.array(list(kept.values()))))
    difference, means = compare_independent(samples[0], samples[1], metric)
    return Contrast(tuple(counted), difference, metric, means)
