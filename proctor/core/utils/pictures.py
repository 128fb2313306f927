"""Decoding pictures that come from outside, and encoding a camera's frame as JPEG."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from proctor.core import limits
from proctor.core.errors import ProctorError

# Not every format that Pillow knows, since it runs another program to read some of them.
_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF")


class DamagedPictureError(ValueError):
    """A picture cannot be decoded. The caller adds the advice, since only it knows the picture's source."""


def decoded(content: bytes, source: object) -> Image.Image:
    """Decode a picture. Its size is checked from its header, before any pixel is unpacked."""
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
