"""Imported by the server that forks the runs, so that each finds its modules loaded and its scene built."""

import errno
import gc
import tempfile
from concurrent.futures import Executor, Future
from contextlib import suppress
from importlib import import_module
from multiprocessing import reduction
from pathlib import Path

from proctor.sim.splat.rendering import cpu
from tests.promises.kinds import KINDS, register
from tests.promises.machine import Subject


class _OnThisThread(Executor):
    def __init__(self, *_, **__):
        pass

    def submit(self, work, *arguments):
        (future := Future()).set_result(work(*arguments))
        return future


def _receive_or_abort(connection, size, receive=reduction.recvfds):
    """A run may be killed as it asks for a worker. The server survives only this error."""
    try:
        return receive(connection, size)
    except EOFError:
        raise ConnectionAbortedError(errno.ECONNABORTED, "The run is gone.") from None


reduction.recvfds = _receive_or_abort
# Neither the rasteriser's threads nor an OpenGL context would survive a fork.
cpu.ThreadPoolExecutor = _OnThisThread
for module in ("proctor.sim.tabletop.rig", "mujoco.egl", "multiprocessing.popen_forkserver"):
    with suppress(ImportError):
        import_module(module)
register()
with tempfile.TemporaryDirectory() as scratch:
    for name, limit in {"pick_place": 0, "collecting": 0, "campus_nav": 1, "cityarena": 1}.items():
        KINDS[name].begin(Path(scratch, name), limit=limit)
    for number, subject in enumerate([Subject("operator", stops_early=True), Subject("collection")]):
        subject.begin(root := Path(scratch, str(number), "begun"))
        subject.resume(root, 1, 0, lambda progress: None, limit=2)
gc.freeze()
