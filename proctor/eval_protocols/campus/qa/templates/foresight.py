"""Spatial foresight: predicting the result of an action."""

import numpy as np

from proctor.eval_protocols.campus.qa.moves import QUADRANTS_DEG, in_words, polar, route, steps, turn, turns
from proctor.eval_protocols.campus.qa.questions import Figure, QuestionVariant
from proctor.eval_protocols.campus.qa.templates.marked_spot import MOVED, EarlierFrames
from proctor.eval_protocols.campus.qa.visibility import VisibilityChecker, require
from proctor.sim.splat.walking.actions import Action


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
            {"view": Figure(place=start)},
        )
        for plan, places in zip(plans, routes, strict=True)
    ]


def marker_bearing(checker: VisibilityChecker, rng: np.random.Generator) -> list[QuestionVariant]:
    design, now = checker.design, checker.site.random_place(rng)
    left_deg = float(rng.choice([90, -90, 180]))
    plan = Action("forward", design.approach_m), turn(left_deg)
    checker.require_clear_path(route(now, plan))
    bearings_deg = np.add([*QUADRANTS_DEG.values()], rng.uniform(-1, 1, 4) * design.off_diagonal_deg)
    offsets = design.approach_m + polar(design.approach_m / 2, left_deg + bearings_deg)
    require(checker.beside_an_obstacle(now, offsets).all())
    shown = EarlierFrames(checker, rng, now).of_each(offsets.tolist())
    text = f"{MOVED} From here you {in_words(plan)}. Where will the spot be?"
    return [
        QuestionVariant(quadrant, text, figures)
        for quadrant, figures in zip(QUADRANTS_DEG, shown, strict=True)
    ]
