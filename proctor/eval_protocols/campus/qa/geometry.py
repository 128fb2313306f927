"""Where spots on the ground lie in a picture, and which can be seen. Nothing here renders."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from proctor.core.travel import Place
from proctor.eval_protocols.campus.qa.moves import Offsets, offsets_from, points_at
from proctor.sim.splat.walking.site import Site
from proctor.sim.splat.walking.viewing import Optics

type Pixels = NDArray[np.complex128]
"""From a picture's middle, in its widths: to the right, plus i times down."""

_BORDER = 0.05
_ROUGHNESS_M = 0.03
_ALONG_A_SIGHTLINE = np.linspace(0, 1, 64)


class Geometry:
    def __init__(self, site: Site, optics: Optics) -> None:
        self._site, self._optics, self._ground = site, optics, site.scene.ground
        self._focal = 0.5 / math.tan(math.radians(optics.fov_deg) / 2)

    def heights_m(self, points: NDArray[np.float64]) -> NDArray[np.float32]:
        return self._ground.height_m[self._ground.grid.cells(points)]

    def clearance_m(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """To the nearest obstacle. Within one, it is minus the distance to the nearest walkable ground."""
        return self._clearance_m[self._ground.grid.cells(points)]

    def unproject(self, place: Place, depth_m: NDArray[np.float32]) -> NDArray[np.float64]:
        """What each pixel shows, in the world."""
        height, width = depth_m.shape
        rows, columns = np.indices((height, width)) + 0.5
        left, up = np.divide([width / 2 - columns, height / 2 - rows], width * self._focal)
        return np.dstack([points_at(place, depth_m * (1 + 1j * left)), self._eye_m(place) + up * depth_m])

    def project(self, place: Place, points_m: NDArray[np.float64]) -> tuple[Pixels, NDArray[np.float64]]:
        """Where each point of the world appears, and its depth."""
        seen, up_m = offsets_from(place, points_m), points_m[:, 2] - self._eye_m(place)
        depth_m = seen.real.clip(1e-6)
        return -self._focal * (seen.imag + 1j * up_m) / depth_m, depth_m

    def in_picture(self, place: Place, offsets: Offsets) -> Pixels:
        """Where each spot on the ground appears."""
        points = points_at(place, offsets)
        return self.project(place, np.column_stack([points, self.heights_m(points)]))[0]

    def in_frame(self, pixels: Pixels) -> NDArray[np.bool_]:
        half_height = self._optics.height / self._optics.width / 2
        return (abs(pixels.real) < 0.5 - _BORDER) & (abs(pixels.imag) < half_height - _BORDER)

    def apparent(self, place: Place, offsets: Offsets) -> Offsets:
        """Where the line of sight to each spot would meet level ground."""
        drop_m = self._eye_m(place) - self.heights_m(points_at(place, offsets))
        return np.asarray(offsets * self._optics.eye_height_m / drop_m.clip(1e-6))

    def seems_level(self, place: Place, offsets: Offsets, slope_error: float) -> NDArray[np.bool_]:
        return np.asarray(abs(self.apparent(place, offsets) - offsets) <= slope_error * abs(offsets))

    def open_ground(self, place: Place, offsets: Offsets, slope_error: float) -> NDArray[np.bool_]:
        """Which spots are in the frame, behind no obstacle or crest, and about where they seem to be."""
        fit = self._ground.trusted[self._ground.grid.cells(points_at(place, offsets))]
        fit &= self.in_frame(self.in_picture(place, offsets))
        fit &= self.seems_level(place, offsets, slope_error)
        sightlines = points_at(place, offsets[fit, None] * _ALONG_A_SIGHTLINE)
        ground_m, eye_m = self.heights_m(sightlines), self._eye_m(place)
        above_m = eye_m + (ground_m[:, -1:] - eye_m) * _ALONG_A_SIGHTLINE - ground_m
        fit[fit] = ((self.clearance_m(sightlines) > 0) & (above_m > -_ROUGHNESS_M)).all(axis=1)
        return fit

    def _eye_m(self, place: Place) -> float:
        return self._site.ground_height_m(place) + self._optics.eye_height_m

    @cached_property
    def _clearance_m(self) -> NDArray[np.float64]:
        free, cells_to_zero = self._ground.walkable, ndimage.distance_transform_edt
        cells = np.where(free, cells_to_zero(free) - 0.5, 0.5 - cells_to_zero(~free))
        return np.asarray(cells * self._ground.grid.cell_m)
