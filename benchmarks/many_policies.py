"""Time and size of the report on a sweep of checkpoints, beside reading the study and its planned tests."""

import argparse
import tempfile
import time
from pathlib import Path

import proctor
from proctor.core.seeds import stream
from proctor.scoring.analysis import Analysis
from proctor.scoring.policy_results import gather_policy_results, read_sources
from proctor.scoring.primary import planned_tests
from proctor.scoring.report import write_report
from proctor.study.folder import Study

TASKS = ("Counting", "Relative Size")


def sweep(folder: Path, policies: int, trials: int) -> Study:
    """An imported study of two tasks and two conditions, in which later checkpoints succeed more often."""
    random, rows = stream("sweep"), ["Task,Trial,Condition,Policy,Status"]
    for trial in range(trials):
        task, condition = TASKS[trial % 2], "ID" if trial % 4 < 2 else "OOD"
        for policy in range(policies):
            status = "Success" if random.random() < 0.2 + 0.6 * policy / policies else "Failure"
            rows.append(f"{task},{trial},{condition},ckpt-{policy:02},{status}")
    (folder / "results.csv").write_text("\n".join(rows))
    proctor.import_results(folder / "study", folder / "results.csv")
    return Study.open(folder / "study")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"policies": 50, "trials": 200}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    with tempfile.TemporaryDirectory() as folder:
        study = sweep(Path(folder), **vars(parser.parse_args()))
        began = time.process_time()
        sources = read_sources([study])
        tests = planned_tests(Analysis(sources, gather_policy_results(sources)))
        baseline_s, began = time.process_time() - began, time.process_time()
        report = write_report([study], study.root / "report")
        took_s = time.process_time() - began
        folder_mb = sum(path.stat().st_size for path in report.index.parent.rglob("*.*")) / 1e6
        print(f"Reading the study and its {len(tests):,} planned tests: {baseline_s:.1f} s of CPU")
        print(f"The report: {took_s:.1f} s of CPU, {took_s / baseline_s:.1f}x that")
        print(f"index.html: {report.index.stat().st_size / 1e6:.1f} MB; the whole folder: {folder_mb:.1f} MB")


if __name__ == "__main__":
    main()
