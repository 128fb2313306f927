"""Attempts on a Ray cluster. Its workers share no disk with the driver, which alone writes the study."""

import logging
import os
import signal
import socket
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol, runtime_checkable
from urllib.parse import urlsplit

import ray

from proctor.core.errors import FaultError, ProctorError
from proctor.core.utils.processes import keep_to_one_core
from proctor.engine import file_transfer
from proctor.engine.config import StudyConfig
from proctor.engine.engine import Executor
from proctor.engine.executors import MAX_WORKER_RETRIES, WORKERS_LOST, code_for_workers
from proctor.engine.protocol import EvalProtocol, Job, Outcome, Runner, open_protocol
from proctor.engine.staging import seal, try_once
from proctor.policies import user_code
from proctor.policies.lerobot.checkpoint import weights_folder
from proctor.study.records import PolicyEntry

_CONNECT_S = 5
_POLL_S = 1


@runtime_checkable
class NeedsFiles(Protocol):
    """A protocol whose runner reads files."""

    def files(self) -> Sequence[Path]:
        """Absolute paths of files or folders. A setting that equals one is changed to its copy's."""


@dataclass(frozen=True)
class _RunContext:
    """What every worker is told once."""

    run: str
    version: str
    config: StudyConfig
    policies: Sequence[PolicyEntry]
    files: file_transfer.FileBundle[Any]
    code: Any
    """A reference to the code that came from Python. Fetched once, since an object may hold weights."""


class RayExecutor(Executor):
    """Runs attempts as tasks on a Ray cluster."""

    def __init__(
        self, address: str, protocol: EvalProtocol, policies: Sequence[PolicyEntry], count: int | None
    ) -> None:
        runtime = protocol.config.runtime
        self._count, self._gpus, self._wait_s = count, runtime.gpus_per_worker, runtime.cluster_wait_s
        self._in_order = protocol.traits.episodes is not None
        self._refs: dict[int, tuple[Job, Any]] = {}
        _join(address)
        try:
            files = file_transfer.pack(_needed(protocol, policies), ray.put)
            code = ray.put(code_for_workers(protocol.config, policies))
            context = _RunContext(
                uuid.uuid4().hex, version("proctor"), protocol.config, policies, files, code
            )
            self._context = ray.put(context)
        except BaseException:
            self.close()
            raise
        # Without max_calls, Ray would start a new process for each task that has a GPU.
        options = {"num_gpus": self._gpus, "max_retries": MAX_WORKER_RETRIES, "max_calls": 0}
        self._task = ray.remote(num_cpus=1, **options)(_stage_on_node)
        self._count_workers()

    @property
    def capacity(self) -> int:
        # Spare jobs keep workers busy while the driver commits, or waits for a long attempt.
        return self._count or 3 * max(self._workers, 1)

    def submit(self, job: Job) -> Callable[[], Outcome]:
        self._refs[job.attempt] = (job, self._task.remote(self._context, job))
        return lambda: self._collect(job)

    def next_to_commit(self, jobs: Sequence[Job]) -> int:
        """A dataset's episodes keep the plan's order. Other attempts need not wait behind a long one."""
        if self._in_order:
            return 0
        refs = [self._refs[job.attempt][1] for job in jobs]
        return refs.index(self._first_ready(refs))

    def close(self) -> None:
        """What has finished is staged for the next run, since it may have been paid for."""
        try:
            for job, ref in self._refs.values():
                if ray.wait([ref], timeout=0, fetch_local=False)[0]:
                    with suppress(ray.exceptions.RayError):
                        _stage_here(job, *ray.get(ref, timeout=_CONNECT_S))
        finally:
            with _keeping_sigterm():
                ray.shutdown()

    def _collect(self, job: Job) -> Outcome:
        ref = self._first_ready([self._refs[job.attempt][1]])
        del self._refs[job.attempt]
        try:
            return _stage_here(job, *ray.get(ref))
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, ProctorError | FaultError | OSError):
                raise ProctorError(f"On a worker: {error.cause}") from None
            raise ProctorError(
                f"On a worker: {type(error.cause).__name__}: {error.cause}\n"
                "Check that every node has what the driver has installed, or try it without --ray."
            ) from error
        except ray.exceptions.RayError:
            return WORKERS_LOST

    def _first_ready(self, refs: list[Any]) -> Any:
        """Ray would wait for ever for a node that can take a job."""
        last_able_s = time.monotonic()
        while not (ready := ray.wait(refs, timeout=_POLL_S)[0]):
            if self._count_workers():
                last_able_s = time.monotonic()
            elif time.monotonic() - last_able_s > self._wait_s:
                wanted = f"a CPU and {self._gpus:g} of a GPU" if self._gpus else "a CPU"
                raise ProctorError(
                    f"No node of the cluster has had {wanted} for {self._wait_s:g} s. "
                    "Start one with `ray start`, then run the same command to resume."
                )
        return ready[0]

    def _count_workers(self) -> int:
        offers = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        self._workers = sum(
            int(min(has.get("CPU", 0), has.get("GPU", 0) / self._gpus if self._gpus else sys.maxsize))
            for has in offers
        )
        return self._workers


def _stage_here(job: Job, outcome: Outcome, files: Mapping[str, bytes]) -> Outcome:
    file_transfer.write_folder(job.folder, files)
    return seal(job, outcome)


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray would answer it with a native stack trace, where the command line stops as for Ctrl-C."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _join(address: str) -> None:
    if ray.is_initialized():
        raise ProctorError("This program is connected to Ray already. Call ray.shutdown() first.")
    cure = "Give the HOST:PORT that `ray start --head` printed, or `auto` on one of its nodes."
    try:
        if address != "auto":
            # Ray would start a cluster of its own for `local`, and spend minutes on one that is not there.
            head = urlsplit(f"//{address}")
            if not (head.hostname and head.port) or head.path:
                raise ValueError("that is not an address")
            socket.create_connection((head.hostname, head.port), _CONNECT_S).close()
        with _keeping_sigterm():
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except ray.exceptions.AuthenticationError:
        raise ProctorError(
            f"The Ray cluster at {address} wants its token. Set RAY_AUTH_MODE=token, and RAY_AUTH_TOKEN to "
            "what `ray get-auth-token` prints on its head."
        ) from None
    except (OSError, ValueError, RuntimeError) as error:
        raise ProctorError(f"Cannot join a Ray cluster at {address}: {error}. {cure}") from None


def _needed(protocol: EvalProtocol, policies: Sequence[PolicyEntry]) -> dict[Path, Path]:
    needed = {path: path for path in (protocol.files() if isinstance(protocol, NeedsFiles) else ())}
    for policy in policies:
        path = Path(str(policy.config.get("path")))
        if path.is_absolute() and path.exists():
            needed[path] = weights_folder(path) or path
    return needed


_runners: dict[str, Runner] = {}
"""Ray keeps a worker's process for the whole run, so scenes and models load once in each."""


def _stage_on_node(context: _RunContext, job: Job) -> tuple[Outcome, dict[str, bytes]]:
    if context.run not in _runners:
        _runners[context.run] = _open_runner(context)
    with tempfile.TemporaryDirectory() as scratch:
        here = replace(job, folder=Path(scratch))
        return try_once(_runners[context.run], here), file_transfer.read_folder(here.folder)


def _open_runner(context: _RunContext) -> Runner:
    if (ours := version("proctor")) != context.version:
        raise ProctorError(
            f"{socket.gethostname()} has Proctor {ours}. Install {context.version}, as the driver has."
        )
    keep_to_one_core()
    user_code.unpack(ray.get(context.code))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "proctor", "carried")
    places = file_transfer.unpack(context.files, cache, ray.get)
    config = StudyConfig.model_validate(
        file_transfer.relocated(context.config.model_dump(mode="json"), places)
    )
    policies = [
        policy.model_copy(update={"config": file_transfer.relocated(policy.config, places)})
        for policy in context.policies
    ]
    return open_protocol(config).open_runner(policies, None)
