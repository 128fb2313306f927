"""The ranking that opens a report. It rests on the planned tests alone, and calls no two policies equal."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from proctor.scoring.analysis import Analysis, Mean
from proctor.scoring.policy_results import PolicyResults
from proctor.scoring.primary import PlannedTest
from proctor.scoring.report.document import LinkedTrials, ReportTable, TableCell, TableRow
from proctor.scoring.report.wording import (
    BLANK,
    NO_INTERVAL,
    column_title,
    corrected_p,
    corrected_p_title,
    evidence_metrics,
    in_percent,
    listed,
    mean_cell,
    primary_outcome,
    signed,
    with_task_count,
)

MOST_POLICIES_SIDE_BY_SIDE = 8
"""Beyond this, colours repeat and pairs are too many to read, so figures and tables change their layout."""

_MOST_NAMED_CHARACTERS = 60


@dataclass(frozen=True)
class RankedPolicy:
    """A policy's score on the primary outcome, and what the planned tests conclude against the others."""

    policy: PolicyResults
    score: Mean
    tests: dict[PolicyResults, PlannedTest] = field(default_factory=dict)
    """By the other policy. A test from which no conclusion may be drawn is left out."""

    @property
    def beat(self) -> list[PolicyResults]:
        return [other for other, t in self.tests.items() if t.established and winner(t) is self.policy]

    @property
    def lost_to(self) -> list[PolicyResults]:
        return [other for other, t in self.tests.items() if t.established and winner(t) is other]

    @property
    def undecided(self) -> list[PolicyResults]:
        return [other for other, test in self.tests.items() if not test.established]


def winner(test: PlannedTest) -> object:
    return test.policy if test.first_is_better else test.against


def rank(analysis: Analysis, tests: Sequence[PlannedTest] = ()) -> list[RankedPolicy]:
    """The policies that have a score, best first and withdrawn ones last.

    An unfinished study keeps the order of its plan, so that it suggests no winner. The policies of a study
    that only picks come after all others: the pick, then the rest by how long they stayed in.
    """
    if (primary := analysis.spec.primary) is None:
        return []
    metric = analysis.spec.metric(primary.metric)
    ranked = {
        policy: RankedPolicy(policy, score)
        for policy in analysis.policies
        if (score := analysis.mean(policy, metric, primary.condition))
    }
    for test in tests:
        if isinstance(test.against, PolicyResults) and test.p_adjusted is not None:
            ranked[test.policy].tests[test.against] = ranked[test.against].tests[test.policy] = test
    sign = (1 if metric.better == "lower" else -1) if analysis.complete else 0

    def place(entry: RankedPolicy) -> tuple[float, ...]:
        source, name = entry.policy.source, entry.policy.entry.name
        if not (analysis.picks(source) and sign):
            return 0, entry.policy.withdrawn, sign * entry.score.value
        evidence, study = analysis.stopping[source], 1 + list(analysis.sources).index(source)
        is_the_pick = evidence.pick is not None and evidence.pick.policy == name
        stayed = evidence.dropped.get(name, math.inf)
        return study, entry.policy.withdrawn, not is_the_pick, -stayed, sign * entry.score.value

    return sorted(ranked.values(), key=place)


def shown_pairs(analysis: Analysis) -> list[tuple[PolicyResults, PolicyResults]]:
    """The pairs that tables show: all of them or, with many policies, those of the ranking's first."""
    if len(analysis.policies) <= MOST_POLICIES_SIDE_BY_SIDE:
        return analysis.policy_pairs
    first = next((entry.policy for entry in rank(analysis)), analysis.policies[0])
    return [pair for pair in analysis.policy_pairs if first in pair]


def ranking_table(analysis: Analysis, ranked: Sequence[RankedPolicy]) -> ReportTable | None:
    if not ranked or analysis.spec.primary is None:
        return None
    outcome, metric = primary_outcome(analysis, analysis.spec.primary), ranked[0].score.metric
    scores = list(score_cells(analysis, ranked, outcome))
    note = "Each score is followed by the trials that it counts, and its 95% interval."
    if not any(entry.tests for entry in ranked):
        rows = [TableRow([TableCell(e.policy.name), cell]) for e, cell in zip(ranked, scores, strict=True)]
        caption = f"{'Scores' if analysis.complete else 'Scores so far'}: {outcome}"
        return ReportTable("policy-ranking", caption, ["Policy", column_title(metric)], rows, note)
    rows = [
        TableRow(
            [
                TableCell(f"{number}. {entry.policy.name}"),
                score,
                _gap_cell(entry, ranked[0].policy),
                _others_cell(entry.beat, ranked),
                _undecided_cell(entry, ranked),
            ]
        )
        for number, (entry, score) in enumerate(zip(ranked, scores, strict=True), start=1)
    ]
    tests = [test for entry in ranked for test in entry.tests.values()]
    independent = {test.contrast.independent for test in tests}
    scope = "allows for early stopping" if all(t.sequential for t in tests) else "ignores the number of tests"
    kind = " or ".join("between independent samples" if each else "paired" for each in sorted(independent))
    note += (
        f" The gap to the first row is {kind}{', in percentage points' if in_percent(metric) else ''}, and "
        f"its 95% interval {scope}. Rows are in order of score, but only “Beat” is a conclusion: it needs a "
        "corrected p below 0.05 and an interval that excludes zero. Policies that cannot be told apart may "
        "still differ."
    )
    header = ["Policy", column_title(metric), "Gap to the first", "Beat", "Cannot be told from"]
    return ReportTable("policy-ranking", f"Ranking: {outcome}", header, rows, note)


def ranking_lines(table: ReportTable | None) -> Iterator[str]:
    """The ranking as a line of text for each policy. Empty if no policies were tested against each other."""
    if table is None or not table.header[2:]:
        return
    for name, score, *cells in (row.cells for row in table.rows):
        facts = (
            " ".join((f"{title}:", cell.text, *cell.details))
            for title, cell in zip(table.header[2:], cells, strict=True)
            if cell != BLANK
        )
        yield ". ".join((" ".join((f"{name.text}:", score.text, *score.details)), *facts)) + "."


def score_cells(analysis: Analysis, ranked: Sequence[RankedPolicy], outcome: str) -> Iterator[TableCell]:
    metric = ranked[0].score.metric
    ends = [v for entry in ranked for v in (entry.score.value, *entry.score.bounds) if math.isfinite(v)]
    ends += (0,) if metric.kind == "unbounded" else metric.limits
    least, span = min(ends), max(ends) - min(ends) or 1
    for entry in ranked:
        score = entry.score
        cell = with_task_count(mean_cell(score, entry.policy.name, outcome), len(analysis.tasks))
        bounds = score.bounds if math.isfinite(score.bounds[0]) else (score.value, score.value)
        low, value, high = ((v - least) / span for v in (bounds[0], score.value, bounds[1]))
        yield TableCell(cell.text, cell.details, cell.evidence, bar=(low, value, high))


def _gap_cell(entry: RankedPolicy, first: PolicyResults) -> TableCell:
    if (test := entry.tests.get(first)) is None:
        return BLANK
    found, metric = test.contrast.difference, test.contrast.metric
    sign = 1 if test.policy is entry.policy else -1
    low, high = sorted((sign * found.low, sign * found.high))
    interval = f"{signed(low, metric)} to {signed(high, metric)}" if math.isfinite(low) else NO_INTERVAL
    pairs = tuple(pair[::sign] for pair in test.contrast.pairs)
    evidence = LinkedTrials(f"{entry.policy.name} minus {first.name}", pairs, evidence_metrics(metric))
    details = (f"({interval})", f"{corrected_p_title([test])} {corrected_p(test)}")
    return TableCell(signed(sign * found.value, metric), details, evidence)


def _others_cell(others: Sequence[PolicyResults], ranked: Sequence[RankedPolicy]) -> TableCell:
    return TableCell(_named(others, ranked)) if others else BLANK


def _undecided_cell(entry: RankedPolicy, ranked: Sequence[RankedPolicy]) -> TableCell:
    if entry.policy.withdrawn:
        return TableCell(BLANK.text, ("withdrawn, so not tested",))
    untested = [e.policy for e in ranked if e is not entry and e.policy not in entry.tests]
    details = (f"not tested against {_named(untested, ranked)}",) if untested else ()
    return TableCell(_others_cell(entry.undecided, ranked).text, details)


def _named(policies: Sequence[PolicyResults], ranked: Sequence[RankedPolicy]) -> str:
    """The policies by name or, in a ranking whose names are many or long, by their row numbers."""
    chosen = {n: entry.policy.name for n, entry in enumerate(ranked, start=1) if entry.policy in policies}
    if sum(len(entry.policy.name) + 2 for entry in ranked) <= _MOST_NAMED_CHARACTERS:
        return listed(chosen.values())
    runs = ([n for _, n in run] for _, run in groupby(enumerate(chosen), lambda pair: pair[1] - pair[0]))
    spans = (f"{run[0]}\N{EN DASH}{run[-1]}" if run[1:] else str(run[0]) for run in runs)
    return f"{'rows' if len(chosen) > 1 else 'row'} {', '.join(spans)}"
