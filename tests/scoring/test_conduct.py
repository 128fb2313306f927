"""What a report claims about how its study was run."""

from datetime import datetime, timedelta

import pytest

from proctor.scoring.importing import import_files
from proctor.study.folder import Study
from proctor.study.records import Amendment, PolicyEntry, Recording, Verdict, Void
from tests.scoring.studies import BARE, Written, always, make_study, matched

GUARDED = Verdict(success=False, author="guard", author_kind="simulator", failure_mode="other")
WATCHED = Verdict(success=True, author="operator", author_kind="person")
KEPT_BLIND = "operator was kept blind"


def watched(trial):
    return [WATCHED]


def score_by_sheet(study, *policies):
    sheet = study.root.with_name("sheet.csv")
    rows = [",".join([trial.id, *["1"] * len(policies)]) for trial in study.snapshot().trials]
    sheet.write_text("\n".join([",".join(["trial", *policies]), *rows]))
    import_files(study.root, [sheet], report=BARE)


@pytest.mark.parametrize("simulated", [False, True])
def test_a_plan_scored_by_sheet_was_not_run_blinded_or_simulated_by_proctor(tmp_path, simulated):
    study = make_study(tmp_path / "study", matched(2), {}, judged_blind=True, simulated=simulated)
    score_by_sheet(study, "a", "b")
    written = Written(study)
    assert "These results were imported: Proctor planned their trials, but did not run" in written.conclusions
    assert "World not recorded: 8" in written.text
    for phrase in (KEPT_BLIND, "from a simulator", "Simulated", "Attempts started", "interleaved"):
        assert phrase not in written.text
    assert "In simulation" not in (written.folder / "tables/overview.tex").read_text()


def test_a_plan_part_scored_by_sheet_has_an_interim_report_without_unblinding(tmp_path):
    study = make_study(tmp_path / "study", matched(2), {"a": lambda trial: None}, judged_blind=True)
    score_by_sheet(study, "b")
    assert "Interim: with 4 attempts" in Written(study).conclusions
    assert study.snapshot().blind


def test_imported_and_run_policies_are_told_apart(tmp_path):
    policies = {"a": watched, "b": watched}
    study = make_study(tmp_path / "study", matched(2), policies, judged_blind=True, simulated=True)
    score_by_sheet(study, "c")
    written = Written(study)
    assert "The results of a and b come from a simulator" in written.conclusions
    assert "Some results (4 of c) were imported" in written.conclusions
    assert f"On the attempts that Proctor ran, the {KEPT_BLIND}" in written.conclusions
    assert "In simulation: a and b." in (written.folder / "tables/overview.tex").read_text()


def test_the_guard_is_no_simulator_even_after_a_round_trip(tmp_path):
    study = make_study(
        tmp_path / "real", matched(2), {"a": lambda t: [GUARDED if t.paired_with else WATCHED]}
    )
    written = Written(study)
    assert [row["judge"] for row in written.rows("results")] == ["person", "guard"] * 2
    import_files(tmp_path / "copy", [study.root / "plan.csv", written.folder / "results.csv"], report=BARE)
    for report in (written, Written(Study.open(tmp_path / "copy"))):
        assert "Judged by a person" in report.conclusions
        assert "The safety guard failed 2 attempts" in report.conclusions
        assert "Failed for an unsafe action 2" in report.text
        assert "simulat" not in report.text.lower()
        assert "simulator" not in report.page


def test_a_guard_failure_before_the_first_tick_was_not_imported(tmp_path):
    study = make_study(tmp_path, matched(1), {"a": lambda trial: None})
    with study.writing() as store:
        store.add(store.start_attempt("a", "counting-0-ood"), GUARDED)
    assert "were imported" not in Written(study).conclusions


def test_a_void_that_used_no_retry_claims_only_its_reason(tmp_path):
    died = Void(cause="interrupted", reason="A worker process died.")
    written = Written(make_study(tmp_path, matched(1), {"a": lambda trial: [died, True]}))
    assert "Voids that used no retry 2" in written.text
    assert "A worker process died. no" in written.text
    assert "interrupt" not in written.text


@pytest.mark.parametrize(("names", "blind"), [("a", False), ("ab", True)])
def test_blinding_takes_two_policies(tmp_path, names, blind):
    study = make_study(tmp_path, matched(1), dict.fromkeys(names, watched), judged_blind=True)
    assert (KEPT_BLIND in Written(study).conclusions) is blind


def test_withdrawing_a_policy_weakens_the_claim_of_blinding(tmp_path):
    study = make_study(tmp_path, matched(1), dict.fromkeys("ab", watched), judged_blind=True)
    with study.writing() as store:
        store.add_amendment(Amendment(kind="withdraw_policy", subject="b"))
    assert "can give them away" in Written(study).conclusions


def test_a_policy_added_late_is_neither_interleaved_nor_blind(tmp_path, monkeypatch):
    study = make_study(tmp_path, matched(1), {"a": watched}, judged_blind=True)

    class Later(datetime):
        @classmethod
        def now(cls, tz):
            return datetime.now(tz) + timedelta(days=1)

    monkeypatch.setattr("proctor.study.store.datetime", Later)
    with study.writing() as store:
        store.add_policy(PolicyEntry(name="b", kind="scripted"))
        store.add_amendment(Amendment(kind="add_policy", subject="b"))
        for trial in matched(1):
            attempt = store.start_attempt("b", trial.id)
            store.add(attempt, Recording(duration_s=1, frames=30))
            store.add(attempt, WATCHED)
    conclusions = Written(study).conclusions
    assert "not interleaved with those: b." in conclusions
    assert KEPT_BLIND not in conclusions


def test_a_reversed_verdict_is_declared_beside_the_conclusions(tmp_path):
    study = make_study(tmp_path, matched(1), {"a": always})
    with study.writing() as store:
        store.add(1, WATCHED)
        store.add(2, WATCHED.model_copy(update={"success": False}))
    assert study.snapshot().overturned == {2}
    assert "Re-scored with the opposite outcome: 1 attempt." in Written(study).conclusions
