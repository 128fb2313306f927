"""Runs that are sent a real SIGKILL. Each is a fork of one process, which has loaded what they need."""

import os
import signal
import sys
import time
import traceback
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module

OPENED, SAVED, STAGED = b"o", b"p", b"s"
"""A run marks taking the lock, each report of progress, and each attempt that is ready to commit."""


@dataclass(frozen=True)
class Run:
    killed: bool
    marks: bytes
    times_s: list[float]

    @property
    def reported(self):
        """Attempts that it said were saved. Its first report is of none."""
        return max(0, self.marks.count(SAVED) - 1)


class _OnThisThread(Executor):
    def __init__(self, *_):
        pass

    def submit(self, work, *arguments):
        (future := Future()).set_result(work(*arguments))
        return future


def warm_up(kind, root, has_video):
    """Neither the rasteriser's threads nor an OpenGL context would survive a fork."""
    from proctor.sim.splat.rendering import cpu

    cpu.ThreadPoolExecutor = _OnThisThread
    if has_video:
        for module in ("proctor.sim.tabletop.rig", "triton", "mujoco.egl", "pyarrow.pandas_compat"):
            with suppress(ImportError):
                import_module(module)
    kind.begin(root, limit=0 if has_video else 1)


def run(kind, root, mark=None, delay_s=0):
    """Resumes, and is killed `delay_s` after the mark with that number."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            _run_and_mark(kind, root, writing)
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    os.close(writing)
    marks, times_s = b"", []
    while latest := os.read(reading, 1):
        times_s.append(time.monotonic())
        if len(marks) == mark:
            time.sleep(delay_s)
            os.kill(child, signal.SIGKILL)
        marks += latest
    os.close(reading)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return Run(code != 0, marks, times_s)


def _run_and_mark(kind, root, pipe):
    def audit(event, arguments):
        if event == "open" and str(arguments[0]).endswith(f"{root.name}/.lock"):
            os.write(pipe, OPENED)
        elif event == "os.rename" and str(arguments[1]).endswith("outcome.json"):
            os.write(pipe, STAGED)

    def report(progress):
        assert not progress.notice, progress.notice
        os.write(pipe, SAVED)

    sys.addaudithook(audit)
    kind.resume(root, on_progress=report)
