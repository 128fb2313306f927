"""Partial credit: how many of a task's ordered stages an attempt completed."""

import math
from collections.abc import Sequence

from proctor.study.origins import GUARD, judge_of
from proctor.study.records import Verdict

PROGRESS = "progress"
_ROUNDING = 0.05
"""In stages. A sheet may hold a third as 0.33."""


def stages_completed(verdict: Verdict, stages: Sequence[str]) -> int | None:
    """All of the stages for a success, and fewer for any failure. None if a failure does not say.

    A verdict that was imported from results.csv says it through its metric `progress`.
    """
    if verdict.success:
        return len(stages)
    if judge_of(verdict) == GUARD or len(stages) < 2:
        return 0
    count = verdict.stages_completed
    if count is None and 0 <= (share := verdict.metrics.get(PROGRESS, -1)) < 1:
        count = math.floor(share * len(stages) + _ROUNDING)
    return None if count is None else min(count, len(stages) - 1)


def progress(verdict: Verdict, stages: Sequence[str]) -> float:
    """The share of the stages that were completed.

    Without stages, it is 1 for a success, and for a failure its imported partial score or else 0.
    """
    if not stages:
        share = verdict.metrics.get(PROGRESS, 0)
        return 1.0 if verdict.success else share if 0 <= share < 1 and judge_of(verdict) != GUARD else 0.0
    return (stages_completed(verdict, stages) or 0) / len(stages)
