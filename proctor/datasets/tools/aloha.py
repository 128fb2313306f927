"""The ALOHA/ACT layout: an HDF5 file for each episode."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from proctor.core.utils.pictures import decoded
from proctor.datasets import layout

VELOCITY = "observation.velocity"
ARRAYS = {
    layout.STATE: "observations/qpos",
    layout.ACTION: "action",
    VELOCITY: "observations/qvel",
    "observation.effort": "observations/effort",
    "base_action": "base_action",
}
"""Each LeRobot feature, and where the file keeps it."""
IMAGES, LENGTHS, INSTRUCTIONS = "observations/images", "compress_len", "instructions"
DERIVED = "derived_from"
"""The attribute that marks an array as computed, not measured."""
SIM_UNKNOWN = "sim_unknown"
"""An attribute of a file whose `sim` is false only because ACT needs a value."""
_JPEG_QUALITY = 90


def to_jpeg(pixels: NDArray[np.uint8]) -> bytes:
    """Encode a frame as ALOHA does, with red and blue swapped.

    ALOHA passes RGB to OpenCV, which treats it as BGR.
    """
    jpeg = io.BytesIO()
    Image.fromarray(pixels[..., ::-1]).save(jpeg, "JPEG", quality=_JPEG_QUALITY)
    return jpeg.getvalue()


def from_jpeg(padded: bytes, source: str) -> NDArray[np.uint8]:
    return np.asarray(decoded(padded, source).convert("RGB"))[..., ::-1]
