"""The `.splat` format: 32 bytes for each Gaussian, and no header."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from proctor.sim.splat.formats.decoding import Floats, LoadedScene, check_count, damaged, sh_of_colours
from proctor.sim.splat.gaussians import Gaussians

_ROW = np.dtype([("mean", "<f4", 3), ("scale", "<f4", 3), ("rgba", "u1", 4), ("quat", "u1", 4)])


def looks_like_rows(start: bytes) -> bool:
    """Whether the bytes look like `.splat` rows, mostly with unit rotations and positive scales."""
    rows = np.frombuffer(start, _ROW, len(start) // _ROW.itemsize)
    sound = (abs(np.linalg.norm(_quats(rows), axis=1) - 1) < 0.05) & (rows["scale"] >= 0).all(axis=1)
    return bool(2 * sound.sum() > len(rows))


def read_splat(path: Path) -> LoadedScene:
    size_bytes = path.stat().st_size
    if size_bytes % _ROW.itemsize:
        raise damaged(f"its {size_bytes:,} bytes are not whole rows of {_ROW.itemsize}")
    check_count(size_bytes // _ROW.itemsize, size_bytes)
    rows = np.fromfile(path, _ROW)
    rgba = rows["rgba"] / np.float32(255)
    sh = sh_of_colours(rgba[:, None, :3])
    return LoadedScene(
        Gaussians(rows["mean"].copy(), _quats(rows), abs(rows["scale"]), rgba[:, 3].copy(), sh)
    )


def _quats(rows: NDArray[np.void]) -> Floats:
    return rows["quat"].astype(np.float32) / np.float32(128) - np.float32(1)
