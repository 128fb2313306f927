"""A benchmark's main table, in the layout of its paper, and the same table with a row for each scene."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from proctor.scoring.analysis import Analysis, Mean, mean_of
from proctor.scoring.policy_results import PolicyResults
from proctor.scoring.report.document import Block, ReportTable, TableCell, TableRow
from proctor.scoring.report.wording import (
    BLANK,
    column_title,
    format_number,
    in_percent,
    listed,
    mean_evidence,
)
from proctor.study.origins import HUMAN
from proctor.study.report_spec import EACH_TASK, MEAN_OF_TASKS, MainTableSection, TableColumn

_BASELINE, _MODEL, _PRIVILEGED, _PERSON = _ROLES = ("baseline", "", "privileged", "person")
"""In the order of the rows."""
_BEST = "Bold marks the best figure among the models. It does not mean that a test found a difference."


def main_table_blocks(analysis: Analysis, section: MainTableSection) -> list[Block]:
    columns = table_columns(analysis, section)
    means = {
        policy: found
        for policy in sorted(analysis.policies, key=lambda policy: _ROLES.index(_role(policy)))
        if any(found := [column_mean(analysis, policy, section, column) for column in columns])
    }
    if not means:
        return []
    best = _best(analysis, means)
    rows = [
        TableRow([_label(analysis, policy, section), *_cells(found, policy.name, columns, best[policy])])
        for policy, found in means.items()
    ]
    note = _note(analysis, section, columns)
    table = ReportTable(
        section.id,
        section.caption or section.title,
        [section.row_title, *(_title(analysis, column) for column in columns)],
        [*_chance_rows(analysis, section, columns), *rows],
        f"{note} {_BEST}" if any(best.values()) else note,
        groups=["", *(column.group for column in columns)] if any(c.group for c in columns) else (),
        has_csv=True,
    )
    if not (values := tag_values(analysis, section)):
        return [table]
    tag, rows = section.by_tag, []
    for policy in means:
        for value in (*values, ""):
            found = [column_mean(analysis, policy, section, column, value) for column in columns]
            scored = analysis.outcomes(policy, section.condition)
            count = sum(value in ("", outcome.trial.tags.get(tag)) for outcome in scored)
            cells = _cells(found, f"{policy.name} · {value}" if value else policy.name, columns)
            labels = TableCell(value or "Pooled"), TableCell(f"{count:,}")
            rows.append(TableRow([*labels, *cells], total=not value, heading=policy.name))
    by_tag = replace(
        table,
        name=f"{section.id}_by_{tag}",
        caption=f"{table.caption}, by {tag}",
        header=[tag.capitalize(), "Trials", *table.header[1:]],
        groups=table.groups and ["", *table.groups],
        rows=rows,
        note=f"{note} A pooled row weighs every trial the same, whatever its {tag}.",
    )
    return [table, by_tag]


def table_columns(analysis: Analysis, section: MainTableSection) -> list[TableColumn]:
    """The section's columns, with one for each of the study's tasks in place of `each`."""
    tasks = analysis.tasks_with(section.condition)
    each = [TableColumn(title=analysis.tasks[task], task=task) for task in tasks]
    return [
        column.model_copy(update={"title": found.title, "task": found.task})
        for column in section.columns
        for found in (each if column.task == EACH_TASK else [column])
    ]


def tag_values(analysis: Analysis, section: MainTableSection) -> list[str]:
    """The values of the section's tag, if there are several."""
    trials = (trial for source in analysis.sources for trial in source.design.select(section.condition))
    values = list(dict.fromkeys(filter(None, (trial.tags.get(section.by_tag) for trial in trials))))
    return values if values[1:] else []


def column_mean(
    analysis: Analysis, policy: PolicyResults, section: MainTableSection, column: TableColumn, value: str = ""
) -> Mean | None:
    """One figure of the table: over all trials, or over those with this value of the section's tag."""
    metric, condition, tag = analysis.spec.metric(column.metric), section.condition, section.by_tag
    if column.task != MEAN_OF_TASKS:
        if not value:
            return analysis.mean(policy, metric, condition, column.task)
        measured = analysis.measured(policy, metric, condition, column.task)
        return mean_of(metric, {o: found for o, found in measured.items() if o.trial.tags.get(tag) == value})
    if not value:
        return analysis.mean_of_tasks(policy, metric, condition)
    measured = analysis.measured(policy, metric, condition)
    measured = {o: found for o, found in measured.items() if o.trial.tags.get(tag) == value}
    sizes = Counter(outcome.trial.task for outcome in measured)
    planned = {t.task for t in policy.source.design.select(condition) if t.tags.get(tag) == value}
    if planned - policy.source.snapshot.withdrawn("task") - sizes.keys():
        return None
    return mean_of(metric, measured, [1 / sizes[outcome.trial.task] for outcome in measured])


def _role(policy: PolicyResults) -> str:
    entry = policy.entry
    if HUMAN in (entry.kind, entry.name.casefold()):
        return _PERSON
    if entry.privileged:
        return _PRIVILEGED
    return _BASELINE if entry.kind == "random" or "baseline" in entry.provenance else _MODEL


def _best(analysis: Analysis, means: dict[PolicyResults, list[Mean | None]]) -> dict[PolicyResults, set[int]]:
    """The columns in which each policy leads. Only models compete, and only in a finished study."""
    best: dict[PolicyResults, set[int]] = {policy: set() for policy in means}
    rivals = [policy for policy in means if analysis.complete and _role(policy) == _MODEL]
    for number, column in enumerate(zip(*(means[policy] for policy in rivals), strict=True)):
        found = {policy: mean for policy, mean in zip(rivals, column, strict=True) if mean}
        shown = {policy: format_number(mean.value, mean.metric) for policy, mean in found.items()}
        if len(set(shown.values())) > 1 and (better := next(iter(found.values())).metric.better) != "neither":
            leader = (max if better == "higher" else min)(found, key=lambda policy: found[policy].value)
            for policy in found:
                best[policy] |= {number} if shown[policy] == shown[leader] else set()
    return best


def _label(analysis: Analysis, policy: PolicyResults, section: MainTableSection) -> TableCell:
    """The policy's name and role. The figures have no counts, so it also says if results are lacking."""
    active = {trial.id for trial in policy.source.snapshot.active_trials}
    planned = sum(trial.id in active for trial in policy.source.design.select(section.condition))
    scored = len(analysis.outcomes(policy, section.condition))
    lacking = [f"{scored:,} of {planned:,} scored"] if scored < planned else []
    role = [] if _role(policy) in (_MODEL, _PERSON) else [_role(policy)]
    return TableCell(policy.name, (*role, *lacking))


def _cells(
    means: Sequence[Mean | None],
    subject: str,
    columns: Sequence[TableColumn],
    best: Collection[int] = (),
) -> Iterator[TableCell]:
    for number, (mean, column) in enumerate(zip(means, columns, strict=True)):
        if mean is None:
            yield BLANK
        else:
            evidence = mean_evidence(mean, subject, column.title if column.title != mean.metric.title else "")
            yield TableCell(format_number(mean.value, mean.metric), evidence=evidence, bold=number in best)


def _title(analysis: Analysis, column: TableColumn) -> str:
    return column.title or column_title(analysis.spec.metric(column.metric))


def _chance_rows(
    analysis: Analysis, section: MainTableSection, columns: Sequence[TableColumn]
) -> Iterator[TableRow]:
    if not section.chance:
        return
    levels = section.chance | {MEAN_OF_TASKS: fmean(section.chance.values())}
    cells = (
        TableCell(format_number(levels[c.task], analysis.spec.metric(c.metric)))
        if c.task in levels
        else BLANK
        for c in columns
    )
    yield TableRow([TableCell("Chance"), *cells])


def _note(analysis: Analysis, section: MainTableSection, columns: Sequence[TableColumn]) -> str:
    metrics = list(dict.fromkeys(analysis.spec.metric(column.metric) for column in columns))
    percentages = [metric.title for metric in metrics if in_percent(metric)]
    sentences = []
    if percentages:
        sentences.append(
            "In percent." if len(percentages) == len(metrics) else f"In percent: {listed(percentages)}."
        )
    if len(analysis.spec.vocabulary.conditions) > 1:
        sentences.append(f"Condition: {analysis.spec.condition_titles[section.condition]}.")
    tasks = analysis.tasks_with(section.condition)
    for column in columns:
        if column.task == MEAN_OF_TASKS:
            lacking = any(other.task not in (*tasks, MEAN_OF_TASKS) for other in columns)
            which = f"the study's {len(tasks)} tasks" if lacking and tasks[1:] else "every task"
            sentences.append(f"{column.title} weighs {which} the same.")
    if any(metric.unfinished_as_zero for metric in metrics):
        sentences.append("A scheduled trial with no result counts 0.")
    return " ".join([*sentences, "Counts and 95% intervals are in summary.csv."])
