"""Renders what an agent sees from a pose, and checks the quality of a view."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field, PositiveFloat

from proctor.core.chat import Picture
from proctor.core.navigation import Pose2D
from proctor.core.values import Frozen
from proctor.sim.splat.camera import PinholeCamera
from proctor.sim.splat.rendering import RenderedView
from proctor.sim.splat.rendering.views import HALF_A_LEVEL
from proctor.sim.splat.walking.geometry import heading_deg
from proctor.sim.splat.walking.site import Site

type Share = Annotated[float, Field(ge=0, le=1)]

_PREVIEW_PX = 32
_COVERED_ALPHA, _SOLID_ALPHA = 0.5, 0.9
_OTHER_COLOUR = 0.2
_COVERED_TOLERANCE, _QUICK_REACH = 0.45, 1.1
_VARIETY_TOLERANCE = 0.01
_BRIGHTEST = 2
"""What is hidden behind a pixel is taken to be, on average, at most this many times as bright as white."""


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

    def render(self, cameras: Sequence[PinholeCamera], tolerance: float = 0) -> list[RenderedView]:
        """Renders over the scene's own background. Depths are in the file's units, as the cameras are."""
        background = self.site.scene.source.background
        return self.site.renderer(self.device).render(cameras, background, tolerance=tolerance)

    def views(self, places: Sequence[Pose2D]) -> list[RenderedView]:
        """Renders the view from each pose, to within half an 8-bit level, with depths in metres."""
        views = self.render([self.camera(place) for place in places], HALF_A_LEVEL)
        return [replace(view, depth=view.depth * self.site.scene.frame.metres_per_unit) for view in views]

    def pictures(self, places: Sequence[Pose2D]) -> list[Picture]:
        return [Picture.of(Image.fromarray(view.pixels())) for view in self.views(places)]

    def surroundings(self, place: Pose2D) -> "Surroundings":
        """For several checks of one pose. They render on the CPU, so no plan depends on the device."""
        camera = self.camera(place)
        shrink = _PREVIEW_PX / camera.width
        height = max(2, round(camera.height * shrink))
        small = replace(camera, focal_px=camera.focal_px * shrink, width=_PREVIEW_PX, height=height)
        return Surroundings(self.site, self.optics, place, small)

    def is_well_reconstructed(self, place: Pose2D, test: ViewTest = ViewTest()) -> bool:  # noqa: B008
        return self.surroundings(place).are_well_reconstructed(test)


@dataclass(frozen=True)
class Surroundings:
    """Checks what a pose shows, on low-resolution previews.

    Planning makes thousands of checks. Each first tries a partial preview, which bounds the answer and
    usually settles it. The result is that of the whole preview.
    """

    site: Site
    optics: Optics
    place: Pose2D
    camera: PinholeCamera

    def are_well_reconstructed(self, *tests: ViewTest) -> bool:
        """Whether the ground is trusted, and the near surroundings pass every test."""
        if not self.site.is_trusted(self.place):
            return False
        reaches_m = [max(test.ground_within_m, test.close_m, self.optics.near_m) for test in tests]
        # A partial preview reaches no further than the whole one. The rest can only add cover and depth.
        quick_m = min(_QUICK_REACH * max(reaches_m), 2 * min(reaches_m))
        quick = self._render(quick_m, _COVERED_TOLERANCE)
        return all(
            (test.close_m < quick_m and self._passes(quick, test, partial=True))
            or self._passes(self._render(2 * reach_m, 0), test, partial=False)
            for test, reach_m in zip(tests, reaches_m, strict=True)
        )

    def variety(self) -> float:
        """The share of the view's upper half that differs in colour from what stands beside it.

        A hedge, a wall or the sky looks the same from many places, and has none.
        """
        return float((self._colour_gaps(0) > _OTHER_COLOUR).mean())

    def have_variety(self, least: float) -> bool:
        gaps, error = self._colour_gaps(_VARIETY_TOLERANCE), _VARIETY_TOLERANCE * _BRIGHTEST
        surely, at_most = (
            np.count_nonzero(gaps > _OTHER_COLOUR + off) / gaps.size for off in (error, -error)
        )
        return bool(surely >= least or (at_most >= least and self.variety() >= least))

    def _render(self, far_m: float, tolerance: float) -> RenderedView:
        camera = replace(self.camera, far=far_m / self.site.scene.frame.metres_per_unit)
        return self.site.cpu_renderer.render([camera], tolerance=tolerance)[0]

    def _passes(self, view: RenderedView, test: ViewTest, *, partial: bool) -> bool:
        """In a partial view, any pixel that is close so far counts as close, however faint it is."""
        falls = (np.arange(self.camera.height) + 0.5 - self.camera.height / 2) / self.camera.focal_px
        missing = view.alpha[falls * test.ground_within_m > self.optics.eye_height_m] <= _COVERED_ALPHA
        least_alpha, close_m = (0, test.close_m * 1.001) if partial else (_COVERED_ALPHA, test.close_m)
        depth_m = view.depth * self.site.scene.frame.metres_per_unit
        close = ((view.alpha > least_alpha) & (depth_m < close_m))[falls < 0]
        has_ground = np.count_nonzero(missing) <= test.most_missing * missing.size
        return bool(has_ground and np.count_nonzero(close) / close.size <= test.most_close)

    def _colour_gaps(self, tolerance: float) -> NDArray[np.float32]:
        """How far each solid pixel of the upper half is from the median colour of those in its row."""
        upper = self.camera.height // 2
        (view,) = self.site.cpu_renderer.render([self.camera], tolerance=tolerance, rows=upper)
        solid = view.alpha > _SOLID_ALPHA
        ordered = np.sort(np.where(solid[..., None], view.colour, np.inf), axis=1)
        rows, counts = np.arange(upper), solid.sum(axis=1)
        medians = (ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2
        return np.where(solid, abs(view.colour - medians[:, None]).max(axis=2), np.float32(0))
