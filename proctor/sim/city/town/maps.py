"""Maps of the town, with north at the top: the live map, and the maps that come with tasks."""

from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from proctor.sim.city.town.planning import SIDE_M, plan_town
from proctor.sim.city.town.streets import Town
from proctor.sim.splat.campus.layout import Solid

MAP_PX = 640
GRID_CELLS = 5
_PX_PER_M = MAP_PX / SIDE_M
_LAND, _STREET, _SHOP, _INK, _GRID = "#dfe8d5", "white", "#b9b2a5", "#222222", "#7a3fb0"
_RED, _BLUE = (255, 0, 0), (0, 60, 255)
_ARROW_PX = np.array([15, -10 + 10j, -5, -10 - 10j])
_MARGIN_PX = 40


def live_map(town: Town, place: complex, direction: complex) -> Image.Image:
    picture = street_map(town.seed).copy()
    outline = [_pixel(place + corner * direction / _PX_PER_M) for corner in _ARROW_PX.tolist()]
    ImageDraw.Draw(picture).polygon(outline, _RED, "white")
    return picture


def navigation_map(town: Town, start: complex, goal: complex) -> Image.Image:
    picture = street_map(town.seed).copy()
    for place, colour in ((start, _BLUE), (goal, _RED)):
        ImageDraw.Draw(picture).circle(_pixel(place), 11, colour, "white", 2)
    return picture


def route_map(town: Town, places: list[complex]) -> Image.Image:
    picture = street_map(town.seed).copy()
    ImageDraw.Draw(picture).line([_pixel(place) for place in places], _RED, 4, "curve")
    return picture


def grid_cell(place: complex) -> tuple[int, int]:
    """The grid cell that holds the place, counted eastwards and southwards."""
    x, y = (int(px * GRID_CELLS / MAP_PX) for px in _pixel(place))
    return x, y


def grid_map(town: Town) -> Image.Image:
    picture = Image.new("RGB", (MAP_PX + _MARGIN_PX,) * 2, "white")
    picture.paste(street_map(town.seed), (_MARGIN_PX, _MARGIN_PX))
    pen, font, cell_px = ImageDraw.Draw(picture), ImageFont.load_default(18), MAP_PX / GRID_CELLS
    for index in range(GRID_CELLS):
        edge, middle = _MARGIN_PX + index * cell_px, _MARGIN_PX + (index + 0.5) * cell_px
        pen.line([(edge, 0), (edge, picture.height)], _GRID, 2)
        pen.line([(0, edge), (picture.width, edge)], _GRID, 2)
        pen.text((middle, _MARGIN_PX / 2), f"x:{index}", _GRID, font, "mm")
        pen.text((_MARGIN_PX / 2, middle), f"y:{index}", _GRID, font, "mm")
    _label(pen, town, _MARGIN_PX)
    return picture


@lru_cache(maxsize=1)
def street_map(seed: int) -> Image.Image:
    """The base map, which is cached: copy it before drawing. Shops are unnamed, so agents must search."""
    town, picture = plan_town(seed), Image.new("RGB", (MAP_PX, MAP_PX), _LAND)
    pen = ImageDraw.Draw(picture)
    for segment in town.segments:
        pen.line([_pixel(segment.start), _pixel(segment.end)], _STREET, 15)
        pen.circle(_pixel(segment.start), 8, _STREET)
    for landmark in town.layout.landmarks:
        _footprint(
            pen, town, max(landmark.solids, key=lambda solid: bool(solid.sign) * 1e3 + solid.size_m[0])
        )
    _label(pen, town, 0)
    return picture


def _footprint(pen: ImageDraw.ImageDraw, town: Town, solid: Solid) -> None:
    # Pale, so that nothing but a marker is bright red or blue.
    pale = tuple(round(255 * (0.35 + 0.6 * level)) for level in solid.colour)
    if solid.shape == "box":
        corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * solid.size_m / 2 @ solid.axes[:2, :2]
        outline = [_pixel(town.place(corner)) for corner in (corners + solid.centre).tolist()]
        pen.polygon(outline, _SHOP if solid.finish == "shop front" else pale, "grey")
    else:
        pen.circle(_pixel(town.place(solid.centre)), solid.size_m[0] / 2 * _PX_PER_M, pale, "grey")


def _label(pen: ImageDraw.ImageDraw, town: Town, margin_px: int) -> None:
    font = ImageFont.load_default(15)
    for landmark in town.layout.landmarks:
        if landmark.solids[0].finish != "shop front":
            x, y = _pixel(town.place(landmark.centre))
            below_px = 0 if landmark.solids[0].sign else 24
            at = (x + margin_px, y + margin_px + below_px)
            pen.text(at, landmark.name, _INK, font, "mm", stroke_width=2, stroke_fill="white")


def _pixel(place: complex) -> tuple[float, float]:
    return place.real * _PX_PER_M, MAP_PX - place.imag * _PX_PER_M
