"""A lab's own trials, from one instruction or a sheet of prompts, as the engine sees them."""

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
from proctor.eval_protocols.sheet.planning import InstructionDesign, SheetDesign
from proctor.eval_protocols.sheet.prompts import PromptRow, read_prompts
from proctor.eval_protocols.sheet.regions import Positions
from proctor.eval_protocols.sheet.stages import Stages
from proctor.study.measures import Metric
from proctor.study.records import PolicyEntry, Trial
from proctor.study.report_spec import ReportSpec

_CODEBOOK = ("failure_modes", "broad_failure_modes", "labelling")
_SETTLE_S = 1.0
_NEEDS_NO_SCENE = "still"
_MOST_REGIONS_SHOWN = 12

_SHEET_TITLE = "Trials from a sheet"
_SHEET_INTRODUCTION = (
    "Each policy tried every row of one sheet. The conclusions hold for those prompts and scenes. A repeat "
    "makes them surer, but says nothing more about other prompts or scenes."
)
_TASK_INTRODUCTION = "Each policy was given this instruction, and tried the same trials in a balanced order."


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
    instruction: str | None = None
    positions: Positions = ""
    bowl: bool = True
    """True only for studies that were frozen before this setting, whose twin always had the bowl."""
    as_typed: bool = False
    """False for studies that were frozen before this setting, whose policies got each prompt as one line."""


class _OwnMetrics(Frozen, extra="ignore"):
    """The metrics in `protocol.report`. They are added to the protocol's, where other keys replace."""

    metrics: tuple[Metric, ...] = ()


class SheetProtocol(BaseArmProtocol):
    """The protocol that runs a lab's own task, or its sheet of prompts. A person judges."""

    def __init__(self, config: StudyConfig) -> None:
        settings, self._notes = _with_rows(parse(SheetSettings, config.protocol.settings, "protocol"))
        shared = (settings.repeats, settings.stages, settings.positions)
        self._design = (
            InstructionDesign(settings.instruction, *shared)
            if settings.instruction
            else SheetDesign(settings.rows, *shared)
        )
        self._empty_table = Scene(table=settings.table, placements=(), has_bowl=settings.bowl)
        if config.judge == "auto":
            raise ProctorError("Only a person can judge your own task. Use judge=operator.")
        codebook = {key: value for key, value in settings.vocabulary.items() if key in _CODEBOOK}
        self._settings = settings = settings.model_copy(update={"vocabulary": codebook})
        # Rows leave out their defaults. Every setting is kept, so that the first command can name it again.
        frozen = settings.model_dump(mode="json", exclude={"rows"})
        frozen["rows"] = [row.model_dump(mode="json", exclude_defaults=True) for row in settings.rows]
        resolved = Component(name=config.protocol.name, **frozen)
        self.reset_s, self.scene_setup_s = settings.reset_s, settings.scene_setup_s
        super().__init__(config.model_copy(update={"protocol": resolved}))

    def report_spec(self) -> ReportSpec:
        vocabulary = self._settings.vocabulary | self._design.vocabulary()
        own = self._wording() | {key: v for key, v in self._settings.report.items() if v is not None}
        layout = self._design.report(
            self._settings.time_limit_s, parse(_OwnMetrics, own, "protocol.report").metrics
        )
        spec = layout | own | {"vocabulary": vocabulary, "metrics": layout["metrics"]}
        return parse(ReportSpec, spec, "protocol.report")

    def plan(self) -> Plan:
        return self._plan("trials", "A study with the same seed and regions has the same positions")

    def demonstration_plan(self) -> Plan:
        # They are drawn apart, or a policy would be tested on the very positions that it was trained on.
        return self._plan("demonstrations", "Trials in the same regions get other positions than these")

    def admit(self, name: str, kind: str, settings: Mapping[str, Any]) -> tuple[PolicyEntry, list[str]]:
        entry, notes = super().admit(name, kind, settings)
        if entry.privileged and kind != _NEEDS_NO_SCENE:
            raise ProctorError(
                f"{kind} needs a simulated scene and its answer, which your own task does not give. "
                f"Use a checkpoint or a policy server, or {_NEEDS_NO_SCENE} to rehearse."
            )
        return entry, notes

    def arm_rules(self) -> ArmRules:
        return ArmRules(
            limits=TimeLimits(self._settings.time_limit_s, _SETTLE_S),
            scene=self._scene,
            criteria=lambda trial: self._settings.criteria,
        )

    def _scene(self, trial: Trial) -> Scene:
        return Scene.model_validate(trial.setup["scene"]) if "scene" in trial.setup else self._empty_table

    def _plan(self, purpose: str, about_reuse: str) -> Plan:
        trials = self._design.placed_trials(self._empty_table, self.config.seed, purpose)
        notes = [*self._notes, *self._design.notes]
        if regions := self._regions():
            notes += [f"Start positions of {region}." for region in regions[:_MOST_REGIONS_SHOWN]]
            notes.append(f"The positions are drawn with seed={self.config.seed}. {about_reuse}.")
        if self.rig.has_truth and not all(trial.setup for trial in trials):
            notes.append(
                "The twin cannot build a scene from words, so without start positions its table is empty. "
                "For an arm: rig=so101."
            )
        return Plan(trials, self.report_spec(), tuple(notes))

    def _regions(self) -> list[str]:
        return list(dict.fromkeys(r.described for regions in self._design.regions.values() for r in regions))

    def _wording(self) -> dict[str, str]:
        instruction = self._settings.instruction
        introduction = _TASK_INTRODUCTION if instruction else _SHEET_INTRODUCTION
        if self._design.regions:
            introduction += " The objects' start positions were drawn at random, the same for every policy."
        return {"title": " ".join((instruction or _SHEET_TITLE).split()), "introduction": introduction}


def _with_rows(settings: SheetSettings) -> tuple[SheetSettings, list[str]]:
    """The rows are frozen in place of the path, so a study outlives its sheet and notices an edited one."""
    if settings.instruction is not None:
        if settings.path or settings.rows:
            raise ProctorError("There is both an instruction and a sheet of prompts. Give only one of them.")
        typed = settings.instruction
        if not (instruction := typed.strip() if settings.as_typed else " ".join(typed.split())):
            raise ProctorError('The instruction is empty. Give one, such as "Put the sock in the drawer".')
        return settings.model_copy(update={"instruction": instruction}), []
    if settings.path is None:
        if not settings.rows:
            raise ProctorError(
                "protocol=sheet needs a CSV or xlsx file of prompts. Add protocol.path=FILE, or "
                "protocol.instruction=TEXT for one task."
            )
        return settings, []
    own_headers = {field: header for field, header in settings.columns.items() if header}
    # A study that was frozen before these columns existed has no key for them, and goes on ignoring them.
    newer = {"stages", "positions"} - settings.columns.keys()
    rows, notes = read_prompts(
        typed_path(settings.path), own_headers, without=newer, as_typed=settings.as_typed
    )
    return settings.model_copy(update={"path": None, "rows": tuple(rows)}), notes
