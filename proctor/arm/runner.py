"""One attempt on an arm, from the reset to its staged files."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from proctor.arm.blinding import blinded_handles
from proctor.arm.motion import measure_motion
from proctor.arm.operator import (
    Controls,
    EarlyEnd,
    Operator,
    OperatorInterrupt,
    OperatorUI,
    ShowsLoading,
    SupervisedArm,
)
from proctor.arm.paced_twin import PacedTwin
from proctor.arm.protocol import ArmRules, open_rig
from proctor.arm.rollout import Rollout, SuccessDetector, on_time, roll_out
from proctor.core.arm import EpisodeContext, Observation, Rig, RigSpec, Step
from proctor.core.clock import NS_PER_S, WallClock
from proctor.core.errors import (
    AttemptError,
    FaultError,
    OutageError,
    PolicyError,
    PolicyFaultError,
    ProctorError,
    StoppedError,
    UnfitPolicyError,
    UnsafeActionError,
)
from proctor.datasets.episode_writer import EpisodeWriter
from proctor.datasets.traces import write_trace
from proctor.engine.config import StudyConfig, rig_spec
from proctor.engine.faults import halted, voided
from proctor.engine.protocol import Job, Outcome
from proctor.policies.chunk_executor import ChunkExecutor
from proctor.policies.handles import LocalPolicy, PolicyHandle
from proctor.policies.policy_process import PolicyProcess, needs_a_process
from proctor.policies.pool import PolicyPool
from proctor.robot.devices import ServoAlarms
from proctor.robot.live import LiveRig
from proctor.robot.teleop import glide
from proctor.study.origins import GUARD
from proctor.study.records import RULES_VERSION, PolicyEntry, Recording, Trial, Verdict, Void

_HALT = (
    "The arm was stopped, and holds its position. Make the table safe, then run the same command to resume."
)


class Station(Protocol):
    """A rig with whoever looks after it: what happens before, around and after a rollout."""

    halt_at_a_stop: ClassVar[str]
    """Why a stop ends the run. Empty where a person can say that it is safe to go on."""
    shows_cameras: ClassVar[bool]
    """Every camera is read at each tick, even if nothing is recorded."""
    fixes_faults: ClassVar[bool]
    """A person puts right what fails before a rollout, so such a fault uses up none of a trial's retries."""

    @property
    def rig(self) -> Rig:
        """The one to roll out on."""

    @property
    def rules(self) -> ArmRules: ...

    def prepare(self, trial: Trial) -> dict[str, float]:
        """Return with the arm at home and the scene in place, and with what was measured of the reset."""

    def rolling_out(self, trial: Trial) -> AbstractContextManager[SuccessDetector]: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class TwinStation:
    """The twin by itself, which builds its own scenes and detects success."""

    rig: Rig
    rules: ArmRules

    halt_at_a_stop: ClassVar[str] = _HALT
    shows_cameras: ClassVar[bool] = False
    fixes_faults: ClassVar[bool] = False

    def prepare(self, trial: Trial) -> dict[str, float]:
        self.rig.reset(self.rules.scene(trial))
        if (pose := self.rules.start_pose(trial)) is not None:
            glide(self.rig, pose)
        return {}

    @contextmanager
    def rolling_out(self, trial: Trial) -> Iterator[SuccessDetector]:
        yield self.rules.referee(self.rig, trial)

    def close(self) -> None:
        self.rig.close()


@dataclass(frozen=True)
class OperatorStation:
    """A live rig, with an `Operator` from the user's own program."""

    rig: LiveRig
    rules: ArmRules
    operator: Operator

    halt_at_a_stop: ClassVar[str] = _HALT
    shows_cameras: ClassVar[bool] = False
    fixes_faults: ClassVar[bool] = True

    def prepare(self, trial: Trial) -> dict[str, float]:
        with self.operator.watching(Controls(self.rig.stop)):
            self.rig.reset(self.rules.scene(trial))
        self.operator.set_up(trial)
        with self.operator.watching(Controls(self.rig.stop)):
            self.rig.home_gripper()
        return {}

    @contextmanager
    def rolling_out(self, trial: Trial) -> Iterator[SuccessDetector]:
        detector = EarlyEnd()
        with self.operator.watching(Controls(self.rig.stop, detector.end)), _ready_then_held(self.rig):
            yield detector

    def close(self) -> None:
        with self.operator.watching(Controls(self.rig.stop)):
            self.rig.close()


@contextmanager
def _ready_then_held(rig: LiveRig | PacedTwin) -> Iterator[None]:
    """Around a rollout on the wall clock."""
    with on_time(rig):
        rig.confirm_ready()
        try:
            yield
        finally:
            rig.hold()


class PageStation:
    """A live rig or the twin, with a person who supervises it from the session's page."""

    halt_at_a_stop: ClassVar[str] = ""
    shows_cameras: ClassVar[bool] = True
    fixes_faults: ClassVar[bool] = True

    def __init__(self, rig: Rig, rules: ArmRules, ui: OperatorUI) -> None:
        self._twin = None if isinstance(rig, LiveRig) else rig
        self.rig = rig if isinstance(rig, LiveRig) else PacedTwin(rig)
        self.rig.viewer = ui.show_frames
        # Stopping when a scripted policy has finished would tell the person which one it is.
        self.rules = replace(rules, limits=replace(rules.limits, settle_s=rules.limits.attempt_s))
        self._ui, self._arm = ui, SupervisedArm(self.rig, ui.interlock, ui.show_activity)

    def prepare(self, trial: Trial) -> dict[str, float]:
        """A stop, a lost page or a fault here belongs to no attempt, so the person simply tries again."""
        trouble = ""
        while True:
            if not self._arm.may_home_unasked() or trouble:
                self._ui.confirm_homing(self._arm, trouble)
            try:
                with self._arm.moving("homing"):
                    self.rig.reset(self.rules.scene(trial))
                metrics = self._ui.set_up_scene(trial, self._arm)
                if self.rig.at_home:
                    return metrics
                trouble = "The arm is no longer at its start pose."
            except AttemptError as error:
                trouble = str(error)

    @contextmanager
    def rolling_out(self, trial: Trial) -> Iterator[SuccessDetector]:
        detector = _DisplayedDetector(self._ui, self.rules.referee(self._twin, trial) if self._twin else None)
        with self._arm.moving("rollout", detector.end), _ready_then_held(self.rig):
            yield detector
        self._ui.show_activity("saving")

    def close(self) -> None:
        self._arm.close()


class _DisplayedDetector(EarlyEnd):
    """Shows each tick to the person, who alone ends an attempt early: a detector's end would be a verdict."""

    def __init__(self, ui: OperatorUI, detector: SuccessDetector | None) -> None:
        super().__init__()
        self._ui, self._detector = ui, detector
        self._started_ns: int | None = None

    def watch(self, observation: Observation) -> bool:
        if self._detector:
            self._detector.watch(observation)
        if self._started_ns is None:
            self._started_ns = observation.captured_ns
        self._ui.show_frames(observation.frames, (observation.captured_ns - self._started_ns) / NS_PER_S)
        return self.ended

    def trace(self) -> Mapping[str, NDArray[Any]]:
        return self._detector.trace() if self._detector else {}


@dataclass(frozen=True)
class _Ready:
    handle: PolicyHandle
    reset_metrics: dict[str, float]


class ArmRunner:
    """The `Runner` of every arm protocol. It loads the policies and opens the rig on construction."""

    def __init__(
        self, config: StudyConfig, policies: Sequence[PolicyEntry], rules: ArmRules, judge: object
    ) -> None:
        """`judge` is the second argument of `open_runner`: whoever is at the rig."""
        spec, operator = rig_spec(config), judge
        self._config = config
        self._ready: _Ready | None = None
        if not spec.has_truth and not isinstance(operator, Operator | OperatorUI):
            raise ProctorError("A live rig needs an operator. Use `proctor run`, or pass one as `operator`.")
        handles = policy_handles(policies, spec, blind=config.blind)
        count = len(handles)

        def show_loading(done: int) -> None:
            if isinstance(operator, ShowsLoading):
                words = f"Loading policy {done + 1} of {count}" if done < count else "Opening the rig"
                operator.show_loading(words, done, count + 1)

        # Policies load and warm up before the rig is opened, so a bad one moves nothing.
        with ExitStack() as stack:
            self._pool = PolicyPool(
                handles,
                WallClock(),
                hold_one=config.runtime.hold_one_policy,
                equal_wait=config.runtime.equal_wait or config.blind,
                on_loading=show_loading,
            )
            stack.callback(self._pool.close)
            show_loading(count)
            self._rig = rig = open_rig(config)
            if isinstance(rig, LiveRig):
                refuse_what_this_arm_cannot_run(policies, rig)
            self._station = _station(rig, rules, operator)
            stack.callback(self._station.close)
            self._cleanup = stack.pop_all()

    def set_up(self, policy: str, trial: Trial) -> None:
        interrupt = None
        with self._pool.preparing(policy) as handle:
            try:
                self._ready = _Ready(handle, self._station.prepare(trial))
            except OperatorInterrupt as taken:
                interrupt = taken  # It too must wait, or its pause would show whether there was a swap.
        if interrupt:
            raise interrupt

    def attempt(self, job: Job) -> Outcome:
        try:
            if self._ready is None:
                self.set_up(job.policy, job.trial)
            ready, self._ready = cast(_Ready, self._ready), None
            return self._attempt(job, ready)
        except StoppedError as stop:
            return Outcome(
                void=Void(cause="interrupted", reason=str(stop)), halt=self._station.halt_at_a_stop
            )
        except PolicyError as error:
            unfit = UnfitPolicyError("A policy could not go on.", error.details)
            return halted(unfit, job.policy, blind=self._config.blind)
        except UnfitPolicyError as unfit:
            return halted(unfit, job.policy, blind=self._config.blind)
        except PolicyFaultError as fault:
            return _voided(fault)
        except (FaultError, UnsafeActionError) as fault:
            if self._station.fixes_faults:  # The policy never began, so it is not the trial's fault.
                return _voided(OutageError(f"The rig was not ready. {fault}"))
            return voided(fault if isinstance(fault, FaultError) else FaultError(str(fault)))

    def close(self) -> None:
        self._cleanup.close()

    def _attempt(self, job: Job, ready: _Ready) -> Outcome:
        station, trial, handle = self._station, job.trial, ready.handle
        rig, rules = station.rig, station.rules
        insight = rules.insight(self._rig, trial) if handle.config.privileged else None
        handle.reset(EpisodeContext(trial.instruction, job.seed, insight))
        chunks = ChunkExecutor(handle.ask, handle.config, rig.spec, rig.clock)

        alarms_before = self._alarms()
        writing = EpisodeWriter(job.episode_folder, rig.spec) if self._config.record else nullcontext()
        with writing as writer:
            record = writer.add if writer else _only_watch if station.shows_cameras else None
            with station.rolling_out(trial) as detector:
                rollout = roll_out(rig, chunks, detector, rules.limits, record)
            if not rollout.ticks and rollout.ended_by:
                raise rollout.ended_by
            try:
                episode = (
                    writer.finish(attempt=job.attempt, trial=trial.id, instruction=trial.instruction)
                    if writer
                    else None
                )
            except FaultError as fault:
                return _voided(fault)

        arrays = {**rollout.trace(), **_chunk_trace(chunks), **detector.trace()}
        devices = self._rig.describe() if isinstance(self._rig, LiveRig) else {}
        about_the_rig = json.dumps({"config": self._config.rig.model_dump(), "devices": devices})
        write_trace(
            job.trace_path,
            arrays,
            {"attempt": job.attempt, "trial": trial.id, "seed": job.seed, "rig": about_the_rig},
        )
        alarms = self._alarms()
        recording = Recording(
            duration_s=round(rollout.duration_s, 3),
            frames=len(rollout.ticks),
            late_frames=episode.late_frames if episode else 0,
            repeated_frames=episode.repeated_frames if episode else 0,
            guard_interventions=rollout.guard_interventions,
            # A ROS arm node that was restarted counts from zero again.
            gripper_overloads=max(0, alarms.gripper_overloads - alarms_before.gripper_overloads),
            voltage_dips=max(0, alarms.voltage_dips - alarms_before.voltage_dips),
            rules_version=1 if self._rig.spec.has_truth else RULES_VERSION,
            stopped=isinstance(rollout.ended_by, StoppedError),
            ended_early=isinstance(detector, EarlyEnd) and detector.ended,
            metrics=ready.reset_metrics | self._motion(rollout),
        )
        outcome = self._conclude(rollout, detector)
        return outcome.model_copy(update={"recording": recording, "has_episode": episode is not None})

    def _alarms(self) -> ServoAlarms:
        return self._rig.alarms if isinstance(self._rig, LiveRig) else ServoAlarms()

    def _motion(self, rollout: Rollout) -> dict[str, float]:
        """The twin's detector needs no such help."""
        if self._config.judge != "operator":
            return {}
        joints, due_ns = [tick[0] for tick in rollout.ticks], [times[0] for times in rollout.times_ns]
        return measure_motion(joints, due_ns, self._rig.spec, self._station.rules.tolerances)

    def _conclude(self, rollout: Rollout, detector: SuccessDetector) -> Outcome:
        match rollout.ended_by:
            case FaultError() as fault:
                return _voided(fault)
            case UnsafeActionError() as unsafe:
                mode = self._station.rules.unsafe_failure_mode
                return Outcome(
                    verdict=Verdict(
                        success=False,
                        author=GUARD,
                        author_kind="simulator",
                        failure_mode=mode,
                        note=str(unsafe),
                    )
                )
            case StoppedError():
                return Outcome(halt=self._station.halt_at_a_stop)
        return Outcome(verdict=detector.verdict() if self._config.judge == "auto" else None)


def _voided(fault: FaultError) -> Outcome:
    """A blind operator may read what the rig said, in order to mend it."""
    return voided(fault).model_copy(update={"reason_is_safe": not isinstance(fault, PolicyFaultError)})


def policy_handles(policies: Sequence[PolicyEntry], spec: RigSpec, *, blind: bool) -> Sequence[PolicyHandle]:
    handles: Sequence[PolicyHandle] = [
        PolicyProcess(entry, spec, quiet=blind)
        if needs_a_process(entry, spec)
        else LocalPolicy.build(entry.name, entry.kind, entry.config, spec)
        for entry in policies
    ]
    return blinded_handles(handles, WallClock()) if blind else handles


def refuse_what_this_arm_cannot_run(policies: Sequence[PolicyEntry], rig: LiveRig) -> None:
    """Only an open rig knows its calibrated ranges."""
    try:
        for entry in policies:
            LocalPolicy.build(entry.name, entry.kind, entry.config, rig.spec).check_training_ranges()
    except BaseException:
        rig.close_unmoved()
        raise


def _station(rig: Rig, rules: ArmRules, operator: object) -> Station:
    if isinstance(operator, OperatorUI):
        return PageStation(rig, rules, operator)
    if rig.spec.has_truth:
        return TwinStation(rig, rules)
    return OperatorStation(cast(LiveRig, rig), rules, cast(Operator, operator))


def _only_watch(step: Step) -> None:
    """Stands in for a recorder, so that the loop reads every camera for the live view."""


def _chunk_trace(executor: ChunkExecutor) -> dict[str, NDArray[Any]]:
    if not executor.chunks:
        return {}
    ticks, chunks = zip(*executor.chunks, strict=True)
    return {
        "chunks/tick": np.array(ticks),
        "chunks/length": np.array([len(chunk) for chunk in chunks]),
        "chunks/targets": np.concatenate(chunks),
    }
