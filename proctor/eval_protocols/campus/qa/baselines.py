"""Scripted baselines that see only a part of each question, and show how far a shortcut gets."""

import re
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from proctor.core import registry
from proctor.core.errors import PolicyError
from proctor.core.navigation import Pose2D
from proctor.eval_protocols.campus.qa.drawing import marker_pixels
from proctor.eval_protocols.campus.qa.moves import (
    QUADRANTS_DEG,
    carried,
    end_of,
    from_words,
    offsets_from,
    polar,
    steps,
    turns,
)
from proctor.eval_protocols.campus.qa.questions import Figure, Question
from proctor.sim.splat.walking.viewing import Viewer
from proctor.study.records import PolicyEntry

type Spots = list[tuple[str, complex]]
"""Each marker's letter, if it has one, and where it seems to be, as an offset from its own view's camera."""

NO_PICTURE, FRONT_VIEW, MARKER_ONLY = "no_picture", "front_view", "marker_only"
BASELINES = {
    NO_PICTURE: "sees no picture",
    FRONT_VIEW: "sees only the first camera view, with its depth",
    MARKER_ONLY: "sees only the pixels at which the markers are drawn",
}

_USUAL_MOVES = list(product(steps(1.5), turns(30)))
"""The step and turn that are taken to lie between two frames, where the question does not say."""
_DISTANCE = re.compile(r"(\d+(?:\.\d+)?) m")


def admit_baseline(name: str, kind: str, settings: Mapping[str, Any]) -> PolicyEntry:
    for key in sorted(settings.keys() - registry.defaults("policy", kind).keys()):
        raise PolicyError(name, f"{kind} is scripted, and has no setting `{key}`. Remove it.")
    provenance = {"baseline": BASELINES[kind]}
    return PolicyEntry(name=name, kind=kind, privileged=kind == FRONT_VIEW, provenance=provenance)


def baseline_answer(kind: str, viewer: Viewer | None, question: Question, rng: np.random.Generator) -> str:
    """The letter of the option that best fits the markers, and then the wording. Chance settles a tie."""
    figures = [figure for _, figure in question.figures]
    if viewer is None or kind == NO_PICTURE:
        spots = []
    elif kind == MARKER_ONLY:
        spots = [spot for figure in figures for spot in _on_level_ground(viewer, figure)]
    else:
        views = [figure for figure in figures if figure.kind == "view"]
        spots = _by_depth(viewer, views[0]) if views else []
    text, options = question.text, question.lettered
    costs = [
        _misfits(text, options, spots),
        *_wording_costs(text, question.options),
        rng.random(len(options)),
    ]
    return list(options)[int(np.lexsort(np.array(costs[::-1], float))[0])]


def _on_level_ground(viewer: Viewer, figure: Figure) -> Spots:
    """Where each marker's line of sight meets level ground. On a map, where it lies from the arrow."""
    if figure.kind == "map":
        arrows = [mark.place for mark in figure.marks if mark.place.heading_deg is not None]
        dots = [mark for mark in figure.marks if mark.place.heading_deg is None]
        return [(dot.label, _on_a_map(arrow, dot.place)) for arrow in arrows[:1] for dot in dots]
    camera, spots = viewer.camera(figure.place), []
    for mark, (column, row) in zip(figure.marks, marker_pixels(viewer, figure), strict=True):
        metres_per_px = viewer.optics.eye_height_m / max(row - camera.height / 2, 1)
        spots.append((mark.label, complex(camera.focal_px, camera.width / 2 - column) * metres_per_px))
    return spots


def _on_a_map(arrow: Pose2D, dot: Pose2D) -> complex:
    """A map is drawn to scale, so its pixels give this exactly."""
    return complex(offsets_from(arrow, np.array([dot.x_m, dot.y_m])))


def _by_depth(viewer: Viewer, figure: Figure) -> Spots:
    """What each marker's pixel shows, by the view's rendered depth. No eye could do better with one view."""
    if not figure.marks:
        return []
    camera, (view,), spots = viewer.camera(figure.place), viewer.views([figure.place]), []
    for mark, (column, row) in zip(figure.marks, marker_pixels(viewer, figure), strict=True):
        if 0 <= column < camera.width and 0 <= row < camera.height:
            metres_per_px = float(view.depth[int(row), int(column)]) / camera.focal_px
            spots.append((mark.label, complex(camera.focal_px, camera.width / 2 - column) * metres_per_px))
    return spots


def _misfits(text: str, options: Mapping[str, str], spots: Spots) -> ArrayLike:
    """How badly each option fits the spots. All are alike if the spots say nothing about such options."""
    dots, lettered = [offset for label, offset in spots if not label], dict(spots)
    if not dots:
        return np.zeros(len(options))
    if lettered.keys() >= options.keys():
        moved = np.array([carried(dots[0], move) for move in _USUAL_MOVES])
        return [abs(moved - lettered[letter]).min() for letter in options]
    if all(words in QUADRANTS_DEG for words in options.values()):
        after = carried(dots[0], from_words(text))
        return [abs(after - polar(1, QUADRANTS_DEG[words])) for words in options.values()]
    if all(plans := [from_words(words) for words in options.values()]):
        return [round(abs(end_of(plan) - dots[0]), 1) for plan in plans]
    if all(_DISTANCE.fullmatch(words) for words in options.values()):
        seeming_m = abs(dots[0] - dots[1]) if len(dots) > 1 else abs(dots[0])
        stated_m = np.array([float(words.split()[0]) for words in options.values()])
        return np.asarray(abs(stated_m - seeming_m) / (stated_m + seeming_m).clip(1e-9))
    return np.zeros(len(options))


def _wording_costs(text: str, options: Sequence[str]) -> list[ArrayLike]:
    """The rules by which a test-taker guesses, the strongest first.

    Wrong options are often made by changing the right one, which then has most in common with the rest, or
    is the middle number. It also tends to echo the question, and to be the longest.
    """
    asked, *said = (re.findall(r"\d+(?:\.\d+)?|[^\W\d]+", words.casefold()) for words in (text, *options))
    placed = [set(enumerate(words)) for words in said]
    numbers = np.array([sum(float(word) for word in words if word[0].isdecimal()) for words in said])
    return [
        [-sum(len(one & other) for other in placed if other is not one) for one in placed],
        [abs((numbers < number).sum() - (numbers > number).sum()) for number in numbers],
        [-len({word for word in words if len(word) > 1} & set(asked)) for words in said],
        [-len(option) for option in options],
    ]
