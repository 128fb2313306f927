"""Sections of means: metric by metric, stage by stage, task by task, and by other factors."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched, product
from statistics import fmean

from proctor.scoring.analysis import Analysis, Mean
from proctor.scoring.policy_results import PolicyResults
from proctor.scoring.report.document import (
    Block,
    IntervalFigure,
    Point,
    RadarFigure,
    ReportTable,
    TableCell,
    TableRow,
    TrendFigure,
)
from proctor.scoring.report.ranking import MOST_POLICIES_SIDE_BY_SIDE
from proctor.scoring.report.wording import (
    BLANK,
    NO_INTERVAL_NOTE,
    column_title,
    format_value,
    listed_briefly,
    mean_cell,
    mean_evidence,
    with_task_count,
)
from proctor.study.measures import Metric
from proctor.study.report_spec import FactorsSection, MetricsSection, TasksSection

type _Means = Mapping[tuple[str, str], Mapping[Metric, Mean | None]]
"""Each metric's mean, by a row's heading and label."""

_NOTE = "Each figure is followed by the trials that it counts, and its 95% interval."
_MOST_COLUMNS, _MOST_UNFOLDED_ROWS, _FEWEST_SPOKES = 6, 30, 3
_HIGHLIGHTED_LINES, _MOST_FACTOR_VALUES = 5, 30
_STAGE_SHARE = Metric(id="share", title="Attempts that completed the stage", kind="rate", better="neither")


def metrics_blocks(analysis: Analysis, section: MetricsSection) -> list[Block]:
    conditions = {
        name: analysis.conditions[name] for name in section.conditions if name in analysis.conditions
    }
    wanted = [analysis.spec.metric(name) for name in section.metrics]
    totals = {
        (title, policy.name): {metric: analysis.mean(policy, metric, name) for metric in wanted}
        for name, title in conditions.items()
        for policy in analysis.policies
    }
    if not (metrics := [metric for metric in wanted if any(row[metric] for row in totals.values())]):
        return []
    blocks: list[Block] = [*_tables(section.id, section.title, metrics, totals, len(analysis.tasks))]
    if section.by_tag or section.by_task:
        return [*blocks, *_breakdowns(analysis, section, conditions, metrics)]
    if all(metric.computed == "stage" for metric in metrics):
        return [*_stages_figure(analysis, section, metrics), *blocks]
    policies = [policy.name for policy in analysis.policies]
    panels = [
        (
            column_title(metric),
            [
                _point(mean, title, policies.index(policy_name), policy_name, title)
                for (title, policy_name), row in totals.items()
                if (mean := row[metric])
            ],
        )
        for metric in metrics
    ]
    caption, rows = f"{section.title}, with 95% intervals.", dict.fromkeys(conditions.values(), False)
    return [IntervalFigure(section.id, caption, panels, rows, policies, metrics=metrics), *blocks]


def factor_tags(analysis: Analysis, section: FactorsSection) -> dict[str, bool]:
    """The section's tags that vary, each with whether its values are few enough to show."""
    values = defaultdict(set)
    for trial in (trial for source in analysis.sources for trial in source.snapshot.trials):
        for tag, value in trial.tags.items():
            values[tag].add(value)
    counts = {tag: len(values[tag] - {""}) for tag in section.tags or list(values)}
    return {tag: count <= _MOST_FACTOR_VALUES for tag, count in counts.items() if count > 1}


def factor_means(analysis: Analysis, policy: PolicyResults, tag: str) -> dict[str, Mean]:
    """The primary outcome for each value of the tag. Without a primary outcome there is none."""
    if (primary := analysis.spec.primary) is None:
        return {}
    return analysis.means_by_tag(policy, analysis.spec.metric(primary.metric), primary.condition, tag)


def factors_blocks(analysis: Analysis, section: FactorsSection) -> list[Block]:
    blocks: list[Block] = []
    tags, header = factor_tags(analysis, section), [policy.name for policy in analysis.policies]
    for number, tag in enumerate(filter(tags.get, tags), start=1):
        found = {policy.name: factor_means(analysis, policy, tag) for policy in analysis.policies}
        if not (means := {value: mean for each in found.values() for value, mean in each.items()}):
            continue
        rows = [
            TableRow(
                [TableCell(value), *(mean_cell(m.get(value), name, tag, value) for name, m in found.items())]
            )
            for value in sorted(means, key=_natural_order)
        ]
        caption = f"{next(iter(means.values())).metric.title} by {tag}"
        note = f"{_NOTE} Shown, and not tested: other things may have changed together with {tag}."
        blocks.append(ReportTable(f"{section.id}_{number}", caption, [tag, *header], rows, note))
    if omitted := [tag for tag, shown in tags.items() if not shown]:
        blocks.append(
            f"Only in results.csv, for having over {_MOST_FACTOR_VALUES} values: {listed_briefly(omitted)}."
        )
    return blocks


def tasks_blocks(analysis: Analysis, section: TasksSection) -> list[Block]:
    metric = analysis.spec.metric(section.metric)
    tasks = {task: analysis.tasks[task] for task in analysis.tasks_with(section.condition)}
    rows, points, shown = [], [], []
    for series, policy in enumerate(analysis.policies):
        means = {title: analysis.mean(policy, metric, section.condition, t) for t, title in tasks.items()}
        points += [_point(mean, title, series, policy.name, title) for title, mean in means.items() if mean]
        columns = [*means.items(), ("Mean", analysis.mean_of_tasks(policy, metric, section.condition))]
        rows.append(
            TableRow([TableCell(policy.name), *(mean_cell(m, policy.name, title) for title, m in columns)])
        )
        shown += [mean for _, mean in columns]
    if not points:
        return []
    chance = [section.chance[task] for task in tasks] if section.chance.keys() >= tasks.keys() else []
    if section.chance:
        levels = [*map(section.chance.get, tasks), fmean(chance) if chance else None]
        cells = [BLANK if level is None else TableCell(format_value(level, metric)) for level in levels]
        rows.insert(0, TableRow([TableCell("Chance"), *cells]))
    note = f"{_note([metric], shown)} The mean weighs every task the same, and waits until each has a result."
    table = ReportTable(section.id, f"{metric.title} by task", ["", *tasks.values(), "Mean"], rows, note)
    policies, spokes = [policy.name for policy in analysis.policies], list(tasks.values())
    caption = f"{metric.title} by task, with 95% intervals."
    labels = dict.fromkeys(spokes, False)
    blocks: list[Block] = [
        table,
        IntervalFigure(
            f"{section.id}_intervals", caption, [("", points)], labels, policies, metrics=[metric]
        ),
    ]
    if len(tasks) >= _FEWEST_SPOKES and metric.kind != "unbounded":
        caption = f"{metric.title} by task."
        blocks.insert(0, RadarFigure(section.id, caption, metric, spokes, points, policies, chance))
    return blocks


def _natural_order(text: str) -> tuple[float, str]:
    """Numbers by their value, then words."""
    return (float(text), "") if re.fullmatch(r"-?[0-9]*\.?[0-9]+", text) else (math.inf, text.casefold())


def _stages_figure(
    analysis: Analysis, section: MetricsSection, stages: Sequence[Metric]
) -> Iterator[TrendFigure]:
    """A line for each policy over the stages, in the first of the section's conditions that has results."""
    for condition in filter(analysis.conditions.__contains__, section.conditions):
        title = analysis.conditions[condition]
        points = [
            (float(number), _point(mean, stage.title, series, policy.name, title))
            for series, policy in enumerate(analysis.policies)
            for number, stage in enumerate(stages, start=1)
            if (mean := analysis.mean(policy, stage, condition))
        ]
        if not points:
            continue
        caption = f"{section.title}{f' ({title})' if title else ''}, with 95% intervals."
        totals: dict[int, float] = defaultdict(float)
        for _, point in points:
            totals[point.series] += point.value
        order, highlighted = sorted(totals, key=lambda series: -totals[series]), []
        if len(analysis.policies) > MOST_POLICIES_SIDE_BY_SIDE:
            places = (
                round(n * (len(order) - 1) / (_HIGHLIGHTED_LINES - 1)) for n in range(_HIGHLIGHTED_LINES)
            )
            highlighted = [order[place] for place in dict.fromkeys(places)]
            caption += (
                " Every policy has a line. Those in colour are evenly spaced from the one that got furthest "
                "to the one that got least far. The table names them all."
            )
        names, labels = [policy.name for policy in analysis.policies], ["Start", *(s.title for s in stages)]
        yield TrendFigure(section.id, caption, _STAGE_SHARE, names, points, "Stage", labels, highlighted)
        return


def _breakdowns(
    analysis: Analysis, section: MetricsSection, conditions: Mapping[str, str], metrics: Sequence[Metric]
) -> Iterator[ReportTable]:
    """The tables by task and by tag, with the policies side by side."""

    def by_task(policy: PolicyResults, metric: Metric, condition: str) -> Mapping[str, Mean | None]:
        tasks = analysis.tasks_with(condition)
        return {analysis.tasks[task]: analysis.mean(policy, metric, condition, task) for task in tasks}

    def by_tag(policy: PolicyResults, metric: Metric, condition: str) -> Mapping[str, Mean | None]:
        return analysis.means_by_tag(policy, metric, condition, section.by_tag)

    for kind, label, split in (
        ("task", section.by_task and "task", by_task),
        ("tag", section.by_tag, by_tag),
    ):
        rows = []
        for metric, (condition, title) in product(metrics, conditions.items()) if label else ():
            heading = column_title(metric) + (f" · {title}" if title and len(conditions) > 1 else "")
            found = {policy.name: split(policy, metric, condition) for policy in analysis.policies}
            for name in dict.fromkeys(name for means in found.values() for name in means if means[name]):
                cells = (
                    mean_cell(means.get(name), policy_name, title, name)
                    for policy_name, means in found.items()
                )
                rows.append(TableRow([TableCell(name), *cells], heading=heading))
        if rows:
            header, folded = ["", *(p.name for p in analysis.policies)], len(rows) > _MOST_UNFOLDED_ROWS
            yield ReportTable(f"{section.id}_by_{kind}", f"By {label}", header, rows, _NOTE, folded=folded)


def _tables(
    name: str, caption: str, metrics: Sequence[Metric], means: _Means, tasks: int
) -> Iterator[ReportTable]:
    """The tables of means. Many metrics are split evenly among several tables, so that each fits a page."""
    parts = math.ceil(len(metrics) / _MOST_COLUMNS)
    for number, columns in enumerate(batched(metrics, math.ceil(len(metrics) / parts)), start=1):
        rows = [
            TableRow(
                [
                    TableCell(subject[1]),
                    *(with_task_count(mean_cell(row[m], *subject), tasks) for m in columns),
                ],
                heading=subject[0],
            )
            for subject, row in means.items()
            if any(row[metric] for metric in columns)
        ]
        if rows:
            yield ReportTable(
                f"{name}_{number}" if parts > 1 else name,
                f"{caption} ({number} of {parts})" if parts > 1 else caption,
                ["Policy", *map(column_title, columns)],
                rows,
                _note(columns, (row[metric] for row in means.values() for metric in columns)),
                folded=len(rows) > _MOST_UNFOLDED_ROWS,
            )


def _note(metrics: Sequence[Metric], means: Iterable[Mean | None]) -> str:
    sentences = [_NOTE]
    if any(mean and math.isinf(mean.bounds[0]) for mean in means):
        sentences.append(NO_INTERVAL_NOTE)
    if zeroed := [metric.title for metric in metrics if metric.unfinished_as_zero]:
        sentences.append(f"A scheduled trial with no result counts 0 in: {', '.join(zeroed)}.")
    return " ".join([*sentences, *(f"{m.title}: {m.meaning}" for m in metrics if m.meaning)])


def _point(mean: Mean, row: str, series: int, *subject: str) -> Point:
    return Point(row, series, mean.value, *mean.bounds, mean_evidence(mean, *subject))
