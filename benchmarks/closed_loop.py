"""Collect, train and evaluate as docs/guides/training.md does: `python -m benchmarks.closed_loop [FOLDER]`.

It takes under an hour on two cores. With a FOLDER its files are kept.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from proctor.arm.protocol import open_rig
from proctor.core.clock import NS_PER_S
from proctor.datasets.tools.source import Dataset
from proctor.engine.overrides import resolve
from proctor.engine.protocol import open_protocol

TASK = "protocol=pick_place rig=twin_small"
COMMANDS = (
    f"collect demos --policy oracle --workers 2 {TASK}",
    "train demos --out act recipe=act_cpu",
    "run study --policy trained=lerobot:act --policy untrained=lerobot:act/checkpoints/000000 "
    f"{TASK} record=false",
    "report study",
)
REPLAYED = 10


def timed(command: str, folder: Path) -> tuple[float, float]:
    """Wall and CPU minutes."""
    print(f"\n$ proctor {command}", flush=True)
    before, started_s = os.times(), time.monotonic()
    subprocess.run([sys.executable, "-m", "proctor", *command.split()], cwd=folder, check=True)
    after = os.times()
    cpu_s = after.children_user + after.children_system - before.children_user - before.children_system
    return (time.monotonic() - started_s) / 60, cpu_s / 60


def best_blind_successes(demos: Path) -> int:
    """Replay demonstrations, unseeing, on every layout. Hindsight then picks the best, which flatters it."""
    config = resolve(TASK.split())
    protocol = open_protocol(config)
    rules, trials = protocol.arm_rules(), protocol.plan().trials
    episodes = Dataset.open(demos).read(["episode_index", "action"])
    paths = [np.array(rows["action"].to_pylist(), np.float32) for _, rows in episodes]
    with closing(open_rig(config)) as rig:
        from_home = [path for path in paths if abs(path[0] - rig.spec.home).max() < 10]

        def succeeds(path, trial) -> bool:
            rig.reset(rules.scene(trial))
            referee = rules.referee(rig, trial)
            for targets in path:
                rig.send(targets)
                rig.clock.sleep_until(rig.clock.now_ns() + NS_PER_S // rig.spec.fps)
            referee.watch(rig.observe(()))
            return referee.verdict().success

        return max(sum(succeeds(path, trial) for trial in trials) for path in from_home[:REPLAYED])


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    minutes = {command.split()[0]: timed(command, folder) for command in COMMANDS}
    times = pd.DataFrame(minutes, index=["wall minutes", "CPU minutes"])
    print(f"\n{times.assign(all=times.sum(axis=1)).round(1)}\nLoad average: {os.getloadavg()[2]:.1f}\n")

    rates = pd.read_csv(folder / "study/report/summary.csv").query("task == 'all' and metric == 'success'")
    for rate in rates.itertuples():
        print(f"{rate.policy}: {rate.k}/{rate.n}, 95% interval {rate.low:.0%} to {rate.high:.0%}")
    (test,) = pd.read_csv(folder / "study/report/comparisons.csv").query("task == 'all'").itertuples()
    print(
        f"{test.policy} minus {test.other_policy}: {test.difference:.0%} "
        f"({test.low:.0%} to {test.high:.0%}), paired p = {test.p:.1g}",
        flush=True,
    )
    print(f"best of {REPLAYED} demonstrations open-loop: {best_blind_successes(folder / 'demos')}/{rate.n}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
