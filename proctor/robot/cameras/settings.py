"""`rig.cameras.NAME`: where a camera is found, and how it is set."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, StrictInt, StrictStr

from proctor.core.errors import ProctorError
from proctor.core.values import Frozen, parse
from proctor.robot.cameras.rotation import Rotation

_CONTROLS = ("exposure", "gain", "white_balance")
_READ_BY = {"device": "usb", "format": "usb"} | dict.fromkeys(("serial", "bag", *_CONTROLS), "realsense")


class _Mounting(Frozen):
    rotation: Rotation = 0


def rotation_of(name: str, settings: Mapping[str, Any]) -> int:
    """A camera's rotation. It is the only setting that also applies to a camera on a lab's own ROS topic."""
    return parse(_Mounting, {"rotation": settings.get("rotation") or 0}, f"rig.cameras.{name}").rotation


class CameraSettings(_Mounting):
    """The settings of one camera, from `rig.cameras.NAME`."""

    kind: Literal["usb", "realsense"]
    device: StrictInt | StrictStr = "/dev/video0"
    format: str = Field("MJPG", pattern=r"^[A-Za-z0-9]{4}$")
    serial: StrictInt | StrictStr | None = None
    bag: Path | None = None
    fps: PositiveInt | None = None
    """The camera's own rate, if it is above the rig's."""
    warmup_s: NonNegativeFloat = 1.0
    exposure: NonNegativeInt | None = None
    gain: NonNegativeInt | None = None
    white_balance: NonNegativeInt | None = None

    @property
    def controls(self) -> dict[str, int]:
        """The controls that are set manually, by the names that LeRobot and the RealSense SDK share."""
        return self.model_dump(include=set(_CONTROLS), exclude_none=True)

    @classmethod
    def of(cls, name: str, settings: Mapping[str, Any]) -> Self:
        """Parse a camera's settings.

        A setting for the other kind of camera is refused, unless it has its default value.
        """
        key = f"rig.cameras.{name}"
        where = parse(cls, {field: value for field, value in settings.items() if value is not None}, key)
        for field in where.model_dump(exclude_defaults=True):
            if (kind := _READ_BY.get(field, where.kind)) != where.kind:
                raise ProctorError(
                    f"{key}.{field} is for a camera of kind {kind}, and this one's kind is {where.kind}. "
                    f"Set {key}.kind={kind}, or {key}.{field}=null."
                )
        if where.serial is not None and where.bag:
            raise ProctorError(f"{key} has both a serial and a bag. Set one of them to null.")
        if where.bag and where.controls:
            raise ProctorError(
                f"{key} plays a bag, which cannot be adjusted. Set {', '.join(where.controls)} to null."
            )
        return where
