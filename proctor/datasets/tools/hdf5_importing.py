"""`proctor dataset import`, for HDF5 files."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from proctor.core import limits
from proctor.core.arm import CameraSpec
from proctor.core.errors import ProctorError
from proctor.core.progress import OnProgress
from proctor.core.utils.words import counted
from proctor.core.values import Frozen
from proctor.datasets import layout
from proctor.datasets.tools import aloha
from proctor.datasets.tools.findings import named
from proctor.datasets.tools.hdf5_layouts import Hdf5Episode, described, find_episodes, require_small
from proctor.datasets.tools.importing import (
    SOURCE_FILE,
    Contents,
    SourceEpisode,
    camera_spec,
    visible_files,
    write_imported,
)
from proctor.datasets.tools.metadata import SETUP
from proctor.datasets.tools.output import Written

SUFFIXES = (".hdf5", ".h5")
_NEEDED = (layout.STATE, layout.ACTION)
_TURNED = (
    "Turned the pictures by 180 degrees. LIBERO stores them upside down, and LeRobot and openpi turn them so "
    "when they run a policy in it."
)


class _Stated(Frozen, extra="ignore"):
    """The names and units that `export` stores with an array."""

    names: Any = None
    units: list[str] | None = None


@dataclass(frozen=True)
class FilesSurvey:
    """What the files hold, found before any picture is encoded."""

    contents: Contents
    episodes: int
    notes: list[str]


def import_files(
    source: Path, out: Path, fps: int | None, instruction: str | None, on_progress: OnProgress
) -> Written:
    paths = _episode_files(source)
    survey = survey_files(paths, fps, instruction)

    def episodes() -> Iterator[SourceEpisode]:
        for path in paths:
            name = path.name if path == source else path.relative_to(source).as_posix()
            with _explaining(path), h5py.File(path, "r") as file:
                for found in find_episodes(file):
                    if not found.left_out:
                        yield _read(found, survey.contents, path, name, instruction)

    return write_imported(survey.contents, episodes(), survey.episodes, out, survey.notes, on_progress)


def _episode_files(source: Path) -> list[Path]:
    """A folder's own HDF5 files or, if it has none, those of its subfolders."""
    if source.is_file():
        return [source]
    if not (paths := visible_files(source, SUFFIXES)):
        raise ProctorError(f"{source} has no .hdf5 or .h5 files. Give the folder that holds episode_0.hdf5.")
    return [path for path in paths if path.parent == source] or paths


def survey_files(paths: Sequence[Path], fps: int | None, instruction: str | None) -> FilesSurvey:
    """Check every file before any is encoded, since encoding is slow."""
    first: Contents | None = None
    total, unused, kept_own, notes = 0, set[str](), [], dict[str, None]()
    left_out: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        with _explaining(path), h5py.File(path, "r") as file:
            for found in find_episodes(file):
                where = f"{found.name} of {path}" if found.name else str(path)
                if found.left_out:
                    left_out[found.left_out].append(where)
                    continue
                contents = _contents(found, fps, where)
                if set(_instructions(found, instruction, where)) != {instruction}:
                    kept_own.append(total)
                first = first or contents
                shared = [
                    key for key, f in first.arrays.items() if key in _NEEDED or contents.arrays.get(key) == f
                ]
                unused |= found.unused | (first.arrays.keys() | found.arrays.keys()).difference(shared)
                first, contents = (
                    replace(c, arrays={k: c.arrays[k] for k in shared}) for c in (first, contents)
                )
                contents.require_like(first, where, paths[0].name)
                notes |= dict.fromkeys(_layout_notes(found))
                total += 1
    for reason, names in left_out.items():
        notes[f"Left out demonstrations that {reason}: {len(names):,}, such as {names[0]}."] = None
    if not first:
        raise ProctorError(f"Nothing is left to import from {counted(len(paths), 'file')}. {' '.join(notes)}")
    if unused:
        notes[
            f"Left out what has no place, or is not alike in all episodes: {', '.join(sorted(unused))}."
        ] = None
    if instruction is not None and kept_own:
        notes[f"Kept the files' own instruction in {named(kept_own)}. `relabel` can change it."] = None
    return FilesSurvey(first, total, list(notes))


def _layout_notes(found: Hdf5Episode) -> Iterator[str]:
    if found.name:
        yield f"{layout.STATE} is {', '.join(map(_last_name, found.arrays[layout.STATE]))}."
    if found.upside_down and found.cameras:
        yield _TURNED


def _contents(found: Hdf5Episode, fps: int | None, where: str) -> Contents:
    rate = float(fps or 0) if found.rate is None else float(found.rate)
    if rate < 1:
        usual = "robosuite runs at 20" if found.name else "ALOHA records at 50"
        raise ProctorError(f"{where} does not say its rate. Give it as --fps: {usual}.")
    # A simulator states its period, which is rounded.
    if not math.isfinite(rate) or not math.isclose(rate, round(rate), rel_tol=1e-4):
        raise ValueError(f"its rate is {rate:g}, and LeRobot needs a whole number")
    if fps not in (None, round(rate)):
        raise ProctorError(f"{where} says that its rate is {rate:g}. Leave --fps out.")
    length = _length(found)
    limits.EPISODE_ROWS.check(length, where)
    arrays = {key: _feature(found.arrays[key], length, bool(found.name)) for key in _NEEDED}
    for key in (key for key in found.arrays if key not in _NEEDED):
        with suppress(
            ValueError
        ):  # Recorders fill these with NaN, or leave them empty, where there is no sensor.
            arrays[key] = _feature(found.arrays[key], length, False)
    cameras = {name: _camera(name, array, length) for name, array in found.cameras.items()}
    return Contents(round(rate), found.robot_type, found.simulated, arrays, cameras)


def _length(found: Hdf5Episode) -> int:
    return len(found.arrays[layout.ACTION][0])


def _feature(parts: Sequence[h5py.Dataset], length: int, named_by_array: bool) -> dict[str, Any]:
    names = []
    for array in parts:
        if (
            array.ndim not in (1, 2)
            or not array.size
            or len(array) != length
            or array.dtype.kind not in "fiub"
        ):
            raise ValueError(
                f"{array.name} is {array.dtype} of shape {array.shape}, not {length} rows of numbers"
            )
        require_small(array, array.size)
        limits.FEATURE_VALUES.check(array.size // length, described(array))
        if not np.isfinite(array[()]).all():
            raise ValueError(f"{array.name} has values that are not finite")
        names += [f"{_last_name(array)}.{place}" for place in range(array.size // length)]
    stated = _Stated.model_validate_json(parts[0].attrs.get("feature", "{}"))
    return {
        "dtype": np.result_type(*(array.dtype for array in parts)).name,
        "shape": [len(names)],
        "names": names if named_by_array else stated.names,
        **({"units": stated.units} if stated.units else {}),
    }


def _last_name(array: h5py.Dataset) -> str:
    return str(array.name).rpartition("/")[2]


def _camera(name: str, array: h5py.Dataset, length: int) -> CameraSpec:
    if len(array) != length:
        raise ValueError(f"{array.name} has {len(array)} pictures for {length} actions")
    require_small(array, math.prod(array.shape[1:]))
    if array.ndim > 2:
        limits.PICTURE_PIXELS.check(math.prod(sorted(array.shape[1:])[-2:]), described(array))
    height, width, _ = _pixels(array, 0).shape
    return camera_spec(name, width, height)


def _pixels(array: h5py.Dataset, row: int) -> NDArray[np.uint8]:
    """A picture as RGB, from a JPEG, or from grey, RGB or RGBA with the channels first or last."""
    if array.ndim <= 2:
        return aloha.from_jpeg(bytes(array[row]), described(array))
    pixels: NDArray[Any] = np.atleast_3d(array[row])
    pixels = np.moveaxis(pixels, 0, -1) if len(pixels) <= 4 < pixels.shape[-1] else pixels
    if pixels.dtype != np.uint8 or pixels.shape[2:] not in ((1,), (3,), (4,)):
        raise ValueError(
            f"{array.name} is {array.dtype} of shape {array.shape}, not uint8 of rows x height x width x 3"
        )
    return pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels[..., :3]


def _instructions(found: Hdf5Episode, fallback: str | None, where: str) -> list[str]:
    texts = found.instructions if any(found.instructions) or fallback is None else [fallback]
    if not texts:
        raise ProctorError(f"{where} has no instruction. Give one with --instruction.")
    return texts * _length(found) if len(texts) == 1 else texts


def _read(
    found: Hdf5Episode, contents: Contents, path: Path, name: str, fallback: str | None
) -> SourceEpisode:
    length = _length(found)

    def pictures() -> Iterator[tuple[str, NDArray[np.uint8]]]:
        with _explaining(path):
            for row in range(length):
                for camera, array in found.cameras.items():
                    spec = contents.cameras[camera]
                    if (pixels := _pixels(array, row)).shape[:2] != (spec.height, spec.width):
                        raise ValueError(f"{array.name} changes size at row {row}")
                    yield camera, pixels[::-1, ::-1] if found.upside_down else pixels

    return SourceEpisode(
        {key: np.column_stack([array[()] for array in found.arrays[key]]) for key in contents.arrays},
        pictures(),
        _instructions(found, fallback, name),
        {SETUP: found.setup, SOURCE_FILE: f"{name}/{found.name}" if found.name else name},
    )


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, TypeError, KeyError, RuntimeError) as error:
        raise ProctorError(f"Cannot import {path}: {error}. Mend it, or move it out of the folder.") from None
