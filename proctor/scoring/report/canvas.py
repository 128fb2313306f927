"""A matplotlib figure that is drawn on directly, in points from its top left corner.

Its size follows from the content, so eight policies get more room than one. This also avoids axes and
automatic layout, which would take most of a report's time.
"""

import base64
import io
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.image import BboxImage
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D, Bbox, TransformedBbox
from PIL import Image

type CanvasPoint = tuple[float, float]
type Segment = tuple[CanvasPoint, CanvasPoint]

WIDTH_PT = 504  # Both columns of a conference paper.
PHONE_WIDTH_PT = 270
_FONT_PT = 8
CHARACTER_PT = 4.8
INK, GREY, GRID, BAND = "#1c2430", "#5d6775", "#d5dae0", "#f3f5f7"
_THEME_VARIABLES = {INK: "var(--ink)", GREY: "var(--grey)", GRID: "var(--rule)", BAND: "var(--band)"}
# Okabe and Ito's palette, which is safe for colour-blind readers.
_POLICY_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", INK, "#7f7f7f")
_POLICY_SHAPES = "osD^vPX<>"
_PICTURE_DPI = 216
_STYLE = {
    "font.size": _FONT_PT,
    "font.family": ["STIXGeneral", "DejaVu Sans"],  # Like a paper's Times, and much faster to embed.
    "text.color": INK,
    "text.parse_math": False,  # A dollar sign in a policy's name must not start maths.
    "image.composite_image": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "proctor",
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
}


@contextmanager
def report_style() -> Iterator[None]:
    """The report's matplotlib style. Draw and save inside it, so that a user's matplotlibrc has no effect."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def wrapped(text: str, width_pt: float, lines: int = 2) -> str:
    """Wrap text to a width.

    Excess text is cut from the middle, since checkpoints' names tend to differ at the end.
    """
    width = max(5, int(width_pt / CHARACTER_PT))
    rows, half = textwrap.wrap(text, width), (width - 1) // 2
    if len(rows) > lines:
        rows[lines - 1 :] = [f"{rows[lines - 1][:half]}…{' '.join(text.split())[-half:]}"]
    return "\n".join(rows)


def series_style(series: int) -> tuple[str, str]:
    """The marker and colour of a policy's series."""
    if series < 0:
        return "o", INK
    return _POLICY_SHAPES[series % len(_POLICY_SHAPES)], _POLICY_COLOURS[series % len(_POLICY_COLOURS)]


def ticks(low: float, high: float) -> list[float]:
    """A few round numbers, from `low` or below to `high` or above."""
    found = MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high if high - low > 1e-6 else low + 1)
    return [round(float(tick), 9) + 0.0 for tick in found]


class Canvas:
    """A figure to draw on, with coordinates in points from its top left corner."""

    def __init__(self, footnote: str, width_pt: float = WIDTH_PT) -> None:
        self._footnote, self.width_pt = footnote, width_pt
        self._figure = Figure(dpi=72)
        self._from_top = Affine2D()
        self._points = self._from_top + self._figure.dpi_scale_trans

    def text(self, x: float, y: float, text: str, align: str = "left", **style: Any) -> None:
        """Draw text one line at a time.

        Only single lines stay aligned when a browser draws them in its own font.
        """
        lines, spacing = text.splitlines(), 1.2 * style.get("size", _FONT_PT)
        for number, line in enumerate(lines):
            baseline = y + spacing * (number - len(lines) / 2 + 0.8)
            self._figure.text(x, baseline, line, ha=align, transform=self._points, zorder=4, **style)

    def box(self, x: float, y: float, width: float, height: float, fill: Any, **style: Any) -> None:
        self._figure.add_artist(
            Rectangle((x, y), width, height, facecolor=fill, transform=self._points, **style)
        )

    def lines(self, segments: Sequence[Segment], colour: str, width: float) -> None:
        self._figure.add_artist(
            LineCollection(segments, colors=colour, linewidths=width, transform=self._points)
        )

    def path(self, positions: Sequence[CanvasPoint], colour: str, width: float, **style: Any) -> None:
        xs, ys = zip(*positions, strict=True)
        self._figure.add_artist(
            Line2D(xs, ys, color=colour, linewidth=width, transform=self._points, **style)
        )

    def picture(self, image: Image.Image, x: float, y: float, side: float) -> None:
        place = TransformedBbox(Bbox.from_bounds(x, y, side, side), self._points)
        self._figure.add_artist(BboxImage(place, data=image))

    def marker(
        self, x: float, y: float, shape: str, colour: str, link: str | None = None, size: float = 5.5
    ) -> None:
        style: dict[str, Any] = {
            "marker": shape,
            "markersize": size,
            "markeredgecolor": "white",
            "markeredgewidth": 0.4,
        }
        self._figure.add_artist(
            Line2D([x], [y], color=colour, linestyle="", transform=self._points, zorder=3, url=link, **style)
        )

    def finish(self, height_pt: float, width_pt: float | None = None) -> None:
        width_pt = width_pt or self.width_pt
        if self._footnote:
            footnote = wrapped(self._footnote, 1.2 * width_pt, 8)
            needed_pt = 8 * len(footnote.splitlines()) + 2
            self.text(2, height_pt + needed_pt / 2, footnote, color=GREY, size=6.5)
            height_pt += needed_pt
        self._figure.set_size_inches(width_pt / 72, height_pt / 72)
        self._from_top.scale(1 / 72, -1 / 72).translate(0, height_pt / 72)

    def pdf(self) -> bytes:
        self._figure.savefig(
            file := io.BytesIO(), format="pdf", dpi=_PICTURE_DPI, metadata={"CreationDate": None}
        )
        return file.getvalue()

    def svg(self) -> str:
        """The `<svg>` element without the XML header, to embed in a page."""
        unstated = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        self._figure.savefig(
            file := io.StringIO(), format="svg", dpi=_PICTURE_DPI, metadata=unstated, transparent=True
        )
        element = file.getvalue()[file.getvalue().index("<svg") :]
        element = re.sub(r'<[^<>]* style="[^"<>]*"', _themed, element)
        return re.sub(r'<image xlink:href="data:image/png;base64,([^"]*)"', _as_jpeg, element)


def _themed(tag: re.Match[str]) -> str:
    """A tag with the page's variables for its neutral colours, so that a figure follows the dark theme."""
    return re.sub(r"#[0-9a-f]{6}\b", lambda colour: _THEME_VARIABLES.get(colour[0], colour[0]), tag[0])


def _as_jpeg(png: re.Match[str]) -> str:
    """Convert an embedded PNG to JPEG, which makes a map a tenth of the size."""
    with Image.open(io.BytesIO(base64.b64decode(png[1]))) as image:
        image.convert("RGB").save(file := io.BytesIO(), "jpeg", quality=80)
    return f'<image xlink:href="data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"'


def legend(canvas: Canvas, labels: Sequence[str], left: float) -> list[tuple[int, float, float]]:
    """Draw the labels, wrapping onto new lines.

    Returns each label's index and the position for its marker.
    """
    keys: list[tuple[int, float, float]] = []
    x, y = left + 4, 7.0
    for number, label in enumerate(wrapped(label, canvas.width_pt - left - 30, 1) for label in labels):
        needed = CHARACTER_PT * len(label) + 22
        if x + needed > canvas.width_pt and keys:
            x, y = left + 4, y + 12
        canvas.text(x + 7, y, label)
        keys.append((number, x, y))
        x += needed
    return keys
