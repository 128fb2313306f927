"""Figures drawn in a plane: trends, evidence over time, the radar chart, and routes on a map."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import batched

from PIL import Image

from proctor.core.navigation import Pose2D
from proctor.scoring.policy_results import TrialResult
from proctor.scoring.report.canvas import (
    GREY,
    GRID,
    INK,
    WIDTH_PT,
    Canvas,
    CanvasPoint,
    legend,
    series_style,
    ticks,
    wrapped,
)
from proctor.scoring.report.document import (
    HistoryFigure,
    LinkedTrials,
    RadarFigure,
    Route,
    RoutesFigure,
    TrendFigure,
)
from proctor.scoring.report.ranking import MOST_POLICIES_SIDE_BY_SIDE
from proctor.scoring.report.wording import MINUS, column_title, in_percent

type Linker = Callable[[LinkedTrials], str]

_RADIUS_PT, _SPOKE_LABEL_PT, _MOST_TICK_LABEL_PT = 105, 125, 76
_TREND_LEFT_PT, _TREND_MARGIN_PT, _TREND_HEIGHT_PT, _DODGE_PT = 50, 34, 150, 3
_GAP_PT, _LEAST_SPAN_M, _MARGIN = 8, 10, 1.15
_LEAST_MAP_PX, _WIDEST_LEAST_SPAN_M = 240, 70
_NAMED_OF_MANY = 5
_PIXELS_PER_PT, _FADE = 3, 0.5
_SUCCESS, _FAILURE = series_style(0)[1], series_style(1)[1]


def draw_trend(canvas: Canvas, figure: TrendFigure, link: Linker) -> None:
    metric, top = figure.metric, 20.0
    lines = sorted({point.series for _, point in figure.points})
    named = list(figure.highlighted or (lines if len(figure.lines) <= MOST_POLICIES_SIDE_BY_SIDE else ()))
    styles = {series: series_style(n if figure.highlighted else series) for n, series in enumerate(named)}
    for number, x, y in legend(canvas, [figure.lines[series] for series in named], _TREND_LEFT_PT):
        canvas.marker(x, y, *styles[named[number]])
        top = y + 24
    ends = [v for _, p in figure.points for v in (p.value, p.low, p.high) if math.isfinite(v)]
    ends += (0,) if metric.kind == "unbounded" else metric.limits
    levels, marks = ticks(min(ends), max(ends)), _trend_ticks(figure)
    left, right, bottom = _TREND_LEFT_PT, canvas.width_pt - _TREND_MARGIN_PT, top + _TREND_HEIGHT_PT

    def across(x: float) -> float:
        return left + (right - left) * (x - min(marks)) / (max(marks) - min(marks))

    def up(value: float) -> float:
        return bottom - _TREND_HEIGHT_PT * (value - levels[0]) / (levels[-1] - levels[0])

    canvas.text(2, top - 12, column_title(metric), color=GREY)
    canvas.lines([((left - 12, up(level)), (right + 12, up(level))) for level in levels], GRID, 0.5)
    for level in levels:
        label = f"{100 * level:g}%" if in_percent(metric) else f"{level:g}"
        canvas.text(left - 16, up(level), label.replace("-", MINUS), "right", color=GREY, size=7)
    canvas.lines([((across(mark), bottom), (across(mark), bottom + 3)) for mark in marks], GREY, 0.5)
    label_pt = min(_MOST_TICK_LABEL_PT, (right - left) / (len(marks) - 1))
    labels = {mark: wrapped(label, label_pt, 3) for mark, label in marks.items()}
    for mark, label in labels.items():
        canvas.text(
            across(mark), bottom + 5 + 4.2 * len(label.splitlines()), label, "center", color=GREY, size=7
        )
    for series in sorted(lines, key=lambda series: series in named):
        shape, colour = styles.get(series, series_style(-1))
        dodge = _DODGE_PT * (named.index(series) - (len(named) - 1) / 2) if series in named else 0
        points = [(across(x) + dodge, point) for x, point in figure.points if point.series == series]
        # Every attempt starts, so a line over stages begins at the top.
        line = [(left, up(1))] * bool(figure.stages) + [(x, up(point.value)) for x, point in points]
        if figure.highlighted and series not in named:
            canvas.path(line, GREY, 0.5, alpha=0.35)
            continue
        canvas.path(line, colour, 1.2)
        canvas.lines(
            [((x, up(p.low)), (x, up(p.high))) for x, p in points if math.isfinite(p.low)], colour, 0.7
        )
        for x, point in points:
            canvas.marker(x, up(point.value), shape, colour, link(point.evidence))
    bottom += 14 + 8.4 * max(len(label.splitlines()) for label in labels.values())
    canvas.text((left + right) / 2, bottom, figure.axis, "center", color=GREY)
    canvas.finish(bottom + 8)


def _trend_ticks(figure: TrendFigure) -> dict[float, str]:
    if figure.stages:
        return dict(enumerate(figure.stages))
    first, last = (int(end(x for x, _ in figure.points)) for end in (min, max))
    if figure.axis != "Date":
        return {step: f"{step:,.0f}" for step in ticks(0, max(last, 4))}
    days = math.ceil((last - first) / 4)
    return {day: date.fromordinal(day).isoformat() for day in range(first, last + days, days)}


def draw_history(canvas: Canvas, figure: HistoryFigure) -> None:
    named = len(figure.lines) if len(figure.lines) <= MOST_POLICIES_SIDE_BY_SIDE else _NAMED_OF_MANY
    keys = legend(canvas, [label for label, _ in figure.lines[:named]], _TREND_LEFT_PT)
    for number, x, y in keys:
        canvas.marker(x, y, *series_style(number))
    left, right, top = _TREND_LEFT_PT, canvas.width_pt - _TREND_MARGIN_PT, keys[-1][2] + 24
    bottom, marks = top + _TREND_HEIGHT_PT, ticks(0, max(4, *(len(values) for _, values in figure.lines)))
    if metric := figure.metric:
        levels = {v: f"{100 * v:g}%" if in_percent(metric) else f"{v:g}" for v in ticks(*metric.limits)}
    else:
        powers = range(-1, math.floor(math.log10(figure.threshold or 1)) + 2)
        levels = {10.0**power: f"{10**power:,g}" for power in powers}
    low, high = min(levels), max(levels)

    def across(families: float) -> float:
        return left + (right - left) * families / marks[-1]

    def up(value: float) -> float:
        value = min(max(value, low), high)
        share = (value - low) / (high - low) if metric else math.log(value / low) / math.log(high / low)
        return bottom - _TREND_HEIGHT_PT * share

    canvas.text(2, top - 12, f"{column_title(metric)}, so far" if metric else "Evidence", color=GREY)
    canvas.lines([((left - 6, up(level)), (right + 12, up(level))) for level in levels], GRID, 0.5)
    for level, label in levels.items():
        canvas.text(left - 10, up(level), label.replace("-", MINUS), "right", color=GREY, size=7)
    for mark in filter(float.is_integer, marks):
        canvas.lines([((across(mark), bottom), (across(mark), bottom + 3))], GREY, 0.5)
        canvas.text(across(mark), bottom + 9, f"{mark:,.0f}", "center", color=GREY, size=7)
    if figure.threshold:
        canvas.path([(left - 6, up(figure.threshold)), (right + 12, up(figure.threshold))], INK, 0.8, ls="--")
        canvas.text(
            left, up(figure.threshold) - 6, f"Needed for a conclusion: {figure.threshold:,.0f}", size=7
        )
    for number, (_, values) in reversed(list(enumerate(figure.lines))):
        line: list[tuple[float, float]] = [] if metric else [(left, up(1))]
        line += [(across(n), up(value)) for n, value in enumerate(values, start=1) if value is not None]
        if number < named:
            canvas.path(line, series_style(number)[1], 1.2)
            canvas.marker(*line[-1], *series_style(number))
        else:
            canvas.path(line, GREY, 0.5, alpha=0.35)
    canvas.text((left + right) / 2, bottom + 22, f"{figure.families.capitalize()} run", "center", color=GREY)
    canvas.finish(bottom + 30)


def draw_radar(canvas: Canvas, figure: RadarFigure, link: Linker) -> None:
    low, high = figure.metric.limits
    series = sorted({point.series for point in figure.points})
    names = [figure.policies[number] for number in series] + (["Chance"] if figure.chance else [])
    keys = legend(canvas, names, 20)
    middle = keys[-1][2] + 36 + _RADIUS_PT

    def position(spoke: int, value: float) -> CanvasPoint:
        angle, radius = math.tau * spoke / len(figure.spokes), _RADIUS_PT * (value - low) / (high - low)
        return WIDTH_PT / 2 + radius * math.sin(angle), middle - radius * math.cos(angle)

    def ring(values: Sequence[float]) -> list[CanvasPoint]:
        return [position(spoke, value) for spoke, value in enumerate([*values, values[0]])]

    for level in (low + (high - low) * quarter / 4 for quarter in range(1, 5)):
        canvas.path(ring([level] * len(figure.spokes)), GRID, 0.6)
        label = f"{100 * level:g}%" if in_percent(figure.metric) else f"{level:g}"
        canvas.text(WIDTH_PT / 2 + 4, position(0, level)[1] + 7, label, color=GREY, size=6.5)
    for spoke, title in enumerate(figure.spokes):
        canvas.path([position(spoke, low), position(spoke, high)], GRID, 0.6)
        x, y = position(spoke, high + 0.12 * (high - low))
        side = "center" if abs(x - WIDTH_PT / 2) < 1 else "left" if x > WIDTH_PT / 2 else "right"
        canvas.text(x, y, wrapped(title, _SPOKE_LABEL_PT), side)
    if figure.chance:
        canvas.path(ring(figure.chance), GREY, 1, linestyle="--")
        canvas.path([(keys[-1][1] - 7, keys[-1][2]), (keys[-1][1] + 4, keys[-1][2])], GREY, 1, linestyle="--")
    for number, (_, *key) in zip(series, keys, strict=False):
        points = {point.row: point for point in figure.points if point.series == number}
        shape, colour = series_style(number)
        canvas.marker(key[0], key[1], shape, colour)
        # A task with no result leaves a gap in the ring.
        canvas.path(ring([points[s].value if s in points else math.nan for s in figure.spokes]), colour, 1.3)
        for title, point in points.items():
            canvas.marker(
                *position(figure.spokes.index(title), point.value), shape, colour, link(point.evidence)
            )
    canvas.finish(max(y for _, y in ring([high] * len(figure.spokes))) + 26)


@dataclass(frozen=True)
class _View:
    """A square of the world, and the square of the figure that shows it."""

    west_m: float
    north_m: float
    span_m: float
    left: float
    top: float
    side: float

    def position(self, pose: Pose2D) -> CanvasPoint:
        scale = self.side / self.span_m
        return self.left + scale * (pose.x_m - self.west_m), self.top + scale * (self.north_m - pose.y_m)


def draw_routes(canvas: Canvas, figure: RoutesFigure, link: Linker) -> None:
    all_routes = [route for _, routes in figure.panels for route in routes]
    top = _routes_key(canvas, figure, all_routes)
    across = 2 if len(figure.panels) in (1, 2, 4) else 3
    side = (WIDTH_PT - 2 - _GAP_PT * (across - 1)) / across
    for band in batched(figure.panels, across):
        top += 16
        for number, (title, routes) in enumerate(band):
            left, first = 1 + number * (side + _GAP_PT), routes[0].outcome
            framed = routes if figure.close_up else [r for r in all_routes if r.outcome.map == first.map]
            view = _View(*_square(framed), left, top, side)
            canvas.text(left + side / 2, top - 7, wrapped(title, side, 1), "center", weight="bold")
            _draw_background(canvas, view, first)
            if figure.close_up:
                _draw_task(canvas, view, routes[0])
            for route in routes:
                _draw_route(canvas, view, route, link, figure.close_up)
        top += side + 2
    canvas.finish(top + 2)


def _routes_key(canvas: Canvas, figure: RoutesFigure, routes: Sequence[Route]) -> float:
    keys = [("Start", ".", INK)]
    if figure.close_up:
        keys += [
            (figure.policies[series], *series_style(series)) for series in sorted({r.series for r in routes})
        ]
    else:
        keys += [("Succeeded here", "o", _SUCCESS), ("Failed here", "X", _FAILURE)]
    if figure.close_up and any(route.trajectory.goal for route in routes):
        keys.append(("Goal and its radius", "*", INK))
    if figure.close_up and any(route.trajectory.refined for route in routes):
        keys.append(("Refined pose", "P", GREY))
    if figure.close_up and any(route.trajectory.shortest for route in routes):
        keys.append(("Shortest route", "", INK))
    places = legend(canvas, [label for label, *_ in keys], 4)
    for (_, shape, colour), (_, x, y) in zip(keys, places, strict=True):
        if shape:
            canvas.marker(x, y, shape, colour, size=9 if shape in "*." else 5.5)
        else:
            canvas.path([(x - 7, y), (x + 4, y)], colour, 0.8, linestyle="--")
    return places[-1][2] + 6


def _square(routes: Sequence[Route]) -> tuple[float, float, float]:
    """The west and north edges and the side of a square that holds all that is drawn."""
    xs, ys = [], []
    for trajectory in (route.trajectory for route in routes):
        reaches = [(pose, 0.0) for pose in (*trajectory.route, *trajectory.shortest, trajectory.refined)]
        for pose, reach in (*reaches, (trajectory.goal, max(trajectory.radii_m, default=0))):
            if pose:
                xs += [pose.x_m - reach, pose.x_m + reach]
                ys += [pose.y_m - reach, pose.y_m + reach]
    span = max(_least_span_m(routes[0].outcome), _MARGIN * max(max(xs) - min(xs), max(ys) - min(ys)))
    return (min(xs) + max(xs) - span) / 2, (min(ys) + max(ys) + span) / 2, span


def _least_span_m(outcome: TrialResult) -> float:
    """A close-up of a coarse map is wider, since a few of its pixels would be a blur."""
    sharp_m = 0.0
    if shown := outcome.map:
        with (
            suppress(OSError),
            Image.open(outcome.source.study.map_path(shown), formats=["png", "jpeg"]) as file,
        ):
            sharp_m = (shown.east_m - shown.west_m) * min(1, _LEAST_MAP_PX / file.width)
    return max(_MARGIN * _LEAST_SPAN_M, min(sharp_m, _WIDEST_LEAST_SPAN_M))


def _draw_background(canvas: Canvas, view: _View, outcome: TrialResult) -> None:
    left, top, side = view.left, view.top, view.side
    step = ticks(0, view.span_m)[1]
    pitch = side * step / view.span_m
    if picture := _map_picture(view, outcome):
        canvas.picture(picture, left, top, side)
    else:
        for offset in (pitch * number for number in range(1, math.ceil(side / pitch))):
            across = ((left, top + offset), (left + side, top + offset))
            canvas.lines([across, ((left + offset, top), (left + offset, top + side))], GRID, 0.4)
    canvas.box(left, top, side, side, "none", edgecolor=GREY, linewidth=0.5)
    canvas.path([(left + 5, top + side - 5), (left + 5 + pitch, top + side - 5)], INK, 1.2)
    canvas.text(left + 5, top + side - 11, f"{step:g} m", size=6.5)


def _map_picture(view: _View, outcome: TrialResult) -> Image.Image | None:
    """The map under a view, faded so that routes stand out.

    None if there is no map, or its file is unreadable.
    """
    if (shown := outcome.map) is None:
        return None
    try:
        with Image.open(outcome.source.study.map_path(shown), formats=["png", "jpeg"]) as file:
            whole = file.convert("RGB")
    except OSError:
        return None
    per_m = whole.width / (shown.east_m - shown.west_m), whole.height / (shown.north_m - shown.south_m)
    x, y = per_m[0] * (view.west_m - shown.west_m), per_m[1] * (shown.north_m - view.north_m)
    box = (x, y, x + per_m[0] * view.span_m, y + per_m[1] * view.span_m)
    size = (round(_PIXELS_PER_PT * view.side),) * 2
    part = whole.transform(size, Image.Transform.EXTENT, box, Image.Resampling.BILINEAR, fillcolor="white")
    return Image.blend(part, Image.new("RGB", part.size, "white"), _FADE)


def _draw_task(canvas: Canvas, view: _View, route: Route) -> None:
    trajectory = route.trajectory
    if trajectory.shortest:
        canvas.path(
            [view.position(pose) for pose in trajectory.shortest], INK, 0.8, linestyle="--", zorder=2.5
        )
    if trajectory.goal:
        x, y = view.position(trajectory.goal)
        for radius in (radius_m * view.side / view.span_m for radius_m in trajectory.radii_m):
            angles = (math.tau * step / 48 for step in range(49))
            canvas.path([(x + radius * math.cos(a), y + radius * math.sin(a)) for a in angles], INK, 0.5)
        canvas.marker(x, y, "*", INK, size=11)


def _draw_route(canvas: Canvas, view: _View, route: Route, link: Linker, close_up: bool) -> None:
    outcome, positions = route.outcome, [view.position(pose) for pose in route.trajectory.route]
    by_result = ("o", _SUCCESS) if outcome.success else ("X", _FAILURE)
    shape, colour = series_style(route.series) if close_up else by_result
    canvas.path(positions, colour, 1.4 if close_up else 1)
    canvas.marker(*positions[0], ".", INK, size=9 if close_up else 5)
    if close_up and route.trajectory.refined:
        canvas.marker(*view.position(route.trajectory.refined), "P", GREY)
    replay = link(LinkedTrials(f"{outcome.policy} · {outcome.trial.id}", ((outcome,),)))
    canvas.marker(*positions[-1], shape, colour, replay, size=5.5 if close_up else 4.5)
