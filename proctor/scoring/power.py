"""The smallest difference that a plan can detect, before any of it is run."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from proctor.core.seeds import stream
from proctor.scoring.intervals import ALPHA, Integers, adjusted_family_t
from proctor.scoring.paired import sign_flip_p
from proctor.scoring.plan_structure import PlanStructure
from proctor.study.records import Trial
from proctor.study.report_spec import ReportSpec

POWER = 0.8
_SIMULATED_STUDIES = 1000


@dataclass(frozen=True)
class Detectable:
    """The smallest difference that a plan can detect, and a sentence that explains it."""

    difference: float | None
    """The difference between two success rates, as a fraction. None if no result could be significant."""
    description: str


def detectable_difference(trials: Sequence[Trial], spec: ReportSpec, policies: int) -> Detectable:
    """The smallest detectable difference between two policies on the primary outcome.

    For a single policy, it is for the first planned comparison.
    """
    design = PlanStructure(trials, spec)
    if spec.primary is None or not (primary := design.select(spec.primary.condition)):
        return Detectable(
            None, "This plan has no trials of a primary outcome, so its report will only describe."
        )
    metric = spec.metric(spec.primary.metric)
    if metric.kind == "unbounded":
        return Detectable(
            None,
            f"What this plan can detect depends on how widely {metric.title} varies, which is not known.",
        )
    planned = [c for c in spec.comparisons if c.id in spec.primary.comparisons and design.pairs(c)]
    tests = math.comb(policies, 2) + policies * len(planned)
    if policies > 1:
        title = spec.condition_titles[spec.primary.condition]
        scope = f" on {title} trials" if len(spec.vocabulary.conditions) > 1 else ""
        subject, compared = f"between two policies{scope}", primary
    elif planned:
        subject, compared = f"in “{planned[0].title}”", [first for first, _ in design.pairs(planned[0])]
    else:
        return Detectable(
            None, "One policy and no matched pairs leave nothing to test, so the report will only describe."
        )

    sizes = np.array(list(Counter(design.families[trial.id] for trial in compared).values()))
    level = ALPHA / tests
    if not _concludes(sizes, sizes, level):
        needed = math.floor(math.log2(2 / level)) + 1
        return Detectable(
            None,
            f"This study is too small to detect any difference {subject}: that takes at least {needed} "
            f"{spec.families} of similar size, and it has {len(sizes)}.",
        )
    points = _smallest_detected_points(sizes, level)
    extremes = f"{metric.title} only ever at one end of its range, " if metric.kind == "bounded" else ""
    return Detectable(
        points / 100,
        f"With {sizes.sum()} pairs in {len(sizes)} {spec.families}, this study can detect a "
        f"difference of {points} percentage points {subject} ({POWER:.0%} power at a Holm level of "
        f"{level:.2g}). That assumes {extremes}rates either side of 50%, no help from pairing, "
        "and families that succeed or fail as one.",
    )


def _smallest_detected_points(sizes: Integers, level: float) -> int:
    # The same draws serve every candidate, so that power rises with the difference and bisection finds it.
    first, second = stream("power").random((2, _SIMULATED_STUDIES, len(sizes)), dtype=np.float32)

    def detected(points: int) -> bool:
        sums = sizes * ((first < 0.5 + points / 200).astype(np.int64) - (second < 0.5 - points / 200))
        return bool(np.mean([_concludes(study, sizes, level) for study in sums]) >= POWER)

    return bisect_left(range(100), True, key=detected)


def _concludes(sums: Integers, sizes: Integers, level: float) -> bool:
    return sign_flip_p(sums) < level and adjusted_family_t(sums, sizes)[0] > 0
