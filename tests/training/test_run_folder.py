"""A training run's folder that was copied while the run was saving."""

import shutil

import pytest

import proctor
from proctor import ProctorError
from proctor.policies.training_record import TrainingData, TrainingRecord
from proctor.training.run_folder import MODEL, OPTIMISER, RunFolder

DATA = TrainingData(
    name="demos",
    fingerprint="",
    episodes=1,
    frames=9,
    fps=30,
    joints=None,
    units=(),
    cameras={},
    simulated=None,
)
STATE = f"{OPTIMISER}/optimizer_state.safetensors"


def save(run, update):
    for name in (f"{MODEL}/model.safetensors", STATE, f"{OPTIMISER}/training_step.json"):
        (run.staged / name).parent.mkdir(parents=True, exist_ok=True)
        (run.staged / name).write_text(str(update))
    record = TrainingRecord(run="1", data=DATA, audit="", recipe={}, update=update, updates=40, versions={})
    run.add_metrics({"update": update})
    run.commit(run.root / f"checkpoints/{update:06d}", record)


@pytest.fixture
def copy(tmp_path):
    """As zip makes it after three checkpoints, with a folder in place of the link `last`."""
    with (live := RunFolder(tmp_path / "live")).writing():
        for update in (10, 20, 30):
            save(live, update)
        copied = RunFolder(shutil.copytree(live.root, tmp_path / "copy"))
    assert list(live.root.glob(f"checkpoints/0*/{OPTIMISER}")) == [
        live.root / "checkpoints/000030" / OPTIMISER
    ]
    return copied


def test_a_whole_copy_resumes_from_its_newest_checkpoint(copy):
    assert not proctor.repair(copy.root)
    with copy.writing(pytest.fail):
        save(copy, 40)
    assert (copy.root / "checkpoints/last").readlink().name == "000040"

    shutil.rmtree(copy.root / "checkpoints/000040" / OPTIMISER)  # A finished run needs none.
    with copy.writing(pytest.fail):
        assert copy.latest()[1].update == 40


@pytest.mark.parametrize("lost", [STATE, f"{MODEL}/model.safetensors", f"{MODEL}/proctor.json"])
def test_a_copy_that_lacks_part_of_its_newest_checkpoint_resumes_from_the_one_before(copy, lost):
    (copy.root / "checkpoints/000030" / lost).unlink()
    with copy.writing((told := []).append):
        assert copy.latest()[1].update == 20
    assert "checkpoints/000030" in told[0]
    assert (copy.root / ".set_aside/1/checkpoints/000030").is_dir()
    assert len((copy.root / "metrics.jsonl").read_text().splitlines()) == 2


def test_with_no_whole_checkpoint_only_repair_starts_the_run_again(copy):
    for update in (20, 30):
        (copy.root / f"checkpoints/{update:06d}" / STATE).unlink()
    with pytest.raises(ProctorError, match=r"000030 lacks .*--from.*`proctor repair"), copy.writing():
        pass
    assert "checkpoints/000010" in proctor.repair(copy.root)[0]
    with copy.writing(pytest.fail):
        assert copy.latest() is None
