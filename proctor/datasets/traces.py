"""An attempt's HDF5 file, which holds the data that LeRobot's format cannot."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
from numpy.typing import NDArray

from proctor.core.utils import durable
from proctor.datasets.layout import explaining_disk_errors

FORMAT_VERSION = 1


def write_trace(
    path: Path, arrays: Mapping[str, NDArray[Any]], attributes: Mapping[str, str | int | float]
) -> None:
    """Write a trace atomically. A "/" in an array's name makes a group."""
    # Built in memory, because HDF5 does not recover from a write that fails.
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        file.attrs.update({**attributes, "format_version": FORMAT_VERSION})
        for name, array in arrays.items():
            file[name] = array.astype(h5py.string_dtype()) if array.dtype.kind == "U" else array
    with explaining_disk_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        durable.write_bytes(path, content.getvalue())


def read_array(path: Path, name: str) -> NDArray[Any]:
    with h5py.File(path) as file:
        array: NDArray[Any] = file[name][()]
    return array
