"""The limits of an SO-101's joints, for when no calibration gives them."""

from proctor.core import registry
from proctor.core.arm import JointSpec

_HALF_TURN_DEG = 180


def is_unbounded(joint: JointSpec) -> bool:
    """Its spec allows the whole turn, and so leaves its limits to the arm's calibration."""
    return joint.unit == "degrees" and joint.low <= -_HALF_TURN_DEG and joint.high >= _HALF_TURN_DEG


def so101_bounded(joint: JointSpec) -> JointSpec:
    """An unbounded joint of an SO-101 with the limits of its URDF, which the twin has. Any other as it is."""
    urdf = {each["name"]: each for each in registry.defaults("rig", "twin")["spec"]["joints"]}
    if not is_unbounded(joint) or joint.name not in urdf:
        return joint
    return joint.model_copy(update={end: urdf[joint.name][end] for end in ("low", "high")})
