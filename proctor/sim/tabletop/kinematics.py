"""The SO-101's joints and their inverse kinematics, in closed form. Lengths are those of so101.xml."""

import cmath
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from proctor.core.arm import Unit

type Vector = NDArray[np.float64]

JOINT_UNITS: dict[str, Unit] = {
    "shoulder_pan.pos": "degrees",
    "shoulder_lift.pos": "degrees",
    "elbow_flex.pos": "degrees",
    "wrist_flex.pos": "degrees",
    "wrist_roll.pos": "degrees",
    "gripper.pos": "percent",
}
GRIPPER = 5

FIXED_PAD_M = 0.0079
"""From the roll axis to the face of the fixed finger."""

# Points in the arm's own plane are complex: outwards + upwards * 1j.
_SHOULDER = complex(0.0304, 0.119)
_UPPER_ARM = complex(0.028, 0.11257)
_FOREARM = complex(0.1349, 0.0052)
_WRIST_TO_TIP_M = 0.1655
_ROLL_ZERO_DEG = 2.789
_ROLL_RANGE_DEG = (-157.0, 162.0)
# From the jaw's hinge to the tip of its pad: along the hand + away from the fixed finger * 1j.
_JAW_TIP = complex(0.082, -0.0123)
_JAW_HINGE_TO_FIXED_PAD_M = 0.0281
# A little short of a straight elbow and of the wrist's stop.
_MAX_SPAN_M = 0.247
_MAX_WRIST_FLEX_DEG = 93.0

_RADIANS_PER_UNIT = np.radians([1, 1, 1, 1, 1, 1.1])
_RADIANS_AT_ZERO = np.radians([0, 0, 0, 0, 0, -10])


def to_radians(joints: NDArray[np.floating]) -> Vector:
    """From LeRobot's units: degrees, and for the gripper 0 to 100 over its travel."""
    angles: Vector = joints * _RADIANS_PER_UNIT + _RADIANS_AT_ZERO
    return angles


def from_radians(angles: Vector) -> NDArray[np.float32]:
    return ((angles - _RADIANS_AT_ZERO) / _RADIANS_PER_UNIT).astype(np.float32)


def gripper_percent(opening_m: float) -> float:
    """The gripper position that puts the fingertips this far apart."""
    sine = min((opening_m - _JAW_HINGE_TO_FIXED_PAD_M) / abs(_JAW_TIP), 1.0)
    angle = math.asin(sine) - cmath.phase(_JAW_TIP)
    return float((angle - _RADIANS_AT_ZERO[GRIPPER]) / _RADIANS_PER_UNIT[GRIPPER])


class IkSolution(NamedTuple):
    """A pose of the hand and the joints that give it."""

    tip_m: Vector
    """On the roll axis, level with the fixed fingertip."""
    heading_deg: float
    """Seen from above, the way from the fixed finger to the moving one, anticlockwise from x."""
    tilt_deg: float
    """How far the fingers point outwards from straight down."""
    joints_deg: Vector
    """All but the gripper."""

    @property
    def axes(self) -> Vector:
        """Its rotation. The columns point along the fingers, across them and towards the moving one."""
        pan, roll = math.radians(self.joints_deg[0]), math.radians(self.joints_deg[4] - _ROLL_ZERO_DEG)
        outwards, left = (
            np.array([math.cos(pan), -math.sin(pan), 0]),
            np.array([math.sin(pan), math.cos(pan), 0]),
        )
        up, tilt = np.array([0, 0, 1]), math.radians(self.tilt_deg)
        along = outwards * math.sin(tilt) - up * math.cos(tilt)
        top = outwards * math.cos(tilt) + up * math.sin(tilt)
        cos, sin = math.cos(roll), math.sin(roll)
        return np.column_stack([along, left * cos - top * sin, top * cos + left * sin])


def reach(tip_m: Vector, heading_deg: float) -> IkSolution | None:
    """Inverse kinematics: the most nearly vertical hand with its tip at a point, or None if out of reach."""
    x, y, z = map(float, tip_m)
    bearing_deg = math.degrees(math.atan2(y, x))
    roll_deg = math.remainder(heading_deg - bearing_deg + _ROLL_ZERO_DEG, 360)
    if abs(bearing_deg) > 110 or not _ROLL_RANGE_DEG[0] <= roll_deg <= _ROLL_RANGE_DEG[1]:
        return None
    for tilt_deg in range(75):
        flexes = _flexes_deg(complex(math.hypot(x, y), z), tilt_deg)
        if flexes is not None:
            return IkSolution(tip_m, heading_deg, tilt_deg, np.array([-bearing_deg, *flexes, roll_deg]))
    return None


def _flexes_deg(tip: complex, tilt_deg: float) -> tuple[float, float, float] | None:
    """Shoulder, elbow and wrist, with the elbow up. Each turns the links beyond it downwards."""
    span = tip - cmath.rect(_WRIST_TO_TIP_M, math.radians(tilt_deg - 90)) - _SHOULDER
    upper_m, fore_m = abs(_UPPER_ARM), abs(_FOREARM)
    if not fore_m - upper_m < abs(span) <= _MAX_SPAN_M:
        return None
    rise = math.acos((upper_m**2 + abs(span) ** 2 - fore_m**2) / (2 * upper_m * abs(span)))
    upper_arm = cmath.rect(upper_m, cmath.phase(span) + rise)
    lift = math.degrees(cmath.phase(_UPPER_ARM / upper_arm))
    elbow = math.degrees(cmath.phase(_FOREARM / (span - upper_arm))) - lift
    wrist = 90 - tilt_deg - lift - elbow
    within_limits = abs(lift) <= 100 and abs(elbow) <= 96.8 and abs(wrist) <= _MAX_WRIST_FLEX_DEG
    return (lift, elbow, wrist) if within_limits else None
