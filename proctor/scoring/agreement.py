"""How far raters agree beyond chance. docs/reference/statistics.md gives the formulas."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean
from typing import Literal

from proctor.study.labels import Consensus
from proctor.study.snapshot import Snapshot

_Z = 1.96
_FEWEST_FOR_AN_INTERVAL = 30

type Ratings = Mapping[str, str]
"""The category that each rater gave one rollout."""


@dataclass(frozen=True)
class Kappa:
    """A kappa statistic: how far raters agree beyond chance."""

    method: Literal["Cohen", "Fleiss"]
    rollouts: int
    observed: float | None = None
    """The share of pairs of ratings that agree."""
    value: float | None = None
    standard_error: float = 0.0
    undefined: str = ""
    """The reason, if `value` is None."""
    weighted: bool = False
    """Whether a near miss counts as partial agreement, in `observed` too."""

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The 95% normal interval. None for a small or unanimous sample, where it would mean nothing."""
        if self.value is None or self.rollouts < _FEWEST_FOR_AN_INTERVAL or self.standard_error < 1e-9:
            return None
        half_width = _Z * self.standard_error
        return max(-1.0, self.value - half_width), min(1.0, self.value + half_width)

    def describe(self) -> str:
        if self.value is None:
            return f"Undefined: {self.undefined}."
        interval = f" ({self.bounds[0]:.2f} to {self.bounds[1]:.2f})" if self.bounds else ""
        name = "weighted kappa" if self.weighted else "kappa"
        return f"{self.method}'s {name} {self.value:.2f}{interval}".replace("Fleiss's", "Fleiss'")


@dataclass(frozen=True)
class Agreement:
    """The agreement of some raters on one question, with the attempts that they all rated."""

    about: str
    raters: tuple[str, ...]
    attempts: tuple[int, ...]
    kappa: Kappa


def cohen(pairs: Sequence[tuple[str, str]]) -> Kappa:
    firsts, seconds = Counter(first for first, _ in pairs), Counter(second for _, second in pairs)
    return _kappa(
        "Cohen",
        [float(first == second) for first, second in pairs],
        [(seconds[first] + firsts[second]) / (2 * len(pairs)) for first, second in pairs],
    )


def weighted_cohen(pairs: Sequence[tuple[float, float]]) -> Kappa:
    """Cohen's kappa with linear weights, for ratings from 0 to 1. Two agree by 1 minus their distance."""
    firsts, seconds = Counter(first for first, _ in pairs), Counter(second for _, second in pairs)

    def by_chance(rating: float, others: Counter[float]) -> float:
        return sum(count * (1 - abs(rating - other)) for other, count in others.items()) / len(pairs)

    kappa = _kappa(
        "Cohen",
        [1 - abs(first - second) for first, second in pairs],
        [(by_chance(first, seconds) + by_chance(second, firsts)) / 2 for first, second in pairs],
    )
    return replace(kappa, weighted=True)


def fleiss(rollouts: Sequence[Sequence[str]]) -> Kappa:
    """Fleiss' kappa. Each rollout needs two or more ratings, and has the same weight however many it has."""
    tallies = [Counter(ratings) for ratings in rollouts]
    categories = {category for tally in tallies for category in tally}
    shares = {name: fmean(tally[name] / tally.total() for tally in tallies) for name in categories}
    return _kappa(
        "Fleiss",
        [sum(math.comb(count, 2) for count in t.values()) / math.comb(t.total(), 2) for t in tallies],
        [fmean(shares[category] for category in ratings) for ratings in rollouts],
    )


def agreements(study: Snapshot, by_attempt: Mapping[int, Consensus]) -> list[Agreement]:
    """Agreement on modes, on stages and, if any rater saw a success, on outcomes. Settlements are ignored."""
    fixed_modes = study.manifest.report.vocabulary.codebook.mode_of_condition
    conditions = {trial.id: trial.condition for trial in study.trials}
    modes, outcomes = {}, {}
    for attempt in study.attempts:
        if attempt.id in by_attempt and not attempt.void:
            by_rater = {rater: label.failure_mode for rater, label in by_attempt[attempt.id].ratings.items()}
            outcomes[attempt.id] = {
                rater: "failure" if mode else "success" for rater, mode in by_rater.items()
            }
            # Leave out conditions with a fixed mode, where raters cannot disagree.
            if conditions[attempt.trial] not in fixed_modes:
                modes[attempt.id] = {rater: mode for rater, mode in by_rater.items() if mode}
    raters = sorted({rater for by_rater in outcomes.values() for rater in by_rater})
    any_success = any("success" in by_rater.values() for by_rater in outcomes.values())
    return [
        *_among("Failure mode", raters, modes),
        *(_among("Outcome", raters, outcomes) if any_success else ()),
        *(_on_stages(study, raters, by_attempt) if study.manifest.report.stages else ()),
    ]


def _on_stages(
    study: Snapshot, raters: Sequence[str], by_attempt: Mapping[int, Consensus]
) -> Iterator[Agreement]:
    """A stage is rated as its share of the task, so that tasks with different stages can be pooled."""
    sizes = {trial.id: len(study.manifest.report.stages.get(trial.task, ())) for trial in study.trials}
    rated = {
        attempt.id: {
            rater: count / size
            for rater, label in by_attempt[attempt.id].ratings.items()
            if (count := label.stages_completed if label.failure_mode else size) is not None
        }
        for attempt in study.attempts
        if attempt.id in by_attempt and not attempt.void and (size := sizes[attempt.trial])
    }
    for a, b in combinations(raters, 2):
        both = _rated_by_both(a, b, rated)
        yield Agreement("Stage", (a, b), tuple(both), weighted_cohen(list(both.values())))


def _rated_by_both[T](a: str, b: str, rated: Mapping[int, Mapping[str, T]]) -> dict[int, tuple[T, T]]:
    return {
        attempt: (by_rater[a], by_rater[b])
        for attempt, by_rater in rated.items()
        if a in by_rater and b in by_rater
    }


def _among(about: str, raters: Sequence[str], rated: Mapping[int, Ratings]) -> Iterator[Agreement]:
    if len(raters) > 2:
        shared = {
            attempt: list(by_rater.values()) for attempt, by_rater in rated.items() if len(by_rater) > 1
        }
        yield Agreement(about, tuple(raters), tuple(shared), fleiss(list(shared.values())))
    for a, b in combinations(raters, 2):
        both = _rated_by_both(a, b, rated)
        yield Agreement(about, (a, b), tuple(both), cohen(list(both.values())))


def _kappa(method: Literal["Cohen", "Fleiss"], agreed: Sequence[float], by_chance: Iterable[float]) -> Kappa:
    """Kappa, from each rollout's agreement and its contribution to the agreement expected by chance."""
    count, by_chance = len(agreed), list(by_chance)
    if not count:
        return Kappa(method, 0, undefined="these raters have no rollout in common")
    observed, expected = fmean(agreed), fmean(by_chance)
    if math.isclose(expected, 1):
        return Kappa(method, count, observed, undefined="every rating is the same, so chance explains it all")
    if count == 1:
        return Kappa(method, count, observed, undefined="one rollout cannot show what chance would give")
    value = (observed - expected) / (1 - expected)
    influences = (
        (own - observed - 2 * (1 - value) * (chance - expected)) / (1 - expected)
        for own, chance in zip(agreed, by_chance, strict=True)
    )
    return Kappa(method, count, observed, value, math.hypot(*influences) / count)
