"""What a follower and a leader share: the checks before connecting, and retries on the servo bus."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from proctor.core.arm import Joints, JointSpec, RigSpec
from proctor.core.errors import FaultError, ProctorError, unknown
from proctor.core.values import parse
from proctor.robot.arms.config import DeviceRole, DriverSettings, make_device
from proctor.robot.arms.problems import Problem, refuse
from proctor.robot.arms.servo_bus import calibrate_command, find_buses
from proctor.robot.limits import so101_bounded

BUS_ERRORS = (OSError, RuntimeError)


class Driver:
    """Wraps a LeRobot device with checks and retries.

    Making one touches no hardware. It is not thread-safe.
    """

    def __init__(self, role: DeviceRole, settings: Mapping[str, Any], spec: RigSpec) -> None:
        self.role, self.spec = role, spec
        self.settings = parse(DriverSettings, settings, role.key)
        for joint in self.settings.may_overload:
            if joint not in spec.joint_names:
                raise unknown(f"joint in {role.key}.may_overload", joint, spec.joint_names)
        self.device = make_device(role, self.settings, spec)
        self.buses = find_buses(self.device, role, self.settings)
        self._parts = list({id(p): p for p in [self.device, *(c.owner for c in self.buses)]}.values())
        self._lost_packets = self._connections = 0
        self._disable_destructors()

    @property
    def joints(self) -> tuple[JointSpec, ...]:
        """The spec's joints, narrowed to the calibrated ranges."""
        limits = {joint: bus.limits(joint) for bus in self.buses for joint in bus.units}
        narrowed = []
        for joint in self.spec.joints:
            uncalibrated = so101_bounded(joint)
            low, high = limits.get(joint.name, (uncalibrated.low, uncalibrated.high))
            narrowed.append(
                joint.model_copy(update={"low": max(joint.low, low), "high": min(joint.high, high)})
            )
        return tuple(narrowed)

    def spec_problems(self) -> list[Problem]:
        """Where the driver's joints or units are not the spec's."""
        kind, names = self.settings.type, list(self.device.action_features)
        if set(names) != set(self.spec.joint_names):
            cause = f"A {kind} has {', '.join(names)}, but the rig has {', '.join(self.spec.joint_names)}."
            return [Problem(cause, f"Correct rig.spec.joints or {self.role.key}.type.")]
        units = {joint: unit for bus in self.buses for joint, unit in bus.units.items()}
        return [
            Problem(
                f"A {kind} gives {joint.name} in {units[joint.name]}, but the rig has it in {joint.unit}.",
                "Correct its unit in rig.spec.joints.",
            )
            for joint in self.spec.joints
            if units.get(joint.name, joint.unit) != joint.unit
        ]

    @contextmanager
    def inspecting(self) -> Iterator[None]:
        """Open the ports and confirm the calibration, before LeRobot's driver has written anything."""
        refuse(self.spec_problems())
        try:
            for bus in self.buses:
                refuse([*bus.open(), *bus.file_problems()])
                refuse(bus.calibration_problems())
            yield
        except BUS_ERRORS as error:
            raise ProctorError(
                f"The {self.role.name} stopped answering. Check its cables. {error}"
            ) from error
        finally:
            self.close_ports()

    def connect(self) -> None:
        """Connect through LeRobot's driver, without letting it prompt for a calibration."""
        try:
            self._retry(self._connect_once, self.settings.num_read_retries if self.buses else 0)
        except Exception as error:  # A plugin's driver can fail in any way.
            self.close_ports()
            raise ProctorError(
                f"LeRobot could not connect to the {self.role.name}. Check its power, its cables and "
                f"{self.role.key}. {error}"
            ) from error
        if not self.buses and not self.device.is_calibrated:
            self.disconnect(release=False)
            command = calibrate_command(self.role, self.settings)
            raise ProctorError(f"The {self.role.name} is not calibrated. Run {command}")
        self._connections += 1

    def ask[Result](self, request: Callable[[], Result]) -> Result:
        try:
            return self._retry(request, self.settings.num_read_retries)
        except Exception as error:
            for bus in self.buses:
                if not Path(bus.port).exists():
                    # While a lost port is held open, Linux gives the device another name on its return.
                    bus.close()
                    raise FaultError(
                        f"The {self.role.name}'s port {bus.port} has vanished. Plug its USB cable back in."
                    ) from error
            raise FaultError(
                f"The {self.role.name} does not answer: {self.settings.num_read_retries + 1} packets in a "
                f"row were lost. Check its power and cables. {error}"
            ) from error

    def pose(self, values: Mapping[str, Any]) -> Joints:
        try:
            return np.array([values[name] for name in self.spec.joint_names], np.float32)
        except KeyError as error:
            raise FaultError(f"The {self.role.name} did not report {error}.") from error

    def describe(self) -> dict[str, Any]:
        calibration = {j: entry for bus in self.buses for j, entry in bus.calibration.items()}
        return {
            "type": self.settings.type,
            "settings": to_jsonable_python(self.settings.lerobot),
            "units": {joint.name: joint.unit for joint in self.spec.joints},
            "calibration": to_jsonable_python(
                calibration or getattr(self.device, "calibration", {}), fallback=str
            ),
            "lost_packets": self._lost_packets,
            "reconnections": self._connections - 1,
        }

    def close_ports(self) -> None:
        for bus in self.buses:
            bus.close()

    def disconnect(self, *, release: bool) -> None:
        """Disconnect through LeRobot's driver, unless that might release an arm that must hold."""
        configs: list[Any] = [getattr(part, "config", None) for part in self._parts]
        switches = [config for config in configs if hasattr(config, "disable_torque_on_disconnect")]
        for config in switches:
            config.disable_torque_on_disconnect = release
        try:
            if (release or switches) and self.device.is_connected:
                for part in self._parts:
                    del part.disconnect
                self.device.disconnect()
        finally:
            self._disable_destructors()
            self.close_ports()

    def _disable_destructors(self) -> None:
        """Stop LeRobot from disconnecting a device that is garbage collected, which would drop the arm."""
        for part in self._parts:
            part.disconnect = lambda: None

    def _connect_once(self) -> None:
        self.close_ports()
        if not self.device.is_connected:
            self.device.connect(calibrate=False)

    def _retry[Result](self, request: Callable[[], Result], retries: int) -> Result:
        while True:
            try:
                return request()
            except Exception:
                self._lost_packets += 1
                if (retries := retries - 1) < 0:
                    raise
