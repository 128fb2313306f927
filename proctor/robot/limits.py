"""Joint limits: those that a calibration gives, and an SO-101's own for when there is none."""

import math

from proctor.core import registry
from proctor.core.arm import JointSpec, Unit, is_so_arm

_WRAPPED_DEG = 330
"""A joint that cannot turn fully, yet is calibrated over more than this, crossed its encoder's wrap."""
_CANNOT_TURN_FULLY = ("shoulder_lift", "elbow_flex", "wrist_flex", "gripper")
"""On any arm. An SO-100's or SO-101's `shoulder_pan` cannot turn fully either, but a Koch arm's can."""
_HALF_TURN_DEG = 180


def calibrated_limits(unit: Unit, travel_deg: float) -> tuple[float, float]:
    """The limits, in `unit`, of a joint that LeRobot calibrated over `travel_deg`."""
    if unit in ("percent", "normalised"):
        return (0 if unit == "percent" else -100), 100
    half = travel_deg / 2 if unit == "degrees" else math.radians(travel_deg / 2)
    return -half, half


def crossed_encoder_wrap(robot_type: str, motor: str, travel_deg: float) -> bool:
    """Whether a motor was calibrated over more than it can turn, which makes its zero and limits wrong."""
    bounded = (
        not motor.endswith("wrist_roll") if is_so_arm(robot_type) else motor.endswith(_CANNOT_TURN_FULLY)
    )
    return bounded and travel_deg > _WRAPPED_DEG


def is_unbounded(joint: JointSpec) -> bool:
    """Whether the spec allows a half turn to either side, which leaves that limit to the calibration."""
    return joint.unit == "degrees" and _HALF_TURN_DEG in (-joint.low, joint.high)


def so101_bounded(joint: JointSpec) -> JointSpec:
    """An SO-101's joint, with its URDF's limit at each end that is unbounded. Any other joint as it is."""
    if not is_unbounded(joint) or not (urdf := urdf_limits(joint.name)):
        return joint
    low = urdf[0] if joint.low == -_HALF_TURN_DEG else joint.low
    return joint.model_copy(
        update={"low": low, "high": urdf[1] if joint.high == _HALF_TURN_DEG else joint.high}
    )


def urdf_limits(name: str) -> tuple[float, float] | None:
    """The URDF's limits for an SO-101's joint, in degrees. They are read from the twin's config."""
    joints = registry.defaults("rig", "twin")["spec"]["joints"]
    return next(((joint["low"], joint["high"]) for joint in joints if joint["name"] == name), None)
