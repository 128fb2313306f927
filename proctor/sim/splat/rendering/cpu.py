"""Proctor's own rasteriser, which shares out the tiles of its pictures among threads."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from proctor.sim.splat.camera import MAX_SIDE_PX, PinholeCamera
from proctor.sim.splat.gaussians import Gaussians
from proctor.sim.splat.rendering.raster import tree
from proctor.sim.splat.rendering.raster.blending import MIN_CLEAR
from proctor.sim.splat.rendering.raster.frame import TILE_HEIGHT, TILE_WIDTH, Lens, Scratch, Tile
from proctor.sim.splat.rendering.raster.lanes import WIDTH, Floats
from proctor.sim.splat.rendering.raster.tiles import draw_tile
from proctor.sim.splat.rendering.views import BLACK, Colour, RenderedView

_FIRST_SCRATCH_SPLATS = 1 << 16
# Thin slabs find out sooner what is hidden, but a leaf is projected again for each slab that it crosses.
_SLAB_LEAVES = 4
_SLAB_GROWTH = 1.1


class CpuRenderer:
    """A `Renderer` that runs on the CPU, compiled with numba."""

    def __init__(self, scene: Gaussians | tree.Tree, threads: int | None = None) -> None:
        """By default there is a thread for each core, or as many as NUMBA_NUM_THREADS says."""
        self._tree = tree.build(scene) if isinstance(scene, Gaussians) else scene
        root, twigs = self._tree.nodes[0], self._tree.nodes[self._tree.first_child >= len(self._tree.nodes)]
        self._box = np.array([root[tree.LOW : tree.HIGH].min(1), root[tree.HIGH : tree.RADIUS].max(1)], float)
        leaf_sides = twigs[:, tree.HIGH : tree.RADIUS] - twigs[:, tree.LOW : tree.HIGH]
        self._leaf_side = float(np.median(leaf_sides.max(axis=1)))
        self._pool = ThreadPoolExecutor(threads or numba.config.NUMBA_NUM_THREADS, "rasteriser")
        self._per_thread = threading.local()

    def render(
        self,
        cameras: Sequence[PinholeCamera],
        background: Colour = BLACK,
        *,
        tolerance: float = 0,
        rows: int = MAX_SIDE_PX,
    ) -> list[RenderedView]:
        """Each view is cut to its top `rows`, which are the same as in the whole view."""
        behind, opaque_at = np.array(background, np.float32), np.float32(max(tolerance, MIN_CLEAR))
        views, jobs = [], []
        for camera in cameras:
            size = min(rows, camera.height), camera.width
            view = RenderedView(
                np.empty((*size, 3), np.float32), np.empty(size, np.float32), np.empty(size, np.float32)
            )
            lens, edges = Lens.of(camera), self._slab_edges(camera)
            jobs += [(lens, tile, edges, behind, view, opaque_at) for tile in _tiles(camera, size[0])]
            views.append(view)
        # Handing a single small tile to another thread takes as long as drawing it.
        list((self._pool.map if len(jobs) > 1 else map)(lambda job: self._draw(*job), jobs))
        return views

    def _draw(
        self,
        lens: Lens,
        tile: Tile,
        edges: Floats,
        background: Floats,
        view: RenderedView,
        opaque_at: np.float32,
    ) -> None:
        own = self._per_thread
        if not hasattr(own, "scratch"):
            own.scratch = Scratch.for_splats(_FIRST_SCRATCH_SPLATS)
        outputs = view.colour, view.alpha, view.depth
        while not draw_tile(self._tree, lens, tile, edges, own.scratch, background, *outputs, opaque_at):
            own.scratch = Scratch.for_splats(4 * len(own.scratch.keys))

    def _slab_edges(self, camera: PinholeCamera) -> Floats:
        """Depths from the near plane to just past the far one. They affect only the speed."""
        lows, highs = ((self._box - camera.eye) * camera.rotation[2]).tolist()
        first = max(sum(map(min, lows, highs)), camera.near)
        last = min(sum(map(max, lows, highs)), camera.far)
        thinnest = max(_SLAB_LEAVES * self._leaf_side, 1e-9 * (last - first))
        edges, covered = [camera.near], thinnest
        while 0 < covered < last - first:
            edges.append(first + covered)
            covered = max(covered + thinnest, covered * _SLAB_GROWTH)
        return np.array([*edges, np.nextafter(np.float32(camera.far), np.float32("inf"))], np.float32)


def compile_kernels() -> None:
    """Has numba compile the rasteriser, or load it from its cache, by drawing one pixel of a small scene."""

    def ones(*shape: int) -> Floats:
        return np.ones((2 * WIDTH, *shape), np.float32)

    scene = Gaussians(ones(3), ones(4), ones(3), ones(), ones(1, 3))
    CpuRenderer(scene, 1).render([PinholeCamera(np.zeros(3), np.eye(3), 1, 1, 1)])


def _tiles(camera: PinholeCamera, rows: int) -> Iterator[Tile]:
    for top in range(0, rows, TILE_HEIGHT):
        for left in range(0, camera.width, TILE_WIDTH):
            size = min(TILE_WIDTH, camera.width - left), min(TILE_HEIGHT, rows - top)
            yield Tile(left, top, *size, (camera.width - 1) / 2 - left, (camera.height - 1) / 2 - top)
