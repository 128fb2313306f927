"""An operator's session: the attempts of a study, one at a time, with a person at the rig."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from itertools import islice, pairwise, takewhile
from statistics import fmean
from typing import Protocol, runtime_checkable

from proctor.arm.operator import Leave, OperatorUI, SessionStatus, SkipScene, Undo
from proctor.core.errors import FaultError, ProctorError
from proctor.core.progress import Progress
from proctor.engine.engine import Engine, InProcessExecutor
from proctor.engine.protocol import Job, Outcome, Queued, Runner, StopRule
from proctor.engine.staging import StudyCommitter
from proctor.study.records import Attempt, OperatorDecision, Skip, Trial, Void
from proctor.study.snapshot import Snapshot
from proctor.study.store import Store

_ATTEMPTS_THAT_SET_THE_PACE = 30
_BREAK_S = 900
"""A longer gap between attempts says nothing about the pace."""


@runtime_checkable
class HasSetUp(Protocol):
    """A runner whose wait for a person can come before the attempt begins, so that it voids nothing."""

    def set_up(self, policy: str, trial: Trial) -> None:
        """The next attempt is this one. May raise `FaultError`, or an `OperatorInterrupt`."""


@dataclass(frozen=True)
class _NeverReady:
    """Stands in for a runner whose set-up failed, so that the fault is stored as any other is."""

    fault: FaultError

    def attempt(self, job: Job) -> Outcome:
        raise self.fault

    def close(self) -> None:
        """It holds nothing."""


class OperatorSession:
    """Steps the engine for a person who builds the scenes and judges the rollouts.

    They may skip a scene or undo a decision, so each step is chosen afresh from the store.
    """

    def __init__(
        self,
        study: StudyCommitter,
        store: Store,
        remaining: Callable[[], list[Queued]],
        stop_rules: Sequence[StopRule],
        *,
        attempt_s: float,
        limit: int | None = None,
    ) -> None:
        """`remaining` gives the attempts that this run may make, and `attempt_s` is a guess at their pace."""
        self._study, self._store, self._remaining, self._attempt_s = study, store, remaining, attempt_s
        self._engine = Engine(study, remaining(), stop_rules, limit=limit)
        self._trials = {trial.id: trial for trial in self._now.trials}
        self._scenes: dict[tuple[str, str], list[str]] = defaultdict(list)
        for trial in self._now.trials:
            self._scenes[trial.task, _scene(trial)].append(trial.id)
        self._notice = self._about_an_interruption()

    @property
    def _now(self) -> Snapshot:
        return self._study.snapshot

    @property
    def _next(self) -> Queued | None:
        engine = self._engine
        return engine.queue[0] if engine.done < engine.total else None

    @property
    def needs_a_person(self) -> bool:
        return bool(self._next or self._now.unjudged or self._now.awaiting_finish)

    def run(
        self, ui: OperatorUI, open_runner: Callable[[], Runner], on_progress: Callable[[Progress], None]
    ) -> None:
        with ExitStack() as stack:
            # A last verdict needs no rig, unless an undo then brings an attempt back.
            runner = cache(lambda: stack.enter_context(closing(open_runner())))
            if self._next:
                runner()
            ui.show_status(self._status())
            ui.sign_in()
            shown, before = None, self._now
            scored_before = len(before.scored)
            while self._step(ui, runner):
                if self._study.refresh().scored_since(before) is None:
                    self._engine.queue = deque(self._remaining())
                before = self._now
                scored_before = min(scored_before, len(before.scored))  # An undo can reach an earlier run.
                progress = self._progress(len(before.scored) - scored_before)
                if self._notice:
                    on_progress(replace(progress, notice=self._notice))
                if progress != shown:
                    on_progress(shown := progress)

    def _progress(self, scored: int) -> Progress:
        """It counts results, as the page does. The engine also counts the attempts that the person voids."""
        return Progress(scored, scored + len(self._now.unjudged) + self._engine.total - self._engine.done)

    def _step(self, ui: OperatorUI, runner: Callable[[], Runner]) -> bool:
        """False once the run is over. The name is read at each decision, since someone may take over."""
        status = self._status()
        ui.show_status(status)
        self._notice = ""
        try:
            if unjudged := next(iter(self._now.unjudged), None):
                self._judge(ui, unjudged)
            elif self._next:
                self._attempt(runner(), *self._next)
            else:
                ui.finish()
                if self._now.awaiting_finish:
                    self._store.finish(ui.sign_in())
                return False
        except Undo:
            self._study.refresh()  # A rater may have labelled the attempt while the page offered the undo.
            if status.last_decision and self._decision_to_undo() == status.last_decision:
                self._store.undo_decision(status.last_decision, ui.sign_in())
            elif status.last_decision:
                self._notice = "That verdict stands, because a rater has labelled the attempt since."
        except SkipScene as skip:
            self._skip(self._engine.queue[0][1], str(skip), ui.sign_in())
        except Leave:
            return False
        return True

    def _judge(self, ui: OperatorUI, attempt: Attempt) -> None:
        assert attempt.recording
        decision = ui.judge(self._trials[attempt.trial], attempt.recording)
        self._store.decide(attempt.id, decision)
        if isinstance(decision, Void):
            self._notice = self._after_a_void(attempt)

    def _is_last_try(self, attempt: Attempt) -> bool:
        slot = (attempt.policy, attempt.trial)
        return self._now.retries_used[slot] >= self._now.retry_limit(slot)

    def _after_a_void(self, attempt: Attempt) -> str:
        notice = f"Attempt {attempt.id} is void, and {attempt.trial}"
        if self._is_last_try(attempt):
            return f"{notice} is out of retries. It stays without a result for that policy."
        return f"{notice} will be run again."

    def _about_an_interruption(self) -> str:
        """What a person should know at the start, if the last run ended in the middle of an attempt."""
        for last in self._now.attempts[-1:]:
            if (
                last.void
                and last.void.cause == "interrupted"
                and (last.policy, last.trial) in self._now.remaining
            ):
                return f"Attempt {last.id} was interrupted, so {last.trial} is repeated. That uses no retry."
        return ""

    def _attempt(self, runner: Runner, policy: str, trial: Trial) -> None:
        try:
            if isinstance(runner, HasSetUp):
                runner.set_up(policy, trial)
        except FaultError as fault:
            runner = _NeverReady(fault)
        # No other may start in the scene that now stands.
        queue, self._engine.queue = self._engine.queue, deque([(policy, trial)])
        try:
            if not (commit := self._engine.step(InProcessExecutor(runner))):
                raise ProctorError(self._engine.stop_reason)
        finally:
            self._engine.queue = queue
        queue.popleft()
        self._notice = commit.notice

    def _skip(self, trial: Trial, reason: str, author: str) -> None:
        """The whole family goes, since its trials are compared with one another."""
        trials = tuple(sorted(set(self._left_in_scene(trial))))
        self._store.decide(None, Skip(scene=_scene(trial), trials=trials, reason=reason, author=author))
        self._notice = f"Scene {_scene(trial)} is skipped."

    def _left_in_scene(self, trial: Trial) -> list[str]:
        """The trial of each attempt that is still to be run there."""
        now, trials = self._now, self._scenes[trial.task, _scene(trial)]
        return [name for name in trials for policy in now.policies if (policy.name, name) in now.remaining]

    def _status(self) -> SessionStatus:
        now = self._now
        unjudged = next(iter(now.unjudged), None)
        return SessionStatus(
            scored=len(now.scored),
            remaining=len(now.remaining),
            left_s=len(now.remaining) * self._pace_s(),
            attempt=unjudged.id if unjudged else None,
            left_in_scene=len(self._left_in_scene(self._next[1])) if self._next else 0,
            last_decision=self._decision_to_undo(),
            notice=self._notice,
            may_stop_early=now.manifest.stopping is not None,
            last_try=unjudged is not None and self._is_last_try(unjudged),
        )

    def _decision_to_undo(self) -> OperatorDecision | None:
        decision = self._store.last_decision()
        if decision is None or decision.attempt is None:
            return decision
        if isinstance(decision.fact, Void):
            return None if self._was_retried(decision.attempt) else decision
        return None if self._was_reviewed(decision.attempt, decision.row) else decision

    def _was_retried(self, attempt: int) -> bool:
        """Its void then stands, or the operator could keep the better of the two."""
        *later, voided = takewhile(lambda other: other.id >= attempt, reversed(self._now.attempts))
        retries = (other for other in later if (other.policy, other.trial) == (voided.policy, voided.trial))
        return any(retry.recording or retry.verdict for retry in retries)

    def _was_reviewed(self, attempt: int, verdict_id: int) -> bool:
        """By a rater or an import. The operator's verdict then stands, since what counts rests on it."""
        later = takewhile(lambda entry: entry.id > verdict_id, reversed(self._now.verdict_log))
        reviewed = [entry.attempt for entry in later] + [entry.attempt for entry in self._now.label_log]
        return attempt in reviewed

    def _pace_s(self) -> float:
        recorded = (attempt for attempt in reversed(self._now.attempts) if attempt.recording)
        recent = islice(recorded, _ATTEMPTS_THAT_SET_THE_PACE)
        starts_s = sorted(datetime.fromisoformat(attempt.started_at).timestamp() for attempt in recent)
        gaps_s = [later - earlier for earlier, later in pairwise(starts_s) if later - earlier < _BREAK_S]
        return fmean(gaps_s) if gaps_s else self._attempt_s


def _scene(trial: Trial) -> str:
    return trial.family or trial.id
