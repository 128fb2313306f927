"""Writes upstream's results.csv, schema 3.

The file is made from the store, so it stays in step.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from proctor.core.utils.files import append_csv, write_csv
from proctor.eval_protocols.cityarena.episode_summary import ANSWER, EpisodeSummary
from proctor.eval_protocols.cityarena.judging import UNJUDGED
from proctor.eval_protocols.cityarena.tasks import CityTask
from proctor.eval_protocols.cityarena.upstream.launches import Labels, Launch, Launches
from proctor.eval_protocols.cityarena.verdicts import VALIDATION_ERROR, void_metrics
from proctor.study.records import Attempt, Trial, Verdict
from proctor.study.snapshot import Slot, Snapshot

FILE = "results.csv"
COLUMNS = (
    *("timestamp", "run_id", "experiment_id", "task_id", "task_type", "difficulty", "map_id", "landmark"),
    *("model", "provider", "pretrained", "max_tokens", "temperature"),
    *("validation_model", "validation_provider", "validation_pretrained"),
    *("status", "scored_success", "is_correct", "validation_available", "completed_by_answer"),
    *("evaluation_metric", "evaluation_score", "steps", "act_requests", "elapsed_seconds"),
    *("final_action", "final_position_x", "final_position_z", "final_segment_path"),
    *("user_answer", "expected", "distance_to_goal", "validation_threshold", "message", "stop_reason_detail"),
    *("llm_request_count", "llm_error_count", "parse_error_count", "invalid_action_count"),
    *("request_error_count", "total_prompt_tokens", "total_completion_tokens", "total_tokens"),
    *("total_llm_latency_seconds", "avg_llm_latency_seconds"),
    *("last_finish_reason", "last_response_model", "last_error_type", "last_error_message", "artifact_dir"),
)
_LINE_END = "\r\n"
_LONGEST_CELL = 32_000
"""A spreadsheet holds little more, and Python's csv module refuses a file with a cell of four times this."""

type Row = dict[str, Any]


def final_attempts(snapshot: Snapshot) -> dict[Slot, Attempt]:
    """Each task's scored attempt, or else its last attempt that a fault ended, in the order they ended."""
    faulty = {(a.policy, a.trial): a for a in snapshot.attempts if a.void and a.void.is_a_breakdown}
    return dict(sorted((faulty | snapshot.scored).items(), key=lambda entry: entry[1].id))


class ResultsFile:
    """A run's results.csv. It is rewritten whole, unless all that is new is rows for its end."""

    def __init__(self, folder: Path, launches: Launches) -> None:
        self._path, self._launches = folder / FILE, launches
        self._written: Snapshot | None = None
        self._trials: dict[str, Trial] = {}
        self._last_attempt = 0
        self.rows: dict[Slot, Row] = {}

    def update(self, snapshot: Snapshot) -> None:
        if (added := self._for_the_end(snapshot)) is not None:
            append_csv(self._path, self._add_rows(added), line_end=_LINE_END)
        else:
            self.rows, self._trials = {}, {trial.id: trial for trial in snapshot.trials}
            write_csv(self._path, COLUMNS, self._add_rows(final_attempts(snapshot).values()), _LINE_END)
        self._written = snapshot

    def _for_the_end(self, snapshot: Snapshot) -> list[Attempt] | None:
        """The attempts that were scored since the last update. None if an earlier row may have changed."""
        if (added := snapshot.scored_since(self._written)) is None or not self._path.exists():
            return None
        is_last = (a.id > self._last_attempt and (a.policy, a.trial) not in self.rows for a in added)
        return added if all(is_last) else None

    def _add_rows(self, attempts: Iterable[Attempt]) -> list[list[object]]:
        """Returns their cells."""
        cells = []
        for attempt in attempts:
            launch, summary = self._launches.behind(attempt), EpisodeSummary.of(attempt.recording)
            if launch and summary:
                row = _row(attempt, self._trials[attempt.trial], launch, summary)
                self.rows[attempt.policy, attempt.trial], self._last_attempt = row, attempt.id
                cells.append([_cell(row[column]) for column in COLUMNS])
        return cells


def debug_folder(trial: str) -> str:
    return f"debug/task_{trial}"


def _row(attempt: Attempt, trial: Trial, launch: Launch, summary: EpisodeSummary) -> Row:
    assert attempt.recording
    task, verdict = CityTask.of(trial), attempt.verdict if attempt.scored else None
    ended = datetime.fromisoformat(attempt.started_at) + timedelta(seconds=attempt.recording.duration_s)
    tokens = [int(attempt.recording.metrics.get(f"{way}_tokens", 0)) for way in ("input", "output")]
    return {
        "timestamp": local_time(ended),
        **_labels(launch, verdict).model_dump(),
        "task_id": trial.id,
        "task_type": task.kind.type_name,
        **{tag: trial.tags.get(tag) for tag in ("difficulty", "map_id", "landmark")},
        "expected": trial.tags.get("answer"),
        **_episode_columns(summary),
        **_score_columns(task, summary, verdict),
        "total_prompt_tokens": tokens[0],
        "total_completion_tokens": tokens[1],
        "total_tokens": sum(tokens),
        "artifact_dir": debug_folder(trial.id) if launch.saves_debug else "",
    }


def local_time(moment: datetime) -> str:
    return moment.astimezone().replace(tzinfo=None).isoformat(timespec="seconds")


def _labels(launch: Launch, verdict: Verdict | None) -> Labels:
    """The row's labels. A row that was rescored names the judge that rescored it."""
    if verdict is None or verdict.author_kind != "model" or verdict.author == launch.judge:
        return launch.labels
    provider, _, model = verdict.author.partition(":")
    judge = {"validation_provider": provider, "validation_model": model, "validation_pretrained": ""}
    return launch.labels.model_copy(update=judge)


def _episode_columns(summary: EpisodeSummary) -> Row:
    return {
        "status": summary.status,
        "completed_by_answer": summary.status == ANSWER,
        "steps": summary.steps,
        "act_requests": summary.act_requests,
        "elapsed_seconds": _fixed(summary.elapsed_s, 2),
        "final_action": summary.final_action,
        "final_position_x": _fixed(summary.place.x_m if summary.place else None),
        "final_position_z": _fixed(summary.place.y_m if summary.place else None),
        "final_segment_path": summary.segment,
        "stop_reason_detail": summary.detail,
        "llm_request_count": summary.requests,
        "llm_error_count": summary.failed_requests,
        "parse_error_count": summary.parse_errors,
        "invalid_action_count": summary.invalid_actions,
        "request_error_count": summary.bad_lines,
        "total_llm_latency_seconds": _fixed(summary.latency_s),
        "avg_llm_latency_seconds": _fixed(summary.latency_s / (summary.requests or 1)),
        "last_finish_reason": summary.last_finish_reason,
        "last_response_model": summary.last_model,
        "last_error_type": summary.last_error_type,
        "last_error_message": summary.last_error_message,
    }


def _score_columns(task: CityTask, summary: EpisodeSummary, verdict: Verdict | None) -> Row:
    family, metrics = task.kind, verdict.metrics if verdict else void_metrics(task, summary)
    by_position = "distance_to_goal_m" in metrics and summary.place
    answer = summary.answer.text if summary.answer else ""
    row = {
        "scored_success": bool(verdict and verdict.success),
        "is_correct": bool(metrics.get("is_correct")),
        "validation_available": True,
        "evaluation_metric": family.metric if "is_correct" in metrics else "",
        "evaluation_score": _fixed(metrics.get("evaluation_score", 0)),
        "user_answer": f"{by_position.x_m:.2f} {by_position.y_m:.2f}" if by_position else answer,
        "distance_to_goal": _fixed(metrics.get("distance_to_goal_m")),
        "validation_threshold": _fixed(family.radius_m, 0) if by_position else None,
        "message": verdict.note if verdict else summary.detail,
    }
    if verdict and verdict.failure_mode in (UNJUDGED, VALIDATION_ERROR):
        row |= {"last_error_type": VALIDATION_ERROR, "last_error_message": verdict.note}
    return row


def _fixed(number: float | None, places: int = 4) -> Decimal | None:
    """A number with fixed decimals. As text, a negative one would be escaped with an apostrophe."""
    return None if number is None else Decimal(f"{number:.{places}f}")


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return value[:_LONGEST_CELL] if isinstance(value, str) else value
