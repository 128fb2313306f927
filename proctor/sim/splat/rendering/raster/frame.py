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
        vectors = np.array([eye, camera.eye - eye, *camera.rotation], np.float32)
        eye3, remainder, right, down, forward = ((x, y, z) for x, y, z in vectors)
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
    open_rows: Ints
    """The same bits again, in one word for each row of pixels."""
    pending: Ints
    """The stack of nodes that the tree's traversal has yet to visit."""
    staged: Floats
    """Sixteen splats or boxes, one in each lane."""
    splats: Floats
    """The slab's splats, one in each row."""
    sources: Ints
    """Where each splat's Gaussian is in the tree."""
    keys: Ints
    spare_keys: Ints
    tallies: Ints

    @classmethod
    def for_splats(cls, count: int) -> Self:
        blocks = TILE_HEIGHT // BLOCK, TILE_WIDTH // BLOCK
        return cls(
            blocks=aligned(*blocks, BLOCK_ROWS, WIDTH),
            unfinished=np.empty(blocks, np.uint16),
            open_rows=np.empty(TILE_HEIGHT, np.int64),
            pending=np.empty(WIDTH * WIDTH, np.int64),
            staged=aligned(WIDTH, WIDTH),
            splats=aligned(count, WIDTH),
            sources=np.empty(count, np.int64),
            keys=np.empty(count, np.int64),
            spare_keys=np.empty(count, np.int64),
            tallies=np.empty(256, np.int64),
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
def column_bits(left: int, right: int) -> int:
    return (2 << right) - (1 << left)


@kernel
def first_open_row(open_rows: Ints, columns: int, top: int, bottom: int) -> int:
    """The first row with an unfinished pixel among `columns`, or the one after `bottom`."""
    for row in range(top, bottom + 1):
        if open_rows[np.uintp(row)] & columns:
            return row
    return bottom + 1


@kernel
def along(axis: Vector, x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    distance: Lanes = x * axis[0] + y * axis[1] + z * axis[2]
    return distance
