"""Renders what an agent sees from a pose, and checks the quality of a view."""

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

_PREVIEW_PX = 32
_COVERED_ALPHA, _SOLID_ALPHA = 0.5, 0.9
_OTHER_COLOUR = 0.2


class Optics(Frozen):
    """The settings of the agent's camera, which is a level pinhole camera."""

    width: int = Field(320, ge=16, le=4096)
    height: int = Field(240, ge=16, le=4096)
    fov_deg: float = Field(90, ge=10, le=150)
    """The horizontal field of view."""
    eye_height_m: PositiveFloat = 1.5
    near_m: PositiveFloat = 0.2


class ViewTest(Frozen):
    """The thresholds that a view must meet to count as well reconstructed."""

    ground_within_m: PositiveFloat = 6
    most_missing: Share = 0.1
    """Of the pixels that should show the ground within that distance, the share that may show nothing."""
    close_m: PositiveFloat = 2
    most_close: Share = 0.2
    """Of the picture's upper half, the share that may be closer than that: a wall, foliage or floaters."""


@dataclass(frozen=True)
class Viewer:
    """Renders an agent's views of a site. Threads may share it."""

    site: Site
    optics: Optics = Optics()  # noqa: RUF009
    device: str = "cpu"

    def camera(self, place: Pose2D) -> PinholeCamera:
        """The camera at a pose, in the file's frame and units, which the renderer uses."""
        optics, frame, heading = self.optics, self.site.scene.frame, math.radians(heading_deg(place))
        eye = frame.to_file((place.x_m, place.y_m, self.site.ground_height_m(place) + optics.eye_height_m))
        cos, sin = math.cos(heading), math.sin(heading)
        rotation = np.array([(sin, -cos, 0), (0, 0, -1), (cos, sin, 0)]) @ frame.axes
        focal_px = optics.width / 2 / math.tan(math.radians(optics.fov_deg) / 2)
        near = optics.near_m / frame.metres_per_unit
        return PinholeCamera(eye, rotation, focal_px, optics.width, optics.height, near=near)

    def render(self, cameras: Sequence[PinholeCamera]) -> list[RenderedView]:
        """Renders over the scene's own background. Depths are in the file's units, as the cameras are."""
        return self.site.renderer(self.device).render(cameras, self.site.scene.source.background)

    def views(self, places: Sequence[Pose2D]) -> list[RenderedView]:
        """Renders the view from each pose, with depths in metres."""
        views = self.render([self.camera(place) for place in places])
        return [replace(view, depth=view.depth * self.site.scene.frame.metres_per_unit) for view in views]

    def pictures(self, places: Sequence[Pose2D]) -> list[Picture]:
        return [Picture.of(Image.fromarray(view.pixels())) for view in self.views(places)]

    def is_well_reconstructed(self, place: Pose2D, test: ViewTest = ViewTest()) -> bool:  # noqa: B008
        """Whether a small render of the pose's near surroundings passes the test."""
        if not self.site.is_trusted(place):
            return False
        metres_per_unit, preview = self.site.scene.frame.metres_per_unit, self._preview_camera(place)
        far_m = 2 * max(test.ground_within_m, test.close_m, self.optics.near_m)
        (view,) = self.site.renderer().render([replace(preview, far=far_m / metres_per_unit)])
        covered = view.alpha > _COVERED_ALPHA
        falls = (np.arange(preview.height) + 0.5 - preview.height / 2) / preview.focal_px
        missing = ~covered[falls * test.ground_within_m > self.optics.eye_height_m]
        close = (covered & (view.depth * metres_per_unit < test.close_m))[falls < 0]
        return bool(missing.sum() <= test.most_missing * missing.size and close.mean() <= test.most_close)

    def variety(self, place: Pose2D) -> float:
        """The share of the view's upper half that differs in colour from what stands beside it.

        A hedge, a wall or the sky looks the same from many places, and has none.
        """
        preview = self._preview_camera(place)
        (view,) = self.site.renderer().render([preview])
        upper = preview.height // 2
        rows = (view.colour[row, view.alpha[row] > _SOLID_ALPHA] for row in range(upper))
        gaps = (abs(row - np.median(row, axis=0)).max(axis=1) for row in rows if len(row))
        return sum(int((gap > _OTHER_COLOUR).sum()) for gap in gaps) / (upper * preview.width)

    def _preview_camera(self, place: Pose2D) -> PinholeCamera:
        """A low-resolution camera. Previews are rendered on the CPU, so no plan depends on the device."""
        camera = self.camera(place)
        shrink = _PREVIEW_PX / camera.width
        height = max(2, round(camera.height * shrink))
        return replace(camera, focal_px=camera.focal_px * shrink, width=_PREVIEW_PX, height=height)
