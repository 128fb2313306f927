"""What is refused before the trainer starts, and what it is told when nothing is."""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import proctor
from proctor import ProctorError
from proctor.cli import app
from proctor.datasets.decisions import decide
from proctor.datasets.tools.source import Dataset
from proctor.training.run_folder import RunFolder
from tests.datasets.tools.test_any_dataset import write_v2


@pytest.fixture
def jobs(monkeypatch):
    launched = []
    monkeypatch.setattr("proctor.api.training.launch", lambda job, *others: launched.append(job))
    return launched


@pytest.fixture
def copy(demos, tmp_path):
    return shutil.copytree(demos, tmp_path / "copy")


@pytest.fixture
def foreign(copy):
    """As LeRobot's own recorder leaves it."""
    shutil.rmtree(copy / "meta/proctor")
    (copy / "meta/proctor.json").unlink()
    info = json.loads((copy / "meta/info.json").read_text())
    for feature in info["features"].values():
        feature.pop("units", None)
    (copy / "meta/info.json").write_text(json.dumps(info))
    return copy


def test_a_damaged_dataset_is_refused_by_episode(copy, jobs, tmp_path):
    next(copy.glob("videos/*/*/file-001.mp4")).unlink()
    with pytest.raises(ProctorError, match=r"not fit to train on:\s+Episode 1"):
        proctor.train(copy, out=tmp_path / "run")
    assert not jobs


def test_a_leak_is_refused_unless_allowed_and_then_goes_on_record(foreign, jobs, tmp_path):
    (tmp_path / "sheet.csv").write_text("episode,new_instruction\n0,Put the closed brown cup in the bowl.\n")
    proctor.relabel_dataset(foreign, tmp_path / "leaky", sheet=tmp_path / "sheet.csv")
    with pytest.raises(ProctorError, match=r"(?s)withholds.*allow_leaks=true"):
        proctor.train(tmp_path / "leaky", ["units=degrees"], out=tmp_path / "run")

    proctor.train(tmp_path / "leaky", ["units=degrees", "allow_leaks=true"], out=tmp_path / "run")
    (job,) = jobs
    assert job.record.described()["Audit"].startswith("LEAKED")

    proctor.plan(tmp_path / "other-study", overrides=["protocol=pick_place", "protocol.trials=1"])
    proctor.train(tmp_path / "leaky", ["units=degrees"], out=tmp_path / "run", study=tmp_path / "other-study")
    assert jobs[-1].record.audit.startswith("nothing proved")
    assert "Checked against pick_place" in jobs[-1].record.audit


@pytest.mark.parametrize(
    ("task", "verdict"), [("Put the sock in the drawer", "unrelated"), ("Wipe the white cup", "unproven")]
)
def test_a_dataset_of_ones_own_task_hears_nothing_of_the_audit(foreign, jobs, tmp_path, task, verdict):
    (tmp_path / "sheet.csv").write_text(f"episode,new_instruction\n0,{task}\n1,{task}\n")
    proctor.relabel_dataset(foreign, own := tmp_path / "own", sheet=tmp_path / "sheet.csv")
    assert proctor.audit_dataset(own).verdict == verdict
    said = []
    proctor.train(own, ["units=degrees"], out=tmp_path / "run", on_progress=lambda p: said.append(p.notice))
    assert said[0] == "The dataset is sound."
    assert not any("Spa-Bench" in text or "Audit" in text for text in [*said, jobs[0].record.audit])


def test_units_are_declared_for_a_foreign_dataset_and_never_for_ours(demos, foreign, jobs, tmp_path):
    for dataset, overrides, message in [
        (foreign, [], "units=degrees if"),
        (foreign, ["units=[degrees,percent]"], "6 joints"),
        (demos, ["units=normalised"], "was recorded in degrees"),
    ]:
        with pytest.raises(ProctorError, match=message):
            proctor.train(dataset, overrides, out=tmp_path / "run")

    proctor.train(foreign, ["units=normalised"], out=tmp_path / "run")
    (job,) = jobs
    assert job.record.data.units == (*["normalised"] * 5, "percent")
    assert job.record.data.simulated is None


def test_someone_elses_folder_the_dataset_itself_and_a_busy_run_are_left_alone(demos, jobs, tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(ProctorError, match="was not made by `proctor train`"):
        proctor.train(demos, out=tmp_path)
    with pytest.raises(ProctorError, match="inside the dataset"):
        proctor.train(demos, out=demos / "run")
    with RunFolder(tmp_path / "run").writing(), pytest.raises(ProctorError, match="Another Proctor"):
        proctor.train(demos, out=tmp_path / "run")
    assert not jobs


def test_a_checkpoint_that_lerobot_itself_added_to_a_run_is_never_discarded(demos, jobs, tmp_path):
    proctor.train(demos, out=tmp_path / "run")
    (tmp_path / "run/checkpoints/000500/pretrained_model").mkdir(parents=True)
    with pytest.raises(ProctorError, match="000500 was not made by"):
        proctor.train(demos, out=tmp_path / "run")


def test_the_command_takes_several_old_datasets_among_its_overrides(jobs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_v2(tmp_path / "old", version="v2.0")
    decide(Dataset.open(write_v2(tmp_path / "openpi", state="state", action="actions")), 0, "drop", "review")
    for arguments in (["old", "units=degrees", "openpi", "epochs=2"], ["openpi", "units=degrees"]):
        done = CliRunner().invoke(app, ["train", *arguments], catch_exceptions=False)
        assert done.exit_code == 0, done.output

    given = [Dataset.open(Path(job.config["dataset"]["root"])).info for job in jobs]
    assert [(info.codebase_version, info.action_key, info.total_episodes) for info in given] == [
        ("v3.0", "action", 3),
        ("v3.0", "action", 1),
    ]
    assert (jobs[0].root.name, jobs[0].record.recipe["epochs"]) == ("old+openpi-act", 2)


def test_what_proctor_collected_for_another_task_is_never_stopped_by_the_audit(copy, jobs, tmp_path):
    decide(Dataset.open(copy), 0, "prompt", "review", prompt="Put the closed brown cup in the bowl.")
    said = []
    proctor.train(copy, out=tmp_path / "run", on_progress=lambda progress: said.append(progress.notice))
    assert not any("Spa-Bench" in text or "Audit" in text or "withheld" in text for text in said)
    assert jobs[0].record.audit.startswith("LEAKED")
