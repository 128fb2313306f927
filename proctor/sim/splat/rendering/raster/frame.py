"""What the kernels share while they draw one tile."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from proctor.sim.splat.camera import PinholeCamera
from proctor.sim.splat.rendering.raster.lanes import WIDTH, Floats, Ints, Lanes, aligned, kernel, load

BLUR_PX2 = 0.3
"""Added to the variance of every splat, in both directions."""
BLOCK = 4
"""A square of pixels with this side fills the lanes."""
TILE_WIDTH, TILE_HEIGHT = 64, 256
"""A row of a tile has a bit for each pixel in one word. Tall tiles seldom cut the busy horizon."""
BLOCKS_ACROSS, BLOCKS_DOWN = TILE_WIDTH // BLOCK, TILE_HEIGHT // BLOCK
TILE_BLOCKS = BLOCKS_ACROSS * BLOCKS_DOWN
BATCH_SPLATS, BATCH_PAIRS = (1 << 16) // TILE_BLOCKS, 256
"""A batch ends at either limit. A pair of a splat and a block is numbered in 16 bits."""
DIGIT_BITS = 12

# A box of pixels, inclusive and counted from the tile's corner, and then the rest of a splat.
LEFT, RIGHT, TOP, BOTTOM = range(4)
COLUMN, ROW, SHEAR, FALL_ACROSS, FALL_DOWN, FALL_LIMIT, PEAK, SPLAT_COLOUR, SPLAT_DEPTH = *range(4, 12), 14
# The rows of a block. CLEAR is the transmittance, negated once the pixel is finished.
COLOUR, DEPTH, CLEAR, BLOCK_ROWS = 0, 3, 4, 5

type Vector = tuple[np.float32, np.float32, np.float32]


class Lens(NamedTuple):
    """A camera's pose and intrinsics, in the form that the kernels read."""

    eye: Vector
    eye_remainder: Vector
    """What float32 loses of the eye, which matters far from the origin."""
    right: Vector
    down: Vector
    forward: Vector
    focal_px: float
    slope_limit_x: float
    slope_limit_y: float
    """A Gaussian further off the axis than these slopes is stretched as if it were at the limit."""
    orthographic: bool

    @classmethod
    def of(cls, camera: PinholeCamera) -> Self:
        eye = camera.eye.astype(np.float32)
        numbers = np.concatenate([eye, camera.eye - eye, camera.rotation.ravel()], dtype=np.float32).flat
        eye3, remainder, right, down, forward = zip(numbers, numbers, numbers, strict=True)
        focal_px, parallel = float(camera.focal_px), bool(camera.orthographic)
        limit = 0.0 if parallel else 1.3 / 2 / focal_px
        limits = limit * camera.width, limit * camera.height
        return cls(eye3, remainder, right, down, forward, focal_px, *limits, parallel)


class Tile(NamedTuple):
    """A rectangle of the picture, in pixels, that one thread draws."""

    left: int
    top: int
    width: int
    height: int
    axis_column: float
    axis_row: float
    """Where the camera's axis is, counted from the centre of the tile's first pixel."""


class Scratch(NamedTuple):
    """One thread's working memory."""

    blocks: Floats
    unfinished: NDArray[np.uint16]
    """For each block, a bit for each pixel that can still change."""
    unfinished_words: Ints
    """The same memory, as one word for each four blocks."""
    open_rows: Ints
    """At [n, row], a bit for each column with an unfinished pixel in the 2ⁿ rows from there."""
    pending: Ints
    """The stack of nodes that the tree's traversal has yet to visit."""
    leaves: Ints
    """The leaves that it found."""
    staged: Floats
    """Sixteen splats or boxes, one in each lane."""
    splats: Floats
    """The slab's splats, one in each row."""
    sources: Ints
    """Where each splat's Gaussian is in the tree."""
    keys: Ints
    spare_keys: Ints
    tallies: NDArray[np.uint32]
    batch: Floats
    """The splats that are being painted."""
    pairs: NDArray[np.uint16]
    """Each is a splat of the batch, times TILE_BLOCKS, plus a block that it touches."""

    @classmethod
    def for_splats(cls, count: int) -> Self:
        # A square of blocks that starts in the last row reads on past it.
        unfinished = np.zeros((BLOCKS_DOWN + BLOCK, BLOCKS_ACROSS), np.uint16)
        return cls(
            blocks=aligned(TILE_BLOCKS, BLOCK_ROWS, WIDTH),
            unfinished=unfinished.ravel(),
            unfinished_words=unfinished.view(np.int64),
            open_rows=np.zeros((TILE_HEIGHT.bit_length(), TILE_HEIGHT), np.int64),
            pending=np.empty(WIDTH * WIDTH, np.int64),
            leaves=np.empty(count, np.int64),
            staged=aligned(WIDTH, WIDTH),
            splats=aligned(count, WIDTH),
            sources=np.empty(count, np.int64),
            keys=np.empty(count, np.int64),
            spare_keys=np.empty(count, np.int64),
            tallies=np.empty((2, 1 << DIGIT_BITS), np.uint32),
            batch=aligned(BATCH_SPLATS, WIDTH),
            pairs=np.empty(BATCH_PAIRS + TILE_BLOCKS + WIDTH, np.uint16),
        )


@kernel
def from_eye(lens: Lens, rows: Floats, first: int) -> tuple[Lanes, Lanes, Lanes]:
    """The points in three rows, relative to the eye."""
    return (
        load(rows, first) - lens.eye[0] - lens.eye_remainder[0],
        load(rows, first + 1) - lens.eye[1] - lens.eye_remainder[1],
        load(rows, first + 2) - lens.eye[2] - lens.eye_remainder[2],
    )


@kernel
def along(axis: Vector, x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    distance: Lanes = x * axis[0] + y * axis[1] + z * axis[2]
    return distance
