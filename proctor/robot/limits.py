"""How far an SO-101's joints can turn, for when a calibration is missing or must be checked."""

from proctor.core import registry
from proctor.core.arm import JointSpec

WRAPPED_DEG = 330
"""A joint that cannot turn fully, yet is calibrated over more than this, crossed its encoder's wrap."""
_HALF_TURN_DEG = 180


def is_unbounded(joint: JointSpec) -> bool:
    """Its spec allows a half turn to either side, and so leaves that limit to the arm's calibration."""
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
    """Of an SO-101's joint, in degrees. The twin has them."""
    joints = registry.defaults("rig", "twin")["spec"]["joints"]
    return next(((joint["low"], joint["high"]) for joint in joints if joint["name"] == name), None)
