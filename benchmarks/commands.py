"""Wall time of `proctor --help` and of a 2,700-outcome report, beside importing the libraries they need."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import proctor


def median_s(repeats: int, *arguments: str) -> float:
    times_s = []
    for _ in range(repeats):
        started_s = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        times_s.append(time.perf_counter() - started_s)
    return statistics.median(times_s)


def compare(title: str, target_s: float, repeats: int, command: list[str], libraries: str) -> None:
    ours_s, floor_s = (
        median_s(repeats, "-m", "proctor", *command),
        median_s(repeats, "-c", f"import {libraries}"),
    )
    print(f"{title}: {ours_s:.2f} s (target {target_s:g}), {ours_s / floor_s:.1f} times `import {libraries}`")


def scored_study(folder: Path) -> Path:
    """The full plan, with seeded outcomes for three policies."""
    study, rng = folder / "study", np.random.default_rng(0)
    plan = pd.read_csv(proctor.plan(study).path)[["trial"]]
    outcomes = {f"policy {rate}": (rng.random(len(plan)) < rate).astype(int) for rate in (0.5, 0.6, 0.7)}
    plan.assign(**outcomes).to_csv(folder / "outcomes.csv", index=False)
    assert proctor.import_results(study, folder / "outcomes.csv").results == 2700
    return study


def main() -> None:
    compare("proctor --help", 0.5, 9, ["--help"], "typer")
    with tempfile.TemporaryDirectory() as folder:
        command = ["report", str(scored_study(Path(folder)))]
        compare("Report of 2,700 outcomes", 10, 3, command, "matplotlib.pyplot, scipy.stats")


if __name__ == "__main__":
    main()
