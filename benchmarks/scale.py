"""`status`, `report` and resuming at ten times the usual size, beside the usual size and almost nothing.

python -m benchmarks.scale [TIMES]

The usual study is Spa-Bench's 900 trials by three policies, with 1,200 of its attempts filmed, and the usual
collection has 1,200 episodes. The recorder saves every episode. Each is a copy of one short rollout.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

import proctor
from proctor.collection.dataset import Take, read_plan
from proctor.core.seeds import derive_seed
from proctor.core.utils import durable
from proctor.datasets import journal, layout, staged
from proctor.datasets.recorder import Recorder, SavedEpisode
from proctor.engine.opening import open_study
from proctor.engine.protocol import Job
from proctor.engine.schedule import schedule
from proctor.engine.staging import stage
from proctor.study.folder import Study
from proctor.study.records import Trial, Verdict
from proctor.study.trajectory import trace_path

EPISODES, REPEATS = 1200, 3
RIG = [f"rig.spec.cameras.{name}={{width:64,height:48}}" for name in ("wrist", "middle")]
POLICIES = {"a": 0.5, "b": 0.6, "c": 0.7}


def copied(trial: Trial, copy: int) -> Trial:
    """With a family, a partner and a counterfactual set of its own."""
    names = {
        key: f"{name}+{copy}" for key in ("id", "family", "paired_with") if (name := getattr(trial, key))
    }
    tags = {
        key: f"{tag}+{copy}" if key == "counterfactual" and tag else tag for key, tag in trial.tags.items()
    }
    return trial.model_copy(update={**names, "tags": tags}) if copy else trial


def build(folder: Path, times: int) -> None:
    """With `times` 0, there is one episode. A few attempts and demonstrations are left to resume."""
    with patch.object(durable, "sync", lambda path: None):
        build_study(folder, times)
        build_collection(folder, times)


def build_study(folder: Path, times: int) -> None:
    overrides = [*RIG, "protocol.time_limit_s=0.3", *([] if times else ["protocol.fraction=0.02"])]
    policies = [f"{name}=still" for name in POLICIES]
    session = open_study(folder / "model", policies, overrides, None, to_run=True)
    usual, config = session.study.snapshot(), session.protocol.config
    trials = [copied(trial, copy) for copy in range(times or 1) for trial in usual.trials]
    study = Study.create(folder / "study", usual.manifest, trials, usual.policies)
    job = Job(0, "a", trials[0], derive_seed(0, "scale"), folder / "staged")
    runner = session.protocol.open_runner(usual.policies, None)
    rollout, random = stage(runner, job).recording, np.random.default_rng(0)
    runner.close()
    assert rollout
    assert session.protocol.traits.episodes
    episode = journal.read(staged.StagedEpisode, job.episode_folder / staged.SUMMARY)
    recorder = Recorder(study.root / "episodes", session.protocol.traits.episodes)
    order = schedule(trials, list(POLICIES), config.seed, config.block_size)
    (study.root / "traces").mkdir()
    with study.writing() as store, store.transaction():
        for policy, trial in order[:-REPEATS] if times else order[:1]:
            attempt, recording = store.start_attempt(policy, trial.id), rollout
            if attempt <= max(1, times * EPISODES):
                own = {"attempt": attempt, "trial": trial.id, "instruction": trial.instruction}
                (job.episode_folder / staged.SUMMARY).write_text(
                    episode.model_copy(update=own).model_dump_json()
                )
                saved = recorder.commit(job.episode_folder, setup="{}")
                videos = {camera: f"episodes/{path}" for camera, path in saved.videos.items()}
                recording = rollout.model_copy(update={"episode_index": saved.index, "videos": videos})
            journal.share(job.trace_path, trace_path(study.root, attempt))
            success = bool(random.random() < POLICIES[policy])
            store.add(attempt, recording)
            store.add(attempt, Verdict(success=success, author="referee", author_kind="simulator"))


def build_collection(folder: Path, times: int) -> None:
    """It takes the study's episodes for its own."""
    root, episodes = folder / "collection", max(1, times * EPISODES)
    plan = ["protocol=pick_place", f"protocol.demonstrations={episodes + REPEATS}", *RIG]
    proctor.collect(root, plan, policy="oracle", limit=0)
    shutil.copytree(folder / "study/episodes", root, copy_function=os.link, dirs_exist_ok=True)
    frozen = read_plan(root)
    assert frozen
    for attempt, trial in enumerate(frozen.trials[:episodes], 1):
        take = Take(attempt=attempt, trial=trial.id, instruction=trial.instruction, by="oracle", fate="kept")
        (root / layout.COLLECTION / "takes" / f"{attempt}.json").write_text(take.model_dump_json())
        saved = journal.read(SavedEpisode, receipt := root / layout.receipt_path(attempt))
        durable.write_text(receipt, saved.model_copy(update={"trial": trial.id}).model_dump_json())


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float


# Not ru_maxrss, in which a command inherits the peak of the process that starts it.
_TELLING_ITS_PEAK = """
import atexit, pathlib, proctor.cli
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text()))
proctor.cli.main()
"""


def measure(arguments: Sequence[str], folder: Path) -> Cost:
    started_s, before = time.perf_counter(), os.times()
    command = [sys.executable, "-c", _TELLING_ITS_PEAK, *arguments]
    output = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout
    wall_s, after = time.perf_counter() - started_s, os.times()
    cpu_s = after.children_user + after.children_system - before.children_user - before.children_system
    return Cost(wall_s, cpu_s, int(output.partition("VmHWM:")[2].split()[0]) / 1024)


COMMANDS = {
    "status": ["status", "study"],
    "report": ["report", "study"],
    "resume, and film one attempt": ["run", "study", "--limit", "1"],
    "resume collecting, and keep one episode": [
        "collect",
        "collection",
        "--policy",
        "oracle",
        "--limit",
        "1",
    ],
}


def growth(empty: float, usual: float, large: float, unit: str) -> str:
    net = f"{(large - empty) / (usual - empty):.1f}x" if usual > 1.05 * empty else "too small to tell"
    return f"{empty:.4g}, {usual:.4g} and {large:.4g} {unit}: {large / usual:.1f}x, and net of start-up {net}"


def compare(folders: Sequence[Path]) -> None:
    for title, arguments in COMMANDS.items():
        rounds = [[measure(arguments, folder) for folder in folders] for _ in range(REPEATS)]
        print(title)
        for field, unit in (("wall_s", "s"), ("cpu_s", "s of CPU"), ("peak_mb", "MB at its peak")):
            empty, usual, large = np.min(
                [[getattr(cost, field) for cost in costs] for costs in rounds], axis=0
            )
            print(f"  {growth(empty, usual, large, unit)}", flush=True)


def main() -> None:
    times = int(sys.argv[1]) if sys.argv[1:] else 10
    with TemporaryDirectory() as scratch:
        folders = [Path(scratch, name) for name in ("empty", "usual", "large")]
        for folder, size in zip(folders, (0, 1, times), strict=True):
            build(folder, size)
        print(f"Almost empty, usual and {times} times the usual. Each figure is the least of {REPEATS} runs.")
        compare(folders)


if __name__ == "__main__":
    main()
