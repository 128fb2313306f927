import numpy as np
import pytest
from statsmodels.stats.inter_rater import cohens_kappa, fleiss_kappa

from proctor.scoring.agreement import cohen, fleiss


def pairs_of(table):
    return [(str(a), str(b)) for (a, b), count in np.ndenumerate(table) for _ in range(count)]


def ratings_of(table):
    return [[str(category) for category, count in enumerate(row) for _ in range(count)] for row in table]


def test_the_worked_example_of_wikipedias_article_on_fleiss_kappa():
    table = [
        *([0, 0, 0, 0, 14], [0, 2, 6, 4, 2], [0, 0, 3, 5, 6], [0, 3, 9, 2, 0], [2, 2, 8, 1, 1]),
        *([7, 7, 0, 0, 0], [3, 2, 6, 3, 0], [2, 5, 3, 2, 2], [6, 5, 2, 1, 0], [0, 2, 2, 3, 7]),
    ]
    found = fleiss(ratings_of(table))
    assert (round(found.observed, 3), round(found.value, 3)) == (0.378, 0.210)
    assert found.describe() == "Fleiss' kappa 0.21"


@pytest.mark.parametrize("seed", range(20))
def test_both_kappas_and_cohens_interval_are_those_of_statsmodels(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(2, 7)
    table = rng.integers(0, 9, (size, size)) + 15 * np.eye(size, dtype=int)
    ours, theirs = cohen(pairs_of(table)), cohens_kappa(table)
    assert (ours.value, ours.standard_error) == pytest.approx((theirs.kappa, theirs.std_kappa))
    assert ours.bounds == pytest.approx((theirs.kappa_low, min(1, theirs.kappa_upp)), abs=1e-4)
    counts = [rng.multinomial(5, rng.dirichlet(np.ones(size))) for _ in range(25)]
    assert fleiss(ratings_of(counts)).value == pytest.approx(fleiss_kappa(counts))


def test_fleiss_interval_covers_the_truth_when_rollouts_have_unequal_numbers_of_raters():
    """Each rater sees the true mode with probability 0.7, and otherwise draws one, so kappa is 0.49."""
    rng, shares, covered = np.random.default_rng(0), [0.5, 0.3, 0.2], 0
    for _ in range(300):
        truth, guesses = rng.choice(3, (80, 1), p=shares), rng.choice(3, (80, 4), p=shares)
        said = np.where(rng.random((80, 4)) < 0.7, truth, guesses).tolist()
        low, high = fleiss(
            [row[:count] for row, count in zip(said, rng.integers(2, 5, 80), strict=True)]
        ).bounds
        covered += low < 0.49 < high
    assert 0.91 < covered / 300 < 0.98


@pytest.mark.parametrize(
    ("kappa", "words"),
    [
        (cohen([]), "no rollout in common"),
        (fleiss([]), "no rollout in common"),
        (cohen([("a", "a")] * 40), "every rating is the same"),
        (fleiss([["a"] * 3] * 40), "every rating is the same"),
        (cohen([("a", "b")]), "one rollout"),
    ],
)
def test_an_undefined_kappa_says_why(kappa, words):
    assert (kappa.value, kappa.bounds) == (None, None)
    assert words in kappa.describe()


def test_perfect_agreement_claims_no_interval():
    assert cohen([("a", "a"), ("b", "b")] * 20).describe() == "Cohen's kappa 1.00"
