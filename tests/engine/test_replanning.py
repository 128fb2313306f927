"""What may still change before a study has a plan, or an attempt."""

import shutil
from types import SimpleNamespace

import pytest

import proctor
from proctor import ProctorError
from proctor.study.folder import Study

TWO, THREE = (["protocol=pick_place", f"protocol.trials={trials}"] for trials in (2, 3))


def test_a_study_with_no_attempts_is_planned_again_and_nothing_is_lost(study):
    proctor.plan(study, ["oracle"], [*TWO, "seed=7"])
    (study / "notes.md").write_text("mine")
    (study / "plan.csv").write_text("my notes on the plan")
    with pytest.raises(ProctorError, match=r"(?s)trials: 2 -> 3.*--replan"):
        proctor.plan(study, [], THREE)
    with pytest.raises(ProctorError, match="Unknown policy"):
        proctor.plan(study, ["orcale"], THREE, replan=True)
    assert Study.open(study).manifest.seed == 7

    again = proctor.plan(study, ["still"], THREE, replan=True)
    assert again.plan_hash == proctor.plan(study.with_name("new"), ["still"], THREE).plan_hash
    assert again.policies == ("still",)
    assert (study / "notes.md").read_text() == "mine"
    assert (study / "earlier_plans/1/plan.csv").read_text() == "my notes on the plan"
    assert len(Study.open(study / "earlier_plans/1").snapshot().trials) == 2

    proctor.run(study, ["still"], THREE, replan=True, limit=0)
    assert [path.name for path in (study / "earlier_plans").iterdir()] == ["1"]

    (study / "study.yaml").unlink()  # As after a kill between the two plans.
    assert proctor.plan(study, [], TWO).policies == ()


def test_a_study_with_an_attempt_keeps_its_plan(study):
    first = proctor.plan(study, ["still"], TWO)
    opened = Study.open(study)
    trial = opened.snapshot().trials[0]
    with opened.writing() as store:
        store.start_attempt("still", trial.id)
    assert proctor.plan(study, ["still"], TWO, replan=True).plan_hash == first.plan_hash
    with pytest.raises(ProctorError, match=r"(?s)trials: 2 -> 3.*another folder"):
        proctor.plan(study, ["still"], THREE, replan=True)
    with pytest.raises(ProctorError, match="has attempts"):
        Study.create(study, opened.manifest, replace=True)


@pytest.mark.parametrize(("free", "level"), [(1e6, "problem"), (5e9, "ok")])
def test_the_doctor_counts_no_trials_unless_a_protocol_is_named(study, monkeypatch, free, level):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    disk = proctor.doctor([], ["rig=twin"], study=study).findings[-1]
    assert (disk.subject, disk.level) == ("disk", level)
    assert "An attempt needs" in disk.text
