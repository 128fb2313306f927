"""The three coordinate frames of a prepared scene.

The *file* frame is the Gaussians' own, and never changes. The *map* frame is level, with z up, and is still
in the file's units, so it does not depend on the scale. The *world* frame is the map frame in metres.
"""

from functools import lru_cache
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


@lru_cache(16)
def _shared_axes(up: Vector) -> NDArray[np.float64]:
    """Every camera needs them, and they take longer to compute than a small picture takes to draw."""
    axes = level_axes(up)
    axes.flags.writeable = False
    return axes


class SceneFrame(Frozen):
    """The transform between a scene's file frame and its world frame, and the scene's bounding box."""

    up: Vector
    origin: Vector
    """`up` and `origin` are in the file frame."""
    low: Vector
    high: Vector
    """`low` and `high` are the corners of the scene's bounding box, in the map frame."""
    metres_per_unit: PositiveFloat

    @classmethod
    def around(cls, points: NDArray[np.float64], up: ArrayLike, across_m: float) -> Self:
        """A frame that fits the points, without outliers.

        It keeps the file's origin, unless that is far away.
        """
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
        """The rotation from the file frame to the map frame or the world frame. It is read-only."""
        return _shared_axes(self.up)

    @property
    def box_m(self) -> NDArray[np.float64]:
        return np.multiply([self.low, self.high], self.metres_per_unit, dtype=np.float64)

    def to_world(self, points: ArrayLike) -> NDArray[np.float64]:
        return (np.asarray(points, np.float64) - self.origin) @ self.axes.T * self.metres_per_unit

    def to_file(self, points_m: ArrayLike) -> NDArray[np.float64]:
        """Converts world points to the file frame, in which a camera's eye and target are given."""
        return np.asarray(np.asarray(points_m, np.float64) / self.metres_per_unit @ self.axes + self.origin)
