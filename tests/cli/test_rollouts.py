"""What a fault, an unsafe action and a person's verdict each do to a study on the twin."""

import shutil

import av
import h5py
import numpy as np
import pytest

import proctor
from proctor.study.folder import Study
from tests.cli.small import BRIEF
from tests.shipped import twin_spec


def attempts(study):
    return Study.open(study).snapshot().attempts


def swing(tmp_path, to):
    (tmp_path / "swing.yaml").write_text(f"kind: swing\nto: {to}\n")
    return str(tmp_path / "swing.yaml")


def test_a_rig_fault_voids_the_attempt_keeps_its_video_and_requeues_it(tmp_path):
    study = tmp_path / "study"
    proctor.run(study, ["swing"], ["rig=flaky_twin", *BRIEF], limit=2)
    void, retry = attempts(study)

    assert (void.void.cause, void.void.reason, void.verdict) == ("fault", "The wrist camera froze.", None)
    with av.open(study / void.recording.videos["middle"]) as video:
        assert len(list(video.decode())) == void.recording.frames == 4
    assert (retry.trial, retry.scored, retry.recording.episode_index) == (void.trial, True, 1)


def test_a_study_whose_episodes_have_gone_is_not_given_new_ones_in_their_place(tmp_path):
    proctor.run(tmp_path, ["swing"], BRIEF, limit=2)
    shutil.rmtree(tmp_path / "episodes")
    with pytest.raises(proctor.ProctorError, match="lacks the episode of attempt 1"):
        proctor.run(tmp_path)


def test_null_drops_a_camera(tmp_path):
    proctor.run(tmp_path, ["swing"], [*BRIEF, "rig.spec.cameras.wrist=null"], limit=1)
    assert list(attempts(tmp_path)[0].recording.videos) == ["middle"]


def test_a_non_finite_action_is_never_sent_and_is_the_policys_failure(tmp_path):
    study = tmp_path / "study"
    proctor.run(study, [swing(tmp_path, ".nan")], BRIEF, limit=1)
    [attempt] = attempts(study)

    assert attempt.scored
    assert (attempt.verdict.success, attempt.verdict.author) == (False, "guard")
    with h5py.File(study / "traces" / "attempt-000001.h5") as trace:
        assert np.isnan(trace["joints/requested"][:, 0]).tolist() == [False] * 5 + [True]
        assert np.isfinite(trace["joints/sent"]).all()


def test_a_jump_is_slowed_counted_and_stored_beside_the_request(tmp_path):
    study, step = tmp_path / "study", twin_spec().joints[0].max_speed_per_s / 30
    proctor.run(study, [swing(tmp_path, 500)], [*BRIEF, "record=false"], limit=1)

    assert attempts(study)[0].recording.guard_interventions == 4
    assert not (study / "episodes").exists()
    with h5py.File(study / "traces" / "attempt-000001.h5") as trace:
        assert trace["joints/requested"][5:, 0].tolist() == [500] * 4
        assert trace["joints/sent"][5:, 0] == pytest.approx(step * np.arange(1, 5), abs=1e-3)
