"""95% intervals for a rate and for a paired difference. docs/reference/statistics.md gives the reasons."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

type Integers = NDArray[np.int64]
type Bounds = tuple[float, float]

ALPHA = 0.05
_Z = 1.96  # Exactly, as the published Spa-Bench tables have it.


def effective_size(sizes: NDArray[np.float64] | Integers) -> float:
    """How many independent trials these families are worth, if each succeeds or fails as one."""
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def wilson(k: float, n: float) -> Bounds:
    rate, shrink = k / n, 1 + _Z**2 / n
    centre = (rate + _Z**2 / (2 * n)) / shrink
    half_width = _Z * math.sqrt(rate * (1 - rate) / n + _Z**2 / (4 * n**2)) / shrink
    return (0.0 if k == 0 else centre - half_width, 1.0 if k == n else centre + half_width)


def stratified_bootstrap(counts: Integers) -> Bounds:
    """Percentiles of the mean difference when pairs are resampled within each task.

    `counts` has a row per task: how many of its pairs differ by -1, 0 and +1. The resampled total is a sum of
    independent draws, so its distribution is a convolution: what infinitely many resamples would give.
    """
    sizes = counts.sum(axis=1, keepdims=True)
    pairs = int(sizes.sum())
    totals = 2 * pairs + 1
    spectrum = np.prod(np.fft.rfft(counts / sizes, totals) ** sizes, axis=0)
    cumulative = np.cumsum(np.fft.irfft(spectrum, totals))
    low, high = (int(np.argmax(cumulative >= share)) - pairs for share in (ALPHA / 2, 1 - ALPHA / 2))
    return low / pairs, high / pairs


def adjusted_family_t(sums: Integers, sizes: Integers) -> Bounds:
    """A cluster-robust t interval, from each family's summed difference and its number of pairs.

    Two imaginary families join the real ones, one won outright by each side. They preserve the coverage
    when the sample is too small to have shown a rare outcome. With one pair a family, this is Bonett and
    Price's adjustment.
    """
    typical = (sizes**2).sum() / sizes.sum()  # The size of the family that a random pair is in.
    padded_sums, padded_sizes = np.append(sums, [typical, -typical]), np.append(sizes, [typical, typical])
    families, pairs = len(padded_sums), padded_sizes.sum()
    centre = padded_sums.sum() / pairs
    spread = ((padded_sums - centre * padded_sizes) ** 2).sum() * families / (families - 1)
    half_width = stdtrit(families - 1, 1 - ALPHA / 2) * math.sqrt(spread) / pairs
    return max(-1.0, float(centre - half_width)), min(1.0, float(centre + half_width))
