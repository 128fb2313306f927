"""What is seen from a place."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from PIL import Image
from pydantic import Field, PositiveFloat

from proctor.core.chat import Picture
from proctor.core.navigation import Pose2D
from proctor.core.values import Frozen
from proctor.sim.splat.camera import PinholeCamera
from proctor.sim.splat.rendering import RenderedView
from proctor.sim.splat.walking.geometry import heading_deg
from proctor.sim.splat.walking.site import Site

type Share = Annotated[float, Field(ge=0, le=1)]

_GLANCE_PX = 32
_COVERED_ALPHA, _SOLID_ALPHA = 0.5, 0.9
_OTHER_COLOUR = 0.2


class Optics(Frozen):
    """A level pinhole camera."""

    width: int = Field(320, ge=16, le=4096)
    height: int = Field(240, ge=16, le=4096)
    fov_deg: float = Field(90, ge=10, le=150)
    """From side to side."""
    eye_height_m: PositiveFloat = 1.5
    near_m: PositiveFloat = 0.2


class ViewTest(Frozen):
    """What a well-reconstructed view may hold."""

    ground_within_m: PositiveFloat = 6
    most_missing: Share = 0.1
    """Of the pixels that should show the ground within that distance, the share that may show nothing."""
    close_m: PositiveFloat = 2
    most_close: Share = 0.2
    """Of the picture's upper half, the share that may be closer than that: a wall, foliage or floaters."""


@dataclass(frozen=True)
class Viewer:
    """Threads may share it."""

    site: Site
    optics: Optics = Optics()  # noqa: RUF009
    device: str = "cpu"

    def camera(self, place: Pose2D) -> PinholeCamera:
        """In the file's own frame and units, as the renderer wants it."""
        optics, frame, heading = self.optics, self.site.scene.frame, math.radians(heading_deg(place))
        eye = frame.to_file((place.x_m, place.y_m, self.site.ground_height_m(place) + optics.eye_height_m))
        cos, sin = math.cos(heading), math.sin(heading)
        rotation = np.array([(sin, -cos, 0), (0, 0, -1), (cos, sin, 0)]) @ frame.axes
        focal_px = optics.width / 2 / math.tan(math.radians(optics.fov_deg) / 2)
        near = optics.near_m / frame.metres_per_unit
        return PinholeCamera(eye, rotation, focal_px, optics.width, optics.height, near=near)

    def render(self, cameras: Sequence[PinholeCamera]) -> list[RenderedView]:
        """Over the scene's own background. Depths are in the file's units, as the cameras are."""
        return self.site.renderer(self.device).render(cameras, self.site.scene.source.background)

    def views(self, places: Sequence[Pose2D]) -> list[RenderedView]:
        """Depths are in metres."""
        views = self.render([self.camera(place) for place in places])
        return [replace(view, depth=view.depth * self.site.scene.frame.metres_per_unit) for view in views]

    def pictures(self, places: Sequence[Pose2D]) -> list[Picture]:
        return [Picture.of(Image.fromarray(view.pixels())) for view in self.views(places)]

    def is_well_reconstructed(self, place: Pose2D, test: ViewTest = ViewTest()) -> bool:  # noqa: B008
        """Judged by a glance at what is near."""
        if not self.site.is_trusted(place):
            return False
        metres_per_unit, glance = self.site.scene.frame.metres_per_unit, self._glance(place)
        far_m = 2 * max(test.ground_within_m, test.close_m, self.optics.near_m)
        (view,) = self.site.renderer().render([replace(glance, far=far_m / metres_per_unit)])
        covered = view.alpha > _COVERED_ALPHA
        falls = (np.arange(glance.height) + 0.5 - glance.height / 2) / glance.focal_px
        missing = ~covered[falls * test.ground_within_m > self.optics.eye_height_m]
        close = (covered & (view.depth * metres_per_unit < test.close_m))[falls < 0]
        return bool(missing.sum() <= test.most_missing * missing.size and close.mean() <= test.most_close)

    def variety(self, place: Pose2D) -> float:
        """The share of the view's upper half that differs in colour from what stands beside it.

        A hedge, a wall or the sky looks the same from many places, and has none.
        """
        glance = self._glance(place)
        (view,) = self.site.renderer().render([glance])
        upper = glance.height // 2
        rows = (view.colour[row, view.alpha[row] > _SOLID_ALPHA] for row in range(upper))
        gaps = (abs(row - np.median(row, axis=0)).max(axis=1) for row in rows if len(row))
        return sum(int((gap > _OTHER_COLOUR).sum()) for gap in gaps) / (upper * glance.width)

    def _glance(self, place: Pose2D) -> PinholeCamera:
        """For a small picture. The CPU draws those, so no plan depends on the device."""
        camera = self.camera(place)
        shrink = _GLANCE_PX / camera.width
        height = max(2, round(camera.height * shrink))
        return replace(camera, focal_px=camera.focal_px * shrink, width=_GLANCE_PX, height=height)
