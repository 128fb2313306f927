"""Checks a checkpoint's units and zero points against an arm's, from the ranges that it was trained on.

On an SO-101, degrees and normalised joints both run from about -100 to 100, so size seldom settles it. But a
reading is a whole number of encoder counts, and the two units put those counts at different values.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from proctor.core.arm import JointSpec, RigSpec, Unit, is_so_arm
from proctor.core.errors import ProctorError
from proctor.policies.training_data import TrainingRanges, Values
from proctor.robot.limits import urdf_limits

_COUNTS_PER_TURN = 4095
# Degrees are measured from the middle of the calibrated range, which may lie between two counts.
_DEGREE_STEP = 360 / _COUNTS_PER_TURN / 2
_CALIBRATED_SPANS = np.arange(500, _COUNTS_PER_TURN + 1)
_FLOAT32_ERROR = 1e-5
_FEWEST_READINGS = 4
# LeRobot clamps at 100, but a simulator may overshoot a little.
_BEYOND_NORMALISED = 105
_OTHER_ARMS_MARGIN = {"degrees": 25, "normalised": 25, "percent": 25, "radians": math.radians(25)}
"""How far past this arm's range another of its kind may go. Published SO-101 calibrations differ by 11."""
_WHOLE_RANGE = {
    "degrees": (-180.0, 180.0),
    "radians": (-math.pi, math.pi),
    "normalised": (-100.0, 100.0),
    "percent": (0.0, 100.0),
}
_OLDER_FRAME_JOINTS = ("shoulder_lift", "elbow_flex")
_OLDER_FRAME_BEYOND = 135
"""Today these two stay within about 105 of zero. In the older frame they rest near 180."""
HOW_TO_CHOOSE = {
    "degrees": "--robot.use_degrees=true or rig=so101",
    "normalised": "--robot.use_degrees=false or rig=so101_normalised",
}


@dataclass(frozen=True)
class UnitEvidence:
    """The unit that a checkpoint's training ranges point to, and why."""

    unit: Unit | None
    """None when it cannot be told."""
    reason: str
    is_too_small: bool = False
    """The ranges are too small for both degrees and normalised joints."""


def refuse_another_arms_ranges(ranges: TrainingRanges, rig: RigSpec) -> None:
    """Raise `ProctorError` if the ranges cannot have come from an arm like this one, in these units."""
    low, high = ranges.surely_reached or (ranges.low, ranges.high)
    older, beyond = [], []
    for joint, least, most in zip(rig.joints, low, high, strict=True):
        trained = f"{joint.name} was trained from {least:.0f} to {most:.0f}"
        margin, (first, last) = _OTHER_ARMS_MARGIN[joint.unit], _travel(joint)
        changed_frame = is_so_arm(rig.robot_type) and any(name in joint.name for name in _OLDER_FRAME_JOINTS)
        if changed_frame and _OLDER_FRAME_BEYOND < most <= 360:
            older.append(trained)
        elif least < first - margin or most > last + margin:
            beyond.append(f"{trained}, but moves from {first:.0f} to {last:.0f} {joint.unit}")
    if older:
        raise ProctorError(
            f"It was trained in LeRobot's older joint frame, in which the shoulder rests near 180: "
            f"{'; '.join(older)}. On today's calibration it would swing the arm the wrong way. Train it on "
            "data from this calibration or, for MolmoAct2, set its joint_signs and joint_offsets. "
            "LeRobot's page on backward compatibility gives the conversion."
        )
    if beyond:
        raise ProctorError(
            f"Its training data cannot have come from this arm: {'; '.join(beyond)}. "
            "Use the arm, units and calibration of its demonstrations."
        )
    if not rig.simulated:
        _refuse_other_units(ranges, rig)


def _travel(joint: JointSpec) -> tuple[float, float]:
    """How far the joint can go. Its limits may be narrower, if a lab has fenced part of the table off."""
    in_degrees = urdf_limits(joint.name) or _WHOLE_RANGE["degrees"]
    low, high = in_degrees if joint.unit == "degrees" else _WHOLE_RANGE[joint.unit]
    return min(low, joint.low), max(high, joint.high)


def _refuse_other_units(ranges: TrainingRanges, rig: RigSpec) -> None:
    units = {joint.unit for joint in rig.joints} - {"percent"}
    evidence = unit_evidence(ranges, [joint.unit for joint in rig.joints])
    if evidence.unit and units != {evidence.unit}:
        raise ProctorError(
            f"It was trained in {evidence.unit}, and the rig's units are others. {evidence.reason} "
            f"Use {HOW_TO_CHOOSE[evidence.unit]}. A study's policies must all be in the same units."
        )
    if evidence.is_too_small and ranges.are_readings and "radians" not in units:
        raise ProctorError(f"{evidence.reason} Use a rig in the units that it was trained in.")


def unit_evidence(ranges: TrainingRanges | None, units: Sequence[Unit]) -> UnitEvidence:
    """`units` are those expected of each joint. They only tell which joints are grippers."""
    body = [unit != "percent" for unit in units]
    if ranges is None or not any(body):
        return UnitEvidence(None, "It keeps no statistics of these joints, so its units cannot be told.")
    ends = np.column_stack([ranges.low, ranges.high])[body]
    largest = float(abs(ends).max())
    if largest <= math.tau:
        reason = f"No joint went beyond {largest:.1f}, which suggests radians or a scale of -1 to 1."
        return UnitEvidence(None, reason, is_too_small=True)
    if largest > 360:
        return UnitEvidence(None, f"A joint reached {largest:.0f}, which suggests raw encoder counts.")
    if ranges.are_readings:
        if _are_counts_in_degrees(ends):
            return UnitEvidence(
                "degrees", "Its least and greatest readings are whole encoder counts in degrees."
            )
        if largest > _BEYOND_NORMALISED:
            return UnitEvidence("degrees", f"A joint reached {largest:.1f}, which only degrees can.")
        if _are_counts_normalised(ends):
            return UnitEvidence(
                "normalised", "Its least and greatest readings are whole encoder counts, normalised."
            )
    return UnitEvidence(
        None, "Its ranges fit both degrees and normalised joints, which cannot be told apart."
    )


def _are_counts_in_degrees(ends: Values) -> bool:
    telling = ends[~_is_round(ends)]
    return len(telling) >= _FEWEST_READINGS and bool(_is_multiple(telling, _DEGREE_STEP).all())


def _are_counts_normalised(ends: Values) -> bool:
    """For each joint, some calibration gives both its readings. One reading alone would fit by chance."""
    pairs = ends[~_is_round(ends).any(axis=1) & (ends[:, 0] != ends[:, 1])]
    fits = _is_multiple(pairs[:, :, None] + 100, 200 / _CALIBRATED_SPANS)
    return pairs.size >= _FEWEST_READINGS and bool(fits.all(axis=1).any(axis=1).all())


def _is_round(values: Values) -> NDArray[np.bool_]:
    """Which values are round. Such a value is a limit or was typed, and says nothing about an encoder."""
    return _is_multiple(values, 0.01)


def _is_multiple(values: Values, step: float | Values) -> NDArray[np.bool_]:
    close: NDArray[np.bool_] = abs(values - np.round(values / step) * step) < _FLOAT32_ERROR
    return close
