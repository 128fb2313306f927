"""Files between machines that share no disk: a study's inputs out to a worker, and staged files back."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from proctor.core.utils import durable

_PIECE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class FileBundle[Ref]:
    """Files in a cluster's object store. Each `Ref` stands for one piece of a file."""

    roots: tuple[Path, ...]
    """The files and folders that settings name, as absolute paths on the driver."""
    pieces: Mapping[Path, list[Ref]]
    fingerprint: str


def pack[Ref](needed: Mapping[Path, Path], put: Callable[[bytes], Ref]) -> FileBundle[Ref]:
    """Takes each path that a setting names, with the part of it that a worker needs."""
    named, digest = tuple(sorted(needed)), hashlib.sha256()
    pieces: dict[Path, list[Ref]] = {}
    for path in dict.fromkeys(file for root in named for file in _files(needed[root])):
        digest.update(f"{path}:{path.stat().st_size}".encode())
        pieces[path] = []
        with path.open("rb") as file:
            while piece := file.read(_PIECE_BYTES):
                digest.update(piece)
                pieces[path].append(put(piece))
    return FileBundle(named, pieces, digest.hexdigest()[:32])


def unpack[Ref](bundle: FileBundle[Ref], cache: Path, get: Callable[[Ref], bytes]) -> dict[str, str]:
    """Once for each machine. Returns where each root now is. They keep their places among one another."""
    folder = cache / bundle.fingerprint

    def here(path: Path) -> Path:
        return folder / path.relative_to(path.anchor)

    if bundle.pieces:
        durable.make_folder(folder)
        with FileLock(folder / ".lock"):
            for path, refs in bundle.pieces.items():
                if not here(path).exists():
                    with (folder / ".draft").open("wb") as draft:
                        draft.writelines(map(get, refs))
                    durable.sync(folder / ".draft")
                    durable.move(folder / ".draft", here(path))
    return {str(root): str(here(root)) for root in bundle.roots}


def relocated(settings: Any, places: Mapping[str, str]) -> Any:
    """A copy of nested settings, with each path that was sent pointing to its new place."""
    if isinstance(settings, dict):
        return {key: relocated(value, places) for key, value in settings.items()}
    if isinstance(settings, list):
        return [relocated(value, places) for value in settings]
    return places.get(settings, settings) if isinstance(settings, str) else settings


def read_folder(folder: Path) -> dict[str, bytes]:
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in _files(folder)}


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        durable.make_folder((folder / name).parent)
        durable.write_bytes(folder / name, content)


def _files(root: Path) -> Iterator[Path]:
    if not root.is_dir():
        yield root
    for folder, _, names in sorted(root.walk(follow_symlinks=True)):
        yield from (folder / name for name in sorted(names))
