"""The real command, serving its page from a process of its own."""

import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from tests.waiting import until

_URL = re.compile(r"http://127\.0\.0\.1:(\d+)/")
_LONGEST_OUTPUT_SHOWN = 20_000


@dataclass
class Program:
    process: subprocess.Popen
    log: Path

    @property
    def output(self):
        return self.log.read_text()

    @property
    def url(self):
        return _URL.search(self.output)[0]

    @property
    def port(self):
        return int(_URL.search(self.output)[1])


@contextmanager
def serving(folder, *arguments, port=0):
    """Runs a command that serves a page, and fails if it prints a traceback.

    Leaving the block is a `kill -9`. Pass the last program's port to restart under an open page.
    """
    with NamedTemporaryFile(dir=folder, suffix=".log", delete=False) as log:
        command = [sys.executable, "-m", "proctor", *map(str, arguments), "--port", str(port)]
        process = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    program = Program(process, Path(log.name))
    try:
        until(lambda: _URL.search(program.output) or process.poll() is not None)
        assert _URL.search(program.output), program.output
        yield program
    finally:
        process.kill()
        process.wait()
        # Also when the block has failed, since the traceback is the likely cause.
        assert "Traceback" not in program.output, program.output[:_LONGEST_OUTPUT_SHOWN]
