"""How far raters agree beyond chance. docs/reference/statistics.md gives the formulas."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Literal

from proctor.study.labels import Panel
from proctor.study.snapshot import Snapshot

_Z = 1.96
_FEWEST_FOR_AN_INTERVAL = 30

type Ratings = Mapping[str, str]
"""The category that each rater gave one rollout."""


@dataclass(frozen=True)
class Kappa:
    method: Literal["Cohen", "Fleiss"]
    rollouts: int
    observed: float | None = None
    """The share of pairs of ratings that agree."""
    value: float | None = None
    standard_error: float = 0.0
    undefined: str = ""
    """Why it has no value."""

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The normal interval, which says nothing of a small or a unanimous sample."""
        if self.value is None or self.rollouts < _FEWEST_FOR_AN_INTERVAL or self.standard_error < 1e-9:
            return None
        half_width = _Z * self.standard_error
        return max(-1.0, self.value - half_width), min(1.0, self.value + half_width)

    def describe(self) -> str:
        if self.value is None:
            return f"Undefined: {self.undefined}."
        interval = f" ({self.bounds[0]:.2f} to {self.bounds[1]:.2f})" if self.bounds else ""
        return f"{self.method}'s kappa {self.value:.2f}{interval}".replace("Fleiss's", "Fleiss'")


@dataclass(frozen=True)
class Agreement:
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


def fleiss(rollouts: Sequence[Sequence[str]]) -> Kappa:
    """Each rollout has two ratings or more, and weighs the same however many it has."""
    tallies = [Counter(ratings) for ratings in rollouts]
    categories = {category for tally in tallies for category in tally}
    shares = {name: fmean(tally[name] / tally.total() for tally in tallies) for name in categories}
    return _kappa(
        "Fleiss",
        [sum(math.comb(count, 2) for count in t.values()) / math.comb(t.total(), 2) for t in tallies],
        [fmean(shares[category] for category in ratings) for ratings in rollouts],
    )


def agreements(study: Snapshot, panels: Mapping[int, Panel]) -> list[Agreement]:
    """On failure modes and, if any rater saw a success, on outcomes. Settlements play no part."""
    ruled = study.manifest.report.vocabulary.codebook.mode_of_condition
    conditions = {trial.id: trial.condition for trial in study.trials}
    modes, outcomes = {}, {}
    for attempt in study.attempts:
        if attempt.id in panels and not attempt.void:
            said = {rater: label.failure_mode for rater, label in panels[attempt.id].ratings.items()}
            outcomes[attempt.id] = {rater: "failure" if mode else "success" for rater, mode in said.items()}
            # Where a rule leaves no choice of mode, agreeing is no achievement.
            if conditions[attempt.trial] not in ruled:
                modes[attempt.id] = {rater: mode for rater, mode in said.items() if mode}
    raters = sorted({rater for said in outcomes.values() for rater in said})
    any_success = any("success" in said.values() for said in outcomes.values())
    return [
        *_among("Failure mode", raters, modes),
        *(_among("Outcome", raters, outcomes) if any_success else ()),
    ]


def _among(about: str, raters: Sequence[str], rated: Mapping[int, Ratings]) -> Iterator[Agreement]:
    if len(raters) > 2:
        shared = {attempt: list(said.values()) for attempt, said in rated.items() if len(said) > 1}
        yield Agreement(about, tuple(raters), tuple(shared), fleiss(list(shared.values())))
    for a, b in combinations(raters, 2):
        both = {attempt: (said[a], said[b]) for attempt, said in rated.items() if a in said and b in said}
        yield Agreement(about, (a, b), tuple(both), cohen(list(both.values())))


def _kappa(method: Literal["Cohen", "Fleiss"], agreed: Sequence[float], by_chance: Iterable[float]) -> Kappa:
    """From each rollout's agreement, and its contribution to the agreement expected by chance."""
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
