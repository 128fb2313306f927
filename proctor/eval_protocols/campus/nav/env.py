"""The environment of one navigation episode, and the limits that end it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from proctor.agents.loop import Decision
from proctor.core.chat import Picture
from proctor.core.navigation import NavObservation, Pose2D
from proctor.eval_protocols.campus.nav.settings import ActionSettings, NavLimits
from proctor.sim.splat.walking.actions import STEPS_DEG, Action, carry_out
from proctor.sim.splat.walking.geometry import apart_m, heading_deg, length_m

if TYPE_CHECKING:
    from proctor.sim.splat.walking.area import WalkableArea

type Move = tuple[Action, ...]

STOPPED, OUT_OF_CALLS, OUT_OF_ACTIONS = "stopped", "out of calls", "out of actions"


@dataclass(frozen=True)
class ActionResult:
    """What happened when one action was carried out."""

    action: Action
    path: tuple[Pose2D, ...]
    """The poses passed, from the action's start. A step that slid has a bend where it met the obstacle."""
    blocked: bool

    def __str__(self) -> str:
        if not self.blocked:
            return str(self.action)
        slid_m = round(length_m(self.path[1:]), 1)
        slid = f", then slid {slid_m} m along the obstacle" if slid_m else ""
        return f"{self.action} (blocked after {length_m(self.path[:2]):.1f} m{slid})"


class CampusEnv:
    """A `NavEnv` that moves an agent over a scene's walkable area, and records the result of each action."""

    def __init__(
        self,
        area: "WalkableArea",
        start: Pose2D,
        look: Callable[[Pose2D], Mapping[str, Picture]] = lambda place: {},
        *,
        slides: bool = False,
    ) -> None:
        self.start = self.place = start
        self.calls: list[tuple[ActionResult, ...]] = []
        self._area, self._look, self._slides = area, look, slides
        self._pictures: Mapping[str, Picture] = {}

    @property
    def action_results(self) -> list[ActionResult]:
        return [result for call in self.calls for result in call]

    @property
    def stopped(self) -> bool:
        return any(result.action.name == "stop" for call in self.calls[-1:] for result in call)

    def reset(self) -> NavObservation:
        self.place, self.calls, self._pictures = self.start, [], self._look(self.start)
        return NavObservation(self.place, self._pictures)

    def step(self, move: Move) -> NavObservation:
        before = self.place
        self.calls.append(tuple(self._carry_out(action) for action in move))
        if self.place != before:
            self._pictures = self._look(self.place)
        via = tuple(place for result in self.calls[-1] for place in result.path[1:])
        return NavObservation(self.place, self._pictures, via, tuple(map(str, self.calls[-1])))

    def _carry_out(self, action: Action) -> ActionResult:
        start = self.place
        end, blocked = carry_out(self._area, start, action)
        path = [start, end]
        if blocked and self._slides:
            onward_deg = heading_deg(start) + STEPS_DEG[action.name]
            path.append(self._area.slide(end, onward_deg, action.amount - apart_m(start, end)))
        self.place = path[-1]
        return ActionResult(action, tuple(path), blocked)


class EpisodeLimits:
    """The limits on calls and actions, which are the same for models and baselines. A stop is an action."""

    def __init__(self, actions: ActionSettings, limits: NavLimits) -> None:
        self._actions = actions
        self.calls_left, self.actions_left = limits.calls, limits.actions

    def enforce(self, observation: NavObservation, decision: Decision[Move]) -> Decision[Move]:
        move: list[Action] = []
        ending = ""
        for action in decision.move[: min(self._actions.per_call, self.actions_left)]:
            move.append(self._actions.allowed(action))
            if action.name == "stop":
                ending = STOPPED
                break
        self.calls_left -= 1
        self.actions_left -= len(move)
        if not ending and not (self.calls_left and self.actions_left):
            ending = OUT_OF_CALLS if self.actions_left else OUT_OF_ACTIONS
        return replace(decision, move=tuple(move), actions=tuple(map(str, move)), ending=ending)
