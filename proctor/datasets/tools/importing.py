"""`proctor dataset import`."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from proctor.core import limits
from proctor.core.arm import CameraSpec, Frame
from proctor.core.errors import ProctorError
from proctor.core.progress import OnProgress, Progress
from proctor.core.utils.versions import refuse_newer
from proctor.core.values import Frozen
from proctor.datasets import layout, stats
from proctor.datasets.tools import aloha
from proctor.datasets.tools.findings import named
from proctor.datasets.tools.metadata import COUNTERS, SETUP, Derivation, Info
from proctor.datasets.tools.output import Written, new_folder
from proctor.datasets.tools.remux import PackedFiles
from proctor.datasets.tools.video_index import read_video_index
from proctor.datasets.tools.writer import EpisodeSlice, Writer
from proctor.datasets.video import ColourEncoder

_SUFFIXES = (".hdf5", ".h5")
_CARRIED = {SETUP: pa.string(), "source_file": pa.string()}


class _Stated(Frozen, extra="ignore"):
    """The names and units that `export` stores with an array."""

    names: Any = None
    units: list[str] | None = None


@dataclass(frozen=True)
class _Contents:
    """What all the files must have in common."""

    fps: int
    robot_type: str | None
    simulated: bool | None
    arrays: dict[str, dict[str, Any]]
    cameras: dict[str, CameraSpec]

    def info(self) -> Info:
        counters = {key: {"dtype": "int64", "shape": [1], "names": None} for key in COUNTERS}
        counters["timestamp"]["dtype"] = "float32"
        videos = {
            layout.video_key(name): layout.video_feature(camera, self.fps)
            for name, camera in self.cameras.items()
        }
        features = self.arrays | videos | counters
        return Info.model_validate({"fps": self.fps, "robot_type": self.robot_type, "features": features})


def import_files(
    source: Path, out: Path, fps: int | None, instruction: str | None, on_progress: OnProgress
) -> Written:
    paths = _episode_files(source)
    contents, unused = _check_files(paths, fps, instruction)
    counts: dict[str, NDArray[np.int64]] = defaultdict(lambda: np.zeros((3, 256), np.int64))
    blank = _picture_stats({name: np.ones((3, 256), np.int64) for name in contents.cameras}, 1)
    carried = pa.schema(
        [*pa.Table.from_pylist([_flat(blank)]).schema, *map(pa.field, _CARRIED, _CARRIED.values())]
    )
    kept_own = []
    with new_folder(out, []) as root, Writer(root, contents.info(), PackedFiles, carried) as writer:
        for path in paths:
            drafts = {name: f"{name}-{writer.episodes}.mp4" for name in contents.cameras}
            with _opened(path) as file:
                rows = pa.table({key: _column(file[aloha.ARRAYS[key]][()]) for key in contents.arrays})
                own = {name: _encode(file, name, contents, root / drafts[name]) for name in contents.cameras}
                listed = {SETUP: _text(file.attrs.get(SETUP)), "source_file": path.name}
                instructions = _instructions(file, instruction)
            if set(instructions) != {instruction}:
                kept_own.append(writer.episodes)
            videos = {layout.video_key(name): (read_video_index(root, drafts[name]), 0) for name in own}
            writer.add(
                EpisodeSlice(
                    rows, instructions, videos, listed=listed | _flat(_picture_stats(own, len(rows)))
                )
            )
            for name in own:
                counts[name] += own[name]
                (root / drafts[name]).unlink()
            on_progress(Progress(writer.episodes, len(paths)))
        writer.finish(
            _picture_stats(counts, writer.frames), Derivation(tool="import", simulated=contents.simulated)
        )
    notes = [f"Left out what is not in the ALOHA layout: {', '.join(sorted(unused))}."] if unused else []
    if instruction is not None and kept_own:
        notes.append(f"Kept the files' own instruction in {named(kept_own)}. `relabel` can change it.")
    return Written(out, writer.episodes, writer.frames, tuple(notes))


def _episode_files(source: Path) -> list[Path]:
    """The HDF5 files in numerical order, so that `episode_10` follows `episode_9`."""
    if source.is_file():
        return [source]
    paths = [path for path in source.glob("[!.]*") if path.suffix.lower() in _SUFFIXES]
    if not paths:
        raise ProctorError(f"{source} has no .hdf5 or .h5 files. Give the folder that holds episode_0.hdf5.")
    return sorted(
        paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name.casefold())
    )


def _check_files(
    paths: Sequence[Path], fps: int | None, instruction: str | None
) -> tuple[_Contents, set[str]]:
    """Check every file before any is encoded, since encoding is slow.

    Returns their common contents, and the names of unused arrays.
    """
    first, unused = None, set[str]()
    for path in paths:
        with _opened(path) as file:
            contents = _contents(file, fps)
            _instructions(file, instruction)
            known = {*aloha.ARRAYS.values(), aloha.LENGTHS, aloha.INSTRUCTIONS}
            known |= {f"{aloha.IMAGES}/{name}" for name in contents.cameras}
            unused |= set(_array_names(file)) - known
        first = first or contents
        for name, value in vars(contents).items():
            if value != vars(first)[name]:
                raise ProctorError(
                    f"{path} differs from {paths[0].name} in its {name.replace('_', ' ')}: {value}, against "
                    f"{vars(first)[name]}. Import each rig's episodes by themselves."
                )
    assert first
    return first, unused


def _contents(file: h5py.File, fps: int | None) -> _Contents:
    present = _array_names(file)
    for key in (layout.STATE, layout.ACTION):
        if aloha.ARRAYS[key] not in present:
            raise ValueError(f"it has no /{aloha.ARRAYS[key]}")
    refuse_newer(file.attrs.get("format_version"), layout.FORMAT_VERSION, file.filename)
    rate = float(file.attrs.get("fps", fps or 0))
    if rate < 1:
        raise ProctorError(f"{file.filename} does not say its rate. Give it as --fps: ALOHA records at 50.")
    if rate % 1:
        raise ValueError(f"its rate is {rate:g}, and LeRobot needs a whole number")
    if fps not in (None, rate):
        raise ProctorError(f"{file.filename} says that its rate is {rate:g}. Leave --fps out.")
    length, arrays, cameras = len(file["action"]), {}, {}
    limits.EPISODE_ROWS.check(length, file.filename)
    for key, name in aloha.ARRAYS.items():
        if name in present and aloha.DERIVED not in file[name].attrs:
            arrays[key] = _feature(file[name], length)
    for name in present:
        if name.startswith(f"{aloha.IMAGES}/") and "depth" not in name:
            cameras[name.removeprefix(f"{aloha.IMAGES}/")] = _camera(file[name], length)
    simulated = (
        bool(file.attrs["sim"]) if "sim" in file.attrs and not file.attrs.get(aloha.SIM_UNKNOWN) else None
    )
    return _Contents(int(rate), _text(file.attrs.get("robot_type")), simulated, arrays, cameras)


def _array_names(file: h5py.File) -> list[str]:
    """The names of the file's arrays. Links to other files are not followed."""
    names: list[str] = []
    file.visit(names.append)
    return [name for name in names if isinstance(file[name], h5py.Dataset) and not file[name].external]


def _feature(array: h5py.Dataset, length: int) -> dict[str, Any]:
    if array.ndim != 2 or not array.size or len(array) != length or array.dtype.kind not in "fiu":
        raise ValueError(
            f"{array.name} is {array.dtype} of shape {array.shape}, not {length} rows of numbers"
        )
    _check_unpacked(array, array.size)
    if not np.isfinite(array[()]).all():
        raise ValueError(f"{array.name} has values that are not finite")
    stated = _Stated.model_validate_json(array.attrs.get("feature", "{}"))
    units = {"units": stated.units} if stated.units else {}
    return {"dtype": array.dtype.name, "shape": [array.shape[1]], "names": stated.names, **units}


def _camera(array: h5py.Dataset, length: int) -> CameraSpec:
    if not re.fullmatch(rf"/{aloha.IMAGES}/\w[\w.-]*", array.name):
        raise ValueError(f"{array.name} needs a name of letters, digits, '_', '-' and '.'")
    if len(array) != length:
        raise ValueError(f"{array.name} has {len(array)} pictures for {length} actions")
    _check_unpacked(array, math.prod(array.shape[1:]))
    if array.ndim > 2:
        limits.PICTURE_PIXELS.check(math.prod(array.shape[1:3]), _named(array))
    height, width, _ = _pixels(array, 0).shape
    if not height * width or height % 2 or width % 2:
        raise ValueError(f"{array.name} is {width}x{height}, and H.264 needs an even width and height")
    return CameraSpec(width=width, height=height)


def _check_unpacked(array: h5py.Dataset, values: int) -> None:
    """Refuse an array that needs too much memory. HDF5 unpacks a whole chunk to read any of it."""
    most = max(values, math.prod(array.chunks or ()))
    limits.ARRAY_BYTES.check(most * array.dtype.itemsize, _named(array))


def _named(array: h5py.Dataset) -> str:
    return f"{array.name} in {array.file.filename}"


def _pixels(array: h5py.Dataset, row: int) -> NDArray[np.uint8]:
    pixels = np.asarray(array[row]) if array.ndim > 2 else aloha.from_jpeg(bytes(array[row]), _named(array))
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,):
        raise ValueError(
            f"{array.name} is {array.dtype} of shape {array.shape}, not uint8 of rows x height x width x 3"
        )
    return pixels


def _encode(file: h5py.File, name: str, contents: _Contents, path: Path) -> NDArray[np.int64]:
    """Encode one camera's images as a video. Returns how many sampled pixels had each level."""
    array, camera = file[aloha.IMAGES][name], contents.cameras[name]
    with closing(ColourEncoder(path, camera, contents.fps)) as encoder:
        for row in range(len(array)):
            if (pixels := _pixels(array, row)).shape[:2] != (camera.height, camera.width):
                raise ValueError(f"{array.name} changes size at row {row}")
            encoder.wait_for_room()
            encoder.add(Frame(pixels, captured_ns=0))
        encoder.finish().result()
    return encoder.pixel_counts


def _instructions(file: h5py.File, fallback: str | None) -> list[str]:
    length = len(file["action"])
    if aloha.INSTRUCTIONS in _array_names(file) and file[aloha.INSTRUCTIONS].shape == (length,):
        _check_unpacked(file[aloha.INSTRUCTIONS], length)
        return list(file[aloha.INSTRUCTIONS].asstr()[()])
    instruction = _text(file.attrs.get("instruction", fallback))
    if instruction is None:
        raise ProctorError(f"{file.filename} has no instruction. Give one with --instruction.")
    return [instruction] * length


def _text(attribute: object) -> str | None:
    return (
        attribute.decode() if isinstance(attribute, bytes) else None if attribute is None else str(attribute)
    )


def _column(values: NDArray[Any]) -> pa.Array:
    flat, width = pa.array(values.astype(values.dtype.name).ravel()), values.shape[1]
    return flat if width == 1 else pa.FixedSizeListArray.from_arrays(flat, width)


def _picture_stats(counts: dict[str, NDArray[np.int64]], frames: int) -> dict[str, dict[str, list[Any]]]:
    levels = np.arange(256, dtype=np.float64) / 255
    distributions = {
        layout.video_key(name): [stats.Distribution.of_counts(levels, channel) for channel in channels]
        for name, channels in counts.items()
    }
    return stats.for_lerobot(distributions, frames)


def _flat(summaries: dict[str, dict[str, list[Any]]]) -> dict[str, Any]:
    return {f"stats/{key}/{name}": value for key, own in summaries.items() for name, value in own.items()}


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r") as file:
            yield file
    except (OSError, ValueError, TypeError, KeyError, RuntimeError) as error:
        raise ProctorError(f"Cannot import {path}: {error}. Mend it, or move it out of the folder.") from None
