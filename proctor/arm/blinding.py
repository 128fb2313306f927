"""Keeps a blind operator from telling the policies apart by anything but how they move."""

import io
import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout
from pathlib import Path

from proctor.core.arm import Chunk, EpisodeContext, Observation
from proctor.core.clock import Clock
from proctor.core.errors import ProctorError
from proctor.core.utils import durable
from proctor.policies.handles import LocalPolicy, PolicyHandle
from proctor.policies.unfit import UnfitPolicyError
from proctor.study.folder import Study

_FILE = "policy-fault.txt"


def blinded_handles(players: Sequence[PolicyHandle], clock: Clock) -> list[PolicyHandle]:
    resets_ns: dict[str, int] = {}
    return [_BlindedHandle(player, clock, resets_ns) for player in players]


class _BlindedHandle:
    """Prints nothing, fails in the same words as any other, and takes as long to reset as the slowest."""

    def __init__(self, player: PolicyHandle, clock: Clock, resets_ns: dict[str, int]) -> None:
        self.name, self.config = player.name, player.config
        self._player, self._clock, self._resets_ns = player, clock, resets_ns
        # One in a process of its own is silenced there.
        self._silence = _silence if isinstance(player, LocalPolicy) else nullcontext
        self._has_loaded = False

    def load(self) -> None:
        """The first load's error may name the policy, and the caller decides who is to read it."""
        with self._silence(), _anonymous() if self._has_loaded else nullcontext():
            self._player.load()
        self._has_loaded = True

    def unload(self) -> None:
        with self._silence():
            self._player.unload()

    def reset(self, briefing: EpisodeContext) -> None:
        started_ns = self._clock.now_ns()
        with self._silence(), _anonymous():
            self._player.reset(briefing)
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
            self._player.ask(observation).add_done_callback(pass_on)
        return reply


@contextmanager
def _anonymous() -> Iterator[None]:
    try:
        yield
    except UnfitPolicyError:
        raise
    except ProctorError as error:
        raise UnfitPolicyError("A policy could not go on.", str(error)) from None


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
    """The one that cannot start is likely that of the last void attempt, which is about to be retried."""
    try:
        yield
    except ProctorError as error:
        snapshot = (
            Study.open(root).snapshot() if str(error).startswith("Policy ") and Study.exists(root) else None
        )
        if not (snapshot and snapshot.blind and snapshot.attempts):
            raise
        durable.write_text(root / _FILE, f"{error}\n")
        raise ProctorError(
            "A policy is not ready, and its name would unblind the operator. "
            f"Have someone else read {root / _FILE} and mend it, then run the same command."
        ) from None
