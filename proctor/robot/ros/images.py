"""Makes image and camera info messages, and reads the intrinsics of a camera info."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

_JPEG_QUALITY = 95
_ROS_MODELS = {"kannala_brandt4": ("equidistant", 4)}
"""As realsense-ros names the SDK's lens models. It calls every other `plumb_bob`, with five coefficients."""


def raw_message(header: Any, pixels: NDArray[Any], encoding: str) -> Any:
    height, width = pixels.shape[:2]
    message = Image(
        header=header, height=height, width=width, encoding=encoding, step=pixels.nbytes // height
    )
    # Assigning to `data` would copy twice or, in some releases, check every byte in Python.
    message.data.frombytes(np.ascontiguousarray(pixels).data.cast("B"))
    return message


def jpeg_message(header: Any, pixels: NDArray[np.uint8]) -> Any:
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).save(file, "JPEG", quality=_JPEG_QUALITY)
    message = CompressedImage(header=header, format="rgb8; jpeg compressed bgr8")
    message.data.frombytes(file.getbuffer())
    return message


def info_message(header: Any, pixels: NDArray[np.uint8], intrinsics: Mapping[str, Any] | None) -> Any:
    """A matrix of zeros is how ROS says that a camera is not calibrated."""
    message = CameraInfo(header=header, height=pixels.shape[0], width=pixels.shape[1])
    if intrinsics:
        fx, fy, cx, cy = (float(intrinsics[key]) for key in ("fx", "fy", "cx", "cy"))
        message.distortion_model, count = _ROS_MODELS.get(intrinsics["distortion_model"], ("plumb_bob", 5))
        message.d = [float(coefficient) for coefficient in intrinsics["distortion"][:count]]
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        message.k, message.r, message.p = matrix.ravel(), np.eye(3).ravel(), (matrix @ np.eye(3, 4)).ravel()
    return message


def read_intrinsics(message: Any) -> dict[str, Any] | None:
    fx, _, cx, _, fy, cy, *_ = message.k.tolist()
    lens = {"distortion_model": message.distortion_model, "distortion": list(message.d)}
    return {"fx": fx, "fy": fy, "cx": cx, "cy": cy, **lens} if fx else None
