"""A navigation environment, which an agent moves through one blocking step at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from proctor.core.chat import Picture
from proctor.core.values import Frozen


class Pose2D(Frozen):
    """A position and heading on a map, where x is east and y is north."""

    x_m: float
    y_m: float
    heading_deg: float | None = None
    """Anticlockwise from east. None if the environment does not report it."""


@dataclass(frozen=True)
class NavObservation:
    """What an environment returns after a reset or a step: the agent's pose and its pictures."""

    place: Pose2D | None
    """The true pose, for scoring and privileged baselines. It is never shown to a model."""
    pictures: Mapping[str, Picture]
    """By name, such as `front` or `map`."""
    via: tuple[Pose2D, ...] = ()
    """Where each action since the last observation ended, if one step can hold several actions."""
    actions: tuple[str, ...] = ()
    """What the last step really did, in words. Empty if the environment does not say."""


class NavEnv[Move](Protocol):
    """A navigation environment for one episode. Either method may raise `FaultError`."""

    def reset(self) -> NavObservation: ...

    def step(self, move: Move) -> NavObservation: ...
