"""The map by which a user checks a prepared scene, and from which they read two points for its scale."""

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import AutoMinorLocator, MaxNLocator

from proctor.sim.splat.scene.frame import SceneFrame
from proctor.sim.splat.scene.ground import Grid, Ground
from proctor.sim.splat.scene.overhead import Overhead

_AREAS = {"Walkable": "#1e90ff", "Walkable, but badly reconstructed": "#ffb000"}


def draw_preview_map(
    overhead: Overhead, ground: Ground, frame: SceneFrame, title: str, scaled: bool
) -> Figure:
    rows, columns = overhead.grid.shape
    figure = Figure(figsize=(15, 2.5 + 7 * min(1.5, rows / columns)), dpi=130, layout="compressed")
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

    area.imshow(overhead.pixels.mean(axis=2), "gray", origin="lower", extent=picture)
    kinds = np.ma.masked_array(~ground.trusted, ~ground.walkable)
    colours = ListedColormap(list(_AREAS.values()))
    area.imshow(kinds, colours, vmin=0, vmax=1, alpha=0.7, origin="lower", extent=cells)
    keys = [Patch(color=colour, label=label) for label, colour in _AREAS.items()]
    area.legend(handles=keys, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)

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
