"""Renders a question's figures from their poses."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from proctor.core.chat import Picture
from proctor.eval_protocols.campus.qa.questions import Figure, Marker, Question
from proctor.sim.splat.scene.ground import Grid
from proctor.sim.splat.walking.geometry import heading_deg, moved
from proctor.sim.splat.walking.maps import BirdsEye
from proctor.sim.splat.walking.viewing import Optics, Viewer

_MARK, _OUTLINE, _HATCH = "#d4007f", "white", (20, 20, 20)
_DOT, _LETTERED_DOT, _ARROW, _HATCH_SPACING = 0.011, 0.022, 0.075, 0.012
"""Sizes, as fractions of the picture's width."""


def draw(viewer: Viewer, question: Question) -> dict[str, Picture]:
    return {
        name: Picture.of(_map(viewer, figure) if figure.kind == "map" else _view(viewer, figure))
        for name, figure in question.figures
    }


def size(figure: Figure, optics: Optics) -> tuple[int, int]:
    return optics.width, optics.width if figure.kind == "map" else optics.height


def marker_pixels(viewer: Viewer, figure: Figure) -> list[tuple[float, float]]:
    """The column and row at which each marker of a view is drawn."""
    site, camera, pixels = viewer.site, viewer.camera(figure.place), []
    for mark in figure.marks:
        point_m = mark.place.x_m, mark.place.y_m, site.ground_height_m(mark.place)
        column, row, _ = camera.project(site.scene.frame.to_file(point_m)).tolist()
        pixels.append((column, row))
    return pixels


def _view(viewer: Viewer, figure: Figure) -> Image.Image:
    """A camera view with its markers. All dots have one size, so that size does not reveal their distance."""
    (view,) = viewer.render([viewer.camera(figure.place)])
    image = Image.fromarray(view.pixels())
    for mark, pixel in zip(figure.marks, marker_pixels(viewer, figure), strict=True):
        _dot(image, pixel, mark.label)
    return image


def _map(viewer: Viewer, figure: Figure) -> Image.Image:
    birds_eye = BirdsEye.of(viewer.site).around([figure.place], figure.side_m / 2, viewer.optics.width)
    if figure.obstacles:
        _hatch_obstacles(viewer, birds_eye)
    birds_eye.scale_bar()
    for mark in figure.marks:
        if mark.place.heading_deg is None:
            _dot(birds_eye.image, birds_eye.pixel(mark.place), mark.label)
        else:
            _arrow(birds_eye, mark, _ARROW * figure.side_m)
    return birds_eye.image


def _hatch_obstacles(viewer: Viewer, birds_eye: BirdsEye) -> None:
    ground, (west, east, south, _), side = viewer.site.scene.ground, birds_eye.extent_m, birds_eye.image.width
    pixels = Grid((west, south), (side, side), (east - west) / side)
    blocked = ~ground.walkable[ground.grid.cells(pixels.centres_m())][::-1]
    spacing = max(4, round(_HATCH_SPACING * side))
    stripes = np.indices(blocked.shape).sum(axis=0) % spacing < spacing / 2
    birds_eye.image.paste(_OUTLINE, mask=Image.fromarray(blocked))
    birds_eye.image.paste(_HATCH, mask=Image.fromarray(blocked & stripes))


def _arrow(birds_eye: BirdsEye, mark: Marker, length_m: float) -> None:
    """Draws an arrow that starts at the marker's place, with its letter beyond the tip."""

    def pixel(share: float, left_deg: float = 0) -> tuple[float, float]:
        return birds_eye.pixel(moved(mark.place, heading_deg(mark.place) + left_deg, share * length_m))

    half = ((0.05, 90), (0.6, 5), (0.65, 20))
    outline = [*(pixel(*corner) for corner in half), pixel(1), *(pixel(s, -deg) for s, deg in half[::-1])]
    pen = ImageDraw.Draw(birds_eye.image)
    pen.line([*outline, outline[0]], _OUTLINE, 3, "curve")
    pen.polygon(outline, _MARK)
    if mark.label:
        _dot(birds_eye.image, pixel(1.35), mark.label)


def _dot(image: Image.Image, centre: tuple[float, float], label: str) -> None:
    pen, radius = ImageDraw.Draw(image), (_LETTERED_DOT if label else _DOT) * image.width
    pen.circle(centre, radius + 1.5, _OUTLINE)
    pen.circle(centre, radius, _MARK)
    if label:
        pen.text(centre, label, _OUTLINE, ImageFont.load_default(1.6 * radius), "mm", stroke_width=0.4)
