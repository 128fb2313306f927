"""The oracle's actions when every step and every turn is of one size."""

import heapq
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from proctor.core.travel import Place
from proctor.eval_protocols.campus.nav.settings import NEAR_M, Actions
from proctor.sim.splat.walking.actions import TURNS, Action, carry_out
from proctor.sim.splat.walking.places import heading_deg, length_m, turn_deg

if TYPE_CHECKING:
    from proctor.sim.splat.walking.area import Area

_ARRIVED = 0.75
"""In steps. Even right-angled turns can end this near."""
_SAME_PLACE, _TURN_COST = 0.2, 0.05
"""In steps too."""
_HASTE = 1.1
"""The weight on the way left, which spares the search a host of walks that are all but equally short."""
_MOST_POSES = 20_000


def paced(area: "Area", route: Sequence[Place], actions: Actions) -> Iterator[Action]:
    """It ends within a step of the goal, if steps of this size can, and faces as nearly as it can."""
    script, end = _search(area, route, actions)
    yield from script
    turns = round(turn_deg(heading_deg(end), heading_deg(route[-1])) / actions.turn_deg)
    yield from [actions.usual("turn_left" if turns > 0 else "turn_right")] * abs(turns)
    yield Action("stop")


def _search(area: "Area", route: Sequence[Place], actions: Actions) -> tuple[tuple[Action, ...], Place]:
    """Weighted A* over poses, with no collision. Failing an arrival, the pose that came nearest."""
    left_m = area.rest_of(route)
    step_m, moves = actions.step_m, [actions.usual(name) for name in ("forward", "turn_left", "turn_right")]
    scripts: list[tuple[tuple[Action, ...], Place]] = [((), route[0])]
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
