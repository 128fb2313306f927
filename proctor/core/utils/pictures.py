"""Decoding pictures that come from outside, and encoding a camera's frame as JPEG."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from proctor.core import limits
from proctor.core.errors import ProctorError

# Not all that Pillow knows: for some it would run another program.
_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF")


class DamagedPictureError(ValueError):
    """Only the caller knows where the picture came from, and so the cure."""


def decoded(content: bytes, source: object) -> Image.Image:
    """Its size is checked from its header, before any pixel is unpacked."""
    try:
        with Image.open(io.BytesIO(content), formats=_FORMATS) as header:
            limits.PICTURE_PIXELS.check(header.width * header.height, source)
            header.verify()
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
        image.load()
    except ProctorError:
        raise
    except Image.DecompressionBombError:
        raise ProctorError(limits.PICTURE_PIXELS.refusal(source)) from None
    except Exception:  # Pillow reports damage with half a dozen unrelated types.
        raise DamagedPictureError(f"{source} is damaged, or not a picture") from None
    return image


def as_jpeg(pixels: NDArray[np.uint8], **options: int) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", **options)
    return buffer.getvalue()
