"""Spa-Bench, as the engine sees it."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import NonNegativeFloat, PositiveFloat

from proctor.arm.protocol import ArmRules, admit_arm_policy, choose_judge
from proctor.arm.runner import ArmRunner
from proctor.arm.tabletop.rules import check_the_twin, tabletop_rules
from proctor.core.values import parse
from proctor.engine.config import Component, StudyConfig, rig_spec
from proctor.engine.protocol import Plan, Traits
from proctor.eval_protocols.spa_bench.demonstrations import plan_demonstrations, start_pose
from proctor.eval_protocols.spa_bench.planning import Design, plan_trials, resolve_inventory
from proctor.eval_protocols.spa_bench.planning.design import Condition
from proctor.study.matrix import Matrix
from proctor.study.records import PolicyEntry
from proctor.study.report_spec import ReportSpec
from proctor.study.vocabulary import Vocabulary


class SpaBenchSettings(Design):
    time_limit_s: PositiveFloat
    pilot_conditions: tuple[Condition, ...]
    scene_setup_s: NonNegativeFloat
    reset_s: NonNegativeFloat
    vocabulary: Vocabulary
    report: dict[str, Any]


class SpaBench:
    def __init__(self, config: StudyConfig) -> None:
        self._settings = settings = resolve_inventory(
            parse(SpaBenchSettings, config.protocol.settings, "protocol")
        )
        self._rig = rig = rig_spec(config)
        resolved = Component(name=config.protocol.name, **settings.model_dump(mode="json"))
        self.config = config.model_copy(update={"judge": choose_judge(config), "protocol": resolved})
        self.traits = Traits(
            simulated=rig.simulated,
            concurrency="processes" if rig.has_truth else "serial",
            attempt_s=settings.time_limit_s + settings.reset_s,
            scene_setup_s=settings.scene_setup_s,
            pilot_conditions=settings.pilot_conditions,
            episodes=rig if config.record else None,
            judges_itself=self.config.judge == "auto",
        )

    def report_spec(self, matrices: tuple[Matrix, ...] = ()) -> ReportSpec:
        spec = self._settings.report | {"vocabulary": self._settings.vocabulary, "matrices": matrices}
        return parse(ReportSpec, spec, "protocol.report")

    def plan(self) -> Plan:
        planned = plan_trials(self._settings, self.config.seed)
        check_the_twin(self.config, planned.trials)
        return Plan(planned.trials, self.report_spec(planned.matrices), planned.notes)

    def admit(self, name: str, kind: str, settings: Mapping[str, Any]) -> tuple[PolicyEntry, list[str]]:
        return admit_arm_policy(name, kind, settings, self._rig)

    def open_runner(self, policies: Sequence[PolicyEntry], operator: object) -> ArmRunner:
        return ArmRunner(self.config, policies, self.arm_rules(), operator)

    def demonstration_plan(self) -> Plan:
        planned = plan_demonstrations(self._settings, self.config.seed)
        check_the_twin(self.config, planned.trials)
        return Plan(planned.trials, self.report_spec(planned.matrices), planned.notes)

    def arm_rules(self) -> ArmRules:
        return tabletop_rules(self._settings.time_limit_s, self._settings.criteria, start_pose)
