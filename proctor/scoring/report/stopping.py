"""What the report says of a study that can stop early: why it ended, what it saved, and what it picked."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from proctor.core.utils.words import counted
from proctor.scoring.analysis import Analysis
from proctor.scoring.policy_results import PolicyResults, StudySource
from proctor.scoring.primary import PlannedTest
from proctor.scoring.report.differences import label_of
from proctor.scoring.report.document import (
    Block,
    Conclusion,
    HistoryFigure,
    LinkedTrials,
    ReportTable,
    Section,
    TableCell,
    TableRow,
)
from proctor.scoring.report.ranking import (
    MOST_POLICIES_SIDE_BY_SIDE,
    RankedPolicy,
    rank,
    score_cells,
    shown_pairs,
)
from proctor.scoring.report.wording import (
    BLANK,
    column_title,
    evidence_metrics,
    gap,
    in_a_sentence,
    in_percent,
    listed_briefly,
    primary_outcome,
    signed,
)
from proctor.scoring.sequential.evidence import Evidence
from proctor.scoring.sequential.monitor import StoppingPlan
from proctor.scoring.sequential.sizing import families_needed

_LEANS_HIGH = (
    "Estimates lean high: a study stops when a lead looks large, so the leader's score and its lead are "
    "probably overstated. Quote the intervals."
)
_DOUBTS = {
    "rescored": "the verdicts have been re-scored, and no longer support that",
    "amended": "something was withdrawn after results could be read",
}
_SMALLEST_GAP = 2


def unplanned_note(analysis: Analysis) -> str:
    """What a reader must know about any number beyond the planned ones. Empty without a stop rule."""
    if not analysis.stopping or not analysis.spec.primary:
        return ""
    outcome = in_a_sentence(primary_outcome(analysis, analysis.spec.primary))
    note = f"Only the intervals and p-values of overall {outcome} allow for stopping. Any others ignore it."
    if any(evidence.dropped for evidence in analysis.stopping.values()):
        note += " A dropped policy ran fewer trials, and is not shown to be worse."
    return note


def stopping_notice(analysis: Analysis) -> str:
    """The warning for a figure or a LaTeX table, which may be used on its own."""
    whose = "The study" if len(analysis.sources) == 1 else listed_briefly(s.name for s in analysis.stopping)
    return f"{whose} could stop early, so estimates lean high. {unplanned_note(analysis)}"


def stopping_caveats(analysis: Analysis, tests: Sequence[PlannedTest]) -> Iterator[str]:
    if not analysis.stopping:
        return
    yield f"{_LEANS_HIGH} {unplanned_note(analysis)}"
    if rescored := [label_of(t) for t in tests if t.sequential and t.sequential.state == "rescored"]:
        yield f"Re-scoring has withdrawn the conclusion on {listed_briefly(rescored)}."
    if any(source.snapshot.overturned for source in analysis.stopping):
        yield "Where a study can stop early, re-scoring may withdraw a conclusion, and never creates one."
    if len(analysis.sources) > 1:
        yield (
            f"{listed_briefly(source.name for source in analysis.stopping)} could stop early. Such a study "
            "keeps its own error rate of 5%, and no conclusion sets its policies against another study's."
        )


def stopping_findings(analysis: Analysis, tests: Sequence[PlannedTest]) -> Iterator[Conclusion]:
    """How each study ended, and what a new one would need if it left a question open."""
    for source, evidence in analysis.stopping.items() if analysis.complete else ():
        own = [test for test in tests if test.policy.source is source]
        for sentence in filter(None, (_ending(source, evidence), _new_study(source, evidence, own))):
            yield Conclusion(_prefix(analysis, source) + sentence)


def pick_findings(analysis: Analysis) -> Iterator[Conclusion]:
    for source in filter(analysis.picks, analysis.stopping) if analysis.complete else ():
        evidence, prefix = analysis.stopping[source], _prefix(analysis, source)
        names = {p.entry.name: p.name for p in analysis.policies if p.source is source}
        if (pick := evidence.pick) is None:
            yield Conclusion(f"{prefix}There is no pick, since no trial has a result for every policy left.")
        elif pick.doubt:
            yield Conclusion(
                f"{prefix}No pick stands. The study chose {names[pick.policy]}, but {_DOUBTS[pick.doubt]}."
            )
        else:
            level = [names[name] for name in pick.tied_with]
            tie = f" It finished level with {listed_briefly(level)}, which would do as well." if level else ""
            yield Conclusion(
                f"{prefix}The pick is {names[pick.policy]}.{tie} If one policy leads all the others by "
                f"{gap_that_matters(evidence)}, a study like this picks it {min(pick.chance, 0.99):.0%} of "
                "the time, in simulation. Among closer policies it may pick any, so a pick is no finding "
                "that it beats another."
            )


def pick_table(analysis: Analysis, ranked: Sequence[RankedPolicy]) -> ReportTable | None:
    """The policies of the studies that only pick, in the order of `rank`."""
    if not ranked or (primary := analysis.spec.primary) is None:
        return None
    outcome, metric, rows = primary_outcome(analysis, primary), ranked[0].score.metric, []
    firsts: dict[StudySource, PolicyResults] = {}
    for entry, score in zip(ranked, score_cells(analysis, ranked, outcome), strict=True):
        policy, first = entry.policy, firsts.setdefault(entry.policy.source, entry.policy)
        behind = BLANK
        if policy is not first and (
            found := analysis.between(policy, first, primary.condition, metric=metric)
        ):
            pairs = LinkedTrials(f"{policy.name} minus {first.name}", found.pairs, evidence_metrics(metric))
            shared = f"on {counted(found.difference.pairs, 'shared trial')}"
            behind = TableCell(signed(found.difference.value, metric), (shared,), pairs)
        cells = [TableCell(policy.name), score, behind, TableCell(_fate(analysis, policy))]
        rows.append(TableRow(cells, heading=policy.source.name if len(analysis.sources) > 1 else ""))
    note = (
        "Each score is followed by the trials that it counts, and a 95% interval that allows for stopping. "
        "Policies ran different numbers of trials, so compare them by the gap"
        f"{', in percentage points' if in_percent(metric) else ''}, which is over shared trials only and is "
        "not tested. A policy is dropped when it is unlikely to lead by the gap that matters. That does not "
        "show that it is worse."
    )
    header = ["Policy", column_title(metric), "Gap to the first", "Result"]
    return ReportTable("policy-pick", f"Picking the best: {outcome}", header, rows, note)


def stopping_section(analysis: Analysis, tests: Sequence[PlannedTest]) -> Section:
    blocks: list[Block] = []
    for number, (source, evidence) in enumerate(analysis.stopping.items(), start=1):
        name, prefix = f"early-stopping{f'-{number}' if number > 1 else ''}", _prefix(analysis, source)
        if analysis.picks(source):
            rule, figure = (
                "dropped any policy that was unlikely to lead by that",
                _means_figure(analysis, source),
            )
        else:
            rule = "was to stop once every test had concluded, or a gap of that size had become implausible"
            figure = _evidence_figure(analysis, source, tests)
        blocks.append(
            f"{prefix}The plan set {gap_that_matters(evidence)} as the smallest difference that matters. "
            f"The study looked at its results as they came in, and {rule}."
        )
        blocks += [replace(figure, name=name, caption=prefix + figure.caption)] if figure.lines else []
        blocks.append(_savings_table(source, evidence, name, prefix))
    return Section("early-stopping", "Early stopping", "", blocks)


def gap_that_matters(evidence: Evidence) -> str:
    metric = evidence.metric
    if in_percent(metric) and metric.limits == (0, 1):
        return f"{evidence.rule.gap:g} points"
    return gap(evidence.rule.share * (metric.limits[1] - metric.limits[0]), metric)


def _prefix(analysis: Analysis, source: StudySource) -> str:
    return f"{source.name}: " if len(analysis.sources) > 1 else ""


def _families(source: StudySource) -> str:
    """The word for a study's families, which are often single trials."""
    is_each_alone = len(set(source.design.families.values())) == len(source.design.trials)
    return "trials" if is_each_alone else source.snapshot.manifest.report.families


def _attempts(source: StudySource) -> str:
    return "attempts" if source.has_trajectories else "rollouts"


def _ending(source: StudySource, evidence: Evidence) -> str:
    planned = f"{evidence.planned_families:,} planned {_families(source)}"
    ending = f"The study went on to the last of its {planned}"
    if evidence.families < evidence.planned_families:
        ending = f"The study stopped itself after {evidence.families:,} of {planned}"
    if not evidence.saved_attempts:
        return f"{ending}, and saved no {_attempts(source)}."
    saved = f"{evidence.saved_attempts:,} of {evidence.planned_attempts:,}"
    fixed = f"A study that cannot stop would have needed about {evidence.fixed_attempts:,} in all."
    how = " by dropping policies" if evidence.families == evidence.planned_families else ""
    return f"{ending}, and saved {saved} {_attempts(source)}{how}. {fixed}"


def _new_study(source: StudySource, evidence: Evidence, tests: Sequence[PlannedTest]) -> str:
    """The size of a study that could settle the largest difference left open, or pick again."""
    rule, stages = evidence.rule, StoppingPlan(source.snapshot).stages
    if evidence.pick and evidence.pick.doubt:
        size = families_needed(rule.gap, rule.goal, len(source.snapshot.active_policies), stages)
        return f"To pick again, plan a new study of up to {size:,} trials for each policy."
    if not (undecided := [test for test in tests if test.p_adjusted is not None and not test.established]):
        return ""
    test = max(undecided, key=lambda test: abs(test.contrast.difference.value))
    low, high = evidence.metric.limits
    seen = 100 * abs(test.contrast.difference.value) / (high - low)
    points = round(max(min(seen, rule.gap), rule.gap / 2, _SMALLEST_GAP))
    subject, size = f"only “{label_of(test)}”", families_needed(points, stages=stages)
    if isinstance(test.against, PolicyResults):
        subject = f"only {test.policy.name} against {test.against.name}"
    return (
        f"To go further, plan a new study, since adding to this one would inflate its error. "
        f"Testing {subject}, with stopping.gap={points}, needs up to {size:,} trials of each."
    )


def _fate(analysis: Analysis, policy: PolicyResults) -> str:
    evidence, name = analysis.stopping[policy.source], policy.entry.name
    if name in evidence.dropped:
        return f"Dropped after {evidence.dropped[name]:,} {_families(policy.source)}"
    if policy.withdrawn:
        return "Withdrawn"
    if evidence.pick and evidence.pick.policy == name:
        return "Picked, but that no longer stands" if evidence.pick.doubt else "Picked"
    return "Level with the pick" if evidence.pick and name in evidence.pick.tied_with else "Ran to the end"


def _evidence_figure(analysis: Analysis, source: StudySource, tests: Sequence[PlannedTest]) -> HistoryFigure:
    shown, lines, titles = set(shown_pairs(analysis)), [], analysis.spec.condition_titles
    threshold = analysis.stopping[source].threshold
    for test in tests:
        if not test.sequential or test.policy.source is not source:
            continue
        if not isinstance(test.against, PolicyResults):
            owner, sides = f"{test.policy.name}: ", [titles[test.against.first], titles[test.against.second]]
        elif len(analysis.sources) > 1 or (test.policy, test.against) in shown:
            owner, sides = "", [test.policy.name, test.against.name]
        else:
            continue
        paths = list(zip(*test.sequential.wealth, strict=True))
        side = int(test.first_is_better == (test.contrast.metric.better == "lower"))
        path = paths[side]
        end = next((n for n, wealth in enumerate(path, start=1) if wealth > threshold), len(path))
        lines.append((f"{owner}{sides[side]} above {sides[1 - side]}", path[:end]))
    caption = (
        "The evidence for each planned difference as the study went, on a log scale. A line begins at 1, and "
        "ends if it passes the dashed line, which concludes its test."
    )
    lines.sort(key=lambda line: -max(line[1]))
    return HistoryFigure("", caption, lines, _families(source), threshold=threshold)


def _means_figure(analysis: Analysis, source: StudySource) -> HistoryFigure:
    evidence = analysis.stopping[source]
    policies = [e.policy for e in rank(analysis) if e.policy.source is source]
    if len(analysis.policies) <= MOST_POLICIES_SIDE_BY_SIDE:  # Each keeps its colour from other figures.
        policies.sort(key=analysis.policies.index)
    lines = [(p.name, evidence.means[p.entry.name].path) for p in policies if p.entry.name in evidence.means]
    caption = "Each policy's mean as the study went. A line ends where its policy was dropped."
    return HistoryFigure("", caption, lines, _families(source), evidence.metric)


def _savings_table(source: StudySource, evidence: Evidence, name: str, prefix: str) -> ReportTable:
    counts = {
        "Planned, at most": f"{evidence.planned_attempts:,}",
        "Scored": f"{evidence.attempts:,}",
        "Saved by stopping": f"{evidence.saved_attempts:,}",
        "Needed by a study that cannot stop": f"about {evidence.fixed_attempts:,}",
    }
    rows = [TableRow([TableCell(label), TableCell(count)]) for label, count in counts.items()]
    note = (
        "The last row is for the same gap, error rate and power. A plan that can stop is longer than that, "
        "so the fair measure of the saving is the last row less those scored."
    )
    title = _attempts(source).capitalize()
    return ReportTable(name, f"{prefix}{title} saved", ["", title], rows, note)
