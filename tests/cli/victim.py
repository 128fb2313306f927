"""Runs one attempt of a study, and keeps what a kill at each step would leave: `victim.py STUDY FOLDER`.

A kill leaves what the kernel has been given, and so does a copy. One is made just before each change to a
file or the store. This is a process of its own because an audit hook cannot be removed.
"""

import os
import shutil
import sqlite3
import sys
import threading
from functools import partial
from itertools import count
from pathlib import Path

import proctor

CHANGES = {"os.rename", "os.link", "os.mkdir", "os.remove", "os.rmdir"}


def copy_at_each_step(study, folder):
    steps, one_at_a_time = count(), threading.Lock()

    def take_step():
        with one_at_a_time:
            shutil.copytree(study, Path(folder, str(next(steps))))

    def audit(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in CHANGES) and study in str(arguments[0]):
            take_step()

    class Traced(sqlite3.Connection):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.set_trace_callback(lambda sql: sql.startswith(("INSERT", "COMMIT")) and take_step())

    sqlite3.connect = partial(sqlite3.connect, factory=Traced)
    sys.addaudithook(audit)
    proctor.run(study, limit=1)
    take_step()


if __name__ == "__main__":
    copy_at_each_step(*sys.argv[1:])
