"""Where the table is in a camera's picture, from the mat's four marks.

Pixels are measured from the picture's top left corner, so the first pixel's centre is at (0.5, 0.5).
"""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from proctor.core.errors import ProctorError
from proctor.core.mat import MARKS_M

type Array = NDArray[np.float64]
type Size = tuple[int, int]
"""Width and height."""

# As fractions of the picture's width.
_MIN_SPACING = 0.04
_CLICK_ERROR = 0.002
_MAX_FIT_ERROR = 0.012
_FOCAL_LENGTHS = np.geomspace(0.35, 3.0, 12)


@dataclass(frozen=True)
class Projection:
    """The mapping from points on or above the table to a camera's pixels."""

    matrix: Array
    """3 x 4, from metres to pixels.

    It is exact at the marks, and assumes a pinhole camera above the table.
    """

    @classmethod
    def through(cls, marks_px: ArrayLike, size: Size) -> "Projection":
        marks = np.asarray(marks_px, float)
        flat = homography(marks)
        camera, _ = _nearest_camera(marks, size)
        middle = (*np.mean(MARKS_M, axis=0), 1)
        upwards = camera[:, 2] * (flat[2] @ middle) / (camera[2, [0, 1, 3]] @ middle)
        return cls(np.insert(flat, 2, upwards, axis=1))

    @property
    def flat(self) -> Array:
        """The homography of the table top."""
        return self.matrix[:, [0, 1, 3]]

    def pixels(self, points_m: ArrayLike, height_m: float = 0.0) -> Array:
        points = np.asarray(points_m, float)
        return mapped(self.matrix, np.insert(points, 2, height_m, axis=-1))


def mapped(matrix: Array, points: ArrayLike) -> Array:
    scaled: Array = np.asarray(points, float) @ matrix[:, :-1].T + matrix[:, -1]
    return scaled[..., :2] / scaled[..., 2:]


def homography(marks_px: Array) -> Array:
    rows = []
    for (x, y), (u, v) in zip(MARKS_M, marks_px, strict=True):
        rows += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    return np.append(np.linalg.solve(rows, marks_px.ravel()), 1).reshape(3, 3)


def check_outline(marks_px: Array, size: Size) -> None:
    """Refuse clicks that no view from above the table could give, whatever the lens."""
    for number, mark in enumerate(marks_px, 1):
        if not ((mark >= 0) & (mark <= size)).all():
            raise ProctorError(f"Click {number} is outside the picture. The camera must see all four marks.")
    for (first, a), (second, b) in combinations(enumerate(marks_px, 1), 2):
        if math.dist(a, b) < _MIN_SPACING * size[0]:
            raise ProctorError(f"Clicks {first} and {second} are in the same place. Click each mark once.")
    points = marks_px @ (1, 1j)
    before, after = np.roll(points, 1), np.roll(points, -1)
    bulges_px = ((after - points) * np.conj(points - before)).imag / np.abs(after - before)
    if np.abs(bulges_px).min() < _MIN_SPACING * size[0] / 2:
        raise ProctorError("Three clicks are in a line. Click the four marks, or raise the camera.")
    if (bulges_px < 0).all():
        raise ProctorError(
            "The clicks run anticlockwise. Click marks 1 to 4 in order; if you did, the camera's picture is "
            "mirrored, so turn its mirroring off."
        )
    if (bulges_px < 0).any():
        raise ProctorError("The clicks do not go round the mat. Click marks 1 to 4 in order.")


def check_shape(marks_px: Array, size: Size) -> None:
    """Refuse clicks that no camera could have seen.

    Any four points have a homography, but only the right four, in order, fit a camera.
    """
    own, *others = (_nearest_camera(np.roll(marks_px, turn, axis=0), size)[1] for turn in range(4))
    if min(others) < _MAX_FIT_ERROR and own > 2 * min(others) + _CLICK_ERROR:
        raise ProctorError(
            f"The first click seems to be on mark {others.index(min(others)) + 2}. "
            "Begin at mark 1, behind the robot on its right."
        )
    if own > _MAX_FIT_ERROR:
        raise ProctorError(
            "The clicks do not have the shape of the mat's marks. Click the centres of marks 1 to 4, and "
            "check that the mat lies flat and that its pages are joined in the right order."
        )


def _nearest_camera(marks_px: Array, size: Size) -> tuple[Array, float]:
    """The pinhole camera that best explains the marks, and its error as a fraction of the width."""
    marks_m = np.insert(np.array(MARKS_M), 2, 0, axis=1)

    def lens(focal: float) -> Array:
        return np.array([[focal * size[0], 0, size[0] / 2], [0, focal * size[0], size[1] / 2], [0, 0, 1]])

    def camera(unknowns: Array) -> Array:
        turn = Rotation.from_rotvec(unknowns[:3]).as_matrix()
        return lens(unknowns[6]) @ np.column_stack([turn, unknowns[3:6]])

    def errors(unknowns: Array) -> Array:
        return (mapped(camera(unknowns), marks_m) - marks_px).ravel() / size[0]

    def guess(focal: float) -> Array:
        pose = np.linalg.solve(lens(focal), homography(marks_px))
        x, y, origin = (pose / np.linalg.norm(pose[:, :2], axis=0).mean()).T
        left, _, right = np.linalg.svd(np.column_stack([x, y, np.cross(x, y)]))
        return np.array([*Rotation.from_matrix(left @ right).as_rotvec(), *origin, focal])

    start = min(map(guess, _FOCAL_LENGTHS), key=lambda unknowns: float(np.linalg.norm(errors(unknowns))))
    bounds = ([-np.inf] * 6 + [0.99 * _FOCAL_LENGTHS[0]], [np.inf] * 6 + [1.01 * _FOCAL_LENGTHS[-1]])
    fit = least_squares(errors, start, bounds=bounds, max_nfev=30)
    return camera(fit.x), float(np.linalg.norm(fit.fun))
