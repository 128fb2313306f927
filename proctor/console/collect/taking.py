"""One take, through the rollout loop that policies use: from the person's go to a staged episode."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from proctor.arm.rollout import Rollout, SuccessDetector, TimeLimits, roll_out
from proctor.arm.runner import unpaused
from proctor.collection.dataset import Remarks, write_remarks
from proctor.collection.teleop import JogTeleop, LeaderTeleop
from proctor.console.channel import Command
from proctor.console.collect.benches import TeleopRig
from proctor.console.collect.desk import CollectController
from proctor.console.live_view import LiveView
from proctor.core.arm import Observation, Step
from proctor.core.clock import NS_PER_S
from proctor.core.errors import FaultError
from proctor.datasets.episode_writer import EpisodeWriter
from proctor.datasets.staged import StagedEpisode
from proctor.engine.protocol import Job, Outcome
from proctor.study.records import Recording, Void

_TICKS_PER_UPDATE = 2
_TOLERABLE_SHARE_OF_BAD_FRAMES = 0.02


@dataclass
class TeleopMonitor:
    """Stands where a referee does: shows each tick to the page, and ends the loop at the person's key."""

    desk: CollectController
    bench: TeleopRig
    live: LiveView
    is_over: Callable[[Observation], bool]
    answer: Command | None = None
    _times_ns: list[int] = field(default_factory=list)

    def run(
        self, steering: JogTeleop | LeaderTeleop, limit_s: float, record: Callable[[Step], None] | None = None
    ) -> Rollout:
        with unpaused(self.bench.rig):
            return roll_out(self.bench.rig, steering, self, TimeLimits(limit_s, 0), record)

    def watch(self, observation: Observation) -> bool:
        self.live.offer(observation.frames)
        self._times_ns.append(observation.captured_ns)
        if len(self._times_ns) % _TICKS_PER_UPDATE == 1:
            elapsed_s = round((observation.captured_ns - self._times_ns[0]) / NS_PER_S, 2)
            self.desk.channel.update(elapsed_s=elapsed_s, above=self.bench.from_above(observation))
        self.answer = self.desk.poll()
        return self.is_over(observation) or self.answer is not None

    def verdict(self) -> None:
        return None

    def trace(self) -> Mapping[str, NDArray[Any]]:
        return {}


@dataclass
class DemoRecorder:
    """A `Runner` for one take."""

    attendant: TeleopMonitor
    steering: JogTeleop | LeaderTeleop
    referee: SuccessDetector
    limit_s: float
    before: Remarks

    def attempt(self, job: Job) -> Outcome:
        try:
            return self._record(job)
        except FaultError as fault:
            return Outcome(void=Void(cause="interrupted", reason=str(fault)))

    def _record(self, job: Job) -> Outcome:
        bench, trial = self.attendant.bench, job.trial
        with EpisodeWriter(job.episode_folder, bench.rig.spec) as writer:
            try:
                rollout = self.attendant.run(self.steering, self.limit_s, writer.add)
            finally:
                bench.rig.hold()
            if not rollout.ticks and rollout.ended_by:
                raise rollout.ended_by
            episode = writer.finish(attempt=job.attempt, trial=trial.id, instruction=trial.instruction)
        verdict = self.referee.verdict()
        warnings = [*self.before.warnings, *self._flaws(rollout, episode), verdict.note if verdict else ""]
        remarks = Remarks(
            passed=verdict.success if verdict else None,
            warnings=tuple(filter(None, warnings)),
            measured=self.before.measured | {"devices": bench.describe()},
        )
        write_remarks(job, remarks)
        recording = Recording(duration_s=round(rollout.duration_s, 3), frames=episode.frames)
        return Outcome(recording=recording, has_episode=True, halt=str(rollout.ended_by or ""))

    def close(self) -> None:
        """The bench outlives it."""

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
