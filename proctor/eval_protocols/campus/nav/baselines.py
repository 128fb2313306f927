"""The oracle and random baselines. They have the same actions and limits as a model, and use no pictures."""

import heapq
import math
from collections.abc import Iterator, Sequence
from itertools import count, islice, pairwise
from typing import TYPE_CHECKING

import numpy as np

from proctor.agents.loop import Decision
from proctor.core.navigation import NavObservation, Pose2D
from proctor.eval_protocols.campus.nav.env import Move
from proctor.eval_protocols.campus.nav.settings import NEAR_M, ActionSettings
from proctor.sim.splat.walking.actions import TURNS, Action, Name, carry_out
from proctor.sim.splat.walking.geometry import apart_m, bearing_deg, heading_deg, length_m, turn_deg

if TYPE_CHECKING:
    from proctor.sim.splat.walking.area import WalkableArea

_ARRIVED = 0.75
"""The distance to the goal, in steps, that counts as arriving. Even 90-degree turns can get this near."""
_SAME_PLACE, _TURN_COST = 0.2, 0.05
"""Also in steps: the cell size within which poses are merged, and the cost of a turn."""
_HEURISTIC_WEIGHT = 1.1
"""The weight on the remaining distance. It saves the search from many paths of almost equal length."""
_MOST_POSES = 20_000


class ScriptedAgent:
    """An agent that plays a fixed sequence of actions, as many in each call as are allowed."""

    def __init__(self, script: Iterator[Action], actions: ActionSettings) -> None:
        self._script, self._per_call = script, actions.per_call

    def decide(self, observation: NavObservation) -> Decision[Move]:
        return Decision(tuple(islice(self._script, self._per_call)))


def oracle_actions(
    area: "WalkableArea", route: Sequence[Pose2D], actions: ActionSettings
) -> Iterator[Action]:
    """The oracle's actions: follow the route to its end, turn to the goal's heading, and stop."""
    if actions.amounts == "fixed":
        yield from fixed_step_actions(area, route, actions)
        return
    facing_deg = heading_deg(route[0])
    for start, end in pairwise(route):
        yield from _turn(facing_deg, facing_deg := bearing_deg(start, end), actions)
        yield from _in_parts("forward", apart_m(start, end), actions)
    yield from _turn(facing_deg, heading_deg(route[-1]), actions)
    yield Action("stop")


def random_actions(rng: np.random.Generator, actions: ActionSettings) -> Iterator[Action]:
    """Endless actions of the default size. All are equally likely, including the stop."""
    return (actions.usual(actions.names[rng.integers(len(actions.names))]) for _ in count())


def fixed_step_actions(
    area: "WalkableArea", route: Sequence[Pose2D], actions: ActionSettings
) -> Iterator[Action]:
    """The oracle's actions when steps and turns have fixed sizes.

    They end within a step of the goal if such steps can, and as near to the goal's heading as the turns
    allow.
    """
    script, end = _search_fixed_steps(area, route, actions)
    yield from script
    turns = round(turn_deg(heading_deg(end), heading_deg(route[-1])) / actions.turn_deg)
    yield from [actions.usual("turn_left" if turns > 0 else "turn_right")] * abs(turns)
    yield Action("stop")


def _search_fixed_steps(
    area: "WalkableArea", route: Sequence[Pose2D], actions: ActionSettings
) -> tuple[tuple[Action, ...], Pose2D]:
    """Weighted A* over poses, avoiding collisions. If it cannot arrive, it returns the nearest pose found."""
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
                    (_TURN_COST * step_m, rest_m)
                    if move.name in TURNS
                    else (step_m, left_m(end.x_m, end.y_m))
                )
                heapq.heappush(
                    queue,
                    (cost_m + more_m + _HEURISTIC_WEIGHT * then_m, len(scripts), cost_m + more_m, then_m),
                )
                scripts.append(((*script, move), end))
    return scripts[nearest[1]]


def _turn(from_deg: float, to_deg: float, actions: ActionSettings) -> list[Action]:
    left_deg = turn_deg(from_deg, to_deg)
    return _in_parts("turn_left" if left_deg > 0 else "turn_right", abs(left_deg), actions)


def _in_parts(name: Name, amount: float, actions: ActionSettings) -> list[Action]:
    parts = math.ceil(amount / actions.most(name))
    return [Action(name, amount / parts) for _ in range(parts)]
