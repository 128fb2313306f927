"""The layout of a campus, as plain data."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from proctor.sim.splat.rendering.views import Colour

type Point = tuple[float, float]
type Shape = Literal["box", "gable", "pyramid", "cylinder", "cone", "ball"]
type Finish = Literal["plain", "leaves", "windows", "ribbon windows", "tall windows", "shop front"]

PATH_WIDTH_M = 3.0
_HEADROOM_M = 1.8


@dataclass(frozen=True)
class Wave:
    """One sine wave of the ground's height."""

    height_m: float
    radians_per_m: Point
    phase: float


@dataclass(frozen=True)
class Solid:
    """A primitive shape on the campus, such as a wall, a roof or a tree's crown."""

    shape: Shape
    centre: Point
    size_m: Point
    """Along its heading, then across. A round shape has the same for both."""
    span_m: tuple[float, float]
    """Its bottom and top, above the ground at its centre. A bottom of 0 follows the ground."""
    colour: Colour
    heading: float = 0
    """Radians, anticlockwise from east."""
    finish: Finish = "plain"
    sign: str = ""
    """Written on each side of a box. A shop has it on its front alone, to the right of its heading."""

    @property
    def axes(self) -> NDArray[np.float64]:
        """Its rows point along the heading, across it and up."""
        cos, sin = math.cos(self.heading), math.sin(self.heading)
        return np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])

    def distance_m(self, places: ArrayLike) -> NDArray[np.float64]:
        """The distance from each of ... x 2 places to the solid's outline on the map.

        It is negative inside.
        """
        offsets = (np.asarray(places) - self.centre) @ self.axes[:2, :2].T
        if self.shape in ("cylinder", "cone", "ball"):
            return np.asarray(np.linalg.norm(offsets, axis=-1) - self.size_m[0] / 2)
        beyond = abs(offsets) - np.divide(self.size_m, 2)
        return np.asarray(np.linalg.norm(beyond.clip(0), axis=-1) + beyond.max(axis=-1).clip(None, 0))


@dataclass(frozen=True)
class CampusLandmark:
    """A named building or monument, made of solids."""

    name: str
    """Unique on its campus. A building's name is written on its walls."""
    looks: str
    """A description, such as "a red brick building with a grey pitched roof"."""
    centre: Point
    solids: tuple[Solid, ...]


@dataclass(frozen=True)
class CampusLayout:
    """The terrain, paths, landmarks and scenery of one generated campus."""

    seed: int
    side_m: float
    """The campus is a square, centred on the origin."""
    waves: tuple[Wave, ...]
    """The ground's height is their sum."""
    junctions: tuple[Point, ...]
    paths: tuple[tuple[int, int], ...]
    """Each runs straight between two junctions, and nothing stands on it."""
    landmarks: tuple[CampusLandmark, ...]
    scenery: tuple[Solid, ...]
    """Trees, hedges, benches and lamps."""

    @property
    def solids(self) -> tuple[Solid, ...]:
        return (*(solid for landmark in self.landmarks for solid in landmark.solids), *self.scenery)

    def height_m(self, places: ArrayLike) -> NDArray[np.float64]:
        """The height of the ground at each of ... x 2 places."""
        points = np.asarray(places, np.float64)
        heights = np.zeros(points.shape[:-1])
        for wave in self.waves:
            heights += wave.height_m * np.sin(points @ wave.radians_per_m + wave.phase)
        return heights

    def clearance_m(self, places: ArrayLike) -> NDArray[np.float64]:
        """The distance from each of ... x 2 places to the edge, or to anything too low to walk under."""
        nearest = np.asarray(self.side_m / 2 - np.abs(places).max(axis=-1))
        for solid in self.solids:
            if solid.span_m[0] < _HEADROOM_M:
                nearest = np.minimum(nearest, solid.distance_m(places))
        return nearest
