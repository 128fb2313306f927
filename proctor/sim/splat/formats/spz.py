"""Niantic's SPZ. Versions 2 and 3 are one gzip stream, and version 4 has a zstd stream for each attribute."""

import gzip
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import zstandard
from numpy.typing import NDArray

from proctor.core.errors import ProctorError
from proctor.sim.splat.formats.decoding import Floats, LoadedScene, check_count, damaged, with_largest_part
from proctor.sim.splat.gaussians import MAX_SH_DEGREE, Gaussians

# Where x, y and z point: left or right, down or up, back or forward. A file numbers them from 1.
_AXES = ("ldb", "rdb", "lub", "rub", "ldf", "rdf", "luf", "ruf")
_PLY_AXES = "rdf"
_AXES_EXTENSION = 0xADBE0003
_MAX_EXTENSIONS = 1000
_ANTIALIASED, _HAS_EXTENSIONS = 1, 2
_ZSTD_HEADER_BYTES = 32


class _Header(NamedTuple):
    version: int
    gaussians: int
    sh_degree: int
    fractional_bits: int
    flags: int
    streams: int

    def sizes_bytes(self) -> list[int]:
        """The sizes of the positions, alphas, colours, scales, rotations and higher SH coefficients."""
        each = 9, 1, 3, 3, 3 if self.version == 2 else 4, 3 * self.sh_degree * (self.sh_degree + 2)
        return [self.gaussians * size for size in each]


def read_spz(path: Path, axes: str) -> LoadedScene:
    """`axes` applies to a file that does not state its own."""
    size_bytes = path.stat().st_size
    try:
        with path.open("rb") as file:
            if file.peek().startswith(b"NGSP"):
                header, parts, stated = _read_zstd(file, size_bytes)
            else:
                header, parts, stated = _read_gzip(file, size_bytes)
    except (EOFError, struct.error):
        raise damaged("it ends early") from None
    except (gzip.BadGzipFile, zlib.error, zstandard.ZstdError) as error:
        raise damaged(error) from None
    if [len(part) for part in parts] != header.sizes_bytes():
        raise damaged(f"it has too little data for {header.gaussians:,} Gaussians")
    axes = stated or axes
    notes = (
        "SPZ writers disagree on axes. This file was taken to follow the specification, and turned to match "
        "PLY. If the scene is upside down, give the SPZ axes as rdf."
    )
    gaussians = _in_ply_axes(_decode(header, parts), axes)
    return LoadedScene(gaussians, (notes,) if axes == "rub" and not stated else ())


def _header(start: bytes, versions: tuple[int, ...], size_bytes: int) -> _Header:
    if not start.startswith(b"NGSP"):
        raise ProctorError("it is a gzip archive, but not an SPZ. Unpack it, and name the scene inside.")
    header = _Header(*struct.unpack("<4xIIBBBB", start))
    if header.version not in versions:
        raise ProctorError(
            f"it is SPZ version {header.version}, in a form that is not read. Convert it to PLY."
        )
    if header.sh_degree > MAX_SH_DEGREE or header.fractional_bits > 24:
        raise damaged(f"it claims SH degree {header.sh_degree} and {header.fractional_bits} fractional bits")
    check_count(header.gaussians, size_bytes)
    return header


def _read_gzip(file: BinaryIO, size_bytes: int) -> tuple[_Header, list[bytes], str | None]:
    with gzip.GzipFile(fileobj=file) as stream:
        header = _header(stream.read(16), (2, 3), size_bytes)
        parts = [stream.read(size) for size in header.sizes_bytes()]
        # Reading to the end also verifies the checksum.
        extensions = stream.read(size_bytes + (1 << 16))
    return header, parts, _stated_axes(header, extensions)


def _read_zstd(file: BinaryIO, size_bytes: int) -> tuple[_Header, list[bytes], str | None]:
    header = _header(file.read(16), (4,), size_bytes)
    (table_offset,) = struct.unpack("<I12x", file.read(16))
    if not _ZSTD_HEADER_BYTES <= table_offset < size_bytes:
        raise EOFError
    extensions = file.read(table_offset - _ZSTD_HEADER_BYTES)
    packed_sizes = list(struct.unpack("<" + "Q8x" * header.streams, file.read(16 * header.streams)))
    if file.tell() + sum(packed_sizes) > size_bytes:
        raise EOFError
    parts = [b""] * len(header.sizes_bytes())
    for place, (packed_size, size) in enumerate(zip(packed_sizes, header.sizes_bytes(), strict=False)):
        parts[place] = zstandard.ZstdDecompressor().stream_reader(file.read(packed_size)).read(size + 1)
    return header, parts, _stated_axes(header, extensions)


def _stated_axes(header: _Header, extensions: bytes) -> str | None:
    for kind, payload in _records(extensions if header.flags & _HAS_EXTENSIONS else b""):
        if kind == _AXES_EXTENSION and (number := int.from_bytes(payload[:4], "little")):
            if number > len(_AXES):
                raise ProctorError(f"its coordinate system, number {number}, is not read. Convert it to PLY.")
            return _AXES[number - 1]
    return None


def _records(extensions: bytes) -> Iterator[tuple[int, bytes]]:
    start = 0
    for _ in range(_MAX_EXTENSIONS):
        if start + 8 > len(extensions):
            return
        kind, length = struct.unpack_from("<II", extensions, start)
        start += 8 + length
        yield kind, extensions[start - length : start]


def _decode(header: _Header, parts: list[bytes]) -> Gaussians:
    count = header.gaussians
    positions, alphas, colours, scales, rotations, higher = (np.frombuffer(part, np.uint8) for part in parts)
    low, middle, high = positions.reshape(-1, 3).T
    fixed = high.astype(np.int8).astype(np.int32) << 16 | middle.astype(np.int32) << 8 | low
    sh = np.empty((count, (header.sh_degree + 1) ** 2, 3), np.float32)
    sh[:, 0] = ((np.arange(256) / 255 - 0.5) / 0.15)[colours.reshape(count, 3)]
    sh[:, 1:] = (np.arange(256, dtype=np.float32) / 128 - 1)[higher.reshape(sh[:, 1:].shape)]
    return Gaussians(
        means=np.ldexp(fixed.reshape(count, 3).astype(np.float32), -header.fractional_bits),
        quats=np.roll(_xyzw(rotations, header.version), 1, axis=1),
        scales=np.exp(scales.reshape(count, 3).astype(np.float32) / 16 - 10),
        opacities=np.divide(alphas, 255, dtype=np.float32),
        sh=sh,
        antialiased=bool(header.flags & _ANTIALIASED),
    )


def _xyzw(rotations: NDArray[np.uint8], version: int) -> Floats:
    if version == 2:
        xyz = rotations.reshape(-1, 3).astype(np.float32) / 127.5 - 1
        return with_largest_part(xyz, np.full(len(xyz), 3, np.uint32))
    words = rotations.view("<u4")
    fields = words[:, None] >> np.array([20, 10, 0], np.uint32)
    sizes = (fields & 511).astype(np.float32) * (0.5**0.5 / 511)
    return with_largest_part(np.where(fields & 512, -sizes, sizes), words >> 30)


def _in_ply_axes(scene: Gaussians, axes: str) -> Gaussians:
    """Converts to PLY's axes.

    Reversing an axis only changes signs, including those of the SH coefficients.
    """
    x, y, z = (1 if given == wanted else -1 for given, wanted in zip(axes, _PLY_AXES, strict=True))
    sh_signs = [
        z ** (degree - abs(order)) * (x**order if order >= 0 else y * x ** (1 - order))
        for degree in range(scene.sh_degree + 1)
        for order in range(-degree, degree + 1)
    ]
    return replace(
        scene,
        means=scene.means * np.array([x, y, z], np.float32),
        quats=scene.quats * np.array([1, y * z, x * z, x * y], np.float32),
        sh=scene.sh * np.array(sh_signs, np.float32)[:, None],
    )
