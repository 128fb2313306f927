"""Resizes frames to the size that a server wants."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from proctor.policies.remote.settings import ImageSize


def resized(
    pixels: NDArray[np.uint8], size: ImageSize | None, how: Literal["pad", "stretch"]
) -> NDArray[np.uint8]:
    """`pad` centres the picture on black, and rounds down as openpi's training does."""
    height, width = pixels.shape[:2]
    if size is None or (width, height) == (size.width, size.height):
        return pixels
    inner = (size.width, size.height)
    if how == "pad":
        shrink = max(width / size.width, height / size.height)
        inner = (max(1, int(width / shrink)), max(1, int(height / shrink)))
    canvas = Image.new("RGB", (size.width, size.height))
    corner = ((size.width - inner[0]) // 2, (size.height - inner[1]) // 2)
    canvas.paste(Image.fromarray(pixels).resize(inner, Image.Resampling.BILINEAR), corner)
    return np.asarray(canvas)
