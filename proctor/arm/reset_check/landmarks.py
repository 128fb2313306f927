"""Finding the mat's marks, and telling whether the camera has moved since a reference picture."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy import fft, ndimage

from proctor.arm.reset_check.mismatch import Pixels
from proctor.arm.reset_check.projection import Array, homography, mapped
from proctor.core.mat import MARK_RADIUS_M, MARK_RINGS, MARKS_M

# Pictures are scaled to this width, and the lengths below are in its pixels.
_WIDTH_PX = 640
_BUMP_PX = 3.0
_PATCH_PX = 14
_SEARCH_PX = 60
_SNAP_PX = 12
_CORNER_BLOCK_PX = 64
_MIN_CORRELATION = 0.8
_MAX_CORNERS = 24


@dataclass(frozen=True)
class LandmarkMatch:
    """Where the reference picture's landmarks were found in a new picture."""

    shift_px: float | None
    """How far the picture has moved. None if too little of the reference can be found to tell."""
    bumped: bool = False
    marks_px: tuple[tuple[Array, Array], ...] = ()
    """Where each mark that was found belongs, and where it is."""


class Landmarks:
    """The points of a reference picture that show whether the camera has moved.

    They are the mat's marks. If those are hidden or were never clicked, other corners in the picture are
    used.
    """

    def __init__(self, reference: Pixels, marks_px: Array) -> None:
        self._scale = reference.shape[1] / _WIDTH_PX
        self._grey = _grey(reference)
        self._marks = marks_px.reshape(-1, 2) / self._scale
        self._corners = _corners(self._grey)

    def locate(self, pixels: Pixels) -> LandmarkMatch:
        grey = _grey(pixels)
        places, shifts = self._follow(self._marks, grey)
        if len(shifts) >= 2:
            # The second largest, since something may have been put down against one mark.
            shift = float(np.sort(np.abs(shifts))[-2])
            ends = np.stack([places, places + shifts], axis=1) * self._scale
            marks = tuple((start, end) for start, end in np.stack([ends.real, ends.imag], axis=2))
            return LandmarkMatch(shift * self._scale, shift >= _BUMP_PX, marks)
        common = _common_shift(*self._follow(self._corners, grey))
        return (
            LandmarkMatch(None) if common is None else LandmarkMatch(common * self._scale, common >= _BUMP_PX)
        )

    def _follow(self, points: Array, grey: Array) -> tuple[Array, Array]:
        """The points that are found again, and how far each has gone, as complex numbers."""
        found = [
            (complex(*point), shift)
            for point in points
            if (
                shift := _find(
                    _patch_at(self._grey, point, _PATCH_PX), _patch_at(grey, point, _PATCH_PX + _SEARCH_PX)
                )
            )
            is not None
        ]
        places, shifts = np.array(found).reshape(-1, 2).T
        return places, shifts


def snap_to_marks(pixels: Pixels, clicks_px: Array) -> Array:
    """Move each click to the centre of its printed mark. A click with no mark near it is left as it is."""
    scale, grey = pixels.shape[1] / _WIDTH_PX, _grey(pixels)
    clicks = clicks_px / scale
    to_metres = np.linalg.inv(homography(clicks))
    steps = np.arange(-_PATCH_PX, _PATCH_PX + 1)
    offsets = np.stack(np.meshgrid(steps, steps), axis=2)
    snapped: Array = clicks.copy()
    for index, (click, mark_m) in enumerate(zip(clicks, MARKS_M, strict=True)):
        radii = np.linalg.norm(mapped(to_metres, click + offsets) - mark_m, axis=2) / MARK_RADIUS_M
        inked = sum(radii < ring for ring in MARK_RINGS) % 2
        drawn = ndimage.gaussian_filter(255.0 * (1 - inked), 1.0)
        shift = _find(drawn, _patch_at(grey, click, _PATCH_PX + _SNAP_PX), min_correlation=0.65)
        if shift is not None:
            snapped[index] = np.floor(click) + 0.5 + (shift.real, shift.imag)
    return np.asarray(snapped * scale)


def _common_shift(places: Array, shifts: Array) -> float | None:
    """The camera's shift in pixels, or None if unknown.

    Objects and the arm move too, so a shift is the camera's only if no point stays and all move together.
    """
    stayed = np.abs(shifts) < _BUMP_PX
    most = np.zeros(len(shifts), bool)
    for a, b in combinations(range(len(shifts)), 2):
        turn = (shifts[b] - shifts[a]) / (places[b] - places[a] or 1)
        agree = np.abs(shifts[a] + turn * (places - places[a]) - shifts) < 1 + 0.08 * np.abs(shifts)
        most = max(most, agree, key=np.sum)
    widespread = most.sum() >= 5 and np.abs(places[most] - places[most, None]).max() > _WIDTH_PX / 3
    if widespread and (stayed & ~most).sum() < 2:
        return float(np.median(np.abs(shifts[most])))
    return float(np.median(np.abs(shifts[stayed]))) if stayed.sum() >= 3 else None


def _grey(pixels: Pixels) -> Array:
    size = (_WIDTH_PX, round(pixels.shape[0] * _WIDTH_PX / pixels.shape[1]))
    grey = np.asarray(Image.fromarray(pixels).convert("L").resize(size, Image.Resampling.BILINEAR), float)
    return np.asarray(ndimage.gaussian_filter(grey, 0.8, truncate=2.0))


def _corners(grey: Array) -> Array:
    """The sharpest corner of each block of the picture, by Shi and Tomasi's measure."""
    down, across = np.gradient(grey)
    xx, xy, yy = (ndimage.uniform_filter(product, 9) for product in (across**2, across * down, down**2))
    sharpness = (xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)
    rows, columns = np.nonzero(
        (sharpness == ndimage.maximum_filter(sharpness, _CORNER_BLOCK_PX // 2)) & (sharpness > 4)
    )
    best = np.argsort(-sharpness[rows, columns])[:_MAX_CORNERS]
    return np.column_stack([columns[best] + 0.5, rows[best] + 0.5])


def _patch_at(grey: Array, point: Array, reach_px: int) -> Array:
    """The square patch around a point. Beyond the picture, its edge pixels are repeated."""
    steps = np.arange(-reach_px, reach_px + 1)
    return grey.take(int(point[1]) + steps, 0, mode="clip").take(int(point[0]) + steps, 1, mode="clip")


def _find(patch: Array, area: Array, min_correlation: float = _MIN_CORRELATION) -> complex | None:
    """A patch's offset from the area's centre, by normalised correlation, which ignores brightness."""
    side, patch = len(patch), patch - patch.mean()
    padded = (fft.next_fast_len(len(area), real=True),) * 2
    products = fft.irfft2(fft.rfft2(area, padded) * np.conj(fft.rfft2(patch, padded)), padded)
    inner = slice(side // 2, -(side // 2))
    mean, square = (ndimage.uniform_filter(power, side)[inner, inner] for power in (area, area**2))
    spread = np.sqrt(np.maximum(square - mean**2, 1)) * side * max(float(np.linalg.norm(patch)), 1)
    scores = products[: len(spread), : len(spread)] / spread
    centre = len(scores) // 2
    # A grid repeats itself, so among equally good places the one where the patch was wins.
    nearness = 0.03 * (np.hypot(*(np.indices(scores.shape) - centre)) < _BUMP_PX)
    peaks = np.where(scores == ndimage.maximum_filter(scores, 3), scores + nearness, -1)[1:-1, 1:-1]
    row, column = np.unravel_index(peaks.argmax(), peaks.shape)
    near = sliding_window_view(scores, (3, 3))[row, column]
    if near[1, 1] < min_correlation:
        return None
    return complex(column + 1 - centre + _peak_offset(near[1]), row + 1 - centre + _peak_offset(near[:, 1]))


def _peak_offset(three: Array) -> float:
    """The offset from the middle value to the peak of the parabola through three values."""
    left, middle, right = three
    return float(np.clip((right - left) / max(2 * (2 * middle - left - right), 1e-9), -0.5, 0.5))
