"""The picture on which a user corrects the walkable area: white adds to it, and black takes away.

The scene is shown in middle greys, so that strokes are still strokes in any mode and after compression.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from scipy import ndimage

from proctor.core import limits
from proctor.core.errors import ProctorError
from proctor.core.utils.files import read_bytes
from proctor.core.utils.pictures import DamagedPictureError, decoded
from proctor.sim.splat.scene.ground import Cells
from proctor.sim.splat.scene.overhead import Overhead

_GREYS = (96, 160)
# About half way from those greys to pure paint, which is where a soft brush's stroke is taken to end.
_BLACK_BELOW, _WHITE_ABOVE = 56, 199
_WALKABLE_TINT = (-14, 2, 24)
_VIVID = 90
_MOST_VIVID_PX = 30
_MOST_SPECKLE = 0.01


@dataclass(frozen=True, eq=False)
class Strokes:
    """The pixels that the user painted white, and those painted black. Rows run along y."""

    white: Cells
    black: Cells

    def __bool__(self) -> bool:
        return bool(self.white.any() or self.black.any())


def no_strokes(overhead: Overhead) -> Strokes:
    return Strokes(np.zeros(overhead.grid.shape, bool), np.zeros(overhead.grid.shape, bool))


def draw_mask(overhead: Overhead, walkable_pixels: Cells, strokes: Strokes) -> Image.Image:
    pixels = _greys(overhead)[..., None] + walkable_pixels[..., None] * _WALKABLE_TINT
    pixels[strokes.white], pixels[strokes.black] = 255, 0
    return Image.fromarray(pixels[::-1].astype(np.uint8))


def is_painted(path: Path) -> bool:
    return bool(_strokes(_read(path), path))


def read_mask(path: Path, overhead: Overhead, earlier: Overhead | None = None) -> Strokes:
    """Refuses a picture that does not line up with the scene, or is painted in colour.

    It may show the `earlier` picture, whose ceilings were cut away at another scale.
    """
    pixels = _read(path)
    (height, width), (rows, columns) = pixels.shape[:2], overhead.grid.shape
    if (height, width) != (rows, columns):
        raise ProctorError(
            f"{path} is {width}x{height} pixels, and this scene's mask is {columns}x{rows}. Paint on the "
            "scene's mask.png, not its map.png, and save it without cropping or resizing."
        )
    greys, strokes = pixels.mean(axis=2), _strokes(pixels, path)
    untouched = ~ndimage.maximum_filter(strokes.white | strokes.black, 25)
    known = [each for each in (overhead, earlier) if each and each.grid.shape == (rows, columns)]
    if untouched.mean() > 0.2 and all(_differ(greys[untouched], _greys(each)[untouched]) for each in known):
        raise ProctorError(
            f"{path} does not line up with this scene: it is turned, flipped or of another map. Move it "
            "away, prepare the scene again, and paint on the new mask.png."
        )
    return strokes


def _differ(theirs: NDArray[np.float32], ours: NDArray[np.float64]) -> bool:
    """Whether both show a scene, and not the same one."""
    return bool(theirs.std() > ours.std() / 2 > 1 and np.corrcoef(theirs, ours)[0, 1] < 0.6)


def _greys(overhead: Overhead) -> NDArray[np.float64]:
    brightness = overhead.pixels.mean(axis=2)
    darkest, brightest = np.percentile(brightness, (1, 99))
    return np.asarray(np.interp(brightness, (darkest, brightest + 1), _GREYS))


def _strokes(pixels: NDArray[np.float32], path: Path) -> Strokes:
    if (np.ptp(pixels, axis=2) > _VIVID).sum() > _MOST_VIVID_PX:
        raise ProctorError(f"{path} is painted in colour. Use white where one can walk, and black elsewhere.")
    greys = pixels.mean(axis=2)
    white, black = greys > _WHITE_ABOVE, greys < _BLACK_BELOW
    if (white[1:] & black[:-1]).mean() > _MOST_SPECKLE:
        raise ProctorError(
            f"The greys of {path} were turned to black and white. Save it as greyscale or RGB."
        )
    if np.r_[white[0], white[-1], white[:, 0], white[:, -1]].mean() > 0.5:
        raise ProctorError(
            f"{path} has a white background, which would make everything walkable. Save it as a PNG with its "
            "transparency, or with the scene showing beneath the paint."
        )
    return Strokes(white, black)


def _read(path: Path) -> NDArray[np.float32]:
    """Reads the picture as RGB, over a middle grey where it is transparent."""
    try:
        image = decoded(read_bytes(path, limits.PICTURE_BYTES), path)
    except DamagedPictureError as error:
        raise ProctorError(f"Cannot read the mask: {error}. Give a PNG or a JPEG.") from None
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I") or image.mode == "F":  # Pillow would clip these, and not scale them.
        levels = np.array(image) * (255 if image.mode == "F" else 1 / 257)
        image = Image.fromarray(levels.clip(0, 255).astype(np.uint8))
    backed = Image.alpha_composite(Image.new("RGBA", image.size, "grey"), image.convert("RGBA"))
    return np.array(backed, np.float32)[::-1, :, :3]
