"""What the report concludes, in plain sentences."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from proctor.core.utils.words import counted
from proctor.scoring.analysis import Analysis
from proctor.scoring.intervals import ALPHA
from proctor.scoring.policy_results import PolicyResults
from proctor.scoring.primary import PlannedTest, grew_after_a_look
from proctor.scoring.report.differences import label_of
from proctor.scoring.report.document import Conclusion, LinkedTrials
from proctor.scoring.report.ranking import RankedPolicy
from proctor.scoring.report.stopping import (
    gap_that_matters,
    pick_findings,
    stopping_findings,
)
from proctor.scoring.report.wording import (
    corrected_p,
    corrected_p_title,
    evidence_metrics,
    gap,
    in_a_sentence,
    listed,
    listed_briefly,
    primary_outcome,
    signed,
)
from proctor.study.measures import SUCCESS
from proctor.study.report_spec import Primary, ReportSpec

_MOST_SEPARATE_CONCLUSIONS, _MOST_NAMED_CHARACTERS = 3, 60


def findings(
    analysis: Analysis, tests: Sequence[PlannedTest], ranked: Sequence[RankedPolicy]
) -> list[Conclusion]:
    """The answer first, then how any study that can stop early ended. `ranked` has no policy of a pick."""
    found = [*_tested_findings(analysis, tests, ranked), *pick_findings(analysis)]
    return [*(found or [Conclusion(_why_no_conclusion(analysis))]), *stopping_findings(analysis, tests)]


def _tested_findings(
    analysis: Analysis, tests: Sequence[PlannedTest], ranked: Sequence[RankedPolicy]
) -> list[Conclusion]:
    """The best policy, then the differences between policies if they are few, then those within each."""
    decided = sorted((t for t in tests if t.p_adjusted is not None), key=lambda t: not t.established)
    if not decided or analysis.spec.primary is None:
        return []
    primary = analysis.spec.primary
    between = [test for test in decided if isinstance(test.against, PolicyResults)]
    within = [test for test in decided if not isinstance(test.against, PolicyResults)]
    found = []
    if between and sum(not entry.policy.withdrawn for entry in ranked) > 2:
        found.append(_about_the_first(ranked, analysis, primary))
        established = [test for test in between if test.established]
        between = established if len(established) <= _MOST_SEPARATE_CONCLUSIONS else []
    found += [_conclusion(test, analysis, primary) for test in between]
    if len(within) > _MOST_SEPARATE_CONCLUSIONS:
        return [*found, *map(Conclusion, _grouped_conclusions(within, analysis, primary))]
    return [*found, *(_conclusion(test, analysis, primary) for test in within)]


def _about_the_first(ranked: Sequence[RankedPolicy], analysis: Analysis, primary: Primary) -> Conclusion:
    first, outcome = ranked[0], _outcome_words(analysis, primary)[0]
    name, others = first.policy.name, [e.policy for e in ranked[1:] if not e.policy.withdrawn]
    among = " in the ranking" if any(map(analysis.picks, analysis.sources)) else ""
    if len(first.beat) == len(others):
        scope = among + (" that was not withdrawn" if len(others) < len(ranked) - 1 else "")
        return Conclusion(f"{name} beat every other policy{scope} on {outcome}.")
    best = "the joint best" if ranked[1].score.value == first.score.value else "the best"
    sentences = [f"{name} has {best} score{among} on {outcome}."]
    for wording, policies in {
        "It beat {}.": first.beat,
        "On the trials that they share, it lost to {}.": first.lost_to,
        "The data cannot tell it from {}.": first.undecided,
        "It was not tested against {}.": [policy for policy in others if policy not in first.tests],
    }.items():
        if names := [policy.name for policy in others if policy in policies]:
            many = len(names) > 1 and len("".join(names)) > _MOST_NAMED_CHARACTERS
            sentences.append(wording.format(f"{len(names)} of the others" if many else listed(names)))
    if first.tests and all(map(_has_too_few_families, first.tests.values())):
        sentences.append(_too_few(next(iter(first.tests.values())), analysis.spec))
    return Conclusion(" ".join(sentences))


def _has_too_few_families(test: PlannedTest) -> bool:
    families = test.contrast.difference.families
    if test.sequential:
        return False
    if test.contrast.independent:
        return 2 / math.comb(families, len({o.family for (o,) in test.contrast.side(0)})) >= ALPHA
    return 2 * 0.5**families >= ALPHA


def _too_few(test: PlannedTest, spec: ReportSpec) -> str:
    found = test.contrast.difference
    units = (
        "trials"
        if found.families == len(test.contrast.pairs) and spec.attempts == "rollouts"
        else spec.families
    )
    return f"There are too few {units} for any result to be significant."


def _why_no_conclusion(analysis: Analysis) -> str:
    if not any(policy.outcomes for policy in analysis.policies):
        return "No attempt has been scored yet, so there is nothing to conclude."
    if not analysis.complete:
        remaining = sum(len(source.snapshot.remaining) for source in analysis.sources)
        unfinished = counted(remaining, "attempt") if remaining else "a study"
        return f"Interim: with {unfinished} still to be scored, this report names no winner."
    if (primary := analysis.spec.primary) is None:
        return "No primary outcome was planned, so everything here is descriptive."
    if any(map(grew_after_a_look, analysis.sources)):
        return "Trials were added after results could be read, so this report draws no conclusion."
    outcome = analysis.spec.condition_titles[primary.condition] if analysis.names_conditions else "such"
    metric = analysis.spec.metric(primary.metric)
    if any(analysis.measured(policy, metric, primary.condition) for policy in analysis.policies):
        lack = "there is no other policy or matched trial to test it against"
    else:
        lack = f"there are no {outcome} results"
    planned = primary_outcome(analysis, primary)
    return f"The primary outcome is {planned}, but {lack}, so everything here is descriptive."


def _outcome_words(analysis: Analysis, primary: Primary) -> tuple[str, str]:
    """The words for what policies are compared on, and for the metric if it needs to be named."""
    spec = analysis.spec
    if not analysis.names_conditions:
        return in_a_sentence(primary_outcome(analysis, primary)), ""
    if primary.metric == SUCCESS.id and spec.attempts == "rollouts":
        return f"{spec.condition_titles[primary.condition]} trials", ""
    return primary_outcome(analysis, primary), f" in {spec.metric(primary.metric).title}"


def _names(test: PlannedTest, titles: dict[str, str]) -> tuple[str, str]:
    if isinstance(test.against, PolicyResults):
        return test.policy.name, test.against.name
    return titles[test.against.first], titles[test.against.second]


def _sides(test: PlannedTest, titles: dict[str, str]) -> tuple[str, str]:
    """The names of the two things compared, the better first."""
    first, second = _names(test, titles)
    return (first, second) if test.first_is_better else (second, first)


def _conclusion(test: PlannedTest, analysis: Analysis, primary: Primary) -> Conclusion:
    spec = analysis.spec
    name, (ahead, behind) = test.policy.name, _sides(test, spec.condition_titles)
    (outcome, measure), metric = _outcome_words(analysis, primary), test.contrast.metric
    size = gap(test.contrast.difference.value, metric)
    match test.established, isinstance(test.against, PolicyResults):
        case True, True:
            text = f"{ahead} beat {behind} on {outcome}, by {size}."
        case True, False:
            text = f"{name} did better on {ahead} than on matched {behind} trials, by {size}{measure}."
        case False, _ if test.sequential and test.sequential.state == "rescored":
            text = f"Re-scoring has withdrawn the study's conclusion on {label_of(test)}."
        case False, _ if test.worst_case and test.contrast.difference.p < ALPHA:
            why = "the trials that were withdrawn could change it"
            if not test.has_cut_pairs:
                why = "it does not hold without the trials that were given more retries"
            text = f"There is no conclusion on {label_of(test)}: {why}."
        case False, True:
            text = f"The data cannot tell {ahead} and {behind} apart on {outcome}."
        case _:
            text = f"The data cannot tell {name}'s {ahead} and matched {behind} trials apart{measure}."
    return Conclusion(
        text,
        _support(test, analysis),
        LinkedTrials(label_of(test), test.contrast.pairs, evidence_metrics(metric)),
    )


def _support(test: PlannedTest, analysis: Analysis) -> str:
    spec, found, p = analysis.spec, test.contrast.difference, corrected_p(test)
    low, high = (found.low, found.high) if found.value >= 0 else (-found.high, -found.low)
    metric, interval = test.contrast.metric, "too few cases for an interval"
    if math.isfinite(low):
        interval = f"95% interval {signed(low, metric)} to {signed(high, metric)}"
    title = corrected_p_title([test]).replace("Corrected", "corrected")
    text = f"{interval}; {title} {p if p.startswith('<') else '= ' + p}."
    if test.established:
        return text
    sign = "+" if signed(abs(found.value), metric).startswith("+") else ""
    text = f"Difference {sign}{gap(found.value, metric)}, {text}"
    if test.sequential and test.sequential.state == "futile":
        size = gap_that_matters(analysis.stopping[test.policy.source])
        return f"{text} A gap of {size} became implausible, which does not show that they are equal."
    if test.sequential or test.worst_case:
        return text
    if _has_too_few_families(test):
        return f"{text} {_too_few(test, spec)}"
    if (test.p_adjusted or 0.0) < ALPHA:
        return f"{text} A conclusion also needs an interval that excludes zero."
    return text if low <= 0 <= high else f"{text} Unlike p, the interval ignores the number of tests."


def _grouped_conclusions(tests: Sequence[PlannedTest], analysis: Analysis, primary: Primary) -> Iterator[str]:
    """A sentence for each outcome of the tests between conditions, with the policies that share it."""
    titles, measure = analysis.spec.condition_titles, _outcome_words(analysis, primary)[1]
    policies, total = defaultdict(list), len(analysis.policies)
    for test in tests:
        if test.established:
            finding = "Did better on {} than on matched {} trials{}".format(*_sides(test, titles), measure)
        else:
            sides = _names(test, titles)
            finding = "The data cannot tell {} and matched {} trials apart{} for".format(*sides, measure)
        policies[finding].append(test.policy.name)
    for finding, names in policies.items():
        yield f"{finding}: {'every policy' if len(names) == total else listed_briefly(names)}."
