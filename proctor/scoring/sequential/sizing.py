"""How long a study that stops early will be, and how long it must be allowed to be. All by seeded simulation.

Unless `correlation` is given, the simulated policies get no help from pairing, and a family succeeds or fails
as one. Real studies are usually shorter.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from proctor.core.seeds import stream
from proctor.scoring.intervals import ALPHA
from proctor.scoring.power import POWER
from proctor.scoring.sequential.betting import BestPolicySearch, Floats, SequentialTests, relative_sizes
from proctor.study.stopping import Goal, Stopping

_FEWEST_FAMILIES = 10
_SMALLEST_SIMULATED_GAP = 0.15
_PICKED_BY_THE_LEADER_ALONE = 0.985
"""The deadline of `goal=best` is where a fixed design would be right this often. Drops err in the rest."""


@dataclass(frozen=True)
class SimulatedCost:
    """What a plan is expected to take, if one policy leads the others by a given gap."""

    attempts: float
    """The mean number, voids aside."""
    families: float
    chance: float
    """That a given true difference is concluded, or that the leader is picked."""


def families_needed(
    gap: float,
    goal: Goal = "compare",
    policies: int = 2,
    stages: int = 0,
    *,
    tests: int = 0,
    correlation: float = 0,
) -> int:
    """The number of single trials to plan for each policy, for a gap in points.

    That gives each comparison 80% power at the gap, or picks a policy that leads by the gap 95% of the time.
    With `stages`, the outcome is progress, and attempts are taken to end at every stage alike.
    `tests` is how many share the error rate, if that is not one for each pair of policies.
    """
    share = Stopping(gap=gap, goal=goal).share
    if goal == "best":
        return _fixed_size_to_pick(share, max(policies, 2), stages, correlation, _PICKED_BY_THE_LEADER_ALONE)
    # Below this gap the size grows a little faster than 1 / gap², and simulating it would take seconds.
    simulated = max(share, _SMALLEST_SIMULATED_GAP)
    size = _size_to_conclude(simulated, tests or max(math.comb(policies, 2), 1), stages, correlation)
    return math.ceil(size * math.pow(simulated / share, 2.17))


def fixed_families_needed(rule: Stopping, policies: int, tests: int, stages: int = 0) -> int:
    """About how many families a study that cannot stop would need, for the same error rate and power."""
    if rule.goal == "best":
        return _fixed_size_to_pick(rule.share, policies, stages, 0, 1 - ALPHA)
    size = (ndtri(1 - ALPHA / tests / 2) + ndtri(POWER)) ** 2 * _variance(rule.share, stages, 0)
    # An exact test of successes is more cautious than the normal approximation.
    return math.ceil(size / rule.share**2 + (2 / rule.share if stages < 2 else 2))


def forecast(
    rule: Stopping,
    true_gap: float,
    policies: int,
    sizes: Floats,
    trials: Sequence[int],
    stages: int = 0,
) -> SimulatedCost:
    """Simulate a plan whose families have `trials` trials each, in order.

    `sizes` has a row for each family: its trials of the primary outcome, then its pairs in each planned
    comparison of conditions. Those comparisons are given the true gap too.
    """
    weights, gap = relative_sizes(sizes), true_gap / 100
    means = [0.5 + gap / 2, *[0.5 - gap / 2] * (policies - 1)]
    simulate = _forecast_a_pick if rule.goal == "best" else _forecast_tests
    running, chance = simulate(rule.share, means, weights, stages)
    attempts = running.mean(axis=1) @ np.asarray(trials[: len(running)])
    return SimulatedCost(float(attempts), float((running > 0).mean(axis=1).sum()), chance)


def outcomes(
    means: Sequence[float], stages: int, correlation: float, studies: int, *seed: str
) -> Iterator[Floats]:
    """One family after another, with a row for each study and a column for each policy.

    An outcome is a normal variable cut into steps. `correlation` is the share of it that the scene decides.
    """
    rng, cuts = stream("stopping", *seed), _cuts(stages)
    shifts = np.array([_shift(mean, stages) for mean in means])
    while True:
        normal = rng.standard_normal((studies, len(means) + 1))
        skill = shifts + math.sqrt(correlation) * normal[:, :1] + math.sqrt(1 - correlation) * normal[:, 1:]
        yield np.searchsorted(cuts, skill) / len(cuts)


def _forecast_tests(gap: float, means: Sequence[float], weights: Floats, stages: int) -> tuple[Floats, float]:
    """How many policies run each family in each study, and how often the first test concludes."""
    policies, comparisons = len(means), weights.shape[1] - 1
    pairs = list(combinations(range(policies), 2))
    columns = [0] * len(pairs) + [column for column in range(1, comparisons + 1) for _ in means]
    extra = len(columns) - len(pairs)
    pairs += [(policies + 2 * test, policies + 2 * test + 1) for test in range(extra)]
    gap_itself = 2 * means[0] - 1
    sides = [*means, *[0.5 + gap_itself / 2, 0.5 - gap_itself / 2] * extra]
    (first, second), planned, studies = np.array(pairs).T, weights[:, columns], _studies(4 * len(pairs))
    tests, going, running = SequentialTests(planned, gap, studies=studies), np.ones(studies, dtype=bool), []
    concluded = np.zeros(studies, dtype=bool)
    for weight, family in zip(planned, outcomes(sides, stages, 0, studies, "forecast"), strict=False):
        running.append(going * float(policies))
        tests.add(weight * (family[:, first] - family[:, second]), weight)
        concluded |= going & (tests.sign[:, 0] > 0 if gap_itself else tests.sign.any(axis=1))
        going = ~tests.decided.all(axis=1)
        if not going.any():
            break
    return np.array(running), float(concluded.mean())


def _forecast_a_pick(
    gap: float, means: Sequence[float], weights: Floats, stages: int
) -> tuple[Floats, float]:
    """How many policies run each family in each study, and how often the leader is picked."""
    studies = _studies(len(means) ** 2 // 3)
    selection, running = BestPolicySearch(weights[:, 0], gap, len(means), studies=studies), []
    for weight, family in zip(weights[:, 0], outcomes(means, stages, 0, studies, "forecast"), strict=False):
        left = selection.running.sum(axis=1)
        if left.max() == 1:
            break
        running.append(np.where(left > 1, left, 0.0))
        selection.running &= ~selection.add(weight * family, weight)
    tied = selection.leaders
    return np.array(running), float((tied[:, 0] / tied.sum(axis=1)).mean())


def _studies(cost: int) -> int:
    """As many as a fraction of a second allows."""
    return min(max(8000 // cost, 100), 1000)


@cache
def _size_to_conclude(gap: float, tests: int, stages: int, correlation: float) -> int:
    """Power rises with the size about as in a fixed design, so each simulation says how far to move."""
    level, studies = ndtri(1 - ALPHA / tests / 2), 3000
    size = 1.3 * (level + ndtri(POWER)) ** 2 * _variance(gap, stages, correlation) / gap**2
    for _ in range(3):
        planned = np.ones((max(math.ceil(size), _FEWEST_FAMILIES), 1))
        test = SequentialTests(planned, gap, tests=tests, studies=studies)
        families = outcomes([0.5 + gap / 2, 0.5 - gap / 2], stages, correlation, studies, "sizing")
        concluded = np.zeros((studies, 1), dtype=bool)
        for weight, family in zip(planned, families, strict=False):
            going = ~test.decided
            test.add(family[:, :1] - family[:, 1:], weight)
            concluded |= going & (test.sign > 0)
        power = min(max(float(concluded.mean()), 0.3), 0.99)
        # A point more than is asked for, since the simulation has its own error.
        size = len(planned) * ((level + ndtri(POWER + 0.01)) / (level + ndtri(power))) ** 2
    return max(math.ceil(size), _FEWEST_FAMILIES)


def _fixed_size_to_pick(gap: float, policies: int, stages: int, correlation: float, chance: float) -> int:
    """Bechhofer's size for picking the highest mean, when one policy leads all the others by the gap."""
    points, weights = np.polynomial.hermite_e.hermegauss(60)
    lead = brentq(lambda h: np.average(ndtr(points + h) ** (policies - 1), weights=weights) - chance, 0, 20)
    return max(math.ceil(lead**2 * _variance(gap, stages, correlation) / 2 / gap**2), _FEWEST_FAMILIES)


def _variance(gap: float, stages: int, correlation: float) -> float:
    """Of the difference between two policies on one trial."""
    family = next(outcomes([0.5 + gap / 2, 0.5 - gap / 2], stages, correlation, 50_000, "variance"))
    return float(np.var(family[:, 0] - family[:, 1]))


def _cuts(stages: int) -> Floats:
    """Where a standard normal variable is cut, so that an average policy ends at every stage alike."""
    steps = max(stages, 1)
    return np.asarray(ndtri(np.arange(1, steps + 1) / (steps + 1)))


def _shift(mean: float, stages: int) -> float:
    cuts, inside = _cuts(stages), min(max(mean, 1e-9), 1 - 1e-9)
    return float(brentq(lambda shift: ndtr(shift - cuts).mean() - inside, -20, 20))
