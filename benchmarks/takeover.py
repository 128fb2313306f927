"""Corrections against demonstrations, on the twin: `python -m benchmarks.takeover [FOLDER] [--toy]`.

A weak ACT is retrained twice, on its own demonstrations and either the oracle's takeovers or as many frames
of new demonstrations. Both get the same scenes to draw on, and the same recipe. A study then compares the
three on layouts that none has seen. With a FOLDER its files are kept, and the same command resumes any stage.
"""

import argparse
import json
import os
import tempfile
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

import proctor
from proctor.policies.training_record import read_record

TASK = ["protocol=pick_place", "rig=twin_small"]
NEW_SCENES, TEST_SCENES = "seed=1", "seed=2"


@dataclass(frozen=True)
class Size:
    demonstrations: int
    epochs: float
    attempts: int
    """Of the weak policy, with the oracle watching."""
    retraining_epochs: float
    trials: int


FULL, TOY = Size(100, 4, 80, 1.5, 100), Size(3, 0.2, 2, 0.2, 2)


@contextmanager
def stage(name: str, folder: Path):
    """Adds the stage's CPU time to what its earlier runs took."""
    print(f"{name}...", flush=True)
    path, before_s = folder / "cpu_s.json", sum(os.times()[:4])
    try:
        yield
    finally:
        cpu_s = json.loads(path.read_text()) if path.exists() else {}
        path.write_text(json.dumps(cpu_s | {name: cpu_s.get(name, 0) + sum(os.times()[:4]) - before_s}))


def frames(dataset: Path) -> int:
    info = dataset / "meta/info.json"
    return json.loads(info.read_text())["total_frames"] if info.exists() else 0


def demonstrate_until(dataset: Path, wanted_frames: int, frames_each: float) -> None:
    """Whole episodes, so the total is within half an episode of what is wanted."""
    while (missing := (wanted_frames - frames(dataset)) / frames_each) > 0.5 or not frames(dataset):
        before = frames(dataset)
        proctor.collect(dataset, [*TASK, NEW_SCENES], policy="oracle", limit=max(1, int(0.8 * missing)))
        if frames(dataset) == before:
            raise SystemExit(f"The plan of {dataset} ran out at {before} frames.")


def main(folder: Path, size: Size) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    demos, takeovers, more_demos = folder / "demos", folder / "takeovers", folder / "more_demos"
    runs = {name: folder / f"act_{name}" for name in ("weak", "takeovers", "demonstrations")}

    def retrain(name: str, added: Path) -> int:
        """Returns how many frames of `added` it was trained on."""
        overrides = [f"epochs={size.retraining_epochs}", "checkpoints=1", "save_untrained=false"]
        trained = proctor.train([demos, added], overrides, start_from=runs["weak"], out=runs[name])
        return read_record(trained.checkpoint).data.frames - frames(demos)

    with stage("Demonstrate", folder):
        proctor.collect(demos, [*TASK, f"protocol.demonstrations={size.demonstrations}"], policy="oracle")
    with stage("Train the weak policy", folder):
        proctor.train(demos, ["recipe=act_cpu", f"epochs={size.epochs}"], out=runs["weak"])
    with stage("Take over", folder):
        overrides = [*TASK, NEW_SCENES, f"protocol.demonstrations={size.attempts}"]
        proctor.collect(takeovers, overrides, policy=f"lerobot:{runs['weak']}", takeover=True, scripted=True)
    with stage("Retrain on takeovers", folder):
        corrected_frames = retrain("takeovers", takeovers)
    with stage("Demonstrate more", folder):
        demonstrate_until(more_demos, corrected_frames, frames(demos) / size.demonstrations)
    with stage("Retrain on demonstrations", folder):
        demonstrated_frames = retrain("demonstrations", more_demos)
    with stage("Compare", folder):
        policies = {name: f"lerobot:{run}" for name, run in runs.items()}
        overrides = [*TASK, TEST_SCENES, f"protocol.trials={size.trials}", "record=false"]
        proctor.run(folder / "study", policies, overrides)
        proctor.report(folder / "study")

    takes = [json.loads(path.read_text()) for path in takeovers.glob("meta/proctor/collection/takes/*.json")]
    corrected = [
        take for take in takes if take["fate"] == "kept" and take["remarks"]["measured"]["takeovers"]
    ]
    print(
        f"\nThe oracle took over in {len(corrected)} of {size.attempts} attempts, and finished "
        f"{sum(take['success'] for take in corrected)} of those."
    )
    for mistake, count in Counter(take["remarks"]["measured"]["mistake"] for take in corrected).most_common():
        print(f"  {count:3} {mistake}")
    print(
        f"Added to {frames(demos)} frames: {corrected_frames} of takeovers, "
        f"or {demonstrated_frames} of demonstrations.\n"
    )
    study = proctor.load_study(folder / "study")
    for rate in study.summary().query("task == 'all' and metric == 'success'").itertuples():
        print(f"{rate.policy}: {rate.k}/{rate.n}, 95% interval {rate.low:.0%} to {rate.high:.0%}")
    for test in study.comparisons().query("task == 'all'").itertuples():
        print(
            f"{test.policy} minus {test.other_policy}: {test.difference:.0%} "
            f"({test.low:.0%} to {test.high:.0%}), paired p = {test.p:.2g}"
        )
    minutes = pd.Series(json.loads((folder / "cpu_s.json").read_text())) / 60
    print(f"\nCPU minutes: {minutes.sum():.1f}\n{minutes.round(1).to_string()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--toy", action="store_true", help="Only check that every stage runs.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main((arguments.folder or Path(scratch)).absolute(), TOY if arguments.toy else FULL)
