"""The inputs of pose optimisation: pictures at several resolutions, and the 3D points that they show."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from proctor.core.chat import Picture
from proctor.core.navigation import Pose2D
from proctor.sim.splat.rendering.views import RenderedView
from proctor.sim.splat.scene.ground import Ground
from proctor.sim.splat.walking.geometry import heading_deg
from proctor.sim.splat.walking.viewing import Viewer

type Floats = NDArray[np.float64]
type Pose = NDArray[np.float64]
"""x and y in metres, and the heading in radians."""

_BLUR_PX = 0.8
NEAREST_M, _SKY_M = 0.3, 1000.0
_FAINT = 0.005
"""A change of colour from one pixel to the next that is about as large as JPEG's noise."""
_PATCH_PX = 7


@dataclass(frozen=True)
class SearchScene:
    """The scene as pose optimisation uses it: a renderer, the ground and the camera's parameters."""

    render: Callable[[Pose2D], RenderedView]
    """Renders from a level camera, with depth in metres."""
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


def pose_of(place: Pose2D) -> Pose:
    return np.array([place.x_m, place.y_m, np.radians(heading_deg(place))])


def place_of(pose: Pose) -> Pose2D:
    return Pose2D(x_m=pose[0], y_m=pose[1], heading_deg=np.degrees(pose[2]) % 360)


@dataclass(frozen=True)
class Resolution:
    """The size of one level of the image pyramid, and how densely points are sampled from it."""

    width_px: int
    block_px: int
    """One point is taken from each square of this side."""


COARSE, MEDIUM, FINE = Resolution(48, 2), Resolution(80, 3), Resolution(160, 4)


@dataclass(frozen=True, eq=False)
class PyramidLevel:
    """A downscaled and smoothed picture.

    A ray's slopes are how far it goes right and down, per unit ahead.
    """

    colour: Floats
    focal_px: Floats

    @classmethod
    def of(cls, image: Image.Image, focal_px: float, resolution: Resolution) -> Self:
        width = min(resolution.width_px, image.width)
        size = width, max(resolution.block_px, round(width * image.height / image.width))
        small = np.asarray(image.resize(size, Image.Resampling.BILINEAR), np.float64) / 255
        smooth = ndimage.gaussian_filter(small, _BLUR_PX, mode="nearest", axes=(0, 1))
        return cls(smooth, focal_px * np.divide(size, image.size))

    @property
    def size(self) -> NDArray[np.intp]:
        return np.array(self.colour.shape[1::-1])

    @cached_property
    def layers(self) -> Floats:
        """H x W x 3 x RGB: the colour, and its change with each of the two slopes."""
        down, right = np.gradient(self.colour, axis=(0, 1))
        return np.stack([self.colour, right * self.focal_px[0], down * self.focal_px[1]], axis=2)

    def sample(self, slopes: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """The layers at each of ... x 2 slopes, and whether it is in the picture."""
        last = self.size - 1
        pixels = slopes * self.focal_px + last / 2
        inside = (pixels >= 0) & (pixels <= last)
        pixels = pixels.clip(0, last - 1e-6)
        corners = pixels.astype(np.intp)
        shares = (pixels - corners)[..., None, None]
        across, down = shares[..., 0, :, :], shares[..., 1, :, :]
        first, flat = corners[..., 1] * self.size[0] + corners[..., 0], self.layers.reshape(-1, 3, 3)
        upper, lower = (
            flat.take(left, axis=0) * (1 - across) + flat.take(left + 1, axis=0) * across
            for left in (first, first + self.size[0])
        )
        return upper + down * (lower - upper), inside[..., 0] & inside[..., 1]


@dataclass(frozen=True, eq=False)
class ScenePoints:
    """3D points of the scene, each with the colour and colour gradients at which it was seen."""

    positions_m: Floats
    layers: Floats
    """N x 3 x RGB, as in a `PyramidLevel`."""

    def sharpest(self, share: float) -> Self:
        order = np.argsort(-_contrast(self.layers), kind="stable")
        kept = order[: round(share * len(order))]
        return type(self)(self.positions_m[kept], self.layers[kept])


class Keyframe:
    """One rendered view. Its depth lets it predict the views from nearby poses."""

    def __init__(self, scene: SearchScene, pose: Pose) -> None:
        view = scene.render(place_of(pose))
        self.pose = pose
        # As a JPEG, like the goal image, whose colours bleed enough to matter in a small picture.
        self._image = Picture.of(Image.fromarray(view.pixels())).image()
        self._focal_px = scene.focal_px
        self._eye_m = scene.eyes_m(pose[:2])
        depth_m = np.where(view.alpha > 0.5, view.depth.clip(NEAREST_M, _SKY_M), _SKY_M)
        self._nearness = Image.fromarray((1 / depth_m).astype(np.float32))

    def level(self, resolution: Resolution) -> PyramidLevel:
        return PyramidLevel.of(self._image, self._focal_px, resolution)

    def points(self, resolution: Resolution) -> ScenePoints:
        """The point of highest contrast in each block. Using blocks spreads the points over near and far."""
        level = self.level(resolution)
        rows, columns = _best_of_blocks(_contrast(level.layers), resolution.block_px)
        nearness = np.asarray(self._nearness.resize(level.size.tolist(), Image.Resampling.BOX), np.float64)
        # An outline moves with the nearer of its two sides.
        nearest, farthest = ndimage.maximum_filter(nearness, 3), ndimage.minimum_filter(nearness, 3)
        depth_m = 1 / np.where(nearest > 2 * farthest, nearest, nearness)[rows, columns]
        right, down = ((np.c_[columns, rows] - (level.size - 1) / 2) / level.focal_px).T
        cos, sin = np.cos(self.pose[2]), np.sin(self.pose[2])
        rays = np.c_[cos + right * sin, sin - right * cos, -down]
        return ScenePoints(self._eye_m + rays * depth_m[:, None], level.layers[rows, columns])


def agreement(one: PyramidLevel, other: PyramidLevel) -> float:
    """How alike two pictures are: 1 for the same picture, and about 0 for unrelated ones.

    Every textured patch has the same weight, so that a skyline cannot outweigh the nearby ground.
    """
    texture = ndimage.uniform_filter(_contrast(one.layers) + _contrast(other.layers), _PATCH_PX)
    shared = texture - ndimage.uniform_filter(_contrast(one.layers - other.layers), _PATCH_PX)
    total = texture + (_FAINT * one.focal_px[0]) ** 2
    return float((shared / total).sum() / ((texture / total).sum() + 1))


def _contrast(layers: Floats) -> Floats:
    return np.asarray((layers[..., 1:, :] ** 2).sum(axis=(-2, -1)))


def _best_of_blocks(values: Floats, side: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    high, wide = values.shape[0] // side, values.shape[1] // side
    squares = values[: high * side, : wide * side].reshape(high, side, wide, side).swapaxes(1, 2)
    blocks = squares.reshape(high, wide, -1)
    rows, columns = np.divmod(blocks.argmax(axis=2), side) + side * np.indices((high, wide))
    plain = blocks.max(axis=2) < 1e-4
    return rows[~plain], columns[~plain]
