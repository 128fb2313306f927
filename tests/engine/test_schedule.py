from collections import Counter
from itertools import groupby, islice, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proctor.engine.schedule import balanced_orders, schedule
from proctor.study.records import Trial


def families(sizes, task="task"):
    return [
        Trial(id=f"{task}{family}-{n}", task=task, condition=f"c{n}", family=f"{task}{family}")
        for family, size in enumerate(sizes)
        for n in range(size)
    ]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(1, 5), max_size=12), st.integers(1, 5), st.integers(0, 99), st.integers(1, 9))
def test_every_policy_meets_every_trial_once_with_families_together(sizes, count, seed, block_size):
    trials, policies = families(sizes), [f"p{n}" for n in range(count)]
    order = schedule(trials, policies, seed, block_size)

    assert sorted((p, t.id) for p, t in order) == sorted((p, t.id) for p in policies for t in trials)
    assert order == schedule(trials[::-1], policies[::-1], seed, block_size)
    for policy in policies:
        assert len(list(groupby(trial.family for name, trial in order if name == policy))) == len(sizes)
    if block_size == 1:
        assert len(list(groupby(trial.family for _, trial in order))) == len(sizes)


@pytest.mark.parametrize("size", [2, 3, 4, 5])
def test_everyone_takes_each_place_and_follows_everyone_else_equally_often(size):
    orders = list(islice(balanced_orders(size, np.random.default_rng(1)), 2 * size))

    assert Counter(entry for order in orders for entry in enumerate(order)) == {
        (place, who): 2 for place in range(size) for who in range(size)
    }
    assert Counter(pair for order in orders for pair in pairwise(order)) == {
        (a, b): 2 for a in range(size) for b in range(size) if a != b
    }


def test_going_first_is_balanced_within_each_condition_and_family():
    order = schedule(families([2] * 24), ["a", "b", "c"], seed=3, block_size=1)

    assert set(Counter((policy, trial.condition) for policy, trial in order[::3]).values()) == {8}
    assert Counter(trial.condition for _, trial in order[::6]) == {"c0": 12, "c1": 12}


def test_tasks_are_spread_over_the_whole_study_in_an_order_that_the_seed_decides():
    trials = families([1] * 40, "x") + families([1] * 20, "y")
    order = [trial for _, trial in schedule(trials, ["p"], seed=0, block_size=1)]

    for quarter in range(4):
        assert Counter(trial.task for trial in order[15 * quarter : 15 * quarter + 15]) == {"x": 10, "y": 5}
    assert order != [trial for _, trial in schedule(trials, ["p"], seed=1, block_size=1)]


def test_a_block_size_keeps_one_policy_running_for_that_many_trials():
    order = schedule(families([2] * 30), ["a", "b"], seed=0, block_size=10)

    assert min(len(list(run)) for _, run in groupby(policy for policy, _ in order)) == 10
