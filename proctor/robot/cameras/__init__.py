"""RealSense and plain USB cameras, each captured on a thread of its own."""

from collections.abc import Mapping
from typing import Any

from proctor.core.arm import CameraSpec
from proctor.core.errors import ProctorError
from proctor.core.utils.extras import missing
from proctor.robot.cameras.capture import CameraSource, CapturingCamera
from proctor.robot.cameras.rotation import size_before
from proctor.robot.cameras.settings import CameraSettings


def open_camera(name: str, settings: Mapping[str, Any], camera: CameraSpec, fps: int) -> CapturingCamera:
    """Returns once the camera has warmed up and delivered a frame."""
    where = CameraSettings.of(name, settings)
    before = size_before(where.rotation, camera)
    if where.fps and where.fps < fps:
        raise ProctorError(
            f"Camera {name!r} has an fps of {where.fps}, and the rig runs at {fps}. Raise the camera's, or "
            "lower rig.spec.fps."
        )
    try:
        return CapturingCamera(name, _source(where, before, where.fps or fps), where.rotation, where.warmup_s)
    except ProctorError as error:
        turned = f" With rotation {where.rotation}, rig.spec has the camera's width and height swapped."
        raise ProctorError(f"Cannot open camera {name!r}. {error}{turned * (before != camera)}") from error


def _source(where: CameraSettings, camera: CameraSpec, fps: int) -> CameraSource:
    try:
        if where.kind == "realsense":
            from proctor.robot.cameras.realsense import RealSense

            return RealSense(where.serial, where.bag, camera, fps, where.controls)
        from proctor.robot.cameras.usb import usb_source

        return usb_source(where.device, where.format, camera, fps)
    except ModuleNotFoundError as error:
        raise missing("cameras", str(error.name)) from error
    except ImportError as error:
        cure = " Run `sudo apt-get install libusb-1.0-0`." if "libusb" in str(error) else ""
        raise ProctorError(f"Its driver does not load: {error}.{cure}") from error
