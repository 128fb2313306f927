"""Anytime-valid tests by betting (Waudby-Smith and Ramdas, arXiv 2010.09686), for many tests at once.

A test starts with a wealth of 1. Before each family it stakes a share of that on the family's difference. If
there is no true difference the bet is fair, so by Ville's inequality the wealth ever passes 1 / alpha with a
probability of at most alpha, however often it is looked at. A stake may depend on earlier families only.

Outcomes run from 0 to 1. A family enters as the sum of its differences, with its number of pairs as its
weight, both divided by the size of the largest family. What is tested is then the mean over all pairs.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from proctor.scoring.intervals import ALPHA

type Floats = NDArray[np.float64]
type Flags = NDArray[np.bool_]

_LARGEST_LOSS = 0.9
"""The share of the wealth that one family can cost."""
_PRIOR_VARIANCE, _PRIOR_FAMILIES = 0.25, 6
_AIM = 1.03
"""No stake is larger than it takes to pass the threshold by this factor, since more would be wasted."""
_FAMILIES_BEFORE_FUTILITY = 10
_TINY, _ROUNDING = 1e-100, 1e-9


def relative_sizes(sizes: ArrayLike) -> Floats:
    """Each family's weight. `sizes` has the planned pairs of each family, with a column for each test."""
    counts = np.asarray(sizes, dtype=float)
    return np.asarray(counts / np.maximum(counts.max(axis=0), 1))


def _mean_over_families(values: Floats, weights: Floats) -> Floats:
    return np.asarray(values.sum(axis=0) / np.maximum((weights > 0).sum(axis=0), 1))


class Wealth:
    """Bets that a mean difference is above `null` (row 0), and that it is below (row 1).

    `planned` has each family's weight, in order, with a column for each test. The last axis of `null` is the
    test, and any others hold simulated studies or further nulls.
    """

    def __init__(self, planned: Floats, threshold: float, null: Floats) -> None:
        self.threshold, self._null = threshold, null
        self._sign = np.array([1.0, -1.0]).reshape(2, *[1] * (null.ndim - 1))
        self._largest_stake = _LARGEST_LOSS / np.maximum(1 + self._sign * null, 0.01)
        self._left = np.maximum(np.cumsum(planned[::-1] > 0, axis=0)[::-1], 1)
        self._position = 0
        self._count = np.zeros(planned.shape[1])
        self._total = np.zeros(null.shape)
        prior = _PRIOR_FAMILIES * _PRIOR_VARIANCE * _mean_over_families(planned**2, planned)
        self._squares = self._total + prior
        self._largest_gain = self._total + _TINY
        self.now = self._total + 1
        self.peak = self._total + 1

    def add(self, sums: Floats, weights: Floats, unknown: Floats | float = 0.0) -> None:
        """Enter the next family. `unknown` is the weight of further pairs, which count against both bets."""
        variance = self._squares / (self._count + _PRIOR_FAMILIES)
        shortfall = np.maximum(self.threshold / self.now, 1)
        # The first stake reaches the threshold by the last family, and the second follows a large gap.
        for_the_deadline = np.sqrt(2 * np.log(shortfall) / (self._left[self._position] * variance))
        on_the_evidence = 1.2 * self._total / ((self._count + 11) * variance)
        enough = np.where(shortfall > 1, (_AIM * shortfall - 1) / self._largest_gain, np.inf)
        stake = np.minimum(
            np.maximum(for_the_deadline, on_the_evidence), np.minimum(self._largest_stake, enough)
        )
        gain = self._sign * (sums - self._null * (weights + unknown)) - unknown
        self.now = np.clip(self.now * (1 + stake * gain), _TINY, 1 / _TINY)
        self.peak = np.maximum(self.peak, self.now)
        self._total += gain
        self._squares += gain**2
        self._largest_gain = np.maximum(self._largest_gain, np.abs(gain))
        self._count += weights + unknown > 0
        self._position += 1


class SequentialTests:
    """Two-sided tests of paired differences, which share one error rate equally.

    `tests` is how many share it, if that is more than `planned` has columns. With `studies`, every array has
    a row for each of that many simulated studies.
    """

    def __init__(self, planned: Floats, gap: float, *, tests: int = 0, studies: int = 0) -> None:
        shape = (studies, planned.shape[1]) if studies else planned.shape[1:]
        self.wealth = Wealth(planned, threshold(tests or planned.shape[1]), np.zeros((2, *shape)))
        self.sign = np.zeros(shape)
        """1 once the first side is shown to be higher, -1 once it is shown to be lower, and otherwise 0."""
        self.futile = np.zeros(shape, dtype=bool)
        """Whether a difference as large as the gap has become implausible. It does not show equality."""
        self._gap, self._position = gap, 0
        self._prior = _PRIOR_VARIANCE * _mean_over_families(planned**2, planned)
        # Strict at first, when the plan still has the most power to lose.
        share = np.maximum(np.cumsum(planned, axis=0) / planned.sum(axis=0), _TINY)
        self._standard_errors = np.minimum(1.3 - 0.9 * np.log(share), 3)
        self._sum, self._squares, self._products = np.zeros((3, *shape))
        self._count, self._weight, self._weight_squares = np.zeros((3, planned.shape[1]))

    @property
    def decided(self) -> Flags:
        return np.asarray((self.sign != 0) | self.futile)

    @property
    def mean(self) -> Floats:
        return np.asarray(self._sum / np.maximum(self._weight, _TINY))

    def add(self, sums: Floats, weights: Floats, unknown: Floats | float = 0.0) -> None:
        """Enter the next family."""
        self.wealth.add(sums, weights, unknown)
        higher, lower = self.wealth.now > self.wealth.threshold
        self.sign = np.where(self.sign == 0, 1.0 * higher - lower, self.sign)
        self._sum += sums
        self._squares += sums**2
        self._products += sums * weights
        self._count += weights > 0
        self._weight += weights
        self._weight_squares += weights**2
        mean = self.mean
        deviations = self._squares - 2 * mean * self._products + mean**2 * self._weight_squares
        error = np.sqrt(deviations + self._prior) / np.maximum(self._weight, _TINY)
        is_small = np.abs(mean) + self._standard_errors[self._position] * error < self._gap
        self.futile |= is_small & (self._count >= _FAMILIES_BEFORE_FUTILITY)
        self._position += 1


def threshold(tests: int) -> float:
    """The wealth that a conclusion must pass, when this many two-sided tests share the error rate."""
    return 2 * tests / ALPHA


def intervals(planned: Floats, families: Floats, tests: int) -> Floats:
    """The lower and upper bounds on each test's mean difference, which hold wherever the study stopped.

    An interval keeps every difference that the test's own bets would not have rejected. `families` has the
    sums, weights and unknown weights of each family that was entered. The bounds are rounded outwards.
    """
    outwards = np.array([-1.0, 1.0]).reshape(2, 1, 1)
    bounds = outwards * np.ones(planned.shape[1])
    for step, steps in ((0.05, 40), (0.001, 50)):
        nulls = bounds - outwards * step * np.arange(1, steps + 1)[:, None]
        wealth = Wealth(planned, threshold(tests), nulls)
        for family in families:
            wealth.add(*family)
        rejected = np.cumprod(wealth.peak > wealth.threshold, axis=1).sum(axis=1, keepdims=True)
        bounds = bounds - outwards * step * rejected
    return np.asarray(np.round(bounds[:, 0], 3))


class BestPolicySearch:
    """The search for the best of several policies, which drops those that cannot lead by the gap.

    For each ordered pair it bets that the second does not lead the first by the gap. A policy is dropped once
    such a bet against it is won by a policy that is ahead of it. So one that does lead all others by the gap
    is dropped with a probability of at most alpha.
    """

    def __init__(self, planned: Floats, gap: float, policies: int, *, studies: int = 0) -> None:
        shape = (studies, policies) if studies else (policies,)
        self.running = np.ones(shape, dtype=bool)
        self.totals = np.zeros(shape)
        """Each policy's weighted outcomes. Those of the running policies are over the same trials."""
        self._gap, self._threshold = gap, policies / ALPHA
        self._weight = float(_mean_over_families(planned, planned))
        self._weight_square = float(_mean_over_families(planned**2, planned))
        self._count = 1
        self._squares = np.full((*shape, policies), _PRIOR_VARIANCE * self._weight_square)
        self._wealth = np.ones((*shape, policies))

    @property
    def leaders(self) -> Flags:
        """Which of the running policies have the highest total."""
        totals = np.where(self.running, self.totals, -1)
        return np.asarray(totals >= totals.max(axis=-1, keepdims=True) - _ROUNDING)

    def add(self, sums: Floats, weight: float) -> Flags:
        """Enter each policy's sum over the next family. Returns which policies may now be dropped."""
        gap, differences = self._gap, sums[..., :, None] - sums[..., None, :]
        second_moment = self._squares / self._count + gap**2 * self._weight_square
        stake = np.minimum(2 * gap * self._weight / second_moment, _LARGEST_LOSS / (1 - gap))
        self._wealth = np.clip(self._wealth * (1 + stake * (differences + gap * weight)), _TINY, 1 / _TINY)
        self._squares += differences**2
        self._count += weight > 0
        self.totals += sums
        is_ahead = self.totals[..., :, None] > self.totals[..., None, :] + _ROUNDING
        beats = (self._wealth >= self._threshold) & is_ahead & self.running[..., :, None]
        return np.asarray(beats.any(axis=-2) & self.running)
