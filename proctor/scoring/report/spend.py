"""The section on what models replied and what that cost."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import fsum

from proctor.scoring.analysis import Analysis
from proctor.scoring.policy_results import PolicyResults, TrialResult
from proctor.scoring.report.document import LinkedTrials, ReportTable, Section, TableCell, TableRow
from proctor.scoring.report.wording import BLANK, count_cell, listed, percent
from proctor.study.measures import Metric

_USAGE = {
    name: Metric(id=name, title=title, kind="unbounded", better="neither")
    for name, title in {
        "replies": "Replies",
        "unparseable": "Unparseable",
        "input_tokens": "Input tokens",
        "output_tokens": "Output tokens",
        "cost": "Cost",
        "judge_input_tokens": "Judge's input tokens",
        "judge_output_tokens": "Judge's output tokens",
        "judge_cost": "Judge's cost",
    }.items()
}
_REQUEST_CAVEATS = {
    "cut_prompts": "In some attempts the server seems to have cut a prompt, since it counted too few tokens: "
    "{}. Those may understate the model. Give the server a longer context, and run a new study.",
    "other_model_replies": "In some attempts another model answered than the one named: {}. "
    "Their replays give its name beside each reply.",
    "agent_errors": "In some attempts the agent's own code raised an error, which cost it a step: {}.",
}


@dataclass(frozen=True)
class ModelUsage:
    """The replies, tokens and cost of some attempts."""

    attempts: list[TrialResult]
    """The attempts in which a model replied, as the policy or as its judge."""
    totals: dict[str, float]
    """The total of each usage metric that any of them stored."""


def spend_of(attempts: Iterable[TrialResult]) -> ModelUsage:
    spent = [outcome for outcome in attempts if any(map(outcome.stored, _USAGE))]
    values = {name: [v for o in spent if (v := o.stored(name)) is not None] for name in _USAGE}
    return ModelUsage(spent, {name: fsum(found) for name, found in values.items() if found})


def spend_section(analysis: Analysis) -> Section:
    stored = {name for policy in analysis.policies for name in spend_of(policy.attempts).totals}
    columns = [metric for name, metric in _USAGE.items() if name in stored or not name.startswith("judge")]
    rows = [row for policy in analysis.policies for row in _rows(policy, columns)]
    note = (
        "Totals over every attempt, void ones included: they were paid for. An unparseable reply is the "
        "model's failure and voids nothing. Cost is in the currency of the policy's prices, where it has any."
    )
    header = ["Policy", "Attempts", *(metric.title for metric in columns)]
    table = ReportTable("spend", "Replies, tokens and cost", header, rows, note)
    return Section("spend", "Replies and spend", "", [table] if rows else [])


def unparseable_caveat(analysis: Analysis) -> Iterator[str]:
    totals = {policy.name: spend_of(policy.attempts).totals for policy in analysis.policies}
    if shares := [
        f"{found['unparseable']:,.0f} of {found['replies']:,.0f} from {name}"
        for name, found in totals.items()
        if found.get("unparseable") and "replies" in found
    ]:
        yield f"Replies that could not be parsed count against the model: {listed(shares)}."


def request_caveats(analysis: Analysis) -> Iterator[str]:
    """What went wrong between a policy and its model, in attempts that were scored all the same."""
    for metric, sentence in _REQUEST_CAVEATS.items():
        if shares := [
            f"{affected:,} of {len(policy.outcomes):,} for {policy.name}"
            for policy in analysis.policies
            if (affected := sum(bool(outcome.stored(metric)) for outcome in policy.outcomes.values()))
        ]:
            yield sentence.format(listed(shares))


def _rows(policy: PolicyResults, columns: Sequence[Metric]) -> Iterator[TableRow]:
    voids = (outcome for outcome in policy.attempts if outcome.attempt.void)
    for label, attempts in ((policy.name, policy.attempts), (f"{policy.name}, in voids alone", voids)):
        if (spend := spend_of(attempts)).attempts:
            totals = (_total(spend, metric, label) for metric in columns)
            yield TableRow([TableCell(label), count_cell(spend.attempts, label, "with a reply"), *totals])


def _total(spend: ModelUsage, metric: Metric, label: str) -> TableCell:
    if (total := spend.totals.get(metric.id)) is None:
        return BLANK
    groups = tuple((outcome,) for outcome in spend.attempts if outcome.stored(metric.id))
    evidence = LinkedTrials(f"{label} · {metric.title}", groups, (metric,)) if groups else None
    decimals = 0 if not metric.id.endswith("cost") else 2 if total >= 1 else 4
    replies = spend.totals.get("replies")
    share = (f"({percent(total / replies)}%)",) if metric.id == "unparseable" and replies else ()
    return TableCell(f"{total:,.{decimals}f}", share, evidence)
