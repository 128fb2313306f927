"""The scripted agents. They have the models' actions and limits, and look at nothing."""

import math
from collections.abc import Iterator, Sequence
from itertools import count, islice, pairwise
from typing import TYPE_CHECKING

import numpy as np

from proctor.core.travel import Place, Sight
from proctor.eval_protocols.campus.nav.pacing import paced
from proctor.eval_protocols.campus.nav.settings import Actions
from proctor.eval_protocols.campus.nav.walk import Move
from proctor.eval_protocols.travelling import Decision
from proctor.sim.splat.walking.actions import Action, Name
from proctor.sim.splat.walking.places import apart_m, bearing_deg, heading_deg, turn_deg

if TYPE_CHECKING:
    from proctor.sim.splat.walking.area import Area


class Scripted:
    """Gives as many of its actions in each call as it may."""

    def __init__(self, script: Iterator[Action], actions: Actions) -> None:
        self._script, self._per_call = script, actions.per_call

    def decide(self, sight: Sight) -> Decision[Move]:
        return Decision(tuple(islice(self._script, self._per_call)))


def along(area: "Area", route: Sequence[Place], actions: Actions) -> Iterator[Action]:
    """The oracle: it walks the route to its very end, turns to face as the goal does, and stops."""
    if actions.amounts == "fixed":
        yield from paced(area, route, actions)
        return
    facing_deg = heading_deg(route[0])
    for start, end in pairwise(route):
        yield from _turn(facing_deg, facing_deg := bearing_deg(start, end), actions)
        yield from _in_parts("forward", apart_m(start, end), actions)
    yield from _turn(facing_deg, heading_deg(route[-1]), actions)
    yield Action("stop")


def at_random(rng: np.random.Generator, actions: Actions) -> Iterator[Action]:
    """Every action is as likely, the stop included, and is of the usual size."""
    return (actions.usual(actions.names[rng.integers(len(actions.names))]) for _ in count())


def _turn(from_deg: float, to_deg: float, actions: Actions) -> list[Action]:
    left_deg = turn_deg(from_deg, to_deg)
    return _in_parts("turn_left" if left_deg > 0 else "turn_right", abs(left_deg), actions)


def _in_parts(name: Name, amount: float, actions: Actions) -> list[Action]:
    parts = math.ceil(amount / actions.most(name))
    return [Action(name, amount / parts) for _ in range(parts)]
