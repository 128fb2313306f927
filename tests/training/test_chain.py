"""Collect, train, kill, resume and evaluate, at toy size, through LeRobot's real trainer."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import psutil
import pytest

import proctor
from proctor import ProctorError
from proctor.datasets.tools.fingerprint import fingerprint
from proctor.study.folder import Study
from proctor.training.run_folder import RunFolder
from tests.training.toys import TASK, TOY, logged_offline, losses, values
from tests.waiting import PATIENCE_S, until

pytestmark = pytest.mark.slow

# Far more than is ever run, with a checkpoint at every sixth update.
ENDLESS = [*TOY, "epochs=1000", "checkpoints=4700"]
SHORT_STUDY = [*TASK, "protocol.trials=2", "protocol.time_limit_s=1", "record=false"]


@pytest.fixture(scope="module", autouse=True)
def _wandb_offline(tmp_path_factory):
    home = str(tmp_path_factory.mktemp("wandb"))
    folders = dict.fromkeys(["WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"], home)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", **folders}.items():
            patch.setenv(name, value)
        yield
        if "wandb" in sys.modules:
            sys.modules["wandb"].teardown()


@contextmanager
def training(demos, run, *overrides):
    """The real command, once it has made an update, and every process that it has started."""
    command = [sys.executable, "-m", "proctor", "train", demos, "--out", run, *overrides]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            until(lambda: losses(run) or process.poll() is not None)
            assert process.poll() is None, process.stdout.read()
            yield process, process.children(recursive=True)
        finally:
            with suppress(psutil.NoSuchProcess):
                for each in (*process.children(recursive=True), process):
                    each.kill()


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module")
def chain(demos, tmp_path_factory):
    run = tmp_path_factory.mktemp("chain") / "act"

    def frozen_past_a_checkpoint():
        trainer.suspend()
        until(lambda: trainer.status() == psutil.STATUS_STOPPED)
        saved = RunFolder(run).latest()[1].update
        if 0 < saved <= max(losses(run)) - 2:
            return saved
        trainer.resume()
        logged = len(losses(run))
        until(lambda: len(losses(run)) > logged)
        return None

    with training(demos, run, *ENDLESS) as (process, (trainer,)):
        saved = until(frozen_past_a_checkpoint)
        process.kill()
        process.wait()
        with suppress(psutil.NoSuchProcess):
            trainer.resume()
        until(lambda: ended(trainer))
    uninterrupted, saved, notices = losses(run), RunFolder(run).latest()[1].update, []
    moved = shutil.copytree(demos, run.with_name("moved"))
    trained = proctor.train(moved, out=run, limit=2, wandb="lab/toys", on_progress=notices.append)
    said = " ".join(progress.notice for progress in notices)
    return SimpleNamespace(run=run, saved=saved, uninterrupted=uninterrupted, trained=trained, said=said)


def test_a_killed_run_resumes_exactly_where_it_was_saved(chain):
    redone = [chain.saved + 1, chain.saved + 2]
    resumed = losses(chain.run)

    assert chain.trained.updates == redone[-1]
    assert list(resumed) == list(range(1, redone[-1] + 1))
    assert len((chain.run / "metrics.jsonl").read_text().splitlines()) == len(resumed)
    assert [resumed[n] for n in redone] == pytest.approx([chain.uninterrupted[n] for n in redone], rel=1e-5)
    assert [path.parent for path in chain.run.glob("checkpoints/0*/training_state")] == [
        chain.trained.checkpoint.parent
    ]
    assert "Peak memory is" in chain.said


def test_wandb_gets_the_metrics_and_the_datasets_fingerprint(chain, demos):
    records = list(logged_offline(chain.run))
    history = [values(record.history.item) for record in records if record.HasField("history")]
    run = next(record.run for record in records if record.HasField("run"))

    assert {row["update"]: row["loss"] for row in history} == dict(list(losses(chain.run).items())[-2:])
    assert (run.entity, run.project) == ("lab", "toys")
    assert values(run.config.update)["data"]["fingerprint"] == fingerprint(demos)


def test_a_run_that_has_begun_refuses_another_recipe_or_dataset(chain, demos, tmp_path):
    with pytest.raises(ProctorError, match="batch_size: 4 -> 8"):
        proctor.train(demos, ["batch_size=8"], out=chain.run)
    proctor.collect(tmp_path / "other", [*TASK, "protocol.demonstrations=2", "seed=1"], policy="oracle")
    with pytest.raises(ProctorError, match=r"dataset\.fingerprint"):
        proctor.train(tmp_path / "other", out=chain.run)


def test_a_report_traces_each_policy_to_its_checkpoint_and_data(chain, demos, tmp_path):
    policies = [f"trained=lerobot:{chain.run}", f"untrained=lerobot:{chain.run}/checkpoints/000000"]
    assert proctor.run(tmp_path / "study", policies, SHORT_STUDY).total.scored == 4
    report = proctor.report(tmp_path / "study", wandb="toys")

    trained, untrained = Study.open(tmp_path / "study").snapshot().policies
    page = report.index.read_text()
    assert trained.fingerprint != untrained.fingerprint
    assert all(text in page for text in (trained.fingerprint, untrained.fingerprint, fingerprint(demos)))
    assert trained.provenance["Updates"].startswith(f"{chain.trained.updates} of")
    assert untrained.provenance["Updates"].startswith("0 of")

    logged = {}
    for record in logged_offline(report.index.parent):
        logged |= values(record.summary.update) | values(record.history.item)
    assert (logged["trained/unseen/success"], logged["trained/unseen/n"]) == (0, 2)
    assert logged["results.nrows"] == 4


def test_a_checkpoint_declares_its_own_contract(chain, tmp_path):
    real = ["protocol=pick_place", "protocol.trials=1"]
    notes = proctor.plan(tmp_path / "real", [f"lerobot:{chain.run}"], [*real, "rig=so101"]).notes
    assert any("trained in simulation" in note for note in notes)

    (tmp_path / "claim.yaml").write_text(f"kind: lerobot\npath: {chain.run}\nunits: normalised")
    for policy in (f"lerobot:{chain.run}", str(tmp_path / "claim.yaml")):
        with pytest.raises(ProctorError, match="Its units are degrees"):
            proctor.plan(tmp_path / "other", [policy], [*real, "rig=so101_normalised"])
    with pytest.raises(ProctorError, match="acts at 10 Hz"):
        proctor.plan(tmp_path / "other", [f"lerobot:{chain.run}"], [*real, "rig.spec.fps=5"])


def test_a_record_from_a_later_release_is_not_guessed_at(chain, tmp_path):
    ignored = shutil.ignore_patterns("*.safetensors")
    copy = shutil.copytree(chain.trained.checkpoint, tmp_path / "copy", ignore=ignored)
    (copy / "proctor.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(ProctorError, match="Upgrade Proctor"):
        proctor.plan(tmp_path / "study", [f"lerobot:{copy}"], SHORT_STUDY)


def test_two_processes_share_each_batch_and_save_together_at_ctrl_c(demos, tmp_path):
    two = [*TOY, "epochs=1000", "processes=2", "save_untrained=false", "lerobot.policy.device=cpu"]
    with training(demos, tmp_path / "run", *two) as (process, children):
        os.kill(process.pid, signal.SIGINT)
        output, _ = process.communicate(timeout=PATIENCE_S)
    checkpoint, record = RunFolder(tmp_path / "run").latest()
    state = json.loads((checkpoint.parent / "training_state/training_step.json").read_text())

    assert "Run the same command to resume" in output
    assert "Traceback" not in output + (tmp_path / "run/train.log").read_text()
    assert (state["dp_world_size"], state["batch_size"], state["step"]) == (2, 2, record.update)
    assert all(map(ended, children))
