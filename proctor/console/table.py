"""The routes of the table set-up panel, and the table mat as a printable PDF."""

import io
import math
from itertools import product
from typing import TYPE_CHECKING, Literal

from fastapi import APIRouter, Depends, Response

from proctor.arm.reset_check.checker import ResetChecker
from proctor.console.channel import Channel
from proctor.console.page_data import PageResponse
from proctor.core import mat
from proctor.core.footprints import Point
from proctor.core.utils.pictures import as_jpeg
from proctor.core.values import Frozen

Paper = Literal["a1", "a4", "letter"]

_PAPER_MM: dict[Paper, tuple[float, float]] = {"a1": (841, 594), "a4": (210, 297), "letter": (215.9, 279.4)}
_MM_PER_INCH = 25.4
# Left, right, top and bottom. No seam of the tiles crosses a mark.
_EXTENT_MM = (-380.0, 380.0, -130.0, 376.0)
_TILES: dict[Paper, tuple[int, int]] = {"a1": (1, 1), "a4": (4, 2), "letter": (4, 3)}
_FOOT_MM = 28.0
_RULER_MM = 100
_TEXT_MM = 20.0
_GREY = "0.6"


if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def mat_pdf(paper: Paper) -> bytes:
    # Matplotlib takes a second to import, and most sessions print nothing.
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.figure import Figure

    columns, rows = _TILES[paper]
    buffer = io.BytesIO()
    with PdfPages(buffer, metadata={"Title": "Proctor table mat"}) as pdf:
        for row, column in product(range(rows), range(columns)):
            page = Figure(figsize=(_PAPER_MM[paper][0] / _MM_PER_INCH, _PAPER_MM[paper][1] / _MM_PER_INCH))
            _draw_page(page, paper, row, column)
            pdf.savefig(page)
    return buffer.getvalue()


def _draw_page(page: "Figure", paper: Paper, row: int, column: int) -> None:
    (paper_width, paper_height), (columns, rows) = _PAPER_MM[paper], _TILES[paper]
    left, right, top, bottom = _EXTENT_MM
    width, height = (right - left) / columns, (bottom - top) / rows
    margin = (paper_width - width) / 2

    def area(left_mm: float, bottom_mm: float, width_mm: float, height_mm: float) -> "Axes":
        return page.add_axes(
            (
                left_mm / paper_width,
                bottom_mm / paper_height,
                width_mm / paper_width,
                height_mm / paper_height,
            ),
            xticks=[],
            yticks=[],
        )

    tile = area(margin, _FOOT_MM, width, height)
    tile.set_xlim(left + column * width, left + (column + 1) * width)
    tile.set_ylim(top + (row + 1) * height, top + row * height)
    tile.spines[:].set(color=_GREY, linestyle=(0, (4, 4)), linewidth=0.4)
    _draw_mat(tile)

    foot = area(margin, 0, width, _FOOT_MM)
    foot.set(xlim=(0, width), ylim=(0, _FOOT_MM), frame_on=False)
    foot.plot([0, _RULER_MM], [20, 20], "k", linewidth=1, solid_capstyle="butt", clip_on=False)
    foot.vlines(range(0, _RULER_MM + 1, 10), 20, 23, "k", linewidth=0.4, clip_on=False)
    words = f"Print at 100%, or actual size. This ruler must measure {_RULER_MM} mm."
    if rows * columns > 1:
        words += f"\nRow {row + 1} of {rows}, column {column + 1} of {columns}. "
        words += "Cut along the dashes, and tape edge to edge from beneath."
    foot.text(0, 18, words, fontsize=8, va="top")


def _draw_mat(axes: "Axes") -> None:
    from matplotlib.patches import Circle, Polygon

    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()

    def write(across: float, down: float, text: str, size: float, colour: str = _GREY) -> None:
        # Text is slow to set, even where it is clipped away.
        if left - _TEXT_MM < across < right + _TEXT_MM and top - _TEXT_MM < down < bottom + _TEXT_MM:
            axes.text(across, down, text, fontsize=size, color=colour, ha="center", va="center", clip_on=True)

    downs, acrosses = ([1000 * line for line in lines] for lines in (mat.X_LINES_M, mat.Y_LINES_M))
    axes.hlines(downs, acrosses[0], acrosses[-1], _GREY, linewidth=0.7, zorder=1)
    axes.vlines(acrosses, downs[0], downs[-1], _GREY, linewidth=0.7, zorder=1)
    half_cell = 500 * mat.CELL_M
    for (row, digit), (column, letter) in product(enumerate(mat.ROWS), enumerate(mat.COLUMNS)):
        write(acrosses[column] + half_cell, downs[row] + half_cell, letter + digit, 13, "0.72")

    base = [(1000 * y_m, 1000 * x_m) for x_m, y_m in mat.BASE_M]
    axes.add_patch(Polygon(base, facecolor="white", edgecolor=_GREY, linewidth=1.2, zorder=4))
    axes.plot([-12, 12, math.nan, 0, 0], [0, 0, math.nan, -12, 12], "k", linewidth=0.8, zorder=5)
    words = "Robot's base. Put the axis of\nshoulder_pan over the cross,\nfacing row 9."
    axes.text(4, -40, words, fontsize=8, va="center", clip_on=True, zorder=5)

    for number, (x_m, y_m) in enumerate(mat.MARKS_M, 1):
        across, down, radius = 1000 * y_m, 1000 * x_m, 1000 * mat.MARK_RADIUS_M
        for fraction, colour in zip(mat.MARK_RINGS, ("black", "white", "black"), strict=True):
            axes.add_patch(Circle((across, down), fraction * radius, color=colour, linewidth=0, zorder=4))
        write(across - math.copysign(1.7 * radius, across), down + 0.7 * radius, str(number), 64, "black")


class _Registration(Frozen):
    clicks_px: tuple[Point, Point, Point, Point] | None


class _Replacement(Frozen):
    showing: int


def table_router(table: ResetChecker, channel: Channel) -> APIRouter:
    router = APIRouter(prefix="/table")
    in_control = [Depends(channel.refuse_a_watcher)]

    @router.get("/state")
    def state() -> PageResponse:
        return PageResponse(table.state())

    @router.get("/picture")
    def picture() -> Response:
        pixels = table.picture()
        if pixels is None:
            return Response(status_code=204)
        return Response(as_jpeg(pixels, quality=85), media_type="image/jpeg")

    @router.post("/registration", dependencies=in_control)
    def register(registration: _Registration) -> PageResponse:
        table.register(registration.clicks_px)
        return PageResponse(table.state())

    @router.post("/photograph", dependencies=in_control)
    def replace_photograph(replacement: _Replacement) -> PageResponse:
        table.replace_photograph(replacement.showing)
        return PageResponse(table.state())

    @router.get("/mat-{paper}.pdf")
    def mat(paper: Paper) -> Response:
        return Response(mat_pdf(paper), media_type="application/pdf")

    return router
