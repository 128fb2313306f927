"""Parses the rows of a results.csv, as a runner wrote it or as a spreadsheet saved it."""

import re
from dataclasses import dataclass
from pathlib import Path

from proctor.core.errors import ProctorError, unknown
from proctor.core.navigation import Pose2D
from proctor.core.utils.spreadsheets import Row, Sheet, read_sheets, spelling_key
from proctor.eval_protocols.cityarena import episode_summary as endings
from proctor.eval_protocols.cityarena.episode_summary import ANSWER, EpisodeSummary, FinalAnswer
from proctor.eval_protocols.cityarena.tasks import TaskFamily, difficulty_named, family_named
from proctor.eval_protocols.cityarena.upstream.flags import evident_flags
from proctor.eval_protocols.cityarena.upstream.results import COLUMNS
from proctor.eval_protocols.cityarena.verdicts import VALIDATOR, imported_verdict
from proctor.study.records import Recording, Trial, Verdict, Void

NEEDED = ("task_id", "task_type", "status", "scored_success")

_IDENTIFYING_COLUMNS = {"scored_success", "completed_by_answer", "act_requests"}
_SCORED = (ANSWER, endings.STEP_LIMIT, endings.STAGNATION, endings.AWAY_FROM_GOAL, endings.UNUSABLE_REPLIES)
_VOID = ("NO_ACTIVITY", "IDLE_TIMEOUT", endings.FAULT)
_STATUSES = {spelling_key(status): status for status in (*_SCORED, *_VOID)}
_TRUTHS = dict.fromkeys(("true", "1", "yes", "y"), True) | dict.fromkeys(("false", "0", "no", "n"), False)
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,' \u202f])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_NUMBER = re.compile(r"-?(?:\d{1,15}(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d{1,2})?", re.IGNORECASE)
_TOWN = re.compile(r"town-\d+-edition-")
_SETTINGS = ("model", "provider", "pretrained")


@dataclass(frozen=True)
class ImportedResult:
    """One row of results.csv, converted to a trial, a recording and an outcome."""

    where: str
    run_id: str
    model: dict[str, str]
    """What the row says of the model and its settings."""
    trial: Trial
    recording: Recording
    outcome: Verdict | Void


def results_sheets(path: Path) -> list[Sheet]:
    """The file's sheets that hold 360CityArena results. Empty for any other kind of file."""
    try:
        return [sheet for sheet in read_sheets(path, COLUMNS) if sheet.headers.keys() & _IDENTIFYING_COLUMNS]
    except ProctorError:
        return []


def read_result(sheet: Sheet, row: Row, condition: str) -> ImportedResult:
    if missing := [column for column in NEEDED if not row.get(column)]:
        raise ProctorError(f"It has no {missing[0]}. Fill it in, or delete the row.")
    family, summary = family_named(row.get("task_type")), _episode_summary(row)
    if _TOWN.match(summary.segment) and not condition.startswith("town"):
        raise ProctorError(
            "It is from the embedded town, and would pass for Akihabara. Report on the run's own folder."
        )
    tags = {tag: row.get(tag) for tag in ("landmark", "map_id")}
    id_ = str(_whole(row, "task_id"))
    trial = Trial(
        id=id_,
        task=family.id,
        condition=condition,
        # The two landmark families go to the same places, so their results are not independent.
        family=f"to-{row.get('expected')}" if family.radius_m and row.get("expected") else id_,
        tags={"difficulty": difficulty_named(row.get("difficulty")), **tags, "answer": row.get("expected")},
    )
    temperature, most = _number(row, "temperature"), _whole(row, "max_tokens")
    model = {name: row.get(name) for name in _SETTINGS} | {
        "max_tokens": str(most or ""),
        "temperature": "" if temperature is None else f"{temperature:g}",
    }
    outcome = (
        Void(cause="fault", reason=f"{summary.status}: {summary.detail.removeprefix(f'{summary.status}: ')}")
        if summary.status in _VOID
        else _verdict(row, family, summary)
    )
    return ImportedResult(
        sheet.where(row.line), row.get("run_id"), model, trial, _recording(row, summary), outcome
    )


def _episode_summary(row: Row) -> EpisodeSummary:
    if not (status := _STATUSES.get(spelling_key(row.get("status")))):
        raise unknown("status", row.get("status"), _STATUSES.values())
    x_m, z_m = _number(row, "final_position_x"), _number(row, "final_position_z")
    place = None if x_m is None or z_m is None else Pose2D(x_m=x_m, y_m=z_m)
    return EpisodeSummary(
        status=status,
        detail=row.get("stop_reason_detail"),
        steps=_whole(row, "steps"),
        act_requests=_whole(row, "act_requests"),
        elapsed_s=_number(row, "elapsed_seconds") or 0,
        final_action=row.get("final_action"),
        place=place,
        segment=row.get("final_segment_path"),
        answer=FinalAnswer(text=row.get("user_answer"), place=place) if status == ANSWER else None,
        requests=_whole(row, "llm_request_count"),
        failed_requests=_whole(row, "llm_error_count"),
        parse_errors=_whole(row, "parse_error_count"),
        invalid_actions=_whole(row, "invalid_action_count"),
        bad_lines=_whole(row, "request_error_count"),
        latency_s=_number(row, "total_llm_latency_seconds") or 0,
        last_finish_reason=row.get("last_finish_reason"),
        last_model=row.get("last_response_model"),
        last_error_type=row.get("last_error_type"),
        last_error_message=row.get("last_error_message"),
    )


def _recording(row: Row, summary: EpisodeSummary) -> Recording:
    metrics: dict[str, float] = {"timed_out": summary.status in _VOID[:2]}
    metrics |= {"steps": summary.steps} if row.get("steps") else {}
    if (replies := summary.requests - summary.failed_requests) > 0:
        metrics |= {
            "replies": replies,
            "unparseable": summary.parse_errors + summary.invalid_actions,
            "input_tokens": _whole(row, "total_prompt_tokens"),
            "output_tokens": _whole(row, "total_completion_tokens"),
        }
    return summary.kept_in(
        Recording(duration_s=summary.elapsed_s, frames=summary.act_requests, metrics=metrics, imported=True)
    )


def _verdict(row: Row, family: TaskFamily, summary: EpisodeSummary) -> Verdict:
    answered, success = summary.status == ANSWER, _truth(row, "scored_success")
    correct = _truth(row, "is_correct") if row.get("is_correct") else success
    if success != (answered and correct):
        raise ProctorError(
            f"scored_success is {row.get('scored_success')}, but status is {summary.status} and is_correct "
            f"{row.get('is_correct') or 'empty'}. A success is a correct ANSWER: make them agree."
        )
    score = _number(row, "evaluation_score")
    partial_credit = answered and not success and family.metric == "mean_relative_accuracy"
    if score is None and partial_credit and "evaluation_score" in row.cells:
        raise ProctorError("It has no evaluation_score, and a wrong count may have earned some. Fill it in.")
    score = float(success) if score is None else score
    if not (0 <= score <= 1 if partial_credit else score == success):
        raise ProctorError(
            f"evaluation_score is {row.get('evaluation_score')}, but scored_success is "
            f"{row.get('scored_success')}. Only a near count scores between 0 and 1: make them agree."
        )
    unchecked = "evaluation_metric" in row.cells and not row.get("evaluation_metric") and not correct
    judge = f"{row.get('validation_provider')}:{row.get('validation_model')}".strip(":")
    verdict = imported_verdict(
        summary,
        score=score,
        is_correct=None if unchecked else correct,
        distance_m=_number(row, "distance_to_goal"),
        author=judge if judge and answered and family.metric == "fuzzy_match" else VALIDATOR,
        note=row.get("message"),
    )
    return verdict.model_copy(update={"flags": evident_flags(row, family, summary)})


def _truth(row: Row, column: str) -> bool:
    if (truth := _TRUTHS.get(row.get(column).casefold())) is None:
        raise ProctorError(f"{column} is {row.get(column)!r}. Write true or false.")
    return truth


def _number(row: Row, column: str) -> float | None:
    """Parses a number. A single comma is a decimal comma, unless it could also separate thousands."""
    text = row.get(column)
    if (grouped := _GROUPED.fullmatch(text)) and not re.fullmatch(r"\d+\.\d+", text):
        if re.fullmatch(r"\d+,\d+", text) and not _uses_decimal_commas(row):
            raise ProctorError(
                f"{column} is {text}, which could be read two ways. Write it with a decimal point."
            )
        text = text if re.fullmatch(r"\d+,\d+", text) else text.replace(grouped[1], "")
    digits = text.removesuffix("%").strip()
    if text and not _NUMBER.fullmatch(digits):
        raise ProctorError(f"{column} is {text!r}. Write a number.")
    return float(digits.replace(",", ".")) / (100 if text.endswith("%") else 1) if text else None


def _uses_decimal_commas(row: Row) -> bool:
    numbers = (row.get(column) for column in COLUMNS if re.search("seconds|position|score$|distance", column))
    return any(re.fullmatch(r"\d+,\d+", text) and not _GROUPED.fullmatch(text) for text in numbers)


def _whole(row: Row, column: str) -> int:
    text = row.get(column) or "0"
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    if not (found := re.fullmatch(r"([0-9]{1,15})(?:[.,]0+)?", text)):
        raise ProctorError(f"{column} is {text!r}. Write a whole number.")
    return int(found[1])
