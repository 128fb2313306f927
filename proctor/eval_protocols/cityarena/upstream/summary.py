"""The summary printed at the end of a run.

It has upstream's keys and columns, so existing scripts read it.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from proctor.eval_protocols.cityarena.tasks import family_named
from proctor.eval_protocols.cityarena.upstream.results import Row
from proctor.study.records import Trial

_WIDTHS = {
    "task_id": 7,
    "task_type": 32,
    "difficulty": 10,
    "status": 16,
    "success": 7,
    "score": 7,
    "correct": 7,
    "steps": 5,
    "elapsed": 8,
}


class RunTally:
    """The totals over a set of scheduled tasks. A task with no row counts 0."""

    def __init__(self, trials: Sequence[Trial], rows: Mapping[str, Row]) -> None:
        self.scheduled = len(trials)
        self.rows = [rows[trial.id] for trial in trials if trial.id in rows]
        self.score = float(sum(row["evaluation_score"] for row in self.rows) / self.scheduled)

    def count(self, column: str) -> int:
        return sum(row[column] for row in self.rows)

    def share(self, column: str) -> str:
        return f"{self.count(column)}/{self.scheduled}"

    def scores(self, name: str, between: str = " ") -> str:
        return between.join(
            (
                f"{name}={self.score:.2%}",
                f"binary_success={self.share('scored_success')}",
                f"result_rows={len(self.rows)}/{self.scheduled}",
            )
        )


def summary_lines(
    results: Path, scheduled: Sequence[Trial], planned: Sequence[Trial], rows: Mapping[str, Row]
) -> Iterator[str]:
    """`scheduled` is this launch's selection, and `planned` every launch's. `rows` are one model's."""
    tally = RunTally(scheduled, rows)
    yield "Benchmark summary"
    yield f"results_file={results}"
    yield f"{tally.scores('official_score')} csv_rows_for_run={len(rows)}"
    yield (
        f"answer_completions={tally.share('completed_by_answer')} "
        f"validator_correct={tally.count('is_correct')}/{len(tally.rows)}"
    )
    if missing := [trial.id for trial in scheduled if trial.id not in rows]:
        yield f"missing_result_rows={','.join(missing)}"
    if len(planned) > len(scheduled):
        whole = RunTally(planned, rows)
        yield f"whole_run_score={whole.score:.2%} whole_run_success={whole.share('scored_success')}"
    yield "Task type summary:"
    for family in dict.fromkeys(trial.task for trial in scheduled):
        members = [trial for trial in scheduled if trial.task == family]
        yield f"  {family_named(family).title}: {RunTally(members, rows).scores('score', ', ')}"
    yield "Task results:"
    yield _aligned(list(_WIDTHS))
    yield _aligned(["-" * width for width in _WIDTHS.values()])
    for trial in scheduled:
        about = [trial.id, family_named(trial.task).title, trial.tags.get("difficulty", "")]
        yield _aligned([*about, *_outcome(rows.get(trial.id))])


def _outcome(row: Row | None) -> list[object]:
    if row is None:
        return ["MISSING", "no", "0.00", "-", "-", "-"]
    success, correct = ("yes" if row[column] else "no" for column in ("scored_success", "is_correct"))
    return [
        row["status"],
        success,
        f"{row['evaluation_score']:.2f}",
        correct,
        row["steps"],
        row["elapsed_seconds"],
    ]


def _aligned(cells: Sequence[object]) -> str:
    return "  ".join(
        str(cell).ljust(width) for cell, width in zip(cells, _WIDTHS.values(), strict=True)
    ).rstrip()
