"""The camera that a scene is rendered with. Its axes are gsplat's: x right, y down, z forward."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from proctor.core.errors import ProctorError
from proctor.sim.splat.gaussians import MAX_MAGNITUDE

MAX_SIDE_PX = 8192


@dataclass(frozen=True, eq=False)
class PinholeCamera:
    """A pinhole or orthographic camera, in the scene's own frame and units.

    Pixels are square, with their centres at +0.5.
    """

    eye: NDArray[np.float64]
    rotation: NDArray[np.float64]
    """World to camera: its rows are right, down and forward."""
    focal_px: float
    """For an orthographic camera, pixels per unit."""
    width: int
    height: int
    orthographic: bool = False
    near: float = 0.01
    far: float = 1e10
    """A Gaussian is drawn if the depth of its centre is from `near` to `far`."""

    def __post_init__(self) -> None:
        if not (0 < self.width <= MAX_SIDE_PX and 0 < self.height <= MAX_SIDE_PX):
            raise ProctorError(
                f"Cannot draw {self.width}x{self.height} pixels. Give each side from 1 to {MAX_SIDE_PX}."
            )
        if not 0 < self.near <= self.far:
            raise ProctorError(
                f"Cannot draw depths from {self.near:g} to {self.far:g}. Give 0 < near <= far."
            )

    @classmethod
    def look_at(
        cls, eye: ArrayLike, target: ArrayLike, up: ArrayLike, *, fov_y_deg: float, size: tuple[int, int]
    ) -> Self:
        """A pinhole camera. `size` is width, then height."""
        if not 0 < fov_y_deg < 180:
            raise ProctorError(f"The field of view is {fov_y_deg:g}. Give degrees, above 0 and below 180.")
        focal_px = size[1] / 2 / math.tan(math.radians(fov_y_deg) / 2)
        return cls(*_pose(eye, target, up), focal_px, *size)

    @classmethod
    def parallel(
        cls, eye: ArrayLike, target: ArrayLike, up: ArrayLike, *, px_per_unit: float, size: tuple[int, int]
    ) -> Self:
        """An orthographic camera, as for a map. `up` is the direction of the picture's top."""
        return cls(*_pose(eye, target, up), px_per_unit, *size, orthographic=True)

    def project(self, points: ArrayLike) -> NDArray[np.float64]:
        """The column, row and depth of each of ... x 3 points."""
        seen = (np.asarray(points, np.float64) - self.eye) @ self.rotation.T
        depth = seen[..., 2:]
        flat = seen[..., :2] if self.orthographic else seen[..., :2] / depth
        return np.concatenate([flat * self.focal_px + (self.width / 2, self.height / 2), depth], axis=-1)


def _pose(
    eye: ArrayLike, target: ArrayLike, up: ArrayLike
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    position = _vector("eye", eye)
    forward, upward = _vector("target", target) - position, _vector("up", up)
    if not forward.any():
        raise ProctorError("The eye and the target are the same point. Move one of them.")
    forward /= np.linalg.norm(forward)
    right = np.cross(forward, upward)
    if np.linalg.norm(right) <= 1e-9 * np.linalg.norm(upward):
        raise ProctorError("Up is zero, or along the line of sight. Give the direction of the picture's top.")
    right /= np.linalg.norm(right)
    return position, np.stack([right, np.cross(forward, right), forward])


def _vector(name: str, value: ArrayLike) -> NDArray[np.float64]:
    vector = np.array(value, np.float64)
    if vector.shape != (3,) or not (abs(vector) < MAX_MAGNITUDE).all():
        raise ProctorError(
            f"The {name} is {vector.tolist()}. Give three finite numbers, under {MAX_MAGNITUDE:g}."
        )
    return vector
