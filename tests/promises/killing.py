"""Runs in real processes that are sent real signals.

Each run, and each of its workers, is forked by a server that has imported Proctor already.
"""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from multiprocessing import forkserver
from pathlib import Path
from unittest.mock import patch

import psutil

from proctor import ProctorError
from proctor.core.utils import processes
from proctor.core.utils.signals import SIGNALS, stopping_on_signals
from tests.waiting import PATIENCE_S, until

_FORKING = multiprocessing.get_context("forkserver")
_CHANGES = {"os.rename", "os.link", "os.mkdir", "os.remove", "os.rmdir"}


@dataclass
class Run:
    """What was seen of a run."""

    code: int = 0
    output: str = ""
    error: str = ""
    """The words of the `ProctorError` that ended it."""
    reported: int = 0
    """The attempts that it said were saved."""
    steps: int = 0
    """The changes that it made to files, if it was not killed."""
    workers: list[int] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


@cache
def _server():
    _FORKING.set_forkserver_preload(["pytest", "tests.promises.warming"])
    tests = Path(__file__).parents[1]
    paths = [str(tests.parent), str(tests / "outside"), os.environ.get("PYTHONPATH", "")]
    with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(paths), OMP_NUM_THREADS="1"):
        forkserver.ensure_running()
    return forkserver._forkserver._forkserver_address


def run(work, step=0, meddle=lambda pid: None):
    """Call `work(on_progress)` as a command would. Once it has made `step` changes to files, call `meddle`.

    Returns when the run and all its workers have ended.
    """
    seen, (ours, theirs) = Run(), _FORKING.Pipe()
    with tempfile.NamedTemporaryFile("r") as log, ours:
        with theirs:
            process = _FORKING.Process(target=_command, args=(work, step, theirs, log.name, _server()))
            process.start()
        try:
            with suppress(EOFError):
                while ours.poll(PATIENCE_S):
                    _note(seen, *ours.recv(), lambda: meddle(process.pid))
                raise TimeoutError(f"The run is stuck. {log.read()}")
            process.join(PATIENCE_S)
            seen.code = process.exitcode
        finally:
            process.kill()
        until(lambda: all(map(has_ended, seen.workers)))
        seen.output = log.read()
    assert "Traceback" not in seen.output, seen.output
    return seen


def send(pid, *numbers, gap_s=0):
    for number in numbers:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
        time.sleep(gap_s)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _note(seen, name, value, meddle):
    if name == "now":
        meddle()
    elif name in ("workers", "notices"):
        getattr(seen, name).append(value)
    else:
        setattr(seen, name, value)


def _command(work, step, connection, log, server):
    for descriptor in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), descriptor)
    for number in SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    steps, one_at_a_time = 0, threading.RLock()

    def tell(name, value=None):
        with one_at_a_time:
            connection.send((name, value))

    def audit(event, arguments):
        nonlocal steps
        is_a_change = event in _CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
        if is_a_change and (steps := steps + 1) == step:
            tell("now")

    def show(progress):
        tell("notices", progress.notice) if progress.notice else tell("reported", progress.done)

    forkserver._forkserver._forkserver_address = server
    forkserver._forkserver.ensure_running = lambda: None
    processes.SPAWN.Process = lambda **arguments: _Reported(_FORKING.Process(**arguments), tell)
    with stopping_on_signals():
        sys.addaudithook(audit)
        try:
            work(show)
        except ProctorError as error:
            tell("error", str(error))
        tell("steps", steps)


@dataclass
class _Reported:
    """A worker's process, whose id is passed on as it starts."""

    process: multiprocessing.Process
    tell: object

    def start(self):
        self.process.start()
        self.tell("workers", self.process.pid)

    def __getattr__(self, name):
        return getattr(self.process, name)
