"""The caveats about policies that a person played."""

from collections.abc import Iterator

from proctor.core.utils.words import counted
from proctor.scoring.analysis import Analysis
from proctor.scoring.policy_results import PolicyResults
from proctor.scoring.report.wording import listed
from proctor.study.origins import is_a_person, was_imported


def people_caveats(analysis: Analysis) -> Iterator[str]:
    people = [
        policy
        for policy in analysis.policies
        if is_a_person(policy.entry) and not all(was_imported(o.attempt) for o in policy.attempts)
    ]
    if not people:
        return
    yield (
        f"Played by a person: {listed([policy.name for policy in people])}. They were shown the pictures and "
        "text that a model is sent, under the same limits. Unlike a model, a person remembers the scene from "
        "one trial to the next."
    )
    if any(_has_repeats(policy) for policy in people):
        yield (
            "A person played the same case in several settings, and may have remembered its route. So their "
            "differences between settings do not measure what each setting adds."
        )
    if shares := [f"{counted(n, 'trial')} of {p.name}" for p in people if (n := _interrupted(p))]:
        yield (
            f"Interrupted and taken up again: {listed(shares)}. Such a trial goes on from where it was left. "
            "In Unity or after a crash it may start again, which gives the person a second look."
        )


def _has_repeats(policy: PolicyResults) -> bool:
    return any(outcome.trial.paired_with for outcome in policy.outcomes.values())


def _interrupted(policy: PolicyResults) -> int:
    voided = {outcome.trial.id for outcome in policy.attempts if outcome.attempt.void}
    return sum(outcome.trial.id in voided for outcome in policy.outcomes.values())
