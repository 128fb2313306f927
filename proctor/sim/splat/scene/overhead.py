"""The scene from straight above. Its pixels depend on neither the scale nor the mask."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from proctor.sim.splat.camera import PinholeCamera
from proctor.sim.splat.gaussians import Gaussians
from proctor.sim.splat.rendering import open_renderer
from proctor.sim.splat.scene.frame import SceneFrame
from proctor.sim.splat.scene.ground import Cells, Grid

_LONGER_SIDE_PX = 1200
_EMPTY = (0.85, 0.85, 0.85)
_WIDEST_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class Overhead:
    """An orthographic picture of the scene from above, and the grid of its pixels."""

    pixels: NDArray[np.uint8]
    """Rows run along y, as in the ground's grid."""
    grid: Grid

    def on_cells(self, marked_pixels: Cells, grid: Grid) -> Cells:
        """A cell is marked if any part of it is, so that a thin line is not lost."""
        marked = marked_pixels[self.grid.cells(grid.centres_m())]
        if self.grid.cell_m < grid.cell_m:
            marked[grid.cells(self.grid.centres_m()[marked_pixels])] = True
        return marked

    def on_pixels(self, marked_cells: Cells, grid: Grid) -> Cells:
        return marked_cells[grid.cells(self.grid.centres_m())]


def look_down(gaussians: Gaussians, frame: SceneFrame) -> Overhead:
    """Renders the scene from above, without the sky or any Gaussian wide enough to obscure the picture."""
    sides = np.subtract(frame.high, frame.low)
    px_per_unit = _LONGER_SIDE_PX / sides[:2].max()
    width, height = (sides[:2] * px_per_unit).round().astype(int).tolist()
    pixel_m = frame.metres_per_unit / px_per_unit
    (left_m, near_m, bottom_m), (*_, top_m) = frame.box_m.tolist()
    middle_m = left_m + width * pixel_m / 2, near_m + height * pixel_m / 2
    eye, target = frame.to_file([(*middle_m, top_m), (*middle_m, bottom_m)])
    camera = PinholeCamera.parallel(eye, target, frame.axes[1], px_per_unit=px_per_unit, size=(width, height))
    narrow = gaussians.scales.max(axis=1) < _WIDEST_SHARE * sides[:2].max()
    renderer = open_renderer(replace(gaussians, opacities=gaussians.opacities * narrow))
    (view,) = renderer.render([replace(camera, near=1e-6 * sides[2], far=sides[2])], _EMPTY)
    return Overhead(view.pixels()[::-1], Grid((left_m, near_m), (height, width), pixel_m))
