"""Metric awareness: distances in metres. The options are chosen first, and then a spot is found for each."""

import numpy as np
from numpy.typing import NDArray

from proctor.core.navigation import Pose2D
from proctor.eval_protocols.campus.qa.moves import Offsets, points_at, polar, route, spot_at
from proctor.eval_protocols.campus.qa.questions import Figure, Marker, QuestionVariant, frames
from proctor.eval_protocols.campus.qa.templates.marked_spot import MOVED, EarlierFrames
from proctor.eval_protocols.campus.qa.visibility import VisibilityChecker, require
from proctor.sim.splat.walking.actions import Action

_SPOTS = 40
"""How many spots are sampled for each option."""
_BESIDE_M = 1.5


def marker_distance(checker: VisibilityChecker, rng: np.random.Generator) -> list[QuestionVariant]:
    now = checker.site.random_place(rng)
    options_m = _distance_options_m(checker, rng, checker.design.least_distance_m, 4)
    bearings_deg = checker.bearings_deg(rng)[: 4 * _SPOTS].reshape(4, _SPOTS)
    arcs = _markable(checker, now, polar(np.c_[options_m], bearings_deg))
    earlier = EarlierFrames(checker, rng, now)
    text = f"{MOVED} How far is that spot from your feet now, in a straight line?"
    return [
        QuestionVariant(f"{metres:g} m", text, earlier.of_distance(arc, metres))
        for metres, arc in zip(options_m, arcs, strict=True)
    ]


def distance_walked(checker: VisibilityChecker, rng: np.random.Generator) -> list[QuestionVariant]:
    start, options_m = (
        checker.site.random_place(rng),
        _distance_options_m(checker, rng, checker.design.least_walk_m, 4),
    )
    routes = [route(start, [Action("forward", metres)]) for metres in options_m]
    checker.require_routes(routes[::-1], to_scale=True)  # The longest fails most often.
    text = "You walked straight forward between frame 1 and frame 2. How far?"
    return [
        QuestionVariant(f"{metres:g} m", text, frames(places))
        for metres, places in zip(options_m, routes, strict=True)
    ]


def marker_gap(checker: VisibilityChecker, rng: np.random.Generator) -> list[QuestionVariant]:
    """Asks how far apart two spots are. The one marked in the present view is the same for every option."""
    design, geometry, now = checker.design, checker.geometry, checker.site.random_place(rng)
    options_m = _distance_options_m(checker, rng, design.least_gap_m, 5)
    ahead = checker.spots_ahead(rng)[:_SPOTS]
    # A short gap can be judged only beside a landmark.
    (beside,) = _markable(checker, now, ahead[None, geometry.clearance_m(points_at(now, ahead)) <= _BESIDE_M])
    ahead = beside[:1]
    around = ahead + polar(np.c_[options_m], rng.uniform(0, 360, (5, _SPOTS)))
    seeming_m = abs(geometry.apparent(now, around) - geometry.apparent(now, ahead))
    circles = _markable(checker, now, around, abs(seeming_m / np.c_[options_m] - 1) <= design.slope_error)
    earlier, other = EarlierFrames(checker, rng, now), spot_at(now, ahead.item())
    checker.require_bare_ground(earlier.now, [other])
    marked = {"frame-2": Figure(place=now, marks=(Marker(place=other),))}
    text = f"{MOVED} The dot in frame 2 marks another spot. How far apart are the two spots?"
    return [
        QuestionVariant(f"{metres:g} m", text, earlier.of_distance(circle, metres) | marked)
        for metres, circle in zip(options_m, circles, strict=True)
    ]


def _markable(
    checker: VisibilityChecker, place: Pose2D, offsets: Offsets, fit: NDArray[np.bool_] | bool = True
) -> list[Offsets]:
    """The spots of each row that could be marked. Every row must have some."""
    usable = fit & checker.beside_an_obstacle(place, offsets.ravel()).reshape(offsets.shape)
    require(usable.any(axis=1).all())
    return [row[kept] for row, kept in zip(offsets, usable, strict=True)]


def _distance_options_m(
    checker: VisibilityChecker, rng: np.random.Generator, least_m: float, count: int
) -> list[float]:
    """A geometric series of distances. It starts up to half a step above `least_m`, so that it varies."""
    powers = np.arange(count) + rng.uniform(0, 0.5)
    return [round(metres, 1) for metres in (least_m * checker.design.option_ratio**powers).tolist()]
