"""Intervals and tests for means, against scipy and against simulated studies whose truth is known."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import binomtest

from benchmarks.mean_coverage import BOUNDED, UNBOUNDED, coverage
from proctor.core.seeds import stream
from proctor.scoring.means import UNKNOWN, compare_means, mean_interval, real_sign_flip_p
from proctor.study.measures import SUCCESS, Metric


def interval(values, metric, families=None):
    values = np.array(values, float)
    families = range(len(values)) if families is None else families
    return mean_interval(values, families, np.ones(len(values)), metric)


@pytest.mark.parametrize(("k", "n"), [(0, 1), (0, 25), (1, 25), (12, 25), (25, 25), (40, 1500)])
def test_zeros_and_ones_get_the_textbook_intervals(k, n):
    values, test = [1] * k + [0] * (n - k), binomtest(k, n)
    assert interval(values, BOUNDED) == pytest.approx(test.proportion_ci(method="exact"))
    assert interval(values, SUCCESS) == pytest.approx(test.proportion_ci(method="wilson"), abs=1e-4)


@pytest.mark.parametrize("metric", [SUCCESS, BOUNDED, UNBOUNDED])
def test_copies_within_a_family_add_no_confidence(metric):
    values = [0, 1, 1, 0, 0, 0, 1, 0, 0, 0, 0, 1]
    copied = interval(np.repeat(values, 4), metric, np.repeat(range(12), 4))
    assert copied == pytest.approx(interval(values, metric))


def test_an_interval_follows_its_limits():
    values, wide = stream("limits").random(20), Metric(id="a", title="A", kind="bounded", limits=(-1, 3))
    assert interval(4 * values - 1, wide) == pytest.approx(4 * np.array(interval(values, BOUNDED)) - 1)


def test_values_that_belie_their_kind_are_not_trusted_to_it():
    values = np.linspace(0, 1, 20)
    assert interval(values, SUCCESS) == interval(values, BOUNDED)
    assert interval(3 * values, BOUNDED) == interval(3 * values, UNBOUNDED)


def test_the_interval_of_a_count_never_reaches_below_zero():
    counts = np.r_[2.0, np.zeros(19)]
    metrics = (Metric(id="bumps", title="Bumps", kind="unbounded", signed=signed) for signed in (True, False))
    free, floored = (mean_interval(counts, np.arange(20), np.ones(20), metric) for metric in metrics)
    assert free[0] < 0
    assert floored == (0, free[1])


def test_without_limits_few_or_constant_values_get_no_interval():
    assert interval(range(9), UNBOUNDED) == interval([75] * 100, UNBOUNDED) == UNKNOWN
    assert interval(range(10), UNBOUNDED) != UNKNOWN


@pytest.mark.parametrize(
    ("name", "families"),
    [
        ("SPL, 3% success", 25),
        ("SPL, 15% success", 10),
        ("SPL, 15%, families of 1 to 4", 25),
        ("Log-normal", 25),
        ("Progress, 90% success", 10),
        ("Time, 10% success", 10),
    ],
)
def test_skewed_scores_are_covered_where_t_falls_short(name, families):
    ours, theirs, _ = coverage(name, families, 500)
    assert ours > 0.94 > theirs + 0.03


def test_the_sign_flip_test_agrees_with_counting_every_flip():
    for case in range(10):
        sums = stream("flips", case).normal(0.5, 1, 11)
        totals = np.array(list(product((-1, 1), repeat=len(sums)))) @ sums
        exact = np.mean(abs(totals) >= abs(sums.sum()) - 1e-9)
        assert real_sign_flip_p(sums) == pytest.approx(exact, rel=0.1, abs=0.002)


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (6, 0), (35, 20), (70, 45), (300, 290)])
def test_with_equal_sizes_it_is_the_sign_test(wins, losses):
    exact = binomtest(wins, wins + losses).pvalue if wins else 1
    assert real_sign_flip_p(np.array([0.3] * wins + [-0.3] * losses + [0])) == pytest.approx(exact, rel=0.02)


@pytest.mark.parametrize("pairs", [20, 150])
def test_equal_means_are_seldom_told_apart_and_a_real_gap_usually_is(pairs):
    random = stream("gaps", pairs)

    def concluded(first_success, second_success):
        first, second = (
            (random.random(pairs) < rate) * random.beta(8, 2, pairs)
            for rate in (first_success, second_success)
        )
        found = compare_means(first, second, range(pairs), np.zeros(pairs), BOUNDED)
        return found.established(found.p)

    assert np.mean([concluded(0.3, 0.3) for _ in range(300)]) <= 0.05
    assert np.mean([concluded(0.9, 0.1) for _ in range(50)]) > 0.9
