"""Drawing one tile from start to finish."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numba
import numpy as np

from proctor.sim.splat.rendering.raster import blending, culling, lanes, projection
from proctor.sim.splat.rendering.raster.frame import SPLAT_DEPTH, Lens, Scratch, Tile
from proctor.sim.splat.rendering.raster.lanes import WIDTH, Floats, kernel
from proctor.sim.splat.rendering.raster.sorting import HALF, sort_splats
from proctor.sim.splat.rendering.raster.tree import LEAF_ROWS, Tree

_LEAVES_PREFETCHED, _SH_ROWS_PREFETCHED = 3, 3


@kernel
def _find_leaves(tree: Tree, lens: Lens, tile: Tile, near: float, far: float, scratch: Scratch) -> int:
    """Lists the leaves that may be seen in the slab. Returns how many, or -1 if they do not fit."""
    pending, staged = scratch.pending, scratch.staged
    pending[0], waiting, count = 0, 1, 0
    while waiting:
        waiting -= 1
        node = np.uintp(pending[waiting])
        found = culling.children_in_view(tree.nodes[node], lens, tile, near, far, staged)
        if not found:
            continue
        found &= culling.unhidden(staged, scratch.open_rows)
        first_child = tree.first_child[node]
        if first_child < len(tree.nodes):
            # Last first, so that children leave the stack in the order of their memory.
            for lane in range(WIDTH - 1, -1, -1):
                pending[np.uintp(waiting)] = first_child + lane
                waiting += found >> lane & 1
        elif count + WIDTH > len(scratch.leaves):
            return -1
        else:
            for lane in range(WIDTH):
                scratch.leaves[np.uintp(count)] = first_child - len(tree.nodes) + lane
                count += found >> lane & 1
    return count


@kernel
def _gather(tree: Tree, lens: Lens, tile: Tile, near: float, far: float, scratch: Scratch) -> int:
    """Collects the slab's splats that may be seen. Returns how many, or -1 if they do not fit."""
    leaves, staged, count = _find_leaves(tree, lens, tile, near, far, scratch), scratch.staged, 0
    for index in range(leaves):
        ahead = np.uintp(scratch.leaves[np.uintp(min(index + _LEAVES_PREFETCHED, leaves - 1))])
        for row in range(LEAF_ROWS):
            lanes.prefetch(tree.leaves[ahead], row)
        for row in range(_SH_ROWS_PREFETCHED):
            lanes.prefetch(tree.sh[ahead], row)
        leaf = scratch.leaves[index]
        own = tree.leaves[np.uintp(leaf)]
        found = projection.project(own, lens, tile, near, far, tree.antialiased, staged)
        if found:
            found &= culling.unhidden(staged, scratch.open_rows)
        if not found:
            continue
        if count + WIDTH > len(scratch.keys):
            return -1
        projection.shade(own, tree.sh[np.uintp(leaf)], tree.sh_degree, lens, staged)
        lanes.transpose(staged)
        # Every lane is written, and the next overwrites one that is not wanted. That needs no branch.
        for lane in range(WIDTH):
            lanes.store(scratch.splats, count, lanes.load(staged, lane))
            # Positive floats are in the same order as their bits.
            depth_bits = np.float32(staged[lane, SPLAT_DEPTH]).view(np.int32)
            scratch.keys[np.uintp(count)] = np.int64(depth_bits) << HALF | count
            scratch.sources[np.uintp(count)] = leaf * WIDTH + lane
            count += found >> lane & 1
    return -1 if leaves < 0 else count


def _compiled(sources_digest: str) -> Callable[..., bool]:
    def draw_tile(
        tree: Tree,
        lens: Lens,
        tile: Tile,
        slab_edges: Floats,
        scratch: Scratch,
        background: Floats,
        colour: Floats,
        alpha: Floats,
        depth: Floats,
        opaque_at: np.float32,
    ) -> bool:
        """Fills the tile's part of the three pictures. Returns False if `scratch` is too small."""
        # numba's cache notices a change to this file or to a closure, but not to the kernels called.
        _ = sources_digest
        blending.clear(tile, scratch.blocks, scratch.unfinished)
        count = 1
        for slab in range(len(slab_edges) - 1):
            if count:
                culling.find_open_rows(scratch.unfinished_words, tile.height, scratch.open_rows)
            count = _gather(tree, lens, tile, slab_edges[slab], slab_edges[slab + 1], scratch)
            if count < 0:
                return False
            sort_splats(
                scratch.keys, count, scratch.sources, tree.file_rows, scratch.spare_keys, scratch.tallies
            )
            blending.paint(count, opaque_at, scratch)
        blending.copy_out(tile, scratch.blocks, background, colour, alpha, depth)
        return True

    options = {"no_cfunc_wrapper": True, "_nrt": False}
    compiled: Callable[..., bool] = numba.njit(
        draw_tile, cache=True, nogil=True, error_model="numpy", **options
    )
    return compiled


_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
draw_tile = _compiled(hashlib.sha256(_SOURCES).hexdigest())
