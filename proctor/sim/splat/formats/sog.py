"""SOG: WebP images and a `meta.json`, zipped or in a folder. gsply decodes it, but checks no sizes."""

import io
import json
import warnings
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

import gsply
import numpy as np
from PIL import Image
from scipy.special import expit

from proctor.core.errors import ProctorError
from proctor.sim.splat.formats.decoding import LoadedScene, check_count, damaged
from proctor.sim.splat.gaussians import Gaussians

_META = "meta.json"
_MAX_META_BYTES = 1 << 20
_PALETTE_PIXELS = 15 * 2**16
_CODEBOOK_SIZE = 256
_PARTS = ("means", "quats", "scales", "sh0", "shN")
_LEVELS = (
    "it lists several levels of detail. Give the folder of one level, or export one SOG of the whole scene."
)

type Read = Callable[[str, int], bytes]
"""Reads up to the given number of bytes of the named member."""


def read_sog_folder(folder: Path) -> LoadedScene:
    def read(name: str, limit_bytes: int) -> bytes:
        if not (folder / name).is_file():
            raise ProctorError(f"{name} is missing. Keep a SOG's {_META} and its images in one folder.")
        with (folder / name).open("rb") as file:
            return file.read(limit_bytes)

    if not (folder / _META).exists():
        if (folder / "lod-meta.json").exists():
            raise ProctorError(_LEVELS)
        raise ProctorError(f"it is a folder with no {_META}, so it is not a SOG. Name the scene's file.")
    return _decode(read, sum(path.stat().st_size for path in folder.iterdir() if path.is_file()))


def read_sog_zip(path: Path) -> LoadedScene:
    try:
        with zipfile.ZipFile(path) as archive:
            # Zipping a folder by hand puts its name in front of each member's.
            members = [PurePosixPath(name) for name in archive.namelist()]
            folders = [member.parent for member in members if member.name == _META]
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
        data = gsply.sogread(_checked_bundle(read, stored_bytes))
    except KeyError as error:
        raise damaged(f"its {_META} has no {error}") from None
    except (ValueError, TypeError, IndexError, AttributeError, RuntimeError, OverflowError) as error:
        raise damaged(error) from None
    sh = np.concatenate([data.sh0[:, None], data.shN], axis=1)
    return LoadedScene(Gaussians(data.means, data.quats, np.exp(data.scales), expit(data.opacities), sh))


def _checked_bundle(read: Read, stored_bytes: int) -> bytes:
    """The members that gsply needs, as a plain zip, once they are known to be of a safe size."""
    meta = json.loads(read(_META, _MAX_META_BYTES))
    version = meta.get("version")
    if version not in (None, 2):
        raise ProctorError(
            f"it is SOG version {version!r}, and versions 1 and 2 are read. Convert it to PLY."
        )
    count = meta["count"] if version else meta["means"]["shape"][0]
    if type(count) is not int:
        raise damaged(f"its count is {count!r}")
    check_count(count, stored_bytes)
    parts = [meta[name] for name in _PARTS if name != "shN" or name in meta]
    _check_ranges(meta, version)
    max_pixels = 2 * count + _PALETTE_PIXELS
    bundle = io.BytesIO()
    with zipfile.ZipFile(bundle, "w") as archive:
        archive.writestr(_META, json.dumps(meta))
        for name in {name for part in parts for name in part["files"][:2]}:
            if Path(name).name != name:
                raise damaged(f"its {_META} names {name!r}, which is outside its folder")
            image = read(name, 5 * max_pixels)
            _check_image(name, image, max_pixels)
            archive.writestr(name, image)
    return bundle.getvalue()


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
