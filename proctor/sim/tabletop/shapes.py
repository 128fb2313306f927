"""The shapes and colours that the twin can build. Needs no MuJoCo, so a plan is checked quickly."""

from collections.abc import Callable, Iterable
from functools import cache

from proctor.core.errors import ProctorError, unknown
from proctor.core.tabletop import Item, Scene
from proctor.sim.tabletop.primitives import Colour, Kind, ShapeBuilder, shade, wall_segments

COLOURS: dict[str, Colour] = {
    "black": (0.11, 0.11, 0.12),
    "blue": (0.1, 0.3, 0.88),
    "brown": (0.45, 0.26, 0.12),
    "glass": (0.7, 0.88, 0.9),
    "green": (0.08, 0.58, 0.2),
    "grey": (0.5, 0.52, 0.55),
    "lime": (0.5, 0.98, 0.12),
    "orange": (1.0, 0.45, 0.05),
    "pink": (1.0, 0.4, 0.7),
    "purple": (0.48, 0.16, 0.68),
    "red": (0.88, 0.08, 0.08),
    "white": (0.98, 0.98, 0.98),
    "yellow": (1.0, 0.86, 0.05),
}
_BLACK, _WHITE, _GREY = COLOURS["black"], COLOURS["white"], COLOURS["grey"]
_STEEL = (0.8, 0.82, 0.85)
_SPICE = (0.7, 0.28, 0.08)


def _block(s: ShapeBuilder) -> None:
    s.collision_box()
    s.box(s.colour(), (1, 1, 1))


def _cup(s: ShapeBuilder) -> None:
    s.collision_cylinder()
    radius_m, half_height_m = min(s.half_m[:2]), s.half_m[2]
    wall = wall_segments(
        12, (0.66 * radius_m, 0.93 * radius_m), (-half_height_m, 0.85 * half_height_m), 0.0015
    )
    s.visual += [segment._replace(colour=s.colour(index)) for index, segment in enumerate(wall)]
    s.cylinder(s.colour(), "z", 0.7, 0.03, (0, 0, -0.97))
    if s.closed:
        s.cylinder(_GREY, "z", 1.04, 0.1, (0, 0, 0.8))
        s.cylinder(_STEEL, "z", 0.6, 0.05, (0, 0, 0.95))
    else:
        # Nothing casts a shadow, so the depth of the inside is painted on.
        s.cylinder(shade(s.colour(), 0.3), "z", 0.82, 0.02, (0, 0, 0.15))


def _jar(s: ShapeBuilder) -> None:
    s.collision_cylinder()
    s.cylinder(s.colour(), "z", 1, 0.72, (0, 0, -0.28))
    s.cylinder(_SPICE, "z", 1.02, 0.3, (0, 0, -0.5))
    s.cylinder(s.colour(), "z", 0.72, 0.26, (0, 0, 0.7))
    if s.closed:
        s.cylinder(_BLACK, "z", 0.88, 0.2, (0, 0, 0.8))
    else:
        s.cylinder(shade(_SPICE, 0.6), "z", 0.58, 0.02, (0, 0, 0.97))


def _pen(s: ShapeBuilder) -> None:
    s.collision_box()
    s.cylinder(s.colour(), "x", 0.95, 0.8)
    s.cylinder(_STEEL, "x", 0.6, 0.06, (0.86, 0, 0))
    s.cylinder(_BLACK, "x", 0.25, 0.04, (0.96, 0, 0))
    s.cylinder(_BLACK, "x", 0.6, 0.1, (-0.9, 0, 0))
    s.box(_STEEL, (0.2, 0.25, 0.15), (-0.55, 0, 0.95))


def _marker(s: ShapeBuilder) -> None:
    s.collision_box()
    s.cylinder(s.colour(), "x", 0.88, 1)
    s.cylinder(_WHITE, "x", 0.92, 0.16, (-0.25, 0, 0))
    s.cylinder(shade(s.colour(), 0.8), "x", 1, 0.3, (0.68, 0, 0))


def _highlighter(s: ShapeBuilder) -> None:
    s.collision_box()
    s.box(s.colour(), (0.7, 1, 1), (-0.3, 0, 0))
    s.box(_BLACK, (0.18, 0.8, 0.85), (0.58, 0, 0))
    s.box(s.colour(), (0.13, 0.3, 0.4), (0.86, 0, 0), (0, 0, 15))


def _sharpener(s: ShapeBuilder) -> None:
    s.collision_box()
    s.box(s.colour(), (1, 1, 0.92), (0, 0, -0.08))
    s.box(_STEEL, (0.8, 0.3, 0.05), (0, 0.15, 0.88), (0, 0, 6))
    s.cylinder(_BLACK, "z", 0.2, 0.04, (0, 0.15, 0.96))
    s.cylinder(_BLACK, "x", 0.6, 0.05, (0.97, 0, -0.1))


def _crushed_can(s: ShapeBuilder) -> None:
    s.collision_box((0.92, 0.96, 1))
    s.cylinder(s.colour(), "x", 1, 0.27, (-0.56, 0.06, 0), 16)
    s.cylinder(s.colour(), "x", 1, 0.25, (0.56, 0.06, 0), -20)
    s.cylinder(_STEEL, "x", 0.86, 0.05, (-0.85, -0.07, 0), 16)
    s.cylinder(_STEEL, "x", 0.86, 0.05, (0.83, -0.09, 0), -20)
    s.ellipsoid(_BLACK, (0.04, 0.25, 0.17), (0.88, -0.11, 0.35), (0, 0, -20))
    s.box(shade(s.colour(), 0.7), (0.4, 0.8, 0.45), (0, 0, -0.2), (12, 0, 0))
    s.box(s.colour(1), (0.13, 0.82, 0.55), (-0.14, 0, 0), (-14, 22, 12))
    s.box(s.colour(2), (0.13, 0.78, 0.52), (0.17, 0.03, 0), (18, -25, -14))


def _fuselage(s: ShapeBuilder) -> None:
    s.collision_box((1, 0.3, 0.75), (0, 0, -0.25))
    s.collision_box((0.3, 1, 0.75), (0, 0, -0.25))
    s.ellipsoid(s.colour(), (1, 0.3, 0.62), (0, 0, -0.25))
    s.ellipsoid(_BLACK, (0.2, 0.18, 0.25), (0.5, 0, 0.15))
    s.box(s.colour(1), (0.13, 0.04, 0.5), (-0.82, 0, 0.42), (0, -15, 0))
    s.box(s.colour(1), (0.11, 0.45, 0.06), (-0.84, 0, 0))


def _airplane(s: ShapeBuilder) -> None:
    _fuselage(s)
    for side in (-1, 1):
        s.box(s.colour(1), (0.18, 0.53, 0.08), (-0.04, 0.46 * side, -0.1), (0, 0, 28 * side))
        s.cylinder(_GREY, "x", 0.28, 0.14, (0.1, 0.52 * side, -0.6))


def _propeller_airplane(s: ShapeBuilder) -> None:
    _fuselage(s)
    s.box(s.colour(1), (0.22, 1, 0.08), (0.02, 0, 0.25))
    for side in (-1, 1):
        s.cylinder(s.colour(), "x", 0.3, 0.24, (0.22, 0.65 * side, 0))
        for turn_deg in (40, -50):
            s.box(_BLACK, (0.03, 0.42, 0.13), (0.48, 0.65 * side, 0), (turn_deg, 0, 0))


def _tape_ball(s: ShapeBuilder) -> None:
    s.collision_sphere()
    s.ellipsoid(s.colour(), (0.95, 0.95, 0.95))
    for index, turn in enumerate(((20, 10, 0), (75, 0, 30), (0, 65, -20), (-50, 30, 70))):
        s.ellipsoid(shade(s.colour(), (0.65, 1.35)[index % 2]), (1.02, 1.02, 0.6), turn=turn)


def _juggling_ball(s: ShapeBuilder) -> None:
    s.collision_sphere()
    # Four balls, slightly offset, each show as one panel.
    for index, (x, y) in enumerate(((1, 0), (0, 1), (-1, 0), (0, -1))):
        s.ellipsoid(s.colour(index), (0.96, 0.96, 1), (0.05 * x, 0.05 * y, 0))


SHAPES: dict[str, Callable[[ShapeBuilder], None]] = {
    "airplane": _airplane,
    "block": _block,
    "crushed_can": _crushed_can,
    "cup": _cup,
    "highlighter": _highlighter,
    "jar": _jar,
    "juggling_ball": _juggling_ball,
    "marker": _marker,
    "pen": _pen,
    "propeller_airplane": _propeller_airplane,
    "sharpener": _sharpener,
    "tape_ball": _tape_ball,
}


def build_shape(item: Item, closed: bool = False) -> ShapeBuilder:
    if item.twin is None or not item.twin.colours:
        raise ProctorError(
            f"The twin has no model of the object {item.id!r}. Add rig=so101 to plan for a real arm, or "
            f"give it a model, such as `twin: {{shape: block, colours: [red]}}`. Shapes: {', '.join(SHAPES)}."
        )
    if item.twin.shape not in SHAPES:
        raise unknown(f"twin shape for {item.id}:", item.twin.shape, SHAPES)
    for colour in item.twin.colours:
        if colour not in COLOURS:
            raise unknown(f"twin colour for {item.id}:", colour, COLOURS)
    if closed and item.twin.shape not in ("cup", "jar"):
        raise ProctorError(
            f"The object {item.id!r} must be shown closed, but the twin's {item.twin.shape} has no lid. "
            "Make its shape cup or jar, or take open and closed out of its states."
        )
    builder = ShapeBuilder(item.size_m, [COLOURS[colour] for colour in item.twin.colours], closed)
    SHAPES[item.twin.shape](builder)
    return builder


def check_scenes(scenes: Iterable[Scene]) -> None:
    """Raise `ProctorError` unless the twin can build every item in them."""
    variants = dict.fromkeys((placed.item, placed.closed) for scene in scenes for placed in scene.placements)
    for item, closed in variants:
        build_shape(item, closed)


@cache
def collision_kind(item: Item) -> Kind:
    """The primitive that the item's main part collides as."""
    return build_shape(item).collision[0].kind
