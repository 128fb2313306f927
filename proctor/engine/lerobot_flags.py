"""LeRobot's `--robot.*` and `--teleop.*` flags, and the same blocks in a lab's YAML, as a rig's settings."""

import io
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

import yaml
from pydantic import PositiveFloat, TypeAdapter, ValidationError

from proctor.core import limits
from proctor.core.arm import RigSpec
from proctor.core.errors import ProctorError, unknown
from proctor.core.utils.files import load_yaml, typed_path
from proctor.core.utils.nested import merged
from proctor.core.values import parse
from proctor.robot.cameras.lerobot_format import is_lerobot_block, read_cameras

_RIG_KEYS = {"robot": "arm", "teleop": "leader"}
_RIG_BY_USE_DEGREES = {True: "so101", False: "so101_normalised"}
_SO_TYPES = {"robot": ("so100_follower", "so101_follower"), "teleop": ("so100_leader", "so101_leader")}
_COMMON_FIELDS = ("type", "id", "calibration_dir", "port", "use_degrees", "num_read_retries")
SO_FIELDS = {
    "robot": (
        *_COMMON_FIELDS,
        *("cameras", "max_relative_target", "disable_torque_on_disconnect"),
        *(f"position_{term}_coefficient" for term in "pid"),
    ),
    "teleop": _COMMON_FIELDS,
}
"""LeRobot's fields for an SO arm. Planning checks them without LeRobot, which takes seconds to import."""
_NOT_FOR_THE_DRIVER = ("cameras", "max_relative_target", "use_degrees")
_STEP_LIMIT: TypeAdapter[float | dict[str, float]] = TypeAdapter(PositiveFloat | dict[str, PositiveFloat])


def is_lerobot_flag(override: object) -> bool:
    return isinstance(override, str) and override.startswith(("--robot.", "--teleop."))


@dataclass(frozen=True)
class LeRobotDevices:
    """A follower with its cameras, and a leader, in LeRobot's words."""

    blocks: dict[str, dict[str, Any]]
    """The fields that were given, under `robot` and `teleop`."""
    prefix: str
    """What comes before `robot.port` in a message."""
    cameras_source: str

    @classmethod
    def from_flags(cls, flags: Iterable[str]) -> Self:
        """Each flag is `--robot.KEY=VALUE`. As in LeRobot, a value is YAML, and the last of two wins."""
        values: dict[str, Any] = {}
        for flag in flags:
            name, _, text = flag.partition("=")
            limits.OVERRIDE_LEVELS.check(name.count("."), f"The flag {name[:40]}")
            if not text.strip():
                raise ProctorError(f"{name} has no value. Write {name}=VALUE.")
            values[name] = _yaml_value(name, text)
        blocks: dict[str, Any] = {}
        for name, value in values.items():
            for key in reversed(name.removeprefix("--").split(".")):
                value = {key: value}
            blocks = merged(blocks, value)
        return cls(blocks, "--", "--robot.cameras")

    @classmethod
    def taken_from(cls, lab: dict[str, Any]) -> Self:
        """Remove `robot:`, `teleop:` and a `rig.cameras` in LeRobot's format from a lab's settings."""
        blocks, rig, source = {}, lab.get("rig", {}), "robot.cameras"
        for role in [role for role in _RIG_KEYS if role in lab]:
            if not isinstance(block := lab.pop(role), dict):
                raise ProctorError(f"`{role}` must hold LeRobot's settings by name, such as `port: COM3`.")
            blocks[role] = block
        if "cameras" not in blocks.get("robot", {}) and is_lerobot_block(rig.get("cameras")):
            blocks.setdefault("robot", {})["cameras"], source = rig.pop("cameras"), "rig.cameras"
        if "cameras" in blocks.get("robot", {}) and (again := _key_with_cameras(lab)):
            raise ProctorError(f"{source} declares the cameras in full. Remove {again} from the file.")
        return cls(blocks, "", source)

    @property
    def robot(self) -> dict[str, Any]:
        return self.blocks.get("robot", {})

    def without(self, other: Self) -> Self:
        """These devices, less the fields that `other` gives."""
        blocks = {
            role: {key: value for key, value in block.items() if key not in other.blocks.get(role, {})}
            for role, block in self.blocks.items()
        }
        return replace(self, blocks=blocks)

    def rig_name(self, current: Mapping[str, Any]) -> str | None:
        """The rig to use in place of `current`, the one that the study has, if the user names none."""
        degrees = self.robot.get("use_degrees")
        if isinstance(degrees, bool) and "arm" in current and degrees != _is_in_degrees(current):
            return _RIG_BY_USE_DEGREES[degrees]
        return _RIG_BY_USE_DEGREES[degrees is not False] if self.blocks and "arm" not in current else None

    def refuse_a_rig_without_devices(self, rig: Mapping[str, Any]) -> None:
        for role, block in self.blocks.items():
            if _RIG_KEYS[role] not in rig or "ros" in rig:
                raise ProctorError(
                    f"{self.prefix}{role}.{next(iter(block))} is for a device that this command opens, and "
                    f"rig={rig['name']} opens none. Leave out the --{role} flags, or choose rig=so101."
                )

    def applied(self, rig: Mapping[str, Any], *, keep_fps: bool) -> dict[str, Any]:
        """A rig's settings with these devices. Unless `keep_fps`, a slower camera lowers the rig's rate."""
        result = deepcopy(dict(rig))
        for role, block in self.blocks.items():
            result[_RIG_KEYS[role]] = self._driver_settings(role, block, rig.get(_RIG_KEYS[role]) or {})
        if "cameras" in self.robot:
            sizes, result["cameras"] = read_cameras(self.robot["cameras"], self.cameras_source)
            spec = result["spec"]
            # Naming a study's cameras in another order must not reorder its recordings.
            order = spec["cameras"] if sizes.keys() == spec["cameras"].keys() else sizes
            spec["cameras"] = {name: sizes[name] for name in order}
            if not keep_fps:
                spec["fps"] = min([spec["fps"], *(camera["fps"] for camera in result["cameras"].values())])
        return result

    def finished(self, rig: Mapping[str, Any]) -> dict[str, Any]:
        """Check and complete a rig's settings, once the overrides have decided its joints and its rate."""
        if not self.blocks:
            return dict(rig)
        spec = parse(RigSpec, rig.get("spec"), "rig.spec")
        for role, block in self.blocks.items():
            if block.get("use_degrees", degrees := _is_in_degrees(rig)) is not degrees:
                raise ProctorError(
                    f"{self.prefix}{role}.use_degrees is {block['use_degrees']}, but for rig={rig['name']} "
                    f"it must be {str(degrees).lower()}. Give both arms the same value, true or false, and "
                    "do not name the rig."
                )
        kind = self.robot.get("type")
        if kind and kind not in _SO_TYPES["robot"] and spec.robot_type == "so_follower":
            raise ProctorError(
                f"{self.prefix}robot.type is {kind}, and Proctor knows only the joints of "
                f"{' and '.join(_SO_TYPES['robot'])}. For another robot, give rig.spec.robot_type, "
                "rig.spec.joints and rig.safety.park in a --config file."
            )
        if self.robot.get("max_relative_target") is None:
            return dict(rig)
        joints = [
            given | {"max_speed_per_s": min(joint.max_speed_per_s, step * spec.fps)}
            for given, joint, step in zip(rig["spec"]["joints"], spec.joints, self._steps(spec), strict=True)
        ]
        return merged(rig, {"spec": {"joints": joints}})

    def _steps(self, spec: RigSpec) -> list[float]:
        """How far each joint's target may move in one tick."""
        name = f"{self.prefix}robot.max_relative_target"
        motors = [joint.removesuffix(".pos") for joint in spec.joint_names]
        try:
            limit = _STEP_LIMIT.validate_python(self.robot["max_relative_target"])
        except ValidationError:
            raise ProctorError(f"{name} must be a number above 0, or one for each joint by name.") from None
        if not isinstance(limit, dict):
            return [limit] * len(motors)
        if limit.keys() != set(motors):
            raise ProctorError(f"{name} must name exactly these joints: {', '.join(motors)}.")
        return [limit[motor] for motor in motors]

    def _driver_settings(self, role: str, block: dict[str, Any], old: Mapping[str, Any]) -> dict[str, Any]:
        source, kind = f"{self.prefix}{role}", block.get("type", old.get("type"))
        fields = SO_FIELDS[role]
        for key, value in block.items():
            if key not in fields and (kind in _SO_TYPES[role] or key == "cameras"):
                raise unknown(f"setting of {kind}", f"{source}.{key}", [f"{source}.{f}" for f in fields])
            if key != "cameras" and isinstance(value, dict):
                for inner in ("cameras", "max_relative_target"):
                    if value.get(inner):
                        raise ProctorError(
                            f"Proctor cannot honour {source}.{key}.{inner}. Use {self.prefix}robot.{inner}."
                        )
        if block.get("disable_torque_on_disconnect", True) is not True:
            raise ProctorError(
                f"Proctor cannot honour {source}.disable_torque_on_disconnect. It parks the arm and then "
                "releases it, and keeps the torque of an arm that is not parked. Remove it."
            )
        given = {key: value for key, value in block.items() if key not in _NOT_FOR_THE_DRIVER}
        given |= {key: str(given[key]) for key in ("id", "port") if given.get(key) is not None}
        if given.get("calibration_dir") is not None:
            given["calibration_dir"] = str(typed_path(str(given["calibration_dir"])).absolute())
        # Another type of device may have no port.
        return merged(old if kind == old.get("type") else {**old, "port": None}, given)


def has_no_cameras(sources: Iterable[LeRobotDevices], lab: Mapping[str, Any]) -> bool:
    """As in LeRobot, a robot that is given with its type has no cameras unless some are named."""
    fields = {key for devices in sources for key in devices.robot}
    return "type" in fields and "cameras" not in fields and not _key_with_cameras(lab)


def _key_with_cameras(lab: Mapping[str, Any]) -> str:
    rig = lab.get("rig", {})
    if isinstance(rig.get("spec"), dict) and "cameras" in rig["spec"]:
        return "rig.spec.cameras"
    return "rig.cameras" if "cameras" in rig else ""


def _is_in_degrees(rig: Mapping[str, Any]) -> bool:
    return any(joint["unit"] == "degrees" for joint in rig["spec"]["joints"])


def _yaml_value(flag: str, text: str) -> object:
    stream = io.BytesIO(text.encode(errors="surrogateescape"))
    stream.name = flag
    try:
        return load_yaml(stream)
    except yaml.YAMLError as error:
        raise ProctorError(
            f"Cannot read the value of {flag}, {text!r}: {getattr(error, 'problem', 'it is not text')}. "
            "Put the whole value in quotes, and check its braces and commas."
        ) from None
