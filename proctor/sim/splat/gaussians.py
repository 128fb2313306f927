"""A splat scene in memory, whatever file it came from."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SH_DC = 0.28209479177387814
"""A colour is 0.5 plus this times the first coefficient."""
MAX_SH_DEGREE = 4
MAX_MAGNITUDE = 1e18
"""Larger than any scene, and small enough that its square is still a float32."""


@dataclass(frozen=True)
class Gaussians:
    """The 3D Gaussians of a scene, in the file's own frame and units.

    A scene is never rotated, because that would spoil its view-dependent colours.
    """

    means: NDArray[np.float32]
    """N x 3."""
    quats: NDArray[np.float32]
    """N x 4, of unit length, with w first."""
    scales: NDArray[np.float32]
    """N x 3 standard deviations, not logarithms."""
    opacities: NDArray[np.float32]
    """N, from 0 to 1."""
    sh: NDArray[np.float32]
    """N x (degree + 1)² x RGB."""
    antialiased: bool = False

    def __len__(self) -> int:
        return len(self.means)

    @property
    def sh_degree(self) -> int:
        return math.isqrt(self.sh.shape[1]) - 1
