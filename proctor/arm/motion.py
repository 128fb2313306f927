"""Stillness and the return to home, measured from an attempt's joints on any rig."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from proctor.core.arm import Joints, RigSpec, is_gripper
from proctor.core.clock import NS_PER_S


@dataclass(frozen=True)
class Tolerances:
    """The thresholds for "has moved" and "is home", in each joint's own unit."""

    still: float = 5
    """An arm has moved once any joint is this far from where it started."""
    home: float = 15
    """An arm is home when every joint but the gripper is this near its home value."""


def joint_travel(path: NDArray[np.float32]) -> Joints:
    """The furthest that each joint got from its start."""
    furthest: Joints = abs(path - path[0]).max(axis=0)
    return furthest


def home_offsets(joints: Joints, spec: RigSpec) -> Joints:
    """How far each joint is from home. A gripper always counts as home, however far it is open."""
    return np.where([is_gripper(name) for name in spec.joint_names], 0, abs(joints - spec.home))


def measure_motion(
    joints: Sequence[Joints], times_ns: Sequence[int], spec: RigSpec, tolerances: Tolerances
) -> dict[str, float]:
    """How far any joint got from its start, how far from home the arm ended, and how long it had rested."""
    path = np.array(joints)
    away_from_the_end = np.flatnonzero(abs(path - path[-1]).max(axis=1) >= tolerances.still)
    at_rest_from = away_from_the_end[-1] + 1 if len(away_from_the_end) else 0
    return {
        "joint_travel": round(float(joint_travel(path).max()), 2),
        "home_offset": round(float(home_offsets(path[-1], spec).max()), 2),
        "still_s": round((times_ns[-1] - times_ns[at_rest_from]) / NS_PER_S, 2),
    }
