"""Finds and names the checkpoints that a glob or a training run stands for."""

import glob
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.policies.lerobot.checkpoint import weights_folder

_FOLDERS_THAT_NAME_NOTHING = re.compile(r"pretrained_model|checkpoints|last")


def is_glob(location: str) -> bool:
    """A folder that really has such a name is not one."""
    return re.search(r"[*?[]", location) is not None and not Path(location).exists()


def glob_of_run(folder: Path) -> str | None:
    """The glob for all of a training run's checkpoints. None for a folder that is not a run."""
    if folder.name == "checkpoints" and not weights_folder(folder):
        folder = folder.parent
    weights = weights_folder(folder)
    if weights is None or not weights.is_relative_to(folder / "checkpoints"):
        return None
    return f"{glob.escape(str(folder.absolute()))}/checkpoints/*"


def matching_checkpoints(pattern: str, *, whole_runs: bool) -> list[Path]:
    """The checkpoints that a glob matches, by run and then by step.

    With `whole_runs`, a training run among them stands for all its checkpoints, and otherwise for its last.
    """
    matches = []
    for match in glob.glob(pattern, recursive=True):  # noqa: PTH207
        inner = glob_of_run(Path(match)) if whole_runs else None
        matches += [Path(path) for path in (glob.glob(inner) if inner else [match])]  # noqa: PTH207
    # A step whose weights are missing is kept, so that it is refused by name.
    found = [path for path in matches if weights_folder(path) or _is_step(path)]
    numbered = {_step_folder(path).parent for path in found if _step_folder(path).name.isdecimal()}
    by_weights: dict[Path, Path] = {}
    for path in sorted(found, key=_step_order):
        # `last` is a link to the newest step, or a copy of it.
        if not (_step_folder(path).name == "last" and _step_folder(path).parent in numbered):
            by_weights.setdefault((weights_folder(path) or path).resolve(), path)
    if not by_weights:
        raise ProctorError(
            f"No checkpoint matches {pattern}. A checkpoint's folder holds config.json or pretrained_model."
        )
    return list(by_weights.values())


def checkpoint_name(location: str | Path, folders_above: int = 0) -> str:
    """`outputs/act/checkpoints/020000/pretrained_model` is `act-020000`. With one folder above, it is
    `outputs-act-020000`.
    """
    parts = [
        part for part in Path(location).absolute().parts if not _FOLDERS_THAT_NAME_NOTHING.fullmatch(part)
    ]
    named = parts[1:] or parts  # The first is the root.
    return "-".join(named[-(1 + named[-1].isdigit() + folders_above) :])


def distinct_names(folders: Sequence[Path]) -> list[str]:
    """The checkpoints' names. Those that would be the same take in the names of the folders above them."""
    names = [checkpoint_name(folder) for folder in folders]
    for above in range(1, max((len(folder.absolute().parts) for folder in folders), default=0)):
        counts = Counter(name.casefold() for name in names)
        names = [
            checkpoint_name(folder, above) if counts[name.casefold()] > 1 else name
            for name, folder in zip(names, folders, strict=True)
        ]
    return names


def names_under(name: str, folders: Sequence[Path]) -> list[str]:
    """The names of checkpoints that the user has called `name`: `NAME-STEP`, if they are of one run."""
    steps = [_step_folder(folder) for folder in folders]
    of_one_run = len({step.parent for step in steps}) == 1
    return [f"{name}-{own}" for own in ([s.name for s in steps] if of_one_run else distinct_names(folders))]


def run_of(checkpoint: Path) -> Path | None:
    """The training run that a checkpoint's folder is a step of, if it is."""
    step = _step_folder(checkpoint)
    return step.parents[1] if step.parent.name == "checkpoints" else None


def _step_folder(path: Path) -> Path:
    return path.parent if path.name == "pretrained_model" else path


def _is_step(path: Path) -> bool:
    return path.is_dir() and path.name.isdecimal() and path.parent.name == "checkpoints"


def _step_order(path: Path) -> list[tuple[int, str]]:
    """Sorts numbers by value, since a run may outgrow the zeros that pad its steps."""
    pieces = re.split(r"(\d+)", str(path))
    return [(int(piece), "") if piece.isdecimal() else (-1, piece) for piece in pieces]
