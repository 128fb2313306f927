"""Gives stock LeRobot's trainer a dataset that it can read."""

import shutil
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.core.progress import OnProgress
from proctor.datasets.decisions import Decisions
from proctor.datasets.tools import copying, features
from proctor.datasets.tools.fingerprint import fingerprint
from proctor.datasets.tools.metadata import DERIVATION
from proctor.datasets.tools.source import Dataset

_TOOL = "convert"


def is_trainable(dataset: Dataset) -> bool:
    """Whether LeRobot's trainer reads the dataset's folder rightly as it is."""
    info = dataset.info
    return not (
        info.is_v2
        or features.lerobot_keys(info)
        or dataset.hidden_files
        or dataset.has_task_column
        or any(key not in dataset.stats for key in info.joint_keys)
        or any(features.is_misdeclared(dataset, camera) for camera in dataset.cameras)
    )


def trainable(dataset: Dataset, out: Path, on_progress: OnProgress) -> Dataset:
    """The dataset itself if LeRobot's trainer can use it, or else a v3.0 copy in `out`.

    The copy has LeRobot's keys and the same episode numbers, and its videos are hard links. An earlier copy
    in `out` is reused if it has the same source, and replaced if not. Review's decisions are not applied.
    """
    if is_trainable(dataset):
        return dataset
    if list(dataset.indices) != list(range(len(dataset.indices))):
        raise ProctorError(
            f"{dataset.root} skips some episode numbers, which LeRobot cannot read. "
            "`proctor dataset merge` writes a copy that is numbered anew. Use that."
        )
    if (out / DERIVATION).exists() and (earlier := Dataset.open(out)).derivation.tool == _TOOL:
        if earlier.derivation.sources == (fingerprint(dataset.root),):
            return earlier
        shutil.rmtree(out)
    slices = (copying.whole_slice(dataset, episode, rows) for episode, rows in dataset.read())
    copying.rewrite(
        dataset, out, _TOOL, slices, tuple, on_progress, Decisions(), features.lerobot_keys(dataset.info)
    )
    return Dataset.open(out)
