"""Scores an episode summary: the official score, the corrected score, and flags for their differences."""

from dataclasses import dataclass
from decimal import Decimal

from proctor.agents.admission import judge_usage
from proctor.core.navigation import Pose2D
from proctor.eval_protocols.cityarena.episode_summary import ANSWER, EpisodeSummary, FinalAnswer
from proctor.eval_protocols.cityarena.judging import UNJUDGED, NameJudge, NameJudgement
from proctor.eval_protocols.cityarena.tasks import CityTask
from proctor.eval_protocols.cityarena.validators import distance_m, read_cell, read_count, relative_accuracy
from proctor.study.records import Verdict

VALIDATOR = "validator"
VALIDATION_ERROR, WRONG_ANSWER = "validation_error", "wrong_answer"


@dataclass(frozen=True)
class Score:
    """The result of checking one answer."""

    score: float
    correct: bool | None
    """None if the answer could not be checked."""
    message: str
    distance_m: float | None = None
    failure_mode: str = WRONG_ANSWER


def verdict_on(
    task: CityTask, summary: EpisodeSummary, judge: NameJudge, *, corrected_rules: bool
) -> Verdict:
    judgements = _judgements(task, summary, judge, corrected_rules=corrected_rules)
    if summary.answer:
        official = _score(task, summary.answer, judgements, lenient=corrected_rules)
    else:
        official = _unanswered(task, summary, lenient=corrected_rules)
    first_answer = summary.first_answer
    corrected = _score(task, first_answer, judgements, lenient=True) if first_answer else Score(0, False, "")
    metrics = _metrics(official) | judge_usage(
        [reply for judgement in judgements.values() for reply in judgement.replies]
    )
    # A repeat counts once, and an answer that the judge failed on is unknown, not wrong.
    if task.repeat_of is None and corrected.correct is not None:
        metrics |= {"corrected_score": corrected.score, "corrected_success": corrected.correct}
    flags = {*summary.flags, *(flag for judgement in judgements.values() for flag in judgement.flags)}
    if not corrected_rules:
        flags |= _answer_flags(task, summary)
    if task.repaired_goal:
        flags.add("goal_outside_world")
    if task.repeat_of is not None:
        flags.add("repeated_task")
    by_model = bool(judgements) and judge.is_model
    success = summary.status == ANSWER and bool(official.correct)
    return Verdict(
        success=success,
        author=judge.name if judgements else VALIDATOR,
        author_kind="model" if by_model else "simulator",
        failure_mode="" if success else official.failure_mode,
        flags=tuple(sorted(flags)),
        note=official.message,
        metrics=metrics | dict.fromkeys(sorted(flags), 1),  # So that results.csv has a column for each.
    )


def imported_verdict(
    summary: EpisodeSummary,
    *,
    score: float,
    is_correct: bool | None,
    distance_m: float | None = None,
    author: str = VALIDATOR,
    note: str = "",
) -> Verdict:
    """The verdict of a task that was scored elsewhere. It has no replies, and so no corrected score."""
    answered = summary.status == ANSWER
    unchecked = is_correct is None or summary.last_error_type == VALIDATION_ERROR
    mode = (VALIDATION_ERROR if unchecked else WRONG_ANSWER) if answered else summary.status.lower()
    success = answered and bool(is_correct)
    return Verdict(
        success=success,
        author=author,
        author_kind="simulator" if author == VALIDATOR else "model",
        failure_mode="" if success else mode,
        note=note,
        metrics=_metrics(Score(score if answered else 0, is_correct, note, distance_m)),
    )


def void_metrics(task: CityTask, summary: EpisodeSummary) -> dict[str, float]:
    """A void attempt's metrics for results.csv, which still checks the attempt's last position."""
    return _metrics(_unanswered(task, summary, lenient=False))


def _judgements(
    task: CityTask, summary: EpisodeSummary, judge: NameJudge, *, corrected_rules: bool
) -> dict[str, NameJudgement]:
    """One judgement for each distinct answer, so that the official and corrected scores share it."""
    if task.kind.metric != "fuzzy_match":
        return {}
    readable = summary.answer if summary.answer and (summary.answer.is_text or corrected_rules) else None
    texts = dict.fromkeys(answer.text for answer in (readable, summary.first_answer) if answer)
    return {text: judge.check(text, task.name) for text in texts}


def _score(
    task: CityTask, answer: FinalAnswer, judgements: dict[str, NameJudgement], *, lenient: bool
) -> Score:
    if not (answer.is_text or lenient):
        return Score(0, None, "The answer is not a JSON string.", failure_mode=VALIDATION_ERROR)
    if task.goal:
        return _score_position(task, answer.place, lenient=lenient)
    if task.cell:
        cell = read_cell(answer.text, lenient=lenient)
        said = "The answer is x:{} y:{}".format(*cell) if cell else "The answer is not a cell as in x:1 y:2"
        right = cell == tuple(map(Decimal, task.cell))
        return Score(float(right), right, f"{said}, and the start is {task.expected}.")
    if task.count is not None:
        count = read_count(answer.text, lenient=lenient)
        if count is None:
            return Score(0, False, f"The answer is not a number, and the count is {task.count}.")
        said = f"The answer is {count}, and the count is {task.count}."
        return Score(relative_accuracy(count, task.count), count == task.count, said)
    judgement = judgements[answer.text]
    mode = UNJUDGED if judgement.correct is None else WRONG_ANSWER
    return Score(float(bool(judgement.correct)), judgement.correct, judgement.message, failure_mode=mode)


def _score_position(task: CityTask, place: Pose2D | None, *, lenient: bool) -> Score:
    goal, radius_m = (lenient and task.repaired_goal) or task.goal, task.kind.radius_m
    if not (place and goal and radius_m):
        return Score(0, False, "The world gave no position.")
    away_m = distance_m(place, goal)
    said = f"The goal is {away_m:.2f} m away, and must be under {radius_m:g} m."
    return Score(float(away_m < radius_m), away_m < radius_m, said, away_m)


def _unanswered(task: CityTask, summary: EpisodeSummary, *, lenient: bool) -> Score:
    """The score when no answer counted. The last position is still checked, but earns nothing."""
    mode = summary.status.lower()
    if not (task.goal and summary.place):
        return Score(0, None, summary.detail, failure_mode=mode)
    there = _score_position(task, summary.place, lenient=lenient)
    return Score(0, there.correct, f"No answer counted. {there.message}", there.distance_m, mode)


def _answer_flags(task: CityTask, summary: EpisodeSummary) -> set[str]:
    answer = summary.answer
    if answer is None:
        return set()
    if not answer.is_text:
        return {"answer_not_text"}
    read = read_cell if task.cell else read_count if task.count is not None else None
    misread = read and read(answer.text, lenient=False) != read(answer.text, lenient=True)
    return {"answer_misread"} if misread else set()


def _metrics(score: Score) -> dict[str, float]:
    found = {
        "evaluation_score": score.score,
        "is_correct": score.correct,
        "distance_to_goal_m": score.distance_m,
    }
    return {name: float(value) for name, value in found.items() if value is not None}
