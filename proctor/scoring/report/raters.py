"""The section on who labelled the failures, how far they agreed and what is left to settle."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from proctor.core.utils.words import counted
from proctor.scoring.agreement import agreements
from proctor.scoring.analysis import Analysis
from proctor.scoring.policy_results import StudySource, TrialResult
from proctor.scoring.report.document import Block, LinkedTrials, ReportTable, Section, TableCell, TableRow
from proctor.scoring.report.wording import BLANK, listed, percent
from proctor.study.labels import UNSETTLED, Consensus

_TEXT = (
    "The labelling page showed neither the policy nor anyone else's label before a rater gave their own. "
    "A settlement counts, or else what more than half of the raters said. Agreement is that of the "
    "ratings, whatever was settled."
)
_NOTE = (
    "Kappa has an approximate 95% interval from 30 rollouts on. Agreement on the mode is among those who "
    "saw a failure, and leaves out conditions whose mode the codebook decides."
)
_STAGE_NOTE = " Agreement on the stage is weighted: a near miss counts for more than a wide one."

_STATES = _SETTLED, _MAJORITY, _NO_MODE, _NO_OUTCOME = (
    "Settled",
    "Unsettled: the majority counts",
    "Unsettled: no mode has a majority, so none counts",
    "Unsettled: tied on the outcome, so the earlier verdict stands, if there is one",
)


def raters_section(analysis: Analysis) -> Section:
    blocks = [block for source in analysis.sources for block in _blocks(analysis, source)]
    return Section("raters", "Raters", _TEXT, blocks)


def missing_data_caveats(analysis: Analysis) -> Iterator[str]:
    """What the study leaves open: disagreements, failures without a stage, and metrics without a value."""
    if count := sum(
        consensus.unsettled for source in analysis.sources for consensus in source.consensus.values()
    ):
        yield f"Raters disagree about {counted(count, 'rollout')}, which nobody has settled."
    scored = [outcome for policy in analysis.policies for outcome in policy.outcomes.values()]
    if unstaged := Counter(outcome.policy for outcome in scored if outcome.lacks_a_stage):
        shares = listed(f"{count:,} of {policy}" for policy, count in unstaged.items())
        yield (
            f"No stage was given for {counted(unstaged.total(), 'failure')} ({shares}). "
            "Such a failure has a progress of 0 until a rater gives its stage."
        )
    # An agent's protocol lists metrics that only some of its settings measure.
    stored = [m for m in analysis.spec.metrics if not m.computed and analysis.spec.attempts == "rollouts"]
    if scored and (missing := [m.title for m in stored if all(o.value(m) is None for o in scored)]):
        yield f"Planned, but measured in no attempt, and so missing from this report: {listed(missing)}."


def _blocks(analysis: Analysis, source: StudySource) -> Iterator[Block]:
    ratings = [
        r for consensus in source.consensus.values() for r in consensus.ratings.values() if r.role == "rating"
    ]
    if not ratings:
        return
    outcomes = {o.attempt.id: o for p in analysis.policies if p.source is source for o in p.attempts}
    several = len(analysis.sources) > 1
    where, suffix = (f" in {source.name}", f"_{analysis.sources.index(source) + 1}") if several else ("", "")
    yield (
        f"{counted(len(ratings), 'rating')}{where} by {listed(sorted({r.author for r in ratings}))}, "
        f"with the codebook {listed(sorted({r.codebook for r in ratings}))}."
    )
    if accepted := sum(rating.suggested for rating in ratings):
        yield (
            f"Suggestions from the joint logs were accepted in {counted(accepted, 'rating')}. "
            "Raters see the same suggestions, which can raise their agreement."
        )
    rows = [
        TableRow(
            [
                TableCell(found.about),
                TableCell(listed(found.raters)),
                _count(f"{found.about} · {listed(found.raters)}", found.attempts, outcomes),
                BLANK if found.kappa.observed is None else TableCell(f"{percent(found.kappa.observed)}%"),
                TableCell(found.kappa.describe()),
            ]
        )
        for found in agreements(source.snapshot, source.consensus)
    ]
    if not rows:
        yield "With one rater there is no agreement to measure."
        return
    header = ["On", "Raters", "Rollouts", "Agreed", "Beyond chance"]
    note = _NOTE + (_STAGE_NOTE if source.snapshot.manifest.report.stages else "")
    yield ReportTable(f"rater_agreement{suffix}", f"Agreement{where}", header, rows, note, labels=2)
    yield _disagreements(f"Disagreements{where}", source.consensus, outcomes)


def _disagreements(
    caption: str, by_attempt: Mapping[int, Consensus], outcomes: Mapping[int, TrialResult]
) -> ReportTable:
    kinds: dict[str, list[int]] = {state: [] for state in _STATES}
    for attempt, consensus in by_attempt.items():
        if consensus.disputed:
            kinds[_state(consensus)].append(attempt)
    rows = [
        TableRow([TableCell(state), _count(state, attempts, outcomes)]) for state, attempts in kinds.items()
    ]
    return ReportTable("", caption, ["", "Rollouts"], rows)


def _state(consensus: Consensus) -> str:
    if consensus.settlement:
        return _SETTLED
    if not (majority := consensus.outcome_majority):
        return _NO_OUTCOME
    undecided = majority[0].failure_mode and consensus.label and consensus.label.failure_mode == UNSETTLED
    return _NO_MODE if undecided else _MAJORITY


def _count(title: str, attempts: Iterable[int], outcomes: Mapping[int, TrialResult]) -> TableCell:
    groups = tuple((outcomes[attempt],) for attempt in attempts)
    return TableCell(str(len(groups)), (), LinkedTrials(title, groups) if groups else None)
