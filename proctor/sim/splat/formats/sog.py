"""SOG: WebP images and a `meta.json`, zipped or in a folder.

gsply decodes versions 1 and 2, but checks no sizes. What version 3 changes is decoded here.
"""

import io
import json
import warnings
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import gsply
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.special import expit

from proctor.core.errors import ProctorError
from proctor.core.utils.files import read_json
from proctor.sim.splat.formats.decoding import LoadedScene, check_count, damaged
from proctor.sim.splat.gaussians import MAX_SH_DEGREE, Gaussians

META = "meta.json"
_MAX_META_BYTES = 1 << 20
_PALETTE_PIXELS = 15 * 2**16
_MOST_PER_PALETTE_ENTRY = 24
_CODEBOOK_SIZE = 256
_PARTS = ("means", "quats", "scales", "sh0", "shN")
_OPAQUE_BYTE = 204

type Read = Callable[[str, int], bytes]
"""Reads up to the given number of bytes of the named member."""


def files_of_sog(path: Path) -> list[Path]:
    """The files of the SOG at a `meta.json` or a bundle, whether or not they exist."""
    if path.name != META or not path.is_file():
        return [path]
    meta = read_json(path, "Download or export it again.")
    try:
        names = {Path(name).name for part in _PARTS if part in meta for name in meta[part]["files"]}
    except (KeyError, TypeError):
        raise damaged(f"{path} does not list its images") from None
    return [path, *(path.parent / name for name in sorted(names))]


def read_sog_folder(folder: Path) -> LoadedScene:
    def read(name: str, limit_bytes: int) -> bytes:
        if not (folder / name).is_file():
            raise ProctorError(f"{name} is missing. Keep a SOG's {META} and its images in one folder.")
        with (folder / name).open("rb") as file:
            return file.read(limit_bytes)

    if not (folder / META).exists():
        raise ProctorError(f"it is a folder with no {META}, so it is not a SOG. Name the scene's file.")
    return _decode(read, sum(path.stat().st_size for path in folder.iterdir() if path.is_file()))


def read_sog_zip(path: Path) -> LoadedScene:
    try:
        with zipfile.ZipFile(path) as archive:
            # Zipping a folder by hand puts its name in front of each member's.
            members = [PurePosixPath(name) for name in archive.namelist()]
            folders = [member.parent for member in members if member.name == META]
            if len(folders) != 1:
                raise ProctorError("it is a zip, but not of one SOG. Unpack it, and name the scene inside.")

            def read(name: str, limit_bytes: int) -> bytes:
                if folders[0] / name not in members:
                    raise damaged(f"{name} is missing")
                with archive.open(archive.infolist()[members.index(folders[0] / name)]) as file:
                    return file.read(limit_bytes)

            return _decode(read, path.stat().st_size)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise damaged(error) from None


def _decode(read: Read, stored_bytes: int) -> LoadedScene:
    try:
        meta, images = _checked_members(read, stored_bytes)
        decode = _decode_version_3 if meta.get("version") == 3 else _decode_with_gsply
        return LoadedScene(decode(meta, images))
    except KeyError as error:
        raise damaged(f"its {META} has no {error}") from None
    except (ValueError, TypeError, IndexError, AttributeError, RuntimeError, OverflowError) as error:
        raise damaged(error) from None


def _decode_with_gsply(meta: dict[str, Any], images: dict[str, bytes]) -> Gaussians:
    bundle = io.BytesIO()
    with zipfile.ZipFile(bundle, "w") as archive:
        for name, content in (images | {META: json.dumps(meta).encode()}).items():
            archive.writestr(name, content)
    data = gsply.sogread(bundle.getvalue())
    sh = np.concatenate([data.sh0[:, None], data.shN], axis=1)
    return Gaussians(data.means, data.quats, np.exp(data.scales), expit(data.opacities), sh)


def _decode_version_3(meta: dict[str, Any], images: dict[str, bytes]) -> Gaussians:
    """Positions, scales and base colours are as in version 2. Rotations, opacities and the palette differ."""

    def pixels(part: str, number: int = 0) -> NDArray[np.uint8]:
        try:
            image = Image.open(io.BytesIO(images[meta[part]["files"][number]])).convert("RGBA")
        except OSError:
            raise damaged(f"its image of {part} is not a whole WebP image") from None
        return np.asarray(image).reshape(-1, 4)

    base = _decode_with_gsply({key: meta[key] for key in meta.keys() - {"shN"}} | {"version": 2}, images)
    count, sh = len(base), base.sh
    # A rotation is its axis times its angle in half turns.
    turns = (pixels("quats")[:count, :3] - np.float32(128)) / 127
    halves = np.linalg.norm(turns, axis=1, keepdims=True) / 2
    quats = np.c_[np.cos(np.pi * halves), turns * np.pi / 2 * np.sinc(halves)]
    # The format allows more than 1, and tells a renderer without a profile for that to clamp it.
    opacities = np.square(pixels("sh0")[:count, 3] / np.float32(_OPAQUE_BYTE)).clip(max=1)
    if "shN" in meta:
        if (degree := meta["shN"]["bands"]) not in range(1, MAX_SH_DEGREE + 1):
            raise damaged(f"it has {degree!r} bands of spherical harmonics")
        palette = pixels("shN")[:, :3].reshape(-1, degree * (degree + 2), 3)
        labels = pixels("shN", 1)[:count, :3] @ np.array([1, 2**8, 2**16])
        sh = np.concatenate([sh, np.array(meta["shN"]["codebook"], np.float32)[palette[labels]]], axis=1)
    antialiased = meta.get("model") == "antialiased"
    return replace(base, quats=quats, opacities=opacities, sh=sh, antialiased=antialiased)


def _checked_members(read: Read, stored_bytes: int) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The metadata and the images by name, once they are known to be of a safe size."""
    meta = json.loads(read(META, _MAX_META_BYTES))
    version = meta.get("version")
    if version not in (None, 2, 3):
        raise ProctorError(f"it is SOG version {version!r}, and versions 1 to 3 are read. Convert it to PLY.")
    count = meta["count"] if version else meta["means"]["shape"][0]
    if type(count) is not int:
        raise damaged(f"its count is {count!r}")
    check_count(count, stored_bytes)
    parts = [meta[name] for name in _PARTS if name != "shN" or name in meta]
    _check_ranges(meta, version)
    max_pixels = 2 * count + _PALETTE_PIXELS
    if version == 3 and "shN" in meta:
        max_pixels += _MOST_PER_PALETTE_ENTRY * min(count, meta["shN"]["count"])
    images = {}
    for name in {name for part in parts for name in part["files"][:2]}:
        if Path(name).name != name:
            raise damaged(f"its {META} names {name!r}, which is outside its folder")
        images[name] = read(name, 5 * max_pixels)
        _check_image(name, images[name], max_pixels)
    return meta, images


def _check_ranges(meta: dict[str, Any], version: int | None) -> None:
    """gsply would read past the end of a short list."""
    if not version:
        for name, size in (("scales", 3), ("sh0", 4)):
            if any(np.shape(meta[name][end]) != (size,) for end in ("mins", "maxs")):
                raise damaged(f"its range of {name} does not have {size} numbers")
        return
    for name in {"scales", "sh0", "shN"} & meta.keys():
        codebook = np.array(meta[name]["codebook"], float).ravel().tolist()
        # A small scene may need fewer entries. A Gaussian that names a missing one is dropped.
        meta[name]["codebook"] = codebook + [np.nan] * (_CODEBOOK_SIZE - len(codebook))
    if "shN" in meta:
        meta["shN"]["count"] = int(meta["shN"].get("count", 2**16))


def _check_image(name: str, content: bytes, max_pixels: int) -> None:
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(io.BytesIO(content), formats=["WEBP"]) as image,
        ):
            sound = image.width * image.height <= max_pixels and getattr(image, "n_frames", 1) == 1
    except (OSError, Image.DecompressionBombError):
        raise damaged(f"{name} is not a whole WebP image") from None
    if not sound:
        raise damaged(f"{name} is far larger than its Gaussians need")
