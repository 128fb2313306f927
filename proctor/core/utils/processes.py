"""Child processes that never outlive their parent, and pausing Python's garbage collector."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker
from multiprocessing.context import SpawnContext, SpawnProcess

from proctor.core.utils.signals import uninterrupted


class _ShieldedProcess(SpawnProcess):
    """A child that a terminal's Ctrl-C and hang-up never reach. Its parent gets them too, and ends it."""

    def start(self) -> None:
        with uninterrupted():
            # The tracker is a child too, and starting it unblocks SIGINT.
            with _terminal_signals_blocked():
                resource_tracker.ensure_running()
            with _terminal_signals_blocked():
                super().start()


@contextmanager
def _terminal_signals_blocked() -> Iterator[None]:
    """A child inherits this thread's mask, so it is covered even while it imports."""
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGHUP))
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


class _ShieldingContext(SpawnContext):
    Process = _ShieldedProcess


# Neither an OpenGL context nor CUDA survives a fork.
SPAWN = _ShieldingContext()


@contextmanager
def collector_paused() -> Iterator[None]:
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def exit_with_parent() -> None:
    """Make this child process exit when its parent does, even if the parent is killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def keep_to_one_core() -> None:
    """Limit torch and numba to one thread, so that workers do not compete. Call it before loading them."""
    for variable in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
