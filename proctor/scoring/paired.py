"""A paired difference: its estimate, its interval and its test."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaln

from proctor.scoring.intervals import ALPHA, Integers, adjusted_family_t, stratified_bootstrap

type Method = Literal[
    "stratified_bootstrap",
    "adjusted_family_t",
    "family_beta",
    "family_beta_open",
    "independent_samples",
    "betting",
    "shared_trials",
]

# Below these the bootstrap covers too little; benchmarks/calibration.py shows by how much.
_BOOTSTRAP_PAIRS_PER_TASK = 20
_BOOTSTRAP_SUM_OF_SQUARES = 20


@dataclass(frozen=True, slots=True)
class Difference:
    """A difference, with its 95% interval and its uncorrected p-value."""

    pairs: int
    """0 between independent samples, whose `families` are those of both sides."""
    families: int
    value: float
    low: float
    high: float
    method: Method
    p: float
    """NaN, with an infinite interval, where nothing is tested: between policies of a study that picks one."""

    def established(self, p_adjusted: float) -> bool:
        """Whether a conclusion can be drawn: the corrected test rejects, and the interval excludes zero."""
        return p_adjusted < ALPHA and not self.low <= 0 <= self.high


def compare(differences: ArrayLike, families: ArrayLike, tasks: ArrayLike) -> Difference:
    """The paired difference between two rates.

    Each argument has an entry per pair: first minus second (-1, 0 or 1), its family and its task.
    """
    steps = np.asarray(differences, dtype=np.int64)
    family, task = (np.unique(np.asarray(labels), return_inverse=True)[1] for labels in (families, tasks))
    sums, sizes = np.bincount(family, steps).astype(np.int64), np.bincount(family)
    counts = np.bincount(3 * task + steps + 1, minlength=3 * (task.max() + 1)).reshape(-1, 3)
    method: Method
    if len(sums) == len(steps) and _enough_to_bootstrap(counts):
        method, (low, high) = "stratified_bootstrap", stratified_bootstrap(counts)
    else:
        method, (low, high) = "adjusted_family_t", adjusted_family_t(sums, sizes)
    p = sign_flip_p(sums)
    if p >= ALPHA:
        low, high = min(low, 0.0), max(high, 0.0)  # An interval never rules out what the test cannot.
    return Difference(len(steps), len(sums), float(steps.mean()), low, high, method, p)


def sign_flip_p(sums: Integers) -> float:
    """The exact two-sided p-value of the total, when each family's sum is as likely to have either sign.

    With one pair a family, this is McNemar's exact test.
    """
    magnitudes = np.abs(sums)
    won = _null_distribution(tuple(np.bincount(magnitudes)[1:].tolist()))
    lesser_side = (int(magnitudes.sum()) - abs(int(sums.sum()))) // 2
    return min(1.0, 2 * float(won[: lesser_side + 1].sum()))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment, in the order given."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(1.0, float(p)) for p in adjusted]


@lru_cache(maxsize=2048)
def _null_distribution(families_by_magnitude: tuple[int, ...]) -> NDArray[np.float64]:
    """The chance of each total of the positive sums, given how many sums have magnitude 1, 2 and so on."""
    chances = np.ones(1)
    for magnitude, count in enumerate(families_by_magnitude, start=1):
        log_factorials = gammaln(np.arange(count + 1) + 1)
        binomial = np.zeros(magnitude * count + 1)
        log_ways = log_factorials[-1] - log_factorials - log_factorials[::-1]
        binomial[::magnitude] = np.exp(log_ways - count * np.log(2))
        chances = np.convolve(chances, binomial)
    return chances


def _enough_to_bootstrap(counts: Integers) -> bool:
    """Whether every task has enough pairs, and outcomes vary enough within tasks, to resample."""
    losses, sizes, wins = counts[:, 0], counts.sum(axis=1), counts[:, 2]
    sum_of_squares = (wins + losses - (wins - losses) ** 2 / sizes).sum()
    return bool(sizes.min() >= _BOOTSTRAP_PAIRS_PER_TASK and sum_of_squares >= _BOOTSTRAP_SUM_OF_SQUARES)
