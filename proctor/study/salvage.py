"""Recovering a store that was copied while it was written, so that its pages are from different moments."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

_THE_PLAN = ("manifests", "trials", "policies")
"""The tables without which there is no study."""
_PAGE_COUNT = slice(28, 32)
"""In SQLite's header. If it is zero, the size of the file is used."""
_POINTERS = {"undos": "undone", "decisions": "decided"}
"""These name a row of the table in their column `judgement`, which no foreign key can express."""


def is_sound(store: sqlite3.Connection) -> bool:
    """Whether SQLite finds the file intact, and every row that refers to another finds it."""
    return store.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",) and not any(_dangling(store))


def salvage(damaged: Path, new: Path) -> None:
    """Write a sound store with every row that can still be read. Raises if the plan is not among them."""
    new.unlink(missing_ok=True)
    with closing(_loaded(damaged)) as source, closing(sqlite3.connect(new.absolute())) as store, store:
        schema = source.execute("SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL").fetchall()
        store.execute("BEGIN")
        for table, statement in ((name, sql) for kind, name, sql in schema if kind == "table"):
            store.execute(statement)
            for row in _readable_rows(source, table):
                store.execute(
                    f"INSERT OR IGNORE INTO {_quoted(table)} VALUES ({','.join('?' * len(row))})", row
                )
        while dangling := list(_dangling(store)):
            for table, row_id in dangling:
                store.execute(f"DELETE FROM {_quoted(table)} WHERE id = ?", (row_id,))
        for statement in (sql for kind, _, sql in schema if kind != "table"):
            store.execute(statement)


def _loaded(path: Path) -> sqlite3.Connection:
    """The file in memory, with as many pages as it holds, however many its header counts."""
    content = bytearray(path.read_bytes().ljust(_PAGE_COUNT.stop, b"\0"))
    content[_PAGE_COUNT] = bytes(4)
    (source := sqlite3.connect(":memory:")).deserialize(content)
    return source


def _readable_rows(source: sqlite3.Connection, table: str) -> Iterator[tuple[object, ...]]:
    """One at a time, since Python's cursor reads ahead and would lose the last row before the damage."""
    query, last = f"SELECT * FROM {_quoted(table)} WHERE id > ? ORDER BY id LIMIT 1", 0
    try:
        while row := source.execute(query, (last,)).fetchone():
            if row[0] <= last:
                raise sqlite3.DatabaseError(f"the rows of {table} are out of order")
            yield row
            last = row[0]
    except sqlite3.DatabaseError:
        if table in _THE_PLAN:
            raise


def _dangling(store: sqlite3.Connection) -> Iterator[tuple[str, int]]:
    """The table and id of each row that refers to a missing one."""
    for table, row_id, *_ in store.execute("PRAGMA foreign_key_check").fetchall():
        yield table, row_id
    tables = {name for (name,) in store.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    for table in tables & _POINTERS.keys():
        for (target,) in store.execute(f"SELECT DISTINCT judgement FROM {table}").fetchall():
            present = f"SELECT id FROM {_quoted(target)}" if target in tables else ""
            query = f"SELECT id FROM {table} WHERE judgement = ? AND {_POINTERS[table]} NOT IN ({present})"
            yield from ((table, row_id) for (row_id,) in store.execute(query, (target,)).fetchall())


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))
