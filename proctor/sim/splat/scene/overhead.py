"""The scene from straight above, without the ceilings that would hide its floor."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from proctor.sim.splat.camera import PinholeCamera
from proctor.sim.splat.gaussians import SH_DC, Gaussians
from proctor.sim.splat.rendering import open_renderer
from proctor.sim.splat.scene.frame import SceneFrame
from proctor.sim.splat.scene.ground import CELL_M, Cells, Grid
from proctor.sim.splat.scene.point_cloud import Floats, PointCloud

_LONGER_SIDE_PX = 1200
_EMPTY = (0.85, 0.85, 0.85)
_WIDEST_SHARE = 0.02
_COARSEST_PIXEL_M, _MOST_ZOOM = 0.1, 3

_CUT_M = 1.9
"""Over a person's head and under a door's frame."""
_LOWEST_CEILING_M = 0.3
_WALL_TOP_SHARE, _WALL_GREY = 0.12, 0.1
_HIDING_COVER = 0.7
_ROOM_M = 5
"""Outdoors, a roof or a canopy is cut away if it hides half of a square this wide from above."""


@dataclass(frozen=True, eq=False)
class Overhead:
    """An orthographic picture of the scene from above, and the grid of its pixels."""

    pixels: NDArray[np.uint8]
    """Rows run along y, as in the ground's grid."""
    grid: Grid

    def for_mask(self) -> "Overhead":
        """The picture at the size of mask.png, which does not depend on the scale."""
        zoom = max(1, round(max(self.grid.shape) / _LONGER_SIDE_PX))
        pixels = np.asarray(Image.fromarray(self.pixels).reduce(zoom))
        return Overhead(
            pixels, Grid(self.grid.corner_m, (len(pixels), pixels.shape[1]), self.grid.cell_m * zoom)
        )

    def on_cells(self, marked_pixels: Cells, grid: Grid) -> Cells:
        """A cell is marked if any part of it is, so that a thin line is not lost."""
        marked = marked_pixels[self.grid.cells(grid.centres_m())]
        if self.grid.cell_m < grid.cell_m:
            marked[grid.cells(self.grid.centres_m()[marked_pixels])] = True
        return marked

    def on_pixels(self, marked_cells: Cells, grid: Grid) -> Cells:
        return marked_cells[grid.cells(self.grid.centres_m())]


def overhead_grid(frame: SceneFrame, shape: tuple[int, int]) -> Grid:
    """The grid of an overhead picture with these rows and columns."""
    px_per_unit = max(shape) / np.subtract(frame.high, frame.low)[:2].max()
    left_m, near_m, _ = frame.box_m[0].tolist()
    return Grid((left_m, near_m), shape, frame.metres_per_unit / px_per_unit)


def scale_bar_m(across_m: float) -> float:
    """A round length for the scale bar of a map this wide."""
    return max((bar_m for bar_m in (1, 2, 5, 10, 20, 50, 100) if bar_m <= across_m / 4), default=0.5)


def cut_heights_m(cloud: PointCloud, above_m: Floats, floor: Cells, walkable: Cells) -> Floats:
    """How far above each cell's floor a map is cut off. It is infinite in the open, where roofs stay."""

    def hidden_above(height_m: float) -> Cells:
        cover = ndimage.uniform_filter(cloud.per_cell(cloud.cover_m2 * (above_m > height_m)), 3) / CELL_M**2
        return floor & (cover > _HIDING_COVER)

    # Indoors, the ceiling itself sets the cut, since the scale may still be a guess.
    if (covered := hidden_above(_LOWEST_CEILING_M)).sum() > 0.7 * floor.sum():
        weights = cloud.cover_m2 * (above_m > _LOWEST_CEILING_M)
        ceilings_m = cloud.per_cell(weights * above_m) / (cloud.per_cell(weights) + 1e-9)
        # The upper quartile, because walls and furniture lower the mean height in their cells.
        return np.full(floor.shape, min(_CUT_M, 0.75 * np.percentile(ceilings_m[covered], 75)))
    side = round(_ROOM_M / CELL_M)
    roofed = ndimage.uniform_filter((walkable & hidden_above(_CUT_M)).astype(np.float64), side) > 0.5
    return np.where(ndimage.maximum_filter(roofed, 2 * side), _CUT_M, np.inf)


def look_under_ceilings(gaussians: Gaussians, frame: SceneFrame, floor_m: Floats, cut_m: Floats) -> Overhead:
    """As `look_down`, without what is over `cut_m` above each cell's floor, and larger for a large scene.

    Indoors, walls are dark where they are cut, as on a floor plan. Otherwise they look like the floor.
    """
    centres_m = frame.to_world(gaussians.means)
    cells = Grid.over(frame).cells(centres_m[:, :2])
    shares = (centres_m[:, 2] - floor_m[cells]) / cut_m[cells]
    shown = replace(gaussians, opacities=gaussians.opacities * (shares < 1))
    if np.isfinite(cut_m).all():
        small = gaussians.scales.max(axis=1) * frame.metres_per_unit < _WALL_TOP_SHARE * cut_m.min()
        shown = replace(shown, sh=gaussians.sh[:, :1].copy())
        shown.sh[small & (shares > 1 - _WALL_TOP_SHARE)] = (_WALL_GREY - 0.5) / SH_DC
    pixel_m = np.ptp(frame.box_m, axis=0)[:2].max() / _LONGER_SIDE_PX
    zoom = min(_MOST_ZOOM, math.ceil(pixel_m / _COARSEST_PIXEL_M))
    return look_down(shown, frame, zoom)


def look_down(gaussians: Gaussians, frame: SceneFrame, zoom: int = 1) -> Overhead:
    """Renders the scene from above, without the sky or any Gaussian wide enough to obscure the picture."""
    sides = np.subtract(frame.high, frame.low)
    px_per_unit = _LONGER_SIDE_PX / sides[:2].max()
    width, height = ((sides[:2] * px_per_unit).round().astype(int) * zoom).tolist()
    px_per_unit *= zoom
    pixel_m = frame.metres_per_unit / px_per_unit
    (left_m, near_m, bottom_m), (*_, top_m) = frame.box_m.tolist()
    middle_m = left_m + width * pixel_m / 2, near_m + height * pixel_m / 2
    eye, target = frame.to_file([(*middle_m, top_m), (*middle_m, bottom_m)])
    camera = PinholeCamera.parallel(eye, target, frame.axes[1], px_per_unit=px_per_unit, size=(width, height))
    narrow = gaussians.scales.max(axis=1) < _WIDEST_SHARE * sides[:2].max()
    renderer = open_renderer(replace(gaussians, opacities=gaussians.opacities * narrow))
    (view,) = renderer.render([replace(camera, near=1e-6 * sides[2], far=sides[2])], _EMPTY)
    return Overhead(view.pixels()[::-1], overhead_grid(frame, (height, width)))
