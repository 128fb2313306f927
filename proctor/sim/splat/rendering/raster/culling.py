"""Finding the children of a node that could change a pixel of the tile."""

import numpy as np

from proctor.sim.splat.rendering.raster import lanes
from proctor.sim.splat.rendering.raster.frame import (
    BLOCK,
    BLOCKS_ACROSS,
    BLUR_PX2,
    BOTTOM,
    LEFT,
    RIGHT,
    TILE_HEIGHT,
    TOP,
    Lens,
    Tile,
    Vector,
    along,
    from_eye,
)
from proctor.sim.splat.rendering.raster.lanes import Floats, Ints, Lanes, Mask, kernel, least, most, sqrt
from proctor.sim.splat.rendering.raster.tree import HIGH, LOW, MAX_REACH, RADIUS

_BLUR_REACH_PX2 = BLUR_PX2 * MAX_REACH**2
_ROUNDING = 2e-6
_LOW_NIBBLES = 0x000F_000F_000F_000F
_NIBBLES_TO_TOP = np.uint64(1 << 48 | 1 << 36 | 1 << 24 | 1 << 12)
"""Multiplying by it puts those four nibbles side by side, in a word's top 16 bits."""


@kernel
def children_in_view(node: Floats, lens: Lens, tile: Tile, near: float, far: float, staged: Floats) -> int:
    """A bit for each child that may have a Gaussian in the slab and on the tile. Stages their boxes."""
    x0, y0, z0 = from_eye(lens, node, LOW)
    x1, y1, z1 = from_eye(lens, node, HIGH)
    centre = (x0 + x1) * 0.5, (y0 + y1) * 0.5, (z0 + z1) * 0.5
    slack = (most(x1, 0.0 - x0) + most(y1, 0.0 - y0) + most(z1, 0.0 - z0)) * _ROUNDING
    half = (x1 - x0) * 0.5 + slack, (y1 - y0) * 0.5 + slack, (z1 - z0) * 0.5 + slack
    nearest, furthest = _extent(lens.forward, centre, half)
    nearest, furthest = most(nearest, near), least(furthest, far)
    radius = lanes.load(node, RADIUS)
    zoom = lens.focal_px / nearest, lens.focal_px / furthest
    if lens.orthographic:
        zoom = lanes.repeat(lens.focal_px), lanes.repeat(lens.focal_px)
    left, right = _span_px(_extent(lens.right, centre, half), radius, zoom, nearest, lens.slope_limit_x)
    top, bottom = _span_px(_extent(lens.down, centre, half), radius, zoom, nearest, lens.slope_limit_y)
    on_tile = stage_boxes(tile, left, right, top, bottom, staged)
    found: int = lanes.bits(on_tile & (nearest <= furthest) & (radius >= 0.0))
    return found


@kernel
def _extent(
    axis: Vector, centre: tuple[Lanes, Lanes, Lanes], half: tuple[Lanes, Lanes, Lanes]
) -> tuple[Lanes, Lanes]:
    middle = along(axis, centre[0], centre[1], centre[2])
    spread = along((abs(axis[0]), abs(axis[1]), abs(axis[2])), half[0], half[1], half[2])
    return middle - spread, middle + spread


@kernel
def _span_px(
    extent: tuple[Lanes, Lanes], radius: Lanes, zoom: tuple[Lanes, Lanes], nearest: Lanes, slope_limit: float
) -> tuple[Lanes, Lanes]:
    """How far splats can reach either way. Each edge is convex in the zoom, so the two ends bound it."""
    low, high = extent
    slope = least(most(high, 0.0 - low) / nearest, slope_limit)
    stretched = radius * radius * (slope * slope + 1.0)
    near_reach = sqrt(stretched * zoom[0] * zoom[0] + _BLUR_REACH_PX2)
    far_reach = sqrt(stretched * zoom[1] * zoom[1] + _BLUR_REACH_PX2)
    return (
        least(low * zoom[0] - near_reach, low * zoom[1] - far_reach),
        most(high * zoom[0] + near_reach, high * zoom[1] + far_reach),
    )


@kernel
def stage_boxes(tile: Tile, left: Lanes, right: Lanes, top: Lanes, bottom: Lanes, staged: Floats) -> Mask:
    """Cuts boxes, given from the camera's axis, to the tile's pixels. Returns which have any."""
    left = most(lanes.ceil(left + tile.axis_column), 0.0)
    right = least(lanes.floor(right + tile.axis_column), tile.width - 1)
    top = most(lanes.ceil(top + tile.axis_row), 0.0)
    bottom = least(lanes.floor(bottom + tile.axis_row), tile.height - 1)
    has_pixels: Mask = (left <= right) & (top <= bottom)
    # An empty box becomes the first pixel, so that any box can be looked up.
    lanes.store(staged, LEFT, lanes.where(has_pixels, left, 0.0))
    lanes.store(staged, RIGHT, lanes.where(has_pixels, right, 0.0))
    lanes.store(staged, TOP, lanes.where(has_pixels, top, 0.0))
    lanes.store(staged, BOTTOM, lanes.where(has_pixels, bottom, 0.0))
    return has_pixels


@kernel
def unhidden(staged: Floats, open_rows: Ints) -> int:
    """Returns a bit for each staged box that holds an unfinished pixel. Two runs of 2ⁿ rows cover any box."""
    top, end = lanes.load(staged, TOP), lanes.load(staged, BOTTOM) + 1.0
    runs = lanes.exponent(end - top) * TILE_HEIGHT
    upper, lower = runs + top, runs + end - lanes.power_below(end - top)
    left, right = lanes.load(staged, LEFT), lanes.load(staged, RIGHT)
    found: int = lanes.bits(lanes.any_bit_between(open_rows, left, right, upper, lower))
    return found


@kernel
def find_open_rows(unfinished_words: Ints, height: int, open_rows: Ints) -> None:
    """Brings `open_rows` up to date with the blocks."""
    for row in range(height):
        words, columns = unfinished_words[np.uintp(row // BLOCK)], 0
        for word in range(BLOCKS_ACROSS // 4):
            nibbles = words[word] >> row % BLOCK * BLOCK & _LOW_NIBBLES
            columns |= int(np.int64(np.uint64(nibbles) * _NIBBLES_TO_TOP >> np.uint64(48))) << 16 * word
        open_rows[0, np.uintp(row)] = columns
    for level in range(lanes.highest_bit(height)):
        shorter, longer, half = open_rows[level], open_rows[level + 1], np.uintp(1 << level)
        for row in range(np.uintp(height + 1 - (2 << level))):
            longer[row] = shorter[row] | shorter[row + half]
