"""Reads a splat file of any supported format.

The format is detected mainly from the content, not the name.
"""

import codecs
from dataclasses import replace
from pathlib import Path

import numpy as np

from proctor.core.errors import ProctorError, unknown
from proctor.core.limits import SPLAT_BYTES
from proctor.sim.splat.extra import require_splat_extra
from proctor.sim.splat.formats.decoding import LoadedScene, damaged
from proctor.sim.splat.formats.dot_splat import looks_like_rows, read_splat
from proctor.sim.splat.formats.ply import read_ply
from proctor.sim.splat.gaussians import MAX_MAGNITUDE, Gaussians

__all__ = ["LoadedScene", "is_streamed", "load", "whole_of"]

SPZ_AXES = ("rub", "rdf")
_FORMATS = "PLY, compressed PLY, .splat, SPZ or SOG"
_SAMPLE_BYTES = 1 << 16
_FOREIGN = {
    b"version https://git-lfs": "a Git LFS pointer. Run `git lfs pull` to get the scene",
    b"<!doctype html": "a web page. Download the scene itself",
    b"<html": "a web page. Download the scene itself",
    b"gltf": f"a glTF model. If it holds splats, convert it to {_FORMATS}",
    b"lasf": "a LAS point cloud. Give a trained splat scene",
    b"astm-e57": "an E57 point cloud. Give a trained splat scene",
    b"\x89png": "a PNG image. Give a trained splat scene",
    b"\xff\xd8\xff": "a JPEG image. Give a trained splat scene",
    b"riff": "an image or a video. For a SOG's image, name its folder",
}


def load(path: Path, spz_axes: str = "rub", level: int | None = None) -> LoadedScene:
    """Reads a splat file. Positions keep the file's frame and units, except that SPZ is rotated to match PLY.

    `spz_axes` is how an SPZ was written: `rub` as its specification says, or `rdf` if it is as PLY already.
    `level` chooses a streamed SOG's level of detail. By default it is the finest that can be read.
    """
    if spz_axes.lower() not in SPZ_AXES:
        raise unknown("SPZ axes", spz_axes, SPZ_AXES)
    require_splat_extra()
    try:
        # Values that overflow or are not numbers are counted and dropped.
        with np.errstate(all="ignore"):
            return _valid_rows(_read(path, spz_axes.lower(), level))
    except ProctorError as error:
        raise ProctorError(f"Cannot read {path}: {error}") from None
    except OSError as error:
        raise ProctorError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except MemoryError:
        raise ProctorError(
            f"Cannot read {path}: it does not fit in memory. Crop or thin the scene."
        ) from None


def whole_of(path: Path) -> Path:
    """The file or folder that holds all of the scene: for a SOG's JSON file, its folder."""
    return path.parent if path.name in ("meta.json", "lod-meta.json") else path


def is_streamed(path: Path) -> bool:
    if path.name == "lod-meta.json":
        return True
    return (path / "lod-meta.json").is_file() and not (path / "meta.json").exists()


def _read(path: Path, spz_axes: str, level: int | None) -> LoadedScene:
    from proctor.sim.splat.formats.sog import META, read_sog_folder, read_sog_zip
    from proctor.sim.splat.formats.spz import read_spz
    from proctor.sim.splat.formats.streamed_sog import StreamedSog, notes_on_a_part

    size_bytes, whole = path.stat().st_size, whole_of(path)
    if is_streamed(path):
        return StreamedSog.open(whole).read(level)
    if level is not None:
        raise ProctorError("it is not a streamed SOG, so it has no levels of detail. Leave out --level.")
    if whole.is_dir():
        return replace(read_sog_folder(whole), notes=tuple(notes_on_a_part(whole / META)))
    if not size_bytes:
        raise damaged("it is empty")
    SPLAT_BYTES.check(size_bytes, "it")
    with path.open("rb") as file:
        start = file.read(_SAMPLE_BYTES)
    if start.removeprefix(codecs.BOM_UTF8).startswith((b"ply\n", b"ply\r")):
        return read_ply(path)
    if start.startswith(b"PK\x03\x04"):
        return replace(read_sog_zip(path), notes=tuple(notes_on_a_part(path)))
    if start.startswith((b"NGSP", b"\x1f\x8b\x08")):
        return read_spz(path, spz_axes)
    if path.suffix.lower() == ".splat" and looks_like_rows(start):
        return read_splat(path)
    for magic, kind in _FOREIGN.items():
        if start.lstrip().lower().startswith(magic):
            raise ProctorError(f"it is {kind}.")
    raise ProctorError(f"its contents are not {_FORMATS}. Convert it to one of those, with that name ending.")


def _valid_rows(loaded: LoadedScene) -> LoadedScene:
    scene, notes = loaded.gaussians, list(loaded.notes)
    lengths = np.linalg.norm(scene.quats, axis=1, keepdims=True)
    arrays = [scene.means, scene.quats / lengths, scene.scales, scene.opacities, scene.sh]
    sound = np.isfinite(lengths[:, 0])
    for array in arrays:
        if not -MAX_MAGNITUDE < array.min() <= array.max() < MAX_MAGNITUDE:
            sound &= (abs(array) < MAX_MAGNITUDE).reshape(len(scene), -1).all(axis=1)
    if not sound.any():
        raise damaged("none of its Gaussians has finite values and a rotation")
    if not sound.all():
        arrays = [array[sound] for array in arrays]
        notes.append(
            f"Dropped {len(scene) - sound.sum():,} of {len(scene):,} Gaussians, for a value that is not a "
            "finite number or a rotation of zero length."
        )
    means, quats, scales, opacities, sh = (np.ascontiguousarray(array, np.float32) for array in arrays)
    scene = replace(scene, means=means, quats=quats, scales=scales, opacities=opacities, sh=sh)
    return replace(loaded, gaussians=scene, notes=(*notes, *_precision_notes(scene)))


def _precision_notes(scene: Gaussians) -> list[str]:
    sample = slice(None, None, 1 + len(scene) // 10_000)
    distance = np.median(abs(scene.means[sample]).max(axis=1))
    if np.spacing(distance) < np.median(scene.scales[sample].max(axis=1)) / 4:
        return []
    return [
        f"The scene is {distance:,.0f} units from the origin, where positions are rounded to "
        f"{np.spacing(distance):.2g} units and pictures may show bands. Export it again around the origin."
    ]
