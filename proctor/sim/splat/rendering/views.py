"""The interface of a renderer, and the views that it returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from proctor.sim.splat.camera import PinholeCamera

type Colour = tuple[float, float, float]
BLACK: Colour = (0.0, 0.0, 0.0)
HALF_A_LEVEL = 1 / 512
"""The tolerance for pictures that are kept in 8 bits."""


@dataclass(frozen=True, eq=False)
class RenderedView:
    """The colour, alpha and depth images from one camera."""

    colour: NDArray[np.float32]
    """H x W x RGB, over the background. White is 1, and bright Gaussians may exceed it."""
    alpha: NDArray[np.float32]
    """H x W: how much of each pixel the scene covers."""
    depth: NDArray[np.float32]
    """H x W: the mean depth, along the camera's axis, of what the pixel shows. It is 0 where alpha is."""

    def pixels(self) -> NDArray[np.uint8]:
        """The colour as an 8-bit image."""
        levels = self.colour * np.float32(255)
        levels += 0.5
        return levels.clip(0, 255, out=levels).astype(np.uint8)


class Renderer(Protocol):
    """Renders views of one scene. It is built once for the scene, and threads may share it."""

    def render(
        self, cameras: Sequence[PinholeCamera], background: Colour = BLACK, *, tolerance: float = 0
    ) -> list[RenderedView]:
        """The renderer may leave out what is behind a pixel that lets no more than `tolerance` through."""
