"""Reads cameras as LeRobot declares them, in `--robot.cameras` or in a block of YAML."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, StrictBool, StrictInt, StrictStr

from proctor.core.errors import ProctorError, unknown
from proctor.core.values import Frozen, parse
from proctor.robot.cameras.rotation import Rotation

_EXAMPLE = "{front: {type: opencv, index_or_path: 0, width: 640, height: 480, fps: 30}}"
_HONOURED: dict[str, tuple[tuple[object, ...], str]] = {
    "color_mode": (("rgb", "RGB"), "Proctor records RGB, and gives policies RGB"),
    "use_rgb": ((True,), "Proctor always records a camera's colour image"),
    "backend": (("ANY", 0, "V4L2", 200), "Proctor uses V4L2 on Linux, and OpenCV's own choice elsewhere"),
}
"""The fields of which Proctor can honour only some values, and why."""


class _LeRobotCamera(Frozen):
    width: PositiveInt
    height: PositiveInt
    fps: PositiveInt
    rotation: Rotation = 0
    warmup_s: NonNegativeFloat = 1
    color_mode: object = "rgb"


class _OpenCvFields(_LeRobotCamera):
    type: Literal["opencv"]
    device: StrictInt | StrictStr = Field(alias="index_or_path")
    format: str | None = Field(None, alias="fourcc", pattern=r"^[A-Za-z0-9]{4}$")
    backend: object = "ANY"


class _RealSenseFields(_LeRobotCamera):
    type: Literal["intelrealsense"]
    serial: StrictInt | StrictStr = Field(alias="serial_number_or_name")
    use_rgb: object = True
    depth: StrictBool = Field(False, alias="use_depth")
    exposure: NonNegativeInt | None = None
    gain: NonNegativeInt | None = None
    white_balance: NonNegativeInt | None = None


_TYPES: dict[str, tuple[str, type[_LeRobotCamera]]] = {
    "opencv": ("usb", _OpenCvFields),
    "intelrealsense": ("realsense", _RealSenseFields),
}


def is_lerobot_block(cameras: object) -> bool:
    """LeRobot gives a camera a `type`, where Proctor gives it a `kind`."""
    return isinstance(cameras, Mapping) and any(
        isinstance(camera, Mapping) and "type" in camera for camera in cameras.values()
    )


def read_cameras(cameras: object, source: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values of `rig.spec.cameras` and `rig.cameras`. `source` names the flag or key in a message."""
    if not isinstance(cameras, Mapping):
        raise ProctorError(f'{source} must give each camera by name, as in "{_EXAMPLE}".')
    sizes, devices = {}, {}
    for name, fields in cameras.items():
        if fields is not None:
            settings = _settings(fields, f"{source}.{name}")
            sizes[name] = {key: settings.pop(key) for key in ("width", "height", "depth") if key in settings}
            devices[name] = settings
    return sizes, devices


def _settings(fields: object, source: str) -> dict[str, Any]:
    if not isinstance(fields, Mapping) or "type" not in fields:
        raise ProctorError(
            f'{source} has no `type`. Write every camera as in "{_EXAMPLE}", with a space after each colon.'
        )
    if str(fields["type"]) not in _TYPES:
        raise unknown(f"{source}.type", str(fields["type"]), _TYPES)
    kind, model = _TYPES[fields["type"]]
    known = [field.alias or name for name, field in model.model_fields.items()]
    for key, value in fields.items():
        if key not in known:
            raise unknown(f"field in {source}:", key, known)
        if key in _HONOURED and value not in _HONOURED[key][0]:
            raise ProctorError(f"{source}.{key} cannot be {value}: {_HONOURED[key][1]}. Remove it.")
    settings = parse(model, fields, source).model_dump(exclude={"type", *_HONOURED})
    if not settings.get("depth"):
        settings.pop("depth", None)
    return {"kind": kind, **settings}
