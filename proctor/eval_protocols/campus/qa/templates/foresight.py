"""Spatial foresight: predicting the result of an action."""

import numpy as np

from proctor.eval_protocols.campus.qa.moves import in_words, polar, route, spot_at, steps, turn, turns
from proctor.eval_protocols.campus.qa.questions import Figure, QuestionVariant, marked_view
from proctor.eval_protocols.campus.qa.visibility import VisibilityChecker, require
from proctor.sim.splat.walking.actions import Action

_QUARTERS_DEG = {
    "Ahead of you, to the left": 45,
    "Ahead of you, to the right": -45,
    "Behind you, to the left": 135,
    "Behind you, to the right": -135,
}


def next_view(checker: VisibilityChecker, rng: np.random.Generator) -> list[QuestionVariant]:
    """Asks for the view after a step and a turn.

    The options are two opposite steps, each with either turn, so all are equally far from the start.
    """
    start, first = checker.site.random_place(rng), 2 * int(rng.integers(2))
    opposites = steps(checker.design.step_m)[first : first + 2]
    plans = [(step, swing) for step in opposites for swing in turns(checker.design.turn_deg)]
    routes = [route(start, plan) for plan in plans]
    for places in routes:
        checker.require_clear_path(places)
    checker.require_routes([(start, places[-1]) for places in routes])
    return [
        QuestionVariant(
            Figure(place=places[-1]),
            f"From this view, you {in_words(plan)}. Which picture shows what you will see?",
            marked_view(start),
        )
        for plan, places in zip(plans, routes, strict=True)
    ]


def marker_bearing(checker: VisibilityChecker, rng: np.random.Generator) -> list[QuestionVariant]:
    start, ahead_m = checker.site.random_place(rng), checker.design.approach_m
    left_deg = float(rng.choice([90, -90, 180]))
    plan = Action("forward", ahead_m), turn(left_deg)
    checker.require_clear_path(route(start, plan))
    bearings_deg = np.add([*_QUARTERS_DEG.values()], rng.uniform(-1, 1, 4) * checker.design.off_diagonal_deg)
    offsets = ahead_m + polar(ahead_m / 2, left_deg + bearings_deg)
    require(checker.open_ground(start, offsets).all())
    spots = [spot_at(start, offset) for offset in offsets]
    checker.require_bare_ground(checker.preview_at(start), spots)
    text = f"The dot marks a spot on the ground. You {in_words(plan)}. Where will the spot be?"
    return [
        QuestionVariant(quarter, text, marked_view(start, spot))
        for quarter, spot in zip(_QUARTERS_DEG, spots, strict=True)
    ]
