"""Takeovers on the twin with no page: the oracle corrects the policy, and finishes the attempt."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from typing import cast

from proctor.arm.protocol import ArmRules, open_rig
from proctor.arm.rollout import NoVerdict, SuccessDetector, TimeLimits, roll_out
from proctor.arm.runner import policy_handles
from proctor.arm.tabletop.baselines import PrivilegedState
from proctor.arm.tabletop.recovery import MistakeDetector, RecoveryPlanner
from proctor.collection.dataset import Remarks, write_remarks
from proctor.collection.takeover import PolicyTurns, Takeover, provenance
from proctor.collection.teleop_rigs import TWIN_SLOW_SPEED_PER_S
from proctor.core.arm import Chunk, EpisodeContext, Observation
from proctor.core.errors import FaultError, ProctorError
from proctor.core.seeds import stream
from proctor.datasets.episode_writer import LONGEST_EPISODE_S, EpisodeWriter
from proctor.engine.config import StudyConfig
from proctor.engine.protocol import Job, Outcome
from proctor.policies.chunk_executor import ChunkExecutor
from proctor.policies.config import ArmPolicyConfig
from proctor.study.records import PolicyEntry, Recording, Verdict

NO_ORACLE = (
    "The oracle can take over only where it knows the goal: on rig=twin, with protocol=pick_place or "
    "spa_bench. Drop --scripted to take over yourself."
)


class ScriptedTakeoverRunner:
    """The `Runner` of a policy's attempts on the twin, each with at most one takeover by the oracle."""

    def __init__(self, config: StudyConfig, entry: PolicyEntry, rules: ArmRules) -> None:
        self._entry, self._rules = entry, rules
        with ExitStack() as stack:
            self._rig = open_rig(config)
            stack.callback(self._rig.close)
            [self._policy] = policy_handles([entry], self._rig.spec, blind=False)
            stack.callback(self._policy.unload)
            self._policy.load()
            self._cleanup = stack.pop_all()

    def attempt(self, job: Job) -> Outcome:
        rig, rules, trial = self._rig, self._rules, job.trial
        rig.reset(rules.scene(trial))
        if not isinstance(state := rules.insight(rig, trial), PrivilegedState):
            raise ProctorError(NO_ORACLE)
        context = EpisodeContext(trial.instruction, job.seed, state if self._entry.privileged else None)
        takeover = Takeover(PolicyTurns(self._policy, context, rig.spec, rig.clock), TWIN_SLOW_SPEED_PER_S)
        detector = rules.referee(rig, trial)
        oracle = _OracleWatch(takeover, state, detector, rules.limits.attempt_s, job.seed)
        limits = TimeLimits(LONGEST_EPISODE_S, rules.limits.settle_s)
        with EpisodeWriter(job.episode_folder, rig.spec, interventions=True) as writer:
            rollout = roll_out(rig, takeover, oracle, limits, lambda step: takeover.record(writer, step))
            if isinstance(rollout.ended_by, FaultError):
                raise rollout.ended_by
            episode = writer.finish(attempt=job.attempt, trial=trial.id, instruction=trial.instruction)
        verdict = cast(Verdict, detector.verdict())
        if rollout.ended_by:  # The guard refused an action, which fails an attempt in a study too.
            verdict = verdict.model_copy(update={"success": False, "note": str(rollout.ended_by)})
        measured = {"takeovers": takeover.takeovers, "mistake": oracle.mistake}
        remarks = Remarks(
            passed=verdict.success,
            warnings=(verdict.note,) if verdict.note else (),
            measured=measured | provenance(self._entry, "oracle"),
        )
        write_remarks(job, remarks)
        recording = Recording(duration_s=round(rollout.duration_s, 3), frames=episode.frames)
        return Outcome(recording=recording, verdict=verdict, has_episode=True)

    def close(self) -> None:
        self._cleanup.close()


class _OracleWatch(NoVerdict):
    """Watches each tick as a person would, and hands the arm to the oracle at the policy's first mistake."""

    def __init__(
        self,
        takeover: Takeover,
        state: PrivilegedState,
        detector: SuccessDetector,
        turn_limit_s: float,
        seed: int,
    ) -> None:
        self._takeover, self._state, self._detector = takeover, state, detector
        self._turn_limit_s, self._rng = turn_limit_s, stream(seed, "takeover")
        self._mistakes = MistakeDetector(state)
        self.mistake = ""

    def watch(self, observation: Observation) -> bool:
        takeover, twin = self._takeover, self._state.twin
        if self._detector.watch(observation):
            return True
        timed_out = takeover.turn_s >= self._turn_limit_s
        if self.mistake or takeover.target is None:
            return timed_out
        self.mistake = self._mistakes.mistake(observation)
        if timed_out and not self.mistake:
            if cast(Verdict, self._detector.verdict()).success:
                return True
            self.mistake = "It ran out of time."
        if self.mistake:
            chunks = RecoveryPlanner(self._state, takeover.target, self._rng).chunks()
            config = ArmPolicyConfig(cameras={})
            takeover.correct(ChunkExecutor(lambda _: _answered(chunks), config, twin.spec, twin.clock))
        return False


def _answered(chunks: Iterator[Chunk]) -> Future[Chunk]:
    reply: Future[Chunk] = Future()
    reply.set_result(next(chunks))
    return reply
