from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multinomial, t
from statsmodels.api import OLS
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from benchmarks.calibration import (
    LEAST_COVERAGE,
    MOST_FALSE_POSITIVES,
    STRUCTURES,
    Scenario,
    measure,
    paired_case,
    simulate,
)
from proctor.scoring.intervals import adjusted_family_t, stratified_bootstrap, wilson
from proctor.scoring.paired import compare, holm, sign_flip_p
from proctor.scoring.report.wording import p_value, percent, signed
from proctor.study.measures import SUCCESS

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)


def independent(losses, ties, wins, tasks=1):
    steps = np.repeat([-1, 0, 1], [losses, ties, wins])
    return compare(steps, np.arange(len(steps)), np.arange(len(steps)) % tasks)


@pytest.mark.parametrize("n", [1, 7, 20, 300])
def test_wilson_agrees_with_statsmodels(n):
    for k in range(n + 1):
        expected = proportion_confint(k, n, alpha=0.04999579029644087, method="wilson")  # z = 1.96
        assert wilson(k, n) == pytest.approx(expected, abs=1e-12)
    assert (wilson(0, n)[0], wilson(n, n)[1]) == (0, 1)


def test_printing_rounds_ties_to_even():
    assert [percent(k / n) for k, n in [(17, 80), (19, 80), (3, 2000), (9, 2000)]] == [
        "21.2",
        "23.8",
        "0.2",
        "0.4",
    ]
    assert [signed(x, SUCCESS) for x in (0.4, -0.4, -0.0001)] == ["+40.0", "\N{MINUS SIGN}40.0", "0.0"]
    assert [p_value(p) for p in (0.0004, 0.0497, 0.3)] == ["< 0.001", "0.0497", "0.300"]


@seeded
@given(st.lists(st.integers(-5, 5), min_size=1, max_size=9))
def test_sign_flip_is_the_count_over_every_flip(sums):
    totals = np.array(list(product((-1, 1), repeat=len(sums)))) @ sums
    assert sign_flip_p(np.array(sums)) == pytest.approx(np.mean(abs(totals) >= abs(sum(sums))))


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (6, 0), (53, 5), (1600, 1500)])
def test_sign_flip_of_lone_pairs_is_mcnemars_exact_test(wins, losses):
    expected = mcnemar([[3, wins], [losses, 0]], exact=True).pvalue
    assert independent(losses, 3, wins).p == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("p_values", [[0.3], [0.04, 0.01, 0.03, 0.01], [0.6, 0.0, 0.7, 0.012]])
def test_holm_agrees_with_statsmodels(p_values):
    expected = multipletests(p_values, method="holm")[1]
    assert holm(p_values) == pytest.approx(expected)


def test_bootstrap_is_what_resampling_converges_to():
    counts, rng = np.array([[2, 8, 10], [5, 20, 6], [0, 1, 24]]), np.random.default_rng(0)
    totals = sum(rng.choice(np.repeat([-1, 0, 1], row), (50_000, row.sum())).sum(axis=1) for row in counts)
    assert stratified_bootstrap(counts) == pytest.approx(np.percentile(totals / counts.sum(), [2.5, 97.5]))


def test_family_interval_is_a_cluster_robust_regression_on_the_padded_sample():
    steps = np.random.default_rng(1).choice([-1, 0, 1], (9, 3), p=[0.1, 0.4, 0.5])
    padded = np.vstack([steps, [1, 1, 1], [-1, -1, -1]]).ravel()
    fit = OLS(padded, np.ones(33)).fit(cov_type="cluster", cov_kwds={"groups": np.repeat(range(11), 3)})
    expected = fit.params[0] + np.array([-1, 1]) * t.ppf(0.975, 10) * fit.bse[0]
    assert adjusted_family_t(steps.sum(axis=1), np.full(9, 3)) == pytest.approx(expected)


def test_bootstrap_is_kept_for_many_varied_independent_pairs():
    assert independent(10, 60, 50, tasks=6).method == "stratified_bootstrap"
    assert independent(10, 60, 50, tasks=7).method == "adjusted_family_t"
    assert independent(1, 115, 4).method == independent(0, 3, 117).method == "adjusted_family_t"
    steps = np.repeat([-1, 0, 1], [10, 60, 50])
    assert compare(steps, np.arange(120) // 2, np.zeros(120)).method == "adjusted_family_t"


def test_repeating_a_scene_adds_no_evidence():
    once = independent(1, 2, 5)
    repeated = compare(np.repeat([-1, 0, 1], [10, 20, 50]), np.arange(80) // 10, np.zeros(80))
    assert (repeated.p, repeated.low, repeated.high) == pytest.approx((once.p, once.low, once.high))
    assert (repeated.pairs, repeated.families) == (80, 8)


@seeded
@given(
    st.lists(st.tuples(st.integers(-1, 1), st.integers(0, 30), st.integers(0, 2)), min_size=1, max_size=80)
)
def test_estimate_interval_and_test_agree_and_are_symmetric(pairs):
    steps, families, tasks = np.array(pairs).T
    found, mirrored = compare(steps, families, tasks), compare(-steps, families, tasks)
    assert -1 <= found.low <= found.value <= found.high <= 1
    assert found.low < found.high
    assert found.p < 0.05 or found.low <= 0 <= found.high
    assert (mirrored.low, mirrored.high, mirrored.p) == pytest.approx((-found.high, -found.low, found.p))


@pytest.mark.parametrize("pairs", [10, 12, 20, 40, pytest.param(80, marks=pytest.mark.slow)])
def test_exact_error_rates_for_independent_pairs(pairs):
    """No simulation: every possible table, weighted by its chance, over a grid of true rates."""
    tables = [(a, pairs - a - b, b) for a in range(pairs + 1) for b in range(pairs + 1 - a)]
    found = [independent(*table) for table in tables]
    low, high, p = np.array([(d.low, d.high, d.p) for d in found]).T
    for first, second in product(np.linspace(0.05, 0.95, 10), repeat=2):
        lose, win = second * (1 - first), first * (1 - second)
        chances = multinomial.pmf(tables, pairs, [lose, 1 - lose - win, win])
        assert (
            chances[(low - 1e-9 <= first - second) & (first - second <= high + 1e-9)].sum() > LEAST_COVERAGE
        )
        assert first != second or chances[p < 0.05].sum() < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("structure", STRUCTURES)
def test_simulated_error_rates(structure):
    for pairs, rates, tasks in [
        (10, (0.95, 0.95), 1),
        (12, (0.95, 0.5), 6),
        (30, (0.8, 0.8), 6),
        (60, (0.95, 0.85), 1),
        (120, (0.8, 0.4), 6),
        (300, (0.5, 0.5), 6),
        (300, (0.95, 0.95), 1),
    ]:
        errors = measure(paired_case(Scenario(structure, pairs, rates, tasks)), replicates=250)
        assert errors.coverage > LEAST_COVERAGE, (pairs, rates)
        assert rates[0] != rates[1] or errors.concluded < MOST_FALSE_POSITIVES, (pairs, rates)


def test_the_simulation_can_tell_a_bad_interval_and_a_real_difference():
    assert simulate(Scenario("independent pairs", 12, (0.8, 0.4), 6), 300).peer_coverage < 0.85
    assert simulate(Scenario("families of 4", 120, (0.8, 0.4), 6), 100).concluded > 0.95
