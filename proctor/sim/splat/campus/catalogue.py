"""The things that a campus is made of. Each stands at the origin and faces east, until it is `placed`."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from proctor.sim.splat.campus.layout import CampusLandmark, Finish, Point, Shape, Solid
from proctor.sim.splat.rendering.views import Colour

_HERE = (0.0, 0.0)
_WHITE, _STONE, _SLATE, _BLACK = (0.95, 0.94, 0.9), (0.72, 0.7, 0.65), (0.33, 0.35, 0.4), (0.14, 0.14, 0.16)
_RED, _BRICK, _TILE, _ORANGE = (0.85, 0.12, 0.1), (0.66, 0.26, 0.19), (0.76, 0.33, 0.2), (0.95, 0.52, 0.14)
_YELLOW, _GOLD, _SAND, _WOOD = (0.96, 0.83, 0.28), (0.92, 0.72, 0.15), (0.85, 0.74, 0.54), (0.45, 0.3, 0.18)
_GREEN, _COPPER, _BLUE, _WATER = (0.2, 0.5, 0.33), (0.35, 0.68, 0.58), (0.2, 0.4, 0.8), (0.3, 0.62, 0.85)
_PINK, _PURPLE, _TURQUOISE = (0.95, 0.62, 0.7), (0.5, 0.3, 0.66), (0.2, 0.75, 0.78)
_LEAVES = ((0.24, 0.46, 0.16), (0.33, 0.53, 0.17), (0.2, 0.4, 0.19), (0.8, 0.45, 0.13), (0.93, 0.68, 0.76))
_CLOCK_FACES = ((2, 0), (0, 2), (-2, 0), (0, -2))
_LEAF_SHARES = (0.3, 0.3, 0.2, 0.12, 0.08)


def placed(solids: Iterable[Solid], place: Point, heading: float = 0) -> tuple[Solid, ...]:
    def moved(solid: Solid) -> Solid:
        centre = complex(*place) + complex(*solid.centre) * complex(np.cos(heading), np.sin(heading))
        return replace(solid, centre=(centre.real, centre.imag), heading=solid.heading + heading)

    return tuple(map(moved, solids))


def _part(shape: Shape, width_m: float, span_m: Point, colour: Colour, centre: Point = _HERE) -> Solid:
    return Solid(shape, centre, (width_m, width_m), span_m, colour)


def _building(
    name: str, looks: str, size_m: Point, height_m: float, colour: Colour, finish: Finish, *roof: Solid
) -> CampusLandmark:
    walls = Solid("box", _HERE, size_m, (0, height_m), colour, finish=finish, sign=name.upper())
    return CampusLandmark(name, looks, _HERE, (walls, *roof))


def _roof(shape: Shape, size_m: Point, span_m: Point, colour: Colour) -> Solid:
    return Solid(shape, _HERE, size_m, span_m, colour)


# fmt: off
BUILDINGS = (
    _building("Library", "a red brick building with a grey pitched roof", (21, 13), 9, _BRICK,
              "tall windows", _roof("gable", (22, 14), (9, 13), _SLATE)),
    _building("Observatory", "a white building with a green dome", (14, 14), 7, _WHITE,
              "windows", _part("ball", 11, (2.5, 12.5), _COPPER)),
    _building("Clock Tower", "a sandstone hall with a tower and a black spire", (17, 12), 6, _SAND,
              "tall windows", _part("box", 5, (6, 13), _SAND), _part("pyramid", 6, (13, 17), _BLACK),
              *(_part("ball", 2.4, (9.4, 11.8), _WHITE, face) for face in _CLOCK_FACES)),
    _building("Laboratory", "a blue block with long bands of windows", (20, 15), 12, _BLUE, "ribbon windows"),
    _building("Canteen", "a low yellow building with a red pitched roof", (21, 14), 6, _YELLOW,
              "windows", _roof("gable", (22, 15), (6, 9.5), _TILE)),
    _building("Gymnasium", "an orange hall with a shallow white roof", (21, 16), 9, _ORANGE,
              "ribbon windows", _roof("gable", (22, 17), (9, 11), _WHITE)),
    _building("Theatre", "a purple building with a gold pyramid roof", (16, 16), 9, _PURPLE,
              "tall windows", _part("pyramid", 17, (9, 13.5), _GOLD)),
    _building("Dormitory", "a tall pink block with rows of windows", (21, 12), 12, _PINK, "windows"),
    _building("Workshop", "a dark green building with a brick chimney", (19, 14), 7, _GREEN,
              "windows", _part("cylinder", 2, (6, 14), _BRICK, (6, 3))),
    _building("Museum", "a black building with a glass pyramid on top", (18, 16), 9, _BLACK,
              "tall windows", _part("pyramid", 11, (8.5, 14), _WATER)),
    _building("Music School", "a turquoise building with a white pointed turret", (18, 13), 9, _TURQUOISE,
              "windows", _part("cylinder", 6, (9, 11), _WHITE), _part("cone", 7, (11, 15), _WHITE)),
)
MONUMENTS = (
    CampusLandmark("Fountain", "a round stone fountain with blue water", _HERE, (
        _part("cylinder", 8, (0, 0.9), _STONE), _part("cylinder", 7, (0.9, 1), _WATER),
        _part("cylinder", 0.8, (1, 2.6), _STONE), _part("cylinder", 3, (2.6, 2.9), _STONE),
        _part("cone", 1.4, (2.9, 4.6), _WATER))),
    CampusLandmark("Obelisk", "a white obelisk with a gold tip", _HERE, (
        _part("box", 3.4, (0, 1.1), _STONE), _part("box", 1.4, (1.1, 8), _WHITE),
        _part("pyramid", 1.5, (8, 9.6), _GOLD))),
    CampusLandmark("Red Gate", "a red gateway that stands by itself", _HERE, (
        *(_part("cylinder", 0.8, (0, 5), _RED, (x, 0)) for x in (-2.5, 2.5)),
        _roof("box", (7.6, 1), (5, 5.8), _RED), _roof("box", (6, 0.5), (3.8, 4.2), _RED))),
    CampusLandmark("Golden Globe", "a gold ball on a black plinth", _HERE, (
        _part("box", 2.6, (0, 2), _BLACK), _part("ball", 3.8, (2, 5.8), _GOLD))),
    CampusLandmark("Bandstand", "a blue pointed roof on six white columns", _HERE, (
        *(_part("cylinder", 0.45, (0, 3.9), _WHITE, (3.4 * np.cos(turn), 3.4 * np.sin(turn)))
          for turn in np.arange(6) * np.pi / 3),
        _part("cone", 8.6, (3.4, 6.2), _BLUE))),
)
# fmt: on
BENCH = (
    Solid("box", _HERE, (1.8, 0.55), (0, 0.5), _WOOD),
    Solid("box", (0, 0.22), (1.8, 0.1), (0.5, 0.95), _WOOD),
)
LAMP = (_part("cylinder", 0.16, (0, 3.6), _BLACK), _part("ball", 0.5, (3.6, 4.1), _WHITE))


def hedge(length_m: float, height_m: float) -> tuple[Solid, ...]:
    return (Solid("box", _HERE, (length_m, 1), (0, height_m), _LEAVES[2], finish="leaves"),)


def tree(rng: np.random.Generator) -> tuple[Solid, ...]:
    """A random tree, whose crown is high enough to walk under."""
    bottom_m, width_m = rng.uniform(2.4, 2.9), rng.uniform(4, 6.2)
    if rng.random() < 0.25:
        crown = _part("cone", 0.8 * width_m, (bottom_m, bottom_m + 1.3 * width_m), (0.12, 0.32, 0.2))
    else:
        leaves = _LEAVES[rng.choice(len(_LEAVES), p=_LEAF_SHARES)]
        crown = _part("ball", width_m, (bottom_m, bottom_m + rng.uniform(0.8, 1.1) * width_m), leaves)
    return _part("cylinder", 0.09 * width_m, (0, bottom_m + 0.8), _WOOD), replace(crown, finish="leaves")
