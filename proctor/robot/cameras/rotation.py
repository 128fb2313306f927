"""Rotates a camera's images as LeRobot's `rotation` does: clockwise, into the spec's width and height."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator

from proctor.core.arm import CameraSpec

_DEGREES = {"0": 0, "90": 90, "180": 180, "-90": -90, "270": -90}
_DEGREES |= {"NO_ROTATION": 0, "ROTATE_90": 90, "ROTATE_180": 180, "ROTATE_270": -90}
_WITHOUT_TANGENTIAL_TERMS = ("kannala_brandt4", "ftheta", "equidistant")


def _degrees(typed: object) -> int:
    if (spelling := str(typed).removeprefix("Cv2Rotation.")) not in _DEGREES:
        raise ValueError(f"a rotation is clockwise, and one of {', '.join(_DEGREES)}")
    return _DEGREES[spelling]


Rotation = Annotated[int, BeforeValidator(_degrees)]
"""Degrees clockwise: 0, 90, 180 or -90."""


def size_before(rotation: int, camera: CameraSpec) -> CameraSpec:
    """The size that the camera itself must give, before the rotation."""
    swapped = {"width": camera.height, "height": camera.width}
    return camera.model_copy(update=swapped) if rotation % 180 else camera


def rotate[Value: np.generic](image: NDArray[Value], rotation: int) -> NDArray[Value]:
    """Rotate a colour or depth image. NumPy releases the GIL while it copies."""
    if not rotation:
        return image
    view = np.rot90(image, -rotation // 90)
    if image.ndim == 2:
        return view.copy()
    # A channel at a time is several times faster than a pixel at a time.
    rotated = np.empty(view.shape, image.dtype)
    for channel in range(image.shape[2]):
        rotated[..., channel] = view[..., channel]
    return rotated


def rotate_intrinsics(lens: Mapping[str, Any], rotation: int, after: CameraSpec) -> dict[str, Any]:
    """The intrinsics of the rotated image, in which x is still to the right and y down."""
    before = size_before(rotation, after)
    lens, width, height = dict(lens), before.width, before.height
    for _ in range(rotation // 90 % 4):
        lens |= {"fx": lens["fy"], "fy": lens["fx"], "cx": height - 1 - lens["cy"], "cy": lens["cx"]}
        if len(lens["distortion"]) >= 4 and lens["distortion_model"] not in _WITHOUT_TANGENTIAL_TERMS:
            k1, k2, p1, p2, *rest = lens["distortion"]
            lens["distortion"] = [k1, k2, p2, -p1, *rest]
        width, height = height, width
    return lens
