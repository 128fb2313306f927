"""Converts between the spec's joint units and the named radians on the graph."""

import math
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field

from proctor.core.arm import Joints, JointSpec, Unit
from proctor.core.errors import ProctorError, unknown
from proctor.core.utils.files import read_yaml, typed_path
from proctor.core.values import Frozen, parse
from proctor.robot.limits import calibrated_limits, crossed_encoder_wrap
from proctor.robot.ros_topics.settings import Controller, JointMapping, RosSettings

_COUNTS_PER_TURN = 4096
_DRIVER_ZERO_COUNT = 2048
_LEROBOT_DEG_PER_COUNT = 360 / (_COUNTS_PER_TURN - 1)

_SO101_JAW_RAD = (math.radians(-10), math.radians(100))
"""Shut and open, as in the SO-101's URDF."""


class ServoRange(Frozen):
    """One joint's entry in a calibration file. Its homing offset is in the servo, and so in every count."""

    model_config = ConfigDict(extra="ignore")

    range_min: int = Field(ge=0, lt=_COUNTS_PER_TURN)
    range_max: int = Field(ge=0, lt=_COUNTS_PER_TURN)
    drive_mode: bool = False

    @property
    def travel_deg(self) -> float:
        return (self.range_max - self.range_min) * _LEROBOT_DEG_PER_COUNT

    def limits(self, unit: Unit) -> tuple[float, float]:
        return calibrated_limits(unit, self.travel_deg)

    def limits_on_the_graph_rad(self, unit: Unit) -> tuple[float, float]:
        """What feetech_ros2_driver publishes at each of `limits`. LeRobot never reverses an angle."""
        first, last = (
            (count - _DRIVER_ZERO_COUNT) * math.tau / _COUNTS_PER_TURN
            for count in (self.range_min, self.range_max)
        )
        return (last, first) if self.drive_mode and unit in ("percent", "normalised") else (first, last)


def read_calibration(path: Path, joints: Collection[str], robot_type: str) -> dict[str, ServoRange]:
    """From LeRobot's JSON, or from the driver's YAML, which has the same entries under `joints`."""
    stored, source = read_yaml(typed_path(path)), f"{path} (rig.ros.calibration)"
    entries = stored.get("joints", stored) if isinstance(stored, dict) else None
    if missing := [joint for joint in joints if not isinstance(entries, dict) or joint not in entries]:
        raise ProctorError(
            f"{source} has no range for {', '.join(missing)}. Name the file that lerobot-calibrate wrote."
        )
    assert isinstance(entries, dict)
    ranges = {joint: parse(ServoRange, entries[joint], f"{joint} of {source}") for joint in joints}
    for joint, servo in ranges.items():
        if crossed_encoder_wrap(robot_type, joint, servo.travel_deg) or servo.travel_deg <= 0:
            raise ProctorError(
                f"{source} gives {joint} a travel of {servo.travel_deg:.0f} degrees, which it cannot have. "
                "Run lerobot-calibrate again, and begin with every joint in the middle of its travel."
            )
    return ranges


class JointConversion(Frozen):
    """One joint's name on the graph, and the linear map from its unit to radians."""

    name: str
    unit: Unit
    rad_per_unit: float
    zero_rad: float


class JointConverter:
    """Converts a rig's joints to and from the graph's radians, and assigns them to controllers."""

    def __init__(self, settings: RosSettings) -> None:
        specs = {joint.name.removesuffix(".pos"): joint for joint in settings.spec.joints}
        for name in settings.ros.joints:
            if name not in specs:
                raise unknown("joint in rig.ros.joints", name, specs)
        mappings = {name: settings.ros.joints.get(name, JointMapping()) for name in specs}
        path = settings.ros.calibration
        ranges = read_calibration(path, specs, settings.spec.robot_type) if path else {}
        self.calibration = {specs[name].name: servo for name, servo in ranges.items()}
        self.unmapped = [name for name in specs if not ranges and not mappings[name].is_given]
        """The joints that are only assumed to have LeRobot's zero, and the URDF's jaw angles."""
        self.joints = tuple(
            _conversion(name, spec, mappings[name], ranges.get(name)) for name, spec in specs.items()
        )
        self.names = [joint.name for joint in self.joints]
        if len(set(self.names)) < len(self.names):
            raise ProctorError(f"Two joints share a name in rig.ros.joints: {', '.join(self.names)}.")
        self._scale, self._zero = np.array([(j.rad_per_unit, j.zero_rad) for j in self.joints]).T
        self.controllers = self._assign_joints(settings.ros.follower.controllers)
        """Each with the indices of the joints that it takes, in its order."""

    def to_radians(self, joints: Joints) -> NDArray[np.float64]:
        radians: NDArray[np.float64] = joints * self._scale + self._zero
        return radians

    def from_radians(self, names: Sequence[str], radians: Sequence[float]) -> Joints:
        """Raises `ValueError` unless every joint has a finite position. Other joints are passed over."""
        if len(names) != len(radians):
            raise ValueError(f"it has {len(radians)} positions for {len(names)} joints")
        by_name = dict(zip(names, radians, strict=True))
        if missing := [name for name in self.names if name not in by_name]:
            raise ValueError(
                f"it names {', '.join(names) or 'no joint'}, but not {', '.join(missing)}. "
                "Give each joint's name under rig.ros.joints"
            )
        with np.errstate(over="ignore"):
            joints: Joints = (([by_name[n] for n in self.names] - self._zero) / self._scale).astype(
                np.float32
            )
        if not np.isfinite(joints).all():
            raise ValueError(f"its positions are not all finite: {list(radians)}")
        return joints

    def _assign_joints(self, controllers: Sequence[Controller]) -> list[tuple[Controller, list[int]]]:
        listed = [str(name) for controller in controllers for name in controller.joints or ()]
        for name in listed:
            if name not in self.names:
                raise unknown("joint in rig.ros.follower.controllers", name, self.names)
        rest = [name for name in self.names if name not in listed]
        shares = [(c, [self.names.index(str(name)) for name in c.joints or rest]) for c in controllers]
        taken = sorted(index for _, indices in shares for index in indices)
        if taken != list(range(len(self.names))) or not all(indices for _, indices in shares):
            raise ProctorError(
                f"Give each of {', '.join(self.names)} to exactly one of rig.ros.follower.controllers."
            )
        return shares


def _conversion(
    key: str, spec: JointSpec, mapping: JointMapping, servo: ServoRange | None
) -> JointConversion:
    name, setting = key if mapping.name is None else str(mapping.name), f"rig.ros.joints.{key}"
    if servo and not mapping.is_given:
        return _conversion_through(
            name, spec.unit, servo.limits(spec.unit), servo.limits_on_the_graph_rad(spec.unit)
        )
    if spec.unit in ("degrees", "radians"):
        if mapping.range_rad:
            raise ProctorError(f"{spec.name} is an angle. Give {setting} a sign and zero_rad, not range_rad.")
        scale = mapping.sign * (math.radians(1) if spec.unit == "degrees" else 1)
        return JointConversion(name=name, unit=spec.unit, rad_per_unit=scale, zero_rad=mapping.zero_rad)
    low, ends = (
        (0, mapping.range_rad or _SO101_JAW_RAD) if spec.unit == "percent" else (-100, mapping.range_rad)
    )
    if ends is None or ends[0] == ends[1] or mapping.sign != 1 or mapping.zero_rad:
        raise ProctorError(
            f"{spec.name} runs from {low} to 100 over its calibrated range, and the graph has radians. Set "
            f"{setting}.range_rad to its angles at {low} and at 100, with no sign or zero_rad, or set "
            "rig.ros.calibration to the arm's LeRobot calibration file."
        )
    return _conversion_through(name, spec.unit, (low, 100), ends)


def _conversion_through(
    name: str, unit: Unit, ends: tuple[float, float], ends_rad: tuple[float, float]
) -> JointConversion:
    scale = (ends_rad[1] - ends_rad[0]) / (ends[1] - ends[0])
    return JointConversion(name=name, unit=unit, rad_per_unit=scale, zero_rad=ends_rad[0] - ends[0] * scale)
