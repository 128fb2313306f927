"""Pick and place, as the engine sees it. Spa-Bench's referee judges it and Spa-Bench's oracle solves it."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import NonNegativeFloat, PositiveFloat

from proctor.core.arm import Joints
from proctor.core.tabletop import Item, Scene, Table
from proctor.core.values import Frozen, Planned, parse
from proctor.eval_protocols.arm_runner import ArmRunner
from proctor.eval_protocols.arm_setup import admit_arm_policy, choose_judge, rig_spec
from proctor.eval_protocols.config import StudyConfig
from proctor.eval_protocols.operator import Judge
from proctor.eval_protocols.pick_place.layouts import Astray, Region, place, start_pose
from proctor.eval_protocols.protocol import Plan, Traits
from proctor.eval_protocols.spa_bench.goals import Criteria, IntoBowl, Setup
from proctor.eval_protocols.spa_bench.rules import check_the_twin, scene_of, tabletop_rules
from proctor.eval_protocols.stations import ArmRules
from proctor.study.records import PolicyEntry, Trial
from proctor.study.report_spec import ReportSpec
from proctor.study.vocabulary import Vocabulary

_TASK, _UNSEEN, _DEMONSTRATION = "pick_place", "unseen", "demonstration"


class Settings(Frozen):
    object: Item
    region: Region
    trials: Planned
    demonstrations: Planned
    astray: Astray
    time_limit_s: PositiveFloat
    reset_s: NonNegativeFloat
    table: Table
    criteria: Criteria
    vocabulary: Vocabulary
    report: dict[str, Any]


class PickPlace:
    def __init__(self, config: StudyConfig) -> None:
        self._settings = settings = parse(Settings, config.protocol.settings, "protocol")
        settings.region.check(settings.table)
        self._rig = rig = rig_spec(config)
        self.config = config.model_copy(update={"judge": choose_judge(config)})
        self.traits = Traits(
            simulated=rig.simulated,
            concurrency="processes" if rig.has_truth else "serial",
            attempt_s=settings.time_limit_s + settings.reset_s,
            scene_setup_s=0,
            episodes=rig if config.record else None,
        )

    def report_spec(self) -> ReportSpec:
        spec = self._settings.report | {"vocabulary": self._settings.vocabulary}
        return parse(ReportSpec, spec, "protocol.report")

    def plan(self) -> Plan:
        return self._plan(_UNSEEN, self._settings.trials)

    def demonstration_plan(self) -> Plan:
        return self._plan(_DEMONSTRATION, self._settings.demonstrations)

    def admit(self, name: str, kind: str, settings: Mapping[str, Any]) -> tuple[PolicyEntry, list[str]]:
        return admit_arm_policy(name, kind, settings, self._rig)

    def open_runner(self, policies: Sequence[PolicyEntry], judge: Judge | None) -> ArmRunner:
        return ArmRunner(self.config, policies, self.arm_rules(), judge)

    def arm_rules(self) -> ArmRules:
        return tabletop_rules(self._settings.time_limit_s, self._settings.criteria, self._start_pose)

    def _start_pose(self, trial: Trial) -> Joints | None:
        if trial.condition != _DEMONSTRATION:
            return None
        (placed,) = scene_of(trial).placements
        return start_pose(placed, self._settings.astray, self._rig.home, self.config.seed, trial.id)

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
