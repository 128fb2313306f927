"""Builds a town from a campus: each path becomes a street, with a row of shops and objects to count."""

import cmath
import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from proctor.core.seeds import stream
from proctor.sim.city.town.streets import Segment, Shop, Town
from proctor.sim.splat.campus.catalogue import placed
from proctor.sim.splat.campus.layout import CampusLandmark, CampusLayout, Solid
from proctor.sim.splat.campus.planning import plan_campus, to_paths_m

# As large as a campus of 5 x 5 junctions can be, to fit shops between its paths and its buildings.
SIDE_M = 175.0
_SHOPS_IN_A_ROW = 4
_SHOP_M, _SHOP_HEIGHT_M, _SHOP_PITCH_M, _SET_BACK_M = (4.4, 2.4), 3.7, 4.7, 4.6
_SHOP_COLOURS = (
    (0.93, 0.88, 0.74), (0.55, 0.76, 0.6), (0.9, 0.66, 0.62), (0.62, 0.74, 0.9),
    (0.72, 0.6, 0.82), (0.9, 0.8, 0.42), (0.6, 0.44, 0.32), (0.6, 0.62, 0.64),
)  # fmt: skip
_NAME_HEADS = (
    "Bram", "Crev", "Drin", "Fesk", "Glim", "Hulv", "Jusp", "Kelb", "Lorv", "Murv",
    "Nisp", "Plov", "Quib", "Rolp", "Skav", "Tolv", "Vemb", "Wrel", "Yarb", "Zelk",
)  # fmt: skip
_NAME_TAILS = ("ad", "ek", "ib", "ot", "um", "ay", "ez", "ip", "ow", "ur")
_HERE = (0.0, 0.0)
OBJECTS = {
    "red post boxes": (
        Solid("cylinder", _HERE, (0.55, 0.55), (0, 1.2), (0.88, 0.1, 0.08)),
        Solid("ball", _HERE, (0.66, 0.66), (1.05, 1.45), (0.88, 0.1, 0.08)),
    ),
    "blue bins": (
        Solid("box", _HERE, (0.65, 0.65), (0, 0.95), (0.08, 0.25, 0.95)),
        Solid("box", _HERE, (0.75, 0.75), (0.95, 1.08), (0.05, 0.12, 0.5)),
    ),
    "orange cones": (Solid("cone", _HERE, (0.8, 0.8), (0, 1.0), (1.1, 0.5, 0.05)),),
}
_MOST_OF_A_KIND = 4
_VERGE_M = 2.3
# Far enough from a junction to belong plainly to one street.
_OBJECT_SHARES = np.linspace(0.2, 0.8, 8)
_TREES_FROM_STREETS_M, _TREES_FROM_SHOPS_M = 5.5, 5.0


@cache
def plan_town(seed: int) -> Town:
    rng, campus = stream("town", seed), plan_campus(seed, SIDE_M)
    town = Town(seed, campus, (), {}, {})
    segments = tuple(_segments(town))
    names = iter(rng.permutation(["".join(name) for name in itertools.product(_NAME_HEADS, _NAME_TAILS)]))
    shops, objects = {}, {}
    fronts: list[CampusLandmark] = []
    furniture: list[Solid] = []
    for street in segments[::2]:
        row = shops[street.street] = _row(rng, street, [str(next(names)) for _ in range(_SHOPS_IN_A_ROW)])
        colours = rng.permutation(len(_SHOP_COLOURS))
        fronts += [_front(town, shop, colour) for shop, colour in zip(row, colours, strict=False)]
        things = _things(rng, street)
        objects[street.street] = tuple(kind for kind, _ in things)
        for kind, place in things:
            furniture += placed(OBJECTS[kind], town.point(place), cmath.phase(street.direction))
    layout = replace(
        campus, landmarks=(*campus.landmarks, *fronts), scenery=(*_out_of_the_way(campus, fronts), *furniture)
    )
    return Town(seed, layout, segments, shops, objects)


def _segments(town: Town) -> Iterator[Segment]:
    for path in town.layout.paths:
        for start, end in (path, path[::-1]):
            ends = (town.place(town.layout.junctions[junction]) for junction in (start, end))
            yield Segment(next(ends), next(ends), f"{start}-{end}")


def _row(rng: np.random.Generator, street: Segment, names: list[str]) -> tuple[Shop, ...]:
    """A row of shops halfway along one side of a street. At the town's edge, only the inner side has room."""
    middle, centre = street.at(street.length_m / 2), SIDE_M / 2 * (1 + 1j)
    facing = street.direction * (1j if rng.random() < 0.5 else -1j)
    if ((middle - centre) / facing).real > 0.36 * SIDE_M:
        facing = -facing
    rightwards = -1j * facing
    stops = [middle + (n - (len(names) - 1) / 2) * _SHOP_PITCH_M * rightwards for n in range(len(names))]
    return tuple(Shop(name, at + _SET_BACK_M * facing, at) for name, at in zip(names, stops, strict=True))


def _front(town: Town, shop: Shop, colour: int) -> CampusLandmark:
    inwards = (shop.front - shop.stop) / _SET_BACK_M
    centre = town.point(shop.front + _SHOP_M[1] / 2 * inwards)
    walls = Solid(
        "box",
        centre,
        _SHOP_M,
        (0, _SHOP_HEIGHT_M),
        _SHOP_COLOURS[colour],
        heading=cmath.phase(-1j * inwards),
        finish="shop front",
        sign=shop.name.upper(),
    )
    return CampusLandmark(shop.name, "a shop", centre, (walls,))


def _things(rng: np.random.Generator, street: Segment) -> list[tuple[str, complex]]:
    kinds = [kind for kind in OBJECTS for _ in range(rng.integers(_MOST_OF_A_KIND + 1))]
    spots = [
        street.at(share * street.length_m) + side * _VERGE_M * street.direction
        for share in _OBJECT_SHARES.tolist()
        for side in (1j, -1j)
    ]
    return [(kind, spots[spot]) for kind, spot in zip(kinds, rng.permutation(len(spots)), strict=False)]


def _out_of_the_way(campus: CampusLayout, fronts: list[CampusLandmark]) -> Iterator[Solid]:
    """The scenery to keep: the boundary hedge, and the trees that hide no sign.

    Campus furniture is dropped.
    """
    centres = np.array([solid.centre for solid in campus.scenery])
    to_shops_m = np.min([front.solids[0].distance_m(centres) for front in fronts], axis=0)
    clear = (to_paths_m(campus, centres) > _TREES_FROM_STREETS_M) & (to_shops_m > _TREES_FROM_SHOPS_M)
    return itertools.compress(campus.scenery, clear | (abs(centres).max(axis=1) > SIDE_M / 2 - 1))
