"""One attempt on an arm, from the reset to its staged files."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proctor.core import registry
from proctor.core.arm import Briefing, Rig, RigSpec
from proctor.core.clock import WallClock
from proctor.core.errors import FaultError, ProctorError, UnsafeActionError
from proctor.core.tabletop import Scene
from proctor.core.values import parse
from proctor.datasets.episode_writer import EpisodeWriter
from proctor.datasets.traces import write_trace
from proctor.eval_protocols.config import StudyConfig
from proctor.eval_protocols.protocol import Job, Outcome
from proctor.eval_protocols.referee import Referee
from proctor.eval_protocols.rollout import Rollout, TimeLimits, roll_out
from proctor.policies.candidate import Candidate
from proctor.policies.playback import Playback
from proctor.policies.pool import PolicyPool
from proctor.study.records import PolicyEntry, Recording, Trial, Verdict, Void


@dataclass(frozen=True)
class ArmRules:
    """A protocol's own part in an attempt."""

    limits: TimeLimits
    scene: Callable[[Trial], Scene]
    referee: Callable[[Rig, Trial], Referee]
    insight: Callable[[Rig, Trial], object]
    unsafe_failure_mode: str


def rig_spec(config: StudyConfig) -> RigSpec:
    return parse(RigSpec, config.rig.settings.get("spec"), "rig.spec")


def open_rig(config: StudyConfig) -> Rig:
    factory = registry.factory("rig", config.rig.name)
    if factory is None:
        raise ProctorError(
            f"Proctor can plan for rig={config.rig.name} but has no driver for it. "
            "Run the trials of plan.csv with your own tools, then `proctor import` the results."
        )
    rig: Rig = factory(config.rig.settings)
    return rig


def admit_arm_policy(
    name: str, kind: str, settings: Mapping[str, Any], rig: RigSpec
) -> tuple[PolicyEntry, list[str]]:
    candidate = Candidate.build(name, kind, settings, rig)
    notes = candidate.check()
    entry = PolicyEntry(
        name=name,
        kind=kind,
        privileged=candidate.config.privileged,
        config=dict(settings),
        fingerprint=candidate.fingerprint(),
    )
    return entry, notes


class ArmRunner:
    def __init__(self, config: StudyConfig, policies: Sequence[PolicyEntry], rules: ArmRules) -> None:
        self._config, self._rules = config, rules
        self._rig = open_rig(config)
        self._pool = PolicyPool(
            [Candidate.build(entry.name, entry.kind, entry.config, rig_spec(config)) for entry in policies],
            WallClock(),
            hold_one=config.runtime.hold_one_policy,
            equal_wait=config.runtime.equal_wait or config.judge == "operator",
        )

    def attempt(self, job: Job) -> Outcome:
        rig, rules, trial = self._rig, self._rules, job.trial
        with self._pool.preparing(job.policy) as candidate:
            rig.reset(rules.scene(trial))
        insight = rules.insight(rig, trial) if candidate.config.privileged else None
        candidate.policy.reset(Briefing(trial.instruction, job.seed, insight))
        playback, referee = Playback(candidate.policy, candidate.config, rig.spec), rules.referee(rig, trial)

        with ExitStack() as stack:
            writer = (
                stack.enter_context(EpisodeWriter(job.episode_folder, rig.spec))
                if self._config.record
                else None
            )
            rollout = roll_out(rig, playback, referee, rules.limits, writer.add if writer else None)
            verdict, void = self._conclude(rollout, referee)
            if not rollout.ticks:
                return Outcome(verdict=verdict, void=void)
            episode = (
                writer.finish(attempt=job.attempt, trial=trial.id, instruction=trial.instruction)
                if writer
                else None
            )

        arrays = {**rollout.trace(), **_chunk_trace(playback), **referee.trace()}
        write_trace(job.trace_path, arrays, {"attempt": job.attempt, "trial": trial.id, "seed": job.seed})
        recording = Recording(
            duration_s=round(rollout.duration_s, 3),
            frames=len(rollout.ticks),
            late_frames=episode.late_frames if episode else 0,
            repeated_frames=episode.repeated_frames if episode else 0,
            guard_interventions=rollout.guard_interventions,
        )
        return Outcome(recording=recording, verdict=verdict, void=void, has_episode=episode is not None)

    def close(self) -> None:
        self._rig.close()
        self._pool.close()

    def _conclude(self, rollout: Rollout, referee: Referee) -> tuple[Verdict | None, Void | None]:
        match rollout.ended_by:
            case FaultError() as fault:
                return None, Void(cause="fault", reason=str(fault))
            case UnsafeActionError() as unsafe:
                mode = self._rules.unsafe_failure_mode
                return Verdict(
                    success=False,
                    author="guard",
                    author_kind="simulator",
                    failure_mode=mode,
                    note=str(unsafe),
                ), None
        return (referee.verdict() if self._config.judge == "auto" else None), None


def _chunk_trace(playback: Playback) -> dict[str, NDArray[Any]]:
    if not playback.chunks:
        return {}
    ticks, chunks = zip(*playback.chunks, strict=True)
    return {
        "chunks/tick": np.array(ticks),
        "chunks/length": np.array([len(chunk) for chunk in chunks]),
        "chunks/targets": np.concatenate(chunks),
    }
