"""The map by which a user checks a prepared scene, and from which they read two points for its scale."""

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Patch
from matplotlib.ticker import AutoMinorLocator, MaxNLocator
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from proctor.sim.splat.scene.frame import SceneFrame
from proctor.sim.splat.scene.ground import Cells, Grid, Ground
from proctor.sim.splat.scene.overhead import Overhead, scale_bar_m

_AREAS = {"Walkable": "#1e90ff", "Walkable, but badly reconstructed": "#ffb000", "Cut off": "#c060d0"}


def draw_preview_map(
    overhead: Overhead,
    ground: Ground,
    frame: SceneFrame,
    title: str,
    scaled: bool,
    clear: Cells | None = None,
) -> Figure:
    """`clear` is where one could stand. What is not walkable of it is shown as cut off."""
    rows, columns = overhead.grid.shape
    layout = ConstrainedLayoutEngine(compress=True, rect=(0, 0.015, 1, 0.97))
    figure = Figure(figsize=(15, 2.5 + 7 * min(1.5, rows / columns)), dpi=130, layout=layout)
    panels = figure.subplot_mosaic([["scene", "scene", "area"], ["scene", "scene", "height"]])
    figure.suptitle(title, color="black" if scaled else "firebrick", fontsize=15, parse_math=False)
    picture, cells = (_extent(grid, frame) for grid in (overhead.grid, ground.grid))
    scene, area, height = panels.values()
    scene.imshow(overhead.pixels, origin="lower", extent=picture)
    scene.set(title="From above, in the map's units", xlabel="x", ylabel="y")
    scene.grid(color="white", alpha=0.45, linewidth=0.5)
    for axis in (scene.xaxis, scene.yaxis):
        axis.set_major_locator(MaxNLocator(16, steps=[1, 2, 5, 10]))
        axis.set_minor_locator(AutoMinorLocator())
    scene.ticklabel_format(useOffset=False)
    if scaled:
        bar_m = scale_bar_m(columns * overhead.grid.cell_m)
        length, thickness = bar_m / frame.metres_per_unit, (picture[1] - picture[0]) / 200
        bar = AnchoredSizeBar(
            scene.transData, length, f"{bar_m:g} m", "lower left", 0.4, size_vertical=thickness
        )
        scene.add_artist(bar)

    area.imshow(overhead.pixels.mean(axis=2), "gray", origin="lower", extent=picture)
    shown = ground.walkable if clear is None else ground.walkable | clear
    kinds = np.ma.masked_array(np.where(ground.walkable, ~ground.trusted, 2), ~shown)
    colours = ListedColormap(list(_AREAS.values()))
    area.imshow(kinds, colours, vmin=0, vmax=2, alpha=0.7, origin="lower", extent=cells)
    keys = [Patch(color=colour, label=label) for label, colour in _AREAS.items()]
    area.legend(
        handles=keys, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, columnspacing=1
    )

    heights = height.imshow(
        np.ma.masked_array(ground.height_m, ~ground.walkable), origin="lower", extent=cells
    )
    height.set_title("Height of the ground")
    figure.colorbar(heights, label="metres" if scaled else "guessed metres")
    return figure


def _extent(grid: Grid, frame: SceneFrame) -> tuple[float, float, float, float]:
    left, bottom = np.divide(grid.corner_m, frame.metres_per_unit)
    height, width = np.multiply(grid.shape, grid.cell_m / frame.metres_per_unit)
    return left, left + width, bottom, bottom + height
