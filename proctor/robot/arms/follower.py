"""A LeRobot robot as an arm that neither falls nor jumps."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from proctor.core.arm import Joints, JointSpec, RigSpec
from proctor.core.errors import FaultError, ProctorError, UnsafeActionError
from proctor.robot.arms.alarms import Alarm, AlarmFilter
from proctor.robot.arms.config import ARM
from proctor.robot.arms.driver import BUS_ERRORS, Driver
from proctor.robot.arms.problems import refuse
from proctor.robot.devices import Reading

_GAINS = ("P_Coefficient", "I_Coefficient", "D_Coefficient")


class Follower:
    """A LeRobot robot as an `Arm`."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._gains: dict[str, dict[str, int]] = {}
        self._filter = AlarmFilter(driver.settings.may_overload)
        self._may_be_pushing = False
        self.found_limp = self._connect()
        """It had no torque when it was opened, so it can rest in that pose."""

    @property
    def joints(self) -> tuple[JointSpec, ...]:
        return self._driver.joints

    def read(self) -> Reading:
        if alarms := self._driver.ask(lambda: self._alarms(retry=False)):
            self._stop_pushing(alarms)
            if not all(alarm.is_overload for alarm in alarms):
                raise FaultError(" ".join(str(alarm.problem) for alarm in alarms))
            raise UnsafeActionError(" ".join(alarm.problem.cause for alarm in alarms))
        values = self._driver.ask(self._driver.device.get_observation)
        return Reading(self._driver.pose(values), time.monotonic_ns(), self._filter.counted)

    def write(self, targets: Joints) -> None:
        action = dict(zip(self._driver.spec.joint_names, targets.tolist(), strict=True))
        self._may_be_pushing = True
        self._driver.ask(lambda: self._driver.device.send_action(action))

    def recover(self) -> None:
        """Reconnect if needed.

        An overload that outlasts its attempt is the rig's fault, not the next policy's.
        """
        if self._is_healthy():
            return
        with suppress(*BUS_ERRORS):
            self._driver.disconnect(release=False)
        try:
            self._connect()
        except ProctorError as error:
            raise FaultError(str(error)) from error

    def describe(self) -> dict[str, Any]:
        return self._driver.describe() | {"gains": self._gains, "alarms": self._filter.counted.model_dump()}

    def close(self, *, release: bool) -> None:
        try:
            self._driver.disconnect(release=release)
        except BUS_ERRORS as error:
            raise ProctorError(
                f"The arm may still have torque. Support it before you switch it off. {error}"
            ) from error

    def _connect(self) -> bool:
        """Returns whether every servo was without torque."""
        driver, holding = self._driver, []
        with driver.inspecting():
            # An arm at rest draws little, so here one reading of a low voltage is a fault.
            alarms = [alarm for bus in driver.buses for alarm in bus.alarms()]
            refuse(alarm.problem for alarm in alarms if not alarm.is_overload)
            refuse(problem for bus in driver.buses for problem in bus.jump_problems())
            for bus in driver.buses:
                limp = bus.limp_joints()
                bus.hold({*limp, *bus.squeezing_grippers(), *(alarm.joint for alarm in alarms)})
                if len(limp) < len(bus.units):
                    holding.append(bus.owner)
            refuse(alarm.problem for alarm in self._alarms())
        # LeRobot configures servos with their torque off, so an arm that is holding keeps its settings.
        for owner in holding:
            owner.configure = lambda: None
        try:
            driver.connect()
        finally:
            for owner in holding:
                del owner.configure
        if not driver.buses:
            self.write(self.read().joints)
        self._gains = driver.ask(self._read_gains)
        return bool(driver.buses) and not holding

    def _read_gains(self) -> dict[str, dict[str, int]]:
        return {
            register: {j: gain for bus in self._driver.buses for j, gain in bus.read(register).items()}
            for register in _GAINS
        }

    def _is_healthy(self) -> bool:
        driver = self._driver
        try:
            if not driver.device.is_connected:
                return False
            if not driver.buses:
                driver.ask(driver.device.get_observation)
            return not self._alarms() and not any(bus.limp_joints() for bus in driver.buses)
        except (*BUS_ERRORS, FaultError):
            return False

    def _alarms(self, *, retry: bool = True) -> list[Alarm]:
        return self._filter.serious([a for bus in self._driver.buses for a in bus.alarms(retry=retry)])

    def _stop_pushing(self, alarms: list[Alarm]) -> None:
        """Hold the arm where it is.

        It is done once per alarm, since each hold lets a loaded joint sag further.
        """
        if self._may_be_pushing:
            self._may_be_pushing = False
            with suppress(*BUS_ERRORS):
                for bus in self._driver.buses:
                    # A servo that has let go to protect itself stays limp, and a bad reading is no goal.
                    limp = bus.limp_joints()
                    spared = {
                        a.joint for a in alarms if a.is_sensor or (a.joint in limp and not a.is_overload)
                    }
                    bus.hold({*self._driver.spec.joint_names} - spared)


def open_arm(settings: Mapping[str, Any], spec: RigSpec) -> Follower:
    """Connect the LeRobot robot that `rig.arm` describes, and hold it where it is."""
    return Follower(Driver(ARM, settings, spec))
