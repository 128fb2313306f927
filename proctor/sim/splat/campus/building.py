"""Converts a campus layout to Gaussians. Solids are hollow, opaque shells, which are quick to render."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy import ndimage

from proctor.core.seeds import stream
from proctor.sim.splat.campus.layout import PATH_WIDTH_M, CampusLayout, Solid
from proctor.sim.splat.gaussians import SH_DC, Gaussians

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

SKY = (0.62, 0.78, 0.95)
"""The background colour of the campus."""
_SUN = np.array([-0.35, -0.45, 0.82])
_GRASS, _DRY_GRASS, _PAVING = (0.3, 0.5, 0.19), (0.47, 0.57, 0.24), (0.76, 0.72, 0.65)
_FLOWERS = np.array([(1, 1, 0.95), (1, 0.88, 0.2), (0.2, 0.38, 0.12), (0.22, 0.42, 0.14), (0.5, 0.64, 0.26)])
_SIGMAS_PER_SPACING = np.array([0.7, 0.7, 0.08], np.float32)
_OPACITY = 0.97


@dataclass(frozen=True, eq=False)
class Discs:
    """Flat, coloured discs that cover a surface. Each becomes one Gaussian."""

    centres: Floats
    normals: Floats
    colours: Floats
    spacing_m: float

    def only(self, kept: NDArray[np.bool_]) -> "Discs":
        return Discs(self.centres[kept], self.normals[kept], self.colours[kept], self.spacing_m)


def cover(solid: Solid) -> Iterator[Discs]:
    """The discs that cover a solid. A solid on the ground is extended below it, so that it meets a slope."""
    bottom_m, top_m = solid.span_m
    thinnest_m = min(max(solid.size_m), top_m - bottom_m, 2 * min(solid.size_m))
    spacing_m = SPACING_M if solid.finish == "leaves" else float(np.clip(thinnest_m / 8, 0.08, SPACING_M))
    span_m = (bottom_m or -min(_FOOTING_M, max(solid.size_m) / 6 + 0.1), top_m)
    if solid.shape == "ball":
        yield _ball(solid, spacing_m)
    elif solid.shape in ("cylinder", "cone"):
        yield from _cylinder_or_cone(solid, span_m, spacing_m)
    else:
        yield from _faceted(solid, span_m, spacing_m)


def _plain_discs(solid: Solid, centres: Floats, normals: ArrayLike, spacing_m: float) -> Discs:
    directions = np.broadcast_to(normals, centres.shape)
    directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    return Discs(centres, directions, np.tile(solid.colour, (len(centres), 1)), spacing_m)


def _shares(length_m: float, spacing_m: float) -> Floats:
    count = max(1, round(length_m / spacing_m))
    return (np.arange(count, dtype=np.float64) + 0.5) / count


def _spiral(area_m2: float, spacing_m: float) -> tuple[Floats, Floats]:
    """Spreads points evenly over a round surface. Returns their area shares and directions from the axis."""
    shares = _shares(area_m2, spacing_m**2)
    turns = _GOLDEN_ANGLE * np.arange(len(shares))
    return shares[:, None], np.c_[np.cos(turns), np.sin(turns)]


def _ball(solid: Solid, spacing_m: float) -> Discs:
    radii = np.array([*solid.size_m, solid.span_m[1] - solid.span_m[0]]) / 2
    shares, outwards = _spiral(4 * np.pi * radii[0] * radii[1:].mean(), spacing_m)
    units = np.c_[2 * np.sqrt(shares * (1 - shares)) * outwards, 2 * shares - 1]
    return _plain_discs(solid, units * radii + (0, 0, sum(solid.span_m) / 2), units / radii, spacing_m)


def _cylinder_or_cone(solid: Solid, span_m: tuple[float, float], spacing_m: float) -> Iterator[Discs]:
    radius_m, (bottom_m, top_m) = solid.size_m[0] / 2, span_m
    height_m = top_m - bottom_m
    if solid.shape == "cone":
        shares, outwards = _spiral(np.pi * radius_m * np.hypot(radius_m, height_m), spacing_m)
        centres = np.c_[radius_m * shares**0.5 * outwards, top_m - height_m * shares**0.5]
        yield _plain_discs(
            solid, centres, np.c_[height_m * outwards, np.full_like(shares, radius_m)], spacing_m
        )
    else:
        shares, outwards = _spiral(2 * np.pi * radius_m * height_m, spacing_m)
        centres = np.c_[radius_m * outwards, bottom_m + height_m * shares]
        yield _plain_discs(solid, centres, np.c_[outwards, 0 * shares], spacing_m)
    shares, outwards = _spiral(np.pi * radius_m**2, spacing_m)
    level_m, facing = (bottom_m, -1) if solid.shape == "cone" else (top_m, 1)
    cap = np.c_[radius_m * shares**0.5 * outwards, np.full_like(shares, level_m)]
    yield _plain_discs(solid, cap, (0, 0, facing), spacing_m)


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
    """The face between two parallel edges, each left to right from outside. The upper edge may be a point."""
    along, rise = lower[1] - lower[0], upper.mean(axis=0) - lower.mean(axis=0)
    lengths = np.linalg.norm([along, rise], axis=1)
    right, up = (grid.reshape(-1, 1) for grid in np.meshgrid(*(_shares(m, spacing_m) for m in lengths)))
    narrowed = 1 - np.linalg.norm(upper[1] - upper[0]) / lengths[0]
    inside = (abs(2 * right - 1) <= 1 - up * narrowed)[:, 0]
    return _plain_discs(solid, lower[0] + right * along + up * rise, np.cross(along, rise), spacing_m).only(
        inside
    )


def _facade(solid: Solid, wall: Discs) -> Iterator[Discs]:
    normal = wall.normals[0]
    rightwards = np.cross((0, 0, 1), normal)
    right_m, up_m = wall.centres @ rightwards, wall.centres[:, 2]
    width_m, height_m = _WINDOWS_M[solid.finish]
    in_row = (abs(up_m % _STOREY_M - 1.7) < height_m / 2) & (up_m > 0) & (up_m < solid.span_m[1] // 3 * 3)
    in_column = (abs((right_m + 1.5) % 3 - 1.5) < width_m / 2) & (abs(right_m) < right_m.max() - 0.8)
    colours = np.where((in_row & in_column)[:, None], _GLASS, wall.colours)
    colours[(abs(right_m) < 1) & (up_m < 2.8)] = _DOOR
    yield from _with_sign(replace(wall, colours=colours), _lettering(solid.sign), _SIGN_HEIGHT_M, _SIGN_DOT_M)


def _shop_front(solid: Solid, wall: Discs) -> Iterator[Discs]:
    right_m, _, up_m = wall.centres.T
    colours = wall.colours.copy()
    colours[(abs(right_m + 0.6) < 1.1) & (abs(up_m - 1.3) < 0.6)] = _GLASS
    colours[(abs(right_m - 1.3) < 0.45) & (up_m < 1.9)] = _DOOR
    letters = _shop_lettering(solid.sign)
    yield from _with_sign(replace(wall, colours=colours), letters, _SHOP_SIGN_HEIGHT_M, _SHOP_SIGN_DOT_M)


def _with_sign(wall: Discs, letters: Floats, height_m: float, dot_m: float) -> Iterator[Discs]:
    """The wall with a sign on it. `letters` gives the amount of ink in each dot, from 0 to 1."""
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
    """Finer lettering than a building's, since it is read from close by and the name cannot be guessed."""
    board = Image.new("L", (80, 22))
    ImageDraw.Draw(board).text((40, 11), text, 255, ImageFont.load_default(17), "mm", stroke_width=0.25)
    return np.array(board, np.float64) / 255


def build_campus(layout: CampusLayout) -> Gaussians:
    rng = stream("campus surfaces", layout.seed)
    parts = [_gaussian_arrays(discs) for discs in _ground(layout, rng)]
    parts += [
        _gaussian_arrays(discs) for solid in layout.solids for discs in _placed_discs(layout, solid, rng)
    ]
    means, quats, scales, sh = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    return Gaussians(means, quats, scales, np.full(len(means), _OPACITY, np.float32), sh)


def _gaussian_arrays(discs: Discs) -> list[np.ndarray]:
    # A disc is the same from either side, and the shortest turn from z is undefined for one that faces down.
    x, y, z = (discs.normals * np.where(discs.normals[:, 2:] < 0, -1, 1)).T
    quats = np.c_[1 + z, -y, x, 0 * z] / np.sqrt(2 + 2 * z)[:, None]
    scales = np.tile(discs.spacing_m * _SIGMAS_PER_SPACING, (len(quats), 1))
    lit = discs.colours * (0.78 + 0.27 * discs.normals @ _SUN)[:, None]
    return [
        array.astype(np.float32) for array in (discs.centres, quats, scales, (lit[:, None] - 0.5) / SH_DC)
    ]


def _placed_discs(layout: CampusLayout, solid: Solid, rng: np.random.Generator) -> Iterator[Discs]:
    foot = np.array([*solid.centre, layout.height_m(solid.centre)])
    for own in cover(solid):
        discs = replace(own, centres=own.centres @ solid.axes + foot, normals=own.normals @ solid.axes)
        if solid.finish == "leaves":
            discs = _foliage(discs, 0.12 if solid.shape == "box" else 0.3, rng)
        else:
            discs = replace(discs, colours=discs.colours * rng.normal(1, 0.035, (len(discs.colours), 1)))
        yield discs.only(discs.centres[:, 2] > layout.height_m(discs.centres[:, :2]))


def _foliage(discs: Discs, depth_m: float, rng: np.random.Generator) -> Discs:
    """Displaces the discs into clumps of leaves, which are lighter where they stand out."""
    clumps = np.sin(discs.centres @ rng.normal(0, 2, (3, 5))).mean(axis=1, keepdims=True)
    bulge = (1.6 * clumps + rng.normal(0, 0.3, clumps.shape)).clip(-1, 1)
    normals = discs.normals + rng.normal(0, 0.35, discs.normals.shape)
    return Discs(
        discs.centres + depth_m * bulge * discs.normals,
        normals / np.linalg.norm(normals, axis=1, keepdims=True),
        discs.colours * (1 + 0.25 * bulge + rng.normal(0, 0.08, bulge.shape)),
        discs.spacing_m,
    )


def _ground(layout: CampusLayout, rng: np.random.Generator) -> Iterator[Discs]:
    count = round(layout.side_m / SPACING_M)
    line = (np.arange(count) + 0.5) * SPACING_M - layout.side_m / 2
    places = np.stack(np.meshgrid(line, line), axis=-1)
    heights = layout.height_m(places)
    north, east = np.gradient(heights, SPACING_M)
    normals = (
        np.stack([-east, -north, np.ones_like(east)], axis=-1) / np.sqrt(1 + east**2 + north**2)[..., None]
    )
    paved, light = _paving(layout, count), _sunlight(layout, count)
    dryness = ndimage.zoom(rng.random((count // 25 + 2,) * 2), 25, order=1)[:count, :count, None]
    grass = (_GRASS + dryness * np.subtract(_DRY_GRASS, _GRASS)) * rng.normal(1, 0.07, dryness.shape)
    slabs = rng.normal(1, 0.045, (count // 4 + 1,) * 2).repeat(4, 0).repeat(4, 1)[:count, :count, None]
    colours = light * (paved * slabs * _PAVING + (1 - paved) * grass)
    centres = np.dstack([places, heights])
    outdoors = _outdoors(layout, places)
    yield Discs(centres[outdoors], normals[outdoors], colours[outdoors], SPACING_M)
    flowered = outdoors & (paved[..., 0] == 0) & (rng.random(outdoors.shape) < 0.03)
    flowers = centres[flowered] + rng.uniform((-0.1, -0.1, 0.05), (0.1, 0.1, 0.09), (flowered.sum(), 3))
    yield Discs(flowers, normals[flowered], light[flowered] * rng.choice(_FLOWERS, len(flowers)), 0.05)


def _outdoors(layout: CampusLayout, places: Floats) -> np.ndarray:
    outdoors = np.ones(places.shape[:2], bool)
    for solid in layout.solids:
        if solid.span_m[0] == 0 and min(solid.size_m) > 2:
            reach = max(solid.size_m) * np.array([[-1], [1]])
            (left, low), (right, high) = _pixels(layout, solid.centre + reach).clip(0).astype(int)
            outdoors[low:high, left:right] &= solid.distance_m(places[low:high, left:right]) > -0.2
    return outdoors


def _pixels(layout: CampusLayout, places: Floats) -> Floats:
    return (places + layout.side_m / 2) / SPACING_M - 0.5


def _paving(layout: CampusLayout, count: int) -> Floats:
    picture = Image.new("L", (count, count))
    pen, width = ImageDraw.Draw(picture), round(PATH_WIDTH_M / SPACING_M)
    junctions = _pixels(layout, np.array(layout.junctions))
    for path in layout.paths:
        pen.line(junctions[list(path)].ravel().tolist(), 255, width)
    for junction in junctions.tolist():
        pen.circle(junction, 0.8 * width, 255)
    for landmark in layout.landmarks:
        if landmark.solids[0].sign:
            pen.polygon(_outline(layout, landmark.solids[0], margin_m=1.5).ravel().tolist(), 255)
        else:
            pen.circle(_pixels(layout, np.array(landmark.centre)).tolist(), 7 / SPACING_M, 255)
    return np.array(picture.filter(ImageFilter.BoxBlur(0.7)), np.float64)[..., None] / 255


def _sunlight(layout: CampusLayout, count: int) -> Floats:
    picture = Image.new("L", (count, count), 255)
    pen = ImageDraw.Draw(picture)
    for solid in layout.solids:
        outline, (bottom_m, top_m) = _outline(layout, solid), solid.span_m
        middle = outline.mean(axis=0)
        for share in np.linspace(0, 1, 24):
            tapers = {"ball": 2 * (share * (1 - share)) ** 0.5, "box": 1, "cylinder": 1}
            shift = -(bottom_m + share * (top_m - bottom_m)) * _SUN[:2] / _SUN[2] / SPACING_M
            section = middle + shift + tapers.get(solid.shape, 1 - share) * (outline - middle)
            pen.polygon(section.ravel().tolist(), 170)
    return np.array(picture.filter(ImageFilter.BoxBlur(1)), np.float64)[..., None] / 255


def _outline(layout: CampusLayout, solid: Solid, margin_m: float = 0) -> Floats:
    if solid.shape in ("cylinder", "cone", "ball"):
        turns = np.arange(16) * np.pi / 8
        corners = np.c_[np.cos(turns), np.sin(turns)]
    else:
        corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    offsets = corners * (np.divide(solid.size_m, 2) + margin_m)
    return _pixels(layout, offsets @ solid.axes[:2, :2] + solid.centre)
