"""What a LeRobot checkpoint records about its training data. None of the checkpoint's code is run."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat

from proctor.core.arm import Unit
from proctor.core.errors import ProctorError
from proctor.core.utils.files import read_json
from proctor.core.values import Frozen, parse
from proctor.datasets import layout
from proctor.policies.training_record import read_record

type Values = NDArray[np.float64]

_MOST_FILES_READ = 200
_ROUNDING = 0.01
"""A checkpoint may keep its statistics in bfloat16."""


@dataclass(frozen=True)
class TrainingRanges:
    """The ranges of the measured joints in a policy's training data, in the frame that an arm reports.

    Actions are not used, since they may be relative, or come from a leader with another calibration.
    """

    low: Values
    high: Values
    are_readings: bool
    """They are the least and greatest readings, and not quantiles or a spread about the mean."""
    surely_reached: tuple[Values, Values] | None = None
    """Where `low` and `high` may be a glitch or an estimate: a narrower range that the joints did cover."""


@dataclass(frozen=True)
class TrainingPoses:
    """Where the arm was in a policy's training data. Each part is None if the checkpoint cannot tell."""

    ranges: TrainingRanges | None = None
    start: Values | None = None


@dataclass(frozen=True)
class DatasetFacts:
    """A checkpoint's training dataset. All but its name is known only if it is on this computer."""

    name: str
    fps: float | None = None
    units: tuple[Unit, ...] | None = None
    """Proctor's recordings declare them, and LeRobot's do not."""
    cameras: tuple[str, ...] | None = None


class _DatasetSource(Frozen, extra="ignore"):
    repo_id: str | None = None
    root: str | None = None


class _DatasetFeature(Frozen, extra="ignore"):
    dtype: str = ""
    units: tuple[Unit, ...] | None = None


class _DatasetInfo(Frozen, extra="ignore"):
    fps: PositiveFloat
    features: dict[str, _DatasetFeature] = {}


@runtime_checkable
class HasTrainingPoses(Protocol):
    """A policy that may know where the arm was in its training data."""

    def training_poses(self, joints: int) -> TrainingPoses: ...


def training_poses(folder: Path, joints: int) -> TrainingPoses:
    record = read_record(folder)
    start = record.data.start_pose if record else None
    if start is None and (dataset := next(_named_datasets(folder), None)):
        start = start_pose(dataset)
    ranges = training_ranges(folder, joints)
    if start is None or len(start) != joints:
        return TrainingPoses(ranges)
    signs, offsets = _frame_conversion(folder, joints)
    return TrainingPoses(ranges, (np.array(start) - offsets) / signs)


def training_ranges(folder: Path, joints: int) -> TrainingRanges | None:
    stats = _saved_stats(folder)
    stats = {name: row for name, row in stats.items() if row.shape == (joints,) and np.isfinite(row).all()}
    if "mean" in stats and "std" in stats:
        stats |= {f"{count:+g} std": stats["mean"] + count * stats["std"] for count in (-2, -0.5, 0.5, 2)}
    signs, offsets = _frame_conversion(folder, joints)

    def first_of(*pairs: tuple[str, str]) -> tuple[Values, Values] | None:
        for low, high in pairs:
            if low in stats and high in stats:
                ends = np.sort([(stats[name] - offsets) / signs for name in (low, high)], axis=0)
                return ends[0], ends[1]
        return None

    if (widest := first_of(("min", "max"), ("q01", "q99"), ("-2 std", "+2 std"))) is None:
        return None
    # Half a deviation from the mean overshoots the true range by at most 6% of it.
    surely_reached = first_of(("q01", "q99"), ("min", "max"), ("-0.5 std", "+0.5 std"))
    return TrainingRanges(*widest, "min" in stats and "max" in stats, surely_reached)


def dataset_facts(folder: Path) -> DatasetFacts:
    """What is known of a checkpoint's training dataset. Metadata that cannot be read tells nothing."""
    source = _dataset_source(folder)
    name = source.repo_id or source.root or ""
    dataset = next((each for each in _named_datasets(folder) if not _is_other_data(each, folder)), None)
    try:
        info = parse(_DatasetInfo, read_json(dataset / layout.INFO), layout.INFO) if dataset else None
    except ProctorError:
        info = None
    if info is None:
        return DatasetFacts(name)
    cameras = tuple(key for key, feature in info.features.items() if feature.dtype in ("video", "image"))
    units = info.features[layout.STATE].units if layout.STATE in info.features else None
    return DatasetFacts(name, info.fps, units, cameras if info.features else None)


def start_pose(dataset: Path) -> tuple[float, ...] | None:
    """The median first pose of a LeRobot dataset's episodes. None if its rows cannot be read."""
    import pyarrow.parquet as pq

    starts = []
    try:
        for path in sorted(dataset.glob("data/*/*.parquet"))[:_MOST_FILES_READ]:
            with path.open("rb") as file:
                rows = pq.read_table(file, columns=[layout.STATE], filters=[("frame_index", "=", 0)])
            starts += rows[layout.STATE].to_pylist()
        poses = np.array(starts, float)
    except (OSError, ValueError, TypeError):
        return None
    if poses.ndim != 2 or not np.isfinite(poses).all():
        return None
    return tuple(np.median(poses, axis=0).round(2).tolist())


def _dataset_source(folder: Path) -> _DatasetSource:
    try:
        return parse(_DatasetSource, read_json(folder / "train_config.json").get("dataset"), "its dataset")
    except ProctorError:
        return _DatasetSource()


def _named_datasets(folder: Path) -> Iterator[Path]:
    """Where the training run may have found its data: the folder that it was given, or LeRobot's cache."""
    source, cache = _dataset_source(folder), layout.lerobot_home()
    places = [Path(source.root)] if source.root else []
    if source.repo_id:
        # What LeRobot recorded here, and then what it downloaded.
        downloads = cache / "hub" / f"datasets--{source.repo_id.replace('/', '--')}" / "snapshots"
        places += [cache / source.repo_id, *sorted(downloads.glob("*"))]
    # A path from another computer may lie in a folder that this user cannot enter.
    return (place for place in places if os.path.isfile(place / layout.INFO))  # noqa: PTH113


def _is_other_data(dataset: Path, folder: Path) -> bool:
    """Whether a dataset only shares its name with the checkpoint's, as one that was recorded again does.

    LeRobot copies a dataset's statistics into the checkpoint. `proctor train --from` keeps the parent's.
    """
    if read_record(folder):
        return False
    try:
        listed = read_json(dataset / layout.STATS)[layout.STATE]
        own = {name: np.array(listed[name], float).ravel() for name in ("min", "max") if name in listed}
    except (ProctorError, KeyError, TypeError, ValueError):
        return False
    return any(
        name in own and own[name].shape == row.shape and not np.allclose(own[name], row, _ROUNDING, _ROUNDING)
        for name, row in _saved_stats(folder).items()
    )


def _frame_conversion(folder: Path, joints: int) -> tuple[Values, Values]:
    """The signs and offsets that MolmoAct2 and G0.5 may apply before normalising: sign x joint + offset."""
    signs, offsets = np.ones(joints), np.zeros(joints)
    path = folder / "policy_preprocessor.json"
    steps: list[dict[str, Any]] = read_json(path)["steps"]
    for step in steps:
        config = step.get("config") or {}
        if str(step.get("registry_name")).endswith("state_frame_transform") and config.get("joint_signs"):
            try:
                count = len(config["joint_signs"])
                signs[:count], offsets[:count] = config["joint_signs"], config["joint_offsets"]
            except (KeyError, TypeError, ValueError):
                signs[:] = 0
            if not signs.all():
                raise ProctorError(f"The joint_signs and joint_offsets in {path} do not fit {joints} joints.")
    return signs, offsets


def _saved_stats(folder: Path) -> dict[str, Values]:
    paths = sorted(folder.glob("policy_preprocessor*.safetensors"))
    return {name: row for path in paths for name, row in _state_stats(path).items()}


def _state_stats(path: Path) -> dict[str, Values]:
    # Through torch, since numpy has no bfloat16.
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    try:
        tensors = load_file(path)
    except SafetensorError as error:
        raise ProctorError(f"{path} is cut short or damaged ({error}). Copy the checkpoint again.") from None
    return {
        key.removeprefix(f"{layout.STATE}."): tensor.double().numpy().ravel()
        for key, tensor in tensors.items()
        if key.startswith(f"{layout.STATE}.")
    }
