"""A camera's frame, for a page or the table's album."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image


def as_jpeg(pixels: NDArray[np.uint8], **options: int) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", **options)
    return buffer.getvalue()
