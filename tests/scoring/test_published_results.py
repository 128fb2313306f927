"""The 2,700 outcomes of Tien-Smith, Pidden and Potamias, against the numbers that they published."""

import csv

import pytest

from proctor.scoring.importing import import_files
from proctor.scoring.intervals import wilson
from proctor.scoring.report.wording import percent
from proctor.study.folder import Study
from tests.scoring.studies import SPEC, Written
from tests.shipped import SHARED_DATA, needs_shared_data

pytestmark = [needs_shared_data, pytest.mark.slow]


def published(name):
    with (SHARED_DATA / "spa-bench" / f"{name}.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    root = tmp_path_factory.mktemp("published") / "study"
    import_files(root, [SHARED_DATA / "spa-bench" / "reconstructed_outcomes.csv"], report=SPEC)
    return Written(Study.open(root))


def test_wilson_at_full_precision():
    for row in published("wilson_full_precision"):
        expected = float(row["lower"]), float(row["upper"])
        assert wilson(int(row["k"]), int(row["n"])) == pytest.approx(expected, abs=1e-14)


def test_counts_and_intervals(written):
    checked, mismatches = 0, []
    for theirs in published("published_counts"):
        key = {name: theirs[name] for name in ("policy", "condition", "task")}
        if theirs["status"] in ("superseded", "conflicts_with_published"):
            continue
        for ours in written.rows("summary", metric="success", **key):
            checked += 1
            printed = [
                ours["k"],
                ours["n"],
                *(percent(float(ours[name])) for name in ("value", "low", "high")),
            ]
            expected = [theirs[name] for name in ("k", "n", "percent", "wilson95_lower", "wilson95_upper")]
            if any(value and value != mine for value, mine in zip(expected, printed, strict=True)):
                mismatches.append((*key.values(), ours["k"]))
    assert checked == 105
    assert mismatches == [("pi05", "direct_paraphrase", "all", "53")]  # The authors' own files differ here.


def test_the_three_gaps(written):
    for theirs in published("published_paired_effects"):
        ours = written.row("comparisons", policy=theirs["policy"], comparison="direct_vs_ood", task="all")
        assert (ours["pairs"], ours["method"]) == ("120", "stratified_bootstrap")
        assert [percent(float(ours[name])) for name in ("difference", "low", "high")] == [
            theirs[name] for name in ("difference_pp", "bootstrap95_lower", "bootstrap95_upper")
        ]


def test_every_matched_table(written):
    for theirs in published("reconstructed_paired_tables"):
        ours = written.row("comparisons", **{name: theirs[name] for name in ("policy", "comparison", "task")})
        assert 100 * float(ours["difference"]) == pytest.approx(float(theirs["difference_pp"]), abs=0.05)
        assert float(ours["p"]) == pytest.approx(float(theirs["mcnemar_exact_p"]), rel=1e-5)
        cells = ("both_succeed", "only_first_succeeds", "only_second_succeeds", "both_fail", "pairs")
        assert f"] {' '.join(theirs[name] for name in cells)} " in written.text


def test_conclusions(written):
    assert "molmoact2 beat pi05" in written.conclusions
    assert "The data cannot tell it from groot_frozen_llm." in written.conclusions  # p is 0.043 uncorrected.
    assert "no family ids" in written.conclusions
    assert "no family ids" in written.text
    assert len(written.rows("results")) == 2700
    assert sum(bool(row["p_adjusted"]) for row in written.rows("comparisons")) == 6
