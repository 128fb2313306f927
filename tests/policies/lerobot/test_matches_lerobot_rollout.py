"""Proctor's live loop against LeRobot's own rollout, on the same emulated arm and the same pictures."""

import math
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pytest

from proctor.engine.policy_specs import parse_policy
from proctor.policies.handles import LocalPolicy
from proctor.policies.policy_process import PolicyProcess
from proctor.study.records import PolicyEntry
from tests.policies import checkpoints
from tests.policies.lockstep import SPEC, Log, under_lerobot, under_proctor
from tests.robot.arms.helpers import RAISED

pytestmark = pytest.mark.slow

TICKS = 18
WITHIN_THE_TICK = [0.1, 0.6, 0.3]
# So narrow that no untrained network meets Proctor's speed limit, which LeRobot does not have.
SPREADS = {"act": 5, "diffusion": 3.5, "smolvla": 1, "pi05": 0.5}
SHORT_CHUNKS = {"chunk_size": 20, "n_action_steps": 7}
GUIDED = {"execution_horizon": 6, "max_guidance_weight": 4.0, "prefix_attention_schedule": "EXP"}


@pytest.fixture
def save(tmp_path, backbone, narrow_pi05):
    def save(kind, **settings):
        over = [backbone] if kind in ("smolvla", "pi05") else []
        stats = {"stats": checkpoints.around(RAISED, std=SPREADS[kind], reach=SPREADS[kind])}
        if settings.get("use_relative_actions"):
            stats["action_stats"] = checkpoints.around([0, 0, 0, 0, 0, RAISED[-1]], reach=0.5)
            settings["action_feature_names"] = list(SPEC.joint_names)
        return getattr(checkpoints, f"save_{kind}")(tmp_path / kind, *over, **stats, **settings)

    return save


def settings_of(folder, **settings):
    return parse_policy(f"lerobot:{folder}").settings | {"units": "degrees", "fps": 30, **settings}


def loaded(folder, **settings):
    handle = LocalPolicy.build("policy", "lerobot", settings_of(folder, **settings), SPEC)
    handle.check()
    handle.load()
    return handle


@contextmanager
def network_calls(kind, log):
    """The tick of each, and under RTC what it was told."""
    from lerobot.policies import get_policy_class

    policy, calls = get_policy_class(kind), []
    name = "_get_action_chunk" if kind == "smolvla" else "predict_action_chunk"
    predict = getattr(policy, name)

    def noted(self, batch, *arguments, **keywords):
        leftover = keywords.get("prev_chunk_left_over")
        calls.append(
            {
                "tick": log.tick,
                "settings": getattr(self.config, "rtc_config", None),
                "delay": keywords.get("inference_delay"),
                "leftover": None if leftover is None else leftover.tolist(),
            }
        )
        return predict(self, batch, *arguments, **keywords)

    with patch.object(policy, name, noted):
        yield calls


def assert_same_motion(ours, theirs, first_action=0):
    """While the arm waits for its first action, float32 may put Proctor's goal a count from LeRobot's."""
    assert list(ours.commands) == list(theirs.commands) == list(range(theirs.tick + 1))
    our_commands, their_commands = (np.array(list(log.commands.values())) for log in (ours, theirs))
    np.testing.assert_allclose(our_commands, their_commands, atol=1e-5, rtol=0)
    np.testing.assert_array_equal(ours.goals[first_action + 1 :], theirs.goals[first_action + 1 :])
    assert np.diff(their_commands[first_action:], axis=0).any(axis=1).all(), "so a tick's delay would show"
    assert np.ptp(theirs.goals[first_action + 1 :], axis=0).max() > 0.5
    print(
        "LARGEST",
        abs(our_commands - their_commands)[first_action:].max(),
        abs(our_commands - their_commands).max(),
    )


@pytest.mark.parametrize(
    ("kind", "settings", "asked_every", "predicts_every"),
    [
        ("act", {}, 8, 8),
        ("act", {"n_action_steps": 1}, 1, 1),
        ("act", checkpoints.ENSEMBLING, 1, 1),
        ("diffusion", {}, 1, 4),
        ("smolvla", SHORT_CHUNKS, 7, 7),
        ("pi05", SHORT_CHUNKS | {"use_relative_actions": True}, 7, 7),
    ],
    ids=["act", "act-one-action", "act-ensembling", "diffusion", "smolvla", "pi05-relative"],
)
def test_a_policy_is_asked_at_the_same_ticks_and_sends_the_same_commands(
    save, kind, settings, asked_every, predicts_every
):
    folder, ours, theirs = save(kind, **settings), Log(), Log()
    with network_calls(kind, theirs) as their_calls:
        under_lerobot(folder, theirs, TICKS)
    handle = loaded(folder)
    with network_calls(kind, ours) as our_calls:
        asked = under_proctor(handle, ours, TICKS, WITHIN_THE_TICK)

    assert asked == list(range(0, TICKS, asked_every))
    assert [call["tick"] for call in their_calls] == list(range(0, TICKS, predicts_every))
    assert our_calls == their_calls
    assert_same_motion(ours, theirs)


@pytest.mark.parametrize(
    ("kind", "settings", "rtc", "latencies"),
    [
        ("smolvla", {}, GUIDED, [3.5, 1.5, 2.5, 4.5]),
        ("pi05", {"use_relative_actions": True}, {}, [1.5, 2.5]),
        # The third reply is slower than the prefix that it was given, so both discard it.
        ("pi05", {"rtc_training_max_delay": 5}, {"mode": "trained"}, [2.5, 1.5, 3.5, 2.5]),
    ],
    ids=["smolvla-guided", "pi05-relative", "pi05-trained"],
)
def test_with_rtc_the_same_settings_and_leftover_actions_reach_the_model(
    save, kind, settings, rtc, latencies
):
    folder, ours, theirs, ticks = save(kind, **SHORT_CHUNKS, **settings), Log(), Log(), 34
    flags = ["--inference.type=rtc", "--inference.queue_threshold=13"]
    flags += [f"--inference.rtc.{key}={value}" for key, value in rtc.items()]
    with network_calls(kind, theirs) as their_calls:
        under_lerobot(folder, theirs, ticks, *flags, latencies=latencies)
    handle = loaded(folder, rtc=rtc | {"queue_threshold": 13})
    with network_calls(kind, ours) as our_calls:
        under_proctor(handle, ours, ticks, latencies)

    assert our_calls == their_calls
    first, *later = our_calls
    assert first["leftover"] is None
    assert len(later) >= 3
    assert all(call["delay"] and len(call["leftover"]) == rtc.get("execution_horizon", 10) for call in later)
    assert_same_motion(ours, theirs, first_action=math.ceil(latencies[0]))


def test_a_policy_in_its_own_process_sends_them_too(save):
    """Diffusion keeps the last frame, which the next one must not overwrite in the shared memory."""
    folder, ours, theirs = save("diffusion"), Log(), Log()
    under_lerobot(folder, theirs, TICKS)
    handle = PolicyProcess(PolicyEntry(name="policy", kind="lerobot", config=settings_of(folder)), SPEC)
    try:
        handle.load()
        assert under_proctor(handle, ours, TICKS, WITHIN_THE_TICK) == list(range(TICKS))
    finally:
        handle.unload()
    assert_same_motion(ours, theirs)
