"""Lays out a campus from a seed: a crooked grid of paths, with a landmark in each block."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from proctor.core.seeds import stream
from proctor.sim.splat.campus import catalogue
from proctor.sim.splat.campus.catalogue import placed
from proctor.sim.splat.campus.layout import PATH_WIDTH_M, CampusLandmark, CampusLayout, Solid, Wave

SIDE_M = 160.0
_BLOCK_M = 40
_VERGE_M = 8
# Junctions zigzag, so that no path gives a view across the whole site, which would be slow to draw.
_ZIGZAG_M = (1.5, 3.5)
_SLOPE_OF_A_WAVE = 0.05
_M2_PER_TRY_AT_A_TREE = 30
_TREE_SPACING_M = 6.5
_BOUNDARY_PIECE_M = 8


def plan_campus(seed: int = 0, side_m: float = SIDE_M) -> CampusLayout:
    """The layout for a seed. A larger campus has the same density, and numbers its repeated landmarks."""
    rng = stream("campus", seed)
    corners = _corners(rng, side_m)
    numbers = np.arange(corners[..., 0].size).reshape(corners.shape[:2])
    layout = CampusLayout(
        seed=seed,
        side_m=side_m,
        waves=tuple(_waves(rng)),
        junctions=tuple((x, y) for x, y in corners.reshape(-1, 2).tolist()),
        paths=tuple(pair for line in (*numbers, *numbers.T) for pair in itertools.pairwise(line.tolist())),
        landmarks=tuple(_landmarks(rng, corners)),
        scenery=tuple(_boundary(side_m)),
    )
    layout = replace(layout, scenery=(*layout.scenery, *_furniture(rng, layout)))
    return replace(layout, scenery=(*layout.scenery, *_trees(rng, layout)))


def _waves(rng: np.random.Generator) -> Iterator[Wave]:
    for bearing in rng.uniform(0, np.pi) + np.arange(4) * np.pi / 4:
        per_m = 2 * np.pi / rng.uniform(60, 130)
        direction = (per_m * np.cos(bearing), per_m * np.sin(bearing))
        yield Wave(_SLOPE_OF_A_WAVE / per_m, direction, rng.uniform(0, 2 * np.pi))


def _corners(rng: np.random.Generator, side_m: float) -> NDArray[np.float64]:
    count = round(side_m / _BLOCK_M) + 1
    line = np.linspace(_VERGE_M - side_m / 2, side_m / 2 - _VERGE_M, count)
    corners = np.stack(np.meshgrid(line, line), axis=-1)
    sides = np.moveaxis((-1.0) ** np.indices((count, count)), 0, -1)
    return np.asarray(corners + sides * rng.uniform(*_ZIGZAG_M, corners.shape))


def _landmarks(rng: np.random.Generator, corners: NDArray[np.float64]) -> Iterator[CampusLandmark]:
    kinds = catalogue.BUILDINGS + catalogue.MONUMENTS
    blocks = list(np.ndindex(len(corners) - 1, len(corners) - 1))
    for number, (row, column) in zip(rng.permutation(len(blocks)).tolist(), blocks, strict=True):
        repeat, index = divmod(number, len(kinds))
        kind, block = kinds[index], corners[row : row + 2, column : column + 2]
        x, y = block.mean(axis=(0, 1)).tolist()
        east, north = (block[:, 1] - block[:, 0]).sum(axis=0)
        heading = float(np.arctan2(north, east) + rng.integers(4) * np.pi / 2)
        name = f"{kind.name} {repeat + 1}" if repeat else kind.name
        solids = (replace(solid, sign=name.upper()) if solid.sign else solid for solid in kind.solids)
        yield CampusLandmark(name, kind.looks, (x, y), placed(solids, (x, y), heading))


def _boundary(side_m: float) -> Iterator[Solid]:
    count = round(side_m / _BOUNDARY_PIECE_M)
    pieces = [
        solid
        for along in (np.arange(count) + 0.5) * side_m / count - side_m / 2
        for solid in placed(catalogue.hedge(side_m / count, 3), (along, side_m / 2 - 0.5))
    ]
    for quarter in range(4):
        yield from placed(pieces, (0, 0), quarter * np.pi / 2)


def _furniture(rng: np.random.Generator, layout: CampusLayout) -> Iterator[Solid]:
    for ends in layout.paths:
        start, end = (complex(*layout.junctions[junction]) for junction in ends)
        if rng.random() < 0.5:
            start, end = end, start
        left = 1j * (end - start) / abs(end - start) * (PATH_WIDTH_M / 2 + 0.9)
        for thing, share, side in (
            (catalogue.LAMP, 0.18, 1),
            (catalogue.BENCH, rng.uniform(0.65, 0.8), 1),
            (catalogue.hedge(rng.uniform(4, 8), rng.uniform(1, 1.7)), rng.uniform(0.3, 0.7), -1),
        ):
            place = start + share * (end - start) + side * left
            yield from placed(thing, (place.real, place.imag), float(np.angle(end - start)))


def _trees(rng: np.random.Generator, layout: CampusLayout) -> Iterator[Solid]:
    places = rng.uniform(-0.5, 0.5, (int(layout.side_m**2 / _M2_PER_TRY_AT_A_TREE), 2)) * layout.side_m
    places = places[(layout.clearance_m(places) > 1.6) & (to_paths_m(layout, places) > PATH_WIDTH_M / 2 + 1)]
    for landmark in layout.landmarks:
        outline = landmark.solids[0]
        places = places[outline.distance_m(places) > (3.5 if outline.sign else 8)]
    while len(places):
        yield from placed(catalogue.tree(rng), places[0].tolist())
        places = places[np.linalg.norm(places - places[0], axis=1) > _TREE_SPACING_M]


def to_paths_m(layout: CampusLayout, places: NDArray[np.float64]) -> NDArray[np.float64]:
    nearest = np.full(len(places), np.inf)
    for start, end in np.array(layout.junctions)[np.array(layout.paths)]:
        along = ((places - start) @ (end - start) / np.square(end - start).sum()).clip(0, 1)
        nearest = np.minimum(nearest, np.linalg.norm(places - start - np.outer(along, end - start), axis=1))
    return nearest
