"""Covers a solid with coloured discs, in its own frame: x along its heading, and z from the ground."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw, ImageFont

from proctor.sim.splat.campus.layout import Solid

type Floats = NDArray[np.float64]

SPACING_M = 0.2
_FOOTING_M = 2.0
_STOREY_M = 3.0
_GLASS, _DOOR = (0.16, 0.24, 0.34), (0.3, 0.18, 0.1)
_SIGN_BOARD, _SIGN_LETTERS = (0.08, 0.1, 0.2), (1.3, 1.3, 1.3)
_SIGN_HEIGHT_M, _SIGN_DOT_M = 4.2, 0.11
_SHOP_SIGN_HEIGHT_M, _SHOP_SIGN_DOT_M = 2.8, 0.052
_WINDOWS_M = {"windows": (1.3, 1.4), "ribbon windows": (2.8, 1.2), "tall windows": (1.0, 2.2)}
_GOLDEN_ANGLE = np.pi * (3 - 5**0.5)


@dataclass(frozen=True, eq=False)
class Discs:
    centres: Floats
    normals: Floats
    colours: Floats
    spacing_m: float

    def only(self, kept: NDArray[np.bool_]) -> "Discs":
        return Discs(self.centres[kept], self.normals[kept], self.colours[kept], self.spacing_m)


def cover(solid: Solid) -> Iterator[Discs]:
    """One that stands on the ground is carried on below it, to meet a slope."""
    bottom_m, top_m = solid.span_m
    thinnest_m = min(max(solid.size_m), top_m - bottom_m, 2 * min(solid.size_m))
    spacing_m = SPACING_M if solid.finish == "leaves" else float(np.clip(thinnest_m / 8, 0.08, SPACING_M))
    span_m = (bottom_m or -min(_FOOTING_M, max(solid.size_m) / 6 + 0.1), top_m)
    if solid.shape == "ball":
        yield _ball(solid, spacing_m)
    elif solid.shape in ("cylinder", "cone"):
        yield from _turned(solid, span_m, spacing_m)
    else:
        yield from _faceted(solid, span_m, spacing_m)


def _plain(solid: Solid, centres: Floats, normals: ArrayLike, spacing_m: float) -> Discs:
    directions = np.broadcast_to(normals, centres.shape)
    directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    return Discs(centres, directions, np.tile(solid.colour, (len(centres), 1)), spacing_m)


def _shares(length_m: float, spacing_m: float) -> Floats:
    count = max(1, round(length_m / spacing_m))
    return (np.arange(count, dtype=np.float64) + 0.5) / count


def _spiral(area_m2: float, spacing_m: float) -> tuple[Floats, Floats]:
    """Shares of a round surface's area, and directions from its axis, that spread points evenly over it."""
    shares = _shares(area_m2, spacing_m**2)
    turns = _GOLDEN_ANGLE * np.arange(len(shares))
    return shares[:, None], np.c_[np.cos(turns), np.sin(turns)]


def _ball(solid: Solid, spacing_m: float) -> Discs:
    radii = np.array([*solid.size_m, solid.span_m[1] - solid.span_m[0]]) / 2
    shares, outwards = _spiral(4 * np.pi * radii[0] * radii[1:].mean(), spacing_m)
    units = np.c_[2 * np.sqrt(shares * (1 - shares)) * outwards, 2 * shares - 1]
    return _plain(solid, units * radii + (0, 0, sum(solid.span_m) / 2), units / radii, spacing_m)


def _turned(solid: Solid, span_m: tuple[float, float], spacing_m: float) -> Iterator[Discs]:
    radius_m, (bottom_m, top_m) = solid.size_m[0] / 2, span_m
    height_m = top_m - bottom_m
    if solid.shape == "cone":
        shares, outwards = _spiral(np.pi * radius_m * np.hypot(radius_m, height_m), spacing_m)
        centres = np.c_[radius_m * shares**0.5 * outwards, top_m - height_m * shares**0.5]
        yield _plain(solid, centres, np.c_[height_m * outwards, np.full_like(shares, radius_m)], spacing_m)
    else:
        shares, outwards = _spiral(2 * np.pi * radius_m * height_m, spacing_m)
        centres = np.c_[radius_m * outwards, bottom_m + height_m * shares]
        yield _plain(solid, centres, np.c_[outwards, 0 * shares], spacing_m)
    shares, outwards = _spiral(np.pi * radius_m**2, spacing_m)
    level_m, facing = (bottom_m, -1) if solid.shape == "cone" else (top_m, 1)
    cap = np.c_[radius_m * shares**0.5 * outwards, np.full_like(shares, level_m)]
    yield _plain(solid, cap, (0, 0, facing), spacing_m)


def _faceted(solid: Solid, span_m: tuple[float, float], spacing_m: float) -> Iterator[Discs]:
    outline = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * solid.size_m / 2
    narrowing = {"box": (1, 1), "gable": (1, 0), "pyramid": (0, 0)}[solid.shape]
    lower, upper = np.c_[outline, [span_m[0]] * 4], np.c_[outline * narrowing, [span_m[1]] * 4]
    for side in range(4):
        ends = [side, (side + 1) % 4]
        face = _face(solid, lower[ends], upper[ends], spacing_m)
        if solid.finish == "shop front" and side == 0:
            yield from _shop_front(solid, _face(solid, lower[ends], upper[ends], spacing_m / 2))
        else:
            yield from _facade(solid, face) if solid.finish in _WINDOWS_M else [face]
    if solid.shape == "box":
        lid = replace(solid, colour=(0.5, 0.5, 0.5)) if solid.finish in _WINDOWS_M else solid
        yield _face(lid, upper[[0, 1]], upper[[3, 2]], spacing_m)


def _face(solid: Solid, lower: Floats, upper: Floats, spacing_m: float) -> Discs:
    """Between two parallel edges, each from left to right as seen from outside. The upper may be a point."""
    along, rise = lower[1] - lower[0], upper.mean(axis=0) - lower.mean(axis=0)
    lengths = np.linalg.norm([along, rise], axis=1)
    right, up = (grid.reshape(-1, 1) for grid in np.meshgrid(*(_shares(m, spacing_m) for m in lengths)))
    narrowed = 1 - np.linalg.norm(upper[1] - upper[0]) / lengths[0]
    inside = (abs(2 * right - 1) <= 1 - up * narrowed)[:, 0]
    return _plain(solid, lower[0] + right * along + up * rise, np.cross(along, rise), spacing_m).only(inside)


def _facade(solid: Solid, wall: Discs) -> Iterator[Discs]:
    normal = wall.normals[0]
    rightwards = np.cross((0, 0, 1), normal)
    right_m, up_m = wall.centres @ rightwards, wall.centres[:, 2]
    width_m, height_m = _WINDOWS_M[solid.finish]
    in_row = (abs(up_m % _STOREY_M - 1.7) < height_m / 2) & (up_m > 0) & (up_m < solid.span_m[1] // 3 * 3)
    in_column = (abs((right_m + 1.5) % 3 - 1.5) < width_m / 2) & (abs(right_m) < right_m.max() - 0.8)
    colours = np.where((in_row & in_column)[:, None], _GLASS, wall.colours)
    colours[(abs(right_m) < 1) & (up_m < 2.8)] = _DOOR
    yield from _signed(replace(wall, colours=colours), _lettering(solid.sign), _SIGN_HEIGHT_M, _SIGN_DOT_M)


def _shop_front(solid: Solid, wall: Discs) -> Iterator[Discs]:
    right_m, _, up_m = wall.centres.T
    colours = wall.colours.copy()
    colours[(abs(right_m + 0.6) < 1.1) & (abs(up_m - 1.3) < 0.6)] = _GLASS
    colours[(abs(right_m - 1.3) < 0.45) & (up_m < 1.9)] = _DOOR
    letters = _shop_lettering(solid.sign)
    yield from _signed(replace(wall, colours=colours), letters, _SHOP_SIGN_HEIGHT_M, _SHOP_SIGN_DOT_M)


def _signed(wall: Discs, letters: Floats, height_m: float, dot_m: float) -> Iterator[Discs]:
    """`letters` gives each dot's share of ink."""
    normal = wall.normals[0]
    rightwards = np.cross((0, 0, 1), normal)
    rows, columns = (np.indices(letters.shape).reshape(2, -1).T - np.divide(letters.shape, 2) + 0.5).T
    middle = normal * (wall.centres[0] @ normal + 0.1) + (0, 0, height_m)
    dots = middle + dot_m * (np.outer(columns, rightwards) - np.outer(rows, (0, 0, 1)))
    inks = np.outer(letters, _SIGN_LETTERS) + np.outer(1 - letters, _SIGN_BOARD)
    yield Discs(dots, np.tile(normal, (len(dots), 1)), inks, 0.8 * dot_m)
    # Gaussians are sorted by their centres, so a wall behind the sign would show through it at a slant.
    half_height_m, half_width_m = np.multiply(letters.shape, dot_m / 2)
    right_m, up_m = wall.centres @ rightwards, wall.centres[:, 2]
    yield wall.only((abs(right_m) >= half_width_m) | (abs(up_m - height_m) >= half_height_m))


def _lettering(text: str) -> Floats:
    font = ImageFont.load_default_imagefont()  # A bitmap, so the same on every machine.
    board = Image.new("1", (font.getlength(text) + 8, 14))
    ImageDraw.Draw(board).text((4, 1), text, fill=1, font=font)
    return np.array(board, np.float64)


def _shop_lettering(text: str) -> Floats:
    """Finer than a building's, since it is read from close by, and the name cannot be guessed."""
    board = Image.new("L", (80, 22))
    ImageDraw.Draw(board).text((40, 11), text, 255, ImageFont.load_default(17), "mm", stroke_width=0.25)
    return np.array(board, np.float64) / 255
