"""results.csv, summary.csv and comparisons.csv, and a main table as CSV."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import product
from pathlib import Path

from proctor.core.utils.files import write_csv
from proctor.scoring.analysis import Analysis, Contrast, Mean, Rate, mode_shares
from proctor.scoring.policy_results import DURATION, PolicyResults, StudySource, TrialResult
from proctor.scoring.primary import PlannedTest
from proctor.scoring.report.document import ReportTable, TableCell
from proctor.scoring.report.main_table import column_mean, table_columns, tag_values
from proctor.scoring.report.metrics import factor_means, factor_tags
from proctor.scoring.report.spend import spend_of
from proctor.scoring.report.wording import BLANK, MINUS
from proctor.study.measures import SUCCESS, Metric
from proctor.study.origins import judge_of
from proctor.study.report_spec import (
    ALL_TASKS,
    MEAN_OF_TASKS,
    ConsistencySection,
    FactorsSection,
    MainTableSection,
    MetricsSection,
    ReportSpec,
    TasksSection,
)
from proctor.study.stages import PROGRESS

_RESULTS = (
    "policy trial attempt task condition family repeat success failure_mode judge episode_index "
    "progress duration_s note"
)
_SUMMARY = "policy task condition metric n k value low high"
_COMPARISONS = (
    "policy other_policy comparison task condition metric "
    "pairs families difference low high method p p_adjusted"
)
_LABELS = (
    "policy trial attempt rater role success failure_mode flags moment_s confidence suggested codebook note "
    "stages_completed"
)

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]{1,6})?")

type _Rows = Iterator[list[object]]


@dataclass(frozen=True)
class ReportSheet:
    """The contents of one of the report's CSV files."""

    fixed_columns: list[str]
    rows: list[list[object]]
    metric_columns: Sequence[str] = ()
    tag_columns: Sequence[str] = ()

    @property
    def header(self) -> list[str]:
        return [*self.fixed_columns, *self.metric_columns, *self.tag_columns]


def write_spreadsheets(analysis: Analysis, tests: Sequence[PlannedTest], folder: Path) -> None:
    sheets = {
        "results.csv": results_sheet(analysis),
        "summary.csv": summary_sheet(analysis),
        "comparisons.csv": comparisons_sheet(analysis, tests),
    }
    if labels := list(_label_rows(analysis)):
        sheets["ratings.csv"] = ReportSheet(_LABELS.split(), labels)
    for name, sheet in sheets.items():
        write_csv(folder / name, sheet.header, sheet.rows)


def write_table(table: ReportTable, path: Path) -> None:
    """A table of bare figures, as the page shows it. Rows' headings become a first column of policies."""

    def figure(cell: TableCell) -> Decimal | None:
        return None if cell == BLANK else Decimal(cell.text.replace(MINUS, "-").replace(",", ""))

    has_headings = any(row.heading for row in table.rows)
    has_notes = any(row.cells[0].details for row in table.rows)
    # Without the arrow that says which way is better.
    header = [
        *["Policy"] * has_headings,
        *(title.partition("\N{NO-BREAK SPACE}")[0] for title in table.header),
        *["Note"] * has_notes,
    ]
    rows = (
        [
            *[row.heading] * has_headings,
            row.cells[0].text,
            *map(figure, row.cells[1:]),
            *["; ".join(row.cells[0].details)] * has_notes,
        ]
        for row in table.rows
    )
    write_csv(path, header, rows)


def summary_sheet(analysis: Analysis) -> ReportSheet:
    rows = [*_success_rows(analysis, "success"), *_consistency_rows(analysis), *_failure_rows(analysis)]
    for metric in analysis.spec.metrics:
        if metric.id != SUCCESS.id:
            rows += _metric_rows(analysis, metric)
    rows += [*_section_rows(analysis), *_spend_rows(analysis)]
    if pessimistic := analysis.lost_as_failed:
        rows += _success_rows(pessimistic, "success_lost_as_failed")
    return _sheet(analysis, _SUMMARY, rows)


def comparisons_sheet(analysis: Analysis, tests: Sequence[PlannedTest]) -> ReportSheet:
    rows = list(_comparison_rows(analysis, SUCCESS, SUCCESS.id, tests))
    for metric in analysis.spec.metrics:
        if metric.id != SUCCESS.id:
            rows += _comparison_rows(analysis, metric, metric.id, tests)
    rows += _change_rows(analysis)
    if pessimistic := analysis.lost_as_failed:
        rows += _comparison_rows(pessimistic, SUCCESS, "success_lost_as_failed", ())
    return _sheet(analysis, _COMPARISONS, rows)


def _sheet(analysis: Analysis, columns: str, rows: list[list[object]]) -> ReportSheet:
    """Each row ends with `ignores_stopping`, a column that only a report with a stop rule has."""
    if analysis.stopping:
        return ReportSheet([*columns.split(), "ignores_stopping"], rows)
    return ReportSheet(columns.split(), [row[:-1] for row in rows])


def results_sheet(analysis: Analysis) -> ReportSheet:
    scored = [
        (o, v) for policy in analysis.policies for o in policy.outcomes.values() if (v := o.attempt.verdict)
    ]
    any_unsure = any(verdict.unsure for _, verdict in scored)
    measured = [
        (o.attempt.recording.metrics if o.attempt.recording else {})
        | verdict.metrics
        | {metric.id: o.value(metric) for metric in analysis.spec.metrics if _has_a_column(metric)}
        | ({"unsure": int(verdict.unsure)} if any_unsure else {})
        for o, verdict in scored
    ]
    names = dict.fromkeys(name for values in measured for name in values)
    metrics = [name for name in names if name not in (PROGRESS, DURATION)]
    notes, tags = _notes(analysis), _tags(analysis, [o for o, _ in scored])
    rows: _Rows = (
        [
            *(
                o.policy,
                o.trial.id,
                o.attempt.id,
                o.trial.task,
                o.trial.condition,
                o.trial.family,
                o.trial.repeat,
            ),
            *(int(verdict.success), o.attempt.failure_mode, judge_of(verdict)),
            o.attempt.recording.episode_index if o.attempt.recording else None,
            _progress(o, analysis.spec),
            values.get(DURATION, o.duration_s),
            verdict.note or notes.get((o.source, o.attempt.id), ""),
            *(values.get(name) for name in metrics),
            *(read(o.trial.tags[tag]) if o.trial.tags.get(tag) else None for tag, read in tags.items()),
        ]
        for (o, verdict), values in zip(scored, measured, strict=True)
    )
    fixed = _RESULTS.split()
    titles = [f"metric_{name}" if name in fixed else name for name in metrics]
    return ReportSheet(fixed, list(rows), titles, [f"tag_{t}" if t in (*fixed, *titles) else t for t in tags])


def _tags(analysis: Analysis, outcomes: Sequence[TrialResult]) -> dict[str, Callable[[str], object]]:
    """The tags of a study that reports factors, each with the type of its values.

    As text, a negative number would be taken for a formula and get an apostrophe.
    """
    if not any(isinstance(section, FactorsSection) for section in analysis.spec.sections):
        return {}
    tags: dict[str, Callable[[str], object]] = {}
    for tag, text in (entry for outcome in outcomes for entry in outcome.trial.tags.items() if entry[1]):
        tags[tag] = tags.get(tag, Decimal) if _NUMBER.fullmatch(text) else str
    return tags


def _progress(outcome: TrialResult, spec: ReportSpec) -> float | None:
    """A study without stages may hold a progress of its own, from its protocol, a judge or an import."""
    stored = outcome.stored(PROGRESS)
    if any(metric.id == PROGRESS and not metric.computed for metric in spec.metrics):
        return outcome.value(spec.metric(PROGRESS))
    is_stale = outcome.attempt.id in outcome.source.snapshot.overturned
    return outcome.progress if spec.stages or stored is None or is_stale else stored


def _has_a_column(metric: Metric) -> bool:
    """Whether results.csv needs a column for it, beyond those of the stored metrics."""
    return bool(metric.of) or metric.computed == "time_to_success"


def _notes(analysis: Analysis) -> dict[tuple[StudySource, int], str]:
    """Each attempt's latest note, which outlasts the verdict that it came with."""
    return {
        (source, entry.attempt): entry.judgement.note
        for source in analysis.sources
        for entry in source.snapshot.verdict_log
        if entry.judgement.note
    }


def _label_rows(analysis: Analysis) -> _Rows:
    """Only of the rollouts that someone has rated on the labelling page."""
    for outcome in (outcome for policy in analysis.policies for outcome in policy.attempts):
        consensus = outcome.source.consensus.get(outcome.attempt.id)
        if consensus is None or all(label.role == "imported" for label in consensus.ratings.values()):
            continue
        for label in filter(None, [*consensus.ratings.values(), consensus.settlement]):
            yield [
                *(outcome.policy, outcome.trial.id, outcome.attempt.id, label.author, label.role),
                *(int(not label.failure_mode), label.failure_mode, ";".join(label.flags), label.moment_s),
                *(label.confidence, int(label.suggested), label.codebook, label.note, label.stages_completed),
            ]


def _scopes(analysis: Analysis, condition: str) -> list[str]:
    groups = [group.id for group in analysis.spec.task_groups if condition in group.conditions]
    return list(dict.fromkeys([ALL_TASKS, *groups, *analysis.tasks_with(condition)]))


def _rate_row(
    policy: PolicyResults, task: str, condition: str, metric: str, rate: Rate | Mean
) -> list[object]:
    numbers = (rate.n, rate.k, rate.value, *_finite(*rate.bounds))
    ignores_stopping = policy.source.snapshot.manifest.stopping is not None and not rate.sequential
    return [policy.name, task, condition, metric, *numbers, int(ignores_stopping)]


def _finite(*bounds: float) -> list[float | None]:
    return [bound if math.isfinite(bound) else None for bound in bounds]


def _metric_rows(analysis: Analysis, metric: Metric) -> _Rows:
    for policy, condition in product(analysis.policies, analysis.conditions):
        for task in _scopes(analysis, condition):
            if mean := analysis.mean(policy, metric, condition, task):
                yield _rate_row(policy, task, condition, metric.id, mean)


def _section_rows(analysis: Analysis) -> _Rows:
    """The means over tasks and by tag that the sections show, each once."""
    means: dict[tuple[PolicyResults, str, str, str], Mean | None] = {}
    for policy, section in product(analysis.policies, analysis.spec.sections):
        if isinstance(section, TasksSection):
            mean = analysis.mean_of_tasks(policy, analysis.spec.metric(section.metric), section.condition)
            means[policy, MEAN_OF_TASKS, section.condition, section.metric] = mean
        elif isinstance(section, MainTableSection):
            for value, column in product(
                ("", *tag_values(analysis, section)), table_columns(analysis, section)
            ):
                if value or column.task == MEAN_OF_TASKS:
                    parts = (
                        column.task if column.task != ALL_TASKS else "",
                        value and f"{section.by_tag}={value}",
                    )
                    scope, mean = (
                        ";".join(filter(None, parts)),
                        column_mean(analysis, policy, section, column, value),
                    )
                    means[policy, scope, section.condition, column.metric] = mean
        elif isinstance(section, MetricsSection) and (tag := section.by_tag):
            for condition, name in product(section.conditions, section.metrics):
                found = analysis.means_by_tag(policy, analysis.spec.metric(name), condition, tag)
                means |= {(policy, f"{tag}={value}", condition, name): m for value, m in found.items()}
        elif isinstance(section, FactorsSection) and (primary := analysis.spec.primary):
            for tag in (tag for tag, shown in factor_tags(analysis, section).items() if shown):
                for value, mean in factor_means(analysis, policy, tag).items():
                    means[policy, f"{tag}={value}", primary.condition, primary.metric] = mean
    return (_rate_row(*key, mean) for key, mean in means.items() if mean)


def _spend_rows(analysis: Analysis) -> _Rows:
    for policy in analysis.policies:
        spend = spend_of(policy.attempts)
        for name, total in spend.totals.items():
            yield [
                policy.name,
                ALL_TASKS,
                None,
                f"total:{name}",
                len(spend.attempts),
                None,
                total,
                None,
                None,
                0,
            ]


def _success_rows(analysis: Analysis, metric: str) -> _Rows:
    for policy in analysis.policies:
        for condition in analysis.conditions:
            for task in _scopes(analysis, condition):
                if rate := analysis.rate(policy, condition, task):
                    yield _rate_row(policy, task, condition, metric, rate)


def _consistency_rows(analysis: Analysis) -> _Rows:
    for section in analysis.spec.sections:
        if isinstance(section, ConsistencySection):
            for policy in analysis.policies:
                for task in dict.fromkeys([ALL_TASKS, *analysis.tasks]):
                    if rate := analysis.consistency(policy, section.tag, task):
                        yield _rate_row(policy, task, section.id, "consistency", rate)


def _failure_rows(analysis: Analysis) -> _Rows:
    for policy in analysis.policies:
        for condition in analysis.conditions:
            for task in _scopes(analysis, condition):
                for mode, share in mode_shares(analysis.outcomes(policy, condition, task)).items():
                    if mode:
                        yield _rate_row(policy, task, condition, f"failure_mode:{mode}", share)


def _comparison_rows(analysis: Analysis, metric: Metric, name: str, tests: Sequence[PlannedTest]) -> _Rows:
    adjusted = {(t.policy, t.against): t.p_adjusted for t in tests if t.contrast.metric.id == metric.id}
    primary = analysis.spec.primary.condition if analysis.spec.primary else None
    for comparison in analysis.spec.comparisons:
        for policy in analysis.policies:
            for task in dict.fromkeys([ALL_TASKS, *analysis.tasks]):
                if contrast := analysis.within(policy, comparison, task, metric):
                    p = adjusted.get((policy, comparison)) if task == ALL_TASKS else None
                    yield [policy.name, None, comparison.id, task, None, name, *_numbers(contrast, p)]
    for condition in analysis.conditions:
        scopes = _scopes(analysis, condition)
        for first, second in analysis.policy_pairs:
            for task in scopes:
                if contrast := analysis.between(first, second, condition, task, metric):
                    p = adjusted.get((first, second)) if (task, condition) == (ALL_TASKS, primary) else None
                    yield [
                        first.name,
                        second.name,
                        "policy_vs_policy",
                        task,
                        condition,
                        name,
                        *_numbers(contrast, p),
                    ]


def _change_rows(analysis: Analysis) -> _Rows:
    for change, policy, condition in product(analysis.spec.changes, analysis.policies, analysis.conditions):
        for task in _scopes(analysis, condition):
            if contrast := analysis.change(policy, change, condition, task):
                yield [
                    policy.name,
                    None,
                    change.id,
                    task,
                    condition,
                    change.first,
                    *_numbers(contrast, None),
                ]


def _numbers(contrast: Contrast, p_adjusted: float | None) -> list[object]:
    found, outcomes = contrast.difference, (*contrast.pairs[0], *contrast.pairs[-1])
    low, high, p = _finite(found.low, found.high, found.p)
    could_stop = any(outcome.source.snapshot.manifest.stopping for outcome in outcomes)
    ignores_stopping = int(could_stop and found.method != "betting")
    return [
        found.pairs,
        found.families,
        found.value,
        low,
        high,
        found.method,
        p,
        p_adjusted,
        ignores_stopping,
    ]
