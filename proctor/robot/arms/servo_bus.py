"""The servos on one serial port, reached through LeRobot's bus. Only `hold` writes to them."""

import os
import shlex
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any

from proctor.core.arm import Unit, is_gripper
from proctor.robot.arms import alarms
from proctor.robot.arms.config import ARM, DeviceRole, DriverSettings
from proctor.robot.arms.problems import Problem
from proctor.robot.limits import calibrated_limits, crossed_encoder_wrap

_BY_ID = Path("/dev/serial/by-id")

_UNITS: dict[str, Unit] = {"degrees": "degrees", "range_m100_100": "normalised", "range_0_100": "percent"}
_CALIBRATED = {
    "Homing_Offset": "homing_offset",
    "Min_Position_Limit": "range_min",
    "Max_Position_Limit": "range_max",
}
_LONGEST_JUMP_DEG = 10
_STALLED_DEG = 2


class ServoBus:
    """The servos on one serial port.

    Joints are named as in the rig's spec. `owner` is the LeRobot device, or one of its several arms.
    """

    def __init__(self, owner: Any, prefix: str, role: DeviceRole, settings: DriverSettings) -> None:
        self.owner, self._bus, self._role = owner, owner.bus, role
        self._retries, self._calibrate = settings.num_read_retries, calibrate_command(role, settings)
        self._bus.default_timeout = settings.reply_timeout_s * 1000
        self._motors = {f"{prefix}{motor}.pos": motor for motor in self._bus.motors}
        self._silent: list[str] = []
        self._type = settings.type

    @property
    def port(self) -> str:
        return str(self._bus.port)

    @property
    def units(self) -> dict[str, Unit]:
        return {joint: _UNITS[self._bus.motors[m].norm_mode.value] for joint, m in self._motors.items()}

    @property
    def calibration(self) -> dict[str, Any]:
        """Each joint's entry in the calibration file."""
        return {joint: self._bus.calibration[motor] for joint, motor in self._motors.items()}

    def travel_deg(self, joint: str) -> float:
        entry = self.calibration[joint]
        return float(entry.range_max - entry.range_min) * self._degrees_per_count(joint)

    def limits(self, joint: str) -> tuple[float, float]:
        return calibrated_limits(self.units[joint], self.travel_deg(joint))

    @property
    def answers(self) -> bool:
        return self._bus.is_connected and len(self._silent) < len(self._motors)

    def open(self) -> list[Problem]:
        """Open the port and ping each servo.

        Until `close`, those that do not answer are left out of reads.
        """
        try:
            self._bus.connect(handshake=False)
        except ConnectionError as error:
            return [_explain_port(self.port, self._role.key, error.__cause__ or error)]
        return self._ping_all()

    def close(self) -> None:
        self._bus.disconnect(disable_torque=False)
        self._silent = []

    def read(self, register: str, *, retry: bool = True, normalise: bool = False) -> dict[str, Any]:
        """Read a register from each servo that has it."""
        motors = {
            joint: motor
            for joint, motor in self._motors.items()
            if _has_register(self._bus.motors[motor].model, register) and joint not in self._silent
        }
        if not motors:
            return {}
        values = self._bus.sync_read(
            register, list(motors.values()), normalize=normalise, num_retry=self._retries * retry
        )
        return {joint: values[motor] for joint, motor in motors.items()}

    def alarms(self, *, retry: bool = True) -> list[alarms.Alarm]:
        return [
            alarm
            for register in alarms.REGISTERS
            for joint, status in self.read(register, retry=retry).items()
            if status
            for alarm in alarms.decode(joint, register, status)
        ]

    def limp_joints(self) -> list[str]:
        return [joint for joint, torque in self.read("Torque_Enable").items() if not torque]

    def squeezing_grippers(self) -> list[str]:
        goals = self.read("Goal_Position")
        return [
            joint
            for joint, count in self.read("Present_Position").items()
            if is_gripper(joint) and abs(goals[joint] - count) * self._degrees_per_count(joint) > _STALLED_DEG
        ]

    def hold(self, joints: Collection[str]) -> None:
        """Hold the joints where they are.

        The goal is written before the torque is enabled, since a servo moves to whatever goal it was last
        given.
        """
        for joint, count in self.read("Present_Position").items():
            if joint in joints:
                motor = self._motors[joint]
                self._bus.write("Goal_Position", motor, count, normalize=False, num_retry=self._retries)
                self._bus.enable_torque(motor, num_retry=self._retries)

    def file_problems(self) -> list[Problem]:
        file, held = self.owner.calibration_fpath, self._bus.calibration
        if not held:
            ids = ", ".join(sorted(other.stem for other in file.parent.glob("*.json"))) or "none"
            cure = (
                f"Set {self._role.key}.id to this arm's (calibrated so far: {ids}), or run {self._calibrate}"
            )
            return [Problem(f"There is no calibration file {file}.", cure)]
        unusable = [m for m in self._bus.motors if m not in held or held[m].range_min >= held[m].range_max]
        if unusable:
            return [Problem(f"{file} gives no range for {', '.join(unusable)}.", f"Run {self._calibrate}")]
        return [
            Problem(
                f"{joint} was calibrated over {self.travel_deg(joint):.0f} degrees, more than it can turn. "
                "Its sweep crossed the point where the encoder wraps, so its zero and its limits are wrong.",
                f"Run {self._calibrate}, and begin with every joint in the middle of its travel.",
            )
            for joint, motor in self._motors.items()
            if crossed_encoder_wrap(self._type, motor, self.travel_deg(joint))
        ]

    def calibration_problems(self) -> list[Problem]:
        differing = {
            joint: None
            for register, field in _CALIBRATED.items()
            for joint, value in self.read(register).items()
            if value != getattr(self.calibration[joint], field)
        }
        if not differing:
            return []
        cause = (
            f"The calibration in the servos on {self.port} differs from {self.owner.calibration_fpath} "
            f"for {', '.join(differing)}."
        )
        cure = (
            f"Check that {self._role.key}.port and {self._role.key}.id belong to the same arm: a leader and "
            f"a follower can swap ports. If they do belong, run {self._calibrate}"
        )
        return [Problem(cause, cure)]

    def overtravel_deg(self) -> dict[str, float]:
        """How far each joint is outside its calibrated range. LeRobot clamps a normalised reading to it."""
        return {
            joint: max(
                0, self.calibration[joint].range_min - count, count - self.calibration[joint].range_max
            )
            * self._degrees_per_count(joint)
            for joint, count in self.read("Present_Position").items()
        }

    def jump_problems(self) -> list[Problem]:
        """The limp joints that would jump when their torque is enabled.

        A servo clamps its goal to its range, so one that rests far outside would jump to the edge. A leader
        is checked only when it is about to be moved.
        """
        problems, limp = [], self.limp_joints() if self._role is ARM else []
        for joint, out_deg in self.overtravel_deg().items():
            if joint in limp and out_deg > _LONGEST_JUMP_DEG:
                cause = f"{joint} is {out_deg:.0f} degrees outside its calibrated range, and would jump."
                problems.append(Problem(cause, f"Move it back by hand, or run {self._calibrate}"))
        return problems

    def _ping_all(self) -> list[Problem]:
        found = {joint: self._bus.ping(motor) for joint, motor in self._motors.items()}
        if any(found.values()):
            found = {j: found[j] or self._bus.ping(m, self._retries) for j, m in self._motors.items()}
        self._silent = [joint for joint, number in found.items() if number is None]
        if not self.answers:
            cure = f"Switch the arm on, and check its first servo's cable and {self._role.key}.port."
            return [Problem(f"No servo answers on {self.port}.", cure)]
        problems = [
            Problem(
                f"The servo of {joint} has the model number {number}, so it is not the {model} expected.",
                f"Check {self._role.key}.type and {self._role.key}.port.",
            )
            for joint, number in found.items()
            if number not in (None, _servo_model(model := self._bus.motors[self._motors[joint]].model)[0])
        ]
        if self._silent:
            cure = "Check the cable that leads there. A new servo needs its id: run lerobot-setup-motors."
            problems.append(Problem(f"On {self.port}, no answer comes from {', '.join(self._silent)}.", cure))
        return problems

    def _degrees_per_count(self, joint: str) -> float:
        return 360 / (int(self._bus.resolution(self._bus.motors[self._motors[joint]].model)) - 1)


def find_buses(device: Any, role: DeviceRole, settings: DriverSettings) -> list[ServoBus]:
    """A device's servo buses, or none if it has no serial servos.

    `left_arm` prefixes its joints with `left_`.
    """
    from lerobot.motors import SerialMotorsBus

    owners = {"": device} | {name.removesuffix("arm"): part for name, part in vars(device).items()}
    return [
        ServoBus(owner, prefix, role, settings)
        for prefix, owner in owners.items()
        if isinstance(getattr(owner, "bus", None), SerialMotorsBus)
    ]


def calibrate_command(role: DeviceRole, settings: DriverSettings) -> str:
    def flags(prefix: str, values: dict[str, Any]) -> list[str]:
        return [
            flag
            for key, value in values.items()
            for flag in (
                flags(f"{prefix}.{key}", value) if isinstance(value, dict) else [f"{prefix}.{key}={value}"]
            )
        ]

    given = {"type": settings.type, "id": "NAME"} | settings.lerobot
    return shlex.join(["lerobot-calibrate", *flags(f"--{role.flag}", given)])


def _explain_port(port: str, key: str, error: BaseException) -> Problem:
    path = Path(port)
    if not path.exists():
        seen = ", ".join(map(str, sorted(_BY_ID.glob("*")))) or "none"
        return Problem(
            f"There is no port {port}.",
            f"Plug the USB cable in, or set {key}.port. lerobot-find-port tells which it is. "
            f"USB serial ports here: {seen}.",
        )
    if not os.access(path, os.R_OK | os.W_OK):
        return Problem(
            f"You may not use {port}.",
            "Join its group, which is dialout on most systems: sudo usermod -aG dialout $USER. "
            "Then log in again.",
        )
    # rustypot raises a plain OSError with no errno, so only its text shows that the port is in use.
    if "busy" in str(error).lower() or "lock" in str(error).lower():
        return Problem(f"{port} is busy.", f"Close the program that has it open. fuser -v {port} names it.")
    return Problem(
        f"{port} cannot be opened as a serial port: {error}.", f"Set {key}.port. Try lerobot-find-port."
    )


def _servo_model(name: str) -> Any:
    """A servo model's number and definition."""
    import rustypot

    return rustypot.find_model(name)


@cache
def _has_register(model: str, register: str) -> bool:
    return _servo_model(model)[1].register(register.lower()) is not None
