"""What a servo's alarm bits mean."""

from typing import NamedTuple

from proctor.robot.arms.problems import Problem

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
    joint: str
    meaning: Problem

    @property
    def is_overload(self) -> bool:
        return self.meaning == _OVERLOAD

    @property
    def problem(self) -> Problem:
        return Problem(f"The servo of {self.joint} {self.meaning.cause}.", self.meaning.cure)


def decode(joint: str, register: str, status: int) -> list[Alarm]:
    meanings = [meaning for bit, meaning in REGISTERS[register].items() if status >> bit & 1]
    return [Alarm(joint, meaning) for meaning in dict.fromkeys(meanings)]
