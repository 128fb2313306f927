"""One attempt on an arm, from the reset to its staged files."""

import json
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from proctor.core.arm import Briefing, Rig, RigSpec, Step
from proctor.core.clock import WallClock
from proctor.core.errors import FaultError, PolicyFaultError, ProctorError, StoppedError, UnsafeActionError
from proctor.datasets.episode_writer import EpisodeWriter
from proctor.datasets.traces import write_trace
from proctor.eval_protocols.arm_setup import open_rig, rig_spec
from proctor.eval_protocols.attendant import Attendant, Detour
from proctor.eval_protocols.attended_station import AttendedStation
from proctor.eval_protocols.config import StudyConfig
from proctor.eval_protocols.discretion import discreet_players
from proctor.eval_protocols.motion import measure_motion
from proctor.eval_protocols.operator import EarlyEnd, Judge, Operator
from proctor.eval_protocols.protocol import Job, Outcome
from proctor.eval_protocols.referee import Referee
from proctor.eval_protocols.rollout import Rollout, roll_out
from proctor.eval_protocols.stations import ArmRules, LiveStation, Station, TwinStation
from proctor.policies.candidate import Candidate, Player
from proctor.policies.isolated import IsolatedCandidate
from proctor.policies.playback import Playback
from proctor.policies.pool import PolicyPool
from proctor.policies.unfit import UnfitPolicyError
from proctor.robot.devices import ServoAlarms
from proctor.robot.live import LiveRig
from proctor.study.origins import GUARD
from proctor.study.records import RULES_VERSION, PolicyEntry, Recording, Trial, Verdict, Void


@dataclass(frozen=True)
class _Ready:
    player: Player
    reset_metrics: dict[str, float]


class ArmRunner:
    def __init__(
        self, config: StudyConfig, policies: Sequence[PolicyEntry], rules: ArmRules, judge: Judge | None
    ) -> None:
        spec = rig_spec(config)
        self._config = config
        self._ready: _Ready | None = None
        if not spec.has_truth and not isinstance(judge, Operator | Attendant):
            raise ProctorError(
                "A live rig needs an operator. Use `proctor run`, or pass an `Operator` as the judge."
            )
        players = _players(policies, spec, discreet=isinstance(judge, Attendant))
        # Policies load and warm up before the rig is opened, so a bad one moves nothing.
        with ExitStack() as stack:
            equal_wait = config.runtime.equal_wait or config.judge == "operator"
            self._pool = PolicyPool(
                players, WallClock(), hold_one=config.runtime.hold_one_policy, equal_wait=equal_wait
            )
            stack.callback(self._pool.close)
            self._rig = rig = open_rig(config)
            if isinstance(rig, LiveRig):
                _refuse_what_this_arm_cannot_run(policies, rig)
            self._station = _station(rig, rules, judge)
            stack.callback(self._station.close)
            self._cleanup = stack.pop_all()

    def set_up(self, policy: str, trial: Trial) -> None:
        detour = None
        with self._pool.preparing(policy) as player:
            try:
                self._ready = _Ready(player, self._station.prepare(trial))
            except Detour as taken:
                detour = taken  # It too must wait, or its pause would show whether there was a swap.
        if detour:
            raise detour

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
        except UnfitPolicyError as unfit:
            told = str(unfit) if self._config.judge == "operator" else unfit.naming(job.policy)
            return Outcome(void=Void(cause="interrupted", reason=unfit.summary), halt=told)
        except (FaultError, UnsafeActionError) as fault:
            if isinstance(fault, PolicyFaultError) or not self._station.mends_faults:
                raise FaultError(str(fault)) from fault
            # The policy never began, so an unplugged cable must not use up the trial's retries.
            return Outcome(void=Void(cause="interrupted", reason=f"The rig was not ready. {fault}"))

    def close(self) -> None:
        self._cleanup.close()

    def _attempt(self, job: Job, ready: _Ready) -> Outcome:
        station, trial, player = self._station, job.trial, ready.player
        rig, rules = station.rig, station.rules
        insight = rules.insight(self._rig, trial) if player.config.privileged else None
        player.reset(Briefing(trial.instruction, job.seed, insight))
        playback = Playback(player.ask, player.config, rig.spec, rig.clock)

        alarms_before = self._alarms()
        writing = EpisodeWriter(job.episode_folder, rig.spec) if self._config.record else nullcontext()
        with writing as writer:
            record = writer.add if writer else _only_watch if station.shows_cameras else None
            with station.rolling_out(trial) as referee:
                rollout = roll_out(rig, playback, referee, rules.limits, record)
            if not rollout.ticks and rollout.ended_by:
                raise rollout.ended_by
            try:
                episode = (
                    writer.finish(attempt=job.attempt, trial=trial.id, instruction=trial.instruction)
                    if writer
                    else None
                )
            except FaultError as fault:
                return Outcome(void=Void(cause="fault", reason=str(fault)), reason_is_safe=True)

        arrays = {**rollout.trace(), **_chunk_trace(playback), **referee.trace()}
        about_the_rig = json.dumps({"config": self._config.rig.model_dump(), "devices": station.describe()})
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
            ended_early=isinstance(referee, EarlyEnd) and referee.ended,
            metrics=ready.reset_metrics | self._motion(rollout),
        )
        outcome = self._conclude(rollout, referee)
        return outcome.model_copy(update={"recording": recording, "has_episode": episode is not None})

    def _alarms(self) -> ServoAlarms:
        return self._rig.alarms if isinstance(self._rig, LiveRig) else ServoAlarms()

    def _motion(self, rollout: Rollout) -> dict[str, float]:
        """The twin's referee needs no such help."""
        if self._config.judge != "operator":
            return {}
        joints, due_ns = [tick[0] for tick in rollout.ticks], [times[0] for times in rollout.times_ns]
        return measure_motion(joints, due_ns, self._rig.spec, self._station.rules.tolerances)

    def _conclude(self, rollout: Rollout, referee: Referee) -> Outcome:
        match rollout.ended_by:
            case FaultError() as fault:
                safe = not isinstance(fault, PolicyFaultError)
                return Outcome(void=Void(cause="fault", reason=str(fault)), reason_is_safe=safe)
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
        return Outcome(verdict=referee.verdict() if self._config.judge == "auto" else None)


def _players(policies: Sequence[PolicyEntry], spec: RigSpec, *, discreet: bool) -> Sequence[Player]:
    players: Sequence[Player] = [
        Candidate.build(entry.name, entry.kind, entry.config, spec)
        if spec.has_truth
        else IsolatedCandidate(entry, spec, quiet=discreet)
        for entry in policies
    ]
    return discreet_players(players, WallClock()) if discreet else players


def _refuse_what_this_arm_cannot_run(policies: Sequence[PolicyEntry], rig: LiveRig) -> None:
    """Only an open rig knows its calibrated ranges."""
    try:
        for entry in policies:
            Candidate.build(entry.name, entry.kind, entry.config, rig.spec).check_training_ranges()
    except BaseException:
        rig.close_unmoved()
        raise


def _station(rig: Rig, rules: ArmRules, judge: Judge | None) -> Station:
    if isinstance(judge, Attendant):
        return AttendedStation(rig, rules, judge)
    if rig.spec.has_truth:
        return TwinStation(rig, rules)
    return LiveStation(cast(LiveRig, rig), rules, cast(Operator, judge))


def _only_watch(step: Step) -> None:
    """Stands in for a recorder, so that the loop reads every camera for the live view."""


def _chunk_trace(playback: Playback) -> dict[str, NDArray[Any]]:
    if not playback.chunks:
        return {}
    ticks, chunks = zip(*playback.chunks, strict=True)
    return {
        "chunks/tick": np.array(ticks),
        "chunks/length": np.array([len(chunk) for chunk in chunks]),
        "chunks/targets": np.concatenate(chunks),
    }
