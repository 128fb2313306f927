import csv
from collections import Counter

from tests.scoring.importing.sheets import added
from tests.shipped import SHARED_DATA, needs_shared_data

pytestmark = needs_shared_data


def test_the_real_outcomes_give_the_published_totals_and_pairs(lab):
    assert added(lab.imports(SHARED_DATA / "spa-bench/reconstructed_outcomes.csv")) == (900, 2700, 0, 0)
    trials, outcomes = lab.trials, lab.outcomes
    successes = Counter((policy, trials[trial].condition) for (policy, trial), won in outcomes.items() if won)
    assert [successes["molmoact2", condition] for condition in ("direct", "id", "ood")] == [107, 88, 156]

    with (SHARED_DATA / "spa-bench/reconstructed_paired_tables.csv").open() as file:
        rows = [r for r in csv.DictReader(file) if (r["comparison"], r["task"]) == ("direct_vs_ood", "all")]
    assert len(rows) == 3
    for row in rows:
        table = Counter(
            (outcomes[row["policy"], trial.id], outcomes[row["policy"], trial.paired_with])
            for trial in trials.values()
            if trial.condition == "direct"
        )
        assert (table[True, True], table[True, False], table[False, True]) == tuple(
            int(row[name]) for name in ("both_succeed", "only_first_succeeds", "only_second_succeeds")
        )


def test_operator_sheets_with_the_real_headers(lab):
    files = [SHARED_DATA / "sheets" / name for name in ("failure_labels.csv", "evaluation_sheet.csv")]
    summary = lab.imports(*files, policy="Policy One", task="Referential Disambiguation")
    assert (*added(summary), summary.not_collected) == (6, 5, 0, 2, 1)
    assert [
        (
            lab.trials[trial].condition,
            lab.trials[trial].paired_with[-1:],
            each.verdict.success,
            each.failure_mode,
        )
        for (_, trial), each in sorted(lab.study.scored.items())
    ] == [
        ("id", "", True, ""),
        ("ood", "", False, "wrong_target"),
        ("direct", "1", True, ""),
        ("ood_paraphrase", "1", False, "no_action"),
        ("direct_paraphrase", "2", True, ""),
    ]
    assert sum(bool(attempt.verdict.note) for attempt in lab.study.attempts) == 2
