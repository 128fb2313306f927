"""The primary outcome against training step for the checkpoints of a run, and against date for studies."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from proctor.scoring.analysis import Analysis
from proctor.scoring.policy_results import StudySource
from proctor.scoring.report.document import Block, Point, Section, TrendAxis, TrendFigure
from proctor.scoring.report.ranking import RankedPolicy
from proctor.scoring.report.wording import listed_briefly, mean_evidence, primary_outcome
from proctor.study.origins import was_imported
from proctor.study.records import PolicyEntry

# Where LeRobot's trainer, and so `proctor train`, saves a checkpoint.
_CHECKPOINT = re.compile(r"(?:(?P<run>.*)/)?checkpoints/(?P<step>[0-9]{1,12}|last)(?:/pretrained_model)?/?")
_UPDATES = re.compile(r"([0-9][0-9,]{0,15}) of ")


def trends_section(analysis: Analysis, ranked: Sequence[RankedPolicy]) -> Section:
    blocks: list[Block] = []
    if analysis.spec.primary and ranked:
        outcome = primary_outcome(analysis, analysis.spec.primary)
        planned = sorted(ranked, key=lambda entry: analysis.policies.index(entry.policy))
        blocks = [*_by_step(planned, outcome), *_by_date(planned, outcome)]
    return Section("over-time", "Over time", "", blocks)


def _run_and_step(entry: PolicyEntry) -> tuple[str, int] | None:
    """A checkpoint's run and training step, from its path or, for imported results, from its name."""
    if not (found := _CHECKPOINT.fullmatch(str(entry.config.get("path") or entry.name))):
        return None
    if found["step"] != "last":
        return found["run"] or ".", int(found["step"])
    updates = _UPDATES.match(entry.provenance.get("Updates", ""))
    return (found["run"] or ".", int(updates[1].replace(",", ""))) if updates else None


def _by_step(ranked: Sequence[RankedPolicy], outcome: str) -> Iterator[Block]:
    runs: dict[tuple[str, StudySource], list[tuple[float, RankedPolicy]]] = defaultdict(list)
    for entry in ranked:
        if found := _run_and_step(entry.policy.entry):
            runs[found[0], entry.policy.source].append((found[1], entry))
    runs = {key: checkpoints for key, checkpoints in runs.items() if len({x for x, _ in checkpoints}) > 1}
    several = len({source for _, source in runs}) > 1
    lines = {f"{run} ({source.name})" if several else run: found for (run, source), found in runs.items()}
    if lines:
        caption = f"{outcome} against training step, with 95% intervals."
        yield _figure("training-steps", caption, lines, outcome, "Training step")


def _by_date(ranked: Sequence[RankedPolicy], outcome: str) -> Iterator[Block]:
    lines: dict[str, list[tuple[float, RankedPolicy]]] = defaultdict(list)
    undated = []
    for entry in ranked:
        policy = entry.policy
        if started := [o.attempt.started_at for o in policy.outcomes.values() if not was_imported(o.attempt)]:
            day = datetime.fromisoformat(min(started)).toordinal()
            lines[policy.entry.name].append((day, entry))
        else:
            undated.append(policy.name)
    dated = [(day, entry.policy.source) for points in lines.values() for day, entry in points]
    if len({day for day, _ in dated}) > 1 and len({source for _, source in dated}) > 1:
        caption = (
            f"{outcome} against the day (UTC) of each policy's first attempt, with 95% intervals. "
            "A line joins policies of the same name."
        )
        if undated:
            caption += f" Imported results have no date, and are left out: {listed_briefly(undated)}."
        yield _figure("study-dates", caption, lines, outcome, "Date")


def _figure(
    name: str, caption: str, lines: dict[str, list[tuple[float, RankedPolicy]]], outcome: str, axis: TrendAxis
) -> TrendFigure:
    points = [
        (
            x,
            Point(
                line, series, e.score.value, *e.score.bounds, mean_evidence(e.score, e.policy.name, outcome)
            ),
        )
        for series, (line, found) in enumerate(lines.items())
        for x, e in sorted(found, key=lambda point: point[0])
    ]
    metric = next(iter(lines.values()))[0][1].score.metric
    return TrendFigure(name, caption, metric, list(lines), points, axis)
