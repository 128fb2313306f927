"""Metric awareness: distances, in metres. The options are drawn first, and the scene is made to fit each."""

import numpy as np

from proctor.core.navigation import Pose2D
from proctor.eval_protocols.campus.qa.moves import polar, route, spot_at
from proctor.eval_protocols.campus.qa.questions import Version, frames, marked_view
from proctor.eval_protocols.campus.qa.visibility import CANDIDATES, VisibilityChecker, first
from proctor.sim.splat.walking.actions import Action


def marker_distance(scout: VisibilityChecker, rng: np.random.Generator) -> list[Version]:
    start, ladder = scout.site.random_place(rng), _ladder(scout, rng, scout.design.least_distance_m, 4)
    arcs = (polar(metres, scout.bearings_deg(rng)) for metres in ladder)
    spots = [spot_at(start, first(arc, scout.open_ground(start, arc))) for arc in arcs]
    scout.show(scout.look(start), spots)
    text = "The dot marks a spot on the ground. How far is it from your feet, in a straight line?"
    return [
        Version(f"{metres:g} m", text, marked_view(start, spot))
        for metres, spot in zip(ladder, spots, strict=True)
    ]


def distance_walked(scout: VisibilityChecker, rng: np.random.Generator) -> list[Version]:
    start, ladder = scout.site.random_place(rng), _ladder(scout, rng, scout.design.least_walk_m, 4)
    routes = [route(start, [Action("forward", metres)]) for metres in ladder]
    scout.branch_out(routes[::-1], to_scale=True)  # The longest is the likeliest to be unfit.
    text = "You walked straight forward between frame 1 and frame 2. How far?"
    return [
        Version(f"{metres:g} m", text, frames(places)) for metres, places in zip(ladder, routes, strict=True)
    ]


def marker_gap(scout: VisibilityChecker, rng: np.random.Generator) -> list[Version]:
    start, ladder = scout.site.random_place(rng), _ladder(scout, rng, scout.design.least_gap_m, 5)
    pairs = [_spots_apart(scout, rng, start, metres) for metres in ladder]
    scout.show(scout.look(start), [spot for pair in pairs for spot in pair])
    text = "The two dots mark spots on the ground. How far apart are they?"
    return [
        Version(f"{metres:g} m", text, marked_view(start, *pair))
        for metres, pair in zip(ladder, pairs, strict=True)
    ]


def _spots_apart(
    scout: VisibilityChecker, rng: np.random.Generator, start: Pose2D, metres: float
) -> list[Pose2D]:
    geometry, design, ones = scout.geometry, scout.design, scout.spots_ahead(rng)
    others = ones + polar(metres, rng.uniform(0, 360, CANDIDATES))
    seeming_m = abs(geometry.apparent(start, ones) - geometry.apparent(start, others))
    fit = scout.open_ground(start, ones) & scout.open_ground(start, others)
    fit &= abs(seeming_m / metres - 1) <= design.slope_error
    fit &= abs(geometry.in_picture(start, ones) - geometry.in_picture(start, others)) >= design.markers_apart
    return [spot_at(start, first(ends, fit)) for ends in (ones, others)]


def _ladder(scout: VisibilityChecker, rng: np.random.Generator, least_m: float, rungs: int) -> list[float]:
    """It starts up to half a rung above its least, so that the options vary among questions."""
    powers = np.arange(rungs) + rng.uniform(0, 0.5)
    return [round(metres, 1) for metres in (least_m * scout.design.option_ratio**powers).tolist()]
