"""Small, quick looks at a scene, which tell whether a question asked there could be answered."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from proctor.core.travel import Place
from proctor.eval_protocols.campus.qa.design import Design
from proctor.eval_protocols.campus.qa.geometry import Geometry, Pixels
from proctor.eval_protocols.campus.qa.moves import Offsets, offsets_from, polar
from proctor.sim.splat.walking.viewing import Viewer, ViewTest

CANDIDATES = 200
"""Spots are drawn this many at a time."""
_GLANCE_PX = 64
_SOLID_ALPHA = 0.8
_SAME_DEPTH = 0.2


class UnfitError(Exception):
    """No fair question can be asked here. Try another place."""


def require(condition: object) -> None:
    if not condition:
        raise UnfitError


def first(candidates: NDArray[Any], fit: NDArray[np.bool_]) -> Any:
    require(fit.any())
    return candidates[fit.argmax()].item()


@dataclass(frozen=True, eq=False)
class Glance:
    place: Place
    colour: NDArray[np.float32]
    depth_m: NDArray[np.float32]
    """0 where nothing solid is within reach."""
    points_m: NDArray[np.float64]
    landmarks: NDArray[np.bool_]
    """The pixels that show something standing above the ground."""


class Scout:
    """Its checks raise `UnfitError`. The CPU draws its glances, so no plan depends on the device."""

    def __init__(self, viewer: Viewer, test: ViewTest, design: Design) -> None:
        self.site, self.design, self._test = viewer.site, design, test
        self.geometry = Geometry(viewer.site, viewer.optics)
        height = round(_GLANCE_PX * viewer.optics.height / viewer.optics.width)
        small = viewer.optics.model_copy(update={"width": _GLANCE_PX, "height": max(2, height)})
        self._viewer = Viewer(viewer.site, small)

    def look(self, place: Place) -> Glance:
        """A well-reconstructed view, with something in it to steer by."""
        require(self._viewer.is_well_reconstructed(place, self._test))
        scale, camera = self.site.scene.frame.metres_per_unit, self._viewer.camera(place)
        (view,) = self._viewer.render([replace(camera, far=self.design.landmark_reach_m / scale)])
        depth_m = view.depth * np.float32(scale) * (view.alpha > _SOLID_ALPHA)
        points_m = self.geometry.unproject(place, depth_m)
        above_m = points_m[..., 2] - self.geometry.heights_m(points_m[..., :2])
        landmarks = (depth_m > 0) & (above_m > self.design.landmark_height_m)
        require(landmarks.mean() >= self.design.least_landmarks)
        return Glance(place, view.colour, depth_m, points_m, landmarks)

    def follow(self, before: Glance, place: Place) -> Glance:
        """A view that has near landmarks in common with the one before, so that the move between shows."""
        near = before.landmarks & (before.depth_m < self.design.parallax_reach_m)
        pixels, depth_m = self.geometry.project(place, before.points_m[near])
        enough = self.design.least_shared * near.size
        require(self.geometry.in_frame(pixels).sum() >= enough)
        after = self.look(place)
        require((abs(self._read(after.depth_m, pixels) / depth_m - 1) < _SAME_DEPTH).sum() >= enough)
        return after

    def walk(self, places: Sequence[Place]) -> None:
        require(all(self.site.area.is_clear(*leg) for leg in pairwise(places)))

    def branch_out(self, routes: Sequence[Sequence[Place]], *, to_scale: bool = False) -> None:
        """Routes from one start. Each can be walked and followed by eye, and every fork can be seen."""
        require(all(self.site.is_trusted(place) for places in routes for place in places))
        for places in routes:
            self.walk(places)
        start = self.look(routes[0][0])
        self._fork(self._measurable(start) if to_scale else start, [places[1:] for places in routes])

    def tell_apart(self, glances: Iterable[Glance]) -> None:
        for one, other in combinations(glances, 2):
            changed = abs(one.colour - other.colour).max(axis=2) > self.design.visible_change
            require(changed.mean() >= self.design.least_difference)

    def show(self, glance: Glance, spots: Sequence[Place]) -> None:
        """The picture has bare ground at each spot: no hole, foliage or floater."""
        offsets = offsets_from(glance.place, np.array([(spot.x_m, spot.y_m) for spot in spots]))
        bare = (glance.depth_m > 0) & ~ndimage.binary_dilation(glance.landmarks)
        require(self._read(bare, self.geometry.in_picture(glance.place, offsets)).all())

    def open_ground(self, place: Place, offsets: Offsets) -> NDArray[np.bool_]:
        return self.geometry.open_ground(place, offsets, self.design.slope_error)

    def bearings_deg(self, rng: np.random.Generator) -> NDArray[np.float64]:
        return rng.uniform(-0.5, 0.5, CANDIDATES) * self._viewer.optics.fov_deg

    def spots_ahead(self, rng: np.random.Generator) -> Offsets:
        near_m, far_m = sorted(self.design.marker_range_m)
        return polar(rng.uniform(near_m, far_m, CANDIDATES), self.bearings_deg(rng))

    def _measurable(self, glance: Glance) -> Glance:
        """With only those landmarks whose distance can be told from where they meet the ground."""
        feet = offsets_from(glance.place, glance.points_m[glance.landmarks])
        landmarks = glance.landmarks.copy()
        landmarks[glance.landmarks] = self.geometry.seems_level(glance.place, feet, self.design.slope_error)
        return replace(glance, landmarks=landmarks)

    def _fork(self, before: Glance, routes: Sequence[Sequence[Place]]) -> None:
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
