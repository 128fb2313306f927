import subprocess
import sys

import numpy as np
import pytest

from proctor.scoring.paired import compare
from proctor.scoring.power import detectable_difference
from proctor.study.records import Trial
from tests.scoring.studies import SPEC, matched


def ood(sizes):
    return [
        Trial(id=f"{family}-{member}", task="counting", condition="ood", family=str(family))
        for family, size in enumerate(sizes)
        for member in range(size)
    ]


def power(sizes, difference, level):
    rng, families = np.random.default_rng(3), np.repeat(range(len(sizes)), sizes)
    concluded = []
    for _ in range(1500):
        first, second = (rng.random(len(sizes)) < 0.5 + sign * difference / 2 for sign in (1, -1))
        found = compare((first.astype(int) - second)[families], families, 0 * families)
        concluded.append(found.established(found.p * 0.05 / level))
    return np.mean(concluded)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sizes", "policies", "tests"),
    [([1] * 15, 2, 1), ([1] * 100, 4, 6), ([1] * 60 + [2] * 20 + [4] * 6, 3, 3), ([1] * 8 + [6], 2, 1)],
)
def test_the_real_test_has_that_power(sizes, policies, tests):
    difference = detectable_difference(ood(sizes), SPEC, policies).difference
    assert 0.76 < power(sizes, difference, 0.05 / tests) < 0.87
    assert power(sizes, difference - 0.04, 0.05 / tests) < 0.79


def test_the_level_counts_every_planned_test():
    two, five = (detectable_difference(matched(40), SPEC, policies) for policies in (2, 5))
    assert "level of 0.017" in two.description
    assert "level of 0.0033" in five.description
    assert two.difference < five.difference


def test_too_few_families_detect_nothing():
    small = detectable_difference(matched(6), SPEC, 2)
    assert small.difference is None
    assert "at least 7 scene families" in small.description
    assert detectable_difference(matched(7), SPEC, 2).difference > 0.9
    assert detectable_difference(ood([100, 100]), SPEC, 2).difference is None


def test_a_lone_policy_is_tested_on_its_matched_pairs():
    assert "Direct minus OOD" in detectable_difference(matched(20), SPEC, 1).description
    assert "nothing to test" in detectable_difference(ood([1] * 20), SPEC, 1).description


def test_a_plan_without_the_primary_outcome_says_so():
    found = detectable_difference([Trial(id="a", task="counting", condition="id")], SPEC, 2)
    assert found.difference is None
    assert "no trials of a primary outcome" in found.description


def test_planning_does_not_load_matplotlib():
    code = "import sys, proctor.scoring.power; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
