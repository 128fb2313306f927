"""Where attempts run: in the driver's process, or in several of their own."""

import signal
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from typing import Protocol

from proctor.core.processes import SPAWN, exit_with_parent
from proctor.eval_protocols.config import StudyConfig
from proctor.eval_protocols.protocol import Job, Outcome, Runner, open_protocol
from proctor.eval_protocols.staging import stage
from proctor.study.records import PolicyEntry, Void


class Workers(Protocol):
    @property
    def capacity(self) -> int:
        """How many attempts to have under way."""

    def submit(self, job: Job) -> Callable[[], Outcome]:
        """Returns the call that waits for the outcome."""

    def close(self) -> None: ...


class InProcess:
    capacity = 1

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def submit(self, job: Job) -> Callable[[], Outcome]:
        return lambda: stage(self._runner, job)

    def close(self) -> None:
        self._runner.close()


class Processes:
    def __init__(self, config: StudyConfig, policies: Sequence[PolicyEntry], count: int) -> None:
        # Outcomes are committed in order, so spare jobs keep workers busy behind a long attempt.
        self.capacity = 3 * count
        self._count = count
        self._study = (config, policies)
        self._pool = self._new_pool()

    def submit(self, job: Job) -> Callable[[], Outcome]:
        try:
            future = self._pool.submit(_stage_in_worker, job)
        except BrokenProcessPool:
            self._pool = self._new_pool()
            future = self._pool.submit(_stage_in_worker, job)
        return lambda: _outcome(future)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _new_pool(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(self._count, SPAWN, _start_worker, self._study)


def _outcome(future: Future[Outcome]) -> Outcome:
    try:
        return future.result()
    except BrokenProcessPool:
        # One death fails every job in the pool, so none of their trials is charged a retry.
        return Outcome(void=Void(cause="interrupted", reason="A worker process died."))


_worker_runner: Callable[[], Runner]


def _start_worker(config: StudyConfig, policies: Sequence[PolicyEntry]) -> None:
    global _worker_runner
    # Opened with the first job, whose future can carry an error back to the user.
    _worker_runner = cache(lambda: open_protocol(config).open_runner(policies, None))
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    exit_with_parent()


def _stage_in_worker(job: Job) -> Outcome:
    return stage(_worker_runner(), job)
