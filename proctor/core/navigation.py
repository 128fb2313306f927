"""A navigation environment, which an agent moves through one blocking step at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from proctor.core.chat import Picture
from proctor.core.values import Frozen


class Pose2D(Frozen):
    """On a map: x is east, and y north."""

    x_m: float
    y_m: float
    heading_deg: float | None = None
    """Anticlockwise from east. Not every world tells."""


@dataclass(frozen=True)
class NavObservation:
    place: Pose2D | None
    """For scoring and privileged baselines. A model is never told."""
    pictures: Mapping[str, Picture]
    """By name, such as `front` or `map`."""
    via: tuple[Pose2D, ...] = ()
    """Where each action since the last sight ended, for a world that takes several at once."""


class NavEnv[Move](Protocol):
    """One episode. Either call may raise `FaultError`."""

    def reset(self) -> NavObservation: ...

    def step(self, move: Move) -> NavObservation: ...
