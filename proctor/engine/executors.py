"""Executors that run several attempts at once, and the choice among them: `--workers` and `--ray`."""

import ctypes
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import cache

from proctor.core import registry
from proctor.core.errors import ProctorError
from proctor.core.utils.extras import require
from proctor.core.utils.processes import SPAWN, exit_with_parent, keep_to_one_core
from proctor.engine.config import NO_RIG, StudyConfig
from proctor.engine.engine import Executor, InProcessExecutor
from proctor.engine.opening import judge_settings
from proctor.engine.protocol import EvalProtocol, Job, Outcome, Runner, open_protocol
from proctor.engine.staging import stage, unstage
from proctor.policies import user_code
from proctor.policies.model_kinds import model_kind
from proctor.study.records import PolicyEntry, Void

_GRACE_S = 3

MAX_WORKER_RETRIES = 3
"""How often a job whose worker was lost is given to another, as the same attempt."""
WORKERS_LOST = Outcome(void=Void(cause="fault", reason="Each worker that took the attempt died."))
_CANNOT_START = (
    "Each worker died before it could begin an attempt. If memory ran out, use fewer --workers. "
    'A script must call Proctor under `if __name__ == "__main__":`.'
)


def code_for_workers(config: StudyConfig, policies: Sequence[PolicyEntry]) -> bytes:
    """Whatever a worker needs that was given or registered from Python."""
    names: list[tuple[registry.Group, str]] = [("protocol", config.protocol.name), ("rig", config.rig.name)]
    if judge := judge_settings(config):
        names.append(("policy", judge["kind"]))
    return user_code.pack(policies, names)


class ThreadExecutor(Executor):
    """An executor on threads, for attempts that mostly wait on a server. Each is committed as it ends."""

    def __init__(self, runner: Runner, count: int) -> None:
        self._runner, self._count = runner, count
        self._futures: dict[int, Future[Outcome]] = {}

    @property
    def capacity(self) -> int:
        return self._count

    def submit(self, job: Job) -> Callable[[], Outcome]:
        future = self._futures[job.attempt] = Future()

        def attempt() -> None:
            try:
                future.set_result(stage(self._runner, job))
            except BaseException as error:
                future.set_exception(error)

        # Python would wait for an executor's threads at exit, however long Ctrl-C had been held down.
        threading.Thread(target=attempt, daemon=True).start()
        return lambda: self._futures.pop(job.attempt).result()

    def next_to_commit(self, jobs: Sequence[Job]) -> int:
        futures = [self._futures[job.attempt] for job in jobs]
        # With no timeout, a signal that another thread received would go unnoticed.
        while not (done := wait(futures, 0.2, FIRST_COMPLETED).done):
            pass
        return min(map(futures.index, done))

    def close(self) -> None:
        """Closing the runner fails its requests, and the attempts then stage what they have spent."""
        self._runner.close()
        wait(self._futures.values(), _GRACE_S)


class ProcessExecutor(Executor):
    """An executor with worker processes. It commits attempts in the order in which they began."""

    def __init__(self, config: StudyConfig, policies: Sequence[PolicyEntry], count: int) -> None:
        self._count = count
        code = code_for_workers(config, policies)
        # Shared, since sending a large argument to a worker that dies as it starts would block for ever.
        shared = SPAWN.RawArray(ctypes.c_char, len(code))
        shared.raw = code
        self._study = (config, policies, shared)
        self._pool = self._new_pool()

    @property
    def capacity(self) -> int:
        # Outcomes are committed in order, so spare jobs keep workers busy behind a long attempt.
        return 3 * self._count

    def submit(self, job: Job) -> Callable[[], Outcome]:
        future = self._hand_over(job)
        return lambda: self._outcome(job, future)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _hand_over(self, job: Job, *, again: bool = False) -> Future[Outcome]:
        try:
            return self._pool.submit(_stage_in_worker, job, again)
        except BrokenProcessPool:
            self._pool.shutdown()  # Waits for its other workers, which may still be writing.
            self._pool = self._new_pool()
            return self._pool.submit(_stage_in_worker, job, again)

    def _outcome(self, job: Job, future: Future[Outcome]) -> Outcome:
        """One death fails every job in the pool. They go again one by one, so only its cause is void."""
        for _ in range(MAX_WORKER_RETRIES):
            if not isinstance(future.exception(), BrokenProcessPool):
                break
            future = self._hand_over(job, again=True)
        if not isinstance(future.exception(), BrokenProcessPool):
            return future.result()
        if job.folder.exists():
            return WORKERS_LOST
        # The trial is not to blame, so it keeps its retries.
        return Outcome(void=Void(cause="interrupted", reason=_CANNOT_START), halt=_CANNOT_START)

    def _new_pool(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(self._count, SPAWN, _start_worker, self._study)


_worker_runner: Callable[[], Runner]


def _start_worker(
    config: StudyConfig, policies: Sequence[PolicyEntry], code: "ctypes.Array[ctypes.c_char]"
) -> None:
    global _worker_runner
    keep_to_one_core()

    def open_runner() -> Runner:
        user_code.unpack(code.raw)
        return open_protocol(config).open_runner(policies, None)

    # Opened with the first job, whose future can carry an error back to the user.
    _worker_runner = cache(open_runner)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    exit_with_parent()


def _stage_in_worker(job: Job, again: bool) -> Outcome:
    if again:
        unstage(job)
    return stage(_worker_runner(), job)


@dataclass(frozen=True)
class ExecutorOptions:
    """Where the user wants attempts to run, and how many at once."""

    workers: int | None = None
    """None is one here, and as many as fit on a cluster."""
    ray: str | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise ProctorError("The number of workers must be at least 1.")
        if self.ray is not None:
            require("ray", "ray")

    @property
    def flags(self) -> str:
        """Those that ask for more than one attempt at a time, or for one elsewhere."""
        asked = {"--workers": (self.workers or 1) > 1, "--ray": self.ray is not None}
        return " and ".join(flag for flag, given in asked.items() if given)

    def check(self, protocol: EvalProtocol, policies: Sequence[PolicyEntry]) -> None:
        """Refuse what cannot run where it is asked to."""
        config = protocol.config
        if self.flags and (protocol.traits.concurrency == "serial" or config.judge == "operator"):
            subject = "This world" if config.rig.name == NO_RIG else "A real rig or a person judging"
            raise ProctorError(f"{subject} takes one attempt at a time. Drop {self.flags}.")
        if self.ray is not None or (self.flags and not self._uses_threads(protocol, policies)):
            code_for_workers(config, policies)

    def _uses_threads(self, protocol: EvalProtocol, policies: Sequence[PolicyEntry]) -> bool:
        # Threads share a provider's rate limit. Baselines wait on nobody, and need cores of their own.
        asks_models = any(model_kind(policy.kind) for policy in policies)
        return protocol.traits.concurrency == "threads" and (asks_models or (self.workers or 1) == 1)

    def open(
        self, protocol: EvalProtocol, policies: Sequence[PolicyEntry], open_here: Callable[[], Runner]
    ) -> Executor:
        if self.ray is not None:
            from proctor.engine.ray_executor import RayExecutor

            return RayExecutor(self.ray, protocol, policies, self.workers)
        count = self.workers or 1
        if self._uses_threads(protocol, policies):
            return ThreadExecutor(open_here(), count)
        return (
            InProcessExecutor(open_here())
            if count == 1
            else ProcessExecutor(protocol.config, policies, count)
        )
