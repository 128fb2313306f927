"""Checks, on small and quick renders, whether a question asked at some place could be answered."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from proctor.core.navigation import Pose2D
from proctor.eval_protocols.campus.qa.design import QuestionDesign
from proctor.eval_protocols.campus.qa.moves import Offsets, offsets_from, points_at, polar
from proctor.sim.splat.walking.site import Site
from proctor.sim.splat.walking.viewing import Optics, Viewer, ViewTest

type Pixels = NDArray[np.complex128]
"""Image positions as complex numbers, in picture widths from the centre: real is right, imaginary down."""

_BORDER = 0.05
_ROUGHNESS_M = 0.03
_ALONG_A_SIGHTLINE = np.linspace(0, 1, 64)

CANDIDATES = 200
"""How many spots are sampled at a time."""
_PREVIEW_PX = 64
_SOLID_ALPHA = 0.8
_SAME_DEPTH = 0.2
_CORNER_WINDOW_PX = 5


class ViewGeometry:
    """Projects between the camera and the ground, and finds the spots that the camera can see."""

    def __init__(self, site: Site, optics: Optics) -> None:
        self._site, self._optics, self._ground = site, optics, site.scene.ground
        self._focal = 0.5 / math.tan(math.radians(optics.fov_deg) / 2)

    def heights_m(self, points: NDArray[np.float64]) -> NDArray[np.float32]:
        return self._ground.height_m[self._ground.grid.cells(points)]

    def clearance_m(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """The distance to the nearest obstacle. Inside one, it is minus the distance to walkable ground."""
        return self._clearance_m[self._ground.grid.cells(points)]

    def random_places_m(self, rng: np.random.Generator, count: int) -> NDArray[np.float64]:
        """Points on well-reconstructed ground, rounded to 1 cm: count x 2."""
        grid, cells = self._ground.grid, rng.choice(self._trusted_cells, count)
        return np.asarray(((cells[:, ::-1] + 0.5) * grid.cell_m + grid.corner_m).round(2))

    def unproject(self, place: Pose2D, depth_m: NDArray[np.float32]) -> NDArray[np.float64]:
        """The world position that each pixel shows."""
        height, width = depth_m.shape
        rows, columns = np.indices((height, width)) + 0.5
        left, up = np.divide([width / 2 - columns, height / 2 - rows], width * self._focal)
        return np.dstack([points_at(place, depth_m * (1 + 1j * left)), self._eye_m(place) + up * depth_m])

    def project(self, place: Pose2D, points_m: NDArray[np.float64]) -> tuple[Pixels, NDArray[np.float64]]:
        """Where each point of the world appears, and its depth."""
        seen, up_m = offsets_from(place, points_m), points_m[:, 2] - self._eye_m(place)
        depth_m = seen.real.clip(1e-6)
        return -self._focal * (seen.imag + 1j * up_m) / depth_m, depth_m

    def in_picture(self, place: Pose2D, offsets: Offsets) -> Pixels:
        """Where each spot on the ground appears."""
        points = points_at(place, offsets)
        return self.project(place, np.column_stack([points, self.heights_m(points)]))[0]

    def in_frame(self, pixels: Pixels) -> NDArray[np.bool_]:
        half_height = self._optics.height / self._optics.width / 2
        return (abs(pixels.real) < 0.5 - _BORDER) & (abs(pixels.imag) < half_height - _BORDER)

    def apparent(self, place: Pose2D, offsets: Offsets) -> Offsets:
        """Where the line of sight to each spot would meet level ground."""
        drop_m = self._eye_m(place) - self.heights_m(points_at(place, offsets))
        return np.asarray(offsets * self._optics.eye_height_m / drop_m.clip(1e-6))

    def apparent_m(self, place: Pose2D, points_m: NDArray[np.float64]) -> NDArray[np.float64]:
        """As `apparent`, in map coordinates."""
        return points_at(place, self.apparent(place, offsets_from(place, points_m)))

    def seems_level(self, place: Pose2D, offsets: Offsets, slope_error: float) -> NDArray[np.bool_]:
        return np.asarray(abs(self.apparent(place, offsets) - offsets) <= slope_error * abs(offsets))

    def open_ground(self, place: Pose2D, offsets: Offsets, slope_error: float) -> NDArray[np.bool_]:
        """Which spots are in the frame, behind no obstacle or crest, and about as far away as they look."""
        fit = self._ground.trusted[self._ground.grid.cells(points_at(place, offsets))]
        fit &= self.in_frame(self.in_picture(place, offsets))
        fit &= self.seems_level(place, offsets, slope_error)
        sightlines = points_at(place, offsets[fit, None] * _ALONG_A_SIGHTLINE)
        ground_m, eye_m = self.heights_m(sightlines), self._eye_m(place)
        above_m = eye_m + (ground_m[:, -1:] - eye_m) * _ALONG_A_SIGHTLINE - ground_m
        fit[fit] = ((self.clearance_m(sightlines) > 0) & (above_m > -_ROUGHNESS_M)).all(axis=1)
        return fit

    def _eye_m(self, place: Pose2D) -> float:
        return self._site.ground_height_m(place) + self._optics.eye_height_m

    @cached_property
    def _trusted_cells(self) -> NDArray[np.intp]:
        return np.argwhere(self._ground.trusted)

    @cached_property
    def _clearance_m(self) -> NDArray[np.float64]:
        free, cells_to_zero = self._ground.walkable, ndimage.distance_transform_edt
        cells = np.where(free, cells_to_zero(free) - 0.5, 0.5 - cells_to_zero(~free))
        return np.asarray(cells * self._ground.grid.cell_m)


class UnsuitablePlaceError(Exception):
    """No fair question can be asked at this place. The caller tries another."""


def require(condition: object) -> None:
    if not condition:
        raise UnsuitablePlaceError


def first(candidates: NDArray[Any], fit: NDArray[np.bool_]) -> Any:
    require(fit.any())
    return candidates[fit.argmax()].item()


@dataclass(frozen=True, eq=False)
class Preview:
    """A low-resolution render of one view, with its depth and its landmarks."""

    place: Pose2D
    colour: NDArray[np.float32]
    depth_m: NDArray[np.float32]
    """0 where nothing solid is within `landmark_reach_m`."""
    points_m: NDArray[np.float64]
    above_m: NDArray[np.float64]
    """How far above the ground each pixel's point is, or 0 where it shows nothing solid."""
    landmarks: NDArray[np.bool_]
    """The pixels that show a recognisable part of something that stands above the ground."""


def _corner_contrast(colour: NDArray[np.float32]) -> NDArray[np.float32]:
    """How steeply the colour changes near each pixel, in the direction in which it changes least.

    This is the root of Shi and Tomasi's corner measure. It is low on a hedge or a blank wall, and along their
    straight edges, which look the same from many places.
    """
    down, across = np.gradient(colour.clip(0, 1), axis=(0, 1))
    xx, yy, xy = (
        ndimage.uniform_filter(product.mean(axis=2), _CORNER_WINDOW_PX)
        for product in (across**2, down**2, across * down)
    )
    least = (xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)
    return np.asarray(np.sqrt(ndimage.maximum_filter(least, 3).clip(0)))


class VisibilityChecker:
    """Checks that places and views suit a question, and raises `UnsuitablePlaceError` if they do not.

    Previews are always rendered on the CPU, so that a plan does not depend on the device.
    """

    def __init__(self, viewer: Viewer, test: ViewTest, design: QuestionDesign) -> None:
        self.site, self.design, self._test = viewer.site, design, test
        self.geometry = ViewGeometry(viewer.site, viewer.optics)
        height = round(_PREVIEW_PX * viewer.optics.height / viewer.optics.width)
        small = viewer.optics.model_copy(update={"width": _PREVIEW_PX, "height": max(2, height)})
        self._viewer = Viewer(viewer.site, small)

    def preview_at(self, place: Pose2D) -> Preview:
        """Renders a preview. The view must be well reconstructed and show some landmarks."""
        require(self._viewer.is_well_reconstructed(place, self._test))
        scale, camera = self.site.scene.frame.metres_per_unit, self._viewer.camera(place)
        (view,) = self._viewer.render([replace(camera, far=self.design.landmark_reach_m / scale)])
        depth_m = view.depth * np.float32(scale) * (view.alpha > _SOLID_ALPHA)
        points_m = self.geometry.unproject(place, depth_m)
        above_m = (points_m[..., 2] - self.geometry.heights_m(points_m[..., :2])) * (depth_m > 0)
        landmarks = above_m > self.design.landmark_height_m
        landmarks &= _corner_contrast(view.colour) >= self.design.landmark_contrast
        require(landmarks.mean() >= self.design.least_landmarks)
        return Preview(place, view.colour, depth_m, points_m, above_m, landmarks)

    def next_preview(self, before: Preview, place: Pose2D) -> Preview:
        """Renders a preview that must share near landmarks with `before`, so that the motion is visible."""
        in_frame = self.geometry.in_frame(self.geometry.project(place, self._near_landmarks_m(before))[0])
        require(in_frame.sum() >= self.design.least_shared * before.landmarks.size)
        after = self.preview_at(place)
        require(self.shares_landmarks(before, after))
        return after

    def shares_landmarks(self, preview: Preview, other: Preview) -> bool:
        """Whether enough of the first view shows near landmarks that the other shows too."""
        shared = self.seen(other, self._near_landmarks_m(preview)).sum()
        return bool(shared >= self.design.least_shared * preview.landmarks.size)

    def seen(self, preview: Preview, points_m: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Which points are in the frame, and hidden by nothing."""
        pixels, depth_m = self.geometry.project(preview.place, points_m)
        return np.asarray(abs(self._read(preview.depth_m, pixels) / depth_m - 1) < _SAME_DEPTH)

    def require_clear_path(self, places: Sequence[Pose2D]) -> None:
        require(all(self.site.area.is_clear(*leg) for leg in pairwise(places)))

    def require_routes(self, routes: Sequence[Sequence[Pose2D]], *, to_scale: bool = False) -> None:
        """Checks routes from one start: each must be walkable, visible at each step, and distinct."""
        require(all(self.site.is_trusted(place) for places in routes for place in places))
        for places in routes:
            self.require_clear_path(places)
        start = self.preview_at(routes[0][0])
        self._fork(self._measurable(start) if to_scale else start, [places[1:] for places in routes])

    def require_distinct(self, previews: Iterable[Preview]) -> None:
        for one, other in combinations(previews, 2):
            changed = abs(one.colour - other.colour).max(axis=2) > self.design.visible_change
            require(changed.mean() >= self.design.least_difference)

    def require_bare_ground(self, preview: Preview, spots: Sequence[Pose2D]) -> None:
        """Checks that the picture shows bare ground at each spot, and no hole, foliage or floater."""
        offsets = offsets_from(preview.place, np.array([(spot.x_m, spot.y_m) for spot in spots]))
        bare = (preview.depth_m > 0) & ~ndimage.binary_dilation(
            preview.above_m > self.design.landmark_height_m
        )
        require(self._read(bare, self.geometry.in_picture(preview.place, offsets)).all())

    def open_ground(self, place: Pose2D, offsets: Offsets) -> NDArray[np.bool_]:
        return self.geometry.open_ground(place, offsets, self.design.slope_error)

    def beside_an_obstacle(self, place: Pose2D, offsets: Offsets) -> NDArray[np.bool_]:
        """Which spots are on open ground, and near enough to an obstacle that it may be their anchor."""
        fit = self.geometry.clearance_m(points_at(place, offsets)) <= self.design.anchor_m
        fit[fit] = self.open_ground(place, offsets[fit])
        return fit

    def bearings_deg(self, rng: np.random.Generator) -> NDArray[np.float64]:
        return rng.uniform(-0.5, 0.5, CANDIDATES) * self._viewer.optics.fov_deg

    def spots_ahead(self, rng: np.random.Generator) -> Offsets:
        near_m, far_m = sorted(self.design.marker_range_m)
        return polar(rng.uniform(near_m, far_m, CANDIDATES), self.bearings_deg(rng))

    def _near_landmarks_m(self, preview: Preview) -> NDArray[np.float64]:
        return np.asarray(
            preview.points_m[preview.landmarks & (preview.depth_m < self.design.parallax_reach_m)]
        )

    def _measurable(self, preview: Preview) -> Preview:
        """The preview with only those landmarks whose distance shows from where they meet the ground."""
        feet = offsets_from(preview.place, preview.points_m[preview.landmarks])
        landmarks = preview.landmarks.copy()
        landmarks[preview.landmarks] = self.geometry.seems_level(preview.place, feet, self.design.slope_error)
        return replace(preview, landmarks=landmarks)

    def _fork(self, before: Preview, routes: Sequence[Sequence[Pose2D]]) -> None:
        onward = dict.fromkeys(places[0] for places in routes if places)
        previews = [self.next_preview(before, place) for place in onward]
        self.require_distinct([before, *previews])
        for preview in previews:
            self._fork(preview, [places[1:] for places in routes if places[0] == preview.place])

    def _read(self, layer: NDArray[Any], pixels: Pixels) -> NDArray[np.float64]:
        """The layer's values at these pixels, or 0 outside the frame."""
        height, width = layer.shape
        inside, values = self.geometry.in_frame(pixels), np.zeros(len(pixels))
        where = pixels[inside] * width + complex(width, height) / 2
        values[inside] = layer[where.imag.astype(int), where.real.astype(int)]
        return values
