"""Attempts on a Ray cluster. Its workers share no disk with the driver, which alone writes the study."""

import logging
import os
import socket
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Protocol, runtime_checkable
from urllib.parse import urlsplit

import ray

from proctor.core.errors import ProctorError
from proctor.core.processes import keep_to_one_core
from proctor.eval_protocols import carrying
from proctor.eval_protocols.config import StudyConfig
from proctor.eval_protocols.protocol import EvalProtocol, Job, Outcome, Runner, open_protocol
from proctor.eval_protocols.staging import seal, try_once
from proctor.eval_protocols.workers import LOSSES_FORGIVEN, WORKERS_LOST, Workers
from proctor.policies.checkpoint import weights_folder
from proctor.study.records import PolicyEntry

_CONNECT_S = 5
_LOOK_ROUND_S = 1


@runtime_checkable
class NeedsFiles(Protocol):
    """A protocol whose runner reads files."""

    def files(self) -> Sequence[Path]:
        """Absolute paths of files or folders. A setting that equals one is changed to its copy's."""


@dataclass(frozen=True)
class _Errand:
    """What every worker is told once."""

    run: str
    proctor_version: str
    config: StudyConfig
    policies: Sequence[PolicyEntry]
    luggage: carrying.Luggage[Any]


class Cluster(Workers):
    def __init__(
        self, address: str, protocol: EvalProtocol, policies: Sequence[PolicyEntry], count: int | None
    ) -> None:
        runtime = protocol.config.runtime
        self._count, self._gpus, self._patience_s = count, runtime.gpus_per_worker, runtime.cluster_wait_s
        _join(address)
        try:
            luggage = carrying.pack(_needed(protocol, policies), ray.put)
            errand = _Errand(uuid.uuid4().hex, version("proctor"), protocol.config, policies, luggage)
            self._errand = ray.put(errand)
        except BaseException:
            self.close()
            raise
        # Without max_calls, Ray would start a new process for each task that has a GPU.
        options = {"num_gpus": self._gpus, "max_retries": LOSSES_FORGIVEN, "max_calls": 0}
        self._task = ray.remote(num_cpus=1, **options)(_stage_on_node)
        self._count_places()

    @property
    def capacity(self) -> int:
        # Outcomes are committed in order, so spare jobs keep workers busy behind a long attempt.
        return self._count or 3 * max(self._places, 1)

    def submit(self, job: Job) -> Callable[[], Outcome]:
        ticket = self._task.remote(self._errand, job)
        return lambda: self._collect(job, ticket)

    def close(self) -> None:
        ray.shutdown()

    def _collect(self, job: Job, ticket: Any) -> Outcome:
        self._wait_for(ticket)
        try:
            outcome, files = ray.get(ticket)
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, ProctorError | OSError):
                raise ProctorError(f"On a worker: {error.cause}") from None
            raise
        except ray.exceptions.RayError:
            return WORKERS_LOST
        carrying.write_folder(job.folder, files)
        return seal(job, outcome)

    def _wait_for(self, ticket: Any) -> None:
        """Ray would wait for ever for a node that can take the job."""
        last_able_s = time.monotonic()
        while not ray.wait([ticket], timeout=_LOOK_ROUND_S)[0]:
            if self._count_places():
                last_able_s = time.monotonic()
            elif time.monotonic() - last_able_s > self._patience_s:
                wanted = f"a CPU and {self._gpus:g} of a GPU" if self._gpus else "a CPU"
                raise ProctorError(
                    f"No node of the cluster has had {wanted} for {self._patience_s:g} s. "
                    "Start one with `ray start`, then run the same command to resume."
                )

    def _count_places(self) -> int:
        offers = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        self._places = sum(
            int(min(has.get("CPU", 0), has.get("GPU", 0) / self._gpus if self._gpus else sys.maxsize))
            for has in offers
        )
        return self._places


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


def _stage_on_node(errand: _Errand, job: Job) -> tuple[Outcome, dict[str, bytes]]:
    if errand.run not in _runners:
        _runners[errand.run] = _open_runner(errand)
    with tempfile.TemporaryDirectory() as scratch:
        here = replace(job, folder=Path(scratch))
        return try_once(_runners[errand.run], here), carrying.read_folder(here.folder)


def _open_runner(errand: _Errand) -> Runner:
    if (ours := version("proctor")) != errand.proctor_version:
        raise ProctorError(
            f"{socket.gethostname()} has Proctor {ours}. Install {errand.proctor_version}, as the driver has."
        )
    keep_to_one_core()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "proctor", "carried")
    places = carrying.unpack(errand.luggage, cache, ray.get)
    config = StudyConfig.model_validate(carrying.relocated(errand.config.model_dump(mode="json"), places))
    policies = [
        policy.model_copy(update={"config": carrying.relocated(policy.config, places)})
        for policy in errand.policies
    ]
    return open_protocol(config).open_runner(policies, None)
