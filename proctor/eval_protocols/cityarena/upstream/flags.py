"""Flags the benchmark's known faults that can be detected from a row of results.csv alone."""

import re

from proctor.core.utils.spreadsheets import Row
from proctor.eval_protocols.cityarena.catalogue import WORLD_SIDE_M
from proctor.eval_protocols.cityarena.episode_summary import ANSWER, AWAY_FROM_GOAL, EpisodeSummary
from proctor.eval_protocols.cityarena.judging import UNJUDGED
from proctor.eval_protocols.cityarena.tasks import TaskFamily
from proctor.eval_protocols.cityarena.validators import read_cell, read_count
from proctor.eval_protocols.cityarena.verdicts import VALIDATION_ERROR
from proctor.study.report_spec import ReportSpec

_EVIDENT = (
    *("goal_outside_world", "answer_misread", "answer_overridden", "stopped_on_detour"),
    *("answer_not_text", "judge_blind_upstream", UNJUDGED),
)
_CAVEAT = "Imported rows hold no replies, so they have no corrected score, and only some faults are flagged."


def evident_flags(row: Row, family: TaskFamily, summary: EpisodeSummary) -> tuple[str, ...]:
    goal_m = map(float, re.findall(r"\d+\.?\d*", row.get("expected")) if family.radius_m else ())
    read = {"exact_match": read_cell, "mean_relative_accuracy": read_count}.get(family.metric)
    answer, walked_away = summary.answer, summary.status == AWAY_FROM_GOAL
    judged = answer and family.metric == "fuzzy_match"
    unchecked = answer and summary.last_error_type == VALIDATION_ERROR
    found = (
        max(goal_m, default=0) > WORLD_SIDE_M,
        read and answer and read(answer.text, lenient=False) != read(answer.text, lenient=True),
        walked_away and summary.final_action == ANSWER,
        walked_away and summary.final_action != ANSWER,
        unchecked and not judged,
        judged and row.get("validation_provider").lower() in ("anthropic", "claude"),
        unchecked and judged,
    )
    return tuple(flag for flag, carried in zip(_EVIDENT, found, strict=True) if carried)


def for_imported_rows(report: ReportSpec) -> ReportSpec:
    """Drops the flags that a row cannot show, so the report does not claim that no attempt had them."""
    spec = report.model_dump()
    for section in spec["sections"]:
        if section["kind"] == "flags":
            section["flags"] = [flag for flag in section["flags"] if flag["id"] in (*_EVIDENT, "timed_out")]
    return ReportSpec.model_validate(spec | {"maps": (), "caveats": (*report.caveats, _CAVEAT)})
