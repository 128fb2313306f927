"""`rig.cameras.NAME`: where a camera is found."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, StrictInt, StrictStr

from proctor.core.errors import ProctorError
from proctor.core.values import Frozen, parse

_READ_BY = {"device": "usb", "format": "usb", "serial": "realsense", "bag": "realsense"}


class CameraSettings(Frozen):
    kind: Literal["usb", "realsense"]
    device: StrictInt | StrictStr = "/dev/video0"
    format: str = Field("MJPG", pattern=r"^[A-Za-z0-9]{4}$")
    serial: StrictInt | StrictStr | None = None
    bag: Path | None = None

    @classmethod
    def of(cls, name: str, settings: Mapping[str, Any]) -> Self:
        """The other kind's defaults are inherited and harmless. A value chosen for it is a mistake."""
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
        return where
