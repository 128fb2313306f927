"""A study's folder: creating it, opening it and holding its write lock."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from itertools import count
from pathlib import Path
from typing import Literal, Self

import yaml

from proctor.core.chat import Picture
from proctor.core.errors import ProctorError
from proctor.core.tabletop import tag_cell
from proctor.core.utils import durable
from proctor.core.utils.files import read_yaml, write_csv
from proctor.core.utils.locks import sole_writer
from proctor.core.utils.nested import differences, listed
from proctor.core.utils.processes import collector_paused
from proctor.core.utils.set_aside import new_place, repair_command
from proctor.core.utils.versions import refuse_newer
from proctor.core.values import parse
from proctor.study.manifest import FORMAT_VERSION, Manifest, plan_hash
from proctor.study.measures import Map
from proctor.study.pictures import PICTURES_FOLDER, store_pictures
from proctor.study.records import PolicyEntry, Trial
from proctor.study.salvage import salvage
from proctor.study.snapshot import Snapshot
from proctor.study.store import Store

_MANIFEST, _STORE, _PLAN, _LOCK = "study.yaml", "study.sqlite", "plan.csv", ".lock"
_MAPS = "maps"
EARLIER_PLANS = "earlier_plans"
_OF_ONE_PLAN = (_PLAN, _MAPS, PICTURES_FOLDER, "servers.json", "setup.json", "table", _MANIFEST, _STORE)
"""What Proctor writes before a study's first attempt, in the order in which it is safe to move it away."""
_PACKAGES_THAT_SHAPE_RESULTS = ("proctor", "numpy", "mujoco", "av", "lerobot", "torch")


@dataclass(frozen=True)
class Study:
    """A study's folder on disk, with its frozen manifest."""

    root: Path
    manifest: Manifest

    @staticmethod
    def exists(root: Path) -> bool:
        return (root / _MANIFEST).is_file()

    @classmethod
    def create(
        cls,
        root: Path,
        manifest: Manifest,
        trials: Sequence[Trial] = (),
        policies: Sequence[PolicyEntry] = (),
        maps: Sequence[Picture] = (),
        *,
        replace: bool = False,
        pictures: Iterable[Picture] = (),
    ) -> Self:
        """Create a study in a new or empty folder or, with `replace`, in place of one that has no attempts.

        The manifest is written last, so a study is either complete or absent.
        """
        leftovers = {_STORE, f"{_STORE}-journal", _PLAN, _MAPS}
        if (root / _STORE).exists():  # Otherwise a folder of that name is the user's own.
            leftovers.add(PICTURES_FOLDER)
        # A kill may have come between moving a plan away and writing the next.
        was_a_study = replace or (not cls.exists(root) and (root / EARLIER_PLANS / "1").is_dir())
        if not was_a_study and root.exists() and {entry.name for entry in root.glob("[!.]*")} - leftovers:
            raise ProctorError(
                f"{root} already holds other files. Choose a new or empty folder for the study."
            )
        durable.make_folder(root)
        stamp = {
            "created_at": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": _installed_versions(),
            "plan_hash": plan_hash(trials) if manifest.origin == "planned" else "",
        }
        study = cls(root, manifest.model_copy(update=stamp))
        with _locked(root):
            if replace:
                _move_plan_aside(root)
            _clear_unfinished_store(root)
            with _opened_store(root, "rwc") as store, store.transaction():
                store.create_tables()
                store.add_manifest(study.manifest)
                store.add_trials(trials)
                for policy in policies:
                    store.add_policy(policy)
            study.export_plan(trials)
            for picture in maps:
                durable.make_folder(root / _MAPS)
                durable.write_bytes(root / _MAPS / picture.name, picture.data)
            store_pictures(root, pictures)
            text = yaml.safe_dump(study.manifest.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
            durable.write_text(
                root / _MANIFEST, f"# Frozen: Proctor refuses a study whose design is edited here.\n{text}"
            )
        return study

    @classmethod
    def open(cls, root: Path) -> Self:
        if not cls.exists(root):
            raise ProctorError(
                f"{root} is not a study: it has no {_MANIFEST}. Start one with `proctor plan`."
            )
        stored = read_yaml(root / _MANIFEST)
        refuse_newer(stored.get("format_version") if isinstance(stored, dict) else None, FORMAT_VERSION, root)
        return cls(root, parse(Manifest, stored, str(root / _MANIFEST)))

    @collector_paused()  # Records hold no cycles, and searching for them is half the time in a large study.
    def snapshot(self) -> Snapshot:
        # SQLite needs write access to roll back what a killed writer left; it falls back to reading alone.
        with _opened_store(self.root) as store, store.reading():
            frozen = store.manifest()
            snapshot = store.snapshot(self.manifest, store.trials())
        added = {id_ for a in snapshot.amendments if a.kind == "add_trials" for id_ in a.subject.split()}
        planned = (trial for trial in snapshot.trials if trial.id not in added)
        if self.manifest.origin == "planned" and plan_hash(planned) != self.manifest.plan_hash:
            raise ProctorError(
                f"The plan in {self.root / _STORE} is not the one frozen in {_MANIFEST}. "
                "Restore both files from the same copy of the study."
            )
        if frozen and (edits := list(differences(_design(frozen), _design(self.manifest)))):
            raise ProctorError(
                f"{self.root / _MANIFEST} has been edited since it was frozen:\n{listed(edits)}\n"
                "Undo that. Give what may change between runs as an override, and a new design a new study."
            )
        return snapshot

    def has_attempts(self) -> bool:
        """Whether any attempt was ever begun, even one that is void."""
        with _opened_store(self.root) as store:
            return store.has_attempts()

    @contextmanager
    def writing(self) -> Iterator[Store]:
        """Take the write lock and yield the store. The lock is released if the process dies."""
        with _locked(self.root), _opened_store(self.root) as store:
            if not store.is_sound():  # Adding to it could spoil what is still readable.
                raise sqlite3.DatabaseError("its pages do not agree with one another")
            yield store

    def salvage_store(self) -> list[str]:
        """Replace a damaged store by one with every record that can be read. Returns what was done."""
        path, draft = self.root / _STORE, self.root / f".{_STORE}.draft"
        with _locked(self.root):
            with suppress(sqlite3.DatabaseError), closing(Store(path, "rw")) as store:
                if store.is_sound():
                    return []
            try:
                salvage(path, draft)
            except sqlite3.DatabaseError as error:
                draft.unlink(missing_ok=True)
                raise ProctorError(
                    f"The plan in {path} cannot be read: {error}. Restore the file from a copy."
                ) from error
            durable.make_folder(place := new_place(self.root))
            durable.write_bytes(place / _STORE, path.read_bytes())
            durable.move(draft, path)
        return [f"Rebuilt {path} from the records that could be read. The damaged file is in {place}."]

    @contextmanager
    def labelling(self) -> Iterator[Store]:
        """Yield the store without the write lock, for labels and the verdicts that follow from them.

        SQLite lets these transactions take turns with a run's.
        """
        if not os.access(self.root / _STORE, os.W_OK, effective_ids=True):
            raise ProctorError(f"Cannot write to {self.root}. Check its permissions, or work on a copy.")
        with _opened_store(self.root) as store:
            yield store

    def map_path(self, shown: Map) -> Path:
        return self.root / _MAPS / shown.picture

    def export_plan(self, trials: Sequence[Trial]) -> None:
        """Write plan.csv, which is a copy for people. Proctor reads the plan from the store."""
        fixed = ("task", "condition", "family", "paired_with", "instruction", "repeat")
        tags = list(dict.fromkeys(tag for trial in trials for tag in trial.tags))
        rows = (
            [
                trial.id,
                *(getattr(trial, name) for name in fixed),
                *(tag_cell(tag, trial.tags.get(tag, "")) for tag in tags),
            ]
            for trial in trials
        )
        write_csv(self.root / _PLAN, ["trial", *fixed, *tags], rows)


@contextmanager
def _opened_store(root: Path, mode: Literal["rw", "rwc"] = "rw") -> Iterator[Store]:
    try:
        with closing(Store(root / _STORE, mode)) as store:
            yield store
    except sqlite3.IntegrityError:
        raise
    except sqlite3.DatabaseError as error:
        cure = (
            "Check the disk's free space and permissions, or restore the file from a copy."
            if isinstance(error, sqlite3.OperationalError)
            else f"Restore it from a copy, or keep what is readable with {repair_command(root)}."
        )
        raise ProctorError(f"Cannot use {root / _STORE}: {error}. {cure}") from error


def _design(manifest: Manifest) -> object:
    return json.loads(manifest.model_dump_json(exclude={"config": {"runtime"}}))


def _locked(root: Path) -> AbstractContextManager[None]:
    refusal = f"Another Proctor is writing to {root}. Stop it, or wait for it to finish."
    return sole_writer(root / _LOCK, refusal)


def _move_plan_aside(root: Path) -> None:
    """Move a study with no attempts into a numbered folder. Nothing is deleted: plan.csv may hold notes."""
    with _opened_store(root) as store:
        if store.has_attempts():
            raise ProctorError(f"{root} has attempts, so its plan stays. Start again in another folder.")
    aside = next(path for number in count(1) if not (path := root / EARLIER_PLANS / str(number)).exists())
    for name in _OF_ONE_PLAN:
        if (root / name).exists():
            durable.move(root / name, aside / name)


def _clear_unfinished_store(root: Path) -> None:
    """Remove the store that an interrupted `create` left, unless it holds results."""
    if not (root / _STORE).exists():
        return
    with _opened_store(root) as store:
        if store.has_attempts():
            raise ProctorError(f"{root} holds results but no {_MANIFEST}. Restore that file from a copy.")
    (root / _STORE).unlink()


def _installed_versions() -> dict[str, str]:
    versions = {}
    for package in _PACKAGES_THAT_SHAPE_RESULTS:
        try:
            versions[package] = version(package)
        except PackageNotFoundError:
            continue
    return versions
