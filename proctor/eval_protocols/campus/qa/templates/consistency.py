"""Spatio-temporal consistency: keeping track of a scene from one frame to the next."""

from itertools import permutations

import numpy as np

from proctor.core.navigation import Pose2D
from proctor.eval_protocols.campus.qa.moves import offsets_from, points_at, route, spot_at, steps, turns
from proctor.eval_protocols.campus.qa.questions import Figure, Marker, QuestionVariant, frames
from proctor.eval_protocols.campus.qa.visibility import VisibilityChecker, first, require
from proctor.sim.splat.walking.actions import Action
from proctor.sim.splat.walking.geometry import turned


def frame_order(checker: VisibilityChecker, rng: np.random.Generator) -> list[QuestionVariant]:
    """Asks for the order of three frames.

    The camera turns at random, so similar frames need not be adjacent.
    """
    design = checker.design
    start, *later = route(checker.site.random_place(rng), [Action("forward", design.step_m)] * 3)
    later = [turned(place, round(design.turn_deg * rng.uniform(-0.5, 0.5))) for place in later]
    checker.require_clear_path([start, *later])
    previews = [checker.preview_at(start)]
    for place in later:
        previews.append(checker.next_preview(previews[-1], place))
    checker.require_distinct(previews)
    text = (
        "From the start you walked straight forward, looking a little to either side. "
        "The three frames are shuffled. In what order did you see them?"
    )
    variants = []
    for order in rng.permutation(list(permutations(range(3))))[:4]:
        shown = {"start": Figure(place=start), **frames([later[when] for when in np.argsort(order)])}
        option = ", then ".join(f"frame {index + 1}" for index in order).capitalize()
        variants.append(QuestionVariant(option, text, shown))
    return variants


def same_spot(checker: VisibilityChecker, rng: np.random.Generator) -> list[QuestionVariant]:
    plan = steps(checker.design.step_m)[rng.integers(4)], turns(checker.design.turn_deg)[rng.integers(2)]
    start, between, end = route(checker.site.random_place(rng), plan)
    checker.require_clear_path([start, between])
    spots = _spots_seen_twice(checker, rng, start, end)
    checker.require_bare_ground(before := checker.preview_at(start), spots)
    checker.require_bare_ground(checker.next_preview(checker.next_preview(before, between), end), spots)
    text = (
        "The dot in frame 1 marks a spot on the ground. You then moved, seeing frames 2 and 3. "
        "Which marker in frame 3 is on that same spot?"
    )
    shown = frames([start, between, end])
    return [
        QuestionVariant(spot, text, shown | {"frame-1": Figure(place=start, marks=(Marker(place=spot),))})
        for spot in spots
    ]


def _spots_seen_twice(
    checker: VisibilityChecker, rng: np.random.Generator, start: Pose2D, end: Pose2D
) -> list[Pose2D]:
    from_start = checker.spots_ahead(rng)
    from_end = offsets_from(end, points_at(start, from_start))
    fit = checker.open_ground(start, from_start) & checker.open_ground(end, from_end)
    was, now = checker.geometry.in_picture(start, from_start), checker.geometry.in_picture(end, from_end)
    chosen: list[int] = []
    for _ in range(4):
        chosen.append(index := first(np.arange(len(fit)), fit))
        fit &= abs(from_end - from_end[index]) >= checker.design.markers_apart_m
        fit &= abs(now - now[index]) >= checker.design.markers_apart
    # Picking the marker nearest to where the dot was in the picture must do no better than chance.
    nearest = abs(was[chosen, None] - now[chosen]).argmin(axis=1)
    require((nearest == np.arange(4)).sum() == 1)
    return [spot_at(start, from_start[index]) for index in chosen]
