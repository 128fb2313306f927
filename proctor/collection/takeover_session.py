"""A policy's attempts at the page, in which a person takes the arm over and hands it back."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar, cast

from proctor.arm.protocol import ArmRules
from proctor.arm.rollout import NoVerdict, Rollout, SuccessDetector, TimeLimits, on_time, roll_out
from proctor.arm.runner import policy_handles, refuse_what_this_arm_cannot_run
from proctor.collection.dataset import Collection, Remarks
from proctor.collection.queue import DemoQueue
from proctor.collection.session import Key, TakeRecorder, TeleopPhase, TeleopSession, TeleopUI
from proctor.collection.takeover import PolicyTurns, Takeover, provenance
from proctor.collection.teleop import JogTeleop
from proctor.collection.teleop_rigs import TeleopRig, TwinTeleopRig
from proctor.core.arm import EpisodeContext, Joints, Observation, RigSpec
from proctor.core.errors import FaultError
from proctor.core.utils.priority import keep_usual_priority
from proctor.datasets.episode_writer import LONGEST_EPISODE_S, EpisodeWriter
from proctor.engine.protocol import Job
from proctor.policies.handles import PolicyHandle
from proctor.robot.live import LiveRig
from proctor.study.records import PolicyEntry, Trial

_LONGEST_PAUSE_S = 300


@dataclass(frozen=True)
class LoadedPolicy:
    """The policy that is to be corrected."""

    entry: PolicyEntry
    handle: PolicyHandle
    background: Executor | None
    """See `PolicyTurns.background`."""


@contextmanager
def load_policy(entry: PolicyEntry, spec: RigSpec) -> Iterator[LoadedPolicy]:
    """Call it before the rig is opened, so that a bad policy moves nothing."""
    [handle] = policy_handles([entry], spec, blind=False)
    try:
        handle.load()
        with ThreadPoolExecutor(1, "reset", initializer=keep_usual_priority) as background:
            yield LoadedPolicy(entry, handle, None if spec.has_truth else background)
    finally:
        handle.unload()


class TakeoverSession(TeleopSession):
    """Steps the engine for a person who corrects a policy, and who says how each attempt ended."""

    def __init__(
        self,
        collection: Collection,
        queue: DemoQueue,
        rules: ArmRules,
        teleop: TeleopRig,
        ui: TeleopUI,
        policy: LoadedPolicy,
    ) -> None:
        if isinstance(teleop.rig, LiveRig):
            refuse_what_this_arm_cannot_run([policy.entry], teleop.rig)
        super().__init__(collection, queue, rules, teleop, ui)
        self._policy, self._by = policy, policy.entry.name

    def _start_pose(self, trial: Trial) -> None:
        """At home, as in a study."""

    def _start(self, trial: Trial, remarks: Remarks) -> TakeRecorder:
        teleop, policy, rig = self._teleop, self._policy, self._teleop.rig
        rig.confirm_ready()
        is_told = isinstance(teleop, TwinTeleopRig) and policy.entry.privileged
        insight = self._rules.insight(cast(TwinTeleopRig, teleop).twin, trial) if is_told else None

        def take_over(job: Job) -> Takeover:
            context = EpisodeContext(trial.instruction, job.seed, insight)
            turns = PolicyTurns(policy.handle, context, rig.spec, rig.clock, policy.background)
            return Takeover(turns, teleop.slow_speed_per_s, teleop.pose_tolerance)

        detector = self._detector(trial)
        loop = _TakeoverLoop(teleop, self._ui, take_over, detector, self._rules.limits.attempt_s)
        remarks = remarks.model_copy(
            update={"measured": remarks.measured | provenance(policy.entry, teleop.by)}
        )
        return TakeRecorder(teleop, loop, detector, remarks, self._rules.tolerances)


class _TakeoverLoop(NoVerdict):
    """The rollout loop of one attempt, with the person's keys deciding who has the arm.

    It watches each tick before the tick's action is chosen, so a key takes effect in the tick that reads it.
    The leader moves only from here, and so stops with the follower.
    """

    interventions: ClassVar[bool] = True
    _takeover: Takeover

    def __init__(
        self,
        teleop: TeleopRig,
        ui: TeleopUI,
        take_over: Callable[[Job], Takeover],
        detector: SuccessDetector,
        turn_limit_s: float,
    ) -> None:
        self._teleop, self._ui, self._take_over, self._detector = teleop, ui, take_over, detector
        self._turn_limit_s, self._mover = turn_limit_s, teleop.leader_mover
        self._phase: TeleopPhase = "policy"
        self._person = teleop.action_source()
        self._timed_out = False
        self.key: Key | None = None

    @property
    def pauses(self) -> int:
        return self._takeover.pauses

    def record(self, job: Job, writer: EpisodeWriter) -> Rollout:
        self._takeover = takeover = self._take_over(job)
        self._show("policy")
        rig, limits = self._teleop.rig, TimeLimits(LONGEST_EPISODE_S, 0)
        with on_time(rig):
            rollout = roll_out(rig, takeover, self, limits, lambda step: takeover.record(writer, step))
        if not takeover.frames and rollout.ended_by:
            raise rollout.ended_by
        return rollout

    def remarks(self, rollout: Rollout) -> Remarks:
        warning = f"A turn reached the time limit of {self._turn_limit_s:g} s."
        measured = {"takeovers": self._takeover.takeovers}
        return Remarks(warnings=(warning,) if self._timed_out else (), measured=measured)

    def watch(self, observation: Observation) -> bool:
        takeover, key = self._takeover, self._ui.show_tick(observation)
        is_over = self._detector.watch(observation)
        if key == "pause":
            self._pause()
        elif key == "correct" or (self._phase == "paused" and self._is_steered):
            self._release_leader()
            takeover.correct(self._person)
            self._show("correcting")
        elif key == "hand_back":
            self._release_leader()
            takeover.hand_back()
            self._show("policy")
        elif key:
            self.key = key
        elif takeover.control == "paused":
            self._wait(observation.joints if takeover.target is None else takeover.target)
        else:
            self._timed_out = takeover.turn_s >= self._turn_limit_s
        return is_over or self._timed_out or self.key is not None

    @property
    def _is_steered(self) -> bool:
        return isinstance(self._person, JogTeleop) and self._person.steered

    def _pause(self) -> None:
        self._takeover.pause()
        self._person = self._teleop.action_source()
        if self._mover:
            self._mover.start()
        self._show("aligning" if self._mover and self._mover.holding else "paused")

    def _wait(self, follower: Joints) -> None:
        """The leader goes to the follower's target and not its pose, so that a grip is as firm as it was."""
        if self._takeover.turn_s > _LONGEST_PAUSE_S:
            raise FaultError(f"It was paused for {_LONGEST_PAUSE_S // 60} minutes.")
        if (mover := self._mover) and mover.holding:
            on_its_way = mover.towards(follower)
            if not mover.holding or (self._phase == "aligning" and not on_its_way):
                self._show("paused")
        if self._phase == "paused":
            self._ui.show_leader(self._teleop.leader_offsets(follower))

    def _release_leader(self) -> None:
        if self._mover:
            self._mover.release()

    def _show(self, phase: TeleopPhase) -> None:
        self._phase = phase
        self._ui.show_teleop(phase, self._turn_limit_s)
