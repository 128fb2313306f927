"""The settings of `campus_nav`. Their defaults are in configs/protocol/campus_nav.yaml."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from proctor.core.values import Frozen
from proctor.eval_protocols.campus.refinement import RefinementSettings
from proctor.eval_protocols.campus.trial_file import FileSettings
from proctor.sim.splat.walking.actions import TURNS, Action, Name
from proctor.sim.splat.walking.viewing import Share, ViewTest
from proctor.study.vocabulary import Vocabulary

NEAR_M, WIDE_M = 2.5, 5.0
"""The two success radii, as published in the Lost on Campus paper."""
SHORTEST_CASE_M = WIDE_M + 1
"""Long enough that stopping at the start fails at both radii."""
GENERAL, IMAGE, LANGUAGE, BIRDS_EYE, ROUTE_MAP = "image_goal", "image", "language", "birds_eye", "route_map"
_MOST_CASES = 100_000


def _usable(route_m: tuple[float, float]) -> tuple[float, float]:
    if not SHORTEST_CASE_M <= route_m[0] <= route_m[1] - 1:
        raise ValueError(f"give [SHORTEST, LONGEST], from {SHORTEST_CASE_M:g} m and at least 1 m apart")
    return route_m


type Lengths = Annotated[tuple[float, float], AfterValidator(_usable)]
type Angle = Annotated[float, Field(gt=0, le=180)]


class CaseSettings(Frozen):
    """How many cases to plan, and how their starts and goals are sampled."""

    count: int = Field(ge=0, le=_MOST_CASES)
    route_m: Lengths
    matched: int = Field(ge=0, le=_MOST_CASES)
    matched_route_m: Lengths
    matched_detour: float = Field(ge=1)
    start_faces_within_deg: Angle
    goal_faces_within_deg: Angle
    goal_view_test: ViewTest
    least_goal_variety: Share

    @model_validator(mode="after")
    def _are_some(self) -> Self:
        if not self.count + self.matched:
            raise ValueError("count and matched are both 0, which leaves nothing to run")
        return self


class ActionSettings(Frozen):
    """The actions that an agent may use, and their sizes."""

    names: tuple[Name, ...]
    amounts: Literal["chosen", "fixed"]
    step_m: float = Field(ge=0.01)
    turn_deg: float = Field(ge=1)
    longest_step_m: float = Field(le=100)
    widest_turn_deg: Angle
    per_call: PositiveInt

    @model_validator(mode="after")
    def _can_reach_a_goal(self) -> Self:
        if not {"forward", *TURNS, "stop"} <= set(self.names) or len(set(self.names)) < len(self.names):
            raise ValueError("names must hold forward, turn_left, turn_right and stop, and none twice")
        if self.step_m > self.longest_step_m or self.turn_deg > self.widest_turn_deg:
            raise ValueError("step_m and turn_deg may not exceed longest_step_m and widest_turn_deg")
        return self

    def usual(self, name: Name) -> Action:
        return Action(name, 0 if name == "stop" else self.turn_deg if name in TURNS else self.step_m)

    def most(self, name: Name) -> float:
        return self.widest_turn_deg if name in TURNS else self.longest_step_m

    def allowed(self, action: Action) -> Action:
        if self.amounts == "fixed":
            return self.usual(action.name)
        return Action(action.name, min(action.amount, self.most(action.name)))


class NavLimits(Frozen):
    """The most calls and actions in one episode."""

    calls: PositiveInt
    actions: PositiveInt


class JudgingSettings(Frozen):
    """How the distance to the goal is measured, and how closely the final heading must match."""

    distance: Literal["walking", "straight"]
    heading_within_deg: Angle


class DirectionSettings(Frozen):
    """How precise the written directions are."""

    slack_m: float = Field(ge=0.1, lt=SHORTEST_CASE_M)
    round_m: float = Field(ge=0.1)
    round_deg: float = Field(ge=1, le=180)
    landmarks_within_m: NonNegativeFloat


class MapSettings(Frozen):
    """The size of the map that an agent is shown, and how the agent is marked on it."""

    side_px: int = Field(ge=64, le=4096)
    margin_m: PositiveFloat
    agent: Literal["start", "current", "none"]


class NavSettings(FileSettings):
    """All the settings of `protocol=campus_nav`."""

    side_views_deg: Angle
    slide: bool
    tell_collisions: bool
    route_text: bool = False
    """Whether calls older than `history` stay as text. A study that was planned without it goes on so."""
    cases: CaseSettings
    actions: ActionSettings
    limits: NavLimits
    judging: JudgingSettings
    language: DirectionSettings
    maps: MapSettings
    refining: RefinementSettings
    vocabulary: Vocabulary
    report: dict[str, Any]
