"""A sheet of prompts, as the engine sees it."""

from collections.abc import Mapping
from typing import Any

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from proctor.arm.base_protocol import BaseArmProtocol
from proctor.arm.protocol import ArmRules
from proctor.arm.rollout import TimeLimits
from proctor.core.errors import ProctorError
from proctor.core.tabletop import Scene, Table
from proctor.core.utils.files import typed_path
from proctor.core.values import Frozen, parse
from proctor.engine.config import Component, StudyConfig
from proctor.engine.protocol import Plan
from proctor.eval_protocols.sheet.planning import SheetDesign
from proctor.eval_protocols.sheet.prompts import PromptRow, read_prompts
from proctor.eval_protocols.sheet.stages import Stages
from proctor.study.measures import Metric
from proctor.study.records import PolicyEntry
from proctor.study.report_spec import ReportSpec

_CODEBOOK = ("failure_modes", "broad_failure_modes", "labelling")
_SETTLE_S = 1.0
_NEEDS_NO_SCENE = "still"


class SheetSettings(Frozen):
    """The settings of `protocol=sheet`."""

    path: str | None
    columns: dict[str, str | None]
    rows: tuple[PromptRow, ...]
    repeats: PositiveInt
    criteria: tuple[str, ...]
    time_limit_s: PositiveFloat
    scene_setup_s: NonNegativeFloat
    reset_s: NonNegativeFloat
    table: Table
    vocabulary: dict[str, Any]
    report: dict[str, Any]
    stages: Stages = ()


class _OwnMetrics(Frozen, extra="ignore"):
    """The metrics in `protocol.report`. They are added to the protocol's, where other keys replace."""

    metrics: tuple[Metric, ...] = ()


class SheetProtocol(BaseArmProtocol):
    """The protocol that runs a lab's own sheet of prompts. A person judges."""

    def __init__(self, config: StudyConfig) -> None:
        settings, self._notes = _with_rows(parse(SheetSettings, config.protocol.settings, "protocol"))
        self._design = SheetDesign(settings.rows, settings.repeats, settings.stages)
        if config.judge == "auto":
            raise ProctorError("Only a person can judge a sheet's trials. Use judge=operator.")
        codebook = {key: value for key, value in settings.vocabulary.items() if key in _CODEBOOK}
        self._settings = settings = settings.model_copy(update={"vocabulary": codebook})
        frozen = settings.model_dump(mode="json", exclude_defaults=True) | {"stages": list(settings.stages)}
        resolved = Component(name=config.protocol.name, **frozen)
        self.reset_s, self.scene_setup_s = settings.reset_s, settings.scene_setup_s
        super().__init__(config.model_copy(update={"protocol": resolved}))

    def report_spec(self) -> ReportSpec:
        vocabulary = self._settings.vocabulary | self._design.vocabulary()
        own = self._settings.report
        layout = self._design.report(
            self._settings.time_limit_s, parse(_OwnMetrics, own, "protocol.report").metrics
        )
        spec = layout | own | {"vocabulary": vocabulary, "metrics": layout["metrics"]}
        return parse(ReportSpec, spec, "protocol.report")

    def plan(self) -> Plan:
        notes = [*self._notes, *self._design.notes]
        if self.rig.has_truth:
            notes.append(
                "The twin cannot build a scene from words, so its table is empty. For an arm: rig=so101."
            )
        return Plan(self._design.trials(), self.report_spec(), tuple(notes))

    def admit(self, name: str, kind: str, settings: Mapping[str, Any]) -> tuple[PolicyEntry, list[str]]:
        entry, notes = super().admit(name, kind, settings)
        if entry.privileged and kind != _NEEDS_NO_SCENE:
            raise ProctorError(
                f"{kind} needs a simulated scene and its answer, which a sheet does not give. "
                f"Use a checkpoint or a policy server, or {_NEEDS_NO_SCENE} to rehearse."
            )
        return entry, notes

    def arm_rules(self) -> ArmRules:
        return ArmRules(
            limits=TimeLimits(self._settings.time_limit_s, _SETTLE_S),
            scene=lambda trial: Scene(table=self._settings.table, placements=()),
            criteria=lambda trial: self._settings.criteria,
        )


def _with_rows(settings: SheetSettings) -> tuple[SheetSettings, list[str]]:
    """The rows are frozen in place of the path, so a study outlives its sheet and notices an edited one."""
    if settings.path is None:
        if not settings.rows:
            raise ProctorError("protocol=sheet needs a CSV or xlsx file of prompts. Add protocol.path=FILE.")
        return settings, []
    own_headers = {field: header for field, header in settings.columns.items() if header}
    # A study that was frozen before stages existed has no such key, and goes on ignoring that column.
    rows, notes = read_prompts(
        typed_path(settings.path), own_headers, with_stages="stages" in settings.columns
    )
    return settings.model_copy(update={"path": None, "rows": tuple(rows)}), notes
