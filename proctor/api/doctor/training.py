"""What a LeRobot checkpoint remembers of the data that it was trained on. No code of its own is run."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from proctor.core.errors import ProctorError
from proctor.core.files import read_json
from proctor.policies.checkpoint import STATE_KEY

type Values = NDArray[np.float64]

_SPREAD_IN_DEVIATIONS = 2


@dataclass(frozen=True)
class TrainingRanges:
    """Of the measured joints. Actions may be relative, or come from a leader with another calibration."""

    low: Values
    high: Values
    are_readings: bool
    """They are the least and greatest readings, and not quantiles or a spread about the mean."""


def training_ranges(folder: Path, joints: int) -> TrainingRanges | None:
    stats: dict[str, Values] = {}
    for path in sorted(folder.glob("policy_preprocessor*.safetensors")):
        stats |= _state_stats(path)
    stats = {name: row for name, row in stats.items() if row.shape == (joints,) and np.isfinite(row).all()}
    for low, high in (("min", "max"), ("q01", "q99")):
        if low in stats and high in stats:
            return TrainingRanges(stats[low], stats[high], are_readings=low == "min")
    if "mean" in stats and "std" in stats:
        spread = _SPREAD_IN_DEVIATIONS * stats["std"]
        return TrainingRanges(stats["mean"] - spread, stats["mean"] + spread, are_readings=False)
    return None


def training_fps(folder: Path) -> float | None:
    """A checkpoint has no rate, but its dataset has, if that still lies where the training run found it."""
    try:
        root = read_json(folder / "train_config.json")["dataset"]["root"]
        return float(read_json(Path(root) / "meta" / "info.json")["fps"])
    except (ProctorError, ValueError, KeyError, TypeError):
        return None


def _state_stats(path: Path) -> dict[str, Values]:
    # Through torch, since numpy has no bfloat16.
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    try:
        tensors = load_file(path)
    except SafetensorError as error:
        raise ProctorError(f"{path} is damaged ({error}). Copy the checkpoint again.") from None
    return {
        key.removeprefix(f"{STATE_KEY}."): tensor.double().numpy().ravel()
        for key, tensor in tensors.items()
        if key.startswith(f"{STATE_KEY}.")
    }
