"""A hash that identifies a dataset, wherever its folder is."""

import hashlib
from pathlib import Path

from proctor.core.utils.files import sha256_of
from proctor.datasets import layout

_TABLES = (layout.INFO, layout.STATS, layout.TASKS, "meta/episodes/*/*.parquet", "data/*/*.parquet")
_V2_TABLES = ("meta/episodes.jsonl", "meta/tasks.jsonl")
_VIDEO_SAMPLES, _SAMPLE_BYTES = 4, 4096


def fingerprint(root: Path) -> str:
    """A SHA-256 of what LeRobot reads: every byte of the tables, and each video's size and four samples."""
    digest = hashlib.sha256()
    tables = _TABLES if (root / layout.TASKS).exists() else _TABLES + _V2_TABLES
    for pattern in (*tables, "videos/**/*.mp4"):
        for path in sorted(path for path in root.glob(pattern) if not path.name.startswith(".")):
            size = path.stat().st_size
            digest.update(f"{path.relative_to(root).as_posix()}\0{size}\0".encode())
            digest.update(sha256_of(path) if pattern in tables else _samples(path, size))
    return digest.hexdigest()


def _samples(video: Path, size: int) -> bytes:
    samples = b""
    with video.open("rb") as file:
        for sample in range(_VIDEO_SAMPLES):
            file.seek(max(size - _SAMPLE_BYTES, 0) * sample // (_VIDEO_SAMPLES - 1))
            samples += file.read(_SAMPLE_BYTES)
    return samples
