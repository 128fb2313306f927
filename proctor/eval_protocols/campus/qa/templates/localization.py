"""Ego-allocentric localization: matching a first-person view to a pose on a map."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from proctor.core.navigation import Pose2D
from proctor.eval_protocols.campus.qa.moves import rounded, spot_at
from proctor.eval_protocols.campus.qa.questions import Figure, Marker, QuestionVariant
from proctor.eval_protocols.campus.qa.visibility import (
    Preview,
    UnsuitablePlaceError,
    VisibilityChecker,
    require,
)
from proctor.sim.splat.walking.geometry import apart_m, turned

_PLACES_DRAWN = 16
_INNER = 0.38
"""Arrows are at most this fraction of the map's side from its centre, along each axis."""


def where_am_i(checker: VisibilityChecker, rng: np.random.Generator) -> list[QuestionVariant]:
    """Asks which arrow a view was taken from. All arrows point one way, so the heading alone is no help."""
    map_figure = _map(checker, rng)
    places = _viewpoints(checker, rng, map_figure, count=4, turns_deg=(0,))
    text = "You stand where one of the arrows on the map begins, and look along it. Which arrow?"
    return [
        QuestionVariant(place, text, {"view": Figure(place=place), "map": map_figure}) for place in places
    ]


def which_way(checker: VisibilityChecker, rng: np.random.Generator) -> list[QuestionVariant]:
    map_figure = _map(checker, rng)
    turns_deg = [number * checker.design.directions_apart_deg for number in range(4)]
    places = _viewpoints(checker, rng, map_figure, count=1, turns_deg=turns_deg)
    text = "You stand where the four arrows on the map begin. Along which are you looking?"
    return [
        QuestionVariant(place, text, {"view": Figure(place=place), "map": map_figure}) for place in places
    ]


def view_from_map(checker: VisibilityChecker, rng: np.random.Generator) -> list[QuestionVariant]:
    """Asks which view an arrow has. The options are two places, each with the same two headings."""
    map_figure = _map(checker, rng)
    apart_deg = int(rng.choice([1, 2])) * checker.design.directions_apart_deg
    places = _viewpoints(checker, rng, map_figure, count=2, turns_deg=(0, apart_deg))
    text = "You stand where the arrow on the map begins, and look along it. Which picture shows what you see?"
    return [
        QuestionVariant(
            Figure(place=place),
            text,
            {"map": map_figure.model_copy(update={"marks": (Marker(place=place),)})},
        )
        for place in places
    ]


def _map(checker: VisibilityChecker, rng: np.random.Generator) -> Figure:
    """A map of a random square within the site, or of the whole site if it is small."""
    low_m, high_m = checker.site.scene.frame.box_m[:, :2]
    side_m = round(min(checker.design.map_side_m, float((high_m - low_m).max())), 1)
    play_m = ((high_m - low_m - side_m) / 2).clip(0)
    x_m, y_m = ((low_m + high_m) / 2 + play_m * rng.uniform(-1, 1, 2)).tolist()
    return Figure(kind="map", place=rounded(Pose2D(x_m=x_m, y_m=y_m)), side_m=side_m)


def _viewpoints(
    checker: VisibilityChecker,
    rng: np.random.Generator,
    map_figure: Figure,
    count: int,
    turns_deg: Sequence[float],
) -> list[Pose2D]:
    """Poses at places that are well apart, each with the same headings, whose views all differ."""
    heading_deg = int(rng.integers(360))
    middle = map_figure.place.model_copy(update={"heading_deg": 0})
    previews: list[Preview] = []
    for east, north in rng.uniform(-_INNER, _INNER, (_PLACES_DRAWN, 2)) * map_figure.side_m:
        place = spot_at(middle, complex(east, north)).model_copy(update={"heading_deg": heading_deg})
        if all(
            apart_m(place, seen.place) >= checker.design.arrows_apart * map_figure.side_m for seen in previews
        ):
            with suppress(UnsuitablePlaceError):
                previews += [
                    _look_within(checker, turned(place, left_deg), map_figure) for left_deg in turns_deg
                ]
        if len(previews) == count * len(turns_deg):
            checker.require_distinct(previews)
            return [preview.place for preview in previews]
    raise UnsuitablePlaceError


def _look_within(checker: VisibilityChecker, place: Pose2D, map_figure: Figure) -> Preview:
    """A preview at this pose. Enough of its landmarks must be on the map."""
    preview = checker.preview_at(place)
    off_centre_m = abs(preview.points_m[..., :2] - (map_figure.place.x_m, map_figure.place.y_m)).max(axis=2)
    on_map = preview.landmarks & (off_centre_m < map_figure.side_m / 2)
    require(on_map.mean() >= checker.design.least_landmarks)
    return preview
