"""Keeps a blind operator from telling the policies apart by anything but how they move."""

import ctypes
import io
import logging
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import (
    AbstractContextManager,
    ExitStack,
    contextmanager,
    nullcontext,
    redirect_stderr,
    redirect_stdout,
)
from pathlib import Path

from proctor.core.arm import Chunk, EpisodeContext, Observation
from proctor.core.clock import Clock
from proctor.core.errors import PolicyError, ProctorError, as_unfit
from proctor.core.utils import durable
from proctor.policies.handles import LocalPolicy, PolicyHandle
from proctor.study.folder import Study

_FILE = "policy-fault.txt"
_C_LIBRARY = ctypes.CDLL(None)


def blinded_handles(handles: Sequence[PolicyHandle], clock: Clock) -> list[PolicyHandle]:
    resets_ns: dict[str, int] = {}
    return [_BlindedHandle(handle, clock, resets_ns) for handle in handles]


class _BlindedHandle:
    """A policy that prints nothing, fails in the same words as any other, and resets as slowly as any."""

    def __init__(self, handle: PolicyHandle, clock: Clock, resets_ns: dict[str, int]) -> None:
        self.name, self.config = handle.name, handle.config
        self._handle, self._clock, self._resets_ns = handle, clock, resets_ns
        # One in a process of its own is silenced there.
        self._silence = _silence if isinstance(handle, LocalPolicy) else nullcontext
        self._has_loaded = False

    def load(self) -> None:
        """The first load's error may name the policy, and the caller decides who is to read it."""
        with self._silence(), _anonymous() if self._has_loaded else nullcontext():
            self._handle.load()
        self._has_loaded = True

    def unload(self) -> None:
        with self._silence():
            self._handle.unload()

    def reset(self, context: EpisodeContext) -> None:
        started_ns = self._clock.now_ns()
        with self._silence(), _anonymous():
            self._handle.reset(context)
        # Each policy's quickest, so that one restart does not slow the rest of the study.
        took_ns = self._clock.now_ns() - started_ns
        self._resets_ns[self.name] = min(took_ns, self._resets_ns.get(self.name, took_ns))
        self._clock.sleep_until(started_ns + max(self._resets_ns.values()))

    def ask(self, observation: Observation) -> Future[Chunk]:
        reply: Future[Chunk] = Future()

        def pass_on(answer: Future[Chunk]) -> None:
            try:
                with _anonymous():
                    reply.set_result(answer.result())
            except Exception as error:
                reply.set_exception(error)

        with self._silence(), _anonymous():
            self._handle.ask(observation).add_done_callback(pass_on)
        return reply


def _anonymous() -> AbstractContextManager[None]:
    return as_unfit("A policy could not go on.")


@contextmanager
def _silence() -> Iterator[None]:
    """Native code prints past Python's streams, so their file descriptors are redirected too."""
    with ExitStack() as stack:
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        stack.enter_context(redirect_stdout(io.StringIO()))
        stack.enter_context(redirect_stderr(io.StringIO()))
        nowhere = stack.enter_context(Path(os.devnull).open("wb"))
        _C_LIBRARY.fflush(None)
        for descriptor in (1, 2):
            stack.callback(os.close, before := os.dup(descriptor))
            stack.callback(os.dup2, before, descriptor)
            os.dup2(nowhere.fileno(), descriptor)
        stack.callback(_C_LIBRARY.fflush, None)  # Or C would print it later, from its buffer.
        yield


@contextmanager
def hiding_policy_names(root: Path) -> Iterator[None]:
    """While a study is blind, an error that names a policy goes to a file instead of the operator.

    The policy that cannot start is likely that of the last void attempt, which is about to be retried.
    """
    try:
        yield
    except PolicyError as error:
        snapshot = Study.open(root).snapshot() if Study.exists(root) else None
        if not (snapshot and snapshot.blind and snapshot.attempts):
            raise
        durable.write_text(root / _FILE, f"{error}\n")
        raise ProctorError(
            "A policy is not ready, and its name would unblind the operator. "
            f"Have someone else read {root / _FILE} and fix it, then run the same command."
        ) from None
