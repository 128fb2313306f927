"""A scene as the page draws it: in metres for the plan, and in pixels over the camera's picture."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull

from proctor.arm.reset_check.changes import SceneChange, is_round, measures, states
from proctor.arm.reset_check.projection import Array, Projection, mapped
from proctor.core import mat
from proctor.core.footprints import footprint
from proctor.core.tabletop import Bowl, Placement
from proctor.sim.tabletop.shapes import COLOURS

MAT = {
    "x_lines": mat.X_LINES_M,
    "y_lines": mat.Y_LINES_M,
    "rows": mat.ROWS,
    "columns": mat.COLUMNS,
    "marks": mat.MARKS_M,
    "mark_radius": mat.MARK_RADIUS_M,
    "base": mat.BASE_M,
}
# A patch is attributed to an object if this many of its points lie on it.
_POINTS_ON_ITEM = 8


def outline_m(placed: Placement) -> Array:
    if is_round(placed.item):
        return _circle_m(placed.x_m, placed.y_m, placed.item.size_m[0] / 2)
    return np.array(footprint(placed).corners())


def silhouette_px(placed: Placement, projection: Projection) -> Array:
    """The outline, in the camera's picture, of the prism that the object fills."""
    ends = [projection.pixels(outline_m(placed), height_m) for height_m in (0, placed.item.size_m[2])]
    points = np.vstack(ends)
    return points[ConvexHull(points).vertices]


def touched(placements: Sequence[Placement], points_px: Array, projection: Projection) -> list[Placement]:
    def covers(placed: Placement) -> bool:
        sides = ConvexHull(silhouette_px(placed, projection)).equations
        return bool((points_px @ sides[:, :2].T + sides[:, 2] <= 0).all(axis=1).sum() >= _POINTS_ON_ITEM)

    return list(filter(covers, placements))


def patch_words(patch_px: Array, placements: Sequence[Placement], projection: Projection) -> list[str]:
    names = [f"the {placed.item.name}" for placed in touched(placements, patch_px, projection)]
    x_m, y_m = mapped(np.linalg.inv(projection.flat), patch_px.mean(axis=0))
    return names or [mat.cell((x_m, y_m))]


def item_figure(change: SceneChange, projection: Projection | None) -> dict[str, Any]:
    placed, item = change.placement, change.placement.item
    named = [word for word in item.name.lower().replace("-", " ").split() if word in COLOURS]
    colours = [COLOURS[name] for name in (item.twin.colours if item.twin else named) if name in COLOURS]
    came_from = change.before if change.action == "move" else None
    return {
        "action": change.action,
        "name": item.name,
        "words": change.words,
        "cell": mat.cell((placed.x_m, placed.y_m)),
        "measures": measures(placed),
        "states": states(placed),
        "closed": placed.closed,
        "upside_down": placed.upside_down,
        "round": is_round(item),
        "colour": "#" + bytes(round(255 * part) for part in (*colours, COLOURS["grey"])[0]).hex(),
        "centre": (placed.x_m, placed.y_m),
        "yaw_deg": placed.yaw_deg,
        "size": item.size_m[:2],
        "outline": _listed(outline_m(placed)),
        "from": came_from and (came_from.x_m, came_from.y_m),
        "outline_px": projection and _listed(projection.pixels(outline_m(placed))),
        "silhouette_px": projection and _listed(silhouette_px(placed, projection)),
    }


def mat_figure(projection: Projection, bowl: Bowl | None) -> dict[str, Any]:
    """The grid and the bowl's rim, in pixels."""
    xs, ys = mat.X_LINES_M, mat.Y_LINES_M
    lines = [[(x, ys[0]), (x, ys[-1])] for x in xs] + [[(xs[0], y), (xs[-1], y)] for y in ys]
    rim = bowl and _listed(projection.pixels(_circle_m(bowl.x_m, bowl.y_m, bowl.radius_m), bowl.height_m))
    return {"lines": _listed(projection.pixels(lines)), "rim": rim}


def _circle_m(x_m: float, y_m: float, radius_m: float) -> Array:
    turns = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    return np.column_stack([x_m + radius_m * np.cos(turns), y_m + radius_m * np.sin(turns)])


def _listed(points: Array) -> Any:
    return points.round(4).tolist()
