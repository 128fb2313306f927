"""Faults that the kernel makes real, for root as for anyone else."""

import ctypes
import json
import os
import resource
import sqlite3
from contextlib import closing, contextmanager
from unittest.mock import patch

from proctor.core.utils import durable

_CAPABILITIES_V3 = 0x20080522


@contextmanager
def read_only(root):
    paths = [root, *root.rglob("*")]
    for path in paths:
        path.chmod(0o555 if path.is_dir() else 0o444)
    try:
        with _without_privileges():
            yield
    finally:
        for path in paths:
            path.chmod(0o755 if path.is_dir() else 0o644)


@contextmanager
def _without_privileges():
    """Root ignores permissions through its capabilities, which a thread can lay down and take up again."""
    libc, header = ctypes.CDLL(None), (ctypes.c_uint32 * 2)(_CAPABILITIES_V3, 0)
    held, fewer = (ctypes.c_uint32 * 6)(), (ctypes.c_uint32 * 6)()
    assert libc.capget(header, held) == libc.capget(header, fewer) == 0
    fewer[0] = fewer[3] = 0  # The two halves of the effective set.
    assert libc.capset(header, fewer) == 0
    try:
        yield
    finally:
        assert libc.capset(header, held) == 0


@contextmanager
def disk_full_after(syncs, room_bytes=0):
    """From then on no file can be written beyond `room_bytes`, by Python, SQLite, Arrow or FFmpeg."""
    limits, sync = resource.getrlimit(resource.RLIMIT_FSIZE), durable.sync

    def count_down():
        nonlocal syncs
        if (syncs := syncs - 1) < 0:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, limits[1]))

    try:
        with patch.object(durable, "sync", lambda path: (sync(path), count_down())):
            count_down()
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def cut_short(path):
    os.truncate(path, path.stat().st_size * 9 // 10)


def make_newer(path, version=2):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": version, "novelty": True}))


def rewrite(study, table, old, new):
    """What only another program could do to the store."""
    with closing(sqlite3.connect(study / "study.sqlite")) as store, store:
        store.execute(f"DROP TRIGGER IF EXISTS no_UPDATE_{table}")
        edit = f"UPDATE {table} SET body = replace(body, :old, :new) WHERE instr(body, :old)"
        assert store.execute(edit, {"old": old, "new": new}).rowcount


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
