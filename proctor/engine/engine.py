"""Runs a study's remaining attempts in order. It knows no protocol."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from functools import cache

from proctor.agents.budget import BudgetTracker, refuse_an_uncounted_spend
from proctor.core.errors import ProctorError
from proctor.core.progress import Progress
from proctor.engine.config import NO_RIG, Budget, StudyConfig
from proctor.engine.executors import Executor
from proctor.engine.protocol import Job, Judge, Outcome, Traits
from proctor.engine.schedule import schedule
from proctor.engine.staging import StudyCommitter
from proctor.study.folder import Study
from proctor.study.records import PolicyEntry, Recording, Trial, Void
from proctor.study.snapshot import Slot
from proctor.study.store import Store


class FaultStreaks:
    """A dead rig or server would otherwise use up the retries of every trial."""

    def __init__(self, limit: int, *, has_rig: bool = True) -> None:
        self._limit = limit
        self._suspects = "the rig and the policies" if has_rig else "what failed"
        self._in_a_row: Counter[str] = Counter()

    def stop_if_broken(self, policy: str, void: Void | None, reason: str) -> None:
        if void is None or void.cause == "operator":
            self._in_a_row[policy] = 0
            return
        self._in_a_row[policy] += 1
        if self._in_a_row[policy] >= self._limit:
            raise ProctorError(
                f"Stopped after {self._in_a_row[policy]} faults in a row. {reason} "
                f"Check {self._suspects}, then run the same command to resume."
            )


def _reason_to_show(void: Void, outcome: Outcome, *, blind: bool) -> str:
    # A fault's own words can name a model or its server.
    hidden = blind and void.cause == "fault" and not outcome.reason_is_safe
    return "The fault's details are kept for the report." if hidden else void.reason


def _take[Item](items: deque[Item], place: int) -> Item:
    item = items[place]
    del items[place]
    return item


class Engine:
    """Made by the holder of the study's write lock. Making it mends whatever a killed run left."""

    def __init__(
        self, study: Study, store: Store, config: StudyConfig, traits: Traits, judge: Judge | None
    ) -> None:
        """With `judge=operator` and no judge, it leaves each rollout for the operator to judge."""
        self._store, self._config, self._judge = store, config, judge
        self._committer = StudyCommitter(study, store, traits)
        self._faults = FaultStreaks(config.runtime.max_faults_in_a_row, has_rig=config.rig.name != NO_RIG)
        self.snapshot = study.snapshot()
        """As of the last `refresh`."""
        self._order = cache(
            lambda policies: schedule(self.snapshot.trials, policies, config.seed, config.block_size)
        )
        self._committer.recover(self.snapshot)
        self.refresh()
        if judge and self.snapshot.unjudged:
            self._judge_what_was_recorded()
            self.refresh()

    def refresh(self) -> None:
        self.snapshot = self._store.snapshot(self.snapshot.manifest, self.snapshot.trials)
        self._retries_used: Counter[Slot] = self.snapshot.retries_used.copy()

    def queue(self, policies: Sequence[str], conditions: Collection[str] | None) -> deque[tuple[str, Trial]]:
        """What remains, in the order that an uninterrupted run would have taken."""
        to_run = self.snapshot.remaining - {(each.policy, each.trial) for each in self.snapshot.unjudged}
        return deque(
            (policy, trial)
            for policy, trial in self._order(tuple(policies))
            if (policy, trial.id) in to_run and (conditions is None or trial.condition in conditions)
        )

    def run(
        self,
        queue: deque[tuple[str, Trial]],
        policies: Sequence[PolicyEntry],
        workers: Executor,
        limit: int | None,
        show: Callable[[Progress], None],
    ) -> None:
        under_way: deque[tuple[Job, Callable[[], Outcome]]] = deque()
        has_budget = self._config.runtime.budget != Budget()
        purse = BudgetTracker(self._config, policies, self.snapshot, queue) if has_budget else None
        done = 0

        def total() -> int:
            needed = done + len(under_way) + len(queue)
            return needed if limit is None else min(limit, needed)

        show(Progress(done, total()))
        while done < total():
            while queue and len(under_way) < workers.capacity and done + len(under_way) < total():
                place = purse.next_allowed(queue, [job.policy for job, _ in under_way]) if purse else 0
                if place is None:
                    break
                job = self._committer.start(*_take(queue, place))
                under_way.append((job, workers.submit(job)))
            if purse and not under_way:
                self.refresh()
                show(Progress(done, done, purse.why_it_stopped(self.snapshot)))
                return
            job, wait = _take(under_way, workers.next_to_commit([job for job, _ in under_way]))
            outcome = self._committer.commit(job, wait())
            void = outcome.void
            if outcome.recording and not outcome.verdict and not void:
                void = self._ask_the_judge(job.attempt, job.trial, outcome.recording)
            reason = _reason_to_show(void, outcome, blind=self.snapshot.blind) if void else ""
            notice = ""
            if void:
                fate = self._requeue(job, void, queue)
                notice = fate if reason == outcome.halt else f"{fate} {reason}"
            elif outcome.verdict and self._config.judge == "operator":
                notice = f"Attempt {job.attempt} failed for an unsafe action. {outcome.verdict.note}"
            done += 1
            show(Progress(done, total(), notice))
            if outcome.halt:
                raise ProctorError(outcome.halt)
            self._faults.stop_if_broken(job.policy, void, reason)
            if purse:
                purse.charge(job.policy, outcome.recording, finished=void is None)
                refuse_an_uncounted_spend(job.policy, outcome.recording)

    def settle(self) -> None:
        """Commit what the workers staged after the run had ended."""
        self.refresh()
        self._committer.recover(self.snapshot)

    def _judge_what_was_recorded(self) -> None:
        trials = {trial.id: trial for trial in self.snapshot.trials}
        for attempt in self.snapshot.unjudged:
            if attempt.recording:
                self._ask_the_judge(attempt.id, trials[attempt.trial], attempt.recording)

    def _ask_the_judge(self, attempt: int, trial: Trial, recording: Recording) -> Void | None:
        if self._judge is None and self._config.judge == "operator":
            return None
        if self._judge is None:
            raise RuntimeError(f"The protocol gave attempt {attempt} no verdict, and there is no judge.")
        answer = self._judge.judge(trial, recording)
        self._store.add(attempt, answer)
        return answer if isinstance(answer, Void) else None

    def _requeue(self, job: Job, void: Void, queue: deque[tuple[str, Trial]]) -> str:
        """A retry goes first, while its scene still stands. Returns what to tell the user."""
        slot = (job.policy, job.trial.id)
        self._retries_used[slot] += void.cause != "interrupted"
        retry = self._retries_used[slot] <= self._config.max_retries
        if retry:
            queue.appendleft((job.policy, job.trial))
        fate = "will be run again" if retry else "is out of retries"
        return f"Attempt {job.attempt} is void, and {job.trial.id} {fate}."
