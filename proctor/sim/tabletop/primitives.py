"""Builds the geometry of an item from primitive shapes."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

type Triple = tuple[float, float, float]
type Colour = Triple
Kind = Literal["box", "cylinder", "ellipsoid", "sphere"]

_ALONG: dict[str, Triple] = {"x": (0, 90, 0), "y": (90, 0, 0), "z": (0, 0, 0)}


class Geom(NamedTuple):
    """One primitive shape, sized as in MuJoCo, and placed relative to the centre of its item."""

    kind: Kind
    size_m: Triple
    centre_m: Triple = (0, 0, 0)
    euler_deg: Triple = (0, 0, 0)
    """About x, then y, then z of the item."""
    colour: Colour = (0, 0, 0)


def wall_segments(
    count: int, radii_m: tuple[float, float], heights_m: tuple[float, float], thickness_m: float
) -> Iterator[Geom]:
    """The boxes that make a tapered wall around the z axis, from its foot to its rim."""
    flare_m, rise_m = radii_m[1] - radii_m[0], heights_m[1] - heights_m[0]
    size = (thickness_m / 2, max(radii_m) * math.tan(math.pi / count), math.hypot(flare_m, rise_m) / 2)
    middle_m, lean_deg = sum(radii_m) / 2, math.degrees(math.atan2(flare_m, rise_m))
    for index in range(count):
        turn = math.tau * index / count
        centre = (middle_m * math.cos(turn), middle_m * math.sin(turn), sum(heights_m) / 2)
        yield Geom("box", size, centre, (0, lean_deg, math.degrees(turn)))


def shade(colour: Colour, factor: float) -> Colour:
    return colour[0] * factor, colour[1] * factor, colour[2] * factor


class ShapeBuilder:
    """Collects an item's visual and collision geoms. Coordinates run from -1 to 1 over the item's size."""

    def __init__(self, size_m: Triple, colours: Sequence[Colour], closed: bool) -> None:
        self.half_m = (size_m[0] / 2, size_m[1] / 2, size_m[2] / 2)
        self.closed = closed
        self.visual: list[Geom] = []
        self.collision: list[Geom] = []
        self._colours = colours

    def colour(self, index: int = 0) -> Colour:
        """One of the item's colours. They repeat, so an item may have any number of them."""
        return self._colours[index % len(self._colours)]

    def metres(self, point: Triple) -> Triple:
        return point[0] * self.half_m[0], point[1] * self.half_m[1], point[2] * self.half_m[2]

    def box(self, colour: Colour, half: Triple, at: Triple = (0, 0, 0), turn: Triple = (0, 0, 0)) -> None:
        self.visual.append(Geom("box", self.metres(half), self.metres(at), turn, colour))

    def ellipsoid(
        self, colour: Colour, half: Triple, at: Triple = (0, 0, 0), turn: Triple = (0, 0, 0)
    ) -> None:
        self.visual.append(Geom("ellipsoid", self.metres(half), self.metres(at), turn, colour))

    def cylinder(
        self,
        colour: Colour,
        axis: str,
        radius: float,
        half: float,
        at: Triple = (0, 0, 0),
        bend_deg: float = 0,
    ) -> None:
        """A cylinder along an axis, turned about z by `bend_deg`."""
        across_m = dict(zip("xyz", self.half_m, strict=True))
        along_m = across_m.pop(axis)
        size = (radius * min(across_m.values()), half * along_m, 0)
        self.visual.append(Geom("cylinder", size, self.metres(at), (*_ALONG[axis][:2], bend_deg), colour))

    def collision_box(self, half: Triple = (1, 1, 1), at: Triple = (0, 0, 0)) -> None:
        self.collision.append(Geom("box", self.metres(half), self.metres(at)))

    def collision_cylinder(self) -> None:
        self.collision.append(Geom("cylinder", (min(self.half_m[:2]), self.half_m[2], 0)))

    def collision_sphere(self) -> None:
        self.collision.append(Geom("sphere", (self.half_m[2], 0, 0)))
