"""When real-time chunking is on, and what is refused. test_matches_lerobot_rollout.py runs it."""

import h5py
import numpy as np
import pytest

import proctor
from proctor import ProctorError
from proctor.policies.rtc import RtcSettings
from proctor.study.folder import Study
from tests.policies.checkpoints import edit_json, edit_tensors, policy_file
from tests.policies.studies import ONE_TRIAL, local_policy

pytestmark = pytest.mark.slow


def test_the_defaults_are_lerobots():
    from lerobot.inference import RTCInferenceConfig

    theirs = RTCInferenceConfig()
    named = vars(theirs.rtc) | {"queue_threshold": theirs.queue_threshold}
    assert RtcSettings().model_dump() == {key: named[key] for key in RtcSettings.model_fields}


def test_the_yaml_outranks_the_checkpoint_and_nothing_is_left_unsaid(pi05):
    def chosen(**settings):
        policy = local_policy(pi05, **settings)
        return policy.config.real_time_chunking, " ".join(policy.check())

    assert chosen() == (None, "")
    assert chosen(rtc=True)[0] == RtcSettings()
    edit_json(pi05 / "config.json", rtc_training_max_delay=4)
    assert "trained for real-time chunking, which is off" in chosen()[1]

    edit_json(pi05 / "config.json", rtc_config={"execution_horizon": 12, "max_guidance_weight": 3})
    settings, notes = chosen()
    assert settings == RtcSettings(execution_horizon=12, max_guidance_weight=3)
    assert "guided real-time chunking, over 12 actions" in notes
    assert chosen(rtc={"execution_horizon": 8})[0] == RtcSettings(execution_horizon=8, max_guidance_weight=3)
    assert chosen(rtc=False) == (None, "Policy policy: its config asks for real-time chunking, which is off.")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rtc": {"mode": "trained"}}, "rtc_training_max_delay > 0"),
        ({"rtc": {"horizon": 4}}, "horizon"),
        ({"rtc": True, "overlap_s": 0.2}, "overlap_s cannot be 0.2"),
        ({"rtc": True, "actions_per_chunk": 5}, "actions_per_chunk cannot be 5"),
        ({"rtc": True, "fps": 20}, "multiple of its 20 Hz"),
    ],
)
def test_settings_that_rtc_cannot_keep_are_refused_before_loading(saved_pi05, settings, message):
    with pytest.raises(ProctorError, match=message):
        local_policy(saved_pi05, **settings).check()


def test_a_model_without_rtc_is_refused_it(saved_act):
    with pytest.raises(ProctorError, match="LeRobot has none for act"):
        local_policy(saved_act, rtc=True).check()


def test_a_study_runs_with_it_and_an_overflow_is_the_policys_failure(pi05, study, tmp_path):
    rtc = {"queue_threshold": 46}
    proctor.run(study, [policy_file(tmp_path, "sound", pi05, rtc=rtc)], [*ONE_TRIAL, "record=false"])
    with h5py.File(study / "traces/attempt-000001.h5") as trace:
        assert trace["chunks/tick"][()].tolist() == [0, 4, 8]

    head = "model.action_out_proj.weight"
    edit_tensors(pi05 / "model.safetensors", lambda saved: saved | {head: saved[head] * np.inf})
    proctor.run(
        tmp_path / "other", [policy_file(tmp_path, "wild", pi05, rtc=rtc)], [*ONE_TRIAL, "record=false"]
    )
    (attempt,) = Study.open(tmp_path / "other").snapshot().attempts
    assert (attempt.void, attempt.verdict.success) == (None, False)
    assert "asked for nan" in attempt.verdict.note
