"""The scripted agents. They have the models' actions and limits, and look at nothing."""

import heapq
import math
from collections.abc import Iterator, Sequence
from itertools import count, islice, pairwise
from typing import TYPE_CHECKING

import numpy as np

from proctor.agents.loop import Decision
from proctor.core.navigation import NavObservation, Pose2D
from proctor.eval_protocols.campus.nav.env import Move
from proctor.eval_protocols.campus.nav.settings import NEAR_M, Actions
from proctor.sim.splat.walking.actions import TURNS, Action, Name, carry_out
from proctor.sim.splat.walking.geometry import apart_m, bearing_deg, heading_deg, length_m, turn_deg

_ARRIVED = 0.75
"""In steps. Even right-angled turns can end this near."""
_SAME_PLACE, _TURN_COST = 0.2, 0.05
"""In steps too."""
_HASTE = 1.1
"""The weight on the way left, which spares the search a host of walks that are all but equally short."""
_MOST_POSES = 20_000


if TYPE_CHECKING:
    from proctor.sim.splat.walking.area import Area


def paced(area: "Area", route: Sequence[Pose2D], actions: Actions) -> Iterator[Action]:
    """It ends within a step of the goal, if steps of this size can, and faces as nearly as it can."""
    script, end = _search(area, route, actions)
    yield from script
    turns = round(turn_deg(heading_deg(end), heading_deg(route[-1])) / actions.turn_deg)
    yield from [actions.usual("turn_left" if turns > 0 else "turn_right")] * abs(turns)
    yield Action("stop")


def _search(area: "Area", route: Sequence[Pose2D], actions: Actions) -> tuple[tuple[Action, ...], Pose2D]:
    """Weighted A* over poses, with no collision. Failing an arrival, the pose that came nearest."""
    left_m = area.rest_of(route)
    step_m, moves = actions.step_m, [actions.usual(name) for name in ("forward", "turn_left", "turn_right")]
    scripts: list[tuple[tuple[Action, ...], Pose2D]] = [((), route[0])]
    queue, nearest = [(0.0, 0, 0.0, length_m(route))], (math.inf, 0)
    seen: set[tuple[int, ...]] = set()
    while queue and len(seen) < _MOST_POSES and nearest[0] >= min(_ARRIVED * step_m, NEAR_M):
        _, number, cost_m, rest_m = heapq.heappop(queue)
        (script, place), nearest = scripts[number], min(nearest, (rest_m, number))
        cell = (round(metres / (_SAME_PLACE * step_m)) for metres in (place.x_m, place.y_m))
        if (pose := (*cell, round(heading_deg(place)))) in seen:
            continue
        seen.add(pose)
        for move in moves:
            end, blocked = carry_out(area, place, move)
            if not blocked:
                more_m, then_m = (
                    (_TURN_COST * step_m, rest_m) if move.name in TURNS else (step_m, left_m(end))
                )
                heapq.heappush(
                    queue, (cost_m + more_m + _HASTE * then_m, len(scripts), cost_m + more_m, then_m)
                )
                scripts.append(((*script, move), end))
    return scripts[nearest[1]]


if TYPE_CHECKING:
    from proctor.sim.splat.walking.area import Area


class ScriptedAgent:
    """Gives as many of its actions in each call as it may."""

    def __init__(self, script: Iterator[Action], actions: Actions) -> None:
        self._script, self._per_call = script, actions.per_call

    def decide(self, sight: NavObservation) -> Decision[Move]:
        return Decision(tuple(islice(self._script, self._per_call)))


def along(area: "Area", route: Sequence[Pose2D], actions: Actions) -> Iterator[Action]:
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
