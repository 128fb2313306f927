"""Painting splats front to back, on a block of sixteen pixels at a time.

Most splats touch a few blocks, and a loop over so few would spend its time on mispredicted branches. So the
blocks that a batch of splats touch are listed first, and then one loop without branches blends them all.
"""

import numpy as np
from numpy.typing import NDArray

from proctor.sim.splat.rendering.raster import frame, lanes
from proctor.sim.splat.rendering.raster.frame import (
    BATCH_PAIRS,
    BATCH_SPLATS,
    BLOCK,
    BLOCKS_ACROSS,
    BLOCKS_DOWN,
    CLEAR,
    COLOUR,
    DEPTH,
    TILE_BLOCKS,
    Scratch,
    Tile,
)
from proctor.sim.splat.rendering.raster.lanes import (
    WIDTH,
    Floats,
    kernel,
    load,
    magnitude,
    most,
    store,
    where,
)
from proctor.sim.splat.rendering.raster.sorting import SPLAT_BITS
from proctor.sim.splat.rendering.raster.tree import MIN_ALPHA

MAX_ALPHA = 0.999
MIN_CLEAR = 1e-4
"""A splat that would leave a pixel this opaque finishes it, and is not itself painted."""

_ROW_AND_COLUMN = np.array(np.divmod(np.arange(WIDTH), BLOCK), np.float32)
_FIRST_PIXELS = np.arange(BLOCKS_DOWN, dtype=np.float32) * BLOCK
_BLOCK_SHIFT = BLOCK.bit_length() - 1
_HALF_BLOCK = (BLOCK - 1) / 2
_SQUARE_CENTRES = _ROW_AND_COLUMN * BLOCK + _HALF_BLOCK
"""The row and column of the middle of each block, in a square of 4 x 4 blocks."""
_SET_BLOCKS = np.array(
    [
        ([bit // 4 * BLOCKS_ACROSS + bit % 4 for bit in range(8) if byte >> bit & 1] + [0] * 8)[:8]
        for byte in range(256)
    ],
    np.uint16,
)
"""For each byte of bits for two rows of such a square, the blocks whose bits are set."""
_ROUNDING_PX = 0.01
_SPLATS_PREFETCHED = 12


@kernel
def clear(tile: Tile, blocks: Floats, unfinished: NDArray[np.uint16]) -> None:
    for row in range(-(-tile.height // BLOCK)):
        rows_inside = load(_ROW_AND_COLUMN, 0) < tile.height - row * BLOCK
        for column in range(BLOCKS_ACROSS):
            inside = rows_inside & (load(_ROW_AND_COLUMN, 1) < tile.width - column * BLOCK)
            block = blocks[row * BLOCKS_ACROSS + column]
            for total in range(CLEAR):
                store(block, total, lanes.repeat(0.0))
            store(block, CLEAR, where(inside, 1.0, -1.0))
            unfinished[row * BLOCKS_ACROSS + column] = lanes.bits(inside)


@kernel
def paint(count: int, opaque_at: np.float32, scratch: Scratch) -> None:
    """Paints the slab's splats, in the order of their keys.

    A pixel is finished once its transmittance is down to `opaque_at`, which is at least MIN_CLEAR.
    """
    batched, pairs = 0, 0
    for index in range(count):
        ahead = np.uintp(min(index + _SPLATS_PREFETCHED, count - 1))
        lanes.prefetch(scratch.splats, scratch.keys[ahead] & SPLAT_BITS)
        splat = scratch.splats[np.uintp(scratch.keys[index] & SPLAT_BITS)]
        store(scratch.batch, batched, load(splat, 0))
        pairs = _list_blocks(splat, batched * TILE_BLOCKS, scratch.unfinished, scratch.pairs, pairs)
        batched += 1
        if batched == BATCH_SPLATS or pairs >= BATCH_PAIRS or index == count - 1:
            for number in range(pairs):
                pair = np.uintp(scratch.pairs[number])
                block, own = pair % np.uintp(TILE_BLOCKS), scratch.batch[pair // np.uintp(TILE_BLOCKS)]
                scratch.unfinished[block] = _blend(own, block, scratch.blocks[block], opaque_at)
            batched, pairs = 0, 0


@kernel
def _list_blocks(
    splat: Floats, first_pair: int, unfinished: NDArray[np.uint16], pairs: NDArray[np.uint16], count: int
) -> int:
    """Adds a pair for each unfinished block that the splat's ellipse can touch, and returns the new count."""
    left, right = int(splat[frame.LEFT]) >> _BLOCK_SHIFT, int(splat[frame.RIGHT]) >> _BLOCK_SHIFT
    row, bottom = int(splat[frame.TOP]) >> _BLOCK_SHIFT, int(splat[frame.BOTTOM]) >> _BLOCK_SHIFT
    column, shear = left, lanes.repeat(splat[frame.SHEAR])
    half_across = magnitude(shear) * _HALF_BLOCK + (_HALF_BLOCK + _ROUNDING_PX)
    while row <= bottom:
        y = load(_SQUARE_CENTRES, 0) + _FIRST_PIXELS[np.uintp(row)]
        x = load(_SQUARE_CENTRES, 1) + _FIRST_PIXELS[np.uintp(column)]
        dy = y - splat[frame.ROW]
        down = most(magnitude(dy) - _HALF_BLOCK, 0.0) * splat[frame.FALL_DOWN]
        across = most(magnitude(x - splat[frame.COLUMN] - dy * shear) - half_across, 0.0)
        across = across * splat[frame.FALL_ACROSS]
        in_box = (x - _HALF_BLOCK <= splat[frame.RIGHT]) & (y - _HALF_BLOCK <= splat[frame.BOTTOM])
        corner = row * BLOCKS_ACROSS + column
        in_ellipse = across * across + down * down <= splat[frame.FALL_LIMIT]
        found = lanes.bits(in_box & in_ellipse & lanes.nonzero_square(unfinished, corner))
        for half in range(2):
            byte = found >> 8 * half & 0xFF
            first = first_pair + corner + 2 * BLOCKS_ACROSS * half
            lanes.store_sums(pairs, count, _SET_BLOCKS[np.uintp(byte)], first)
            count += lanes.bit_count(byte)
        wraps = column + 4 > right
        row, column = row + 4 * wraps, left if wraps else column + 4
    return count


@kernel
def _blend(splat: Floats, number: np.uintp, block: Floats, opaque_at: np.float32) -> int:
    """Returns a bit for each pixel of the block that is still unfinished."""
    dy = load(_ROW_AND_COLUMN, 0) + _FIRST_PIXELS[number // np.uintp(BLOCKS_ACROSS)] - splat[frame.ROW]
    dx = load(_ROW_AND_COLUMN, 1) - splat[frame.COLUMN] - dy * splat[frame.SHEAR]
    across = (dx + _FIRST_PIXELS[number % np.uintp(BLOCKS_ACROSS)]) * splat[frame.FALL_ACROSS]
    down = dy * splat[frame.FALL_DOWN]
    alpha = lanes.exp2(most(0.0 - down * down - across * across, -30.0)) * splat[frame.PEAK]
    before = load(block, CLEAR)
    weight = where(alpha >= MIN_ALPHA, lanes.least(alpha, MAX_ALPHA), 0.0) * before
    after = before - weight
    painted, unfinished = after > MIN_CLEAR, after > opaque_at
    weight = where(painted, weight, 0.0)
    store(block, CLEAR, where(unfinished, after, 0.0 - magnitude(where(painted, after, before))))
    for channel in range(3):
        store(
            block,
            COLOUR + channel,
            load(block, COLOUR + channel) + weight * splat[frame.SPLAT_COLOUR + channel],
        )
    store(block, DEPTH, load(block, DEPTH) + weight * splat[frame.SPLAT_DEPTH])
    found: int = lanes.bits(unfinished)
    return found


@kernel
def copy_out(
    tile: Tile, blocks: Floats, background: Floats, colour: Floats, alpha: Floats, depth: Floats
) -> None:
    for row in range(tile.height):
        y = np.uintp(tile.top + row)
        for column in range(tile.width):
            x = np.uintp(tile.left + column)
            block = blocks[np.uintp(row // BLOCK * BLOCKS_ACROSS + column // BLOCK)]
            lane = np.uintp(row % BLOCK * BLOCK + column % BLOCK)
            remaining = abs(block[CLEAR, lane])
            for channel in range(3):
                colour[y, x, channel] = block[COLOUR + channel, lane] + remaining * background[channel]
            alpha[y, x] = covered = np.float32(1) - remaining
            depth[y, x] = block[DEPTH, lane] / max(covered, np.float32(1e-10))
