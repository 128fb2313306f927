"""The pick-and-place protocol: one object into a bowl, scored and solved by the tabletop's rules."""

import math
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from proctor.arm.base_protocol import BaseArmProtocol
from proctor.arm.protocol import ArmRules
from proctor.arm.tabletop.goals import Criteria, IntoBowl, Setup
from proctor.arm.tabletop.rules import check_the_twin, scene_of, tabletop_rules
from proctor.core.arm import Joints
from proctor.core.errors import ProctorError
from proctor.core.footprints import Footprint, bowl_gap
from proctor.core.seeds import stream
from proctor.core.tabletop import Item, Placement, Scene, Table
from proctor.core.values import Frozen, Planned, parse
from proctor.engine.config import StudyConfig
from proctor.engine.protocol import Plan
from proctor.sim.tabletop.kinematics import gripper_percent, reach
from proctor.study.records import Trial
from proctor.study.report_spec import ReportSpec
from proctor.study.vocabulary import Vocabulary

_DRAWS = 1000
_HOVER_M, _JAWS_PLAY_M = 0.075, 0.012
_PART_OF_THE_WAY = (0.5, 1)

_TASK, _UNSEEN, _DEMONSTRATION = "pick_place", "unseen", "demonstration"


class Region(Frozen):
    """A sector of a ring around the arm's pan axis. Bearings are to the robot's left."""

    reach_m: tuple[PositiveFloat, PositiveFloat]
    bearing_deg: tuple[float, float]
    turn_deg: float = Field(ge=0, le=360)
    """How far either way the object may be turned from facing the arm."""

    @model_validator(mode="after")
    def _ascending(self) -> Self:
        if self.reach_m[0] > self.reach_m[1] or self.bearing_deg[0] > self.bearing_deg[1]:
            raise ValueError("give each range as [least, greatest]")
        return self

    def check(self, table: Table) -> None:
        nearest_m, furthest_m = table.reach_m
        widest_deg = max(map(abs, self.bearing_deg))
        if self.reach_m[0] < nearest_m or self.reach_m[1] > furthest_m or widest_deg > table.max_bearing_deg:
            raise ProctorError(
                f"protocol.region goes beyond the arm's reach. Keep reach_m within {nearest_m:g} to "
                f"{furthest_m:g}, and bearing_deg within {table.max_bearing_deg:g} either way."
            )


class RecoveryDemos(Frozen):
    """Demonstrations that begin with the hand on its way to the wrong place, and so show a correction."""

    share: Annotated[float, Field(ge=0, le=1)]
    miss_m: PositiveFloat
    """The furthest that the wrong place is from the object."""


def place(item: Item, region: Region, table: Table, seed: int, trial: str) -> Placement:
    """Uniform over the region's area. Each trial id has a stream of its own, so the plans share no layout."""
    rng = stream(seed, "pick_place", trial)
    for _ in range(_DRAWS):
        reach_m = math.sqrt(rng.uniform(region.reach_m[0] ** 2, region.reach_m[1] ** 2))
        bearing_deg = rng.uniform(*region.bearing_deg)
        bearing = math.radians(bearing_deg)
        x_m, y_m = round(reach_m * math.cos(bearing), 4), round(reach_m * math.sin(bearing), 4)
        yaw_deg = round(bearing_deg + rng.uniform(-region.turn_deg, region.turn_deg), 1)
        if bowl_gap(Footprint(x_m, y_m, yaw_deg, *item.size_m[:2]), table.bowl) >= table.finger_room_m:
            return Placement(item=item, x_m=x_m, y_m=y_m, yaw_deg=yaw_deg)
    raise ProctorError("protocol.region leaves no room for the fingers beside the bowl. Move or widen it.")


def start_pose(
    placed: Placement, recovery: RecoveryDemos, home: Joints, seed: int, trial: str
) -> Joints | None:
    """Where the twin's arm begins a demonstration. None is at home."""
    rng = stream(seed, "pick_place start", trial)
    miss_m, direction = recovery.miss_m * math.sqrt(rng.random()), rng.uniform(0, math.tau)
    x_m, y_m = placed.x_m + miss_m * math.cos(direction), placed.y_m + miss_m * math.sin(direction)
    hand = reach(np.array([x_m, y_m, _HOVER_M]), math.degrees(math.atan2(y_m, x_m)))
    if hand is None or rng.random() >= recovery.share:
        return None
    above = np.array([*hand.joints_deg, gripper_percent(placed.item.size_m[1] + _JAWS_PLAY_M)])
    return np.array(home + rng.uniform(*_PART_OF_THE_WAY) * (above - home), np.float32)


class PickPlaceSettings(Frozen):
    """The settings of `protocol=pick_place`."""

    object: Item
    region: Region
    trials: Planned
    demonstrations: Planned
    astray: RecoveryDemos
    time_limit_s: PositiveFloat
    reset_s: NonNegativeFloat
    table: Table
    criteria: Criteria
    vocabulary: Vocabulary
    report: dict[str, Any]


class PickPlace(BaseArmProtocol):
    """The protocol that puts one object, from a random place, into the bowl."""

    def __init__(self, config: StudyConfig) -> None:
        self._settings = settings = parse(PickPlaceSettings, config.protocol.settings, "protocol")
        settings.region.check(settings.table)
        self.reset_s = settings.reset_s
        super().__init__(config)

    def report_spec(self) -> ReportSpec:
        spec = self._settings.report | {"vocabulary": self._settings.vocabulary}
        return parse(ReportSpec, spec, "protocol.report")

    def plan(self) -> Plan:
        return self._plan(_UNSEEN, self._settings.trials)

    def demonstration_plan(self) -> Plan:
        return self._plan(_DEMONSTRATION, self._settings.demonstrations)

    def arm_rules(self) -> ArmRules:
        settings = self._settings
        mode_ids = {alias: mode.id for mode in settings.vocabulary.failure_modes for alias in mode.aliases}
        return tabletop_rules(settings.time_limit_s, settings.criteria, self._start_pose, mode_ids)

    def _start_pose(self, trial: Trial) -> Joints | None:
        if trial.condition != _DEMONSTRATION:
            return None
        (placed,) = scene_of(trial).placements
        return start_pose(placed, self._settings.astray, self.rig.home, self.config.seed, trial.id)

    def _plan(self, condition: str, count: int) -> Plan:
        trials = [self._trial(condition, number) for number in range(count)]
        check_the_twin(self.config, trials[:1])
        return Plan(trials, self.report_spec())

    def _trial(self, condition: str, number: int) -> Trial:
        item, table = self._settings.object, self._settings.table
        trial_id = f"{condition}-{number:04d}"
        placed = place(item, self._settings.region, table, self.config.seed, trial_id)
        setup = Setup(scene=Scene(table=table, placements=(placed,)), goal=IntoBowl(target=item.id))
        side = "left" if placed.y_m >= 0 else "right"
        return Trial(
            id=trial_id,
            task=_TASK,
            condition=condition,
            family=trial_id,
            instruction=f"Put the {item.name} in the bowl.",
            tags={
                "scene": f"The {item.name} is {placed.x_m * 100:.1f} cm in front of the robot and "
                f"{abs(placed.y_m) * 100:.1f} cm to its {side}.",
                "answer": f"The {item.name} is in the bowl.",
            },
            items=(item.id,),
            setup=setup.model_dump(mode="json"),
        )
