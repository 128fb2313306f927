"""How often the report's paired comparison errs, on simulated studies whose truth is known.

Every replicate goes through `proctor.scoring.paired.compare`, as a report's numbers do. The peer is the
task-stratified paired bootstrap, applied to every sample.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import ndtri

from proctor.core.seeds import stream
from proctor.scoring.intervals import ALPHA, stratified_bootstrap
from proctor.scoring.paired import compare

MOST_FALSE_POSITIVES, LEAST_COVERAGE = 0.06, 0.93
PAIRS = (10, 12, 30, 60, 120, 300)
RATES = (
    (0.5, 0.5),
    (0.8, 0.8),
    (0.95, 0.95),
    (0.6, 0.5),
    (0.8, 0.4),
    (0.95, 0.85),
    (0.95, 0.5),
    (0.95, 0.05),
)
TASKS = (1, 6)


@dataclass(frozen=True)
class Families:
    """Each outcome is a thresholded normal variable. The rest are shares of its variance."""

    sizes: tuple[int, ...]
    """Pairs in each family, repeated until the study is full."""
    shared: float = 0.0
    """A family's difficulty, the same for both sides."""
    interaction: tuple[float, float] = (0.0, 0.0)
    """Each side's own luck with a family."""


STRUCTURES = {
    "independent pairs": Families((1,)),
    "correlated pairs": Families((1,), shared=0.7),
    "families of 4": Families((4,), shared=0.6),
    "families of 2, interaction": Families((2,), shared=0.2, interaction=(0.6, 0.6)),
    "families of 5, interaction": Families((5,), interaction=(0.95, 0.95)),
    "mixed sizes, interaction": Families((1, 1, 2, 1, 4, 1, 1, 8), shared=0.2, interaction=(0.6, 0.6)),
    "one-sided interaction": Families((4,), interaction=(0.0, 0.95)),
}


@dataclass(frozen=True)
class Scenario:
    structure: str
    pairs: int
    rates: tuple[float, float]
    tasks: int


@dataclass(frozen=True)
class Errors:
    coverage: float
    bootstrap_coverage: float
    concluded: float
    """The share of studies that would name a winner, were this their only planned test."""
    rejected: float
    """The share with p below 0.05, whatever the interval says."""


def scenarios() -> Iterator[Scenario]:
    return (Scenario(*settings) for settings in product(STRUCTURES, PAIRS, RATES, TASKS))


def simulate(scenario: Scenario, replicates: int) -> Errors:
    structure, rng = STRUCTURES[scenario.structure], stream("calibration", repr(scenario), replicates)
    family = np.repeat(np.arange(scenario.pairs), np.resize(structure.sizes, scenario.pairs))[
        : scenario.pairs
    ]
    task = family * scenario.tasks // (family[-1] + 1)
    task = np.unique(task, return_inverse=True)[1]

    def per_family() -> np.ndarray:
        return rng.standard_normal((replicates, family[-1] + 1))[:, family]

    difficulty, sides, truth = per_family(), [], 0.0
    for sign, rate, own in zip((1, -1), scenario.rates, structure.interaction, strict=True):
        # Tasks differ in difficulty, by as much as the rate leaves room for.
        rates = rate + min(rate, 1 - rate) * 0.6 * np.linspace(-1, 1, task[-1] + 1)[task] * (task[-1] > 0)
        noise = rng.standard_normal(difficulty.shape) * np.sqrt(1 - structure.shared - own)
        latent = np.sqrt(structure.shared) * difficulty + np.sqrt(own) * per_family() + noise
        sides.append((latent < ndtri(rates)).astype(int))
        truth += sign * rates.mean()

    tallies = []
    for differences in sides[0] - sides[1]:
        found = compare(differences, family, task)
        counts = np.bincount(3 * task + differences + 1, minlength=3 * (task[-1] + 1)).reshape(-1, 3)
        covered = (
            low - 1e-9 <= truth <= high + 1e-9
            for low, high in ((found.low, found.high), stratified_bootstrap(counts))
        )
        tallies.append((*covered, found.established(found.p), found.p < ALPHA))
    return Errors(*np.mean(tallies, axis=0).tolist())


def measure(scenario: Scenario, replicates: int) -> Errors:
    """Within two standard errors of a limit, or past it, a scenario is run again for longer."""
    for length in (replicates, 5 * replicates, 40 * replicates):
        errors, null = simulate(scenario, length), scenario.rates[0] == scenario.rates[1]
        doubt = 2 * np.sqrt(LEAST_COVERAGE * (1 - LEAST_COVERAGE) / length)
        if errors.coverage > LEAST_COVERAGE + doubt and not (
            null and errors.rejected > MOST_FALSE_POSITIVES - doubt
        ):
            break
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=250)
    replicates = parser.parse_args().replicates
    results = {scenario: measure(scenario, replicates) for scenario in scenarios()}
    groups = defaultdict(list)
    for scenario in results:
        groups[scenario.structure].append(scenario)
    for scenario in results:
        groups[f"{scenario.pairs} pairs"].append(scenario)
    print(f"{len(results)} scenarios; the worst of each group")
    print(f"{'':28}{'false conclusions':>18}{'p < 0.05':>10}{'coverage':>10}{'bootstrap alone':>17}")
    for name, members in (groups | {"all": list(results)}).items():
        nulls = [results[s] for s in members if s.rates[0] == s.rates[1]]
        worst = Errors(
            min(results[s].coverage for s in members),
            min(results[s].bootstrap_coverage for s in members),
            max(errors.concluded for errors in nulls),
            max(errors.rejected for errors in nulls),
        )
        print(
            f"{name:28}{worst.concluded:18.1%}{worst.rejected:10.1%}{worst.coverage:10.1%}{worst.bootstrap_coverage:17.1%}"
        )
    if worst.concluded >= MOST_FALSE_POSITIVES or worst.coverage <= LEAST_COVERAGE:
        raise SystemExit("A limit was crossed.")


if __name__ == "__main__":
    main()
