"""Ego-allocentric localization: between what one sees and where one is on a map."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from proctor.core.navigation import Pose2D
from proctor.eval_protocols.campus.qa.moves import rounded, spot_at
from proctor.eval_protocols.campus.qa.questions import Figure, Mark, Version
from proctor.eval_protocols.campus.qa.visibility import Preview, UnfitError, VisibilityChecker, require
from proctor.sim.splat.walking.geometry import apart_m, turned

_PLACES_DRAWN = 16
_INNER = 0.38
"""Arrows lie within this share of the map's side from its middle, either way."""


def where_am_i(scout: VisibilityChecker, rng: np.random.Generator) -> list[Version]:
    """The arrows all point one way, so a sense of direction alone is no help."""
    chart = _map(scout, rng)
    places = _standpoints(scout, rng, chart, count=4, turns_deg=(0,))
    text = "You stand where one of the arrows on the map begins, and look along it. Which arrow?"
    return [Version(place, text, {"view": Figure(place=place), "map": chart}) for place in places]


def which_way(scout: VisibilityChecker, rng: np.random.Generator) -> list[Version]:
    chart = _map(scout, rng)
    places = _standpoints(scout, rng, chart, count=1, turns_deg=(0, 90, 180, 270))
    text = "You stand where the four arrows on the map begin. Along which are you looking?"
    return [Version(place, text, {"view": Figure(place=place), "map": chart}) for place in places]


def view_from_map(scout: VisibilityChecker, rng: np.random.Generator) -> list[Version]:
    """Two places, each with the same two directions."""
    chart = _map(scout, rng)
    places = _standpoints(scout, rng, chart, count=2, turns_deg=(0, int(rng.choice([90, 180]))))
    text = "You stand where the arrow on the map begins, and look along it. Which picture shows what you see?"
    return [
        Version(Figure(place=place), text, {"map": chart.model_copy(update={"marks": (Mark(place=place),)})})
        for place in places
    ]


def _map(scout: VisibilityChecker, rng: np.random.Generator) -> Figure:
    """A square at random within the site, or all of a small site."""
    low_m, high_m = scout.site.scene.frame.box_m[:, :2]
    side_m = round(min(scout.design.map_side_m, float((high_m - low_m).max())), 1)
    play_m = ((high_m - low_m - side_m) / 2).clip(0)
    x_m, y_m = ((low_m + high_m) / 2 + play_m * rng.uniform(-1, 1, 2)).tolist()
    return Figure(kind="map", place=rounded(Pose2D(x_m=x_m, y_m=y_m)), side_m=side_m)


def _standpoints(
    scout: VisibilityChecker, rng: np.random.Generator, chart: Figure, count: int, turns_deg: Sequence[float]
) -> list[Pose2D]:
    """Places that are well apart, each facing the same ways, with views that differ."""
    heading_deg = int(rng.integers(360))
    middle = chart.place.model_copy(update={"heading_deg": 0})
    glances: list[Preview] = []
    for east, north in rng.uniform(-_INNER, _INNER, (_PLACES_DRAWN, 2)) * chart.side_m:
        place = spot_at(middle, complex(east, north)).model_copy(update={"heading_deg": heading_deg})
        if all(apart_m(place, seen.place) >= scout.design.arrows_apart * chart.side_m for seen in glances):
            with suppress(UnfitError):
                glances += [_look_within(scout, turned(place, left_deg), chart) for left_deg in turns_deg]
        if len(glances) == count * len(turns_deg):
            scout.tell_apart(glances)
            return [glance.place for glance in glances]
    raise UnfitError


def _look_within(scout: VisibilityChecker, place: Pose2D, chart: Figure) -> Preview:
    """Enough of the view's landmarks must be on the map."""
    glance = scout.look(place)
    off_centre_m = abs(glance.points_m[..., :2] - (chart.place.x_m, chart.place.y_m)).max(axis=2)
    on_map = glance.landmarks & (off_centre_m < chart.side_m / 2)
    require(on_map.mean() >= scout.design.least_landmarks)
    return glance
