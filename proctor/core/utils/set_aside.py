"""Where a repair puts the files that it takes out of a folder. It deletes none."""

import shlex
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from proctor.core.utils import durable
from proctor.core.utils.nested import listed

FOLDER = ".set_aside"
"""Hidden, so that LeRobot and the Hub pass it over in a dataset."""


def repair_command(root: Path) -> str:
    return f"`proctor repair {shlex.quote(str(root))}`"


def new_place(root: Path) -> Path:
    """The first numbered folder that no earlier repair has used."""
    return next(path for number in count(1) if not (path := root / FOLDER / str(number)).exists())


def set_aside(root: Path, paths: Sequence[Path], copies: Sequence[Path] = ()) -> str:
    """Move files and folders of `root` out of the way, in this order. Returns what to tell the user.

    `copies` are files that are about to be replaced. They stay in place until then, in case of a kill.
    """
    place, names = new_place(root), [path.relative_to(root) for path in paths]
    for name in names:
        durable.move(root / name, place / name)
    for name in (path.relative_to(root) for path in copies):
        durable.make_folder((place / name).parent)
        durable.write_bytes(place / name, (root / name).read_bytes())
        names.append(name)
    return f"Set aside in {place}:\n{listed([name.as_posix() for name in names])}"
