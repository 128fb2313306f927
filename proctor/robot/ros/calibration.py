"""A LeRobot calibration, and the radians that a driver of Feetech servos publishes for it."""

import math
from collections.abc import Collection
from pathlib import Path

from pydantic import ConfigDict, Field

from proctor.core.arm import Unit
from proctor.core.errors import ProctorError
from proctor.core.files import read_yaml, typed_path
from proctor.core.values import Frozen, parse
from proctor.robot.limits import WRAPPED_DEG

_COUNTS_PER_TURN = 4096
_DRIVER_ZERO_COUNT = 2048
_LEROBOT_DEG_PER_COUNT = 360 / (_COUNTS_PER_TURN - 1)


class ServoRange(Frozen):
    """One joint's entry. Its homing offset is in the servo, and so already in every count."""

    model_config = ConfigDict(extra="ignore")

    range_min: int = Field(ge=0, lt=_COUNTS_PER_TURN)
    range_max: int = Field(ge=0, lt=_COUNTS_PER_TURN)
    drive_mode: bool = False

    @property
    def travel_deg(self) -> float:
        return (self.range_max - self.range_min) * _LEROBOT_DEG_PER_COUNT

    def limits(self, unit: Unit) -> tuple[float, float]:
        if unit in ("percent", "normalised"):
            return (0 if unit == "percent" else -100), 100
        half = self.travel_deg / 2 if unit == "degrees" else math.radians(self.travel_deg / 2)
        return -half, half

    def limits_on_the_graph_rad(self, unit: Unit) -> tuple[float, float]:
        """What feetech_ros2_driver publishes at each of `limits`. LeRobot never reverses an angle."""
        first, last = (
            (count - _DRIVER_ZERO_COUNT) * math.tau / _COUNTS_PER_TURN
            for count in (self.range_min, self.range_max)
        )
        return (last, first) if self.drive_mode and unit in ("percent", "normalised") else (first, last)


def read_calibration(path: Path, joints: Collection[str]) -> dict[str, ServoRange]:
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
        wrapped = servo.travel_deg > WRAPPED_DEG and not joint.endswith("wrist_roll")
        if wrapped or servo.travel_deg <= 0:
            raise ProctorError(
                f"{source} gives {joint} a travel of {servo.travel_deg:.0f} degrees, which it cannot have. "
                "Run lerobot-calibrate again, and begin with every joint in the middle of its travel."
            )
    return ranges
