"""results.csv, summary.csv and comparisons.csv."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

from proctor.core.utils.files import write_csv
from proctor.scoring.analysis import Analysis, Contrast, Mean, Rate, mode_shares
from proctor.scoring.policy_results import PolicyResults
from proctor.scoring.primary import PlannedTest
from proctor.scoring.report.spend import spend_of
from proctor.study.measures import SUCCESS, Metric
from proctor.study.origins import judge_of
from proctor.study.report_spec import ALL_TASKS, ConsistencySection, MetricsSection, TasksSection

_RESULTS = "policy trial attempt task condition family repeat success failure_mode judge episode_index"
_SUMMARY = "policy task condition metric n k value low high"
_COMPARISONS = (
    "policy other_policy comparison task condition metric "
    "pairs families difference low high method p p_adjusted"
)
_LABELS = (
    "policy trial attempt rater role success failure_mode flags moment_s confidence suggested codebook note"
)

_MEAN_OF_TASKS = "task_mean"

type _Rows = Iterator[list[object]]


def write_spreadsheets(analysis: Analysis, tests: Sequence[PlannedTest], folder: Path) -> None:
    _write_results(analysis, folder / "results.csv")
    summary = [*_success_rows(analysis, "success"), *_consistency_rows(analysis), *_failure_rows(analysis)]
    comparisons = list(_comparison_rows(analysis, SUCCESS, SUCCESS.id, tests))
    for metric in analysis.spec.metrics:
        if metric.id != SUCCESS.id:
            summary += _metric_rows(analysis, metric)
            comparisons += _comparison_rows(analysis, metric, metric.id, tests)
    summary += [*_section_rows(analysis), *_spend_rows(analysis)]
    comparisons += _change_rows(analysis)
    if pessimistic := analysis.lost_as_failed:
        summary += _success_rows(pessimistic, "success_lost_as_failed")
        comparisons += _comparison_rows(pessimistic, SUCCESS, "success_lost_as_failed", ())
    write_csv(folder / "summary.csv", _SUMMARY.split(), summary)
    write_csv(folder / "comparisons.csv", _COMPARISONS.split(), comparisons)
    if labels := list(_label_rows(analysis)):
        write_csv(folder / "ratings.csv", _LABELS.split(), labels)


def _write_results(analysis: Analysis, path: Path) -> None:
    scored = [
        (o, v) for entrant in analysis.entrants for o in entrant.outcomes.values() if (v := o.attempt.verdict)
    ]
    any_unsure = any(verdict.unsure for _, verdict in scored)
    measured = [
        (o.attempt.recording.metrics if o.attempt.recording else {})
        | verdict.metrics
        | {metric.id: o.value(metric) for metric in analysis.spec.metrics if metric.of}
        | ({"unsure": int(verdict.unsure)} if any_unsure else {})
        for o, verdict in scored
    ]
    metrics = list(dict.fromkeys(name for values in measured for name in values))
    rows = (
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
            *(values.get(name) for name in metrics),
        ]
        for (o, verdict), values in zip(scored, measured, strict=True)
    )
    fixed = _RESULTS.split()
    write_csv(path, [*fixed, *(f"metric_{name}" if name in fixed else name for name in metrics)], rows)


def _label_rows(analysis: Analysis) -> _Rows:
    """Only of the rollouts that someone has rated on the labelling page."""
    for outcome in (outcome for entrant in analysis.entrants for outcome in entrant.attempts):
        panel = outcome.source.panels.get(outcome.attempt.id)
        if panel is None or all(label.role == "imported" for label in panel.ratings.values()):
            continue
        for label in filter(None, [*panel.ratings.values(), panel.settlement]):
            yield [
                *(outcome.policy, outcome.trial.id, outcome.attempt.id, label.author, label.role),
                *(int(not label.failure_mode), label.failure_mode, ";".join(label.flags), label.moment_s),
                *(label.confidence, int(label.suggested), label.codebook, label.note),
            ]


def _scopes(analysis: Analysis, condition: str) -> list[str]:
    groups = [group.id for group in analysis.spec.task_groups if condition in group.conditions]
    return list(dict.fromkeys([ALL_TASKS, *groups, *analysis.tasks_with(condition)]))


def _rate_row(
    entrant: PolicyResults, task: str, condition: str, metric: str, rate: Rate | Mean
) -> list[object]:
    return [entrant.name, task, condition, metric, rate.n, rate.k, rate.value, *_finite(*rate.bounds)]


def _finite(*bounds: float) -> list[float | None]:
    return [bound if math.isfinite(bound) else None for bound in bounds]


def _metric_rows(analysis: Analysis, metric: Metric) -> _Rows:
    for entrant, condition in product(analysis.entrants, analysis.conditions):
        for task in _scopes(analysis, condition):
            if mean := analysis.mean(entrant, metric, condition, task):
                yield _rate_row(entrant, task, condition, metric.id, mean)


def _section_rows(analysis: Analysis) -> _Rows:
    """The means over tasks and by tag that the sections show, each once."""
    means: dict[tuple[PolicyResults, str, str, str], Mean | None] = {}
    for entrant, section in product(analysis.entrants, analysis.spec.sections):
        if isinstance(section, TasksSection):
            mean = analysis.mean_of_tasks(entrant, analysis.spec.metric(section.metric), section.condition)
            means[entrant, _MEAN_OF_TASKS, section.condition, section.metric] = mean
        elif isinstance(section, MetricsSection) and (tag := section.by_tag):
            for condition, name in product(section.conditions, section.metrics):
                found = analysis.means_by_tag(entrant, analysis.spec.metric(name), condition, tag)
                means |= {(entrant, f"{tag}={value}", condition, name): m for value, m in found.items()}
    return (_rate_row(*key, mean) for key, mean in means.items() if mean)


def _spend_rows(analysis: Analysis) -> _Rows:
    for entrant in analysis.entrants:
        spend = spend_of(entrant.attempts)
        for name, total in spend.totals.items():
            yield [
                entrant.name,
                ALL_TASKS,
                None,
                f"total:{name}",
                len(spend.attempts),
                None,
                total,
                None,
                None,
            ]


def _success_rows(analysis: Analysis, metric: str) -> _Rows:
    for entrant in analysis.entrants:
        for condition in analysis.conditions:
            for task in _scopes(analysis, condition):
                if rate := analysis.rate(entrant, condition, task):
                    yield _rate_row(entrant, task, condition, metric, rate)


def _consistency_rows(analysis: Analysis) -> _Rows:
    for section in analysis.spec.sections:
        if isinstance(section, ConsistencySection):
            for entrant in analysis.entrants:
                for task in dict.fromkeys([ALL_TASKS, *analysis.tasks]):
                    if rate := analysis.consistency(entrant, section.tag, task):
                        yield _rate_row(entrant, task, section.id, "consistency", rate)


def _failure_rows(analysis: Analysis) -> _Rows:
    for entrant in analysis.entrants:
        for condition in analysis.conditions:
            for task in _scopes(analysis, condition):
                for mode, share in mode_shares(analysis.outcomes(entrant, condition, task)).items():
                    if mode:
                        yield _rate_row(entrant, task, condition, f"failure_mode:{mode}", share)


def _comparison_rows(analysis: Analysis, metric: Metric, name: str, tests: Sequence[PlannedTest]) -> _Rows:
    adjusted = {(t.entrant, t.against): t.p_adjusted for t in tests if t.contrast.metric.id == metric.id}
    primary = analysis.spec.primary.condition if analysis.spec.primary else None
    for comparison in analysis.spec.comparisons:
        for entrant in analysis.entrants:
            for task in dict.fromkeys([ALL_TASKS, *analysis.tasks]):
                if contrast := analysis.within(entrant, comparison, task, metric):
                    p = adjusted.get((entrant, comparison)) if task == ALL_TASKS else None
                    yield [entrant.name, None, comparison.id, task, None, name, *_numbers(contrast), p]
    for condition in analysis.conditions:
        scopes = _scopes(analysis, condition)
        for first, second in analysis.rivals:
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
                        *_numbers(contrast),
                        p,
                    ]


def _change_rows(analysis: Analysis) -> _Rows:
    for change, entrant, condition in product(analysis.spec.changes, analysis.entrants, analysis.conditions):
        for task in _scopes(analysis, condition):
            if contrast := analysis.change(entrant, change, condition, task):
                yield [
                    entrant.name,
                    None,
                    change.id,
                    task,
                    condition,
                    change.first,
                    *_numbers(contrast),
                    None,
                ]


def _numbers(contrast: Contrast) -> list[object]:
    found = contrast.difference
    return [found.pairs, found.families, found.value, *_finite(found.low, found.high), found.method, found.p]
