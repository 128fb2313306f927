"""Runs copies of a study, killing each at a later step: `victim.py STUDY FOLDER [DELAY_S]...`.

Without delays, copy n dies just before its nth change to a file or the store. Each run is a fork, which
saves importing everything again.
"""

import os
import shutil
import signal
import sqlite3
import sys
import threading
from functools import partial
from itertools import count
from pathlib import Path

import proctor
import proctor.api.running
import proctor.eval_protocols.spa_bench.protocol

CHANGES = {"os.rename", "os.link", "os.mkdir", "os.remove", "os.rmdir"}


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def die_at_step(study, step):
    steps = count()

    def take_step():
        if next(steps) == step:
            die()

    def audit(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in CHANGES) and str(study) in str(arguments[0]):
            take_step()

    class Traced(sqlite3.Connection):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.set_trace_callback(lambda sql: sql.startswith(("INSERT", "COMMIT")) and take_step())

    sqlite3.connect = partial(sqlite3.connect, factory=Traced)
    sys.addaudithook(audit)
    proctor.run(study, limit=1)


def die_after(study, delay_s):
    def start_the_clock(progress):
        if progress.done == 0:
            threading.Timer(delay_s, die).start()

    proctor.run(study, on_progress=start_the_clock)


def was_killed(run):
    if not (child := os.fork()):
        run()
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


if __name__ == "__main__":
    base, folder, *delays_s = sys.argv[1:]
    for n, delay_s in enumerate(delays_s):
        copy = shutil.copytree(base, Path(folder, str(n)))
        was_killed(partial(die_after, copy, float(delay_s)))
    for n in range(0 if delays_s else 500):
        copy = shutil.copytree(base, Path(folder, str(n)))
        if not was_killed(partial(die_at_step, copy, n)):
            break
