"""`verify` and `trim` on 1,200 episodes of 17 s with two 640x480 cameras, beside LeRobot's nearest tools.

python -m benchmarks.dataset_tools

Every episode has rows of its own, and hard links to one pair of videos, which are therefore read from memory.
"""

import os
import resource
import shutil
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import proctor
from proctor.datasets import layout, staged
from proctor.datasets.episode_writer import EpisodeWriter
from proctor.datasets.recorder import Recorder

FRAMES, FEW, MANY = 510, 300, 1200


def build(folder: Path) -> None:
    from benchmarks.recorder import rig, sample_frames, steps

    spec, stage, random = rig(cameras=2), folder / "staged", np.random.default_rng(0)
    with EpisodeWriter(stage, spec) as writer:
        for step in steps(spec, sample_frames(), FRAMES, paced=False):
            writer.add(step)
        episode = writer.finish(attempt=0, trial="", instruction="")
    recorder, rows = Recorder(folder / str(MANY), spec), np.load(stage / staged.ROWS)
    for number in range(MANY):
        moves = random.normal(0, 1, (FRAMES, 6)) * (np.arange(FRAMES) > random.integers(10, 60))[:, None]
        rows[layout.STATE] = rows[layout.ACTION] = moves.cumsum(axis=0)
        np.save(stage / staged.ROWS, rows)
        own = {"attempt": number, "trial": f"trial-{number}", "instruction": f"Instruction {number % 321}"}
        (stage / staged.SUMMARY).write_text(episode.model_copy(update=own).model_dump_json())
        recorder.commit(stage)
        if number + 1 == FEW:
            shutil.copytree(folder / str(MANY), folder / str(FEW), copy_function=os.link)


def verify(root: Path) -> None:
    assert not proctor.verify_dataset(root).errors


def trim(root: Path) -> None:
    assert proctor.trim_dataset(root, root.with_suffix(".trimmed")).frames < FRAMES * int(root.name)


def lerobot(root: Path) -> None:
    """It has neither tool. Opening checks that the files exist, and the statistics are a part of trimming."""
    os.environ |= {
        "HF_DATASETS_CACHE": str(root.with_name("cache")),
        "HF_HUB_OFFLINE": "1",
        "TQDM_DISABLE": "1",
    }
    from lerobot.datasets.dataset_tools import recompute_stats
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    recompute_stats(LeRobotDataset("local/benchmark", root=root))


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.wall_s:.1f} s, CPU {self.cpu_s:.1f} s, peak memory {self.peak_mb:.0f} MB"


def measured(work: Callable[[Path], None], root: Path) -> Cost:
    start_s, start_cpu_s = time.perf_counter(), time.process_time()
    work(root)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return Cost(time.perf_counter() - start_s, time.process_time() - start_cpu_s, peak_mb)


def in_a_new_process(work: Callable[[Path], None], root: Path) -> Cost:
    """Its imports count, as they do for a command."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measured, work, root).result()


def compare(folder: Path) -> None:
    video_gb = sum(path.stat().st_size for path in (folder / str(MANY)).rglob("*.mp4")) / 1e9
    print(f"{MANY} episodes, {MANY * FRAMES} frames, {video_gb:.1f} GB of video")
    costs = {
        work.__name__: [in_a_new_process(work, folder / str(size)) for size in (FEW, MANY)]
        for work in (verify, trim)
    }
    peer = in_a_new_process(lerobot, folder / str(MANY))  # Last, as it changes its input.
    print(f"LeRobot, opening and recompute_stats: {peer}")
    for name, (few, many) in costs.items():
        print(
            f"{name}: {many}. {many.wall_s / peer.wall_s:.2f}x LeRobot's time and "
            f"{many.peak_mb / peer.peak_mb:.2f}x its memory; {many.peak_mb / few.peak_mb:.2f}x "
            f"its own memory at {FEW} episodes"
        )


def main() -> None:
    with TemporaryDirectory() as folder:
        in_a_new_process(build, Path(folder))
        compare(Path(folder))


if __name__ == "__main__":
    main()
