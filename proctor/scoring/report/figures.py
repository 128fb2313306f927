"""Drawing intervals, shares and matrices. Shapes, order and numbers repeat whatever colour shows."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import batched, repeat

from proctor.scoring.report.canvas import (
    BAND,
    CHARACTER_PT,
    GREY,
    GRID,
    WIDTH_PT,
    Canvas,
    legend,
    series_style,
    ticks,
    wrapped,
)
from proctor.scoring.report.charts import Linker, draw_history, draw_radar, draw_routes, draw_trend
from proctor.scoring.report.document import (
    Figure,
    HistoryFigure,
    IntervalFigure,
    MatrixFigure,
    Point,
    RadarFigure,
    ReportTable,
    RoutesFigure,
    ShareFigure,
    TrendFigure,
)
from proctor.scoring.report.wording import MINUS, in_percent
from proctor.study.measures import SUCCESS, Metric

# Paul Tol's palette, which is safe for colour-blind readers.
_MODE_COLOURS = (
    *("#332288", "#88ccee", "#ddcc77", "#117733", "#cc6677", "#44aa99", "#882255"),
    *("#999933", "#aa4499", "#ee8866", "#555555", "#aaaaaa", "#6699cc"),
)
_UNLABELLED = "#dddddd"
_PANELS_ACROSS, _MOST_ROOMY_ROWS, _MOST_PHONE_LABELS = 3, 12, 6
_GAP_PT, _SERIES_PT, _MOST_LABEL_PT, _COLUMN_TITLE_PT = 22, 6.5, 200, 30


def shade(rate: float) -> tuple[str, str]:
    """A matrix cell's fill, from pale to deep blue, and a text colour that is readable on it."""
    channels = (
        round(pale + rate * (deep - pale)) for pale, deep in zip((234, 242, 250), (8, 81, 156), strict=True)
    )
    return "#" + bytes(channels).hex(), "white" if rate > 0.68 else "black"


def fits_a_phone(figure: Figure) -> bool:
    """Whether it is a chart of lines, which says little while half of it is scrolled out of view."""
    return isinstance(figure, HistoryFigure) or (
        isinstance(figure, TrendFigure) and len(figure.stages) <= _MOST_PHONE_LABELS
    )


def draw(figure: Figure, link: Linker, footnote: str, width_pt: float = WIDTH_PT) -> Canvas:
    """Only a figure for which `fits_a_phone` holds can be drawn at another width."""
    canvas = Canvas(footnote, width_pt)
    match figure:
        case IntervalFigure():
            _draw_intervals(canvas, figure, link)
        case ShareFigure():
            _draw_shares(canvas, figure, link)
        case MatrixFigure():
            _draw_matrices(canvas, figure)
        case RadarFigure():
            draw_radar(canvas, figure, link)
        case RoutesFigure():
            draw_routes(canvas, figure, link)
        case HistoryFigure():
            draw_history(canvas, figure)
        case TrendFigure():
            draw_trend(canvas, figure, link)
    return canvas


def _draw_intervals(canvas: Canvas, figure: IntervalFigure, link: Linker) -> None:
    all_points = [point for _, points in figure.panels for point in points]
    series = sorted({point.series for point in all_points})
    left, top = _label_width([point.row for point in all_points]), 4.0
    for number, x, y in legend(canvas, [figure.policies[s] for s in series if s >= 0], left):
        canvas.marker(x, y, *series_style(series[number]))
        top = y + 10
    scales = iter(_scales(figure, all_points))
    across = 2 if len(figure.metrics) == 4 else min(_PANELS_ACROSS, len(figure.panels))
    width = (WIDTH_PT - left) / across - _GAP_PT
    labels = {point.row: wrapped(point.row, left - 12, 4) for point in all_points}
    least_pt = (
        0 if series == [-1] and len(labels) > _MOST_ROOMY_ROWS else max(20, _SERIES_PT * len(series) + 8)
    )
    pitch = max(least_pt, *(10 * len(text.splitlines()) + 3 for text in labels.values()))
    for band in batched(figure.panels, across):
        titles = [
            wrapped(title, width + _GAP_PT, 2 if figure.metrics or series == [-1] else 1) for title, _ in band
        ]
        title_pt = 10 * max(len(title.splitlines()) for title in titles)
        top += title_pt + 6 if title_pt else 0
        used = {point.row for _, points in band for point in points}
        totals = {row: total for row, total in figure.rows.items() if row in used}
        middles = {row: top + (number + 0.5) * pitch for number, row in enumerate(totals)}
        for row, y in middles.items():
            canvas.text(left - 8, y, labels[row], "right", weight="bold" if totals[row] else "normal")
        for number, (_, points) in enumerate(band):
            start = left + number * (width + _GAP_PT) + 5
            canvas.text(start + width / 2, top - 4 - title_pt / 2, titles[number], "center", weight="bold")
            for y in list(middles.values())[::2]:
                canvas.box(start - 5, y - pitch / 2, width + 10, pitch, BAND)
            place = _axis(canvas, next(scales), start, width, top, top + pitch * len(totals))
            for point in points:
                y = middles[point.row] + _SERIES_PT * (series.index(point.series) - (len(series) - 1) / 2)
                shape, colour = series_style(point.series)
                if math.isfinite(point.low):
                    canvas.lines([((place(point.low), y), (place(point.high), y))], colour, 1.2)
                canvas.marker(place(point.value), y, shape, colour, link(point.evidence))
        top += pitch * len(totals) + 16
    if figure.metrics and figure.panels[0][0]:  # Each panel's title names its metric.
        canvas.finish(top)
        return
    unit = _unit(figure.metrics[0] if figure.metrics else SUCCESS, figure.differences)
    canvas.text((left + WIDTH_PT - 12) / 2, top + 5, unit, "center", color=GREY)
    canvas.finish(top + 13)


def _unit(metric: Metric, differences: bool) -> str:
    unit = ("percentage points" if differences else "%") if in_percent(metric) else metric.unit
    name = (
        f"Difference in {'success' if metric == SUCCESS else metric.title}" if differences else metric.title
    )
    return f"{name} ({unit})" if unit else name


def _scales(figure: IntervalFigure, all_points: Sequence[Point]) -> Iterator[dict[float, str]]:
    """Each panel's ticks, with their labels."""
    if not figure.metrics:
        marks = _difference_ticks(all_points) if figure.differences else [0, 25, 50, 75, 100]
        yield from repeat({mark / 100: str(mark) for mark in marks})
    for (title, points), metric in zip(figure.panels, figure.metrics, strict=True):
        values = [v for point in points for v in (point.value, point.low, point.high) if math.isfinite(v)]
        if metric.kind != "unbounded" and not figure.differences:
            values.append(metric.limits[1])
        factor, unit = (
            (100, "%" if title and not figure.differences else "") if in_percent(metric) else (1, "")
        )
        yield {tick: f"{factor * tick:g}{unit}" for tick in ticks(min(0, *values), max(0, *values))}


def _draw_shares(canvas: Canvas, figure: ShareFigure, link: Linker) -> None:
    rows = figure.table.rows
    left = _label_width([row.cells[0].text for row in rows])
    colours = [
        _MODE_COLOURS[place % len(_MODE_COLOURS)] if place >= 0 else _UNLABELLED for place in figure.colours
    ]
    top, heading, width = 0.0, "", WIDTH_PT - left - 44
    for number, x, y in legend(canvas, figure.table.header[2:], left):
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


def _draw_matrix(canvas: Canvas, panel: ReportTable, left: float, top: float, cell_width: float) -> None:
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
            edge = (series_style(1)[1], 1.8) if cell.status == "withheld" else (GRID, 0.4)
            canvas.box(x + 1.5, y + 1.5, cell_width - 3, 17, fill, edgecolor=edge[0], linewidth=edge[1])
            canvas.text(x + cell_width / 2, y + 10, cell.text, "center", color=ink)


def _label_width(labels: Sequence[str]) -> float:
    return min(_MOST_LABEL_PT, CHARACTER_PT * max(map(len, labels)) + 14)


def _difference_ticks(points: Sequence[Point]) -> list[int]:
    ends = [v for point in points for v in (point.value, point.low, point.high) if math.isfinite(v)]
    low, high = min(-0.01, *ends), max(0.01, *ends)
    step = 10 if high - low <= 0.5 else 25 if high - low <= 1.25 else 50
    return list(range(step * math.floor(100 * low / step), step * math.ceil(100 * high / step) + 1, step))


def _axis(
    canvas: Canvas, labels: Mapping[float, str], left: float, width: float, top: float, bottom: float
) -> Callable[[float], float]:
    """Draw a panel's grid, and return the function from a value to its x coordinate."""

    low, high = min(labels), max(labels)

    def place(value: float) -> float:
        return left + width * (value - low) / (high - low)

    canvas.lines([((place(tick), top), (place(tick), bottom)) for tick in labels], GRID, 0.5)
    canvas.lines([((place(0), top), (place(0), bottom))], GREY, 0.8 if low else 0.5)
    for tick, label in labels.items():
        canvas.text(place(tick), bottom + 7, label.replace("-", MINUS), "center", color=GREY, size=7)
    return place
