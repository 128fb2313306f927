"""Time and disk for the report of a full campus study, beside reading all that its traces hold."""

import argparse
import os
import tempfile
import time
from importlib.resources import files
from pathlib import Path

import yaml

from proctor.agents.loop import Decision, Transcript
from proctor.core.chat import Exchange, Picture, Prompt, Reply, Turn
from proctor.core.navigation import NavObservation, Pose2D
from proctor.core.seeds import stream
from proctor.scoring.report import write_report
from proctor.study.folder import Study
from proctor.study.manifest import Manifest
from proctor.study.records import PolicyEntry, Recording, Trial, Verdict
from proctor.study.report_spec import ReportSpec
from proctor.study.trajectory import read_pictures, read_trajectory, trace_path

STEPS, PICTURE_BYTES = 30, 15_000


def write_trajectory(path: Path) -> None:
    random, log = stream("journey"), Transcript(keep_pictures=True)

    def words(count: int) -> str:
        return " ".join(f"word{number}" for number in random.integers(300, size=count))

    system = words(250)
    for step in range(STEPS):
        views = {view: Picture(random.bytes(PICTURE_BYTES), "jpeg") for view in ("front", "left", "right")}
        prompt = Prompt(system, (Turn("user", (words(20), *views.values())),))
        exchange = Exchange(prompt, Reply(text=words(40), input_tokens=1500, output_tokens=60))
        log.add(
            NavObservation(Pose2D(x_m=step, y_m=random.normal()), views),
            Decision(None, ("forward 1",), exchange),
        )
    log.save(path, {}, {})


def campus_study(root: Path, cases: int, matched: int, policies: int) -> Study:
    """Its scores are random, and every trace is a hard link to one file."""
    config = yaml.safe_load(files("proctor.configs").joinpath("protocol/campus_nav.yaml").read_text())
    spec, random = ReportSpec(**config["report"], vocabulary=config["vocabulary"]), stream("scores")
    trials = [
        Trial(id=f"{n}", task="navigation", condition="image_goal", family=f"{n}") for n in range(cases)
    ]
    trials += [
        Trial(id=f"{n}-{name}", task="navigation", condition=name, family=f"m{n}", paired_with=partner)
        for n in range(matched)
        for name, partner in {"image": "", **{c.first: f"{n}-image" for c in spec.comparisons}}.items()
    ]
    entries = [PolicyEntry(name=f"model-{number}", kind="openai") for number in range(policies)]
    study = Study.create(root, Manifest(origin="planned", report=spec), trials, entries)
    write_trajectory(shared := trace_path(root, 0))
    with study.writing() as store, store.transaction():
        for trial, entry in ((trial, entry) for trial in trials for entry in entries):
            draws = {metric: random.random() for metric in spec.metrics}
            metrics = {m.id: float(draw < 0.3) if m.kind == "rate" else draw for m, draw in draws.items()}
            success, attempt = bool(metrics.pop("success")), store.start_attempt(entry.name, trial.id)
            store.add(attempt, Recording(duration_s=1, frames=STEPS, metrics=metrics))
            store.add(attempt, Verdict(success=success, author="rules", author_kind="simulator"))
            os.link(shared, trace_path(root, attempt))
    return study


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"cases": 1500, "matched": 255, "policies": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    with tempfile.TemporaryDirectory() as folder:
        study = campus_study(Path(folder) / "study", **vars(parser.parse_args()))
        attempts, trace, out = (
            len(study.snapshot().attempts),
            trace_path(study.root, 0),
            study.root / "report",
        )
        began = time.process_time()
        for _ in range(20):
            read_trajectory(trace), read_pictures(trace)
        reading_s = attempts * (time.process_time() - began) / 20
        for run in ("First report", "Next report"):
            began = time.process_time()
            write_report([study], out)
            took_s = time.process_time() - began
            print(f"{run} of {attempts:,} attempts: {took_s:.1f} s of CPU, {took_s / reading_s:.2f}x reading")
        traces, replays = (
            attempts * trace.stat().st_size,
            sum(p.stat().st_size for p in out.glob("replays/*")),
        )
        print(f"index.html: {(out / 'index.html').stat().st_size / 1e6:.1f} MB")
        print(f"replays/: {replays / 1e6:.0f} MB, {replays / traces:.1%} of the traces")


if __name__ == "__main__":
    main()
