"""Whole studies against servers that disconnect, reply late, change and misbehave."""

from contextlib import closing

import numpy as np
import pytest

import proctor
from proctor import ProctorError
from proctor.core.clock import WallClock
from proctor.core.errors import UnfitPolicyError
from proctor.diagnostics.policies import check_server
from proctor.engine.policy_specs import parse_policy
from proctor.policies.handles import LocalPolicy
from proctor.policies.pool import PolicyPool
from proctor.study.served import read_served
from tests.cli.small import FOUR_TRIALS, SMALL_CAMERAS
from tests.policies.remote.helpers import UNRECORDED, server_file, snapshot, traced
from tests.policies.remote.stand_ins import (
    ONE_OF_EACH,
    POISON,
    Groot17,
    Model,
    Openpi,
    Vla0,
    drop,
    late,
    not_a_number,
    too_wide,
)
from tests.policies.studies import earlier_defaults
from tests.robot.cameras.sources import make_bag, make_video
from tests.robot.live.operator import PATIENT, ScriptedOperator
from tests.shipped import twin_spec

pytestmark = pytest.mark.slow


def outcomes(study):
    return [attempt.void.cause if attempt.void else "scored" for attempt in snapshot(study).attempts]


@pytest.mark.parametrize("kind", ONE_OF_EACH)
def test_a_drop_voids_a_wrong_shape_stops_and_a_nan_fails(start, tmp_path, study, kind):
    # An attempt is nine ticks, and so three requests.
    server = start(kind, Model({2: drop, 7: too_wide, 8: not_a_number}))
    with pytest.raises(ProctorError, match=r"Policy served: .* returned actions of shape"):
        proctor.run(study, [server_file(tmp_path, server)], UNRECORDED)
    assert outcomes(study) == ["interrupted", "scored", "interrupted"]
    assert server.model.warm_ups == 2

    proctor.run(study)
    after = snapshot(study)
    dropped, retried, stopped, failed, *others = after.attempts
    assert "out of reach" in dropped.void.reason
    assert (retried.trial, failed.trial) == (dropped.trial, stopped.trial)
    assert (dropped.void.outage, +after.retries_used) == (True, {})
    assert (failed.verdict.success, failed.void) == (False, None)
    assert "asked for nan" in failed.verdict.note
    assert [attempt.scored for attempt in others] == [True, True]
    pans = traced(study, retried, "joints/requested")[:4, 0]
    assert pans - traced(study, retried, "joints/measured")[0, 0] == pytest.approx([1, 2, 3, 4], abs=1e-4)


@pytest.mark.parametrize("kind", ONE_OF_EACH)
def test_a_late_reply_voids_the_attempt_and_is_never_executed(start, tmp_path, study, kind):
    server = start(kind, Model({2: late}))
    policy = server_file(tmp_path, server, deadline_s=2)
    proctor.run(study, [policy], [*UNRECORDED, "max_retries=9"], limit=3)

    first, *rest = attempts = snapshot(study).attempts
    assert (first.void.cause, first.verdict) == ("fault", None)
    assert "no reply within 2 s" in first.void.reason
    assert any(attempt.scored for attempt in rest)
    for attempt in attempts:
        assert not attempt.recording or POISON not in traced(study, attempt, "joints/requested")


def test_a_server_that_stays_away_stops_the_run_before_a_trial_is_lost(start, tmp_path, study):
    def drop_from_now_on(model, actions):
        model.warm_up_mishap = drop
        drop(model, actions)

    server = start(Openpi, Model({2: drop_from_now_on}))
    with pytest.raises(ProctorError, match=r"Policy served: .*out of reach.*Restart it"):
        proctor.run(study, [server_file(tmp_path, server, reconnect_s=0.3)], UNRECORDED)
    assert outcomes(study) == ["interrupted", "interrupted"]
    assert len(snapshot(study).remaining) == 4


@pytest.mark.parametrize("kind", ["openpi", "groot", "vla0"])
def test_planning_needs_no_server_and_running_says_that_it_is_down(study, nobody, kind):
    assert proctor.plan(study, [f"{kind}://{nobody}"], UNRECORDED).policies == (kind,)
    with pytest.raises(
        ProctorError, match=f"Policy {kind}: The server at {nobody} is out of reach.*Start it"
    ):
        proctor.run(study)
    assert not snapshot(study).attempts


@pytest.mark.parametrize(("kind", "played"), [(Openpi, 5), (Groot17, 8)])
def test_as_much_of_a_chunk_is_played_as_in_the_servers_example_or_as_the_study_froze(
    start, tmp_path, study, kind, played
):
    def chunk_lengths(folder):
        proctor.run(folder, *command, limit=1)
        return set(traced(folder, snapshot(folder).attempts[-1], "chunks/length"))

    server = start(kind, Model(steps=16))
    command = ([server_file(tmp_path, server)], UNRECORDED)
    assert chunk_lengths(tmp_path / "new") == {played}

    with earlier_defaults(actions_per_chunk=None):
        proctor.plan(study, *command)
    assert chunk_lengths(study) == {16}
    with pytest.raises(ProctorError, match=f"actions_per_chunk: None -> {played}"):
        proctor.plan(study, [server_file(tmp_path, server, actions_per_chunk=played)])


def test_an_overlap_longer_than_the_part_that_is_played_is_noted(start, tmp_path, study):
    notes = proctor.plan(study, [server_file(tmp_path, start(Openpi), overlap_s=0.3)], UNRECORDED).notes
    assert any("overlap_s of 0.3 is longer than the 5 actions" in note for note in notes)


def test_a_server_may_move_but_its_model_and_keys_may_not_change(start, tmp_path, study):
    def run(says, **settings):
        server, notices = start(Openpi, says=says), []
        policy = server_file(tmp_path, server, **settings)
        proctor.run(study, [policy], UNRECORDED, limit=1, on_progress=lambda p: notices.append(p.notice))
        return " ".join(notices)

    said = {"checkpoint": "a", "reset_pose": np.array([0.5, np.nan]), "started": 1}
    proctor.run(study, [server_file(tmp_path, start(Openpi, says={"checkpoint": "z"}))], UNRECORDED, limit=0)
    run(said)
    assert "Policy served is taken to have moved" in run(said, deadline_s=90)
    with pytest.raises(ProctorError, match="checkpoint: 'a' -> 'b'"):
        run(said | {"checkpoint": "b"})
    with pytest.raises(ProctorError, match=r"(?s)started: 1 -> 2.*`volatile`"):
        run(said | {"started": 2})
    with pytest.raises(ProctorError, match="actions_per_chunk: 5 -> 2"):
        run(said, actions_per_chunk=2)
    run(said | {"started": 2}, volatile=["started"])

    assert outcomes(study) == ["scored"] * 3
    assert not snapshot(study).amendments
    assert read_served(study) == {"served": {"checkpoint": "a", "reset_pose": [0.5, "NaN"], "started": 1}}


def test_two_servers_with_the_same_settings_are_two_policies(study):
    first, second, third = (f"openpi://gpu-box:{port}" for port in (8000, 8001, 8002))
    names = ("openpi-gpu-box-8000", "openpi-gpu-box-8001")
    assert proctor.plan(study, [first, second], UNRECORDED).policies == names
    assert proctor.plan(study, [second]).policies == names
    assert proctor.plan(study, [f"{names[0]}={third}"]).policies == names
    assert proctor.plan(study, [third]).policies == (*names, "openpi")


def test_a_key_reaches_no_file_even_if_the_server_repeats_it(start, tmp_path, study, monkeypatch):
    def repeat_it(model, actions):
        raise RuntimeError("no quota left for s3cret-key")

    monkeypatch.setenv("PROCTOR_TEST_KEY", "s3cret-key")
    server = start(Openpi, Model({1: repeat_it}), says={"user": ["s3cret-key"]}, key="s3cret-key")
    proctor.run(study, [server_file(tmp_path, server, api_key_env="PROCTOR_TEST_KEY")], UNRECORDED, limit=2)
    assert "no quota left for [API key]" in snapshot(study).attempts[0].void.reason
    assert not [path for path in study.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("address: box:1\napi_key: s3cret", "belongs in the environment"),
        ("address: box:1\napi_key_env: s3cret", "starts with PROCTOR_"),
        ("address: me:s3cret@box:1", "HOST:PORT and no more"),
        ("address: box:1/?token=s3cret", "HOST:PORT and no more"),
        ("address: box", "HOST:PORT"),
        ("address: 8000", "HOST:PORT"),
        ("address: box:70000", "HOST:PORT"),
        ("fps: 30", "`address:` in its YAML"),
        ("address: box:1\nserves: {}", "works out for itself"),
        ("address: box:1\nstate_keys: a", "state_keys"),
    ],
)
def test_a_mistaken_file_is_refused_without_repeating_a_secret(tmp_path, study, written, message):
    (tmp_path / "pi.yaml").write_text(f"kind: openpi\n{written}")
    with pytest.raises(ProctorError, match=message) as refusal:
        proctor.plan(study, [str(tmp_path / "pi.yaml")], UNRECORDED)
    assert "s3cret" not in str(refusal.value)
    assert not study.exists()


@pytest.mark.parametrize(
    ("spec", "name", "address"),
    [
        ("OpenPI://box:1/", "openpi", "box:1"),
        ("big=groot:10.0.0.2:5555", "big", "10.0.0.2:5555"),
        ("vla0://[::1]:10000", "vla0", "[::1]:10000"),
        ("zenoh://box:7447/act-v2", "act-v2", "box:7447"),
    ],
)
def test_specs(spec, name, address):
    request = parse_policy(spec)
    assert (request.name, request.settings["address"]) == (name, address)


def test_another_scheme_is_refused_with_the_choices():
    with pytest.raises(ProctorError, match="Choose from: groot, openpi, vla0, zenoh"):
        parse_policy("ws://box:8000")


def test_a_files_kind_may_have_capitals_and_its_name_may_be_empty(tmp_path):
    (tmp_path / "big.yaml").write_text("kind: OpenPI\nname:\naddress: box:1")
    request = parse_policy(str(tmp_path / "big.yaml"))
    assert (request.name, request.kind) == ("big", "openpi")


def test_cameras_replace_the_default_ones(tmp_path):
    (tmp_path / "pi.yaml").write_text("kind: openpi\naddress: openpi://box:1\ncameras: {wrist: hand}")
    assert parse_policy(str(tmp_path / "pi.yaml")).settings["cameras"] == {"wrist": "hand"}


@pytest.mark.parametrize("spec", ["openpi://box:1", "groot://box:1", "vla0://box:1", "zenoh://box:1/act"])
def test_a_real_rig_refuses_an_undeclared_contract(study, spec):
    with pytest.raises(ProctorError, match="needs to know the units and rate"):
        proctor.plan(study, [spec], ["rig=so101", *FOUR_TRIALS])


def test_the_doctor_sends_each_server_one_request(start, tmp_path, nobody):
    broken = start(Vla0)
    broken.model.warm_up_mishap = too_wide
    servers = {"fit": start(Groot17), "mute": start(Openpi), "broken": broken}
    policies = [server_file(tmp_path, server, name) for name, server in servers.items()]
    findings = proctor.doctor([*policies, f"down=openpi://{nobody}"], ["rig=twin"]).findings

    def said(name):
        return " ".join(f"{f.level}: {f.text}" for f in findings if f.subject == f"policy {name}")

    assert said("fit").startswith('ok: A study knows its model by this alone: {"video"')
    assert "ok: It returned 4 actions in" in said("fit")
    assert said("mute").startswith("warning: Its server does not say what it serves")
    assert "problem: Policy broken: " in said("broken")
    assert "shape (4, 7), not (steps, 6)" in said("broken")
    assert "out of reach" in said("down")


def test_the_doctor_says_what_a_real_rig_needs_and_still_tries_the_server(start):
    real = twin_spec().model_copy(update={"simulated": False})
    undeclared, _, answered = check_server("policy", parse_policy(start(Vla0).spec), real)
    assert (undeclared.level, answered.text[:21]) == ("problem", "It returned 4 actions")
    assert "declares no units or fps" in undeclared.text


def test_a_server_lost_while_swapped_out_is_not_named_to_the_operator(start, tmp_path):
    servers = {name: start(Openpi) for name in ("alpha", "omega")}
    entries = [parse_policy(server_file(tmp_path, s, name, reconnect_s=0)) for name, s in servers.items()]
    handles = [LocalPolicy.build(entry.name, entry.kind, entry.settings, twin_spec()) for entry in entries]
    with closing(PolicyPool(handles, WallClock(), hold_one=True, equal_wait=False)) as pool:
        servers["alpha"].close()
        with pytest.raises(UnfitPolicyError) as unfit, pool.preparing("alpha"):
            pass
    assert "alpha" not in str(unfit.value)
    assert unfit.value.naming("alpha").startswith("Policy alpha: The server at")


def test_on_a_live_rig_a_hung_server_voids_and_a_wrong_shape_stops_blind(start, tmp_path, study, servos):
    server = start(Openpi, Model({2: late, 4: too_wide}))
    policy = server_file(tmp_path, server, "secret-model", units="degrees", fps=30, deadline_s=3)
    cameras = [
        f"rig.cameras.wrist.device={make_video(tmp_path / 'wrist.avi', 64, 48, frames=15)}",
        f"rig.cameras.middle.bag={make_bag(tmp_path / 'middle.bag', 64, 48)}",
    ]
    overrides = ["rig=so101", *FOUR_TRIALS, *SMALL_CAMERAS, *PATIENT, *servos.overrides, *cameras]
    operator, notices = ScriptedOperator(), []
    with pytest.raises(ProctorError, match="wrong shape") as stop:
        proctor.run(
            study, [policy], [*overrides, "max_retries=9"], judge=operator, on_progress=notices.append
        )

    attempts = snapshot(study).attempts
    assert (attempts[0].void.cause, attempts[-1].void.cause) == ("fault", "interrupted")
    assert "no reply within 3 s" in attempts[0].void.reason
    assert not operator.judged
    shown = " ".join([str(stop.value), attempts[-1].void.reason, *(shown.notice for shown in notices)])
    assert not [word for word in ("secret-model", "openpi", "server", server.address) if word in shown]
    rolls = [w.value for w in servos.writes() if (w.joint, w.register) == ("wrist_roll", "goal_position")]
    assert np.ptp(rolls) * 360 / 4095 < 5

    # The operator would take the policy that is named next for that of the void attempt, and of its retry.
    server.model.warm_up_mishap = too_wide
    for fault in ("returned actions of shape", "is out of reach"):
        with pytest.raises(ProctorError, match=r"Have someone else read .*policy-fault\.txt") as stop:
            proctor.run(study, judge=operator)
        assert not [word for word in ("secret-model", "openpi", server.address) if word in str(stop.value)]
        told = (study / "policy-fault.txt").read_text()
        assert told.startswith("Policy secret-model: ")
        assert fault in told
        server.close()
