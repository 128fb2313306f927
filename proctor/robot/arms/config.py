"""From `rig.arm` or `rig.leader` to a LeRobot device that is not yet connected."""

import pkgutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from difflib import get_close_matches
from importlib import import_module
from typing import Any

from pydantic import ConfigDict, NonNegativeInt, PositiveFloat

from proctor.core.arm import RigSpec
from proctor.core.errors import ProctorError, unknown
from proctor.core.utils.extras import install_command
from proctor.core.values import Frozen


@dataclass(frozen=True)
class DeviceRole:
    """The names that LeRobot and Proctor use for one kind of device: a follower or a leader."""

    name: str
    flag: str
    package: str
    config_class: str
    factory: str

    @property
    def key(self) -> str:
        return f"rig.{self.name}"


ARM = DeviceRole("arm", "robot", "lerobot.robots", "RobotConfig", "make_robot_from_config")
LEADER = DeviceRole(
    "leader", "teleop", "lerobot.teleoperators", "TeleoperatorConfig", "make_teleoperator_from_config"
)


class DriverSettings(Frozen):
    """The settings in `rig.arm` or `rig.leader`. Any other key is passed to LeRobot's config for the type."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    type: str
    id: str | None = None
    num_read_retries: NonNegativeInt = 3
    reply_timeout_s: PositiveFloat = 0.025
    may_overload: tuple[str, ...] = ()
    """Joints whose overload alarm is ignored. A gripper's is always counted, and never ends an attempt."""

    @property
    def lerobot(self) -> dict[str, Any]:
        """The settings for LeRobot. Nulls are left out, so that another type can drop the SO-101's `port`."""
        given = {"id": self.id, **(self.model_extra or {})}
        return {key: value for key, value in given.items() if value is not None}


def make_device(role: DeviceRole, settings: DriverSettings, spec: RigSpec) -> Any:
    try:
        package = import_module(role.package)
        config = _decode(role, _config_class(role, settings.type), settings.lerobot)
        _adapt(config, settings.lerobot, role, spec)
        return _construct(getattr(package, role.factory), config, role)
    except ImportError as error:
        raise ProctorError(
            f"The {role.name} needs a driver that is not installed ({error}). "
            f"Run `{install_command('so101')}`."
        ) from error


def _config_class(role: DeviceRole, type_name: str) -> Any:
    """LeRobot's config class for a type.

    A type is known once its module is imported. Some imports take seconds, so the likeliest is tried first.
    """
    package = import_module(role.package)
    known = getattr(package, role.config_class).get_known_choices
    modules = [module.name for module in pkgutil.iter_modules(package.__path__) if module.ispkg]
    likeliest, *others = get_close_matches(type_name, modules, n=len(modules), cutoff=0)
    _import_if_installed(f"{role.package}.{likeliest}")
    if type_name not in known():
        import_module("lerobot.utils.import_utils").register_third_party_plugins()
    for module in others:
        if type_name not in known():
            _import_if_installed(f"{role.package}.{module}")
    if type_name not in known():
        raise unknown(f"{role.key}.type", type_name, known())
    return known()[type_name]


def _import_if_installed(module: str) -> None:
    """A driver whose own dependencies are absent must not hide the others."""
    with suppress(ImportError):
        import_module(module)


def _decode(role: DeviceRole, config_class: Any, given: dict[str, Any]) -> Any:
    import draccus

    valid = {field.name for field in fields(config_class)} | set(DriverSettings.model_fields)
    for key in given:
        if key not in valid:
            raise unknown(f"setting in {role.key}", key, valid)
    if given.get("cameras"):
        raise ProctorError(f"Proctor opens the cameras itself. Move {role.key}.cameras to rig.cameras.")
    try:
        return draccus.decode(config_class, given)
    except (draccus.utils.DraccusException, ValueError) as error:
        raise ProctorError(f"Correct the settings in {role.key}: {error}") from error


def _adapt(config: Any, given: Mapping[str, Any], role: DeviceRole, spec: RigSpec) -> None:
    """Set what Proctor decides, also in the configs of a robot's several arms."""
    degrees = any(joint.unit == "degrees" for joint in spec.joints)
    if given.get("use_degrees", degrees) != degrees:
        raise ProctorError(
            f"use_degrees in {role.key} contradicts rig.spec, which decides the units. Remove it, and choose "
            "rig=so101 for degrees or rig=so101_normalised for -100 to 100."
        )
    if given.get("max_relative_target") is not None:
        raise ProctorError(
            f"max_relative_target in {role.key} would change actions after they are recorded. Remove it, and "
            "limit each joint's max_speed_per_s in rig.spec.joints."
        )
    # The driver's own retries would hide lost packets from the count.
    decided = {"use_degrees": degrees, "num_read_retries": 0, "cameras": {}}
    for field in fields(config):
        if field.name in decided:
            setattr(config, field.name, decided[field.name])
        elif is_dataclass(inner := getattr(config, field.name)):
            _adapt(inner, given.get(field.name) or {}, role, spec)


def _construct(factory: Any, config: Any, role: DeviceRole) -> Any:
    try:
        return factory(config)
    except ImportError:
        raise
    except Exception as error:
        raise ProctorError(
            f"LeRobot could not set up the {role.name}: {error}. Check the settings in {role.key}. If its "
            "calibration file is damaged, move it aside and run lerobot-calibrate."
        ) from error
