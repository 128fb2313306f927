"""Checks an arm's port, calibration and servos. Registers are read, and never written."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from proctor.core.arm import JointSpec, RigSpec
from proctor.diagnostics.findings import Finding
from proctor.robot.arms.config import DeviceRole
from proctor.robot.arms.driver import BUS_ERRORS, Driver
from proctor.robot.arms.problems import Problem
from proctor.robot.arms.servo_bus import ServoBus
from proctor.robot.limits import so101_bounded
from proctor.robot.live import Safety

_TEST_READS = 100
_LOSSES_THAT_END_THE_TEST = 5
_WARM_MARGIN_C = 10
_CABLE_DROP_V = 1.0
_LEAST_TRAVEL_DEG = 30
_LEAST_SHARE_OF_TRAVEL = 0.75


@dataclass
class ArmReadout:
    """The arm's limits and pose as the hardware checks found them, for the policy checks to use."""

    joints: tuple[JointSpec, ...]
    """Narrowed to the calibration, once that has been read."""
    calibrated: bool = False
    pose: dict[str, float] = field(default_factory=dict)


def check(
    role: DeviceRole, settings: Mapping[str, Any], spec: RigSpec, readout: ArmReadout
) -> Iterator[Finding]:
    driver, name = Driver(role, settings, spec), role.name
    mismatches = driver.spec_problems()
    units = " and ".join(dict.fromkeys(joint.unit for joint in spec.joints))
    fits = (
        f"The driver's joints are the rig's, in {units}."
        if driver.buses
        else "The driver has the rig's joints."
    )
    yield from _findings(f"{name} units", mismatches, fits)
    if not driver.buses:
        text = f"A {driver.settings.type} was not connected, since its driver might move it."
        yield Finding(
            name, "warning", text, "Check its units, calibration and health with its maker's tools."
        )
        return
    if not mismatches and not any(bus.file_problems() for bus in driver.buses):
        readout.joints, readout.calibrated = driver.joints, True
    for bus in driver.buses:
        try:
            yield from _findings(f"{name} port", bus.open(), f"Every servo answers on {bus.port}.")
            yield from _check_calibration(f"{name} calibration", bus, spec, readout)
            if bus.answers:
                yield from _check_servos(f"{name} servos", bus, driver.settings.may_overload)
                yield from _check_packet_loss(f"{name} port", bus)
        except BUS_ERRORS as error:
            text = f"The servos on {bus.port} stopped answering. {error}"
            yield Finding(f"{name} port", "problem", text, "Reseat the USB, power and servo cables.")
        finally:
            bus.close()


def check_poses(joints: Sequence[JointSpec], safety: Safety) -> Iterator[Finding]:
    by_name = {joint.name: joint for joint in joints}
    poses = [("home", "its home in rig.spec.joints", j.name, j.home) for j in joints if j.home is not None]
    poses += [("park", "rig.safety.park", name, value) for name, value in safety.park.items()]
    findings = []
    for pose, key, name, value in poses:
        joint = by_name[name]
        if (excess := max(joint.low - value, value - joint.high)) > 0:
            text = f"The {pose} of {name} is {value:g}, outside {joint.low:.1f} to {joint.high:.1f}."
            cure = f"Correct {key}, or calibrate the joint over its whole travel."
            findings.append(
                Finding("poses", "problem" if excess > safety.pose_tolerance else "warning", text, cure)
            )
    yield from findings or [Finding("poses", "ok", "Home and park are within each joint's range.")]


def _findings(subject: str, problems: Iterable[Problem], otherwise: str) -> list[Finding]:
    return [Finding(subject, "problem", *problem) for problem in problems] or [
        Finding(subject, "ok", otherwise)
    ]


def _check_calibration(subject: str, bus: ServoBus, spec: RigSpec, readout: ArmReadout) -> Iterator[Finding]:
    if problems := bus.file_problems():
        yield from _findings(subject, problems, "")
        return
    for joint in map(so101_bounded, spec.joints):
        expected_deg = _LEAST_SHARE_OF_TRAVEL * (joint.high - joint.low) if joint.unit == "degrees" else 0
        if joint.name in bus.units and bus.travel_deg(joint.name) < max(expected_deg, _LEAST_TRAVEL_DEG):
            text = f"{joint.name} was calibrated over only {bus.travel_deg(joint.name):.0f} degrees."
            cure = "Run lerobot-calibrate again, and move it to both stops: its zero follows from them."
            yield Finding(subject, "warning", text, cure)
    if bus.answers:
        problems = bus.calibration_problems()
        yield from _findings(subject, problems, f"The servos agree with {bus.owner.calibration_fpath}.")
        if not problems:
            readout.pose |= bus.read("Present_Position", normalise=True)
            yield from (Finding(subject, "problem", *jump) for jump in bus.jump_problems())


def _check_servos(subject: str, bus: ServoBus, may_overload: Sequence[str]) -> Iterator[Finding]:
    celsius = bus.read("Present_Temperature")
    limits = bus.read("Max_Temperature_Limit") | bus.read("Temperature_Limit")
    tenths = bus.read("Present_Voltage") | bus.read("Present_Input_Voltage")
    readings = {joint: f"{celsius[joint]} C, {tenths[joint] / 10:.1f} V" for joint in celsius}
    findings, alarms = [], bus.alarms()
    for alarm in alarms:
        text = f"{alarm.problem.cause} It reads {readings[alarm.joint]}."
        tolerated = alarm.is_overload and alarm.joint in may_overload
        findings.append(Finding(subject, "warning" if tolerated else "problem", text, alarm.problem.cure))
    for joint in (joint for joint in readings if all(alarm.joint != joint for alarm in alarms)):
        if celsius[joint] > limits[joint] - _WARM_MARGIN_C:
            text = f"The servo of {joint} is at {celsius[joint]} C, and its limit is {limits[joint]} C."
            findings.append(Finding(subject, "warning", text, "Let it cool without torque before a study."))
    findings += _voltage_drops(subject, bus, tenths)
    findings += _mixed_firmware(subject, bus)
    listed = "; ".join(f"{joint} {reading}" for joint, reading in readings.items())
    yield from findings or [Finding(subject, "ok", f"No alarms. {listed}.")]


def _voltage_drops(subject: str, bus: ServoBus, tenths: Mapping[str, int]) -> Iterator[Finding]:
    """Only servos of one model are compared, since some arms feed their smaller ones a lower voltage."""
    models = bus.read("Model_Number")
    for joint, model in models.items():
        best = max(tenths[other] for other in models if models[other] == model)
        if (best - tenths[joint]) / 10 >= _CABLE_DROP_V:
            text = (
                f"The servo of {joint} gets {tenths[joint] / 10:.1f} V, and another gets {best / 10:.1f} V."
            )
            yield Finding(subject, "warning", text, "Reseat or replace the cable that leads to it.")


def _mixed_firmware(subject: str, bus: ServoBus) -> Iterator[Finding]:
    majors, minors = bus.read("Firmware_Major_Version"), bus.read("Firmware_Minor_Version")
    versions = {joint: f"{major}.{minors[joint]}" for joint, major in majors.items()}
    models = bus.read("Model_Number")
    if len({(models[joint], v) for joint, v in versions.items()}) > len(
        {models[joint] for joint in versions}
    ):
        listed = ", ".join(f"{joint} {version}" for joint, version in versions.items())
        text = f"LeRobot refuses servos whose firmware differs: {listed}."
        yield Finding(subject, "problem", text, "Bring them to one version with Feetech's software.")


def _check_packet_loss(subject: str, bus: ServoBus) -> Iterator[Finding]:
    reads = lost = 0
    while reads < _TEST_READS and lost < _LOSSES_THAT_END_THE_TEST:
        reads += 1
        try:
            bus.read("Present_Position", retry=False)
        except BUS_ERRORS:
            lost += 1
    if lost:
        cure = "Reseat the servo cables, and use a short USB cable without a hub."
        text = f"{lost} of {reads} reads on {bus.port} were lost."
        yield Finding(subject, "problem" if lost == _LOSSES_THAT_END_THE_TEST else "warning", text, cure)
