"""From image messages to arrays. A message that cannot be read raises `ValueError`."""

import io
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from proctor.core.arm import CameraSpec

_RGB_OF = {"rgb8": (3, slice(3)), "bgr8": (3, slice(2, None, -1))}
_RGB_OF |= {"rgba8": (4, slice(3)), "bgra8": (4, slice(2, None, -1))}


def read_colour(message: Any, spec: CameraSpec) -> NDArray[np.uint8]:
    """Unpadded `rgb8` is not copied."""
    if message.encoding not in _RGB_OF:
        raise ValueError(f"its encoding is {message.encoding!r}. Publish one of {', '.join(_RGB_OF)}")
    channels, rgb = _RGB_OF[message.encoding]
    return np.ascontiguousarray(_rows(message, spec, channels).reshape(spec.height, spec.width, -1)[..., rgb])


def read_compressed(message: Any, spec: CameraSpec) -> NDArray[np.uint8]:
    try:
        with PIL.Image.open(io.BytesIO(message.data), formats=("JPEG", "PNG")) as image:
            _check_size(*image.size, spec)
            return np.asarray(image.convert("RGB"))
    except (OSError, PIL.Image.DecompressionBombError):
        raise ValueError(f"it is not a whole JPEG or PNG (its format is {message.format!r})") from None


def read_depth_mm(message: Any, spec: CameraSpec) -> NDArray[np.uint16]:
    if message.encoding != "16UC1":
        raise ValueError(f"its encoding is {message.encoding!r}. Publish depth as 16UC1, in millimetres")
    depth = _rows(message, spec, 2).view(">u2" if message.is_bigendian else "<u2")
    return np.ascontiguousarray(depth, np.uint16)


def _rows(message: Any, spec: CameraSpec, bytes_per_pixel: int) -> NDArray[np.uint8]:
    _check_size(message.width, message.height, spec)
    row_bytes = spec.width * bytes_per_pixel
    if message.step < row_bytes or len(message.data) != message.step * spec.height:
        raise ValueError(f"its {len(message.data)} bytes are not {spec.height} rows of step {message.step}")
    return np.frombuffer(message.data, np.uint8).reshape(spec.height, message.step)[:, :row_bytes]


def _check_size(width: int, height: int, spec: CameraSpec) -> None:
    if (width, height) != (spec.width, spec.height):
        raise ValueError(
            f"it is {width}x{height}, and rig.spec.cameras needs {spec.width}x{spec.height} before any "
            "rotation. Change either. In realsense-ros the size is rgb_camera.color_profile, or "
            "depth_module.color_profile for a D405"
        )
