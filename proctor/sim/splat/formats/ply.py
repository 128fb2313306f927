"""Float PLY, as trainers write it, and SuperSplat's compressed PLY."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray
from scipy.special import expit

from proctor.core.errors import ProctorError
from proctor.sim.splat.formats.decoding import (
    Floats,
    LoadedScene,
    check_count,
    damaged,
    sh_of_colours,
    with_higher_sh,
    with_largest_part,
)
from proctor.sim.splat.gaussians import Gaussians

type Table = NDArray[np.void]

_MAX_HEADER_BYTES = 1 << 20
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_OLD_TYPE_NAMES = {
    "char": "int8",
    "uchar": "uint8",
    "short": "int16",
    "ushort": "uint16",
    "int": "int32",
    "uint": "uint32",
    "float": "float32",
    "double": "float64",
}

_CHUNK_ROWS = 256
_PACKED = {"packed_position", "packed_rotation", "packed_scale", "packed_color"}
# From Brush and from Postshot.
_ANTIALIASED_COMMENTS = ("splatrendermode: mip", "antialiased 1")


@dataclass
class PlyElement:
    """One table that a PLY header declares: its number of rows and its columns."""

    count: int
    types: dict[str, str] = field(default_factory=dict)
    """A numpy type for each column, or `list`."""


@dataclass
class PlyHeader:
    """The parsed header of a PLY file."""

    encoding: str = ""
    comments: list[str] = field(default_factory=list)
    elements: dict[str, PlyElement] = field(default_factory=dict)


def read_header(file: BinaryIO) -> PlyHeader:
    header, element = PlyHeader(), PlyElement(0)
    while line := file.readline(_MAX_HEADER_BYTES - file.tell()):
        match line.decode("utf-8-sig", errors="replace").split():
            case ["end_header"] if header.encoding:
                return header
            case ["format", encoding, _] if encoding in _BYTE_ORDERS:
                header.encoding = encoding
            case ["comment" | "obj_info", *words]:
                header.comments.append(" ".join(words))
            case ["element", name, count] if count.isdecimal() and len(count) < 20:
                element = header.elements[name] = PlyElement(int(count))
            case ["property", "list", _, _, name]:
                element.types[name] = "list"
            case ["property", kind, name] if name not in element.types and (
                kind in _OLD_TYPE_NAMES or kind in _OLD_TYPE_NAMES.values()
            ):
                element.types[name] = _OLD_TYPE_NAMES.get(kind, kind)
            case ["ply"] | []:
                pass
            case words:
                raise damaged(f"its header has the line {' '.join(words)[:60]!r}")
    raise damaged("its header has no end")


def read_tables(file: BinaryIO, header: PlyHeader, wanted: set[str], size_bytes: int) -> dict[str, Table]:
    """Reads on from the header until it has all of `wanted` that the file holds."""
    tables: dict[str, Table] = {}
    for name, element in header.elements.items():
        if wanted & header.elements.keys() <= tables.keys():
            break
        if element.count and "list" in element.types.values():
            raise damaged(f"its {name!r} table has lists, which no splat file has")
        columns = [(column, kind) for column, kind in element.types.items() if kind != "list"]
        row = np.dtype(columns).newbyteorder(_BYTE_ORDERS[header.encoding])  # type: ignore[arg-type]
        room = (size_bytes - file.tell()) // max(
            1, len(columns) if header.encoding == "ascii" else row.itemsize
        )
        if not columns or not element.count:
            tables[name] = np.zeros(0, row)
            continue
        tables[name] = _rows(file, header.encoding, row, min(element.count, room))
        if len(tables[name]) < element.count:
            raise damaged(f"it has {len(tables[name]):,} of its {element.count:,} {name} rows")
    return tables


def _rows(file: BinaryIO, encoding: str, row: np.dtype[np.void], count: int) -> Table:
    if encoding != "ascii" or not count:
        return np.fromfile(file, row, count)
    try:
        return np.loadtxt(filter(bytes.strip, file), row, max_rows=count, ndmin=1)
    except ValueError as error:
        raise damaged(str(error).split(";")[0]) from None


def floats(table: Table, *columns: str) -> Floats:
    """The named columns, side by side."""
    if missing := [column for column in columns if column not in (table.dtype.names or ())]:
        raise damaged(f"it has no column {missing[0]}")
    return np.ascontiguousarray(structured_to_unstructured(table[list(columns)]), np.float32)


def numbered(table: Table, prefix: str, rows: int) -> Floats:
    """The columns `prefix`0, `prefix`1 and so on, of which there may be none."""
    count = sum(name.startswith(prefix) for name in table.dtype.names or ())
    if not count:
        return np.empty((rows, 0), np.float32)
    return floats(table, *(f"{prefix}{number}" for number in range(count)))


def read_ply(path: Path) -> LoadedScene:
    size_bytes = path.stat().st_size
    with path.open("rb") as file:
        header = read_header(file)
        _check_is_splat(header)
        check_count(header.elements["vertex"].count, size_bytes)
        compressed = header.elements["vertex"].types.keys() >= _PACKED
        tables = read_tables(
            file, header, {"vertex", "chunk", "sh"} if compressed else {"vertex"}, size_bytes
        )
    loaded = LoadedScene(_from_compressed(tables)) if compressed else _from_floats(tables["vertex"])
    antialiased = any(flag in line.lower() for line in header.comments for flag in _ANTIALIASED_COMMENTS)
    return replace(loaded, gaussians=replace(loaded.gaussians, antialiased=antialiased))


def _check_is_splat(header: PlyHeader) -> None:
    if "vertex" not in header.elements:
        raise ProctorError("it is a PLY with no vertex table. Export the scene as a standard 3DGS PLY.")
    if header.elements["vertex"].types.keys() & {"scale_0", "rot_0", *_PACKED}:
        return
    is_mesh = any(name in ("face", "tristrips") and part.count for name, part in header.elements.items())
    raise ProctorError(
        f"it is a {'mesh' if is_mesh else 'point cloud'}, not Gaussian splats: its vertices have no scale or "
        "rotation. Give the trained scene, which is often point_cloud/iteration_30000/point_cloud.ply."
    )


def _from_floats(rows: Table) -> LoadedScene:
    names, notes = rows.dtype.names or (), []
    if "f_dc_0" in names or "red" not in names:
        first = floats(rows, "f_dc_0", "f_dc_1", "f_dc_2")
    else:
        white = np.iinfo(rows.dtype["red"]).max if rows.dtype["red"].kind == "u" else 1
        first = sh_of_colours(floats(rows, "red", "green", "blue") / np.float32(white))
    flat = "scale_2" not in names
    log_scales = floats(rows, *(f"scale_{axis}" for axis in range(2 if flat else 3)))
    logits = floats(rows, "opacity")[:, 0]
    if flat:
        notes.append("The Gaussians have two scales, as from 2DGS. They are drawn as flat 3D Gaussians.")
    if log_scales.min() >= 0 and 0 <= logits.min() <= logits.max() <= 1:
        notes.append(
            "Scales and opacities were read as logarithms and logits, which is the standard, but look like "
            "plain values. If the scene is a blur, export it again as a standard 3DGS PLY."
        )
    gaussians = Gaussians(
        means=floats(rows, "x", "y", "z"),
        quats=floats(rows, "rot_0", "rot_1", "rot_2", "rot_3"),
        scales=np.pad(np.exp(log_scales), ((0, 0), (0, int(flat)))),
        opacities=expit(logits),
        sh=with_higher_sh(first, numbered(rows, "f_rest_", len(rows))),
    )
    return LoadedScene(gaussians, tuple(notes))


def _from_compressed(tables: dict[str, Table]) -> Gaussians:
    rows, chunks = tables["vertex"], tables.get("chunk")
    if chunks is None or len(chunks) * _CHUNK_ROWS < len(rows):
        raise damaged("it has too few chunks for its Gaussians")

    def in_range(fractions: Floats, *columns: str) -> Floats:
        low, high = (
            floats(chunks, *(f"{end}_{column}" for column in columns)).repeat(_CHUNK_ROWS, 0)[: len(rows)]
            for end in ("min", "max")
        )
        return low + (high - low) * fractions

    words = {name.removeprefix("packed_"): rows[name].astype(np.uint32) for name in _PACKED}
    rgba = _fractions(words["color"], 8, 8, 8, 8)
    # Older files have no range for colour.
    colours = in_range(rgba[:, :3], "r", "g", "b") if "min_r" in (chunks.dtype.names or ()) else rgba[:, :3]
    higher = numbered(tables.get("sh", rows), "f_rest_", len(rows))
    if len(higher) != len(rows):
        raise damaged("its sh table does not have a row for each Gaussian")
    smallest_three = (_fractions(words["rotation"], 10, 10, 10) - 0.5) * 2**0.5
    return Gaussians(
        means=in_range(_fractions(words["position"], 11, 10, 11), "x", "y", "z"),
        quats=with_largest_part(smallest_three, words["rotation"] >> 30),
        scales=np.exp(in_range(_fractions(words["scale"], 11, 10, 11), "scale_x", "scale_y", "scale_z")),
        opacities=rgba[:, 3].copy(),
        sh=with_higher_sh(sh_of_colours(colours), (higher + 0.5) / 32 - 4),
    )


def _fractions(words: NDArray[np.uint32], *widths: int) -> Floats:
    """Unpacks bit fields of these widths, the last in the lowest bits, and scales each from 0 to 1."""
    fields = [
        (words >> sum(widths[place + 1 :]) & 2**width - 1).astype(np.float32) / (2**width - 1)
        for place, width in enumerate(widths)
    ]
    return np.stack(fields, axis=1)
