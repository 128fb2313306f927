"""Actions in the words that questions use, and positions relative to the agent."""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from proctor.core.navigation import Pose2D
from proctor.sim.splat.walking.actions import NAMES, STEPS_DEG, TURNS, Action
from proctor.sim.splat.walking.geometry import heading_deg, moved, turned

type Offsets = NDArray[np.complex128]
"""Positions relative to the agent in metres, as complex numbers: real is ahead, and imaginary is left."""

QUADRANTS_DEG = {
    "Ahead of you, to the left": 45,
    "Ahead of you, to the right": -45,
    "Behind you, to the left": 135,
    "Behind you, to the right": -135,
}
_WORDS = {
    "forward": "walk {:g} m forward",
    "backward": "walk {:g} m backward",
    "step_left": "sidestep {:g} m to the left",
    "step_right": "sidestep {:g} m to the right",
    "turn_left": "turn left {:g} degrees",
    "turn_right": "turn right {:g} degrees",
}
_ACTION = re.compile(
    "|".join(words.replace("{:g}", rf"(?P<{name}>\d+(?:\.\d+)?)") for name, words in _WORDS.items()),
    re.IGNORECASE,
)
_NAMED = {str(name): name for name in NAMES}
ORIGIN = Pose2D(x_m=0, y_m=0, heading_deg=0)


def turn(left_deg: float) -> Action:
    return Action("turn_left" if left_deg > 0 else "turn_right", abs(left_deg))


def turns(degrees: float) -> list[Action]:
    return [turn(degrees), turn(-degrees)]


def steps(metres: float) -> list[Action]:
    """A step in each of the four directions, in pairs of opposites."""
    return [Action(name, metres) for name in NAMES if name in STEPS_DEG]


def in_words(actions: Iterable[Action]) -> str:
    return ", then ".join(_WORDS[action.name].format(action.amount) for action in actions)


def from_words(text: str) -> list[Action]:
    """The actions that a text names, in the words of `in_words`."""
    amounts = (pair for found in _ACTION.finditer(text) for pair in found.groupdict().items())
    return [Action(_NAMED[name], float(amount)) for name, amount in amounts if amount]


def route(start: Pose2D, actions: Iterable[Action]) -> list[Pose2D]:
    """The start and the pose after each action, ignoring obstacles."""
    places = [start]
    for action in actions:
        here = places[-1]
        if action.name in TURNS:
            places.append(rounded(turned(here, TURNS[action.name] * action.amount)))
        else:
            places.append(rounded(moved(here, heading_deg(here) + STEPS_DEG[action.name], action.amount)))
    return places


def end_of(actions: Iterable[Action]) -> complex:
    """Where the actions lead, as an offset from the start."""
    end = route(ORIGIN, actions)[-1]
    return complex(end.x_m, end.y_m)


def carried(offset: complex, actions: Iterable[Action]) -> complex:
    """A spot's offset after the actions."""
    return complex(offsets_from(route(ORIGIN, actions)[-1], np.array([offset.real, offset.imag])))


def polar(distance_m: ArrayLike, left_deg: ArrayLike) -> Offsets:
    return np.asarray(np.asarray(distance_m) * np.exp(1j * np.radians(left_deg)))


def points_at(place: Pose2D, offsets: ArrayLike) -> NDArray[np.float64]:
    """Converts offsets from a pose to map coordinates: ... x 2, east and north."""
    on_map = np.asarray(offsets) * polar(1, heading_deg(place))
    return np.stack([place.x_m + on_map.real, place.y_m + on_map.imag], axis=-1)


def offsets_from(place: Pose2D, points: NDArray[np.float64]) -> Offsets:
    on_map = points[..., 0] - place.x_m + 1j * (points[..., 1] - place.y_m)
    return np.asarray(on_map * polar(1, -heading_deg(place)))


def spot_at(place: Pose2D, offset: complex) -> Pose2D:
    x_m, y_m = points_at(place, offset).tolist()
    return rounded(Pose2D(x_m=x_m, y_m=y_m))


def rounded(place: Pose2D) -> Pose2D:
    """The pose rounded to three decimals, so that floating-point error cannot change a plan's hash."""
    return Pose2D(**{name: round(value, 3) for name, value in place.model_dump(exclude_none=True).items()})
