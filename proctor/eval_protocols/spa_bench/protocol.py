"""Spa-Bench, as the engine sees it."""

from typing import Any

from pydantic import NonNegativeFloat, PositiveFloat

from proctor.arm.base_protocol import BaseArmProtocol
from proctor.arm.protocol import ArmRules
from proctor.arm.tabletop.rules import check_the_twin, tabletop_rules
from proctor.core.values import parse
from proctor.engine.config import Component, StudyConfig
from proctor.engine.protocol import Plan
from proctor.eval_protocols.spa_bench.demonstrations import plan_demonstrations, start_pose
from proctor.eval_protocols.spa_bench.planning import Design, plan_trials, resolve_inventory
from proctor.eval_protocols.spa_bench.planning.design import Condition
from proctor.study.matrix import Matrix
from proctor.study.report_spec import ReportSpec
from proctor.study.vocabulary import Vocabulary


class SpaBenchSettings(Design):
    """The settings of `protocol=spa_bench`."""

    time_limit_s: PositiveFloat
    pilot_conditions: tuple[Condition, ...]
    scene_setup_s: NonNegativeFloat
    reset_s: NonNegativeFloat
    vocabulary: Vocabulary
    report: dict[str, Any]


class SpaBench(BaseArmProtocol):
    """The Spa-Bench protocol: matched trials of spatial language on a tabletop."""

    def __init__(self, config: StudyConfig) -> None:
        self._settings = settings = resolve_inventory(
            parse(SpaBenchSettings, config.protocol.settings, "protocol")
        )
        resolved = Component(name=config.protocol.name, **settings.model_dump(mode="json"))
        self.reset_s, self.scene_setup_s = settings.reset_s, settings.scene_setup_s
        self.pilot_conditions = settings.pilot_conditions
        super().__init__(config.model_copy(update={"protocol": resolved}))

    def report_spec(self, matrices: tuple[Matrix, ...] = ()) -> ReportSpec:
        spec = self._settings.report | {"vocabulary": self._settings.vocabulary, "matrices": matrices}
        return parse(ReportSpec, spec, "protocol.report")

    def plan(self) -> Plan:
        planned = plan_trials(self._settings, self.config.seed)
        check_the_twin(self.config, planned.trials)
        return Plan(planned.trials, self.report_spec(planned.matrices), planned.notes)

    def demonstration_plan(self) -> Plan:
        planned = plan_demonstrations(self._settings, self.config.seed)
        check_the_twin(self.config, planned.trials)
        return Plan(planned.trials, self.report_spec(planned.matrices), planned.notes)

    def arm_rules(self) -> ArmRules:
        return tabletop_rules(self._settings.time_limit_s, self._settings.criteria, start_pose)
