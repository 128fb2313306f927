"""A policy in a study: its settings and the code that they name."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from proctor.core import registry
from proctor.core.arm import ArmPolicy, CameraSpec, Chunk, EpisodeContext, Observation, RigSpec
from proctor.core.errors import (
    PolicyError,
    PolicyFaultError,
    ProctorError,
    UnfitPolicyError,
    about_policy,
    as_policy_fault,
)
from proctor.core.values import parse
from proctor.policies.config import ArmPolicyConfig
from proctor.policies.model_kinds import model_kind, refuse_a_question_baseline
from proctor.policies.rtc import RtcChunk, RtcSettings
from proctor.policies.training_data import HasTrainingPoses, TrainingPoses
from proctor.policies.training_record import TrainingRecord
from proctor.policies.units import refuse_another_arms_ranges
from proctor.policies.user_code import PYTHON_POLICY, object_of
from proctor.study.origins import HUMAN


@runtime_checkable
class HasWeights(Protocol):
    """A policy that is cheap to make and costly to load. Its rig has the cameras under the policy's names."""

    def fingerprint(self) -> str: ...

    def check(self, rig: RigSpec) -> list[str]:
        """Refuse a rig that does not fit, without loading. Returns what the user should know."""

    def load(self, rig: RigSpec) -> None:
        """Load and warm up."""

    def unload(self) -> None: ...


@runtime_checkable
class NeedsConfig(Protocol):
    """A policy that keeps its own deadlines, and so needs the settings that every arm policy has."""

    def adopt(self, config: ArmPolicyConfig) -> None: ...


@runtime_checkable
class WasTrained(Protocol):
    """A policy that may know what it was trained on."""

    def training(self) -> TrainingRecord | None: ...


@runtime_checkable
class ContinuesChunks(Protocol):
    """A policy that may run with real-time chunking. If so, each observation is an `RtcObservation`."""

    def real_time_chunking(self) -> RtcSettings | None: ...


class PolicyHandle(Protocol):
    """An arm policy as the control loop sees it, whichever process it runs in."""

    @property
    def name(self) -> str: ...

    @property
    def config(self) -> ArmPolicyConfig: ...

    def load(self) -> None: ...

    def unload(self) -> None: ...

    def reset(self, context: EpisodeContext) -> None: ...

    def ask(self, observation: Observation) -> Future[Chunk]: ...


@dataclass(frozen=True)
class LocalPolicy:
    """An arm policy in this process, with its settings checked against a rig."""

    name: str
    config: ArmPolicyConfig
    policy: ArmPolicy
    rig: RigSpec

    @classmethod
    def build(cls, name: str, kind: str, settings: Mapping[str, Any], rig: RigSpec) -> Self:
        with about_policy(name):
            refuse_a_question_baseline(kind)
            if (kind in ("random", HUMAN) and registry.is_built_in("policy", kind)) or model_kind(kind):
                raise ProctorError(
                    "It cannot drive an arm. Evaluate it with protocol=campus_nav, campus_qa or cityarena."
                )
            config = parse(ArmPolicyConfig, settings, "its YAML")
            factory = object_of if kind == PYTHON_POLICY else registry.factory("policy", kind)
            if factory is None:
                raise ProctorError(f"The config of {kind!r} has no {registry.TARGET}. Add one.")
            policy = factory(config.own_settings)
            if training := _training_of(policy):
                config = config.completed(training.contract)
                # A YAML may rename the joints or slow the policy down, but cannot change what it learnt.
                config.model_copy(update={"units": training.data.units}).check(rig)
            if isinstance(policy, ContinuesChunks):
                config = config.with_real_time_chunking(policy.real_time_chunking())
            if kind == PYTHON_POLICY and not rig.simulated and (config.units is None or config.fps is None):
                raise ProctorError(
                    "A real rig needs to know the units and rate that it was trained in. "
                    'Give its class attributes such as `units = "degrees"` and `fps = 30`.'
                )
            config.check(rig)
            if isinstance(policy, NeedsConfig):
                policy.adopt(config)
            return cls(name, config, policy, rig)

    def check(self) -> list[str]:
        if not isinstance(self.policy, HasWeights):
            return []
        with about_policy(self.name):
            return [
                f"Policy {self.name}: {note}" for note in self.policy.check(self._rig_with_its_camera_names)
            ]

    def training_poses(self) -> TrainingPoses:
        if not isinstance(self.policy, HasTrainingPoses):
            return TrainingPoses()
        with about_policy(self.name):
            return self.policy.training_poses(len(self.rig.joints))

    def check_training_ranges(self) -> None:
        if ranges := self.training_poses().ranges:
            with about_policy(self.name):
                refuse_another_arms_ranges(ranges, self.rig)

    def fingerprint(self) -> str:
        return self.policy.fingerprint() if isinstance(self.policy, HasWeights) else ""

    def provenance(self) -> dict[str, str]:
        training = _training_of(self.policy)
        return training.described() if training else {}

    def load(self) -> None:
        if isinstance(self.policy, HasWeights):
            with loading(self.name), as_policy_fault():
                self.policy.load(self._rig_with_its_camera_names)

    def unload(self) -> None:
        if isinstance(self.policy, HasWeights):
            self.policy.unload()

    def reset(self, context: EpisodeContext) -> None:
        with self._running_its_code():
            self.policy.reset(context)

    def ask(self, observation: Observation) -> Future[Chunk]:
        """Answered at once: a simulator waits for its policy."""
        reply: Future[Chunk] = Future()
        reply.set_result(self.act(observation))
        return reply

    def act(self, observation: Observation) -> Chunk:
        """The policy's chunk, with its targets as an array that holds nothing of its framework."""
        with self._running_its_code():
            chunk: Any = self.policy.act(observation)
            cure = "Return Chunk(targets), from proctor.sdk."
            if chunk is None or getattr(chunk, "targets", ()) is None:
                raise PolicyFaultError(f"The policy's act() returned no actions. {cure}")
            if not hasattr(chunk, "targets"):
                raise ProctorError(f"Its act() returned {type(chunk).__name__}. {cure}")
            targets = _as_array(chunk.targets)
            if isinstance(chunk, RtcChunk):
                return replace(chunk, targets=targets)
            return Chunk(targets, bool(getattr(chunk, "last", False)))

    @contextmanager
    def _running_its_code(self) -> Iterator[None]:
        try:
            with as_policy_fault():
                yield
        except (PolicyError, UnfitPolicyError):
            raise
        except ProctorError as error:
            raise PolicyError(self.name, str(error)) from error

    @property
    def _rig_with_its_camera_names(self) -> RigSpec:
        cameras: dict[str, CameraSpec] = {
            theirs: self.rig.cameras[ours] for ours, theirs in self.config.camera_names(self.rig).items()
        }
        return self.rig.model_copy(update={"cameras": cameras})


def _training_of(policy: ArmPolicy) -> TrainingRecord | None:
    return policy.training() if isinstance(policy, WasTrained) else None


def _as_array(targets: Any) -> NDArray[np.float32]:
    """NumPy cannot read a torch tensor that has gradients, is on a GPU or is in bfloat16."""
    if hasattr(targets, "detach"):
        targets = targets.detach().float().cpu().numpy()
    elif isinstance(targets, list | tuple):
        targets = [_as_array(row) for row in targets]
    return np.asarray(targets, np.float32)


@contextmanager
def loading(policy: str) -> Iterator[None]:
    """A policy that fails as it loads has begun no attempt. It is for the user to mend."""
    with about_policy(policy):
        try:
            yield
        except PolicyFaultError as fault:
            raise ProctorError(f"It could not be loaded. {fault}") from fault
