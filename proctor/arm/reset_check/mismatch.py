"""How far a picture of the table is from a scene's first photograph, and where.

Nobody puts an object back exactly, so pixels are not compared one to one. A pixel matches if its colour lies
within the range of colours near the same place in the other picture. The lighting is equalised first. The
score is the size of the worst patch of pixels that do not match, in either picture.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

from proctor.arm.reset_check.projection import Array, Projection, Size, mapped
from proctor.core.footprints import Point
from proctor.core.mat import X_LINES_M, Y_LINES_M

type Pixels = NDArray[np.uint8]
type Planes = NDArray[np.float32]
"""Channels x height x width."""

_M_PER_CELL = 0.002
_MARGIN_M = 0.07
_ARM_RADIUS_M, _ARM_HEIGHT_M = 0.08, 0.25
_UNREGISTERED_CELLS = 76_800
_TOLERANCE_CELLS = 4
_BLUR_CELLS = 0.7
# Brightness, which counts for less since it changes with shadows, and three hues.
_COLOUR_AXES = np.array([[0.22, 0.22, 0.22], [0.7, -0.7, 0], [0, 0.7, -0.7], [-0.7, 0, 0.7]], np.float32)
# Colour differences, out of 255, at which a cell starts to count and at which it counts in full.
_FAINT, _PLAIN = 12.0, 30.0
_SHADING = 0.15
_WRONG_CELLS = 24.0
_JOIN_CELLS = 5
_SAME_HUE_COSINE = 0.9
_PALETTE_CELLS = 200


@dataclass(frozen=True)
class ComparisonWindow:
    """The part of a picture that is compared, as a grid of cells."""

    to_pixels: Array
    cells: Size
    ignored: NDArray[np.bool_] | None = None

    @classmethod
    def whole(cls, size: Size) -> "ComparisonWindow":
        step = max((size[0] * size[1] / _UNREGISTERED_CELLS) ** 0.5, 1.0)
        return cls(np.diag([step, step, 1]), (int(size[0] / step), int(size[1] / step)))

    @classmethod
    def from_above(cls, projection: Projection, places_m: Sequence[Point]) -> "ComparisonWindow":
        """A top-down window over the mat and any places beyond it.

        The position tolerance is then the same everywhere, and the rest of the room is left out.
        """
        points = np.array([(X_LINES_M[0], Y_LINES_M[0]), (X_LINES_M[-1], Y_LINES_M[-1]), *places_m])
        low, high = points.min(axis=0) - _MARGIN_M, points.max(axis=0) + _MARGIN_M
        to_metres = np.array([[_M_PER_CELL, 0, low[0]], [0, _M_PER_CELL, low[1]], [0, 0, 1]])
        width, height = np.round((high - low) / _M_PER_CELL)
        to_pixels, cells = projection.flat @ to_metres, (int(width), int(height))
        # From above the arm is magnified, and its homing error with it.
        corners_m = list(product((-_ARM_RADIUS_M, _ARM_RADIUS_M), repeat=2))
        arm_px = np.vstack([projection.pixels(corners_m, height_m) for height_m in (0, _ARM_HEIGHT_M)])
        arm = mapped(np.linalg.inv(to_pixels), arm_px)
        ignored = Image.new("1", cells)
        ImageDraw.Draw(ignored).polygon(arm[ConvexHull(arm).vertices].ravel().tolist(), fill=1)
        return cls(to_pixels, cells, np.asarray(ignored))

    def sample(self, pixels: Pixels) -> Planes:
        # A large picture is reduced first, so that its noise is averaged out.
        factor = max(pixels.shape[1] // 640, 1)
        matrix = np.diag([1 / factor, 1 / factor, 1]) @ self.to_pixels
        coefficients = (matrix / matrix[2, 2]).ravel()[:8].tolist()
        image = Image.fromarray(pixels).reduce(factor)
        cut = image.transform(
            self.cells, Image.Transform.PERSPECTIVE, coefficients, Image.Resampling.BILINEAR
        )
        planes = np.ascontiguousarray(np.moveaxis(np.asarray(cut), 2, 0), np.float32)
        return ndimage.gaussian_filter(planes, (0, _BLUR_CELLS, _BLUR_CELLS), truncate=2.0)


@dataclass(frozen=True)
class Mismatch:
    """How much, and where, a picture differs from a scene's first photograph."""

    score: float
    """1 or more means a wrong reset."""
    patches_px: tuple[Array, ...]
    """The points of each patch that is wrong, the worst first."""


def compare(first: Pixels, now: Pixels, window: ComparisonWindow) -> Mismatch:
    before = window.sample(first)
    after = _match_lighting(window.sample(now), before)
    before, after = (np.tensordot(_COLOUR_AXES, planes, 1) for planes in (before, after))
    weights = np.clip((_excess(before, after) - _FAINT) / (_PLAIN - _FAINT), 0, 1)
    weights[_rotated_ball_cells(before, after)] = 0
    if window.ignored is not None:
        weights[window.ignored] = 0
    rows, columns = np.nonzero(weights)
    labels = ndimage.label(_neighbourhood_extreme(weights > 0, np.maximum, _JOIN_CELLS))[0][rows, columns]
    scores = np.sqrt(np.bincount(labels, weights[rows, columns], minlength=1) / _WRONG_CELLS)
    points_px = mapped(window.to_pixels, np.column_stack([columns, rows]) + 0.5)
    wrong = [label for label in np.argsort(-scores) if scores[label] >= 1]
    return Mismatch(float(scores.max()), tuple(points_px[labels == label] for label in wrong))


def _match_lighting(planes: Planes, model: Planes) -> Planes:
    """Undo a change of exposure, white balance or lighting that is smooth across the picture."""
    height, width = planes.shape[1:]
    y, x = np.meshgrid(*(np.linspace(-1, 1, n, dtype=np.float32) for n in (height, width)), indexing="ij")
    terms = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y])
    ours, theirs, few = (array[:, ::6, ::6].reshape(len(array), -1) for array in (planes, model, terms))
    # Black says nothing about the light, and is what lies outside the picture.
    lit = np.minimum(ours, theirs).min(axis=0) > 16
    if lit.sum() < 10 * len(terms):
        return planes
    ratios, few = np.log(theirs[:, lit] / ours[:, lit]).T, few[:, lit].T
    fitted = np.median(ratios, axis=0)
    for _ in range(3):
        errors = np.abs(ratios - fitted).max(axis=1)
        unchanged = errors <= 2.5 * np.median(errors)
        coefficients = np.linalg.lstsq(few[unchanged], ratios[unchanged])[0]
        fitted = few @ coefficients
    relit: Planes = np.minimum(planes * np.exp(np.tensordot(coefficients.T, terms, 1)), 255)
    return relit


def _excess(before: Planes, after: Planes) -> Planes:
    """How far each cell's colour is outside the other picture's nearby range, whichever way is worse."""
    worst = np.zeros(before.shape[1:], np.float32)
    for ours, theirs in ((before, after), (after, before)):
        for plane, other in zip(ours, theirs, strict=True):
            above = plane - _neighbourhood_extreme(other, np.maximum, _TOLERANCE_CELLS)
            below = _neighbourhood_extreme(other, np.minimum, _TOLERANCE_CELLS) - plane
            np.maximum(worst, np.maximum(above, below) - _SHADING * np.abs(plane), out=worst)
    return worst


def _rotated_ball_cells(before: Planes, after: Planes) -> NDArray[np.bool_]:
    """The cells where one vivid hue has replaced another of the same object.

    They are ignored, since a many-coloured ball may face any way.
    """
    table = np.median(before[1:, ::8, ::8], axis=(1, 2), keepdims=True)
    hues = []
    for planes in (before[:, ::2, ::2], after[:, ::2, ::2]):
        brightness, hue = planes[0], planes[1:]
        chroma = np.linalg.norm(hue, axis=0)
        vivid = (chroma > brightness + _FAINT) & (np.abs(hue - table).max(axis=0) > _PLAIN)
        hues.append(vivid * hue / np.maximum(chroma, 1))
    old, new = hues
    objects = ndimage.label(old.any(axis=0) | new.any(axis=0), np.ones((3, 3)))[0]
    spun = old.any(axis=0) & new.any(axis=0) & ((old * new).sum(axis=0) < _SAME_HUE_COSINE)
    for label in np.unique(objects[spun]):
        cells = spun & (objects == label)
        for ours, theirs in ((old, new), (new, old)):
            palette = theirs[:, objects == label]
            palette = palette[:, :: max(palette.shape[1] // _PALETTE_CELLS, 1)]
            spun[cells] &= (ours[:, cells].T @ palette).max(axis=1) >= _SAME_HUE_COSINE
    spun = _neighbourhood_extreme(spun, np.maximum, 2)
    return spun.repeat(2, axis=0).repeat(2, axis=1)[: before.shape[1], : before.shape[2]]


def _neighbourhood_extreme[Value: np.generic](
    values: NDArray[Value], pick: np.ufunc, cells: int
) -> NDArray[Value]:
    """The extreme within an octagon round each cell, ten times as fast as scipy's filter of that shape."""
    for step in range(cells):
        grown = values.copy()
        pick(grown[..., 1:], values[..., :-1], out=grown[..., 1:])
        pick(grown[..., :-1], values[..., 1:], out=grown[..., :-1])
        source = grown.copy() if step % 2 else values
        pick(grown[..., 1:, :], source[..., :-1, :], out=grown[..., 1:, :])
        pick(grown[..., :-1, :], source[..., 1:, :], out=grown[..., :-1, :])
        values = grown
    return values
