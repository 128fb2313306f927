"""A real study on the twin, as a kill at each step would leave it, with stock LeRobot as the judge."""

import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import pytest

import proctor
from proctor.study.folder import Study
from tests.cli.small import BRIEF

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def begun(tmp_path_factory):
    """Three trials, of which one is saved."""
    study = tmp_path_factory.mktemp("begun") / "study"
    assert proctor.run(study, ["swing"], [*BRIEF, "protocol.fraction=0.15"], limit=1).total.remaining == 2
    return study


def state_of(folder, pattern="**/*"):
    paths = folder.glob(pattern)
    return frozenset((path.relative_to(folder), path.is_file() and path.read_bytes()) for path in paths)


def once_for_each_state(stock):
    """Most steps change nothing that LeRobot reads, and most resumed studies end alike."""
    opened = {}

    def open_dataset(root):
        if (state := state_of(root, "[!.]*/**/*")) not in opened:
            opened[state] = stock(shutil.copytree(root, root.parent.with_name(f"dataset-{len(opened)}")))
        return opened[state]

    return open_dataset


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
    victim = Path(__file__).with_name("victim.py")
    subprocess.run([sys.executable, victim, begun, tmp_path / "copies"], check=True, timeout=900)
    copies = sorted((tmp_path / "copies").iterdir(), key=lambda copy: int(copy.name))
    lost, stock = {}, once_for_each_state(stock)
    states = [state_of(copy) for copy in copies]
    for copy, state in zip(copies, states, strict=True):
        if state not in lost:
            lost[state] = check_it_opens_and_resumes(copy, stock)

    assert 30 < len(lost) <= len(copies) < 500
    # Once an attempt is staged whole, no later kill loses it.
    last_loss = max(step for step, state in enumerate(states) if lost[state])
    assert last_loss < len(copies) / 2
