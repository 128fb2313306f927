"""The append-only SQLite store. Triggers refuse every update and delete."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from proctor.core.errors import ProctorError
from proctor.core.values import Frozen
from proctor.study import salvage
from proctor.study.labels import Label, LogEntry, effective_labels
from proctor.study.manifest import Manifest
from proctor.study.records import (
    Amendment,
    Attempt,
    Home,
    OperatorDecision,
    PolicyEntry,
    Recording,
    Skip,
    Trial,
    Verdict,
    Void,
)
from proctor.study.snapshot import Moment, Snapshot
from proctor.study.stopping import Cutoff

Judgement = Literal["verdicts", "labels"]

_ABOUT_AN_ATTEMPT = "attempt INTEGER NOT NULL {} REFERENCES attempts(id), body TEXT NOT NULL"
_TABLES = {
    "manifests": "body TEXT NOT NULL",
    "trials": "name TEXT NOT NULL UNIQUE, body TEXT NOT NULL",
    "policies": "name TEXT NOT NULL UNIQUE, body TEXT NOT NULL",
    "amendments": "body TEXT NOT NULL",
    "attempts": "policy TEXT NOT NULL REFERENCES policies(name), trial TEXT NOT NULL REFERENCES trials(name)",
    "recordings": _ABOUT_AN_ATTEMPT.format("UNIQUE"),
    "voids": _ABOUT_AN_ATTEMPT.format("UNIQUE"),
    "verdicts": _ABOUT_AN_ATTEMPT.format(""),
    "labels": _ABOUT_AN_ATTEMPT.format(""),
    "undos": "judgement TEXT NOT NULL, undone INTEGER NOT NULL, author TEXT NOT NULL",
}
# These are created at an operator's first decision, so a reader must allow for their absence.
_OPERATORS_TABLES = {
    # Unlike the rig's, an operator's void can be undone and given again.
    "operator_voids": _ABOUT_AN_ATTEMPT.format(""),
    "skips": "attempt INTEGER, body TEXT NOT NULL",
    "decisions": "judgement TEXT NOT NULL, decided INTEGER NOT NULL",
    "finishes": "last_decision INTEGER NOT NULL, author TEXT NOT NULL",
}
_HOMES = {"homes": "body TEXT NOT NULL"}
"""This table is created when a real arm's home is first chosen."""
_CUTOFFS = {"cutoffs": "attempt INTEGER NOT NULL, body TEXT NOT NULL"}
"""This one when the stop rule first cancels something. `attempt` is the latest that there was."""
_MOMENTS = {
    "moments": "amendment INTEGER NOT NULL, last_attempt INTEGER NOT NULL, last_skip INTEGER NOT NULL"
}
"""And this one with an amendment, to say what came before it more exactly than its time does."""
_ALL_TABLES = _TABLES | _OPERATORS_TABLES | _HOMES | _CUTOFFS | _MOMENTS
_DECISIONS: dict[str, type[Verdict | Void | Skip]] = {
    "verdicts": Verdict,
    "operator_voids": Void,
    "skips": Skip,
}
_PROGRESS = {"attempts", "recordings", "verdicts", "decisions"}
"""The tables to which an ordinary attempt and its verdict add."""
_SINCE_THE_FINISH = "id > (SELECT COALESCE(MAX(last_decision), 0) FROM finishes)"
_UNDONE_IN = "SELECT undone FROM undos WHERE judgement = ?"
_UNDONE = "(judgement, decided) IN (SELECT judgement, undone FROM undos)"


class Store:
    """A connection to a study's append-only SQLite database."""

    def __init__(self, path: Path, mode: Literal["rw", "rwc"]) -> None:
        # A rollback journal, not WAL, so that a copied or read-only study is one whole file.
        uri = f"{path.resolve().as_uri()}?mode={mode}"
        self._path = path
        self._connection = sqlite3.connect(uri, uri=True, isolation_level=None, timeout=60)
        self._connection.execute("PRAGMA foreign_keys = ON")
        # Cached, because a session reads every record again after a void or an undo.
        self._parsed = cache(lambda model, body: self._parse(model, body))

    def create_tables(self) -> None:
        self._create(_TABLES)

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Save all of the block's writes or none. Another process that writes meanwhile waits its turn."""
        with self._begun("BEGIN IMMEDIATE"):
            yield

    @contextmanager
    def reading(self) -> Iterator[None]:
        """The block's reads see one consistent state."""
        with self._begun("BEGIN"):
            yield

    def is_sound(self) -> bool:
        with self.reading():
            return salvage.is_sound(self._connection)

    def version(self) -> int:
        """A number that changes whenever another connection has written."""
        return int(self._connection.execute("PRAGMA data_version").fetchone()[0])

    def add_manifest(self, manifest: Manifest) -> None:
        self._append("manifests", body=manifest.model_dump_json())

    def add_trials(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            self._append("trials", name=trial.id, body=trial.model_dump_json(exclude_defaults=True))

    def add_policy(self, policy: PolicyEntry) -> None:
        self._append("policies", name=policy.name, body=policy.model_dump_json())

    def add_amendment(self, amendment: Amendment) -> None:
        """Raises if it would add to a study that stops early and has begun."""
        if amendment.kind in ("add_policy", "add_trials") and self.has_attempts():
            manifest = self.manifest()
            if manifest and manifest.stopping:
                what = f"the policy {amendment.subject}" if amendment.kind == "add_policy" else "more trials"
                raise ProctorError(
                    f"This study stops early and has begun, so it cannot take {what}: that would raise its "
                    "error rate. Start a new study in another folder."
                )
        row = self._append("amendments", body=amendment.model_dump_json(exclude={"at"}))
        if not self._has_table("moments"):
            self._create(_MOMENTS)
        self._append(
            "moments", amendment=row, last_attempt=self._last("attempts"), last_skip=self._last("skips")
        )

    def set_cutoffs(self, cutoffs: Sequence[Cutoff]) -> bool:
        """Make these the cutoffs that count, undoing any others. Returns whether that changed anything."""
        stored = self._log("cutoffs", Cutoff)
        stale = [entry.id for entry in stored if entry.judgement not in cutoffs]
        new = [cutoff for cutoff in cutoffs if cutoff not in (entry.judgement for entry in stored)]
        if not (stale or new):
            return False
        with self.transaction():
            if not self._has_table("cutoffs"):
                self._create(_CUTOFFS)
            for row in stale:
                self._append("undos", judgement="cutoffs", undone=row, author="")
            for cutoff in new:
                self._append("cutoffs", attempt=self._last("attempts"), body=cutoff.model_dump_json())
        return True

    def add_home(self, pose: dict[str, float]) -> None:
        with self.transaction():
            if not self._has_table("homes"):
                self._create(_HOMES)
            self._append("homes", body=Home(pose=pose).model_dump_json())

    def start_attempt(self, policy: str, trial: str) -> int:
        return self._append("attempts", policy=policy, trial=trial)

    def add(self, attempt: int, fact: Recording | Void | Verdict | Label) -> int:
        """Append a fact about an attempt. The id returned is what `undo` takes."""
        table = {Recording: "recordings", Void: "voids", Verdict: "verdicts", Label: "labels"}[type(fact)]
        return self._append(table, attempt=attempt, body=fact.model_dump_json(exclude_defaults=True))

    def undo(self, judgement: Judgement, judgement_id: int, author: str) -> None:
        self._append("undos", judgement=judgement, undone=judgement_id, author=author)

    def give_up(self, attempt: int, reason: str) -> None:
        """Void an attempt whose recording is lost, at no retry, and undo all that rests on the recording."""
        with self.transaction():
            for table in ("recordings", "verdicts", "labels"):
                query = f"SELECT id FROM {table} WHERE attempt = ? AND id NOT IN ({_UNDONE_IN})"
                for (row,) in self._connection.execute(query, (attempt, table)).fetchall():
                    self._append("undos", judgement=table, undone=row, author="")
            if not self._connection.execute("SELECT 1 FROM voids WHERE attempt = ?", (attempt,)).fetchone():
                self.add(attempt, Void(cause="interrupted", reason=reason))

    def decide(self, attempt: int | None, fact: Verdict | Void | Skip) -> None:
        """Append an operator's decision, which they can undo until `finish`. A skip has no attempt."""
        table = next(name for name, kind in _DECISIONS.items() if isinstance(fact, kind))
        with self.transaction():
            if not self._has_table("decisions"):
                self._create(_OPERATORS_TABLES)
            row = self._append(table, attempt=attempt, body=fact.model_dump_json(exclude_defaults=True))
            self._append("decisions", judgement=table, decided=row)

    def last_decision(self) -> OperatorDecision | None:
        """The operator's latest decision that is neither undone nor final."""
        for table, row in self._decisions(f"{_SINCE_THE_FINISH} AND NOT {_UNDONE}", most=1):
            query = f"SELECT attempt, body FROM {table} WHERE id = ?"
            attempt, body = self._connection.execute(query, (row,)).fetchone()
            return OperatorDecision(self._parsed(_DECISIONS[table], body), attempt, table, row)
        return None

    def undo_decision(self, decision: OperatorDecision, author: str) -> None:
        self._append("undos", judgement=decision.table, undone=decision.row, author=author)

    def finish(self, author: str) -> None:
        """Make every decision so far final."""
        if self._decisions(_SINCE_THE_FINISH):
            [(last,)] = self._connection.execute("SELECT MAX(id) FROM decisions").fetchall()
            self._append("finishes", last_decision=last, author=author)

    def snapshot(self, manifest: Manifest, trials: list[Trial]) -> Snapshot:
        """Read the study's records.

        The trials are passed in, since they are slow to read and a plan's trials never change.
        """
        return Snapshot(
            manifest,
            trials,
            self.policies(),
            self.attempts(),
            self.amendments(),
            self.overturned(),
            skips=tuple(skip for _, skip in self._facts("skips", Skip)),
            provisional=bool(self._decisions(_SINCE_THE_FINISH)),
            decisions_undone=len(self._decisions(_UNDONE)),
            verdict_log=self.verdict_log(),
            label_log=self.label_log(),
            home=self._all("homes", Home)[-1].pose if self._has_table("homes") else None,
            cutoffs=self._log("cutoffs", Cutoff),
            moments=self._moments(),
            last_rows=self._last_rows(),
        )

    def updated(self, snapshot: Snapshot) -> Snapshot:
        """An earlier snapshot of this store, brought up to date.

        After ordinary attempts and verdicts only the new rows are read, so a long study does not slow down.
        """
        with self.reading():
            before, last_rows = snapshot.last_rows, self._last_rows()
            if {table for table, row in last_rows.items() if row != before.get(table, 0)} <= _PROGRESS:
                query = "SELECT id, policy, trial, at FROM attempts WHERE id > ? ORDER BY id"
                started = [Attempt(*row) for row in self._connection.execute(query, (before["attempts"],))]
                recordings = self._log("recordings", Recording, after=before["recordings"])
                verdicts = self._log("verdicts", Verdict, after=before["verdicts"])
                by_attempt = {attempt: recording for _, attempt, recording in recordings}
                if later := snapshot.continued(started, by_attempt, verdicts, last_rows):
                    return later
            return self.snapshot(snapshot.manifest, snapshot.trials)

    def manifest(self) -> Manifest | None:
        """The manifest as it was frozen. None for the earliest stores, which kept no copy."""
        return self._all("manifests", Manifest)[0] if self._has_table("manifests") else None

    def trials(self) -> list[Trial]:
        return self._all("trials", Trial)

    def policies(self) -> list[PolicyEntry]:
        return self._all("policies", PolicyEntry)

    def amendments(self) -> list[Amendment]:
        rows = self._connection.execute("SELECT at, body FROM amendments ORDER BY id")
        return [self._parse(Amendment, body).model_copy(update={"at": at}) for at, body in rows]

    def attempts(self) -> list[Attempt]:
        recordings = dict(self._facts("recordings", Recording))
        voids = dict(self._facts("voids", Void) + self._facts("operator_voids", Void))
        verdicts = effective_verdicts(self.verdict_history())
        labels = effective_labels(self.label_history())
        rows = self._connection.execute("SELECT id, policy, trial, at FROM attempts ORDER BY id")
        return [
            Attempt(
                id_,
                policy,
                trial,
                at,
                recordings.get(id_),
                voids.get(id_),
                verdicts.get(id_),
                labels.get(id_),
            )
            for id_, policy, trial, at in rows
        ]

    def overturned(self) -> frozenset[int]:
        rulings = {(attempt, verdict.success) for attempt, verdict in self.verdict_history()}
        return frozenset(attempt for attempt, success in rulings if (attempt, not success) in rulings)

    def has_attempts(self) -> bool:
        return bool(
            self._has_table("attempts") and self._connection.execute("SELECT 1 FROM attempts").fetchone()
        )

    def verdict_history(self) -> list[tuple[int, Verdict]]:
        """Every verdict not undone, oldest first, with its attempt's id."""
        return self._facts("verdicts", Verdict)

    def label_history(self) -> list[tuple[int, Label]]:
        """Every label not undone, oldest first, with its attempt's id."""
        return self._facts("labels", Label)

    def verdict_log(self) -> list[LogEntry[Verdict]]:
        """The same as `verdict_history`, with the ids that `undo` takes."""
        return self._log("verdicts", Verdict)

    def label_log(self) -> list[LogEntry[Label]]:
        return self._log("labels", Label)

    @contextmanager
    def _begun(self, statement: str) -> Iterator[None]:
        with self._connection:  # First, so that Ctrl-C at any point leaves no transaction open.
            self._connection.execute(statement)
            yield

    def _create(self, tables: dict[str, str]) -> None:
        for table, columns in tables.items():
            self._connection.execute(
                f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, at TEXT NOT NULL, {columns})"
            )
            for verb in ("UPDATE", "DELETE"):
                self._connection.execute(
                    f"CREATE TRIGGER no_{verb}_{table} BEFORE {verb} ON {table} "
                    "BEGIN SELECT RAISE(ABORT, 'a study is append-only'); END"
                )

    def _decisions(self, condition: str, most: int = -1) -> list[tuple[str, int]]:
        """The latest first."""
        query = f"SELECT judgement, decided FROM decisions WHERE {condition} ORDER BY id DESC LIMIT {most}"
        return self._connection.execute(query).fetchall() if self._has_table("decisions") else []

    def _last_rows(self) -> dict[str, int]:
        tables = self._connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {table: self._last(table) for (table,) in tables if table in _ALL_TABLES}

    def _last(self, table: str, *, until: str = "9999") -> int:
        """The id of a table's last row up to a time, or 0."""
        query = f"SELECT COALESCE(MAX(id), 0) FROM {table} WHERE at <= ?"
        return int(self._connection.execute(query, (until,)).fetchone()[0]) if self._has_table(table) else 0

    def _moments(self) -> list[Moment]:
        """Earlier releases stored none, so theirs are taken from the time, which is to the second."""
        query = "SELECT amendment, last_attempt, last_skip FROM moments"
        rows = self._connection.execute(query).fetchall() if self._has_table("moments") else []
        stored, skips, moments = {row[0]: row[1:] for row in rows}, self._log("skips", Skip), []
        for row, at in self._connection.execute("SELECT id, at FROM amendments ORDER BY id").fetchall():
            attempt, skip = stored.get(row) or (
                self._last("attempts", until=at),
                self._last("skips", until=at),
            )
            moments.append(Moment(attempt, sum(entry.id <= skip for entry in skips)))
        return moments

    def _has_table(self, name: str) -> bool:
        return bool(
            self._connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchone()
        )

    def _append(self, table: str, **columns: str | int | None) -> int:
        row = {"at": datetime.now(UTC).isoformat(timespec="seconds"), **columns}
        insert = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))}) RETURNING id"
        [(row_id,)] = self._connection.execute(insert, tuple(row.values())).fetchall()
        return int(row_id)

    def _all[Record: Frozen](self, table: str, model: type[Record]) -> list[Record]:
        rows = self._connection.execute(f"SELECT body FROM {table} ORDER BY id")
        return [self._parse(model, body) for (body,) in rows]

    def _parse[Record: Frozen](self, model: type[Record], body: str) -> Record:
        try:
            return model.model_validate_json(body)
        except ValidationError as error:
            place = ".".join(map(str, (model.__name__, *error.errors()[0]["loc"])))
            raise ProctorError(
                f"{self._path} holds a record that this Proctor cannot read ({place}). "
                "Upgrade Proctor if a later one wrote it, or else restore the file from a copy."
            ) from None

    def _facts[Fact: Frozen](self, table: str, model: type[Fact]) -> list[tuple[int, Fact]]:
        return [(attempt, fact) for _, attempt, fact in self._log(table, model)]

    def _log[Fact: Frozen](self, table: str, model: type[Fact], after: int = 0) -> list[LogEntry[Fact]]:
        if not self._has_table(table):
            return []
        rows = self._connection.execute(
            f"SELECT id, attempt, body FROM {table} "
            "WHERE id > ? AND id NOT IN (SELECT undone FROM undos WHERE judgement = ?) ORDER BY id",
            (after, table),
        )
        return [LogEntry(row, attempt, self._parsed(model, body)) for row, attempt, body in rows]


def effective_verdicts(history: list[tuple[int, Verdict]]) -> dict[int, Verdict]:
    """The verdict that counts for each attempt: the latest, but a person's overrides any machine's."""
    return dict(sorted(history, key=lambda entry: entry[1].author_kind == "person"))
