"""What a plan that stops early is expected to take, before any of it is run."""

from dataclasses import dataclass

import numpy as np

from proctor.scoring.intervals import ALPHA
from proctor.scoring.power import POWER, Detectable
from proctor.scoring.sequential import sizing
from proctor.scoring.sequential.monitor import StoppingPlan
from proctor.study.stopping import Stopping

_TRUE_GAPS = (0, 0.5, 1, 1.5, 2.5)
"""As multiples of the planned gap."""
_WORTH_CALLING_A_SAVING = 0.95


@dataclass(frozen=True)
class ExpectedCost:
    """The mean cost of a study in which one policy leads the others by `true_gap` points."""

    true_gap: float
    attempts: float
    robot_hours: float
    chance: float
    """That the leader's difference from a given policy is concluded, or that the leader is picked."""


@dataclass(frozen=True)
class Outlook:
    """What a study that stops early is expected to take, and whether its plan is large enough."""

    rule: Stopping
    expected: tuple[ExpectedCost, ...]
    most_attempts: int
    fixed_attempts: int
    """About how many a study that cannot stop would need, for the same gap, error rate and power."""
    savings: str
    """In words, with the true gaps at which stopping would save nothing."""
    power: Detectable


def simulated(plan: StoppingPlan, true_gap: float) -> sizing.SimulatedCost:
    trials = [len(family) for family in plan.families]
    return sizing.forecast(plan.rule, true_gap, len(plan.policies), plan.sizes, trials, plan.stages)


def fixed_attempts(plan: StoppingPlan) -> int:
    """What a study with families like these would need if it could not stop."""
    policies, weights = len(plan.policies), plan.primary_weights
    families = sizing.fixed_families_needed(plan.rule, policies, len(plan.questions), plan.stages)
    effective_families = float(weights.sum() ** 2 / np.sum(weights**2))
    return policies * round(families * len(plan.place) / effective_families)


def outlook(plan: StoppingPlan, attempt_s: float, setups_s: float) -> Outlook:
    """`setups_s` is the time that it takes to build every scene of the plan."""
    expected = []
    for true_gap in dict.fromkeys(min(round(plan.rule.gap * times, 2), 100) for times in _TRUE_GAPS):
        found = simulated(plan, true_gap)
        robot_s = found.attempts * attempt_s + setups_s * found.families / len(plan.families)
        expected.append(ExpectedCost(true_gap, found.attempts, robot_s / 3600, found.chance))
    most, fixed = len(plan.policies) * len(plan.place), fixed_attempts(plan)
    at_the_gap = expected[_TRUE_GAPS.index(1)].chance
    return Outlook(
        plan.rule, tuple(expected), most, fixed, _savings(expected, most, fixed), _power(plan, at_the_gap)
    )


def _savings(expected: list[ExpectedCost], most: int, fixed: int) -> str:
    without = (
        f"A study that cannot stop would need about {fixed:,} attempts for this gap."
        if fixed < most
        else f"Without stopping, this plan takes {most:,} attempts."
    )
    gaps = [f"{e.true_gap:g}" for e in expected if e.attempts >= _WORTH_CALLING_A_SAVING * min(most, fixed)]
    if not gaps:
        return f"{without} Stopping is expected to take fewer at each of these gaps."
    listed = " or ".join(filter(None, [", ".join(gaps[:-1]), gaps[-1]]))
    return f"{without} Stopping would save next to nothing at a true gap of {listed} points."


def _power(plan: StoppingPlan, chance: float) -> Detectable:
    rule, is_a_pick = plan.rule, plan.rule.goal == "best"
    does = "picks a policy that leads by" if is_a_pick else "concludes a true gap of"
    words = f"This plan {does} {rule.gap:g} points about {chance:.0%} of the time."
    # Within the simulation's own error of what `families_needed` aims at.
    is_enough = chance >= (1 - ALPHA - 0.02 if is_a_pick else POWER - 0.05)
    if not is_enough:
        aim = 1 - ALPHA if is_a_pick else POWER
        needed = sizing.families_needed(
            rule.gap, rule.goal, len(plan.policies), plan.stages, tests=len(plan.questions)
        )
        words += (
            f" For {aim:.0%} it would need about {needed:,} families of equal size in the primary outcome, "
            f"and it has {np.count_nonzero(plan.primary_weights):,}."
        )
        if len(sizes := np.unique(plan.sizes[plan.sizes[:, 0] > 0, 0])) > 1:
            words += (
                f" Its families have {sizes[0]:g} to {sizes[-1]:g} trials, which makes them count for less."
            )
    ends = "attempts that end at every stage alike" if plan.stages > 1 else "rates either side of 50%"
    words += f" The figures assume {ends}, no help from pairing, and families that succeed or fail as one."
    return Detectable(rule.share if is_enough else None, words)
