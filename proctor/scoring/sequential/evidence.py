"""What a study that stops early has shown, from its snapshot alone.

A conclusion or a pick must follow both from the first verdicts, on which the study stopped, and from the
verdicts that count now. So re-scoring can withdraw one, and cannot create one.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from proctor.scoring.sequential.betting import BestPolicySearch, SequentialTests, intervals, threshold
from proctor.scoring.sequential.monitor import Monitor, StoppingPlan, Values
from proctor.scoring.sequential.outlook import fixed_attempts, simulated
from proctor.study.measures import Metric
from proctor.study.report_spec import Comparison
from proctor.study.snapshot import Slot, Snapshot
from proctor.study.stopping import Stopping


@dataclass(frozen=True)
class TestEvidence:
    """One planned test. Differences are `policy` minus `against`, in the metric's own unit."""

    __test__ = False  # For pytest, which would collect it by its name.

    policy: str
    against: str | Comparison
    """Another policy, or the comparison of two conditions that is made within this one."""
    state: Literal["concluded", "futile", "undecided", "rescored", "withdrawn"]
    """`futile`: a difference as large as the gap became implausible, which does not show equality.

    `rescored`: it was concluded, and the verdicts that count now no longer support that.
    `withdrawn`: one of its policies was withdrawn before it was decided.
    """
    pairs: tuple[tuple[Slot, Slot], ...]
    """Those that entered the test."""
    families: int
    value: float
    """0 if there are no pairs. It leans away from zero in a study that stopped for it."""
    low: float
    high: float
    """The intervals of all of a study's tests hold together, 95% of the time, wherever it stopped."""
    p: float
    p_adjusted: float
    """Under 0.05 exactly when the test is concluded."""
    wealth: tuple[tuple[float, float], ...]
    """After each family: the evidence that `policy` is higher, and that it is lower. Both begin at 1."""

    @property
    def concluded(self) -> bool:
        return self.state == "concluded"


@dataclass(frozen=True)
class PolicyMean:
    """A policy's primary outcome on the families that it ran, with a 95% interval valid under stopping."""

    trials: tuple[str, ...]
    value: float
    low: float
    high: float
    path: tuple[float | None, ...]
    """The mean after each of its families. None until there is a result."""


@dataclass(frozen=True)
class Pick:
    """The policy that `goal=best` chose. That is no finding that it beats any other."""

    policy: str
    chance: float
    """How often this plan, in simulation, picks a policy that leads all the others by exactly the gap."""
    tied_with: tuple[str, ...]
    """Those that were level with it at the last family, and would do as well."""
    doubt: Literal["", "rescored", "amended"]
    """Why the pick does not stand, if it does not: re-scoring, or a withdrawal after a look."""


@dataclass(frozen=True)
class Evidence:
    """A study's evidence, after the families that have entered its tests."""

    rule: Stopping
    metric: Metric
    families: int
    planned_families: int
    threshold: float
    """The wealth that a test must pass to be concluded."""
    tests: tuple[TestEvidence, ...]
    """In the report's order. There are none with `goal=best`."""
    means: dict[str, PolicyMean]
    """For each policy that has a result."""
    dropped: dict[str, int]
    """How many families each dropped policy ran."""
    pick: Pick | None
    attempts: int
    """How many were scored, with any that were under way when the study stopped."""
    planned_attempts: int
    saved_attempts: int
    """Those of the plan that were cancelled and never run."""
    fixed_attempts: int
    """About how many a study that cannot stop would need, for the same gap, error rate and power."""


def evidence_of(snapshot: Snapshot, *, lost_as_failed: bool = False) -> Evidence | None:
    """None for a study with no stop rule, or with nothing to test yet.

    With `lost_as_failed`, a trial that ran out of retries is re-scored as a failure.
    """
    if snapshot.manifest.stopping is None or not (plan := StoppingPlan(snapshot)).questions:
        return None
    monitor, values = Monitor(plan, snapshot), _current_values(plan, snapshot, lost_as_failed)
    is_a_pick, is_over = plan.rule.goal == "best", monitor.stopped or monitor.entered == len(plan.families)
    return Evidence(
        rule=plan.rule,
        metric=plan.metric,
        families=monitor.entered,
        planned_families=len(plan.families),
        threshold=threshold(len(plan.questions)),
        tests=() if is_a_pick else _tests(monitor, values, snapshot),
        means=_means(monitor, values),
        dropped=monitor.dropped,
        pick=_pick(monitor, values, snapshot) if is_a_pick and is_over and monitor.running else None,
        attempts=len(snapshot.scored),
        planned_attempts=len(plan.policies) * len(snapshot.trials),
        saved_attempts=len(snapshot.saved),
        fixed_attempts=fixed_attempts(plan),
    )


def _current_values(plan: StoppingPlan, snapshot: Snapshot, lost_as_failed: bool) -> Values:
    values = {slot: plan.value(attempt) for slot, attempt in snapshot.scored.items()}
    if lost_as_failed or plan.metric.unfinished_as_zero:
        values |= dict.fromkeys(snapshot.out_of_retries, plan.scaled(plan.metric.worst))
    return values


def _tests(monitor: Monitor, values: Values, snapshot: Snapshot) -> tuple[TestEvidence, ...]:
    plan, first, cut = monitor.plan, monitor.tests, snapshot.cut_after_a_look
    count, span = len(plan.questions), plan.metric.limits[1] - plan.metric.limits[0]
    now, families, wealth = SequentialTests(plan.weights, plan.rule.share), [], []
    for place in range(monitor.entered):
        absent = [policy for policy, end in monitor.withdrawn.items() if place >= end]
        families.append(plan.differences(place, values, absent, cut))
        now.add(*families[-1])
        wealth.append(now.wealth.now)
    bounds, paths = intervals(plan.weights, np.array(families), count), np.reshape(wealth, (-1, 2, count))

    tests = []
    for index, question in enumerate(plan.questions):
        value, sign, sides = (
            float(now.mean[index]),
            first.sign[index],
            {question.policy, question.other_policy},
        )
        # Of the two sets of verdicts, the weaker evidence counts.
        peak = np.minimum(first.wealth.peak[:, index], now.wealth.peak[:, index]).max()
        is_concluded = sign != 0 and sign == now.sign[index]
        state: Literal["concluded", "futile", "undecided", "rescored", "withdrawn"] = "undecided"
        if sign:
            state = "concluded" if is_concluded else "rescored"
        elif first.futile[index]:
            state = "futile"
        elif sides & monitor.withdrawn.keys():
            state = "withdrawn"
        low, high = min(bounds[0, index], value), max(bounds[1, index], value)
        if not is_concluded:
            low, high, peak = min(low, 0), max(high, 0), min(peak, threshold(count))
        elif sign > 0:
            low = max(low, 0)
        else:
            high = min(high, 0)
        used = [place for place, family in enumerate(families) if family[1, index]]
        pairs = (pair for place in used for pair in plan.pairs(place, index))
        tests.append(
            TestEvidence(
                question.policy,
                question.against,
                state,
                tuple(p for p in pairs if all(values.get(s) is not None and s not in cut for s in p)),
                families=len(used),
                value=span * value,
                low=span * float(low),
                high=span * float(high),
                p=min(1.0, 2 / float(peak)),
                p_adjusted=min(1.0, 2 * count / float(peak)),
                wealth=tuple(map(tuple, paths[:, :, index].tolist())),
            )
        )
    return tuple(tests)


def _means(monitor: Monitor, values: Values) -> dict[str, PolicyMean]:
    """A mean from 0 to 1 is bet on as a difference from -1 to 1."""
    plan, ends = monitor.plan, monitor.dropped | monitor.withdrawn
    families = np.zeros((monitor.entered, 3, len(plan.policies)))
    trials: dict[str, list[str]] = {policy: [] for policy in plan.policies}
    for index, policy in enumerate(plan.policies):
        for place in range(ends.get(policy, monitor.entered)):
            for trial in plan.primary_trials(place):
                if (value := values.get((policy, trial))) is not None:
                    families[place, :2, index] += 2 * value - 1, 1
                    trials[policy].append(trial)
    planned = np.repeat(plan.primary_weights[:, None], len(plan.policies), axis=1)
    bounds = intervals(planned, families / plan.sizes[:, 0].max(), 1)
    low, high = plan.metric.limits

    def in_units(difference: float) -> float:
        return float(low + (high - low) * (difference + 1) / 2)

    means = {}
    for index, policy in enumerate(plan.policies):
        totals = families[: ends.get(policy), :2, index].cumsum(axis=0)
        path = tuple(in_units(total / count) if count else None for total, count in totals)
        if path and (mean := path[-1]) is not None:
            least, most = map(in_units, bounds[:, index])
            means[policy] = PolicyMean(tuple(trials[policy]), mean, min(least, mean), max(most, mean), path)
    return means


def _pick(monitor: Monitor, values: Values, snapshot: Snapshot) -> Pick | None:
    plan, ends = monitor.plan, monitor.dropped | monitor.withdrawn
    leaders = np.flatnonzero(monitor.selection.leaders).tolist()
    if not any(plan.scores(place, monitor.values, monitor.running)[1] for place in range(monitor.entered)):
        return None
    now, may_drop = BestPolicySearch(plan.primary_weights, plan.rule.share, len(plan.policies)), set()
    for place in range(monitor.entered):
        now.running = np.array([place < ends.get(policy, monitor.entered) for policy in plan.policies])
        running = [policy for policy, runs in zip(plan.policies, now.running, strict=True) if runs]
        may_drop |= set(np.flatnonzero(now.add(*plan.scores(place, values, running))))
    now.running = monitor.selection.running
    # Of those that the first verdicts left level, one that still leads.
    standing = [index for index in leaders if now.leaders[index]]
    policy, *tied = (plan.policies[index] for index in standing or leaders)
    was_cut = any(
        plan.place[trial] < ends.get(name, monitor.entered) for name, trial in snapshot.cut_after_a_look
    )
    doubt: Literal["", "rescored", "amended"] = ""
    if was_cut or any(monitor.withdrawn.values()) or policy in snapshot.withdrawn("policy"):
        doubt = "amended"
    elif not standing or not may_drop >= {plan.policies.index(policy) for policy in monitor.dropped}:
        doubt = "rescored"
    return Pick(policy, simulated(plan, plan.rule.gap).chance, tuple(tied), doubt)
