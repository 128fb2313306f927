"""A person's demonstrations, step by step: set up, take the start pose, record, then keep or drop."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from numpy.typing import NDArray

from proctor.arm.operator import EarlyEnd, Leave, SupervisedArm
from proctor.arm.protocol import ArmRules
from proctor.arm.rollout import ActionSource, Rollout, SuccessDetector, TimeLimits, on_time, roll_out
from proctor.collection.dataset import Collection, Fate, Remarks, write_remarks
from proctor.collection.queue import DemoQueue
from proctor.collection.teleop import LeaderTeleop
from proctor.collection.teleop_rigs import TeleopRig, TwinTeleopRig
from proctor.core.arm import Observation, Step
from proctor.core.errors import AttemptError, FaultError
from proctor.core.tabletop import Scene
from proctor.datasets.episode_writer import EpisodeWriter
from proctor.datasets.staged import StagedEpisode
from proctor.engine.engine import Engine, InProcessExecutor
from proctor.engine.protocol import Job, Outcome
from proctor.robot.interlock import Interlock, Movement
from proctor.study.records import Recording, Trial, Void

type TeleopPhase = Literal["joining", "positioning", "recording"]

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
        """Return once the person starts, puts this trial off, or (with None) chooses another task."""

    def show_teleop(self, phase: TeleopPhase, limit_s: float) -> None: ...

    def show_tick(self, observation: Observation) -> Fate | None:
        """Called from the control loop, so it must not wait. Returns the person's key, if one has come."""

    def review(self, job: Job, outcome: Outcome) -> Fate: ...


class TeleopSession:
    """Steps the engine for a person who demonstrates, and who keeps or drops each take."""

    def __init__(
        self, collection: Collection, queue: DemoQueue, rules: ArmRules, teleop: TeleopRig, ui: TeleopUI
    ) -> None:
        self._collection, self._queue, self._rules = collection, queue, rules
        self._teleop, self._ui = teleop, ui
        self._arm = SupervisedArm(teleop.rig, ui.interlock, ui.show_movement)
        self._engine = Engine(collection)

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
                    collection.decide(job, ui.review(job, outcome))
                    ui.interlock.announce_homing()
                    trouble = outcome.halt or trouble
                    on_kept(len(collection.kept) - before)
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
                self._teleop.prepare(scene, self._rules.start_pose(trial))
            remarks = self._ui.set_up_scene(scene, self._arm)
            if remarks == "discarded":
                self._collection.decide(self._collection.start(self._teleop.by, trial), remarks, "Put off.")
            elif remarks:
                with self._arm.moving("rollout"):
                    return self._record(trial, remarks)
        except AttemptError as error:
            return str(error)
        finally:
            self._arm.rig.hold()
        return ""

    def _record(self, trial: Trial, remarks: Remarks) -> str:
        teleop, source = self._teleop, self._teleop.action_source()
        if isinstance(source, LeaderTeleop) and not self._take_start_pose(trial, source):
            return ""
        detector: SuccessDetector = EarlyEnd()
        if isinstance(teleop, TwinTeleopRig) and not self._queue.free:
            detector = self._rules.referee(teleop.twin, trial)
        loop, limit_s = _TeleopLoop(teleop, source, self._ui, detector.watch), self._rules.limits.attempt_s
        self._ui.show_teleop("recording", limit_s)
        self._engine.queue.append((teleop.by, trial))
        commit = self._engine.step(InProcessExecutor(DemoRecorder(loop, detector, limit_s, remarks)))
        self._engine.queue.clear()  # The person chooses what comes next, even after a fault.
        assert commit
        if commit.outcome.void:
            return commit.void_reason
        if loop.key in ("redone", "discarded"):
            self._collection.decide(self._collection.undecided[-1][0], loop.key)
            self._ui.interlock.announce_homing()
            return commit.outcome.halt
        return ""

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
        loop = _TeleopLoop(self._teleop, leader, self._ui, is_ready)
        if error := loop.run(_LONGEST_POSITIONING_S).ended_by:
            raise error
        if not (loop.key or ready):
            raise FaultError(f"No start pose was taken in {_LONGEST_POSITIONING_S // 60} minutes.")
        self._ui.interlock.announce_homing(loop.key == "redone")
        return loop.key != "redone"


@dataclass
class _TeleopLoop:
    """The rollout loop with a person steering. It shows each tick on the page, and ends at their key."""

    teleop: TeleopRig
    source: ActionSource
    ui: TeleopUI
    is_over: Callable[[Observation], bool]
    key: Fate | None = None

    def run(self, limit_s: float, record: Callable[[Step], None] | None = None) -> Rollout:
        with on_time(self.teleop.rig):
            return roll_out(self.teleop.rig, self.source, self, TimeLimits(limit_s, 0), record)

    def watch(self, observation: Observation) -> bool:
        self.key = self.ui.show_tick(observation)
        return self.is_over(observation) or self.key is not None

    def verdict(self) -> None:
        return None

    def trace(self) -> Mapping[str, NDArray[Any]]:
        return {}


@dataclass
class DemoRecorder:
    """The `Runner` of one take, from the person's go to a staged episode."""

    loop: _TeleopLoop
    detector: SuccessDetector
    limit_s: float
    before: Remarks

    def attempt(self, job: Job) -> Outcome:
        try:
            return self._record(job)
        except FaultError as fault:
            return Outcome(void=Void(cause="interrupted", reason=str(fault)))

    def close(self) -> None:
        """The rig outlives it."""

    def _record(self, job: Job) -> Outcome:
        teleop, trial = self.loop.teleop, job.trial
        with EpisodeWriter(job.episode_folder, teleop.rig.spec) as writer:
            try:
                rollout = self.loop.run(self.limit_s, writer.add)
            finally:
                teleop.rig.hold()
            if not rollout.ticks and rollout.ended_by:
                raise rollout.ended_by
            episode = writer.finish(attempt=job.attempt, trial=trial.id, instruction=trial.instruction)
        verdict = self.detector.verdict()
        warnings = [*self.before.warnings, *self._flaws(rollout, episode), verdict.note if verdict else ""]
        remarks = Remarks(
            passed=verdict.success if verdict else None,
            warnings=tuple(filter(None, warnings)),
            measured=self.before.measured | {"devices": teleop.describe()},
        )
        write_remarks(job, remarks)
        recording = Recording(duration_s=round(rollout.duration_s, 3), frames=episode.frames)
        return Outcome(recording=recording, has_episode=True, halt=str(rollout.ended_by or ""))

    def _flaws(self, rollout: Rollout, episode: StagedEpisode) -> list[str]:
        flaws = [f"It was cut short. {rollout.ended_by}"] if rollout.ended_by else []
        if rollout.duration_s >= self.limit_s - 1 / episode.rig.fps:
            flaws.append(f"It reached the time limit of {self.limit_s:g} s.")
        for count, what in (
            (episode.late_frames, "were late"),
            (episode.repeated_frames, "repeat a picture"),
        ):
            if count > _TOLERABLE_SHARE_OF_BAD_FRAMES * episode.frames:
                flaws.append(f"{count} of its {episode.frames} frames {what}.")
        return flaws
