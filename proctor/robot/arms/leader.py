"""A LeRobot teleoperator as a leader arm."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from proctor.core.arm import Joints, RigSpec
from proctor.core.errors import FaultError, ProctorError
from proctor.robot.arms.config import LEADER
from proctor.robot.arms.driver import BUS_ERRORS, Driver
from proctor.robot.devices import LONGEST_LEADER_JUMP_DEG, Leader, Reading


class Teleoperator:
    """A LeRobot teleoperator as a `Leader`. After a fault, each `read` tries to connect again."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._lost = driver, False
        self._connect()

    def read(self) -> Reading:
        try:
            if self._lost:
                self._connect()
            values = self._driver.ask(self._driver.device.get_action)
        except (FaultError, ProctorError) as error:
            self._lost = True
            self.close()
            raise FaultError(str(error)) from error
        return Reading(self._driver.pose(values), time.monotonic_ns())

    def describe(self) -> dict[str, Any]:
        return self._driver.describe()

    def close(self) -> None:
        # A leader that cannot be reached has no torque to release.
        with suppress(*BUS_ERRORS):
            self._driver.disconnect(release=not self._lost or not self._driver.buses)

    def _connect(self) -> None:
        # Connecting releases the torque, so this must not be the follower on the wrong port.
        with self._driver.inspecting():
            pass
        self._driver.connect()
        self._lost = False


class MotorisedTeleoperator(Teleoperator):
    """A LeRobot teleoperator that takes joint targets, as a `MotorisedLeader`."""

    _holding = False

    @property
    def limits(self) -> list[tuple[float, float]]:
        buses = {joint: bus for bus in self._driver.buses for joint in bus.units}
        return [buses[joint].limits(joint) for joint in self._driver.spec.joint_names]

    def overtravel_deg(self) -> float:
        return max(max(self._driver.ask(bus.overtravel_deg).values()) for bus in self._driver.buses)

    def hold(self) -> None:
        """LeRobot's `enable_torque` would throw the arm to whatever goal its servos were last given."""
        driver, self._holding = self._driver, True

        def hold_each_bus() -> None:
            for bus in driver.buses:
                bus.hold(driver.spec.joint_names)

        driver.ask(hold_each_bus)

    def write(self, targets: Joints) -> None:
        feedback = dict(zip(self._driver.spec.joint_names, targets.tolist(), strict=True))
        self._driver.ask(lambda: self._driver.device.send_feedback(feedback))

    def release(self) -> None:
        self._driver.ask(self._driver.device.disable_torque)
        self._holding = False

    def _connect(self) -> None:
        """LeRobot releases the torque as it connects, which would drop a leader that nobody is holding."""
        super()._connect()
        if self._holding and self.overtravel_deg() <= LONGEST_LEADER_JUMP_DEG:
            self.hold()


def open_leader(settings: Mapping[str, Any], spec: RigSpec) -> Leader:
    """Connect the LeRobot teleoperator that `rig.leader` describes."""
    driver = Driver(LEADER, settings, spec)
    motors = {joint for bus in driver.buses for joint in bus.units} & set(driver.device.feedback_features)
    is_motorised = motors >= set(spec.joint_names) and hasattr(driver.device, "disable_torque")
    return MotorisedTeleoperator(driver) if is_motorised else Teleoperator(driver)
