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


def move(source: Path, destination: Path) -> None:
    """Atomically put an already synced file in place."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    source.replace(destination)
    sync(destination.parent)


def write_text(path: Path, text: str) -> None:
    """Readers see the old file or the new one, never part of either."""
    draft = path.with_name(f".{path.name}.draft")
    draft.write_text(text, encoding="utf-8")
    sync(draft)
    move(draft, path)
