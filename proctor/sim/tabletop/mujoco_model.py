"""Builds the MuJoCo model of one scene."""

import math
from importlib.resources import files

import mujoco

from proctor.core.mat import MARK_RADIUS_M, MARK_RINGS, MARKS_M
from proctor.core.tabletop import Bowl, Placement, Scene
from proctor.sim.tabletop.primitives import Geom, shade, wall_segments
from proctor.sim.tabletop.shapes import COLOURS, build_shape

STEPS_PER_S = 360

_ARM_AND_TABLE = files(__package__).joinpath("so101.xml").read_text(encoding="utf-8")
_BOWL_COLOUR = (0.36, 0.56, 0.6)
_INK_M = 0.0001
_DENSITY_KG_M3 = 400
# Nothing weighs less, since a soft contact lets the jaws sink far into a very light body.
_LEAST_MASS_KG = 0.015
# Without these, a pen flicked into a fast spin makes the simulation diverge.
_SPIN_INERTIA_KG_M2 = 5e-6
_SPIN_DRAG_N_M_S = 2e-5
# Sliding, twisting and rolling. The balls are soft, and soon stop.
_BALL_FRICTION = (0.6, 0.005, 0.003)


def build(scene: Scene | None, mat: bool = False) -> mujoco.MjModel:
    """The arm at a bare table, or in a scene. The items are the last bodies, in the scene's order."""
    spec = mujoco.MjSpec.from_string(_ARM_AND_TABLE)
    spec.option.timestep = 1 / STEPS_PER_S
    spec.compiler.eulerseq = "XYZ"
    if mat:
        _add_marks(spec.worldbody)
    if scene is not None:
        if scene.bowl:
            _add_bowl(spec.worldbody, scene.bowl)
        for placement in scene.placements:
            _add_item(spec.worldbody, placement)
    return spec.compile()


def _add_marks(world: mujoco.MjsBody) -> None:
    """Add the mat's marks as printed, with as many dots as each mark's number. They are visual only."""
    black, white = COLOURS["black"], COLOURS["white"]
    for index, (x_m, y_m) in enumerate(MARKS_M):
        for layer, (fraction, colour) in enumerate(zip(MARK_RINGS, (black, white, black), strict=True), 1):
            size_m = (fraction * MARK_RADIUS_M, layer * _INK_M, 0)
            _add_geom(world, Geom("cylinder", size_m, (x_m, y_m, 0), colour=colour))
        for dot in range(index + 1):
            centre_m = (x_m + 1.6 * MARK_RADIUS_M, y_m + 0.011 * (dot - index / 2), 0)
            _add_geom(world, Geom("cylinder", (0.004, _INK_M, 0), centre_m, colour=black))


def _add_bowl(world: mujoco.MjsBody, bowl: Bowl) -> None:
    """Add the bowl. Its floor is visual only, and the table supports what lies in it."""
    body = world.add_body(name="bowl", pos=(bowl.x_m, bowl.y_m, 0))
    thickness_m = 0.003
    radii_m = (bowl.floor_radius_m + thickness_m / 2, bowl.radius_m - thickness_m / 2)
    for segment in wall_segments(16, radii_m, (0, bowl.height_m), thickness_m):
        _add_geom(body, segment._replace(colour=_BOWL_COLOUR), contype=1, conaffinity=6)
    floor_size_m = (bowl.floor_radius_m + thickness_m, 0.0005, 0)
    _add_geom(body, Geom("cylinder", floor_size_m, colour=shade(_BOWL_COLOUR, 1.15)))


def _add_item(world: mujoco.MjsBody, placement: Placement) -> None:
    item = placement.item
    builder = build_shape(item, placement.closed)
    body = world.add_body(
        pos=(placement.x_m, placement.y_m, item.size_m[2] / 2),
        euler=(180 * placement.upside_down, 0, placement.yaw_deg),
    )
    body.add_joint(type=mujoco.mjtJoint.mjJNT_FREE, armature=_SPIN_INERTIA_KG_M2, damping=_SPIN_DRAG_N_M_S)
    mass_kg = max(_DENSITY_KG_M3 * math.prod(item.size_m) / 2, _LEAST_MASS_KG)
    for geom_spec in builder.collision:
        geom = _add_geom(
            body, geom_spec, contype=4, conaffinity=7, group=3, mass=mass_kg / len(builder.collision)
        )
        if geom_spec.kind == "sphere":
            geom.condim, geom.friction = 6, _BALL_FRICTION
    for geom_spec in builder.visual:
        _add_geom(body, geom_spec, mass=0)


def _add_geom(body: mujoco.MjsBody, geom_spec: Geom, **physics: float) -> mujoco.MjsGeom:
    return body.add_geom(
        type=getattr(mujoco.mjtGeom, f"mjGEOM_{geom_spec.kind.upper()}"),
        size=geom_spec.size_m,
        pos=geom_spec.centre_m,
        euler=geom_spec.euler_deg,
        rgba=(*(min(channel, 1) for channel in geom_spec.colour), 1),
        **physics,
    )
