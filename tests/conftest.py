import logging
import os
import signal
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from logging.handlers import BufferingHandler
from pathlib import Path
from statistics import fmean
from unittest.mock import patch
from uuid import uuid4

import pytest

import tests.startup.sitecustomize  # noqa: F401
from proctor.cli import main

# Commands run in subprocesses, which must find the plugins too.
os.environ["PYTHONPATH"] = os.pathsep.join(str(Path(__file__).with_name(n)) for n in ("outside", "startup"))
# Torch's threads spin while they wait, which is ruinous when test processes share the cores.
os.environ["OMP_NUM_THREADS"] = "1"
# A shell's background job ignores Ctrl-C, and so would every command that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # The same goes for a hang-up under nohup.
    signal.signal(signal.SIGHUP, lambda number, frame: None)


def pytest_collection_modifyitems(items):
    """The files of slow tests go first, so that no process is left to finish one alone."""
    slow = defaultdict(list)
    for item in items:
        slow[item.path].append(item.get_closest_marker("slow") is not None)
    items.sort(key=lambda item: -fmean(slow[item.path]))


@pytest.fixture(autouse=True)
def no_remembered_rig(tmp_path_factory):
    """A test must neither drive the developer's own arm nor replace it in their settings."""
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.getbasetemp() / "config" / uuid4().hex))
        yield


@pytest.fixture(autouse=True)
def no_log_handler_from_an_earlier_test():
    """LeRobot's trainer adds one to the root logger, which would print every later test's log."""
    for handler in logging.root.handlers[:]:
        if type(handler) is logging.StreamHandler:
            logging.root.removeHandler(handler)


@pytest.fixture(autouse=True)
def no_real_time_priority_from_an_earlier_test():
    """Under root, LeRobot's AV1 encoder gives its caller the highest, which later children inherit."""
    for task in Path("/proc/self/task").glob("*"):
        with suppress(ProcessLookupError):
            os.sched_setscheduler(int(task.name), os.SCHED_OTHER, os.sched_param(0))


@pytest.fixture(autouse=True)
def no_traceback_in_a_pages_server():
    """A server in the test's own process logs an exception and goes on, so nothing else would notice."""
    logger, log = logging.getLogger("uvicorn.error"), BufferingHandler(sys.maxsize)
    logger.addHandler(log)
    yield
    logger.removeHandler(log)
    if tracebacks := [log.format(record) for record in log.buffer if record.exc_info]:
        pytest.fail(f"A traceback in the page's server:\n{tracebacks[0]}", pytrace=False)


@pytest.fixture
def study(tmp_path):
    return tmp_path / "study"


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in a scratch folder, and checks its exit code."""

    def run(*arguments, code=0, typed=""):
        command = [sys.executable, "-m", "proctor", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, input=typed, capture_output=True, text=True, timeout=600)
        output = done.stdout + done.stderr
        assert done.returncode == code, output
        assert "Traceback" not in output
        return output

    return run


@pytest.fixture
def cli_in_process(tmp_path, monkeypatch, capsys):
    """As `cli`, but without the seconds that a new process spends on imports."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        argv = ["proctor", *map(str, arguments)]
        with patch.object(sys, "argv", argv), patch("signal.signal"), pytest.raises(SystemExit) as ended:
            main()
        output = "".join(capsys.readouterr())
        assert (ended.value.code or 0) == code, output
        return output

    return run
