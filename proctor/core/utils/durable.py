"""File operations that survive `kill -9` and a power cut."""

import os
from pathlib import Path


def sync(path: Path) -> None:
    """Flush a file's contents, or a folder's entries, to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    """Create a folder and any parents. Each parent is synced, or a power cut could lose the new folder."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder.parent)


def move(source: Path, destination: Path) -> None:
    """Atomically put an already synced file in place."""
    make_folder(destination.parent)
    source.replace(destination)
    sync(destination.parent)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file atomically. Readers see the old file or the new one, never part of either."""
    draft = path.with_name(f".{path.name}.draft")
    draft.write_bytes(content)
    sync(draft)
    move(draft, path)
