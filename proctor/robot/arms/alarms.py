"""What a servo's alarm bits mean, and which alarms end an attempt."""

import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

from proctor.core.arm import is_gripper
from proctor.robot.arms.problems import Problem
from proctor.robot.devices import ServoAlarms

_LONGEST_DIP_S = 3.0
"""Longer than the 2 s after which a stalled servo reports an overload, which is the policy's doing."""

_OVERLOAD = Problem("is overloaded", "Free the joint. If the alarm stays, switch the arm's power off and on.")
_OVERHEAT = Problem("is overheating", "Support the arm, switch it off and let it cool.")
_VOLTAGE = Problem("has a voltage outside its limits", "Check the power supply's rating, and its plug.")
_SENSOR = Problem(
    "has a faulty position sensor", "Switch the arm off and on. If it stays, replace the servo."
)
_ELECTRICAL = Problem("has an electrical fault", "Switch the arm off and check the servo's cables.")

# Feetech's register, then Dynamixel's. Feetech's bit 3 is too much current, which a stalled joint draws.
REGISTERS = {
    "Status": {0: _VOLTAGE, 1: _SENSOR, 2: _OVERHEAT, 3: _OVERLOAD, 4: _SENSOR, 5: _OVERLOAD},
    "Hardware_Error_Status": {0: _VOLTAGE, 2: _OVERHEAT, 3: _SENSOR, 4: _ELECTRICAL, 5: _OVERLOAD},
}


class Alarm(NamedTuple):
    """One alarm that a servo reports."""

    joint: str
    meaning: Problem

    @property
    def is_overload(self) -> bool:
        return self.meaning == _OVERLOAD

    @property
    def is_gripper_overload(self) -> bool:
        return self.is_overload and is_gripper(self.joint)

    @property
    def is_sensor(self) -> bool:
        return self.meaning == _SENSOR

    @property
    def is_voltage(self) -> bool:
        return self.meaning == _VOLTAGE

    @property
    def problem(self) -> Problem:
        return Problem(f"The servo of {self.joint} {self.meaning.cause}.", self.meaning.cure)


def decode(joint: str, register: str, status: int) -> list[Alarm]:
    meanings = [meaning for bit, meaning in REGISTERS[register].items() if status >> bit & 1]
    return [Alarm(joint, meaning) for meaning in dict.fromkeys(meanings)]


class AlarmFilter:
    """Counts the alarms that normal work raises, and passes the others on.

    LeRobot's settings make a gripper report an overload in any firm grasp, and the standard supply dips below
    the servos' voltage limit in fast motion. Ending attempts for these would favour weak and slow policies.
    """

    def __init__(self, may_overload: Collection[str]) -> None:
        self._may_overload = may_overload
        self._dip_began_s: float | None = None
        self.counted = ServoAlarms()

    def serious(self, alarms: Sequence[Alarm]) -> list[Alarm]:
        """The alarms that should end an attempt. Call it with every reading of the alarms."""
        now_s, before = time.monotonic(), self.counted
        overloaded, dipped = any(a.is_gripper_overload for a in alarms), any(a.is_voltage for a in alarms)
        if overloaded != before.gripper_overloaded or (dipped and self._dip_began_s is None):
            self.counted = ServoAlarms(
                gripper_overloads=before.gripper_overloads + (overloaded and not before.gripper_overloaded),
                voltage_dips=before.voltage_dips + (dipped and self._dip_began_s is None),
                gripper_overloaded=overloaded,
            )
        self._dip_began_s = (self._dip_began_s or now_s) if dipped else None
        lasting = now_s - (self._dip_began_s or now_s) >= _LONGEST_DIP_S
        return [alarm for alarm in alarms if not self.tolerates(alarm) and (lasting or not alarm.is_voltage)]

    def tolerates(self, alarm: Alarm) -> bool:
        return alarm.is_gripper_overload or (alarm.is_overload and alarm.joint in self._may_overload)
