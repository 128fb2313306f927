"""Goal-directed planning: which actions lead to a goal."""

import math
from itertools import product

import numpy as np

from proctor.core.navigation import Pose2D
from proctor.eval_protocols.campus.qa.moves import in_words, points_at, polar, route, spot_at, turn
from proctor.eval_protocols.campus.qa.questions import Figure, Marker, QuestionVariant, marked_view
from proctor.eval_protocols.campus.qa.visibility import UnsuitablePlaceError, VisibilityChecker, first
from proctor.sim.splat.walking.actions import Action

_PLANS_DRAWN = 1000
_STARTS_DRAWN = 100


def reach_marker(checker: VisibilityChecker, rng: np.random.Generator) -> list[QuestionVariant]:
    """The plans end near and far, to the left and to the right. A plan's first turn may be either way."""
    design = checker.design
    start, longest_m = checker.site.random_place(rng), math.ceil(max(design.goal_distances_m))
    swings_deg = rng.choice(np.outer((1, -1), design.plan_turns_deg).ravel(), (_PLANS_DRAWN, 2))
    legs_m = rng.integers(1, longest_m, (_PLANS_DRAWN, 2), endpoint=True)
    ends = polar(legs_m, swings_deg.cumsum(axis=1)).sum(axis=1)
    text = "The dot marks your goal, on the ground. Which plan ends there?"
    variants, goals = [], []
    for metres, side in product(design.goal_distances_m, (1, -1)):
        fit = abs(abs(ends) / metres - 1) <= design.goal_slack
        fit &= abs(np.angle(ends, deg=True) - side * design.goal_bearing_deg) <= design.goal_slack_deg
        chosen = first(np.flatnonzero(fit), checker.open_ground(start, ends[fit]))
        plan = _two_legs(swings_deg[chosen].tolist(), legs_m[chosen].tolist())
        checker.require_clear_path(route(start, plan))
        goals.append(spot_at(start, ends[chosen]))
        variants.append(QuestionVariant(in_words(plan).capitalize(), text, marked_view(start, goals[-1])))
    checker.require_bare_ground(checker.preview_at(start), goals)
    return variants


def detour(checker: VisibilityChecker, rng: np.random.Generator) -> list[QuestionVariant]:
    """Two plans end at the goal, as mirror images, and one of those is blocked. The others end far away."""
    leg_m = float(rng.choice(checker.design.detour_legs_m))
    swerve_deg = int(rng.choice(checker.design.detour_swerves_deg))
    text = (
        "You stand where the arrow on the map begins, facing along it. The dot is your goal. "
        "Which plan reaches the goal without entering a hatched area?"
    )
    variants = []
    for bearing_deg, side in product(rng.choice([0, 90, -90], 2, replace=False).tolist(), (1, -1)):
        start = _beside_an_obstacle(checker, rng, leg_m, bearing_deg, side * swerve_deg)
        plan = _two_legs([bearing_deg + side * swerve_deg, -2 * side * swerve_deg], [leg_m, leg_m])
        marks = Marker(place=start), Marker(place=spot_at(route(start, plan)[-1], 0))
        map_figure = Figure(
            kind="map", place=spot_at(start, 0), side_m=4.5 * leg_m, obstacles=True, marks=marks
        )
        variants.append(QuestionVariant(in_words(plan).capitalize(), text, {"map": map_figure}))
    return variants


def _two_legs(swings_deg: list[float], legs_m: list[float]) -> list[Action]:
    return [
        action
        for left_deg, metres in zip(swings_deg, legs_m, strict=True)
        for action in (turn(left_deg), Action("forward", metres))
    ]


def _beside_an_obstacle(
    checker: VisibilityChecker, rng: np.random.Generator, leg_m: float, bearing_deg: float, swerve_deg: float
) -> Pose2D:
    """A start from which this swerve is well clear, and the opposite one runs well into an obstacle."""
    along = np.linspace(0, leg_m, round(leg_m * 10))
    ways = [
        np.r_[polar(along, out_deg), polar(leg_m, out_deg) + polar(along, 2 * bearing_deg - out_deg)]
        for out_deg in (bearing_deg + swerve_deg, bearing_deg - swerve_deg)
    ]
    margin_m = checker.design.detour_margin_m
    for _ in range(_STARTS_DRAWN):
        start = checker.site.random_place(rng)
        clear_m, blocked_m = checker.geometry.clearance_m(points_at(start, ways)).min(axis=1)
        if clear_m >= margin_m and blocked_m <= -margin_m:
            return start
    raise UnsuitablePlaceError
