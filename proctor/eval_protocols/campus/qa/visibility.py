"""Small, quick looks at a scene, which tell whether a question asked there could be answered."""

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
"""From a picture's middle, in its widths: to the right, plus i times down."""

_BORDER = 0.05
_ROUGHNESS_M = 0.03
_ALONG_A_SIGHTLINE = np.linspace(0, 1, 64)

CANDIDATES = 200
"""Spots are drawn this many at a time."""
_GLANCE_PX = 64
_SOLID_ALPHA = 0.8
_SAME_DEPTH = 0.2


class Geometry:
    def __init__(self, site: Site, optics: Optics) -> None:
        self._site, self._optics, self._ground = site, optics, site.scene.ground
        self._focal = 0.5 / math.tan(math.radians(optics.fov_deg) / 2)

    def heights_m(self, points: NDArray[np.float64]) -> NDArray[np.float32]:
        return self._ground.height_m[self._ground.grid.cells(points)]

    def clearance_m(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """To the nearest obstacle. Within one, it is minus the distance to the nearest walkable ground."""
        return self._clearance_m[self._ground.grid.cells(points)]

    def unproject(self, place: Pose2D, depth_m: NDArray[np.float32]) -> NDArray[np.float64]:
        """What each pixel shows, in the world."""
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

    def seems_level(self, place: Pose2D, offsets: Offsets, slope_error: float) -> NDArray[np.bool_]:
        return np.asarray(abs(self.apparent(place, offsets) - offsets) <= slope_error * abs(offsets))

    def open_ground(self, place: Pose2D, offsets: Offsets, slope_error: float) -> NDArray[np.bool_]:
        """Which spots are in the frame, behind no obstacle or crest, and about where they seem to be."""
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
    def _clearance_m(self) -> NDArray[np.float64]:
        free, cells_to_zero = self._ground.walkable, ndimage.distance_transform_edt
        cells = np.where(free, cells_to_zero(free) - 0.5, 0.5 - cells_to_zero(~free))
        return np.asarray(cells * self._ground.grid.cell_m)


class UnfitError(Exception):
    """No fair question can be asked here. Try another place."""


def require(condition: object) -> None:
    if not condition:
        raise UnfitError


def first(candidates: NDArray[Any], fit: NDArray[np.bool_]) -> Any:
    require(fit.any())
    return candidates[fit.argmax()].item()


@dataclass(frozen=True, eq=False)
class Preview:
    place: Pose2D
    colour: NDArray[np.float32]
    depth_m: NDArray[np.float32]
    """0 where nothing solid is within reach."""
    points_m: NDArray[np.float64]
    landmarks: NDArray[np.bool_]
    """The pixels that show something standing above the ground."""


class VisibilityChecker:
    """Its checks raise `UnfitError`. The CPU draws its glances, so no plan depends on the device."""

    def __init__(self, viewer: Viewer, test: ViewTest, design: QuestionDesign) -> None:
        self.site, self.design, self._test = viewer.site, design, test
        self.geometry = Geometry(viewer.site, viewer.optics)
        height = round(_GLANCE_PX * viewer.optics.height / viewer.optics.width)
        small = viewer.optics.model_copy(update={"width": _GLANCE_PX, "height": max(2, height)})
        self._viewer = Viewer(viewer.site, small)

    def look(self, place: Pose2D) -> Preview:
        """A well-reconstructed view, with something in it to steer by."""
        require(self._viewer.is_well_reconstructed(place, self._test))
        scale, camera = self.site.scene.frame.metres_per_unit, self._viewer.camera(place)
        (view,) = self._viewer.render([replace(camera, far=self.design.landmark_reach_m / scale)])
        depth_m = view.depth * np.float32(scale) * (view.alpha > _SOLID_ALPHA)
        points_m = self.geometry.unproject(place, depth_m)
        above_m = points_m[..., 2] - self.geometry.heights_m(points_m[..., :2])
        landmarks = (depth_m > 0) & (above_m > self.design.landmark_height_m)
        require(landmarks.mean() >= self.design.least_landmarks)
        return Preview(place, view.colour, depth_m, points_m, landmarks)

    def follow(self, before: Preview, place: Pose2D) -> Preview:
        """A view that has near landmarks in common with the one before, so that the move between shows."""
        near = before.landmarks & (before.depth_m < self.design.parallax_reach_m)
        pixels, depth_m = self.geometry.project(place, before.points_m[near])
        enough = self.design.least_shared * near.size
        require(self.geometry.in_frame(pixels).sum() >= enough)
        after = self.look(place)
        require((abs(self._read(after.depth_m, pixels) / depth_m - 1) < _SAME_DEPTH).sum() >= enough)
        return after

    def walk(self, places: Sequence[Pose2D]) -> None:
        require(all(self.site.area.is_clear(*leg) for leg in pairwise(places)))

    def branch_out(self, routes: Sequence[Sequence[Pose2D]], *, to_scale: bool = False) -> None:
        """Routes from one start. Each can be walked and followed by eye, and every fork can be seen."""
        require(all(self.site.is_trusted(place) for places in routes for place in places))
        for places in routes:
            self.walk(places)
        start = self.look(routes[0][0])
        self._fork(self._measurable(start) if to_scale else start, [places[1:] for places in routes])

    def tell_apart(self, glances: Iterable[Preview]) -> None:
        for one, other in combinations(glances, 2):
            changed = abs(one.colour - other.colour).max(axis=2) > self.design.visible_change
            require(changed.mean() >= self.design.least_difference)

    def show(self, glance: Preview, spots: Sequence[Pose2D]) -> None:
        """The picture has bare ground at each spot: no hole, foliage or floater."""
        offsets = offsets_from(glance.place, np.array([(spot.x_m, spot.y_m) for spot in spots]))
        bare = (glance.depth_m > 0) & ~ndimage.binary_dilation(glance.landmarks)
        require(self._read(bare, self.geometry.in_picture(glance.place, offsets)).all())

    def open_ground(self, place: Pose2D, offsets: Offsets) -> NDArray[np.bool_]:
        return self.geometry.open_ground(place, offsets, self.design.slope_error)

    def bearings_deg(self, rng: np.random.Generator) -> NDArray[np.float64]:
        return rng.uniform(-0.5, 0.5, CANDIDATES) * self._viewer.optics.fov_deg

    def spots_ahead(self, rng: np.random.Generator) -> Offsets:
        near_m, far_m = sorted(self.design.marker_range_m)
        return polar(rng.uniform(near_m, far_m, CANDIDATES), self.bearings_deg(rng))

    def _measurable(self, glance: Preview) -> Preview:
        """With only those landmarks whose distance can be told from where they meet the ground."""
        feet = offsets_from(glance.place, glance.points_m[glance.landmarks])
        landmarks = glance.landmarks.copy()
        landmarks[glance.landmarks] = self.geometry.seems_level(glance.place, feet, self.design.slope_error)
        return replace(glance, landmarks=landmarks)

    def _fork(self, before: Preview, routes: Sequence[Sequence[Pose2D]]) -> None:
        onward = dict.fromkeys(places[0] for places in routes if places)
        glances = [self.follow(before, place) for place in onward]
        self.tell_apart([before, *glances])
        for glance in glances:
            self._fork(glance, [places[1:] for places in routes if places[0] == glance.place])

    def _read(self, layer: NDArray[Any], pixels: Pixels) -> NDArray[np.float64]:
        """0 outside the frame."""
        height, width = layer.shape
        inside, values = self.geometry.in_frame(pixels), np.zeros(len(pixels))
        where = pixels[inside] * width + complex(width, height) / 2
        values[inside] = layer[where.imag.astype(int), where.real.astype(int)]
        return values
