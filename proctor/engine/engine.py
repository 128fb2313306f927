"""The engine: the one loop that starts attempts, commits their outcomes and applies the stop rules."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import ClassVar, Protocol

from proctor.core.progress import Progress
from proctor.engine.protocol import Commit, Committer, Job, Outcome, Queued, Runner, StopRule
from proctor.engine.staging import stage


class Executor(Protocol):
    """Where attempts run."""

    runs_in_background: ClassVar[bool] = True
    """Attempts may still be staged after the engine has stopped waiting for them."""
    shares_memory: ClassVar[bool] = False
    """Attempts run in this process, so each sees what the others spend."""

    @property
    def capacity(self) -> int:
        """How many attempts to have under way."""

    def submit(self, job: Job) -> Callable[[], Outcome]:
        """Returns the call that waits for the outcome."""

    def next_to_commit(self, jobs: Sequence[Job]) -> int:
        """Which of the jobs under way is to be committed next. It may wait."""
        return 0

    def close(self) -> None: ...


class InProcessExecutor(Executor):
    """Runs one attempt at a time, on the caller's thread."""

    runs_in_background = False
    shares_memory = True
    capacity = 1

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def submit(self, job: Job) -> Callable[[], Outcome]:
        return lambda: stage(self._runner, job)

    def close(self) -> None:
        self._runner.close()


class Engine:
    """Works through a queue of attempts. It knows no protocol, and whether it fills a study or a dataset.

    A batch calls `run`. A session with a person calls `step`, and may replace the queue between steps.
    """

    def __init__(
        self,
        committer: Committer,
        queue: Iterable[Queued] = (),
        stop_rules: Sequence[StopRule] = (),
        *,
        limit: int | None = None,
        on_progress: Callable[[Progress], None] = lambda progress: None,
    ) -> None:
        self._committer, self._stop_rules = committer, stop_rules
        self._limit, self._on_progress = limit, on_progress
        self._running: deque[tuple[Job, Callable[[], Outcome]]] = deque()
        self.queue = deque(queue)
        self.done = 0
        """How many commits have counted towards the limit."""
        self.stop_reason = ""
        """Why a stop rule refused to start another attempt, if one did."""

    @property
    def total(self) -> int:
        """What `done` will reach, if no attempt has to be repeated."""
        possible = self.done + len(self._running) + len(self.queue)
        return possible if self._limit is None else min(self._limit, possible)

    def run(self, executor: Executor) -> None:
        """Step until nothing is left or a rule says to stop. Closes the executor."""
        with ExitStack() as stack:
            if executor.runs_in_background:
                stack.callback(self._committer.recover)
            stack.callback(executor.close)
            self._on_progress(Progress(self.done, self.total))
            while self.step(executor):
                pass
            if self.stop_reason:
                self._on_progress(Progress(self.done, self.done, self.stop_reason))

    def step(self, executor: Executor) -> Commit | None:
        """Start as many attempts as the executor takes, and commit one. None if there is none to commit."""
        self._start_attempts(executor)
        if not self._running:
            return None
        job, wait = _take(self._running, executor.next_to_commit([job for job, _ in self._running]))
        commit = self._committer.commit(job, wait())
        if commit.retry:
            self.queue.appendleft((job.policy, job.trial))  # First, while its scene still stands.
        self.done += commit.counts
        self._on_progress(Progress(self.done, self.total, commit.notice))
        for rule in self._stop_rules:
            rule.observe(job, commit)
            if notice := rule.prune(self.queue):
                self._on_progress(Progress(self.done, self.total, notice))
        return commit

    def _start_attempts(self, executor: Executor) -> None:
        while len(self._running) < min(executor.capacity, self.total - self.done):
            place, running = 0, [job for job, _ in self._running]
            for rule in self._stop_rules:
                if (allowed := rule.next_allowed(self.queue, running)) is None:
                    self.stop_reason = "" if running else rule.reason()
                    return
                place = max(place, allowed)
            job = self._committer.start(*_take(self.queue, place))
            for rule in self._stop_rules:
                job = rule.equip(job, shares_memory=executor.shares_memory)
            self._running.append((job, executor.submit(job)))


def _take[Item](items: deque[Item], place: int) -> Item:
    item = items[place]
    del items[place]
    return item
