"""The oracle collects on the twin, and a dataset outlives whatever happens to its writer."""

import itertools
import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import proctor
from proctor import ProctorError
from proctor.collection.dataset import open_collection, read_plan
from proctor.core.utils import durable
from proctor.engine.overrides import resolve
from proctor.eval_protocols.spa_bench.demonstrations import start_pose
from tests.shipped import twin_spec

pytestmark = pytest.mark.slow

BLIND = ["rig.spec.cameras={wrist:null,middle:null}", "protocol.tasks=counting", "protocol.fraction=0.01"]


@pytest.fixture(scope="module")
def collected(tmp_path_factory):
    root = tmp_path_factory.mktemp("unattended") / "demos"
    assert proctor.collect(root, BLIND, policy="oracle", limit=3).episodes == 3
    return root


@pytest.fixture
def root(collected, tmp_path):
    return shutil.copytree(collected, tmp_path / "demos")


def listing(root):
    return pd.read_parquet(root / "meta/episodes")


def reopened(root):
    plan = read_plan(root)
    return open_collection(root, plan, resolve(frozen=plan.config))


def test_a_trial_that_always_crashes_the_process_is_left_out_and_the_rest_are_collected(root):
    cursed = read_plan(root).trials[3].id
    program = f"""
import ctypes, proctor, resource
from proctor.arm.runner import ArmRunner
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
attempt = ArmRunner.attempt
ArmRunner.attempt = lambda self, job: (
    ctypes.string_at(0) if job.trial.id == {cursed!r} else attempt(self, job)
)
proctor.collect({str(root)!r}, ["max_retries=0"], policy="oracle", limit=1)
"""
    codes = [subprocess.run([sys.executable, "-c", program], check=False).returncode for _ in range(2)]
    assert (codes[0] < 0, codes[1]) == (True, 0)
    with reopened(root) as collection:
        crashed, kept = collection.takes[-2:]
    assert (crashed.trial, crashed.fate, kept.fate) == (cursed, "failed", "kept")
    assert "Segmentation fault" in crashed.note


def test_it_resumes_and_follows_the_plan_from_each_start_pose(root, stock):
    done = proctor.collect(root, policy="oracle")
    trials = read_plan(root).trials
    assert (done.episodes, done.remaining) == (len(trials), 0)
    assert list(listing(root).trial) == [trial.id for trial in trials]
    assert [json.loads(setup) for setup in listing(root).setup] == [trial.setup for trial in trials]
    dataset = stock(root)
    assert {trial.tags["start"] for trial in trials} == {"home", "post_drop"}
    for trial, index in zip(trials, listing(root).dataset_from_index, strict=True):
        start = twin_spec().home if trial.tags["start"] == "home" else start_pose(trial)
        assert dataset[index]["task"] == trial.instruction
        assert dataset[index]["observation.state"].numpy() == pytest.approx(start, abs=1)
        assert dataset[index]["action"].numpy() == pytest.approx(start, abs=2)


def test_only_what_the_referee_passes_is_kept_and_another_policy_may_fill_the_gaps(root):
    notices = []
    done = proctor.collect(
        root, ["max_retries=0"], policy="still", on_progress=lambda p: notices.append(p.notice)
    )
    assert (done.episodes, done.remaining) == (3, 4)
    assert sum("still could not demonstrate it" in notice for notice in notices) == 4
    assert proctor.collect(root, ["max_retries=0"], policy="oracle", limit=1).episodes == 4


@pytest.mark.parametrize(
    ("overrides", "options", "message"),
    [
        (["seed=1"], {}, "seed: 0 -> 1"),
        (["rig.spec.fps=15"], {}, "rig.spec.fps: 30 -> 15"),
        (["protocol.fraction=0.5"], {}, "protocol.fraction: 0.01 -> 0.5"),
        (["record=false"], {}, "Drop record=false"),
        ([], {"instruction": "Wave."}, "follows a plan"),
        ([], {"instruction": " "}, "is empty"),
        ([], {"workers": 2, "policy": None}, "Drop --workers"),
    ],
)
def test_what_would_spoil_the_dataset_is_refused(collected, overrides, options, message):
    with pytest.raises(ProctorError, match=message):
        proctor.collect(collected, overrides, **{"policy": "oracle"} | options)


def test_a_second_writer_a_strange_folder_and_a_live_rig_are_refused(root, tmp_path):
    with reopened(root), pytest.raises(ProctorError, match="Another Proctor"):
        proctor.collect(root, policy="oracle")
    with pytest.raises(ProctorError, match="holds files"):
        proctor.collect(tmp_path, BLIND, policy="oracle")
    with pytest.raises(ProctorError, match="only where the twin judges"):
        proctor.collect(tmp_path / "real", ["rig=so101"], policy="oracle")
    shutil.rmtree(root / "meta/proctor/collection")
    with pytest.raises(ProctorError, match="not made by `proctor collect`"):
        proctor.collect(root, BLIND, policy="oracle")


def test_a_kill_at_any_write_loses_nothing_that_was_staged(root, tmp_path, monkeypatch):
    """The folder is copied before and after each rename, which is what a kill there would leave."""
    copies, move, numbers = [], durable.move, itertools.count()

    def watched(source, destination):
        copies.append(shutil.copytree(root, tmp_path / str(next(numbers))))
        move(source, destination)
        copies.append(shutil.copytree(root, tmp_path / str(next(numbers))))

    with monkeypatch.context() as patch:
        patch.setattr(durable, "move", watched)
        proctor.collect(root, policy="oracle", limit=1)

    plan, config, counts = read_plan(root), resolve(frozen=read_plan(root).config), []
    for copy in copies:
        staged = any(copy.glob(".staging/*/outcome.json"))
        with open_collection(copy, plan, config) as collection:
            counts.append(len(collection.kept))
        assert list(listing(copy).trial) == [trial.id for trial in plan.trials[: 3 + staged]]
        assert (counts[-1], list(copy.glob(".staging/*"))) == (3 + staged, [])
    assert counts == sorted(counts)
    assert set(counts) == {3, 4}
