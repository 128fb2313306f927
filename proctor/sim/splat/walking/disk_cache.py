"""Keeps what is slow to generate in the user's cache folder, so that later processes only map it."""

import hashlib
import mmap
import os
import pickle
import platform
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import PIL
import scipy

from proctor.core import seeds
from proctor.core.utils import durable

FILES_KEPT = 9
"""A campus has three, of 200 MB in all."""
_ALIGNMENT = 64
_FOOTER = struct.Struct("<Q")


def cached[Value](name: str, make: Callable[[], Value]) -> Value:
    """The value that `make` returns, which must depend only on `name` and on the code of `sim.splat`.

    A file that is missing or cut short is made again, and a folder that cannot be written is done without.
    """
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    path = home / "proctor" / "campus" / f"{name}-{_code_digest()}.bin"
    with suppress(OSError, ValueError, EOFError, struct.error, pickle.UnpicklingError):
        found: Value = _read(path)
        with suppress(OSError):
            os.utime(path)
        return found
    value = make()
    with suppress(OSError):
        _write(path, value)
        for old in sorted(path.parent.iterdir(), key=lambda file: file.stat().st_mtime_ns)[:-FILES_KEPT]:
            old.unlink()
    return value


@cache
def _code_digest() -> str:
    files = [Path(seeds.__file__), *sorted(Path(__file__).parents[1].rglob("*.py"))]
    versions = np.__version__, scipy.__version__, PIL.__version__, platform.machine()
    return hashlib.sha256(b"".join([repr(versions).encode(), *map(Path.read_bytes, files)])).hexdigest()[:16]


def _write(path: Path, value: object) -> None:
    """Writes each array's bytes, then their sizes and the rest of the value, then where that starts."""
    buffers: list[pickle.PickleBuffer] = []
    rest = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{uuid4().hex}.draft")
    try:
        with draft.open("wb") as file:
            for buffer in buffers:
                file.write(bytes(-file.write(buffer.raw()) % _ALIGNMENT))
            start = file.tell()
            pickle.dump(([buffer.raw().nbytes for buffer in buffers], rest), file)
            file.write(_FOOTER.pack(start))
        durable.sync(draft)
        durable.move(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _read(path: Path) -> Any:
    with path.open("rb") as file:
        # Private and writable, because numba would compile its kernels again for read-only arrays.
        mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    (start,) = _FOOTER.unpack(mapped[-_FOOTER.size :])
    sizes, rest = pickle.loads(mapped[start:])
    starts = accumulate((size + -size % _ALIGNMENT for size in sizes), initial=0)
    return pickle.loads(
        rest, buffers=[mapped[at : at + size] for size, at in zip(sizes, starts, strict=False)]
    )
