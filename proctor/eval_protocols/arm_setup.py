"""From a study's config to its rig, its judge and its policies, for any protocol with an arm."""

from collections.abc import Mapping, Sequence
from typing import Any

from proctor.core import registry
from proctor.core.arm import Rig, RigSpec
from proctor.core.errors import ProctorError
from proctor.core.values import parse
from proctor.eval_protocols.config import StudyConfig
from proctor.policies.candidate import Candidate
from proctor.policies.training_data import TrainingPoses
from proctor.robot.live import LiveRig
from proctor.study.records import PolicyEntry


def rig_spec(config: StudyConfig) -> RigSpec:
    return parse(RigSpec, config.rig.settings.get("spec"), "rig.spec")


def choose_judge(config: StudyConfig) -> str:
    """For a protocol that the twin can referee."""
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
    candidate = Candidate.build(name, kind, settings, rig)
    notes = candidate.check()
    candidate.check_training_ranges()
    entry = PolicyEntry(
        name=name,
        kind=kind,
        privileged=candidate.config.privileged,
        config=dict(settings),
        fingerprint=candidate.fingerprint(),
        provenance=candidate.provenance(),
    )
    return entry, notes


def training_poses_of(policies: Sequence[PolicyEntry], rig: RigSpec) -> list[TrainingPoses]:
    return [Candidate.build(entry.name, entry.kind, entry.config, rig).training_poses() for entry in policies]
