"""The files of one table: camera views, first photographs and the scene last used.

Views and photographs are numbered and never rewritten, and the one with the highest number is used.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image
from pydantic import Field, ValidationError

from proctor.arm.reset_check.mismatch import Pixels
from proctor.arm.reset_check.projection import Size
from proctor.core.errors import ProctorError
from proctor.core.footprints import Point
from proctor.core.tabletop import Placement
from proctor.core.utils import durable
from proctor.core.utils.files import typed_path
from proctor.core.utils.pictures import as_jpeg
from proctor.core.values import Frozen

SOURCE_VARIABLE = "PROCTOR_TABLE"


class CameraView(Frozen):
    """What the camera saw when its position was accepted. The picture is saved beside this record."""

    version: Literal[1] = 1
    camera: str
    size: Size
    made_at: str
    position: str = Field(pattern=r"^\w+$")
    """An id that changes whenever the camera has moved, since earlier photographs no longer apply."""
    marks_px: tuple[Point, Point, Point, Point] | None
    """None unless the table was registered."""


class LastScene(Frozen):
    """The scene of the last attempt that was started on this table."""

    version: Literal[1] = 1
    key: str
    placements: tuple[Placement, ...]


class ReferenceImages:
    """The folder that stores one table's camera views, first photographs and last scene."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def view(self, camera: str, size: Size) -> tuple[CameraView, Pixels] | None:
        for path in reversed(_numbered(self.folder / "views", "json")):
            view = _read(CameraView, path)
            if (view.camera, view.size) == (camera, size):
                return view, _read_picture(path.with_suffix(".jpg"))
        return None

    def add_view(self, view: CameraView, pixels: Pixels) -> None:
        path = _next(self.folder / "views", "json")
        with _saving(path):
            _write_picture(path.with_suffix(".jpg"), pixels)
            durable.write_text(path, view.model_dump_json(indent=1))

    def photograph(self, view: CameraView, key: str) -> Pixels | None:
        paths = _numbered(self._photographs(view, key), "jpg")
        return _read_picture(paths[-1]) if paths else None

    def add_photograph(self, view: CameraView, key: str, pixels: Pixels) -> None:
        path = _next(self._photographs(view, key), "jpg")
        with _saving(path):
            _write_picture(path, pixels)

    def last_scene(self) -> LastScene | None:
        path = self.folder / "last_scene.json"
        return _read(LastScene, path) if path.exists() else None

    def set_last_scene(self, scene: LastScene) -> None:
        path = self.folder / "last_scene.json"
        with _saving(path):
            durable.write_text(path, scene.model_dump_json())

    def _photographs(self, view: CameraView, key: str) -> Path:
        return self.folder / "photographs" / view.position / key


def lab_reference_images() -> ReferenceImages:
    """The folder with the last registration that was made on a physical rig at this computer."""
    return ReferenceImages(
        Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "proctor", "table")
    )


def inherited_view(camera: str, size: Size, physical: bool) -> tuple[CameraView, Pixels] | None:
    """The view that a new study or dataset starts from."""
    source = os.environ.get(SOURCE_VARIABLE)
    if not source:
        return lab_reference_images().view(camera, size) if physical else None
    found = ReferenceImages(typed_path(source) / "table").view(camera, size)
    if found is None:
        raise ProctorError(
            f"{SOURCE_VARIABLE} names {source}, which has no view from the camera {camera!r} at "
            f"{size[0]}x{size[1]}. Name a dataset or study that was made with this camera, or unset it."
        )
    return found


def _numbered(folder: Path, suffix: str) -> list[Path]:
    paths = (path for path in folder.glob(f"*.{suffix}") if path.stem.isdecimal())
    return sorted(paths, key=lambda path: int(path.stem))


def _next(folder: Path, suffix: str) -> Path:
    last = max((int(path.stem) for path in _numbered(folder, suffix)), default=0)
    return folder / f"{last + 1}.{suffix}"


@contextmanager
def _saving(path: Path) -> Iterator[None]:
    try:
        durable.make_folder(path.parent)
        yield
    except OSError as error:
        raise ProctorError(f"Cannot save {path}: {error.strerror}. Check the disk, and try again.") from None


def _read[Model: Frozen](model: type[Model], path: Path) -> Model:
    try:
        return model.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        raise ProctorError(
            f"{path} is damaged, or is from a later Proctor. Upgrade Proctor, or delete the file."
        ) from None


def _read_picture(path: Path) -> Pixels:
    try:
        with Image.open(path, formats=["JPEG"]) as image:
            return np.asarray(image.convert("RGB"))
    except OSError:
        raise ProctorError(
            f"{path} is missing or damaged. Restore it, or delete {path.with_suffix('.*')}."
        ) from None


def _write_picture(path: Path, pixels: Pixels) -> None:
    durable.write_bytes(path, as_jpeg(pixels, quality=95, subsampling=0))
