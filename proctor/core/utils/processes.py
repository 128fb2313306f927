"""Child processes that never outlive their parent, and pausing Python's garbage collector."""

import gc
import multiprocessing
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Neither an OpenGL context nor CUDA survives a fork.
SPAWN = multiprocessing.get_context("spawn")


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
