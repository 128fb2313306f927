"""Action grounding: from a change of view to the action that caused it."""

from collections.abc import Sequence

import numpy as np

from proctor.core.navigation import Pose2D
from proctor.eval_protocols.campus.qa.moves import in_words, route, steps, turns
from proctor.eval_protocols.campus.qa.questions import Version, frames
from proctor.eval_protocols.campus.qa.visibility import VisibilityChecker
from proctor.sim.splat.walking.actions import Action


def which_action(scout: VisibilityChecker, rng: np.random.Generator) -> list[Version]:
    text = "You took one action between frame 1 and frame 2. Which?"
    return _versions(scout, scout.site.random_place(rng), [(action,) for action in _actions(scout)], text)


def two_actions(scout: VisibilityChecker, rng: np.random.Generator) -> list[Version]:
    """Each of two first actions goes with each of three second ones, so neither half gives the answer."""
    actions = _actions(scout)
    firsts, seconds = (rng.choice(len(actions), count, replace=False) for count in (2, 3))
    pairs = [(actions[first], actions[second]) for first in firsts for second in seconds]
    text = "You took one action between frames 1 and 2, and one between frames 2 and 3. Which two?"
    return _versions(scout, scout.site.random_place(rng), pairs, text)


def _actions(scout: VisibilityChecker) -> list[Action]:
    return [*steps(scout.design.step_m), *turns(scout.design.turn_deg)]


def _versions(
    scout: VisibilityChecker, start: Pose2D, plans: Sequence[Sequence[Action]], text: str
) -> list[Version]:
    routes = [route(start, plan) for plan in plans]
    scout.branch_out(routes)
    return [
        Version(in_words(plan).capitalize(), text, frames(places))
        for plan, places in zip(plans, routes, strict=True)
    ]
