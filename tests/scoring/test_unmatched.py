"""Policies that were not run on the same trials: the test, its interval, and what the report says."""

import math

import numpy as np
import pytest
from scipy import stats

from benchmarks.calibration import OUTCOMES, simulate_independent, simulate_paired_means
from benchmarks.mean_coverage import BOUNDED
from proctor.api.loading import load_study
from proctor.core.seeds import stream
from proctor.scoring.independent import IndependentSample, compare_independent, permutation_p
from proctor.study.measures import SUCCESS
from proctor.study.records import Trial
from proctor.study.report_spec import FactorsSection
from tests.scoring.studies import BARE, Written, make_study
from tests.scoring.test_ranking import TRIALS, document_of, succeeds


def sample(values, families=None, strata=None):
    families = range(len(values)) if families is None else families
    return IndependentSample(
        np.array(values, float), np.array(families), np.array(strata or [0] * len(values))
    )


def outcomes(k, n):
    return [1] * k + [0] * (n - k)


def imported(root, trials, policies, pairing="if_equal", **fields):
    spec = BARE.model_copy(update={"pairing": pairing, **fields})
    return make_study(root, trials, policies, spec, origin="imported")


def first(count, policy):
    return lambda trial: policy(trial) if int(trial.id) < count else None


@pytest.mark.parametrize(
    ("a", "b"), [((9, 10), (3, 15)), ((0, 4), (0, 9)), ((56, 70), (48, 80)), ((1, 1), (0, 300))]
)
def test_successes_get_fishers_test_and_an_interval_from_clopper_and_pearsons(a, b):
    found, means = compare_independent(sample(outcomes(*a)), sample(outcomes(*b)), SUCCESS)
    table = [[k, n - k] for k, n in (a, b)]
    tails = (stats.fisher_exact(table, alternative=side).pvalue for side in ("less", "greater"))
    assert found.p == pytest.approx(min(1, 2 * min(tails)))
    ours, theirs = (stats.binomtest(*side).proportion_ci() for side in (a, b))
    high = found.value + math.hypot(ours.high - means[0], means[1] - theirs.low)
    assert (found.value, found.high) == pytest.approx((a[0] / a[1] - b[0] / b[1], high))
    assert (found.low > 0) <= (found.p < 0.05)


def test_partial_scores_get_the_exact_permutation_test():
    for case, sizes in enumerate([(7, 5), (4, 8), (6, 6), (2, 11)]):
        sides = [
            stream("scores", case, n).integers(low, 5, size) / 4
            for n, (low, size) in enumerate(zip((2, 0), sizes, strict=True))
        ]
        exact = stats.permutation_test(sides, lambda x, y, axis: x.mean(axis) - y.mean(axis)).pvalue
        assert permutation_p(*map(sample, sides)) == pytest.approx(exact)
        found, _ = compare_independent(*map(sample, sides), BOUNDED)
        assert found.p >= exact - 1e-9
        assert (found.p < 0.05) == (found.low > 0)


def test_large_samples_agree_with_students_test():
    sides = [stream("large", 1).beta(2.4, 2, 120), stream("large", 2).beta(2, 2, 90)]
    assert permutation_p(*map(sample, sides)) == pytest.approx(stats.ttest_ind(*sides).pvalue, rel=0.15)


def test_equal_means_of_unequal_spread_are_seldom_told_apart_by_p_alone():
    sides = [OUTCOMES["progress"][f"Progress, {name}"] for name in ("all or nothing", "stuck at one stage")]
    assert simulate_independent(sides, (10, 100), "one task", 100).rejected <= 0.05


def test_repeats_of_a_scene_add_no_confidence():
    sides = outcomes(5, 6), outcomes(2, 7)
    once, _ = compare_independent(*map(sample, sides), SUCCESS)
    copies = (sample(np.repeat(side, 3), np.repeat(range(len(side)), 3)) for side in sides)
    thrice, _ = compare_independent(*copies, SUCCESS)
    assert (thrice.low, thrice.high) == pytest.approx((once.low, once.high))
    assert thrice.p >= once.p - 1e-9


def test_more_trials_of_the_easy_task_win_nothing():
    lucky = sample(outcomes(36, 40) + outcomes(1, 10), strata=[0] * 40 + [1] * 10)
    unlucky = sample(outcomes(9, 10) + outcomes(4, 40), strata=[0] * 10 + [1] * 40)
    found, means = compare_independent(lucky, unlucky, SUCCESS)
    assert (found.value, found.p, *means) == pytest.approx((0, 1, 0.5, 0.5))


def test_the_intervals_of_skewed_progress_cover_where_t_falls_short():
    sides = [OUTCOMES["progress"][f"Progress, {name}"] for name in ("90% success", "stuck at one stage")]
    for errors in (
        simulate_independent(sides, (10, 15), "one task", 200),
        simulate_paired_means(sides, 10, False, 200),
    ):
        assert errors.coverage > 0.95 > errors.peer_coverage + 0.05


def test_unequal_trials_are_compared_as_independent_samples_and_every_file_says_so(tmp_path):
    trials = [
        t.model_copy(update={"tags": {"light": ("dim", "=day")[n % 2], "x": str(n % 3 - 1)}})
        for n, t in enumerate(TRIALS)
    ]
    factors = FactorsSection(kind="factors", id="factors", title="Other factors")
    study = imported(tmp_path, trials, {"a": first(10, succeeds(9)), "b": succeeds(4)}, sections=(factors,))
    written = Written(study)
    assert "a beat b on OOD trials, by 70.0 points" in written.conclusions
    assert "so they are compared as independent samples" in written.conclusions
    assert "Interim" not in written.text
    assert "Trials 10 20 Scored 10 20" in written.text
    row = written.row("comparisons", task="all", condition="ood")
    assert (row["method"], row["pairs"], row["families"]) == ("independent_samples", "0", "30")
    fisher = stats.fisher_exact([[9, 1], [4, 16]], alternative="greater").pvalue
    assert float(row["p_adjusted"]) == pytest.approx(2 * fisher)
    for table in ("policy-ranking", "planned_tests"):
        assert "independent samples" in (written.folder / f"tables/{table}.tex").read_text()

    assert "Success by light LaTeX light a b =day 80.0% 4/5" in written.text
    assert "Shown, and not tested" in written.text
    assert written.row("summary", policy="b", task="light=dim")["k"] == "2"
    assert not [row for row in written.rows("comparisons") if "light" in row["task"]]
    assert [(row["light"], row["x"]) for row in written.rows("results")[:2]] == [
        ("dim", "-1"),
        ("'=day", "0"),
    ]
    assert load_study(study.root).results()[["light", "x"]].iloc[0].tolist() == ["dim", -1]


@pytest.mark.parametrize(
    ("pairing", "method"), [("if_equal", "adjusted_family_t"), ("never", "independent_samples")]
)
def test_equal_trials_are_paired_unless_the_study_says_that_they_are_unmatched(tmp_path, pairing, method):
    study = imported(tmp_path, TRIALS, {"a": succeeds(9), "b": succeeds(4)}, pairing)
    assert set(load_study(study.root).comparisons().method) == {method}


def test_an_unmatched_study_is_never_paired_with_another_that_numbers_its_trials_alike(tmp_path):
    studies = [
        imported(tmp_path / name, TRIALS, {name: succeeds(n)}, "never") for name, n in (("a", 9), ("b", 4))
    ]
    document = document_of(*studies)
    assert "between independent samples" in document.ranking.note
    assert document.findings[0].text == "The data cannot tell a and b apart on OOD trials."


def test_policies_with_no_task_in_common_are_not_compared(tmp_path):
    trials = [Trial(id=str(n), task="ab"[n % 2], condition="ood") for n in range(20)]
    policies = {"a": lambda t: t.task == "a" or None, "b": lambda t: None if t.task == "a" else False}
    assert load_study(imported(tmp_path, trials, policies).root).comparisons().empty
