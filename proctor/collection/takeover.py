"""The hand-over of an arm between a policy and whoever corrects it, within one rollout."""

import math
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from proctor.arm.rollout import ActionSource
from proctor.core.arm import EpisodeContext, Joints, Observation, RigSpec, Step
from proctor.core.clock import Clock
from proctor.core.seeds import derive_seed
from proctor.datasets.episode_writer import EpisodeWriter
from proctor.policies.chunk_executor import ChunkExecutor
from proctor.policies.handles import PolicyHandle
from proctor.robot.teleop import step_towards
from proctor.study.records import PolicyEntry

type Control = Literal["policy", "paused", "correcting"]

_SLOW_START_S = 0.5
_COMING_TO_REST_S = 0.3


@dataclass(frozen=True)
class PolicyTurns:
    """Starts a policy afresh for each of its turns in one attempt."""

    handle: PolicyHandle
    context: EpisodeContext
    spec: RigSpec
    clock: Clock
    background: Executor | None = None
    """Where a reset runs on a live rig, whose loop must not wait for it."""

    def start(self, turn: int) -> Future[ChunkExecutor]:
        if self.background:
            return self.background.submit(self._reset, turn)
        ready: Future[ChunkExecutor] = Future()
        ready.set_result(self._reset(turn))
        return ready

    def _reset(self, turn: int) -> ChunkExecutor:
        """The reset clears the policy's own queue and history. A new executor has no chunk and no request."""
        seed = derive_seed(self.context.seed, "turn", turn) if turn else self.context.seed
        self.handle.reset(replace(self.context, seed=seed))
        return ChunkExecutor(self.handle.ask, self.handle.config, self.spec, self.clock)


class SlowStart:
    """A source's targets, at the slow speed for their first half second and until the arm has caught up.

    A policy's actions are a path, so the arm reaches each before it takes the next. A person's are followed
    as they come.
    """

    def __init__(self, source: ActionSource, spec: RigSpec, slow_step: float) -> None:
        self._source, self._step = source, slow_step
        self._low, self._high = np.array([(joint.low, joint.high) for joint in spec.joints], np.float32).T
        self._slow_targets = max(1, round(_SLOW_START_S * spec.fps))
        self._unreached: Joints | None = None

    def next(self, observation: Observation, last_sent: Joints) -> Joints:
        source = self._source
        if self._unreached is None and self._slow_targets <= 0:
            return source.next(observation, last_sent)
        is_path = isinstance(source, ChunkExecutor)
        if (goal := self._unreached) is None or not is_path:
            goal = source.next(observation, last_sent)
            if not np.isfinite(goal).all():
                return goal  # For the guard to refuse.
            goal = np.clip(goal, self._low, self._high)
            # Until its first reply a policy's executor only repeats the last target.
            self._slow_targets -= not isinstance(source, ChunkExecutor) or bool(source.chunks)
        target = step_towards(last_sent, goal, self._step)
        self._unreached = None if target is goal else goal
        return target


class Takeover:
    """The `ActionSource` of an attempt that passes between a policy and whoever corrects it.

    Each turn has a source of its own, which is thrown away when the turn ends. So no action that was asked
    for before a hand-over can be executed after it. Between turns the arm keeps its last target, and so
    its grip. Nothing is recorded then.
    """

    def __init__(
        self, policy: PolicyTurns, slow_speed_per_s: float, pose_tolerance: float = math.inf
    ) -> None:
        self._policy, self._spec = policy, policy.spec
        self._slow_step, self._tolerance = slow_speed_per_s / self._spec.fps, pose_tolerance
        self._grippers = self._spec.grippers
        self.cameras_needed = tuple(self._spec.cameras)
        self.control: Control = "policy"
        self.takeovers = self.pauses = self.frames = 0
        self.turn_s = 0.0
        """How long this turn or pause has lasted."""
        self._due_ns = 0
        self._starting: Future[ChunkExecutor] | None = policy.start(0)
        self._source: ActionSource | None = None
        self._next: Callable[[Observation, Joints], Joints] | None = None
        self._rest: Joints | None = None
        self.target: Joints | None = None
        """The last that it gave."""

    @property
    def finished(self) -> bool:
        """Whether a scripted corrector is done. A policy that is done can still be corrected."""
        return self.control == "correcting" and self.source_finished

    @property
    def source_finished(self) -> bool:
        return self._source is not None and self._source.finished

    def pause(self) -> None:
        self._begin("paused")
        self.pauses += 1

    def correct(self, corrector: ActionSource) -> None:
        self._begin("correcting")
        self._take(corrector, slowly=True)
        self.takeovers += 1

    def hand_back(self) -> None:
        self._begin("policy")
        self._starting = self._policy.start(self.pauses)

    def begin_tick(self, due_ns: int) -> None:
        self._due_ns = due_ns

    def next(self, observation: Observation, last_sent: Joints) -> Joints:
        if self._starting and self._starting.done():
            # From home the policy runs exactly as it would in a study.
            self._take(self._starting.result(), slowly=self.pauses > 0)
            self._starting = None
        if isinstance(self._source, ChunkExecutor):
            self._source.begin_tick(self._due_ns)
        self.target = (self._next or self._resting)(observation, last_sent)
        self.turn_s += 0 if self._starting else 1 / self._spec.fps
        return self.target

    def record(self, writer: EpisodeWriter, step: Step) -> None:
        if self._source:
            writer.add(step, intervention=self.control == "correcting")
            self.frames += 1

    def _begin(self, control: Control) -> None:
        self.control, self.turn_s = control, 0.0
        self._starting = self._source = self._next = self._rest = None

    def _take(self, source: ActionSource, *, slowly: bool) -> None:
        self._source = source
        self._next = SlowStart(source, self._spec, self._slow_step).next if slowly else source.next

    def _resting(self, observation: Observation, last_sent: Joints) -> Joints:
        """Once the arm has stopped, a joint that the policy left pushing against something eases off."""
        if self._rest is None and self.turn_s >= _COMING_TO_REST_S:
            near = np.clip(last_sent, *(observation.joints + side * self._tolerance for side in (-1, 1)))
            self._rest = np.where(self._grippers, last_sent, near).astype(np.float32)
        return last_sent if self._rest is None else step_towards(last_sent, self._rest, self._slow_step)


def provenance(policy: PolicyEntry, corrected_by: str) -> dict[str, Any]:
    """What a take stores of who made it."""
    return {
        "policy": policy.model_dump(include={"name", "kind", "fingerprint"}),
        "corrected_by": corrected_by,
    }
