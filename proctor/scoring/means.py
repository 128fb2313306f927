"""A metric's mean and paired difference, with intervals by family. See docs/reference/statistics.md."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv, ndtr

from proctor.scoring.intervals import ALPHA, Bounds, effective_size, wilson
from proctor.scoring.paired import Difference, Method, compare
from proctor.study.measures import Metric

type Floats = NDArray[np.float64]
type _Intervals = Callable[[float], Bounds]

UNKNOWN: Bounds = (-math.inf, math.inf)
FEWEST_UNBOUNDED_FAMILIES = 10
_RANGE_MARGIN = 0.5
"""How far beyond the observed values an unbounded metric is assumed to go, as a share of their range."""
_ROUNDING = 1e-6
_MOST_EXACT_FAMILIES, _GRID_STEPS = 60, 200


def is_binary(values: Floats, metric: Metric) -> bool:
    return metric.kind == "rate" and bool(((values == 0) | (values == 1)).all())


def mean_interval(values: Floats, families: ArrayLike, weights: Floats, metric: Metric) -> Bounds:
    """The 95% interval of a weighted mean.

    Each array has an entry per trial. If the values do not fit the metric's kind, the next more general kind
    is used.
    """
    family = np.unique(families, return_inverse=True)[1]
    if is_binary(values, metric):
        size = effective_size(np.bincount(family, weights))
        return wilson(size * float(np.average(values, weights=weights)), size)
    low, high = _intervals(values, family, weights, _limits(values, metric))(ALPHA)
    is_floored = not metric.signed and values.min() >= 0 and math.isfinite(low)
    return max(low, 0.0) if is_floored else low, high


def beta_intervals(values: Floats, families: ArrayLike, weights: Floats, metric: Metric) -> _Intervals:
    """The beta interval of a weighted mean at any error rate. For 0s and 1s it is Clopper and Pearson's."""
    return _intervals(values, np.unique(families, return_inverse=True)[1], weights, _limits(values, metric))


def compare_means(
    first: Floats, second: Floats, families: ArrayLike, tasks: ArrayLike, metric: Metric
) -> Difference:
    """The paired difference between two means. Each array has an entry per pair."""
    steps, both = first - second, np.append(first, second)
    if is_binary(both, metric):
        return compare(steps, families, tasks)
    family = np.unique(families, return_inverse=True)[1]
    limits = _limits(both, metric)
    widest = (limits[0] - limits[1], limits[1] - limits[0]) if limits else None
    low, high = _intervals(steps, family, np.ones(len(steps)), widest)(ALPHA)
    sums = np.bincount(family, steps)
    if (p := real_sign_flip_p(sums)) >= ALPHA:
        low, high = min(low, 0.0), max(high, 0.0)
    method: Method = "family_beta" if limits else "family_beta_open"
    return Difference(len(steps), len(sums), float(steps.mean()), low, high, method, p)


def real_sign_flip_p(sums: Floats) -> float:
    """The sign-flip test for real-valued sums.

    It is exact on a grid or, with many families, a normal approximation.
    """
    sums = sums[np.abs(sums) > _ROUNDING**2]
    if not len(sums):
        return 1.0
    if len(sums) > _MOST_EXACT_FAMILIES:
        excess = max(0.0, abs(sums.sum()) - np.abs(sums).min())  # The continuity correction.
        return float(2 * ndtr(-excess / math.sqrt((sums**2).sum())))
    steps = np.ceil(_GRID_STEPS * np.abs(sums) / np.abs(sums).max() - _ROUNDING).astype(np.int64)
    chances = np.zeros(min(steps[sums > 0].sum(), steps[sums < 0].sum()) + 1)
    chances[0] = 1
    for step in steps:  # The chance of each total of the positive side, up to the lesser side's.
        chances[step:] += chances[: max(0, len(chances) - step)].copy()
        chances /= 2
    return min(1.0, 2 * float(chances.sum()))


def _limits(values: Floats, metric: Metric) -> Bounds | None:
    low, high = metric.limits
    inside = low - _ROUNDING <= values.min() and values.max() <= high + _ROUNDING
    return metric.limits if inside and metric.kind != "unbounded" else None


def _intervals(
    values: Floats, family: NDArray[np.intp], weights: Floats, limits: Bounds | None
) -> _Intervals:
    sizes = np.bincount(family, weights)
    if limits is None:
        margin = _RANGE_MARGIN * float(np.ptp(values))
        if len(sizes) < FEWEST_UNBOUNDED_FAMILIES or margin < _ROUNDING:
            return lambda _: UNKNOWN
        limits = (float(values.min()) - margin, float(values.max()) + margin)
    low, span = limits[0], limits[1] - limits[0]
    sums = np.bincount(family, weights * np.clip((values - low) / span, 0, 1))
    lower, upper = _lower_bound(sums, sizes), _lower_bound(sizes - sums, sizes)
    return lambda alpha: (low + span * lower(alpha), low + span * (1 - upper(alpha)))


def _lower_bound(sums: Floats, sizes: Floats) -> Callable[[float], float]:
    """The lower confidence bound for values from 0 to 1, as a function of the two-sided error rate.

    With only 0s and 1s, and one value per family, it is the Clopper-Pearson bound.

    One imaginary family that scored 0 joins the real ones, and all get flat Dirichlet weights. The bound is a
    quantile of the beta distribution with that weighted mean's expectation and variance.
    """
    sums, sizes = np.append(sums, 0), np.append(sizes, (sizes**2).sum() / sizes.sum())
    centre = sums.sum() / sizes.sum()
    if centre < _ROUNDING**2:
        return lambda _: 0.0
    variance = ((sums - centre * sizes) ** 2).sum() / sizes.sum() ** 2 * len(sums) / (len(sums) + 1)
    strength = centre * (1 - centre) / variance - 1
    if strength <= 0:
        return lambda _: 0.0
    return lambda alpha: float(betaincinv(centre * strength, (1 - centre) * strength, alpha / 2))
