"""The planned tests on the primary outcome. Conclusions are drawn from these tests only."""

from collections.abc import Sequence
from dataclasses import dataclass

from proctor.scoring.analysis import Analysis, Contrast
from proctor.scoring.paired import holm
from proctor.scoring.policy_results import PolicyResults
from proctor.study.report_spec import Comparison


@dataclass(frozen=True)
class PlannedTest:
    """A planned test of one policy against another, or of one policy between two conditions."""

    policy: PolicyResults
    against: PolicyResults | Comparison
    contrast: Contrast
    p_adjusted: float | None
    """None where no conclusion may be drawn: the study is unfinished, or a policy was withdrawn."""

    @property
    def established(self) -> bool:
        return self.p_adjusted is not None and self.contrast.difference.established(self.p_adjusted)


def have_worst_value(tests: Sequence[PlannedTest]) -> bool:
    """Whether a lost trial can be counted as a failure in these tests."""
    return all(test.contrast.metric.worst is not None for test in tests)


def planned_tests(analysis: Analysis) -> list[PlannedTest]:
    """Every pair of policies, then each policy's planned comparisons, corrected together."""
    primary = analysis.spec.primary
    if primary is None:
        return []
    comparisons = [c for c in analysis.spec.comparisons if c.id in primary.comparisons]
    metric = analysis.spec.metric(primary.metric)
    candidates: list[tuple[PolicyResults, PolicyResults | Comparison, Contrast | None]] = [
        *((a, b, analysis.between(a, b, primary.condition, metric=metric)) for a, b in analysis.policy_pairs),
        *(
            (policy, c, analysis.within(policy, c, metric=metric))
            for c in comparisons
            for policy in analysis.policies
        ),
    ]
    found = [(policy, against, contrast) for policy, against, contrast in candidates if contrast]
    # A withdrawn policy's tests stay in the correction, so that withdrawing it lowers no p-value.
    adjusted = holm([contrast.difference.p for _, _, contrast in found])
    tests = []
    for (policy, against, contrast), p in zip(found, adjusted, strict=True):
        cut_short = policy.withdrawn or (isinstance(against, PolicyResults) and against.withdrawn)
        tests.append(
            PlannedTest(policy, against, contrast, p if analysis.complete and not cut_short else None)
        )
    return tests
