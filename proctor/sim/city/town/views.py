"""Renders the camera's view: the splats, with a red arrow over them for each exit of a junction."""

import cmath
import math
import threading
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw

from proctor.sim.city.town.planning import plan_town
from proctor.sim.city.town.streets import Shop, Town
from proctor.sim.city.town.walking import StreetPose, arrival
from proctor.sim.splat.camera import PinholeCamera
from proctor.sim.splat.campus.building import SKY, build_campus
from proctor.sim.splat.rendering import Renderer, check_device, open_renderer

ARROW_RED = (255, 0, 0)
_FOV_Y_DEG, _EYE_M, _NEAR_M = 60, 1.6, 0.3
_ARROWS_AHEAD_M, _ARROWS_BELOW_M = 4.5, 1.3
_ARROW_M = np.array([0.5 + 0.2j, 1.3 + 0.2j, 1.3 + 0.55j, 2.1, 1.3 - 0.55j, 1.3 - 0.2j, 0.5 - 0.2j])
_PHOTO_PX = (640, 480)
_BUILDING = threading.Lock()


def street_view(town: Town, pose: StreetPose, size: tuple[int, int]) -> Image.Image:
    facing = pose.segment.direction * cmath.rect(1, math.radians(pose.yaw_deg))
    camera = _camera(town, pose.place, facing, pose.pitch_deg, size)
    picture = _render(town, camera)
    pen, level_m = ImageDraw.Draw(picture), camera.eye[2] - _ARROWS_BELOW_M
    if way_in := arrival(town, pose):
        hub = complex(*town.point(pose.place + _ARROWS_AHEAD_M * way_in.direction))
        for way in town.exits(way_in):
            outline = hub + _ARROW_M * way.direction
            corners = np.c_[outline.real, outline.imag, np.full(len(outline), level_m)]
            if ((corners - camera.eye) @ camera.rotation[2]).min() > _NEAR_M:
                pen.polygon(camera.project(corners)[:, :2].ravel().tolist(), ARROW_RED, "white")
    return picture


def photo(town: Town, shop: Shop) -> Image.Image:
    """A shop's reference image.

    It is taken from a little to one side, so that no agent's frame matches it.
    """
    viewpoint = shop.stop + (shop.front - shop.stop) * (-0.1 + 0.25j)
    return _render(town, _camera(town, viewpoint, shop.front - viewpoint, 4, _PHOTO_PX))


def _camera(
    town: Town, place: complex, facing: complex, pitch_deg: float, size: tuple[int, int]
) -> PinholeCamera:
    point = town.point(place)
    eye = np.array([*point, town.layout.height_m(point) + _EYE_M])
    forward = (facing.real, facing.imag, abs(facing) * math.tan(math.radians(pitch_deg)))
    return PinholeCamera.look_at(eye, eye + forward, (0, 0, 1), fov_y_deg=_FOV_Y_DEG, size=size)


def _render(town: Town, camera: PinholeCamera) -> Image.Image:
    with _BUILDING:
        renderer = _renderer(town.seed)
    return Image.fromarray(renderer.render([camera], SKY)[0].pixels())


@lru_cache(maxsize=1)
def _renderer(seed: int) -> Renderer:
    """The town's renderer. It takes seconds and hundreds of megabytes, so it is built once, when needed."""
    check_device("cpu")
    return open_renderer(build_campus(plan_town(seed).layout))
