"""The three sets of coordinates of a prepared scene.

The *file's* are the Gaussians' own, which never change. The *map's* are level, with z up, and still in the
file's units, so they do not depend on the scale. The *world's* are the map's in metres.
"""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import PositiveFloat

from proctor.core.values import Frozen

type Vector = tuple[float, float, float]


def level_axes(up: ArrayLike) -> NDArray[np.float64]:
    """Rows x, y and z of a right-handed frame with that z. Its x follows the file's, unless that is steep."""
    z = np.asarray(up, np.float64) / np.linalg.norm(up)
    y = np.cross(z, (1, 0, 0) if abs(z[0]) < 0.9 else (0, 1, 0))
    y = y / np.linalg.norm(y)
    return np.stack([np.cross(y, z), y, z])


class SceneFrame(Frozen):
    up: Vector
    origin: Vector
    """Both are in the file's coordinates."""
    low: Vector
    high: Vector
    """The corners of the box that holds the scene, in the map's."""
    metres_per_unit: PositiveFloat

    @classmethod
    def around(cls, points: NDArray[np.float64], up: ArrayLike, across_m: float) -> Self:
        """Strays are left outside. The origin is the file's own, unless that is far away."""
        axes, middle = level_axes(up), np.median(points, axis=0)
        origin = middle * (np.linalg.norm(middle) > 10 * np.ptp(points, axis=0).max())
        low, high = np.percentile((points - origin) @ axes.T, (0.1, 99.9), axis=0)
        across = (high - low)[:2].max()
        margin = across * np.array([0.02, 0.02, 0.05])
        return cls(
            up=axes[2].tolist(),
            origin=origin.tolist(),
            low=(low - margin).tolist(),
            high=(high + margin).tolist(),
            metres_per_unit=across_m / across,
        )

    @property
    def axes(self) -> NDArray[np.float64]:
        """Turns a direction from the file's coordinates to the map's or the world's."""
        return level_axes(self.up)

    @property
    def box_m(self) -> NDArray[np.float64]:
        return np.multiply([self.low, self.high], self.metres_per_unit, dtype=np.float64)

    def to_world(self, points: ArrayLike) -> NDArray[np.float64]:
        return (np.asarray(points, np.float64) - self.origin) @ self.axes.T * self.metres_per_unit

    def to_file(self, points_m: ArrayLike) -> NDArray[np.float64]:
        """Where to put a camera's eye and target."""
        return np.asarray(np.asarray(points_m, np.float64) / self.metres_per_unit @ self.axes + self.origin)
