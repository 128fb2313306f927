"""A real study on the twin, killed for real, with stock LeRobot as the judge."""

import errno
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import proctor
from proctor.core import durable
from proctor.study.folder import Study
from tests.commands.small import BRIEF

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def begun(tmp_path_factory):
    """Three trials, of which one is saved."""
    study = tmp_path_factory.mktemp("begun") / "study"
    assert proctor.run(study, ["swing"], [*BRIEF, "protocol.fraction=0.15"], limit=1).total.remaining == 2
    return study


def killed_copies(begun, folder, delays_s=()):
    victim = Path(__file__).with_name("victim.py")
    subprocess.run([sys.executable, victim, begun, folder, *map(str, delays_s)], check=True, timeout=900)
    return sorted(folder.iterdir(), key=lambda copy: int(copy.name))


def check_saved_episodes(study, stock):
    """Returns the attempts that have an episode, and the dataset."""
    snapshot, dataset = Study.open(study).snapshot(), stock(study / "episodes")
    instructions = {trial.id: trial.instruction for trial in snapshot.trials}
    saved = [attempt for attempt in snapshot.attempts if attempt.recording]
    for attempt in saved:
        episode = dataset.meta.episodes[attempt.recording.episode_index]
        last = dataset[episode["dataset_to_index"] - 1]
        assert last["frame_index"] + 1 == attempt.recording.frames == 9
        assert last["task"] == instructions[attempt.trial]
        assert last["observation.images.middle"].std() > 0.02
        with h5py.File(study / "traces" / f"attempt-{attempt.id:06d}.h5") as trace:
            assert (trace["joints/measured"][-1] == last["observation.state"].numpy()).all()
    return saved, dataset


def check_it_opens_and_resumes(study, stock):
    """Returns how many attempts were lost."""
    before, _ = check_saved_episodes(study, stock)
    assert before

    status = proctor.run(study)
    after, dataset = check_saved_episodes(study, stock)
    assert status.complete
    assert after[: len(before)] == before
    assert [attempt.recording.episode_index for attempt in after] == [0, 1, 2]
    assert len({attempt.trial for attempt in after}) == dataset.num_episodes == 3
    assert list(map(int, dataset.hf_dataset["index"])) == list(range(27))
    assert len(list((study / "traces").iterdir())) == 3
    assert not list(study.glob(".staging/*"))
    assert status.total.voids <= 1
    return status.total.voids


def test_killed_at_each_step_of_an_attempt_and_its_commit(begun, tmp_path, stock):
    copies = killed_copies(begun, tmp_path / "copies")
    lost = [check_it_opens_and_resumes(copy, stock) for copy in copies]

    assert 30 < len(copies) < 500
    # Once an attempt is staged whole, no later kill loses it.
    last_loss = max(step for step, count in enumerate(lost) if count)
    assert last_loss < len(copies) / 2


def test_killed_at_random_moments(begun, tmp_path, stock):
    delays_s = [0, *np.random.default_rng(0).uniform(0, 0.5, 15)]
    copies = killed_copies(begun, tmp_path / "copies", delays_s)

    assert not all(proctor.status(copy).complete for copy in copies)
    for copy in copies:
        check_it_opens_and_resumes(copy, stock)


def test_a_full_disk_stops_the_run_and_loses_nothing_saved(begun, tmp_path, stock, monkeypatch):
    def sync_until_full(path):
        nonlocal room
        if (room := room - 1) < 0:
            raise OSError(errno.ENOSPC, "No space left on device")

    for syncs in range(0, 36, 5):
        study, room = shutil.copytree(begun, tmp_path / str(syncs)), syncs
        with monkeypatch.context() as patch:
            patch.setattr(durable, "sync", sync_until_full)
            with pytest.raises((proctor.ProctorError, OSError), match="space"):
                proctor.run(study)
        check_it_opens_and_resumes(study, stock)
        assert not Study.open(study).snapshot().retries_used
