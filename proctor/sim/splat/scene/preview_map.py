"""The map by which a user checks a prepared scene, and from which they read two points for its scale."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import AutoMinorLocator, MaxNLocator
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar  # type: ignore[import-untyped]

from proctor.sim.splat.scene.frame import SceneFrame
from proctor.sim.splat.scene.ground import Cells, Grid, Ground
from proctor.sim.splat.scene.overhead import Overhead, scale_bar_m

_AREAS = {"Walkable": "#1e90ff", "Walkable, but badly reconstructed": "#ffb000", "Cut off": "#c060d0"}
_MARGIN_IN = 0.9


def draw_preview_map(
    overhead: Overhead,
    ground: Ground,
    frame: SceneFrame,
    title: str,
    scaled: bool,
    clear: Cells | None = None,
) -> Figure:
    """`clear` is where one could stand. The part of it that is not walkable is shown as cut off."""
    rows, columns = overhead.grid.shape
    figure, (scene, area, height) = _panels(rows / columns)
    top = 1 - 0.15 / figure.get_figheight()
    figure.suptitle(title, y=top, color="black" if scaled else "firebrick", fontsize=15, parse_math=False)
    picture, cells = (_extent(grid, frame) for grid in (overhead.grid, ground.grid))
    pixels = overhead.for_mask().pixels
    scene.imshow(pixels, origin="lower", extent=picture)
    scene.set(title="From above, in the map's units", xlabel="x", ylabel="y")
    scene.grid(color="white", alpha=0.45, linewidth=0.5)
    for axis in (scene.xaxis, scene.yaxis):
        axis.set_major_locator(MaxNLocator(16, steps=[1, 2, 5, 10]))
        axis.set_minor_locator(AutoMinorLocator())
    scene.ticklabel_format(useOffset=False)
    if scaled:
        bar_m = scale_bar_m(columns * overhead.grid.cell_m)
        length, thickness = bar_m / frame.metres_per_unit, (picture[1] - picture[0]) / 200
        label = f"{bar_m:g} m"
        scene.add_artist(
            AnchoredSizeBar(scene.transData, length, label, "lower left", 0.4, size_vertical=thickness)
        )

    area.imshow(pixels.mean(axis=2, dtype=np.float32), "gray", origin="lower", extent=picture)
    shown = ground.walkable if clear is None else ground.walkable | clear
    kinds = np.ma.masked_array(np.where(ground.walkable, ~ground.trusted, 2), ~shown)
    colours = ListedColormap(list(_AREAS.values()))
    area.imshow(kinds, colours, vmin=0, vmax=2, alpha=0.55, origin="lower", extent=cells)
    keys = [Patch(color=colour, label=label) for label, colour in _AREAS.items()]
    area.legend(handles=keys, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)

    heights = height.imshow(
        np.ma.masked_array(ground.height_m, ~ground.walkable), origin="lower", extent=cells
    )
    height.set_title("Height of the ground")
    figure.colorbar(heights, ax=height, label="metres" if scaled else "guessed metres")
    return figure


def _panels(aspect: float) -> tuple[Figure, list[Axes]]:
    """Two large panels and a small one: in a column for a wide scene, and otherwise in a row.

    They are placed directly, because matplotlib's layout engines push such panels' labels off the page.
    """
    in_column = aspect < 0.65
    size_in = np.array(
        [11, max(2, 11 * aspect)] if in_column else [max(5, min(7, 9 / aspect)), min(9, 7 * aspect)]
    )
    step_in = (size_in + _MARGIN_IN) * ((0, -1) if in_column else (1, 0))
    page_in = size_in + 2 * _MARGIN_IN + abs(step_in) * 1.5 + _MARGIN_IN / 2 * (step_in != 0)
    figure = Figure(figsize=tuple(page_in), dpi=110)
    top_left_in = np.array([_MARGIN_IN, page_in[1] - _MARGIN_IN])
    boxes = [
        np.r_[top_left_in + number * step_in - (0, share * size_in[1]), share * size_in] / np.tile(page_in, 2)
        for number, share in enumerate((1, 1, 0.5))
    ]
    return figure, [figure.add_axes(tuple(box)) for box in boxes]


def _extent(grid: Grid, frame: SceneFrame) -> tuple[float, float, float, float]:
    left, bottom = np.divide(grid.corner_m, frame.metres_per_unit)
    height, width = np.multiply(grid.shape, grid.cell_m / frame.metres_per_unit)
    return left, left + width, bottom, bottom + height
