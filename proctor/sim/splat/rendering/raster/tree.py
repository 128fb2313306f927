"""A scene packed for drawing: leaves of sixteen neighbouring Gaussians, under nodes of sixteen children."""

from typing import NamedTuple

import numba
import numpy as np

from proctor.sim.splat.gaussians import Gaussians
from proctor.sim.splat.rendering.raster.lanes import WIDTH, Floats, Ints, aligned

MIN_ALPHA = 1 / 255
MAX_REACH = 3.33
"""In standard deviations. Beyond it even an opaque Gaussian is under MIN_ALPHA."""

# The rows of a leaf. AXES is nine: x, y and z of each scaled axis. REACH is where alpha falls to MIN_ALPHA.
MEAN, AXES, OPACITY, REACH, LEAF_ROWS = 0, 3, 12, 13, 14
# The rows of a node: each child's box of centres, and its largest radius, which is negative for no child.
LOW, HIGH, RADIUS, NODE_ROWS = 0, 3, 6, 7

_LEAVES_PER_BATCH = 4096


class Tree(NamedTuple):
    """A bounding volume hierarchy of a scene's Gaussians, stored as flat arrays."""

    nodes: Floats
    """Nodes x NODE_ROWS x WIDTH, with the root first."""
    first_child: Ints
    """The number of each node's first child. Leaves are numbered after the last node."""
    leaves: Floats
    """Leaves x LEAF_ROWS x WIDTH."""
    sh: Floats
    """Leaves x (coefficient, then channel) x WIDTH."""
    file_rows: Ints
    """The row in the file of each lane of each leaf. It orders Gaussians of equal depth."""
    sh_degree: int
    antialiased: bool


def build(gaussians: Gaussians) -> Tree:
    rows = np.flatnonzero(gaussians.opacities >= MIN_ALPHA)
    # Size is a fourth coordinate, so that a few huge Gaussians do not widen everyone's bounds.
    points = np.empty((len(rows), 4), np.float32)
    points[:, :3] = gaussians.means[rows]
    points[:, 3] = 2 * MAX_REACH * _largest(gaussians.scales)[rows]
    _group_neighbours(points, rows)

    grouped = np.pad(rows, (0, -len(rows) % WIDTH), mode="edge").reshape(-1, WIDTH)
    leaves = aligned(len(grouped), LEAF_ROWS, WIDTH)
    sh = aligned(len(grouped), 3 * gaussians.sh.shape[1], WIDTH)
    boxes = np.empty((len(grouped), NODE_ROWS), np.float32)
    for start in range(0, len(grouped), _LEAVES_PER_BATCH):
        batch = slice(start, start + _LEAVES_PER_BATCH)
        boxes[batch] = _pack(gaussians, grouped[batch], leaves[batch], sh[batch])
    leaves[-1:, OPACITY, len(rows) % WIDTH or WIDTH :] = 0
    return Tree(*_nodes(boxes), leaves, sh, grouped.ravel(), gaussians.sh_degree, gaussians.antialiased)


def _largest(scales: Floats) -> Floats:
    largest: Floats = np.maximum(np.maximum(scales[..., 0], scales[..., 1]), scales[..., 2])
    return largest


def _pack(gaussians: Gaussians, rows: Ints, leaves: Floats, sh: Floats) -> Floats:
    """Fills `leaves` and `sh`, and returns each leaf's box."""
    w, x, y, z = np.moveaxis(gaussians.quats.take(rows, axis=0), 2, 0).copy()
    axes = (
        (1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)),
        (2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)),
        (2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)),
    )
    scales = gaussians.scales.take(rows, axis=0)
    for axis, part in np.ndindex(3, 3):
        leaves[:, AXES + 3 * axis + part] = axes[axis][part] * scales[..., axis]
    leaves[:, MEAN:AXES] = gaussians.means.take(rows, axis=0).swapaxes(1, 2)
    leaves[:, OPACITY] = gaussians.opacities[rows]
    # A little over, so that alpha alone decides at the edge, whatever the rounding.
    leaves[:, REACH] = np.sqrt(2 * np.log(leaves[:, OPACITY] / MIN_ALPHA) + 1e-3)
    sh[:] = gaussians.sh.take(rows, axis=0).reshape(*rows.shape, -1).swapaxes(1, 2)
    means = leaves[:, MEAN:AXES].T.copy()
    radii = (_largest(scales) * leaves[:, REACH]).max(axis=1)
    return np.vstack([means.min(axis=0), means.max(axis=0), radii]).T


def _nodes(boxes: Floats) -> tuple[Floats, Ints]:
    levels: list[Floats] = []
    if not len(boxes):
        return np.full((1, NODE_ROWS, WIDTH), -1, np.float32), np.ones(1, np.int64)
    while not levels or len(boxes) > 1:
        padded = np.pad(boxes, ((0, -len(boxes) % WIDTH), (0, 0)), mode="edge")
        padded[len(boxes) :, RADIUS] = -1
        level = padded.reshape(-1, WIDTH, NODE_ROWS).swapaxes(1, 2)
        levels.insert(0, level)
        boxes = np.hstack([level[:, :HIGH].min(axis=2), level[:, HIGH:].max(axis=2)])
    ends = np.cumsum([len(level) for level in levels])
    first_child = [end + WIDTH * np.arange(len(level)) for end, level in zip(ends, levels, strict=True)]
    return np.concatenate(levels, out=aligned(ends[-1], NODE_ROWS, WIDTH)), np.concatenate(first_child)


def _group_neighbours(points: Floats, rows: Ints) -> None:
    """Reorders both as a k-d tree, so that each aligned run of a power of two is compact."""
    span = 1 << max(len(rows) - 1, 0).bit_length()
    while span > WIDTH:
        _halve_runs(points, rows, span)
        span //= 2


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _halve_runs(points: Floats, rows: Ints, span: int) -> None:
    """Splits each run of `span` points in the middle of its longest side, by Hoare's selection."""
    for start in range(0, len(rows) - span // 2, span):
        first, last, middle = start, min(start + span, len(rows)) - 1, start + span // 2
        axis, longest = 0, -1.0
        for side in range(4):
            low = high = points[first, side]
            for index in range(first, last + 1, 1 + span // 256):
                low, high = min(low, points[index, side]), max(high, points[index, side])
            if high - low > longest:
                axis, longest = side, high - low
        while first < last:
            pivot, left, right = points[middle, axis], first, last
            while left <= right:
                while points[left, axis] < pivot:
                    left += 1
                while points[right, axis] > pivot:
                    right -= 1
                if left <= right:
                    rows[left], rows[right] = rows[right], rows[left]
                    for side in range(4):
                        points[left, side], points[right, side] = points[right, side], points[left, side]
                    left, right = left + 1, right - 1
            if right < middle:
                first = left
            if middle < left:
                last = right
