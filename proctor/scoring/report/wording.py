"""Numbers and lists as the report prints them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import ROUND_HALF_EVEN, Decimal

from proctor.scoring.analysis import Analysis, Mean, Rate
from proctor.scoring.means import FEWEST_UNBOUNDED_FAMILIES
from proctor.scoring.policy_results import TrialResult
from proctor.scoring.primary import PlannedTest
from proctor.scoring.report.document import LinkedTrials, TableCell
from proctor.study.measures import SUCCESS, Metric
from proctor.study.origins import GUARD, judge_of
from proctor.study.records import Verdict
from proctor.study.report_spec import Primary

MINUS = "\N{MINUS SIGN}"
BLANK = TableCell("\N{EN DASH}")
RATE_NOTE = "Each rate is followed by its successes over scored trials, and its 95% Wilson interval."
UNCORRECTED_NOTE = "Descriptive: p is not corrected for the number of comparisons."
NO_INTERVAL = "no interval"
NO_INTERVAL_NOTE = (
    f"A metric without limits gets an interval from {FEWEST_UNBOUNDED_FAMILIES} independent cases on, "
    "and only if its values vary."
)
_MOST_LISTED = 8
_ARROWS = {
    "higher": "\N{NO-BREAK SPACE}\N{UPWARDS ARROW}",
    "lower": "\N{NO-BREAK SPACE}\N{DOWNWARDS ARROW}",
    "neither": "",
}


def percent(fraction: float) -> str:
    """A percentage to one decimal.

    Ties round to even, by the decimal value and not its binary approximation.
    """
    return str(abs(Decimal(f"{100 * fraction:.9f}")).quantize(Decimal("0.1"), ROUND_HALF_EVEN))


def in_percent(metric: Metric) -> bool:
    return metric.kind == "rate" or metric.unit == "%"


def format_number(value: float, metric: Metric) -> str:
    """A metric's value without its unit."""
    decimals = 3 if metric.kind == "bounded" else 2 if abs(value) < 100 else 0
    if metric.computed == "time_to_success":
        decimals = 1
    size = percent(value) if in_percent(metric) else f"{abs(value):,.{decimals}f}"
    return MINUS + size if value < 0 and size.strip("0.") else size


def signed(difference: float, metric: Metric) -> str:
    size = format_number(difference, metric)
    return f"+{size}" if difference > 0 and size.strip("0.") else size


def gap(difference: float, metric: Metric) -> str:
    """The absolute size of a difference with its unit, for use in a sentence."""
    return (
        f"{format_number(abs(difference), metric)} {'points' if in_percent(metric) else metric.unit}".strip()
    )


def format_value(value: float, metric: Metric) -> str:
    """A metric's value, with a percent sign if it is a percentage."""
    return format_number(value, metric) + ("%" if in_percent(metric) else "")


def column_title(metric: Metric) -> str:
    unit = f" ({metric.unit})" if metric.unit and not in_percent(metric) else ""
    return metric.title + unit + _ARROWS[metric.better]


def p_value(p: float) -> str:
    if math.isnan(p):
        return BLANK.text
    if p < 0.001:
        return "< 0.001"
    return f"{p:.4f}" if round(p, 3) == 0.05 else f"{p:.3f}"


def corrected_p(test: PlannedTest) -> str:
    """A study stops as soon as this passes 0.05, so the digits of one just below would say nothing."""
    p = test.p_adjusted or 0.0
    return "< 0.05" if test.sequential and test.established and p > 0.01 else p_value(p)


def corrected_p_title(tests: Iterable[PlannedTest]) -> str:
    return "Corrected p" if any(test.sequential for test in tests) else "Holm p"


def listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def listed_briefly(names: Iterable[str]) -> str:
    """A list for a sentence. A long one gives its first few names, and counts the rest."""
    found = list(names)
    if len(found) > _MOST_LISTED:
        found[_MOST_LISTED // 2 :] = [f"{len(found) - _MOST_LISTED // 2} others"]
    return listed(found)


def joined(*parts: str) -> str:
    """A title made of those of its parts that are not empty."""
    return " · ".join(filter(None, parts))


def in_a_sentence(title: str) -> str:
    """A title without its capital letter, unless it is an abbreviation."""
    return title.lower() if title[1:].islower() else title


def primary_outcome(analysis: Analysis, primary: Primary) -> str:
    spec = analysis.spec
    if not analysis.names_conditions:
        return spec.metric(primary.metric).title
    condition = spec.condition_titles[primary.condition]
    if primary.metric == SUCCESS.id and spec.attempts == "rollouts":
        return f"{condition} success"
    return f"{spec.metric(primary.metric).title} ({condition})"


def with_task_count(cell: TableCell, tasks: int) -> TableCell:
    """A total's cell, saying how many of the `tasks` it covers if that is not all of them."""
    covered = len({group[0].trial.task for group in cell.evidence.groups}) if cell.evidence else tasks
    return replace(cell, details=(*cell.details, f"{covered} of {tasks} tasks")) if covered < tasks else cell


def judge_name(verdict: Verdict) -> str:
    return verdict.author if judge_of(verdict) == GUARD else f"{verdict.author} ({verdict.author_kind})"


def rate_interval(rate: Rate) -> str:
    return "\N{EN DASH}".join(map(percent, rate.bounds))


def rate_cell(rate: Rate | None, *subject: str) -> TableCell:
    if rate is None:
        return BLANK
    details = (f"{rate.k}/{rate.n}", f"({rate_interval(rate)})")
    return TableCell(f"{percent(rate.value)}%", details, LinkedTrials(joined(*subject), rate.groups))


def count_cell(outcomes: Sequence[TrialResult], *subject: str) -> TableCell:
    evidence = LinkedTrials(joined(*subject), tuple((outcome,) for outcome in outcomes))
    return TableCell(f"{len(outcomes):,}", evidence=evidence if outcomes else None)


def mean_interval(mean: Mean) -> str:
    if math.isinf(mean.bounds[0]):
        return NO_INTERVAL
    joint = " to " if mean.bounds[0] < 0 else "\N{EN DASH}"
    return joint.join(format_number(bound, mean.metric) for bound in mean.bounds)


def mean_cell(mean: Mean | None, *subject: str) -> TableCell:
    if mean is None:
        return BLANK
    size = f"n = {mean.n:,}" if mean.k is None else f"{mean.k}/{mean.n}"
    details = (size, f"({mean_interval(mean)})", *over_finished(mean))
    return TableCell(format_value(mean.value, mean.metric), details, mean_evidence(mean, *subject))


def over_finished(mean: Mean) -> list[str]:
    found = mean.finished
    return [f"[{format_value(found.value, found.metric)} over {found.n:,} finished]"] if found else []


def mean_evidence(mean: Mean, *subject: str) -> LinkedTrials:
    return LinkedTrials(joined(*subject, mean.metric.title), mean.groups, evidence_metrics(mean.metric))


def evidence_metrics(metric: Metric) -> tuple[Metric, ...]:
    """The metrics to list beside each attempt. Success is left out, since every list shows it already."""
    return () if metric.id == SUCCESS.id else (metric,)
