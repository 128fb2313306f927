"""Adding an episode to a dataset atomically, even if the process is killed.

Every new file is first written to a hidden folder that LeRobot never reads. The manifest is written there
last, and from then on the episode is saved. Only renames remain, and the next process to open the dataset
finishes them. So no file that LeRobot can see is ever partly written or rolled back.
"""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.core.utils import durable
from proctor.core.utils.files import read_json
from proctor.core.utils.versions import refuse_newer
from proctor.core.values import Frozen
from proctor.datasets import layout

FOLDER = ".commit"


class DatasetManifest(Frozen):
    """The contents of `meta/proctor.json`: the rig, and how much Proctor has saved."""

    format_version: int = layout.FORMAT_VERSION
    rig: layout.RigIdentity
    episodes: int
    frames: int
    last_attempt: int


@contextmanager
def explaining_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ProctorError(f"{path} is damaged. Restore it from a copy.") from error


def read[Model: Frozen](model: type[Model], path: Path) -> Model:
    """Read one of Proctor's own JSON files."""
    with explaining_damage(path):
        return _validated(model, read_json(path), path)


def _validated[Model: Frozen](model: type[Model], stored: object, path: Path) -> Model:
    if isinstance(stored, dict):
        refuse_newer(stored.get("format_version"), layout.FORMAT_VERSION, path)
    return model.model_validate(stored)


def prepare(root: Path, manifest: DatasetManifest, files: Mapping[str, bytes | Path]) -> None:
    """Write a commit's files to the hidden folder.

    `files` maps each new path in the dataset to its content, or to an already synced file to link.
    """
    durable.make_folder(root / FOLDER)
    for name, content in files.items():
        if isinstance(content, bytes):
            _waiting(root, name).write_bytes(content)
        else:
            share(content, _waiting(root, name))
    for name in files:
        durable.sync(_waiting(root, name))
    durable.sync(root / FOLDER)
    durable.write_text(_waiting(root, layout.MANIFEST), manifest.model_dump_json(indent=2))


def pending(root: Path) -> DatasetManifest | None:
    """The manifest of a commit that is prepared, and not yet published in full. A reader may ask too."""
    path = _waiting(root, layout.MANIFEST)
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return None
    with explaining_damage(path):
        return _validated(DatasetManifest, json.loads(content), path)


def finish_pending(root: Path) -> None:
    """Publish a commit that was fully prepared, and discard one that was not."""
    if waiting := pending(root):
        published = (
            read(DatasetManifest, root / layout.MANIFEST).episodes if (root / layout.MANIFEST).exists() else 0
        )
        # A copy of a dataset in use can hold a commit from before or after the rest of its files.
        if waiting.episodes > published + 1:
            raise ProctorError(
                f"{root / FOLDER} holds episode {waiting.episodes - 1}, and the dataset lacks episode "
                f"{published}. They were copied at different times: copy the whole folder again."
            )
        for name in _publishing_order(waiting):
            is_outdated = waiting.episodes <= published and (root / name).exists()
            if _waiting(root, name).exists() and not is_outdated:
                durable.move(_waiting(root, name), root / name)
    if (root / FOLDER).exists():
        shutil.rmtree(root / FOLDER)


def _publishing_order(manifest: DatasetManifest) -> list[str]:
    """LeRobot's trainer finds episodes by the listing, and the rest of it by the counts in `info.json`.

    All that an episode needs is in place before either names it.
    """
    episode = manifest.episodes - 1
    return [
        *layout.media_paths(episode, manifest.rig),
        layout.TASKS,
        layout.data_path(episode),
        layout.STATS,
        layout.listing_path(episode),
        layout.INFO,
        layout.DISTRIBUTIONS,
        layout.receipt_path(manifest.last_attempt),
        layout.MANIFEST,
    ]


def _waiting(root: Path, name: str) -> Path:
    return root / FOLDER / name.replace("/", "+")


def share(source: Path, destination: Path) -> None:
    """Hard-link or copy a file. The source is kept, so that a discarded commit can be tried again."""
    try:
        destination.hardlink_to(source)
    except OSError:
        # External drives are often exFAT, which has no hard links.
        shutil.copyfile(source, destination)
