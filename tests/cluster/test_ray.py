"""Studies and collections on a real Ray cluster of two nodes."""

import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pandas as pd
import pytest

import proctor
from proctor import ProctorError
from proctor.engine.policy_specs import model_request
from proctor.sdk import Reply
from proctor.study.folder import Study
from proctor.study.trajectory import read_pictures, read_trajectory, trace_path
from tests.agents.scripted import ScriptedServer
from tests.cluster import nodes
from tests.eval_protocols.campus.conftest import phone_folder
from tests.eval_protocols.campus.nav.test_protocol import PLAIN, SMALL, cases
from tests.waiting import until

__all__ = ["phone_folder"]
pytestmark = pytest.mark.slow

TWIN = ["protocol=pick_place", "rig=twin_small", "protocol.time_limit_s=1", "protocol.trials=10"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its address, its head, and a function that adds a node."""
    from ray.cluster_utils import Cluster

    folder, machines = (
        tmp_path_factory.mktemp("cluster"),
        Cluster(shutdown_at_exit=False, enable_token_auth=True),
    )
    try:
        head = nodes.Node(machines, folder / "head")
        yield machines.address, head, lambda name: nodes.Node(machines, folder / name)
    finally:
        machines.shutdown()


def facts(study):
    """All that is stored of each attempt, but for the time."""
    return [
        (a.id, a.policy, a.trial, a.void, a.verdict, a.recording.model_dump(exclude={"duration_s"}))
        for a in Study.open(study).snapshot().attempts
    ]


def episodes(dataset):
    rows = pd.concat(map(pd.read_parquet, sorted(dataset.glob("data/*/*.parquet"))))
    videos = {path.relative_to(dataset): path.read_bytes() for path in dataset.glob("videos/*/*/*.mp4")}
    return rows.to_json(orient="values", double_precision=15), videos


def weights(folder):
    folder.mkdir()
    (folder / "angle.txt").write_text("17")
    return f"roaming:{folder}"


def test_two_nodes_of_which_one_is_killed_give_what_one_process_does(cluster, tmp_path):
    address, head, add_node = cluster
    second, policies = add_node("second"), [weights(tmp_path / "weights")]
    proctor.run(tmp_path / "alone", policies, TWIN)
    for path in (head.home / "loads", head.home / "pause", second.home / "loads", second.home / "hang"):
        path.touch()

    def kill_it_in_its_second_attempt():
        try:
            until((second.home / "hanging").exists)
        finally:
            second.kill()
            (head.home / "pause").unlink()

    def hide_the_drivers_files(progress):
        if progress.total and not progress.done:
            shutil.rmtree(tmp_path / "weights")

    with ThreadPoolExecutor() as threads:
        killed = threads.submit(kill_it_in_its_second_attempt)
        status = proctor.run(
            tmp_path / "spread", policies, TWIN, ray=address, on_progress=hide_the_drivers_files
        )
        killed.result()

    assert (status.complete, status.total.scored) == (True, 10)
    assert facts(tmp_path / "spread") == facts(tmp_path / "alone")
    assert episodes(tmp_path / "spread/episodes") == episodes(tmp_path / "alone/episodes")
    for node in (head, second):
        # For all of its attempts: once in the worker, and once in the policy's own process.
        checked, loaded = (node.home / "loads").read_text().splitlines()
        assert checked == loaded
        assert loaded.startswith(str(node.home / "cache"))


def test_a_collection_is_the_same_on_a_cluster(cluster, tmp_path):
    task = ["protocol=pick_place", "rig=twin_small", "protocol.demonstrations=2"]
    proctor.collect(tmp_path / "alone", task, policy="oracle")

    assert proctor.collect(tmp_path / "spread", task, policy="oracle", ray=cluster[0]).episodes == 2
    assert episodes(tmp_path / "spread") == episodes(tmp_path / "alone")


def test_a_scene_is_carried_to_the_workers(cluster, phone_folder, tmp_path):
    scene = shutil.copytree(phone_folder.parent, tmp_path / "capture") / phone_folder.name
    task = [*PLAIN, *SMALL, *cases(2, 0), f"protocol.scene={scene}", "protocol.limits.calls=3"]
    proctor.run(tmp_path / "alone", ["oracle", "random"], task)

    def hide_the_drivers_files(progress):
        if progress.total and not progress.done:
            shutil.rmtree(scene.parent)

    proctor.run(
        tmp_path / "spread", ["oracle", "random"], task, ray=cluster[0], on_progress=hide_the_drivers_files
    )

    assert facts(tmp_path / "spread") == facts(tmp_path / "alone")
    for attempt in range(1, 5):
        here, there = (trace_path(tmp_path / study, attempt) for study in ("alone", "spread"))
        assert read_trajectory(here) == read_trajectory(there)
        assert read_pictures(here) == read_pictures(there) != {}


def test_a_model_keeps_to_its_budget_on_a_cluster(cluster, tmp_path):
    task = ["protocol=quiz", "runtime.budget.tokens=500"]
    here, there = (
        proctor.run(tmp_path / name, ["parrot=parrot", "random"], task, ray=address)
        for name, address in (("alone", None), ("spread", cluster[0]))
    )
    # The baseline may go ahead while a model's attempt holds what is left of the budget.
    unnumbered = [sorted(fact[1:] for fact in facts(tmp_path / name)) for name in ("alone", "spread")]
    assert unnumbered[0] == unnumbered[1]
    assert there.spend == here.spend
    assert (there.spend["parrot"].tokens, there.total.scored) == (400, 8)


def test_ctrl_c_keeps_the_attempts_that_the_cluster_has_finished(cluster, tmp_path):
    on_sigterm = signal.getsignal(signal.SIGTERM)

    def once_the_third_has_begun(progress):
        assert signal.getsignal(signal.SIGTERM) == on_sigterm
        if progress.done:
            until(lambda: len(server.requests) >= 5)  # Each attempt asks twice, and there is one CPU.
            raise KeyboardInterrupt

    with ScriptedServer(lambda request: "yes") as server:
        with pytest.raises(KeyboardInterrupt):
            proctor.run(
                tmp_path,
                [server.policy()],
                ["protocol=quiz"],
                ray=cluster[0],
                on_progress=once_the_third_has_begun,
            )
        assert proctor.run(tmp_path, limit=0).total.scored >= 2


def test_a_policy_that_raises_on_a_worker_has_a_fault_as_it_would_here(cluster, tmp_path):
    broken = model_request("m", "parrot", {"tokens": "many"})
    with pytest.raises(ProctorError, match=r"5 faults in a row\. The policy raised ValidationError"):
        proctor.run(tmp_path, [broken], ["protocol=quiz"], ray=cluster[0])


def test_a_module_that_a_worker_lacks_is_one_message(cluster, tmp_path):
    class NeedsAModule:
        def __reduce__(self):
            return import_module, ("only_on_the_driver",)

        def ask(self, prompt):
            return Reply(text="yes")

        def close(self):
            pass

    with pytest.raises(ProctorError, match=r"(?s)On a worker: ModuleNotFoundError.*without --ray"):
        proctor.run(tmp_path, {"m": NeedsAModule()}, ["protocol=quiz"], ray=cluster[0])
    assert not Study.open(tmp_path).snapshot().retries_used


def test_a_cluster_with_no_room_ends_the_run_which_then_resumes(cluster, tmp_path):
    wants_a_gpu = ["protocol=coins", "runtime.gpus_per_worker=0.5", "runtime.cluster_wait_s=0.1"]
    with pytest.raises(ProctorError, match=r"No node of the cluster has had a CPU and 0\.5 of a GPU"):
        proctor.run(tmp_path, ["coin"], wants_a_gpu, ray=cluster[0])

    assert proctor.run(tmp_path).complete
    assert not Study.open(tmp_path).snapshot().retries_used


@pytest.mark.parametrize("address", ["local", "", "127.0.0.1", "127.0.0.1:port", "ray://127.0.0.1:1"])
def test_what_is_not_an_address_is_refused(tmp_path, address):
    with pytest.raises(ProctorError, match=r"Cannot join a Ray cluster at .*Give the HOST:PORT"):
        proctor.run(tmp_path, ["coin"], ["protocol=coins"], ray=address)


def test_a_cluster_that_is_not_there_is_refused_at_once(tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        with pytest.raises(ProctorError, match="Connection refused"):
            proctor.run(
                tmp_path, ["coin"], ["protocol=coins"], ray="{}:{}".format(*not_listening.getsockname())
            )


def test_a_wrong_token_is_one_message(cluster, cli, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "wrong")
    assert "token" in cli("run", "study", "--policy", "coin", "protocol=coins", "--ray", cluster[0], code=2)


def test_a_person_cannot_judge_on_a_cluster(tmp_path):
    with pytest.raises(ProctorError, match="Drop --ray"):
        proctor.run(tmp_path, ["coin"], ["protocol=coins", "judge=operator"], ray="127.0.0.1:1")
