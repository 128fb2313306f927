"""Metric awareness: distances in metres. The options are chosen first, and then a spot is found for each."""

import numpy as np

from proctor.core.navigation import Pose2D
from proctor.eval_protocols.campus.qa.moves import polar, route, spot_at
from proctor.eval_protocols.campus.qa.questions import QuestionVariant, frames, marked_view
from proctor.eval_protocols.campus.qa.visibility import CANDIDATES, VisibilityChecker, first
from proctor.sim.splat.walking.actions import Action


def marker_distance(checker: VisibilityChecker, rng: np.random.Generator) -> list[QuestionVariant]:
    start, options_m = (
        checker.site.random_place(rng),
        _distance_options_m(checker, rng, checker.design.least_distance_m, 4),
    )
    arcs = (polar(metres, checker.bearings_deg(rng)) for metres in options_m)
    spots = [spot_at(start, first(arc, checker.open_ground(start, arc))) for arc in arcs]
    checker.require_bare_ground(checker.preview_at(start), spots)
    text = "The dot marks a spot on the ground. How far is it from your feet, in a straight line?"
    return [
        QuestionVariant(f"{metres:g} m", text, marked_view(start, spot))
        for metres, spot in zip(options_m, spots, strict=True)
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
    start, options_m = (
        checker.site.random_place(rng),
        _distance_options_m(checker, rng, checker.design.least_gap_m, 5),
    )
    pairs = [_spots_apart(checker, rng, start, metres) for metres in options_m]
    checker.require_bare_ground(checker.preview_at(start), [spot for pair in pairs for spot in pair])
    text = "The two dots mark spots on the ground. How far apart are they?"
    return [
        QuestionVariant(f"{metres:g} m", text, marked_view(start, *pair))
        for metres, pair in zip(options_m, pairs, strict=True)
    ]


def _spots_apart(
    checker: VisibilityChecker, rng: np.random.Generator, start: Pose2D, metres: float
) -> list[Pose2D]:
    geometry, design, ones = checker.geometry, checker.design, checker.spots_ahead(rng)
    others = ones + polar(metres, rng.uniform(0, 360, CANDIDATES))
    seeming_m = abs(geometry.apparent(start, ones) - geometry.apparent(start, others))
    fit = checker.open_ground(start, ones) & checker.open_ground(start, others)
    fit &= abs(seeming_m / metres - 1) <= design.slope_error
    fit &= abs(geometry.in_picture(start, ones) - geometry.in_picture(start, others)) >= design.markers_apart
    return [spot_at(start, first(ends, fit)) for ends in (ones, others)]


def _distance_options_m(
    checker: VisibilityChecker, rng: np.random.Generator, least_m: float, count: int
) -> list[float]:
    """A geometric series of distances. It starts up to half a step above `least_m`, so that it varies."""
    powers = np.arange(count) + rng.uniform(0, 0.5)
    return [round(metres, 1) for metres in (least_m * checker.design.option_ratio**powers).tolist()]
