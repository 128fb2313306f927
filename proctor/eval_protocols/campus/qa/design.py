"""The sizes and margins of the questions. docs/navigation/campus-questions.md explains each."""

from typing import Annotated, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from proctor.core.values import Frozen
from proctor.sim.splat.walking.viewing import Share


class QuestionDesign(Frozen):
    """The distances, angles and margins that questions are generated with."""

    step_m: PositiveFloat
    turn_deg: float = Field(gt=0, lt=180)
    approach_m: PositiveFloat
    off_diagonal_deg: float = Field(ge=0, le=30)
    option_ratio: float = Field(ge=1.2)
    least_distance_m: float = Field(ge=0.5)
    least_gap_m: float = Field(ge=0.5)
    least_walk_m: float = Field(ge=0.5)
    goal_distances_m: tuple[PositiveFloat, PositiveFloat]
    goal_bearing_deg: float = Field(gt=0, lt=90)
    goal_slack: Share
    goal_slack_deg: PositiveFloat
    plan_turns_deg: tuple[Annotated[int, Field(gt=0, lt=180)], ...] = Field(min_length=1)
    detour_swerves_deg: tuple[Annotated[int, Field(gt=0, le=60)], ...] = Field(min_length=1)
    detour_legs_m: tuple[PositiveFloat, ...] = Field(min_length=1)
    detour_margin_m: PositiveFloat
    map_side_m: PositiveFloat
    arrows_apart: Share
    marker_range_m: tuple[PositiveFloat, PositiveFloat]
    markers_apart: Share
    markers_apart_m: PositiveFloat
    landmark_height_m: PositiveFloat
    landmark_reach_m: PositiveFloat
    parallax_reach_m: PositiveFloat
    least_landmarks: Share
    least_shared: Share
    least_difference: Share
    visible_change: Share
    slope_error: Share
    tries: PositiveInt
    # A study that was frozen without these must still open, so they have defaults.
    landmark_contrast: Share = 0.04
    anchor_m: PositiveFloat = 6
    viewpoint_turn_deg: float = Field(30, ge=0, le=90)
    glance_deg: float | None = Field(None, ge=0, le=45)
    directions_apart_deg: int = Field(90, ge=30, le=90)

    @model_validator(mode="after")
    def _one_option_is_clearly_right(self) -> Self:
        least_ratio = (1 + self.slope_error) / max(1e-9, 1 - self.slope_error)
        if self.option_ratio <= least_ratio:
            raise ValueError("slopes could make options look alike: lower slope_error, or raise option_ratio")
        near_m, far_m = self.goal_distances_m
        if far_m < self.option_ratio * near_m:
            raise ValueError("the second of goal_distances_m must be at least option_ratio times the first")
        if near_m * (1 + self.goal_slack) >= far_m * (1 - self.goal_slack):
            raise ValueError("near and far goals could coincide: lower goal_slack")
        if self.goal_slack_deg >= self.goal_bearing_deg:
            raise ValueError(
                "left and right goals could coincide: keep goal_slack_deg under goal_bearing_deg"
            )
        return self
