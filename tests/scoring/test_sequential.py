"""The mathematics of early stopping, against exact enumeration and seeded simulation."""

from itertools import product

import numpy as np
import pytest

from proctor.scoring.sequential import sizing
from proctor.scoring.sequential.betting import SequentialTests, Wealth, intervals, relative_sizes
from proctor.study.stopping import Stopping


@pytest.mark.parametrize("chances", [(0.5, 0, 0.5), (0.2, 0.6, 0.2), (0.1, 0.4, 0.5), (0.7, 0.25, 0.05)])
def test_over_every_possible_study_the_bets_at_the_true_mean_are_fair(chances):
    planned = relative_sizes([[1], [2], [1], [4], [1], [3], [4], [2]])
    paths = np.array(list(product(range(3), repeat=len(planned))))
    probability = np.prod(np.array(chances)[paths], axis=1)
    wealth = Wealth(planned, 8, np.full((2, len(paths), 1), chances[2] - chances[0]))
    for weight, steps in zip(planned, paths.T, strict=True):
        wealth.add(weight * (steps[:, None] - 1), weight)
    assert wealth.now.min() > 0
    assert wealth.now[:, :, 0] @ probability == pytest.approx([1, 1])
    assert 0 < ((wealth.peak[:, :, 0] > 8) @ probability).max() <= 1 / 8


@pytest.mark.parametrize(("wins", "is_different"), [((0.9, 0.4), False), ((0.5, 0.8), True)])
def test_the_estimand_is_the_mean_over_trials_and_not_over_families(wins, is_different):
    """Single trials and families of four, which go one way or the other as a whole."""
    rng = np.random.default_rng(0)
    is_large = rng.permutation(200) % 2
    planned = relative_sizes(1 + 3 * is_large[:, None])
    tests = SequentialTests(planned, 0.01, studies=500)
    for weight, large in zip(planned, is_large, strict=True):
        tests.add(weight * np.where(rng.random((500, 1)) < wins[large], 1, -1), weight)
    assert tests.mean.mean() == pytest.approx(2 * (wins[0] + 4 * wins[1]) / 5 - 1, abs=0.02)
    assert (tests.sign != 0).mean() > 0.95 if is_different else (tests.sign != 0).mean() < 0.05


def test_intervals_cover_the_truth_though_each_study_stops_when_it_wins():
    studies, planned = 200, np.ones((60, 200))
    draws = np.random.default_rng(1).choice([-1.0, 0, 1], (60, studies), p=[0.15, 0.4, 0.45])
    tests, families = SequentialTests(planned, 0.3, tests=1), []
    for differences in draws:
        going = 1.0 * (tests.sign == 0)
        families.append((going * differences, going, 0 * going))
        tests.add(*families[-1])
    low, high = intervals(planned, np.array(families), 1)
    assert np.mean((low <= 0.3) & (high >= 0.3)) >= 0.95
    assert np.median(high - low) < 0.9
    assert np.array_equal(low >= 0, tests.sign > 0)
    assert tests.mean[tests.sign > 0].mean() > 0.33


@pytest.mark.parametrize(
    ("gap", "goal", "policies", "stages", "least", "most"),
    [(20, "compare", 2, 0, 0.77, 0.85), (30, "compare", 3, 4, 0.76, 0.87), (20, "best", 4, 0, 0.945, 0.985)],
)
def test_a_plan_of_the_size_given_has_the_power_promised(gap, goal, policies, stages, least, most):
    size = sizing.families_needed(gap, goal, policies, stages)
    rule = Stopping(gap=gap, goal=goal)
    assert least < sizing.forecast(rule, gap, policies, np.ones((size, 1)), [1] * size, stages).chance < most


def test_the_fixed_size_agrees_with_published_tables():
    """Bechhofer (1954) gives 3.0552 for five populations and 95%."""
    variance = 0.575 * 0.425
    assert sizing.fixed_families_needed(Stopping(gap=15, goal="best"), 5, 10) == pytest.approx(
        3.0552**2 * variance / 0.15**2, abs=2
    )
