"""A person's demonstrations, step by step: set up, take the start pose, record, then keep or drop."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar, Literal, Protocol

import numpy as np

from proctor.arm.motion import Tolerances, joint_travel
from proctor.arm.operator import EarlyEnd, Leave, SupervisedArm
from proctor.arm.protocol import ArmRules
from proctor.arm.rollout import (
    ActionSource,
    NoVerdict,
    Rollout,
    SuccessDetector,
    TimeLimits,
    on_time,
    roll_out,
)
from proctor.collection.dataset import Collection, Fate, Remarks, TakeDecision, write_remarks
from proctor.collection.queue import DemoQueue
from proctor.collection.teleop import LeaderTeleop
from proctor.collection.teleop_rigs import TeleopRig, TwinTeleopRig
from proctor.core.arm import Joints, Observation, Step
from proctor.core.errors import AttemptError, FaultError
from proctor.core.tabletop import Scene
from proctor.datasets.episode_writer import EpisodeWriter
from proctor.datasets.staged import StagedEpisode
from proctor.engine.engine import Engine, InProcessExecutor
from proctor.engine.protocol import Job, Outcome
from proctor.robot.interlock import Interlock, Movement
from proctor.study.records import Recording, Trial, Void

type TeleopPhase = Literal[
    "joining", "positioning", "recording", "policy", "aligning", "paused", "correcting"
]
type Key = Fate | Literal["pause", "correct", "hand_back", "leave"]
"""What a person can press while the arm moves. A fate ends the take, and so does leaving."""

_LONGEST_POSITIONING_S = 300
_TOLERABLE_SHARE_OF_BAD_FRAMES = 0.02


class TeleopUI(Protocol):
    """The page at which a person demonstrates. Any question may raise `Leave`."""

    @property
    def interlock(self) -> Interlock: ...

    def show_trial(self, trial: Trial) -> None:
        """The one that the following steps are about."""

    def show_movement(self, movement: Movement) -> None: ...

    def confirm_homing(self, arm: SupervisedArm, trouble: str) -> None:
        """Return once the person has said that the arm may go home."""

    def set_up_scene(self, scene: Scene | None, arm: SupervisedArm) -> Remarks | Literal["discarded"] | None:
        """Return once the person starts, puts this trial off, or (with None) changes what comes next."""

    def show_teleop(self, phase: TeleopPhase, limit_s: float) -> None: ...

    def show_tick(self, observation: Observation) -> Key | None:
        """Called from the control loop, so it must not wait. Returns the person's key, if one has come."""

    def show_leader(self, offsets: Mapping[str, int] | None) -> None:
        """How far each joint of the leader is from the follower's. Called from the control loop too."""

    def review(self, job: Job, outcome: Outcome) -> TakeDecision: ...


class TeleopSession:
    """Steps the engine for a person who demonstrates, and who keeps or drops each take."""

    def __init__(
        self, collection: Collection, queue: DemoQueue, rules: ArmRules, teleop: TeleopRig, ui: TeleopUI
    ) -> None:
        self._collection, self._queue, self._rules = collection, queue, rules
        self._teleop, self._ui = teleop, ui
        self._arm = SupervisedArm(teleop.rig, ui.interlock, ui.show_movement)
        self._engine, self._by = Engine(collection), teleop.by

    def run(self, limit: int | None, on_kept: Callable[[int], None]) -> None:
        """Until `limit` more episodes are kept, none is left, or the person leaves."""
        collection, ui = self._collection, self._ui
        before = len(collection.kept)
        trouble = "" if self._arm.rig.spec.has_truth else "Nothing moves until you say so."
        with suppress(Leave):
            while limit is None or len(collection.kept) - before < limit:
                if collection.undecided:
                    job, outcome = collection.undecided[0]
                    ui.show_trial(job.trial)
                    fate, success = ui.review(job, outcome)
                    collection.decide(job, fate, success=success)
                    ui.interlock.announce_homing()
                    trouble = outcome.halt or trouble
                    on_kept(max(0, len(collection.kept) - before))
                elif (trial := self._queue.next()) is None:
                    return
                else:
                    ui.show_trial(trial)
                    if not self._arm.may_home_unasked() or trouble:
                        ui.confirm_homing(self._arm, trouble)
                    trouble = self._demonstrate(trial)

    def close(self) -> None:
        self._arm.close()

    def _demonstrate(self, trial: Trial) -> str:
        """Leaves its episode undecided. Returns what went wrong, if anything did."""
        scene = self._queue.scene(trial)
        try:
            with self._arm.moving("homing"):
                self._teleop.prepare(scene, self._start_pose(trial))
            remarks = self._ui.set_up_scene(scene, self._arm)
            if remarks == "discarded":
                self._collection.decide(self._collection.start(self._by, trial), remarks, "Put off.")
            elif remarks:
                with self._arm.moving("rollout"):
                    return self._record(trial, remarks)
        except AttemptError as error:
            return str(error)
        finally:
            self._arm.rig.hold()
        return ""

    def _record(self, trial: Trial, remarks: Remarks) -> str:
        if (recorder := self._start(trial, remarks)) is None:
            return ""
        self._engine.queue.append((self._by, trial))
        commit = self._engine.step(InProcessExecutor(recorder))
        self._engine.queue.clear()  # The person chooses what comes next, even after a fault.
        assert commit
        if recorder.loop.key == "leave":
            raise Leave  # The episode stays staged, for a review at the next start.
        if commit.outcome.void:
            return commit.void_reason
        if (key := recorder.loop.key) in ("redone", "discarded"):
            self._collection.decide(self._collection.undecided[-1][0], key)
            self._ui.interlock.announce_homing()
            return commit.outcome.halt
        return ""

    def _start_pose(self, trial: Trial) -> Joints | None:
        return self._rules.start_pose(trial)

    def _start(self, trial: Trial, remarks: Remarks) -> "TakeRecorder | None":
        """What will record the take. None if the person goes back instead."""
        source = self._teleop.action_source()
        if isinstance(source, LeaderTeleop) and not self._take_start_pose(trial, source):
            return None
        detector, limit_s = self._detector(trial), self._rules.limits.attempt_s
        self._ui.show_teleop("recording", limit_s)
        loop = _DemoLoop(self._teleop, source, self._ui, detector.watch, limit_s)
        return TakeRecorder(self._teleop, loop, detector, remarks, self._rules.tolerances)

    def _detector(self, trial: Trial) -> SuccessDetector:
        if isinstance(self._teleop, TwinTeleopRig) and not self._queue.free:
            return self._rules.referee(self._teleop.twin, trial)
        return EarlyEnd()

    def _take_start_pose(self, trial: Trial, leader: LeaderTeleop) -> bool:
        """A leader that was waiting at home, as it should be for this start, needs no second key."""
        joined = ready = False

        def is_ready(observation: Observation) -> bool:
            nonlocal joined, ready
            if leader.joined and not joined:
                joined = True
                ready = leader.home_offset <= self._rules.tolerances.home and "start_words" not in trial.tags
                if not ready:
                    self._ui.show_teleop("positioning", _LONGEST_POSITIONING_S)
            return ready

        self._ui.show_teleop("joining", _LONGEST_POSITIONING_S)
        loop = _DemoLoop(self._teleop, leader, self._ui, is_ready, _LONGEST_POSITIONING_S)
        if error := loop.run().ended_by:
            raise error
        if loop.key == "leave":
            raise Leave
        if not (loop.key or ready):
            raise FaultError(f"No start pose was taken in {_LONGEST_POSITIONING_S // 60} minutes.")
        self._ui.interlock.announce_homing(loop.key == "redone")
        return loop.key != "redone"


class TakeLoop(Protocol):
    """The rollout of one take, and what the person did in it."""

    key: Key | None
    """The one that ended it, if one did."""
    interventions: ClassVar[bool]
    """Whether its frames say who had the arm."""

    def record(self, job: Job, writer: EpisodeWriter) -> Rollout:
        """Raises what ended it, if that came before its first frame."""

    def remarks(self, rollout: Rollout) -> Remarks: ...

    @property
    def pauses(self) -> int: ...


@dataclass
class _DemoLoop(NoVerdict):
    """The rollout loop with a person steering. It shows each tick on the page, and ends at their key."""

    teleop: TeleopRig
    source: ActionSource
    ui: TeleopUI
    is_over: Callable[[Observation], bool]
    limit_s: float
    key: Key | None = None

    interventions: ClassVar[bool] = False
    pauses: ClassVar[int] = 0

    def run(self, record: Callable[[Step], None] | None = None) -> Rollout:
        with on_time(self.teleop.rig):
            return roll_out(self.teleop.rig, self.source, self, TimeLimits(self.limit_s, 0), record)

    def record(self, job: Job, writer: EpisodeWriter) -> Rollout:
        rollout = self.run(writer.add)
        if not rollout.ticks and rollout.ended_by:
            raise rollout.ended_by
        return rollout

    def remarks(self, rollout: Rollout) -> Remarks:
        timed_out = rollout.duration_s >= self.limit_s - 1 / self.teleop.rig.spec.fps
        return Remarks(warnings=(f"It reached the time limit of {self.limit_s:g} s.",) if timed_out else ())

    def watch(self, observation: Observation) -> bool:
        self.key = self.ui.show_tick(observation)
        return self.is_over(observation) or self.key is not None


@dataclass
class TakeRecorder:
    """The `Runner` of one take, from the person's go to a staged episode."""

    teleop: TeleopRig
    loop: TakeLoop
    detector: SuccessDetector
    before: Remarks
    tolerances: Tolerances

    def attempt(self, job: Job) -> Outcome:
        try:
            return self._record(job)
        except AttemptError as error:
            return Outcome(void=Void(cause="interrupted", reason=str(error)))

    def close(self) -> None:
        """The rig outlives it."""

    def _record(self, job: Job) -> Outcome:
        teleop, trial, loop = self.teleop, job.trial, self.loop
        with EpisodeWriter(job.episode_folder, teleop.rig.spec, interventions=loop.interventions) as writer:
            try:
                rollout = loop.record(job, writer)
            finally:
                teleop.hold()
            episode = writer.finish(attempt=job.attempt, trial=trial.id, instruction=trial.instruction)
        verdict, own = self.detector.verdict(), loop.remarks(rollout)
        cut_short = f"It was cut short. {rollout.ended_by}" if rollout.ended_by else ""
        still = "" if self._has_moved(rollout) else "The arm never moved."
        flaws = [cut_short, still, *own.warnings, *self._bad_frames(episode), verdict.note if verdict else ""]
        remarks = Remarks(
            passed=verdict.success if verdict else None,
            warnings=tuple(filter(None, [*self.before.warnings, *flaws])),
            measured=self.before.measured | own.measured | {"devices": teleop.describe()},
        )
        write_remarks(job, remarks)
        duration_s = episode.frames / episode.rig.fps if loop.pauses else rollout.duration_s
        recording = Recording(duration_s=round(duration_s, 3), frames=episode.frames)
        return Outcome(recording=recording, has_episode=True, halt=str(rollout.ended_by or ""))

    def _has_moved(self, rollout: Rollout) -> bool:
        path = np.array([tick[0] for tick in rollout.ticks])
        return bool(path.size and joint_travel(path).max() >= self.tolerances.still)

    def _bad_frames(self, episode: StagedEpisode) -> Iterator[str]:
        for count, what in (
            (episode.late_frames - self.loop.pauses, "were late"),  # The frame after a pause only looks late.
            (episode.repeated_frames, "repeat a picture"),
        ):
            if count > _TOLERABLE_SHARE_OF_BAD_FRAMES * episode.frames:
                yield f"{count} of its {episode.frames} frames {what}."
