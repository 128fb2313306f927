"""Action grounding: from a change of view to the action that caused it."""

from collections.abc import Sequence

import numpy as np

from proctor.core.navigation import Pose2D
from proctor.eval_protocols.campus.qa.moves import in_words, route, steps, turns
from proctor.eval_protocols.campus.qa.questions import QuestionVariant, frames
from proctor.eval_protocols.campus.qa.visibility import VisibilityChecker
from proctor.sim.splat.walking.actions import Action


def which_action(checker: VisibilityChecker, rng: np.random.Generator) -> list[QuestionVariant]:
    text = "You took one action between frame 1 and frame 2. Which?"
    return _variants(
        checker, checker.site.random_place(rng), [(action,) for action in _actions(checker)], text
    )


def two_actions(checker: VisibilityChecker, rng: np.random.Generator) -> list[QuestionVariant]:
    """Asks which two actions were taken.

    Each of two first actions is paired with each of three second ones, so neither action alone gives the
    answer.
    """
    actions = _actions(checker)
    firsts, seconds = (rng.choice(len(actions), count, replace=False) for count in (2, 3))
    pairs = [(actions[first], actions[second]) for first in firsts for second in seconds]
    text = "You took one action between frames 1 and 2, and one between frames 2 and 3. Which two?"
    return _variants(checker, checker.site.random_place(rng), pairs, text)


def _actions(checker: VisibilityChecker) -> list[Action]:
    return [*steps(checker.design.step_m), *turns(checker.design.turn_deg)]


def _variants(
    checker: VisibilityChecker, start: Pose2D, plans: Sequence[Sequence[Action]], text: str
) -> list[QuestionVariant]:
    routes = [route(start, plan) for plan in plans]
    checker.require_routes(routes)
    return [
        QuestionVariant(in_words(plan).capitalize(), text, frames(places))
        for plan, places in zip(plans, routes, strict=True)
    ]
