"""The one import for writing a policy, a model, an agent, a rig or a protocol.

These names are promised to stay. docs/reference/api.md describes each of them.
"""

from collections.abc import Mapping
from typing import Any

from proctor.agents.admission import Agents, TokenEstimate, admit_agent, voided, without_a_rig
from proctor.agents.loop import Decision, Transcript
from proctor.agents.prompts import PromptConfig
from proctor.arm.base_protocol import BaseArmProtocol, SuccessWhen, basic_report_spec
from proctor.arm.operator import Controls, Operator
from proctor.arm.protocol import ArmRules
from proctor.arm.rollout import SuccessDetector, TimeLimits
from proctor.core.arm import ArmPolicy, Chunk, EpisodeContext, Frame, Joints, Observation, Rig, RigSpec
from proctor.core.chat import Exchange, Model, Picture, Prompt, Reply, Turn
from proctor.core.episode_agent import AgentObservation, AgentTask, EpisodeAgent
from proctor.core.errors import FaultError, OutageError, PolicyFaultError, ProctorError
from proctor.core.navigation import NavObservation
from proctor.core.tabletop import Item, Placement, Scene, Table
from proctor.core.values import parse
from proctor.engine.config import StudyConfig
from proctor.engine.protocol import EvalProtocol, Job, Judge, Outcome, Plan, Runner, Traits
from proctor.policies.handles import HasWeights
from proctor.robot.devices import Hardware
from proctor.robot.live import LiveRig, LiveSettings
from proctor.study.records import PolicyEntry, Recording, Trial, Verdict, Void
from proctor.study.report_spec import ReportSpec

__all__ = [
    "AgentObservation",
    "AgentTask",
    "Agents",
    "ArmPolicy",
    "ArmRules",
    "BaseArmProtocol",
    "Chunk",
    "Controls",
    "Decision",
    "EpisodeAgent",
    "EpisodeContext",
    "EvalProtocol",
    "Exchange",
    "FaultError",
    "Frame",
    "Hardware",
    "HasWeights",
    "Item",
    "Job",
    "Joints",
    "Judge",
    "LiveRig",
    "LiveSettings",
    "Model",
    "NavObservation",
    "Observation",
    "Operator",
    "OutageError",
    "Outcome",
    "Picture",
    "Placement",
    "Plan",
    "PolicyEntry",
    "PolicyFaultError",
    "ProctorError",
    "Prompt",
    "PromptConfig",
    "Recording",
    "Reply",
    "ReportSpec",
    "Rig",
    "RigSpec",
    "Runner",
    "Scene",
    "StudyConfig",
    "SuccessDetector",
    "SuccessWhen",
    "Table",
    "TimeLimits",
    "TokenEstimate",
    "Traits",
    "Transcript",
    "Trial",
    "Turn",
    "Verdict",
    "Void",
    "admit_agent",
    "basic_report_spec",
    "open_twin",
    "parse",
    "voided",
    "without_a_rig",
]


def open_twin(settings: Mapping[str, Any]) -> Rig:
    """Open the simulated arm, for a rig that wraps it. `settings` holds its `spec`."""
    from proctor.sim.tabletop import rig  # Here, so that a policy's process does not load MuJoCo.

    return rig.open_twin(settings)
