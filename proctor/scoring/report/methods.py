"""The statistical methods in words: under each table of differences, and at the end of the report."""

from collections.abc import Iterator, Sequence

from proctor.scoring.analysis import Analysis, Contrast
from proctor.scoring.paired import Method
from proctor.scoring.report.wording import in_percent

_BETA = "\N{GREEK SMALL LETTER BETA}"
MARKS: dict[Method, str] = {
    "stratified_bootstrap": "b",
    "adjusted_family_t": "t",
    "family_beta": _BETA,
    "family_beta_open": _BETA,
    "independent_samples": "i",
    "betting": "s",
    "shared_trials": "",
}
"""The letter that follows an interval in a table."""
_PAIRED_INTERVALS = {
    "b": "task-stratified paired bootstrap",
    "t": "adjusted family-level t",
    _BETA: "family-level beta interval",
}


def method_note(contrasts: Sequence[Contrast]) -> str:
    """The unit of a table's differences, and the meaning of the marks that it uses."""
    in_points = all(in_percent(contrast.metric) for contrast in contrasts)
    unit = "percentage points" if in_points else "each metric's unit, or in percentage points"
    marks = {MARKS[contrast.difference.method] for contrast in contrasts}
    sentences = [f"Differences are in {unit}{', with a 95% interval' if any(marks) else ''}."]
    if "" in marks:
        sentences.append(
            "In a study that only picks a policy, they are over the trials that both ran, and are not tested."
        )
    if "s" in marks:
        sentences.append("[s] The interval and p are from a betting test, and allow for early stopping.")
    if paired := [f"[{mark}] {name}" for mark, name in _PAIRED_INTERVALS.items() if mark in marks]:
        sentences.append(f"{', '.join(paired)}, with p from the family-level sign-flip test.")
    if "i" in marks:
        sentences.append("[i] The trials are unmatched, so the policies are compared as independent samples.")
    samples = (contrast.pairs for contrast in contrasts if contrast.independent)
    if any(len({(o.trial.task, o.trial.condition) for (o,) in results}) > 1 for results in samples):
        sentences.append(
            "Only trials of the same task and condition are compared, and both policies get the same mix of "
            "them. So a difference may not be that of the two totals."
        )
    return " ".join(sentences)


def method_paragraphs(analysis: Analysis) -> Iterator[str]:
    """The methods that this report uses."""
    yield " ".join(_scores(analysis))
    if not all(source.unmatched for source in analysis.sources):
        yield (
            "A paired difference uses only pairs with a value on both sides. Between rates, its interval is "
            "a paired bootstrap where pairs are independent, many and varied, and otherwise a t interval "
            f"over {analysis.spec.families}, widened for small samples. Between means it is the beta "
            "interval. The test flips the sign of each family's summed difference, and the interval is "
            "extended to zero if the test does not reject."
        )
    if any(source.unmatched for source in analysis.sources):
        yield (
            "Policies whose trials are unmatched are compared as independent samples. The test deals their "
            "trials out again between the two, which for success is Fisher's exact test. The interval "
            "combines a beta interval for each policy's score. For any other outcome, p is raised to the "
            "error rate at which that interval excludes zero."
        )
    if analysis.stopping:
        yield (
            "A study that can stop early treats its primary outcome differently. It bets on each family's "
            "difference in the planned order, so that its tests and intervals hold wherever it stops. Its "
            "tests share the error rate of 5% equally."
        )
    yield (
        "A conclusion needs a p below 0.05 after correction for the number of planned tests, and an interval "
        "that excludes zero. “Cannot tell” does not mean “equal”: the interval shows how large a difference "
        "is still plausible."
    )


def _scores(analysis: Analysis) -> Iterator[str]:
    if analysis.sources[0].has_trajectories:
        yield (
            "Trials that share a case form a family, and every interval allows for a family's trials going "
            "together. A rate has a 95% Wilson interval."
        )
    else:
        yield (
            "A rate is successes over scored trials, with a 95% Wilson interval, which treats trials as "
            "independent."
        )
    if any(metric.kind != "rate" for metric in analysis.spec.metrics):
        yield (
            "A mean has a beta interval that allows for values that the sample has not yet shown: out to the "
            "metric's limits or, if it has none, to half the observed range beyond each end. A metric is "
            "averaged over the attempts that have it, and each figure gives its own count."
        )
    if len(analysis.tasks) > 1:
        yield "Totals pool trials, so tasks count equally when they have equal numbers of trials."
