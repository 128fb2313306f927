"""Telling degrees from normalised joints, by the ranges that a checkpoint was trained on.

On an SO-101 both run from about -100 to 100, so size seldom settles it. But a reading is a whole number of
encoder counts, and the two units put those counts at different values.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from proctor.api.doctor.training import TrainingRanges, Values
from proctor.core.arm import JointSpec, Unit

_COUNTS_PER_TURN = 4095
# Degrees are measured from the middle of the calibrated range, which may lie between two counts.
_DEGREE_STEP = 360 / _COUNTS_PER_TURN / 2
_CALIBRATED_SPANS = np.arange(500, _COUNTS_PER_TURN + 1)
_FLOAT32_ERROR = 1e-5
_FEWEST_READINGS = 4
# LeRobot clamps at 100, but a simulator may overshoot a little.
_BEYOND_NORMALISED = 105


@dataclass(frozen=True)
class Evidence:
    unit: Unit | None
    """None when it cannot be told."""
    reason: str


def weigh(ranges: TrainingRanges | None, joints: Sequence[JointSpec]) -> Evidence:
    body = [joint.unit != "percent" for joint in joints]
    if ranges is None or not any(body):
        return Evidence(None, "It keeps no statistics of these joints, so its units cannot be told.")
    ends = np.column_stack([ranges.low, ranges.high])[body]
    largest = float(abs(ends).max())
    if largest <= math.tau:
        return Evidence(
            None, f"No joint went beyond {largest:.1f}, which suggests radians or a scale of -1 to 1."
        )
    if largest > 360:
        return Evidence(None, f"A joint reached {largest:.0f}, which suggests raw encoder counts.")
    if ranges.are_readings:
        if _are_counts_in_degrees(ends):
            return Evidence("degrees", "Its least and greatest readings are whole encoder counts in degrees.")
        if largest > _BEYOND_NORMALISED:
            return Evidence("degrees", f"A joint reached {largest:.1f}, which only degrees can.")
        if _are_counts_normalised(ends):
            return Evidence(
                "normalised", "Its least and greatest readings are whole encoder counts, normalised."
            )
    return Evidence(None, "Its ranges fit both degrees and normalised joints, which cannot be told apart.")


def _are_counts_in_degrees(ends: Values) -> bool:
    telling = ends[~_is_round(ends)]
    return len(telling) >= _FEWEST_READINGS and bool(_is_multiple(telling, _DEGREE_STEP).all())


def _are_counts_normalised(ends: Values) -> bool:
    """For each joint, some calibration gives both its readings. One reading alone would fit by chance."""
    pairs = ends[~_is_round(ends).any(axis=1) & (ends[:, 0] != ends[:, 1])]
    fits = _is_multiple(pairs[:, :, None] + 100, 200 / _CALIBRATED_SPANS)
    return pairs.size >= _FEWEST_READINGS and bool(fits.all(axis=1).any(axis=1).all())


def _is_round(values: Values) -> NDArray[np.bool_]:
    """Such a value is a limit, or was typed, and says nothing of an encoder."""
    return _is_multiple(values, 0.01)


def _is_multiple(values: Values, step: float | Values) -> NDArray[np.bool_]:
    close: NDArray[np.bool_] = abs(values - np.round(values / step) * step) < _FLOAT32_ERROR
    return close
