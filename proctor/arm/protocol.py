"""What a protocol for an arm states, and the way from its config to its rig, judge and policies."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from proctor.arm.motion import Tolerances
from proctor.arm.operator import EarlyEnd
from proctor.arm.rollout import SuccessDetector, TimeLimits
from proctor.core import registry
from proctor.core.arm import Joints, Rig, RigSpec
from proctor.core.errors import ProctorError, about_policy
from proctor.core.tabletop import Scene
from proctor.engine.config import StudyConfig, rig_spec
from proctor.engine.protocol import EvalProtocol, Plan
from proctor.policies import user_code
from proctor.policies.undeclared import provisional_policy
from proctor.robot.live import LiveRig
from proctor.study.records import PolicyEntry, Trial


def _no_detector(rig: Rig, trial: Trial) -> SuccessDetector:
    return EarlyEnd()


@dataclass(frozen=True)
class ArmRules:
    """What an arm protocol decides about an attempt: its time limits, its scene and how it is judged."""

    limits: TimeLimits
    scene: Callable[[Trial], Scene | None] = lambda trial: None
    """What the twin builds and the page draws. None is a bare table, which a person sets up from words."""
    referee: Callable[[Rig, Trial], SuccessDetector] = _no_detector
    """Makes the twin's success detector. By default there is none, and a person must judge."""
    insight: Callable[[Rig, Trial], object] = lambda rig, trial: None
    """What a privileged baseline is told of the twin's true state."""
    unsafe_failure_mode: str = "other"
    criteria: Callable[[Trial], Sequence[str]] = lambda trial: ("The instruction was carried out.",)
    """What makes an attempt a success, in short sentences for the person who judges it."""
    tolerances: Tolerances = field(default_factory=Tolerances)
    start_pose: Callable[[Trial], Joints | None] = lambda trial: None
    """Where the twin's arm begins a demonstration. None is at home."""

    @property
    def detects_success(self) -> bool:
        return self.referee is not _no_detector


@runtime_checkable
class ArmProtocol(EvalProtocol, Protocol):
    """A protocol for an arm whose scenes the page can show, and whose task can be demonstrated."""

    def arm_rules(self) -> ArmRules:
        """The rules for the trials of both plans."""

    def demonstration_plan(self) -> Plan:
        """What to demonstrate for training, a trial for each episode, in order."""


def choose_judge(config: StudyConfig) -> str:
    """Who judges, `auto` or `operator`, in a protocol whose success the twin can detect."""
    rig = rig_spec(config)
    judge = config.judge or ("auto" if rig.has_truth else "operator")
    if judge == "auto" and not rig.has_truth:
        raise ProctorError("Only the twin can judge by itself. Use judge=operator on a live rig.")
    if judge == "operator" and rig.has_truth and not config.record:
        raise ProctorError("A person judges the twin from its videos. Use record=true, or judge=auto.")
    return judge


def open_rig(config: StudyConfig) -> Rig:
    factory = registry.factory("rig", config.rig.name)
    if factory is None:
        raise ProctorError(
            f"rig={config.rig.name} has no driver, so it can only be planned for. "
            "Run the trials of plan.csv with your own tools, then `proctor import` the results."
        )
    rig: Rig = factory(config.rig.settings)
    if isinstance(rig, LiveRig) == rig.spec.has_truth:
        if isinstance(rig, LiveRig):
            rig.stop()  # Or closing would move it.
        rig.close()
        raise ProctorError(f"rig.spec.live is a fact about rig={config.rig.name}. Leave it at its default.")
    return rig


def admit_arm_policy(
    name: str, kind: str, settings: Mapping[str, Any], rig: RigSpec
) -> tuple[PolicyEntry, list[str]]:
    local = provisional_policy(name, kind, settings, rig)
    notes = local.check()
    local.check_training_ranges()
    with about_policy(name):
        is_object = kind == user_code.PYTHON_POLICY
        fingerprint = user_code.stated_fingerprint(settings) if is_object else local.fingerprint()
    entry = PolicyEntry(
        name=name,
        kind=kind,
        privileged=local.config.privileged,
        config=dict(settings),
        fingerprint=fingerprint,
        provenance=local.provenance(),
    )
    if not rig.has_truth:
        user_code.pack([entry])  # It will run in a process of its own, so it must be possible to copy it.
    return entry, [*notes, *user_code.notes_on_identity(entry)]
