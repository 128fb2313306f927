"""A copy of a study's records that can be published: it has no person's name, free text, path or key."""

import json
import re
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import yaml

from proctor.study.folder import Study
from proctor.study.labels import IMPORT_RATER
from proctor.study.manifest import FORMAT_VERSION, Manifest
from proctor.study.origins import GUARD
from proctor.study.policy_setup import FILE as SETUP_FILE
from proctor.study.policy_setup import PolicySetup, read_setup, write_setup
from proctor.study.records import PolicyEntry, Recording, Trial
from proctor.study.snapshot import Snapshot

MANIFEST, STORE = "study.yaml", "study.sqlite"
FILES = (STORE, SETUP_FILE, MANIFEST)
"""The files of a copy, in the order in which to write them. A study need not have the second."""
INSTRUCTION = "instruction"
"""The key under which an imported rollout's `Recording.details` keeps its dataset's instruction."""

_NOTE = "This is a released copy. People's names are replaced, and notes and reasons are left out."
_SECRET = re.compile(r"api_?key|token$|secret|password|credential|headers|url$|host$|address$", re.IGNORECASE)
_PERSON_TAG = re.compile(
    r"operator|rater|tester|evaluator|annotator|experimenter|person|^user|^who$|(^|_)by$"
)
_URL = re.compile(r"\b[a-z][a-z0-9+]*://\S+", re.IGNORECASE)
_ROOT = r"(?:~?/|\.\.?/|[A-Za-z]:\\|\\\\)"
_PATH = re.compile(rf"(?<![\w/.~\\])(?:{_ROOT}[\w.]|[\w.-]+/[\w.-]+/)[^\s,;'\")]*")
_PATH_IN_A_NAME = re.compile(rf"(?:^{_ROOT}|(?<=[/:]){_ROOT}(?<!://)[\w.]).*")
"""A whole name, or its end, as in `act//home/runs/sock` from a sheet's policy and checkpoint."""
_SHEET = re.compile(r".*\.(csv|tsv|txt|xlsx|xlsm|json)", re.IGNORECASE)
_NOT_NAMES = ("", "operator", IMPORT_RATER)
_SHORTEST_NAME = 3


class Anonymiser:
    """Rewrites a study's records for publication. No outcome, label or time changes."""

    def __init__(self, study: Study, snapshot: Snapshot) -> None:
        self._study, self._people = study, dict[str, str]()
        with closing(self._open_original()) as store:
            self._schema = store.execute(
                "SELECT type, name, sql FROM sqlite_master ORDER BY rowid"
            ).fetchall()
            store.row_factory = sqlite3.Row
            self._tables = {
                name: [dict(row) for row in store.execute(f'SELECT * FROM "{name}" ORDER BY id')]
                for kind, name, _ in self._schema
                if kind == "table"
            }
        self.policies = _public_names(snapshot.policies)
        """Each policy's name in the copy. It differs only if it holds a path or a server's address."""
        # People are found first, so that their names are known when the settings are rewritten.
        for table in sorted(self._tables, key=lambda table: table in ("manifests", "policies")):
            self._tables[table] = [self._row(table, row) for row in self._tables[table]]
        self.manifest = self._manifest(study.manifest)

    def write(self, folder: Path, recording_of: Callable[[int, Recording], Recording]) -> None:
        """Write the copy. `recording_of` gives each attempt's recording, with its files' new places."""
        folder.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(folder / STORE)) as store, store:
            store.execute("BEGIN")
            for _, _, statement in self._schema:
                store.execute(statement or "")
            for table, rows in self._tables.items():
                for row in rows:
                    if table == "manifests":
                        row = row | {"body": self.manifest.model_dump_json()}
                    elif table == "recordings":
                        moved = recording_of(row["attempt"], Recording.model_validate_json(row["body"]))
                        row = row | {"body": moved.model_dump_json(exclude_defaults=True)}
                    store.execute(
                        f'INSERT INTO "{table}" VALUES ({", ".join("?" * len(row))})', [*row.values()]
                    )
        if setups := read_setup(self._study.root):
            public = {
                self.policies[name]: setups[name].model_dump() for name in self.policies if name in setups
            }
            write_setup(folder, {name: PolicySetup(**self._settings(each)) for name, each in public.items()})
        text = yaml.safe_dump(self.manifest.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
        (folder / MANIFEST).write_text(text, encoding="utf-8")

    def still_naming(self) -> list[str]:
        """The policies' names and the trials' words that hold a person's name. They are not changed."""
        trials = [Trial.model_validate_json(row["body"]) for row in self._tables["trials"]]
        words = (text for t in trials for text in (t.id, t.instruction, t.condition, *t.tags.values()))
        texts = dict.fromkeys((*self.policies.values(), *words))
        return [text for text in texts if self._without_people(text) != text]

    def _open_original(self) -> sqlite3.Connection:
        store = sqlite3.connect(
            f"{(self._study.root / STORE).resolve().as_uri()}?mode=ro", uri=True, timeout=60
        )
        store.execute("BEGIN")
        return store

    def _row(self, table: str, row: dict[str, Any]) -> dict[str, Any]:
        if table == "manifests":
            return row
        if "body" in row:
            row["body"] = json.dumps(self._body(table, json.loads(row["body"])), ensure_ascii=False)
        if "author" in row:
            row["author"] = self._person(row["author"])
        if column := {"policies": "name", "attempts": "policy"}.get(table):
            row[column] = self.policies[row[column]]
        return row

    def _body(self, table: str, body: dict[str, Any]) -> dict[str, Any]:
        if table == "trials":
            if self._study.manifest.origin == "imported":  # A plan's tags come from its protocol.
                for name, value in body.get("tags", {}).items():
                    is_a_person = _PERSON_TAG.search(name)
                    body["tags"][name] = self._person(value) if is_a_person else _without_a_path(value)
            return body
        if table == "policies":
            path = body["config"].get("path")  # The report plots a run's checkpoints by their paths.
            config = {"path": self._text(short_path(path))} if isinstance(path, str) else {}
            public = {"name": self.policies[body["name"]], "config": config}
            return body | public | {"provenance": self._settings(body.get("provenance", {}))}
        body |= {key: "" for key in ("note", "reason") if key in body}
        body |= {
            key: self.policies.get(body[key], body[key]) for key in ("subject", "policy") if body.get(key)
        }
        if "details" in body:
            body["details"] = {key: value for key, value in body["details"].items() if key == INSTRUCTION}
        if "author" in body:
            body["author"] = self._author(body)
        return body

    def _author(self, body: Mapping[str, Any]) -> str:
        author: str = body["author"]
        if body.get("author_kind", "person") == "person":
            return ", ".join(map(self._person, author.split(", ") if body.get("on_review") else [author]))
        if author.startswith(f"{GUARD} in "):
            return f"{GUARD} in a sheet"
        return "a sheet" if _SHEET.fullmatch(author) else _URL.sub("a server", author)

    def _person(self, name: str) -> str:
        return (
            name if name in _NOT_NAMES else self._people.setdefault(name, f"person {len(self._people) + 1}")
        )

    def _manifest(self, manifest: Manifest) -> Manifest:
        config = {key: value for key, value in manifest.config.items() if key != "runtime"}
        if "rig" in config:
            config["rig"] = {key: value for key, value in config["rig"].items() if key in ("name", "spec")}
        report = {name: self._settings(getattr(manifest.report, name)) for name in ("methods", "caveats")}
        return manifest.model_copy(
            update={
                "format_version": FORMAT_VERSION,
                "released": True,
                "config": self._settings(config),
                "plan_notes": tuple(dict.fromkeys((*self._settings(manifest.plan_notes), _NOTE))),
                "report": manifest.report.model_copy(update=report),
            }
        )

    def _settings(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                key: self._settings(inner) for key, inner in value.items() if not _SECRET.search(str(key))
            }
        if isinstance(value, list | tuple):
            return type(value)(map(self._settings, value))
        return self._text(value) if isinstance(value, str) else value

    def _text(self, text: str) -> str:
        if str(Path.home()) != "/":
            text = text.replace(str(Path.home()), "~")
        if re.match(_ROOT, text):  # As a whole, since a path may have spaces.
            text = short_path(text)
        return self._without_people(_PATH.sub(lambda path: short_path(path[0]), _URL.sub("a server", text)))

    def _without_people(self, text: str) -> str:
        for name in sorted(self._people, key=len, reverse=True):
            if len(name) >= _SHORTEST_NAME and not _SHEET.fullmatch(name) and name != self._people[name]:
                pattern = rf"(?<![^\W_]){re.escape(name)}(?![^\W_])"
                text = re.sub(pattern, self._people[name], text, flags=re.IGNORECASE)
        return text


def short_path(path: str) -> str:
    """A path's last name or, for a checkpoint, `RUN/checkpoints/STEP`."""
    parts = [part for part in re.split(r"[/\\]", path) if part not in ("", "pretrained_model")]
    return "/".join(parts[-3:] if parts[-2:-1] == ["checkpoints"] else parts[-1:])


def _without_a_path(name: str) -> str:
    return _PATH_IN_A_NAME.sub(lambda path: short_path(path[0]), name)


def _public_names(policies: Sequence[PolicyEntry]) -> dict[str, str]:
    public = {entry.name: entry.name for entry in policies}
    for number, entry in enumerate(policies, start=1):
        short = _without_a_path(entry.name) or "policy"
        if address := entry.config.get("address"):  # Unnamed servers of one kind are named after theirs.
            short = short.removesuffix(re.sub(r"[^\w.]+", "-", f"-{address}"))
        if short != entry.name:
            public[entry.name] = f"{short} ({number})" if short in public.values() else short
    return public
