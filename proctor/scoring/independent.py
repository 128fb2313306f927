"""The difference between two independent samples, for policies that were not run on the same trials."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import gammaln, ndtr

from proctor.scoring.intervals import ALPHA, Bounds, Integers
from proctor.scoring.means import Floats, beta_intervals, is_binary
from proctor.scoring.paired import Difference
from proctor.study.measures import Metric

_GRID_STEPS = 120  # Sixths, eighths and tenths all fall on it, so most partial scores are not rounded.
_MOST_EXACT_WORK = 20_000
"""Of families times the square of the smaller sample: 43 families if the samples are equal."""
_ROUNDING, _SMALLEST_P = 1e-9, 1e-15

type _Block = tuple[Floats, NDArray[np.bool_]]
"""Families that could have been either policy's: each one's score, and whether it is the first policy's."""


@dataclass(frozen=True)
class IndependentSample:
    """One policy's results. Each array has an entry per trial."""

    values: Floats
    families: Integers
    strata: Integers
    """Each trial's task and condition, as a number from 0. Both samples must have trials in every one."""


def compare_independent(
    first: IndependentSample, second: IndependentSample, metric: Metric
) -> tuple[Difference, tuple[float, float]]:
    """The difference between two means, and the two means.

    Both means give a stratum the same weight, Mantel and Haenszel's, so that a policy gains nothing from
    having been tried more often on an easy task.
    """
    sizes = np.bincount(first.strata), np.bincount(second.strata)
    shares = sizes[0] * sizes[1] / (sizes[0] + sizes[1])
    means, intervals = [], []
    for sample, size in zip((first, second), sizes, strict=True):
        weights = (shares / size)[sample.strata]
        means.append(float(np.average(sample.values, weights=weights)))
        intervals.append(beta_intervals(sample.values, sample.families, weights, metric))
    value = means[0] - means[1]

    def interval(alpha: float) -> Bounds:
        ours, theirs = (at(alpha) for at in intervals)
        return (
            value - math.hypot(max(means[0] - ours[0], 0), max(theirs[1] - means[1], 0)),
            value + math.hypot(max(ours[1] - means[0], 0), max(means[1] - theirs[0], 0)),
        )

    p, values = permutation_p(first, second), np.append(first.values, second.values)
    families = sum(len(np.unique(sample.families)) for sample in (first, second))
    # Only single successes and failures are exchangeable whenever the means are equal. Other values may
    # differ in spread, and the permutation test then rejects far too often.
    if families < len(values) or not is_binary(values, metric):
        p = _error_rate_that_excludes_zero(interval, p)
    low, high = interval(ALPHA)
    if p >= ALPHA:
        low, high = min(low, 0.0), max(high, 0.0)
    return Difference(0, families, value, low, high, "independent_samples", p), (means[0], means[1])


def _error_rate_that_excludes_zero(interval: Callable[[float], Bounds], least: float) -> float:
    """The smallest error rate, from `least` up, at which the interval excludes zero. 1 if there is none."""

    def margin(log_alpha: float) -> float:
        low, high = interval(math.exp(log_alpha))
        return max(low, -high)

    start = math.log(max(least, _SMALLEST_P))
    if margin(start) > 0:
        return least
    return math.exp(brentq(margin, start, 0, xtol=1e-6)) if margin(0) > 0 else 1.0


def _blocks(first: IndependentSample, second: IndependentSample) -> list[_Block]:
    """Group the families by the strata that they have trials in.

    A family's score is the sum of its values, each less the mean of its stratum over both samples.
    """
    values, strata = np.append(first.values, second.values), np.append(first.strata, second.strata)
    names, family = np.unique(np.append(2 * first.families, 2 * second.families + 1), return_inverse=True)
    centres = np.bincount(strata, values) / np.bincount(strata)
    scores = np.bincount(family, values - centres[strata])
    spans: list[set[int]] = [set() for _ in names]
    for number, stratum in zip(family.tolist(), strata.tolist(), strict=True):
        spans[number].add(stratum)
    members = defaultdict(list)
    for number, span in enumerate(spans):
        members[frozenset(span)].append(number)
    return [(scores[numbers], names[numbers] % 2 == 0) for numbers in members.values()]


def permutation_p(first: IndependentSample, second: IndependentSample) -> float:
    """Twice the smaller tail of the first policy's total score, when each block's families are dealt again.

    For one block of successes and failures, it is Fisher's exact test.
    """
    blocks = _blocks(first, second)
    blocks = [(s - s.min(), ours) for s, ours in blocks if np.ptp(s) > _ROUNDING and 0 < ours.sum() < len(s)]
    if not blocks:
        return 1.0
    widest = max(float(scores.max()) for scores, _ in blocks)
    blocks = [(np.rint(_GRID_STEPS * scores / widest), ours) for scores, ours in blocks]
    step = np.gcd.reduce(np.concatenate([scores for scores, _ in blocks]).astype(np.int64))
    whole = [((scores / step).astype(np.int64), int(ours.sum())) for scores, ours in blocks]
    total = round(sum(scores[ours].sum() for scores, ours in blocks) / step)
    if sum(len(s) * min(k, len(s) - k) ** 2 for s, k in whole if s.max() > 1) > _MOST_EXACT_WORK:
        expected = sum(k * s.mean() for s, k in whole)
        variance = sum(k * (len(s) - k) / (len(s) - 1) * s.var() for s, k in whole)
        return float(2 * ndtr(-max(0.0, abs(total - expected) - 0.5) / math.sqrt(variance)))
    chances = np.ones(1)
    for scores, drawn in whole:
        chances = np.convolve(chances, _chances_of_totals(scores, drawn))
    return min(1.0, 2 * float(min(chances[: total + 1].sum(), chances[total:].sum())))


def _chances_of_totals(scores: Integers, drawn: int) -> Floats:
    """The chance of each total from 0, when `drawn` of the scores are taken without replacement."""
    count, everything = len(scores), int(scores.sum())
    if scores.max() <= 1:  # The hypergeometric distribution.
        totals = np.arange(min(drawn, everything) + 1)
        ways = _log_choose(everything, totals) + _log_choose(count - everything, drawn - totals)
        return np.exp(ways - _log_choose(count, np.array(drawn)))
    if 2 * drawn > count:
        left = _chances_of_totals(scores, count - drawn)
        return np.pad(left, (0, everything + 1 - len(left)))[::-1]
    ways = np.zeros(
        (drawn + 1, np.sort(scores)[-drawn:].sum() + 1)
    )  # By how many are taken, and their total.
    ways[0, 0] = 1
    for score in scores:
        ways[1:, score:] += ways[:-1, : ways.shape[1] - score].copy()
    return np.asarray(ways[drawn] / ways[drawn].sum())


def _log_choose(n: int, k: Integers) -> Floats:
    """Minus infinity where `k` is more than `n`."""
    return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(np.maximum(n - k + 1, 0)))
