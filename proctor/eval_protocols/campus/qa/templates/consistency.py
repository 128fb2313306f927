"""Spatio-temporal consistency: keeping track of a scene from one frame to the next."""

from itertools import permutations

import numpy as np

from proctor.core.navigation import Pose2D
from proctor.eval_protocols.campus.qa.moves import route, spot_at
from proctor.eval_protocols.campus.qa.questions import Figure, QuestionVariant, frames
from proctor.eval_protocols.campus.qa.templates.marked_spot import EarlierFrames
from proctor.eval_protocols.campus.qa.visibility import VisibilityChecker, first
from proctor.sim.splat.walking.actions import Action
from proctor.sim.splat.walking.geometry import turned


def frame_order(checker: VisibilityChecker, rng: np.random.Generator) -> list[QuestionVariant]:
    """Asks for the order of three frames.

    The camera turns at random, so similar frames need not be adjacent.
    """
    design = checker.design
    start, *later = route(checker.site.random_place(rng), [Action("forward", design.step_m)] * 3)
    glance_deg = design.turn_deg / 2 if design.glance_deg is None else design.glance_deg
    later = [turned(place, round(glance_deg * rng.uniform(-1, 1))) for place in later]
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
    now = checker.site.random_place(rng)
    offsets, earlier = _spots_apart(checker, rng, now), EarlierFrames(checker, rng, now)
    spots = [spot_at(now, offset) for offset in offsets]
    checker.require_bare_ground(earlier.now, spots)
    shown = earlier.of_each(offsets, halfway_frame=True)
    text = (
        "The dot in frame 1 marks a spot on the ground. You then moved, seeing frames 2 and 3. "
        "Which marker in frame 3 is on that same spot?"
    )
    return [QuestionVariant(spot, text, figures) for spot, figures in zip(spots, shown, strict=True)]


def _spots_apart(checker: VisibilityChecker, rng: np.random.Generator, place: Pose2D) -> list[complex]:
    offsets = checker.spots_ahead(rng)
    fit = checker.beside_an_obstacle(place, offsets)
    pixels, spots = checker.geometry.in_picture(place, offsets), []
    for _ in range(4):
        index = first(np.arange(len(fit)), fit)
        spots.append(offsets[index])
        fit &= abs(offsets - offsets[index]) >= checker.design.markers_apart_m
        fit &= abs(pixels - pixels[index]) >= checker.design.markers_apart
    return spots
