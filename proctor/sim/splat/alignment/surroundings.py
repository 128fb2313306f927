"""All that pose optimisation may know of a scene. The goal's place is not in it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from proctor.core.travel import Place
from proctor.sim.splat.rendering.views import View
from proctor.sim.splat.scene.ground import Ground
from proctor.sim.splat.walking.places import heading_deg
from proctor.sim.splat.walking.viewing import Viewer

type Floats = NDArray[np.float64]
type Pose = NDArray[np.float64]
"""x and y in metres, and the heading in radians."""


@dataclass(frozen=True)
class Surroundings:
    render: Callable[[Place], View]
    """From a level camera, with depth in metres."""
    ground: Ground
    eye_height_m: float
    focal_px: float

    @classmethod
    def of(cls, viewer: Viewer) -> Self:
        optics = viewer.optics
        focal_px = optics.width / 2 / float(np.tan(np.radians(optics.fov_deg) / 2))
        ground = viewer.site.scene.ground
        return cls(lambda place: viewer.views([place])[0], ground, optics.eye_height_m, focal_px)

    def eyes_m(self, places_m: Floats) -> Floats:
        """The camera's x, y and z at each of ... x 2 places."""
        grid = self.ground.grid
        cells = ((places_m - grid.corner_m) / grid.cell_m - 0.5).reshape(-1, 2).T[::-1]
        heights_m = ndimage.map_coordinates(self.ground.height_m, cells, order=1, mode="nearest")
        return np.concatenate([places_m, heights_m.reshape(*places_m.shape[:-1], 1) + self.eye_height_m], -1)


def pose_of(place: Place) -> Pose:
    return np.array([place.x_m, place.y_m, np.radians(heading_deg(place))])


def place_of(pose: Pose) -> Place:
    return Place(x_m=pose[0], y_m=pose[1], heading_deg=np.degrees(pose[2]) % 360)
