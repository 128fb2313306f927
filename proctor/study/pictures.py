"""pictures/: the pictures that came with a study's trials, each named by a hash of its bytes."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from proctor.core import limits
from proctor.core.chat import Picture
from proctor.core.errors import ProctorError
from proctor.core.utils import durable
from proctor.core.utils.files import read_bytes

PICTURES_FOLDER = "pictures"


def store_pictures(root: Path, pictures: Iterable[Picture]) -> None:
    for picture in pictures:
        durable.make_folder(root / PICTURES_FOLDER)
        durable.write_bytes(root / PICTURES_FOLDER / picture.name, picture.data)


def stored_pictures(root: Path, files: Mapping[str, str]) -> dict[str, Picture]:
    """The pictures that a `Trial.pictures` names. Each is checked against its hash."""
    return {name: _stored(root, file) for name, file in files.items()}


def _stored(root: Path, file: str) -> Picture:
    path = root / PICTURES_FOLDER / Path(file).name
    if path.is_file():
        picture = Picture(read_bytes(path, limits.PICTURE_BYTES), "png" if path.suffix == ".png" else "jpeg")
        if picture.name == file:
            return picture
    raise ProctorError(f"{path} is missing or has been changed. Restore it from a copy of the study.")
