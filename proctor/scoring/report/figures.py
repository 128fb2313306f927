"""The three kinds of figure. Colour is never the only cue: shapes, order and numbers repeat it."""

import math
from collections.abc import Callable, Sequence
from itertools import batched

from proctor.scoring.report.canvas import CHARACTER_PT, GREY, INK, WIDTH_PT, Canvas, wrapped
from proctor.scoring.report.document import (
    Evidence,
    Figure,
    IntervalFigure,
    MatrixFigure,
    Point,
    ShareFigure,
    Table,
)
from proctor.scoring.report.wording import MINUS

type Linker = Callable[[Evidence], str]

# Okabe and Ito's palette for policies, and Paul Tol's for failure modes: both survive colour blindness.
_POLICY_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#7f7f7f")
_POLICY_SHAPES = "osD^vPX<>"
_MODE_COLOURS = (
    *("#332288", "#88ccee", "#ddcc77", "#117733", "#cc6677", "#44aa99", "#882255"),
    *("#999933", "#aa4499", "#ee8866", "#555555", "#aaaaaa", "#6699cc"),
)
_BAND, _GRID, _UNLABELLED = "#f3f5f7", "#d5dae0", "#dddddd"
_PANELS_ACROSS = 3
_GAP_PT, _SERIES_PT, _MOST_LABEL_PT, _COLUMN_TITLE_PT = 22, 6.5, 200, 30


def shade(rate: float) -> tuple[str, str]:
    """A matrix cell's fill, from pale to deep blue, and the ink that can be read on it."""
    channels = (
        round(pale + rate * (deep - pale)) for pale, deep in zip((234, 242, 250), (8, 81, 156), strict=True)
    )
    return "#" + bytes(channels).hex(), "white" if rate > 0.68 else "black"


def draw(figure: Figure, link: Linker, footnote: str) -> Canvas:
    canvas = Canvas(footnote)
    match figure:
        case IntervalFigure():
            _draw_intervals(canvas, figure, link)
        case ShareFigure():
            _draw_shares(canvas, figure, link)
        case MatrixFigure():
            _draw_matrices(canvas, figure)
    return canvas


def _draw_intervals(canvas: Canvas, figure: IntervalFigure, link: Linker) -> None:
    everything = [point for _, points in figure.panels for point in points]
    series = sorted({point.series for point in everything})
    left, top = _label_width([point.row for point in everything]), 4.0
    for number, x, y in _legend(canvas, [figure.policies[s] for s in series if s >= 0], left):
        canvas.marker(x, y, *_look(series[number]))
        top = y + 10
    ticks = _difference_ticks(everything) if figure.differences else [0, 25, 50, 75, 100]
    across = min(_PANELS_ACROSS, len(figure.panels))
    width = (WIDTH_PT - left) / across - _GAP_PT
    labels = {point.row: wrapped(point.row, left - 12, 4) for point in everything}
    pitch = max(
        20, _SERIES_PT * len(series) + 8, *(10 * len(text.splitlines()) + 3 for text in labels.values())
    )
    for band in batched(figure.panels, across):
        top += 16 if any(title for title, _ in band) else 0
        used = {point.row for _, points in band for point in points}
        totals = {row: total for row, total in figure.rows.items() if row in used}
        middles = {row: top + (number + 0.5) * pitch for number, row in enumerate(totals)}
        for row, y in middles.items():
            canvas.text(left - 8, y, labels[row], "right", weight="bold" if totals[row] else "normal")
        for number, (title, points) in enumerate(band):
            start = left + number * (width + _GAP_PT) + 5
            canvas.text(
                start + width / 2, top - 9, wrapped(title, width + _GAP_PT, 1), "center", weight="bold"
            )
            for y in list(middles.values())[::2]:
                canvas.box(start - 5, y - pitch / 2, width + 10, pitch, _BAND)
            place = _axis(canvas, ticks, start, width, top, top + pitch * len(totals))
            for point in points:
                y = middles[point.row] + _SERIES_PT * (series.index(point.series) - (len(series) - 1) / 2)
                shape, colour = _look(point.series)
                canvas.lines([((place(100 * point.low), y), (place(100 * point.high), y))], colour, 1.2)
                canvas.marker(place(100 * point.value), y, shape, colour, link(point.evidence))
        top += pitch * len(totals) + 16
    unit = "Difference in success (percentage points)" if figure.differences else "Success (%)"
    canvas.text((left + WIDTH_PT - 12) / 2, top + 5, unit, "center", color=GREY)
    canvas.finish(top + 13)


def _draw_shares(canvas: Canvas, figure: ShareFigure, link: Linker) -> None:
    rows = figure.table.rows
    left = _label_width([row.cells[0].text for row in rows])
    colours = [
        _MODE_COLOURS[place % len(_MODE_COLOURS)] if place >= 0 else _UNLABELLED for place in figure.colours
    ]
    top, heading, width = 0.0, "", WIDTH_PT - left - 44
    for number, x, y in _legend(canvas, figure.table.header[2:], left):
        canvas.box(x - 4, y - 4, 8, 8, colours[number])
        top = y + 6
    for row in rows:
        if row.heading != heading:
            heading, top = row.heading, top + 18
            canvas.text(left, top - 8, wrapped(heading, width, 1), weight="bold")
        label, total, *parts = row.cells
        canvas.text(
            left - 10,
            top + 6,
            wrapped(label.text, left - 12, 1),
            "right",
            weight="bold" if row.total else "normal",
        )
        canvas.text(left + width + 6, top + 6, f"n = {total.text}", color=GREY)
        x = left
        for part, colour in zip(parts, colours, strict=True):
            if part.evidence:
                length = width * int(part.text) / int(total.text)
                canvas.box(
                    x, top, length, 12, colour, edgecolor="white", linewidth=0.6, url=link(part.evidence)
                )
                if length > CHARACTER_PT * len(part.text) + 2:
                    ink = "white" if sum(bytes.fromhex(colour[1:])) < 400 else "black"
                    canvas.text(x + length / 2, top + 6, part.text, "center", color=ink, size=7)
                x += length
        top += 14
    canvas.finish(top + 2)


def _draw_matrices(canvas: Canvas, figure: MatrixFigure) -> None:
    first = figure.panels[0]
    left, columns = _label_width([row.cells[0].text for row in first.rows]), len(first.header) - 1
    across = max(1, min(len(figure.panels), int((WIDTH_PT - left) // (32 * columns + 10))))
    cell_width = min(64, ((WIDTH_PT - left) / across - 10) / columns)
    top = 0.0
    for band in batched(figure.panels, across):
        top += 20 + _COLUMN_TITLE_PT
        for number, row in enumerate(first.rows):
            canvas.text(left - 8, top + 20 * number + 10, wrapped(row.cells[0].text, left - 10), "right")
        for number, panel in enumerate(band):
            _draw_matrix(canvas, panel, left + number * (cell_width * columns + 10), top, cell_width)
        top += 20 * len(first.rows)
    canvas.text(
        2,
        top + 12,
        "Successes over trials. Darker is better; outlined cells were withheld from training.",
        color=GREY,
        size=7,
    )
    canvas.finish(top + 20, max(310, left + across * (cell_width * columns + 10)))


def _draw_matrix(canvas: Canvas, panel: Table, left: float, top: float, cell_width: float) -> None:
    width = cell_width * (len(panel.header) - 1)
    canvas.text(
        left + width / 2,
        top - _COLUMN_TITLE_PT - 6,
        wrapped(panel.caption, width, 1),
        "center",
        weight="bold",
    )
    for column, title in enumerate(panel.header[1:]):
        x = left + column * cell_width
        canvas.text(
            x + cell_width / 2,
            top - _COLUMN_TITLE_PT / 2,
            wrapped(title, cell_width * 1.6, 3),
            "center",
            size=6.5,
        )
        for number, row in enumerate(panel.rows):
            cell, y = row.cells[column + 1], top + 20 * number
            fill, ink = ("white", GREY) if cell.rate is None else shade(cell.rate)
            edge = (_POLICY_COLOURS[1], 1.8) if cell.status == "withheld" else (_GRID, 0.4)
            canvas.box(x + 1.5, y + 1.5, cell_width - 3, 17, fill, edgecolor=edge[0], linewidth=edge[1])
            canvas.text(x + cell_width / 2, y + 10, cell.text, "center", color=ink)


def _look(series: int) -> tuple[str, str]:
    if series < 0:
        return "o", INK
    return _POLICY_SHAPES[series % len(_POLICY_SHAPES)], _POLICY_COLOURS[series % len(_POLICY_COLOURS)]


def _label_width(labels: Sequence[str]) -> float:
    return min(_MOST_LABEL_PT, CHARACTER_PT * max(map(len, labels)) + 14)


def _legend(canvas: Canvas, labels: Sequence[str], left: float) -> list[tuple[int, float, float]]:
    """Write the labels in flowing lines, and return each one's number with the place for its key."""
    keys: list[tuple[int, float, float]] = []
    x, y = left + 4, 7.0
    for number, label in enumerate(wrapped(label, WIDTH_PT - left - 30, 1) for label in labels):
        needed = CHARACTER_PT * len(label) + 22
        if x + needed > WIDTH_PT and keys:
            x, y = left + 4, y + 12
        canvas.text(x + 7, y, label)
        keys.append((number, x, y))
        x += needed
    return keys


def _difference_ticks(points: Sequence[Point]) -> list[int]:
    low, high = min(-0.01, *(point.low for point in points)), max(0.01, *(point.high for point in points))
    step = 10 if high - low <= 0.5 else 25 if high - low <= 1.25 else 50
    return list(range(step * math.floor(100 * low / step), step * math.ceil(100 * high / step) + 1, step))


def _axis(
    canvas: Canvas, ticks: Sequence[int], left: float, width: float, top: float, bottom: float
) -> Callable[[float], float]:
    """Draw a panel's grid, and return the function from a value to its place."""

    def place(value: float) -> float:
        return left + width * (value - ticks[0]) / (ticks[-1] - ticks[0])

    canvas.lines([((place(tick), top), (place(tick), bottom)) for tick in ticks], _GRID, 0.5)
    canvas.lines([((place(0), top), (place(0), bottom))], GREY, 0.8 if ticks[0] else 0.5)
    for tick in ticks:
        canvas.text(place(tick), bottom + 7, str(tick).replace("-", MINUS), "center", color=GREY, size=7)
    return place
