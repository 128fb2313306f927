"""The planned tests on the primary outcome. Conclusions are drawn from these tests only."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from proctor.scoring.analysis import Analysis, Contrast
from proctor.scoring.means import compare_means
from proctor.scoring.paired import Difference, holm
from proctor.scoring.policy_results import PolicyResults, StudySource, TrialResult
from proctor.scoring.sequential.evidence import TestEvidence
from proctor.study.measures import Metric
from proctor.study.records import Attempt, Trial
from proctor.study.report_spec import Comparison, Primary

type _Against = PolicyResults | Comparison


@dataclass(frozen=True)
class PlannedTest:
    """A planned test of one policy against another, or of one policy between two conditions."""

    policy: PolicyResults
    against: PolicyResults | Comparison
    contrast: Contrast
    p_adjusted: float | None
    """None where no conclusion may be drawn.

    That is if the study is unfinished, a policy was withdrawn, or trials were added after a look.
    """
    sequential: TestEvidence | None = None
    """In a study that can stop early, the stop rule's own test, which decides."""
    worst_case: Difference | None = None
    """If trials were withdrawn after a look: the difference had they all gone against the leader.

    It also does without the results of any retries that an amendment gave.
    """
    has_cut_pairs: bool = False

    @property
    def has_retried_pairs(self) -> bool:
        return any(_had_more_retries(outcome) for pair in self.contrast.pairs for outcome in pair)

    @property
    def established(self) -> bool:
        if self.p_adjusted is None:
            return False
        if self.sequential:
            return self.sequential.concluded
        differences = filter(None, (self.contrast.difference, self.worst_case))
        return all(difference.established(self.p_adjusted) for difference in differences)

    @property
    def first_is_better(self) -> bool:
        found = self.contrast.difference
        # A test that was concluded goes on while others are open, and its estimate could even cross zero.
        value = found.low + found.high if self.sequential and self.established else found.value
        return value <= 0 if self.contrast.metric.better == "lower" else value >= 0


def have_worst_value(tests: Sequence[PlannedTest]) -> bool:
    """Whether a lost trial can be counted as a failure in these tests."""
    return all(test.contrast.metric.worst is not None for test in tests)


def grew_after_a_look(source: StudySource) -> bool:
    """Whether trials were added when results could be read, as they could be until a test passes."""
    return any(change.kind == "add_trials" for change in source.snapshot.amendments_after_a_look)


def planned_tests(analysis: Analysis) -> list[PlannedTest]:
    """Every pair of policies, then each policy's planned comparisons.

    Those of fixed studies are corrected together. A study that can stop early has corrected its own, and its
    policies are tested against no other study's.
    """
    primary = analysis.spec.primary
    if primary is None:
        return []
    comparisons = [c for c in analysis.spec.comparisons if c.id in primary.comparisons]
    metric = analysis.spec.metric(primary.metric)
    questions: list[tuple[PolicyResults, _Against]] = [*analysis.policy_pairs]
    questions += [(p, c) for c in comparisons for p in analysis.policies if p.source.design.pairs(c)]
    tests, fixed_p = {}, {}
    for policy, against in questions:
        sides = (policy, against) if isinstance(against, PolicyResults) else (policy,)
        sequential = analysis.sequential_test(policy, against)
        if not sequential and any(side.source in analysis.stopping for side in sides):
            continue
        if isinstance(against, PolicyResults):
            contrast = analysis.between(policy, against, primary.condition, metric=metric)
        else:
            contrast = analysis.within(policy, against, metric=metric)
        if contrast:
            cut = [] if sequential else _cut_trials(policy, against, primary)
            test = PlannedTest(policy, against, contrast, None, sequential, has_cut_pairs=bool(cut))
            is_amended = not sequential and (cut or test.has_retried_pairs)
            worst = _worst_case(policy, contrast, cut) if is_amended else None
            tests[policy, against] = replace(test, worst_case=worst)
        # A withdrawn policy's tests stay in the correction, so that withdrawing it lowers no p-value.
        if not sequential and any(map(_left_after_a_look, sides)) and len({s.source for s in sides}) == 1:
            fixed_p[policy, against] = 1.0
        elif not sequential and contrast:
            fixed_p[policy, against] = max(contrast.difference.p, worst.p if worst else 0.0)
    adjusted = dict(zip(fixed_p, holm(list(fixed_p.values())), strict=True))
    return [
        replace(test, p_adjusted=test.sequential.p_adjusted if test.sequential else adjusted[question])
        if analysis.complete and _may_conclude(test)
        else test
        for question, test in tests.items()
    ]


def _may_conclude(test: PlannedTest) -> bool:
    sides = (side for side in (test.policy, test.against) if isinstance(side, PolicyResults))
    return not any(side.withdrawn or grew_after_a_look(side.source) for side in sides)


def _left_after_a_look(policy: PolicyResults) -> bool:
    """Whether it was withdrawn unfinished when results could be read, perhaps at a lucky moment."""
    late = policy.source.snapshot.amendments_after_a_look
    if not any((change.kind, change.subject) == ("withdraw_policy", policy.entry.name) for change in late):
        return False
    return len(policy.outcomes) + len(policy.lost) < len(policy.scheduled)


def _cut_trials(policy: PolicyResults, against: _Against, primary: Primary) -> list[Trial]:
    """The first trial of each pair that the test lacks because of a withdrawal or a skip after a look."""
    other = against if isinstance(against, PolicyResults) else policy
    ours, theirs = (side.source.snapshot.cut_after_a_look for side in (policy, other))
    if not (ours or theirs):
        return []
    if isinstance(against, PolicyResults):
        shared = policy.source.shared_trials(other.source)
        pairs = [(t, t) for t in policy.source.design.select(primary.condition) if t.id in shared]
    else:
        pairs = policy.source.design.pairs(against)
    return [a for a, b in pairs if (policy.entry.name, a.id) in ours or (other.entry.name, b.id) in theirs]


def _worst_case(policy: PolicyResults, contrast: Contrast, cut: Sequence[Trial]) -> Difference:
    metric, found = contrast.metric, contrast.difference
    no_evidence = replace(found, low=min(found.low, 0.0), high=max(found.high, 0.0), p=1.0)
    if contrast.independent or (cut and metric.kind == "unbounded"):
        return no_evidence
    rows = [(pair[0].trial, [_planned_value(outcome, metric) for outcome in pair]) for pair in contrast.pairs]
    rows = [(trial, values) for trial, values in rows if None not in values]
    rows += [(trial, list(metric.limits[:: 1 if found.value > 0 else -1])) for trial in cut]
    if not rows:
        return no_evidence
    trials, (first, second) = [trial for trial, _ in rows], np.array([values for _, values in rows]).T
    families = [policy.source.design.families[trial.id] for trial in trials]
    worst = compare_means(first, second, families, [trial.task for trial in trials], metric)
    return worst if worst.value * found.value > 0 else no_evidence


def _had_more_retries(outcome: TrialResult) -> bool:
    return (outcome.attempt.policy, outcome.trial.id) in outcome.source.snapshot.given_more_retries


def _planned_value(outcome: TrialResult, metric: Metric) -> float | None:
    """The value had no retries been added. Whoever added them may have chosen the trials that would help."""
    if not _had_more_retries(outcome):
        return outcome.value(metric)
    lost = replace(outcome, attempt=Attempt(0, outcome.attempt.policy, outcome.trial.id, ""))
    return lost.value(metric) if metric.unfinished_as_zero else None
