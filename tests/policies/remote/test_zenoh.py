"""LeRobot's own server on loopback. Its transport turns scouting off, so only the endpoint named is used."""

import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import yaml

import proctor
from proctor import ProctorError
from proctor.diagnostics.findings import errors_as_findings
from proctor.diagnostics.policies import check_server
from proctor.engine.policy_specs import parse_policy
from proctor.study.served import read_served
from tests.policies.lerobot.test_policy import SMALL_ACT, SPEC, save_checkpoint
from tests.policies.remote.helpers import UNRECORDED, snapshot, traced
from tests.waiting import PATIENCE_S, until

pytestmark = pytest.mark.slow

JOINTS = {"shape": [6], "dtype": "float32", "names": list(SPEC.joint_names), "semantics": "degrees"}
IMAGE = {"shape": [48, 64, 3], "dtype": "uint8", "kind": "rgb", "semantics": "rgb"}


@pytest.fixture(scope="module")
def act(tmp_path_factory):
    folder = tmp_path_factory.mktemp("act")
    return save_checkpoint(folder, "act", ["front"], (48, 64), chunk_size=6, n_action_steps=4, **SMALL_ACT)


@pytest.fixture
def port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


def server_config(act, port):
    return {
        "deployment": "tiny",
        "model": {"repo_or_path": str(act), "device": "cpu"},
        "execution": {"action_deadline_s": 120.0, "warmup_calls": 1, "idle_timeout_s": 5.0},
        "zenoh": {"listen_endpoints": [f"tcp/127.0.0.1:{port}"]},
        "semantics": "so101-degrees",
        "features": [{"name": "observation.state", **JOINTS}, {"name": "observation.images.front", **IMAGE}],
        "action_feature": {"name": "action", **JOINTS},
    }


def policy_file(folder, name, **settings):
    (folder / f"{name}.yaml").write_text(yaml.safe_dump({"cameras": {"middle": "front"}} | settings))
    return str(folder / f"{name}.yaml")


def served_file(folder, port, **settings):
    given = {"kind": "zenoh", "address": f"127.0.0.1:{port}/tiny", "deadline_s": 60} | settings
    return policy_file(folder, "served", **given)


def is_listening(port):
    with socket.socket() as caller:
        return caller.connect_ex(("127.0.0.1", port)) == 0


def test_a_served_checkpoint_moves_the_twin_as_it_does_when_loaded_here(act, port, tmp_path):
    (tmp_path / "server.yaml").write_text(yaml.safe_dump(server_config(act, port)))
    command = [Path(sys.executable).with_name("lerobot-policy-server"), "--config_path=server.yaml"]
    policies = [served_file(tmp_path, port), policy_file(tmp_path, "local", kind="lerobot", path=str(act))]
    study = tmp_path / "study"
    with subprocess.Popen(command, cwd=tmp_path) as server:
        try:
            proctor.plan(study, policies, UNRECORDED)
            until(lambda: server.poll() is not None or is_listening(port))
            proctor.run(study)
        finally:
            server.kill()

    scored = snapshot(study).scored
    assert len(scored) == len(snapshot(study).attempts) == 8
    for trial in snapshot(study).trials:
        served, local = (
            traced(study, scored[name, trial.id], "chunks/targets") for name in ("served", "local")
        )
        assert served.shape == (12, 6)
        assert np.ptp(served, axis=0).min() > 0
        np.testing.assert_allclose(served, local, atol=1e-3)
    assert read_served(study)["served"]["artifact"].startswith("sha256:")


class InProcess:
    """The classes behind that command, with a model whose nth answer can be spoilt."""

    def __init__(self, act, port):
        import draccus
        from lerobot.remote_inference import ServerConfig, load_deployment

        self.config = draccus.decode(ServerConfig, server_config(act, port))
        self.runner, _ = load_deployment(self.config)
        self.mishaps, self.asked, self.thread = {}, 0, None
        predict = self.runner.policy.predict_action_chunk

        def spoilt(batch, **options):
            actions = predict(batch, **options)
            if batch["task"] == ["warm up"]:
                return actions
            self.asked += 1
            return self.mishaps.get(self.asked, lambda actions: actions)(actions)

        self.runner.policy.predict_action_chunk = spoilt

    def start(self, artifact):
        from lerobot.remote_inference import PolicyServer, SessionWorker
        from lerobot.transport import ZenohTransport

        self.stop()
        self.worker = SessionWorker(
            self.runner,
            deployment="tiny",
            artifact_identity=artifact,
            semantics="so101-degrees",
            action_deadline_s=120,
            idle_timeout_s=5,
        )
        self.server = PolicyServer(self.worker, ZenohTransport(self.config.zenoh))
        self.thread = threading.Thread(target=self.server.serve, daemon=True)
        self.thread.start()

    def stop(self):
        if self.thread:
            self.server.stop()
            self.thread.join(PATIENCE_S)


@pytest.fixture
def lerobot(act, port):
    server = InProcess(act, port)
    server.start("sha256:a")
    yield server
    server.stop()


def test_a_nan_fails_and_a_late_or_lost_server_voids(lerobot, port, tmp_path):
    def late(actions):
        until(lambda: lerobot.worker.descriptor["session"]["cleanup_pending"])
        return actions + 100

    def vanish(actions):
        lerobot.server.stop()
        until(lambda: not is_listening(port))
        return actions

    def restart_after_the_loss(progress):
        if lerobot.asked == 9 and progress.notice:
            lerobot.start("sha256:a")

    study = tmp_path / "study"
    lerobot.mishaps = {1: lambda actions: actions * np.nan, 5: late, 9: vanish}
    proctor.run(study, [served_file(tmp_path, port)], UNRECORDED, limit=2)
    proctor.run(study, [served_file(tmp_path, port, deadline_s=2)], limit=1)
    proctor.run(study, limit=3, on_progress=restart_after_the_loss)

    failed, plain, slow, retried, lost, resumed = snapshot(study).attempts
    assert (failed.void, failed.verdict.success) == (None, False)
    assert "asked for nan" in failed.verdict.note
    assert "no reply within 2 s" in slow.void.reason
    assert "out of reach" in lost.void.reason
    assert all(attempt.scored for attempt in (plain, retried, resumed))
    assert np.abs(traced(study, retried, "joints/requested") - SPEC.home).max() < 100


def test_another_checkpoint_behind_the_server_is_refused(lerobot, port, tmp_path):
    proctor.run(tmp_path / "study", [served_file(tmp_path, port)], UNRECORDED, limit=1)
    lerobot.start("sha256:b")
    with pytest.raises(ProctorError, match="artifact: 'sha256:a' -> 'sha256:b'"):
        proctor.run(tmp_path / "study")


def test_the_servers_contract_is_checked_against_the_rig(lerobot, port, tmp_path):
    from lerobot.inference import RemoteInferenceConfig
    from lerobot.remote_inference import RemoteClient

    def said(**settings):
        request = parse_policy(served_file(tmp_path, port, **settings))
        findings = errors_as_findings("policy", check_server("policy", request, SPEC))
        return " ".join(finding.text for finding in findings)

    assert "It returned 4 actions" in said(encoding="jpeg", semantics="so101-degrees")
    assert "It acts at 30 Hz, not 15" in said(fps=15)
    assert "It wants 'observation.images.front'" in said(cameras={"wrist": "wrist"})
    assert "Semantic convention differs" in said(semantics="so101-radians")
    assert "zenoh://HOST:PORT/DEPLOYMENT" in said(address=f"127.0.0.1:{port}")

    until(lambda: lerobot.worker.descriptor["available"])
    other = RemoteClient.connect(
        RemoteInferenceConfig(endpoint=f"tcp/127.0.0.1:{port}", deployment="tiny", semantics="any")
    )
    try:
        served = other.capabilities
        other.admit(
            features=served.features,
            action_feature=served.action_feature,
            semantics="so101-degrees",
            action_interval=served.action_interval,
            mode="chunk",
        )
        until(lambda: lerobot.worker.descriptor["session"]["client_present"])
        assert "one client at a time" in said()
    finally:
        other.close()
