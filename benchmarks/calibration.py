"""How often the report's comparisons err, on simulated studies whose truth is known.

Every replicate goes through the function that a report's numbers do. The parts are `paired` (success, beside
the task-stratified bootstrap), `paired_means` (progress and time, beside the paired t) and `independent`
(unmatched trials, beside Welch's t).
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement, product

import numpy as np
from scipy.special import ndtri, stdtrit

from benchmarks.mean_coverage import POPULATIONS, Population
from proctor.core.seeds import stream
from proctor.scoring.independent import IndependentSample, compare_independent
from proctor.scoring.intervals import ALPHA, stratified_bootstrap
from proctor.scoring.means import Floats, compare_means
from proctor.scoring.paired import Difference, compare
from proctor.study.measures import SUCCESS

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
    peer_coverage: float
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


def _success(rate: float) -> Population:
    return Population(SUCCESS, rate, lambda random, n: (random.random(n) < rate).astype(float))


OUTCOMES = {
    "success": {f"{rate:.0%}": _success(rate) for rate in (0.05, 0.3, 0.5, 0.8, 0.95)},
    "progress": {name: found for name, found in POPULATIONS.items() if name.startswith("Progress")},
    "time": {name: found for name, found in POPULATIONS.items() if name.startswith("Time")},
}
MEAN_PAIRS, _POOL = (10, 15, 25, 100), 20_000
UNMATCHED_SIZES = ((10, 10), (10, 15), (10, 100), (30, 50), (100, 150))
UNMATCHED_STRUCTURES = ("one task", "families of 4 on one side", "two tasks in opposite mixes")


def simulate_paired_means(sides: Sequence[Population], pairs: int, alike: bool, replicates: int) -> Errors:
    """If the sides are `alike`, a scene that suits one suits the other in 80% of the trials."""
    random = stream("paired means", repr([side.mean for side in sides]), pairs, alike, replicates)
    pools, tallies = [np.sort(side.draw(stream("pool"), _POOL)) for side in sides], []
    for _ in range(replicates):
        ranks = random.integers(_POOL, size=(2, pairs))
        ranks[1] = np.where(random.random(pairs) < 0.8 * alike, ranks[0], ranks[1])
        first, second = (pool[chosen] for pool, chosen in zip(pools, ranks, strict=True))
        found = compare_means(first, second, np.arange(pairs), np.zeros(pairs), sides[0].metric)
        half = stdtrit(pairs - 1, 0.975) * (first - second).std(ddof=1) / np.sqrt(pairs)
        tallies.append(_tally(found, pools[0].mean() - pools[1].mean(), found.value, half))
    return Errors(*np.mean(tallies, axis=0).tolist())


def simulate_independent(
    sides: Sequence[Population], sizes: Sequence[int], structure: str, replicates: int
) -> Errors:
    """In a second task both policies do as badly as they can in half of the trials, which halves the gap."""
    random = stream("independent", repr([side.mean for side in sides]), repr(sizes), structure, replicates)
    metric, tallies = sides[0].metric, []
    families = [np.arange(size) for size in sizes]
    if structure == "families of 4 on one side":
        families[1] //= 4
    strata = [np.zeros(size, int) for size in sizes]
    if structure == "two tasks in opposite mixes":
        strata = [(np.arange(n) < share * n).astype(int) for n, share in zip(sizes, (0.2, 0.8), strict=True)]
    counts = [np.bincount(each) for each in strata]
    weights = counts[0] * counts[1] / (counts[0] + counts[1])
    truth = (sides[0].mean - sides[1].mean) * np.average([1, 0.5][: len(weights)], weights=weights)
    for _ in range(replicates):
        samples = []
        for side, family, stratum in zip(sides, families, strata, strict=True):
            values = side.draw(random, family[-1] + 1)[family]
            values[random.random(len(values)) < stratum / 2] = metric.worst
            samples.append(IndependentSample(values, family, stratum))
        found, _ = compare_independent(samples[0], samples[1], metric)
        tallies.append(_tally(found, truth, *_welch(samples[0].values, samples[1].values)))
    return Errors(*np.mean(tallies, axis=0).tolist())


def _welch(first: Floats, second: Floats) -> tuple[float, float]:
    """The difference of the means, and half the width of its 95% interval."""
    variances = np.array([side.var(ddof=1) / len(side) for side in (first, second)]) + 1e-20
    freedom = variances.sum() ** 2 / (variances**2 / (len(first) - 1, len(second) - 1)).sum()
    return first.mean() - second.mean(), stdtrit(freedom, 0.975) * np.sqrt(variances.sum())


def _tally(found: Difference, truth: float, peer: float, peer_half_width: float) -> tuple[bool, ...]:
    covered = found.low - 1e-9 <= truth <= found.high + 1e-9
    return covered, abs(peer - truth) <= peer_half_width + 1e-9, found.established(found.p), found.p < ALPHA


@dataclass(frozen=True)
class Case:
    groups: tuple[str, ...]
    """The rows of the printed table that it counts in."""
    null: bool
    simulate: Callable[[int], Errors]
    settles_p: bool = False
    """Whether to run on until the error rate of p alone is known closely too, which takes far longer."""


def paired_case(scenario: Scenario) -> Case:
    groups = (scenario.structure, f"{scenario.pairs} pairs")
    return Case(groups, scenario.rates[0] == scenario.rates[1], partial(simulate, scenario), settles_p=True)


def paired_cases() -> Iterator[Case]:
    return map(paired_case, scenarios())


def _sides(outcomes: Iterable[str]) -> Iterator[tuple[str, tuple[Population, Population], bool]]:
    """Each pair of populations of one outcome, and whether their means are equal."""
    for outcome in outcomes:
        for first, second in combinations_with_replacement(OUTCOMES[outcome].values(), 2):
            yield outcome, (first, second), abs(first.mean - second.mean) < 1e-9


def paired_means_cases() -> Iterator[Case]:
    for (outcome, sides, null), pairs, alike in product(
        _sides(("progress", "time")), MEAN_PAIRS, (False, True)
    ):
        yield Case((f"{outcome}, {pairs} pairs",), null, partial(simulate_paired_means, sides, pairs, alike))


def independent_cases() -> Iterator[Case]:
    for (outcome, sides, null), sizes, structure in product(
        _sides(OUTCOMES), UNMATCHED_SIZES, UNMATCHED_STRUCTURES
    ):
        groups = (outcome, structure, "{} and {} trials".format(*sizes))
        yield Case(groups, null, partial(simulate_independent, sides, sizes, structure))


PARTS = {"paired": paired_cases, "paired_means": paired_means_cases, "independent": independent_cases}


def measure(case: Case, replicates: int) -> Errors:
    """Within two standard errors of a limit, or past it, a case is run again for longer."""
    for length in (replicates, 5 * replicates, 40 * replicates):
        errors = case.simulate(length)
        false = errors.rejected if case.settles_p else errors.concluded
        doubt = 2 * np.sqrt(LEAST_COVERAGE * (1 - LEAST_COVERAGE) / length)
        if errors.coverage > LEAST_COVERAGE + doubt and not (
            case.null and false > MOST_FALSE_POSITIVES - doubt
        ):
            break
    return errors


def run_part(name: str, replicates: int) -> bool:
    """Print the part's table. Returns whether it stayed within the limits."""
    results = {case: measure(case, replicates) for case in PARTS[name]()}
    groups = defaultdict(list)
    for column in range(len(next(iter(results)).groups)):
        for case in results:
            groups[case.groups[column]].append(case)
    print(f"{name}: {len(results)} scenarios; the worst of each group")
    print(f"{'':28}{'false conclusions':>18}{'p < 0.05':>10}{'coverage':>10}{'of the peer':>13}")
    for group, members in (groups | {"all": list(results)}).items():
        nulls = [results[case] for case in members if case.null]
        worst = Errors(
            min(results[case].coverage for case in members),
            min(results[case].peer_coverage for case in members),
            max(errors.concluded for errors in nulls),
            max(errors.rejected for errors in nulls),
        )
        print(
            f"{group:28}{worst.concluded:18.1%}{worst.rejected:10.1%}{worst.coverage:10.1%}{worst.peer_coverage:13.1%}"
        )
    return worst.concluded < MOST_FALSE_POSITIVES and worst.coverage > LEAST_COVERAGE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(PARTS), help="by default, all of them")
    parser.add_argument("--replicates", type=int, default=250)
    arguments = parser.parse_args()
    if failed := [name for name in arguments.parts or PARTS if not run_part(name, arguments.replicates)]:
        raise SystemExit(f"A limit was crossed in: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
