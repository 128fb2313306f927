"""Goal-directed planning: which actions lead to a goal."""

import math
from itertools import product

import numpy as np

from proctor.core.navigation import Pose2D
from proctor.eval_protocols.campus.qa.moves import (
    ORIGIN,
    Offsets,
    in_words,
    points_at,
    polar,
    route,
    spot_at,
    turn,
)
from proctor.eval_protocols.campus.qa.questions import Figure, Marker, QuestionVariant
from proctor.eval_protocols.campus.qa.templates.marked_spot import MOVED, EarlierFrames
from proctor.eval_protocols.campus.qa.visibility import VisibilityChecker, first
from proctor.sim.splat.walking.actions import Action

_PLANS_DRAWN = 1000
_STARTS_DRAWN = 4000
_STEEPER_DEG = 30
_POINTS_ON_A_WAY = 100
_MAP_LEGS = 3


def reach_marker(checker: VisibilityChecker, rng: np.random.Generator) -> list[QuestionVariant]:
    """The plans end near and far, to the left and to the right. A plan's first turn may be either way."""
    design = checker.design
    now, longest_m = checker.site.random_place(rng), math.ceil(max(design.goal_distances_m))
    swings_deg = rng.choice(np.outer((1, -1), design.plan_turns_deg).ravel(), (_PLANS_DRAWN, 2))
    legs_m = rng.integers(1, longest_m, (_PLANS_DRAWN, 2), endpoint=True)
    ends = polar(legs_m, swings_deg.cumsum(axis=1)).sum(axis=1)
    plans, goals = [], []
    for metres, side in product(design.goal_distances_m, (1, -1)):
        fit = abs(abs(ends) / metres - 1) <= design.goal_slack
        fit &= abs(np.angle(ends, deg=True) - side * design.goal_bearing_deg) <= design.goal_slack_deg
        chosen = first(np.flatnonzero(fit), checker.beside_an_obstacle(now, ends[fit]))
        plans.append(_two_legs(swings_deg[chosen].tolist(), legs_m[chosen].tolist()))
        checker.require_clear_path(route(now, plans[-1]))
        goals.append(ends[chosen])
    shown = EarlierFrames(checker, rng, now).of_each(goals)
    text = f"{MOVED} That spot is your goal. Which plan, from where you are now, ends there?"
    return [
        QuestionVariant(in_words(plan).capitalize(), text, figures)
        for plan, figures in zip(plans, shown, strict=True)
    ]


def detour(checker: VisibilityChecker, rng: np.random.Generator) -> list[QuestionVariant]:
    """All four plans end at the goal, and only one is not blocked.

    They pass to the left or to the right, and swing out early or late. Each has its own place in the scene.
    All have one heading, so that the arrow and the dot are at the same pixels whichever is right.
    """
    short_m = float(rng.choice(checker.design.detour_legs_m))
    shallow_deg = int(rng.choice(checker.design.detour_swerves_deg))
    steep_deg, bearing_deg = shallow_deg + _STEEPER_DEG, int(rng.choice([0, 90, -90]))
    long_m = round(short_m * math.sin(math.radians(steep_deg)) / math.sin(math.radians(shallow_deg)), 1)
    shapes = (steep_deg, [short_m, long_m]), (shallow_deg, [long_m, short_m])
    plans = [
        _two_legs([bearing_deg + side * out_deg, -side * (steep_deg + shallow_deg)], legs_m)
        for side, (out_deg, legs_m) in product((1, -1), shapes)
    ]
    ways = np.array([_way(plan) for plan in plans])
    text = (
        "You stand where the arrow on the map begins, facing along it. The dot is your goal. "
        "Which plan reaches the goal without entering a hatched area?"
    )
    variants = []
    for plan, start in zip(plans, _starts(checker, rng, ways), strict=True):
        goal = complex(ways[:, -1].mean())
        marks = Marker(place=start), Marker(place=spot_at(start, goal))
        side_m = round(_MAP_LEGS * (short_m + long_m) / 2, 1)
        chart = Figure(kind="map", place=spot_at(start, goal / 2), side_m=side_m, obstacles=True, marks=marks)
        variants.append(QuestionVariant(in_words(plan).capitalize(), text, {"map": chart}))
    return variants


def _two_legs(swings_deg: list[float], legs_m: list[float]) -> list[Action]:
    return [
        action
        for left_deg, metres in zip(swings_deg, legs_m, strict=True)
        for action in (turn(left_deg), Action("forward", metres))
        if action.amount
    ]


def _way(plan: list[Action]) -> Offsets:
    """Points along a plan, relative to its start."""
    bends = [complex(place.x_m, place.y_m) for place in route(ORIGIN, plan)]
    walked_m = np.r_[0, abs(np.diff(bends)).cumsum()]
    return np.asarray(np.interp(np.linspace(0, walked_m[-1], _POINTS_ON_A_WAY), walked_m, bends))


def _starts(checker: VisibilityChecker, rng: np.random.Generator, ways: Offsets) -> list[Pose2D]:
    """For each way, a start from which it is well clear, and every other runs well into an obstacle."""
    margin_m, facing = checker.design.detour_margin_m, checker.site.random_place(rng)
    from_start_m = points_at(facing, ways) - (facing.x_m, facing.y_m)
    places_m = checker.geometry.random_places_m(rng, _STARTS_DRAWN)
    places_m = places_m[checker.geometry.clearance_m(places_m + from_start_m[0, -1]) >= margin_m]
    # Where the straight line is free, no one obstacle can block three of the ways.
    straight_m = places_m[:, None] + np.linspace(0, 1, 16)[:, None] * from_start_m[0, -1]
    places_m = places_m[checker.geometry.clearance_m(straight_m).min(axis=1, initial=0) < 0]
    clearance_m = checker.geometry.clearance_m(places_m[:, None, None] + from_start_m).min(axis=2)
    one_way = (clearance_m <= -margin_m).sum(axis=1) == len(ways) - 1
    chosen = [first(np.arange(len(places_m)), one_way & (way_m >= margin_m)) for way_m in clearance_m.T]
    return [facing.model_copy(update={"x_m": x_m, "y_m": y_m}) for x_m, y_m in places_m[chosen].tolist()]
