"""Executors that run several attempts at once, and the choice among them: `--workers` and `--ray`."""

import threading
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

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
_WORKER_EXIT_S = 2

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

    shares_memory = True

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
        return futures.index(_first_done(futures))

    def close(self) -> None:
        """Closing the runner fails its requests, and the attempts then stage what they have spent."""
        self._runner.close()
        wait(self._futures.values(), _GRACE_S)


class ProcessExecutor(Executor):
    """An executor with worker processes. It commits attempts in the order in which they began."""

    def __init__(self, config: StudyConfig, policies: Sequence[PolicyEntry], count: int) -> None:
        study = (config, policies, code_for_workers(config, policies))
        self._workers = [_Worker(study) for _ in range(count)]
        self._idle = list(self._workers)
        self._threads = ThreadPoolExecutor(count, thread_name_prefix="worker")

    @property
    def capacity(self) -> int:
        # Outcomes are committed in order, so spare jobs keep workers busy behind a long attempt.
        return 3 * len(self._workers)

    def submit(self, job: Job) -> Callable[[], Outcome]:
        future = self._threads.submit(self._stage, job)
        return lambda: _first_done([future]).result()

    def close(self) -> None:
        """Attempts under way are given up. Those that are staged whole are kept."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.dismiss()
        self._threads.shutdown()
        deadline_s = time.monotonic() + _WORKER_EXIT_S
        for worker in self._workers:
            worker.join(deadline_s)

    def _stage(self, job: Job) -> Outcome:
        worker = self._idle.pop()
        try:
            for deaths in range(MAX_WORKER_RETRIES + 1):
                if outcome := worker.stage(job, again=deaths > 0):
                    return outcome
        finally:
            self._idle.append(worker)
        if job.folder.exists():
            return WORKERS_LOST
        # The trial is not to blame, so it keeps its retries.
        return Outcome(void=Void(cause="interrupted", reason=_CANNOT_START), halt=_CANNOT_START)


def _first_done(futures: Sequence[Future[Outcome]]) -> Future[Outcome]:
    # With no timeout, a signal that another thread received would go unnoticed.
    while not (done := wait(futures, 0.2, FIRST_COMPLETED).done):
        pass
    return min(done, key=futures.index)


class _Worker:
    """A process that stages one job at a time. It starts with its first job, and again after a death."""

    def __init__(self, study: tuple[StudyConfig, Sequence[PolicyEntry], bytes]) -> None:
        self._study = study
        self._lock = threading.Lock()
        self._child: tuple[BaseProcess, Connection] | None = None
        self._busy = self._dismissed = False

    def stage(self, job: Job, *, again: bool) -> Outcome | None:
        """None if the process died."""
        with self._lock:
            if self._dismissed:
                return None
            is_new = self._child is None
            _, connection = self._child = self._child or self._start()
            self._busy = True
        try:
            if is_new:
                connection.send(self._study)
            connection.send((job, again))
            reply: Outcome | Exception = connection.recv()
        except (EOFError, OSError):
            self.join(deadline_s=0)
            return None
        finally:
            self._busy = False
        if isinstance(reply, Exception):
            raise reply
        return reply

    def dismiss(self) -> None:
        """A busy process is killed, since its policy may never return. An idle one exits by itself."""
        with self._lock:
            self._dismissed = True
            if self._child:
                process, connection = self._child
                process.kill() if self._busy else connection.close()

    def join(self, deadline_s: float) -> None:
        with self._lock:
            child, self._child = self._child, None
        if child:
            process, connection = child
            connection.close()
            process.join(max(0, deadline_s - time.monotonic()))
            process.kill()
            process.join()

    @staticmethod
    def _start() -> tuple[BaseProcess, Connection]:
        ours, theirs = SPAWN.Pipe()
        with theirs:
            (process := SPAWN.Process(target=_serve, args=(theirs,))).start()
        return process, ours


def _serve(connection: Connection) -> None:
    exit_with_parent()
    keep_to_one_core()
    runner: Runner | None = None
    with suppress(EOFError, ConnectionError):  # The driver has no more jobs, or is gone.
        config, policies, code = connection.recv()
        while True:
            job, again = connection.recv()
            reply: Outcome | Exception
            try:
                if runner is None:  # With the first job, whose reply can carry an error to the user.
                    user_code.unpack(code)
                    runner = open_protocol(config).open_runner(policies, None)
                if again:
                    unstage(job)
                reply = stage(runner, job)
            except ProctorError as error:
                reply = error
            except Exception as error:
                error.add_note(f"In a worker:\n{traceback.format_exc()}")
                reply = error
            connection.send(reply)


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
