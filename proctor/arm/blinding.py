"""Keeps a blind operator from telling the policies apart by anything but how they move."""

import io
import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout
from pathlib import Path

from proctor.core.arm import Chunk, EpisodeContext, Observation
from proctor.core.clock import Clock
from proctor.core.errors import AttemptError, PolicyError, PolicyFaultError, ProctorError, as_unfit
from proctor.core.utils import durable
from proctor.policies.handles import LocalPolicy, PolicyHandle
from proctor.study.folder import Study

_FILE = "policy-fault.txt"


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


@contextmanager
def _anonymous() -> Iterator[None]:
    try:
        with as_unfit("A policy could not go on."):
            yield
    except (ProctorError, AttemptError):
        raise
    except Exception as error:  # A traceback would show the operator whose code it is.
        raise PolicyFaultError(f"The policy raised {error!r}.") from None


@contextmanager
def _silence() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable()
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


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
