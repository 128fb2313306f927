"""The difference between two independent samples, for policies that were not run on the same trials."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, ndtr

from proctor.scoring.intervals import ALPHA, Integers
from proctor.scoring.means import Floats, mean_interval
from proctor.scoring.paired import Difference
from proctor.study.measures import Metric

_GRID_STEPS = 120  # Sixths, eighths and tenths all fall on it, so most partial scores are not rounded.
_MOST_EXACT_WORK = 20_000
"""Of families times the square of the smaller sample: 43 families if the samples are equal."""
_ROUNDING = 1e-9

type _Block = tuple[Floats, NDArray[np.bool_]]
"""Families that could have been either policy's: each one's score, and whether it is the first policy's."""


@dataclass(frozen=True)
class Sample:
    """One policy's results. Each array has an entry per trial."""

    values: Floats
    families: Integers
    strata: Integers
    """Each trial's task and condition, as a number from 0. Both samples must have trials in every one."""


def compare_independent(
    first: Sample, second: Sample, metric: Metric
) -> tuple[Difference, tuple[float, float]]:
    """The difference between two means, and the two means.

    Both means give a stratum the same weight, Mantel and Haenszel's, so that a policy gains nothing from
    having been tried more often on an easy task.
    """
    sizes = np.bincount(first.strata), np.bincount(second.strata)
    shares = sizes[0] * sizes[1] / (sizes[0] + sizes[1])
    # Wilson's bounds cover too little for this, so a rate gets Clopper and Pearson's.
    bounded = metric.model_copy(update={"kind": "bounded"}) if metric.kind == "rate" else metric
    means, below, above = [], [], []
    for sample, size in zip((first, second), sizes, strict=True):
        weights = (shares / size)[sample.strata]
        low, high = mean_interval(sample.values, sample.families, weights, bounded)
        means.append(float(np.average(sample.values, weights=weights)))
        below.append(means[-1] - low)
        above.append(high - means[-1])
    value, blocks = means[0] - means[1], _blocks(first, second)
    low, high = value - math.hypot(below[0], above[1]), value + math.hypot(above[0], below[1])
    if (p := _permutation_p(blocks)) >= ALPHA:
        low, high = min(low, 0.0), max(high, 0.0)
    families = sum(len(scores) for scores, _ in blocks)
    return Difference(0, families, value, low, high, "independent_samples", p), (means[0], means[1])


def _blocks(first: Sample, second: Sample) -> list[_Block]:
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


def _permutation_p(blocks: list[_Block]) -> float:
    """Twice the smaller tail of the first policy's total score, when each block's families are dealt again.

    For one block of successes and failures, it is Fisher's exact test.
    """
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
