"""`proctor splat render`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from proctor.core.errors import ProctorError
from proctor.sim.splat.camera import PinholeCamera
from proctor.sim.splat.gaussians import Gaussians
from proctor.sim.splat.rendering import check_device, open_renderer
from proctor.sim.splat.source import source_of


@dataclass(frozen=True, eq=False)
class SplatPicture:
    """A rendered view of a splat scene."""

    pixels: NDArray[np.uint8]
    """H x W x RGB, over black or the campus's sky."""
    alpha: NDArray[np.float32]
    """H x W: how much of each pixel the scene covers."""
    depth: NDArray[np.float32]
    """H x W, along the line of sight and in the file's units. It is 0 where nothing is seen."""
    gaussians: int
    notes: tuple[str, ...]


def render_splat(
    file: str | Path,
    *,
    eye: Sequence[float],
    target: Sequence[float],
    up: Sequence[float] | None = None,
    fov_y: float = 60,
    size: tuple[int, int] = (640, 480),
    out: str | Path | None = None,
    device: str = "cpu",
    spz_axes: str = "rub",
    level: int | None = None,
) -> SplatPicture:
    """Draw a splat scene, and save the picture if `out` names a PNG.

    Points are in the file's own frame and units, with an SPZ turned to match PLY. `fov_y` is in degrees, and
    `size` is width, then height. `up` is 0,-1,0 unless given, or 0,0,1 if `file` is "campus". `level` is a
    streamed SOG's level of detail, and is by default the finest that can be read.
    """
    source = source_of(file, spz_axes, level)
    camera = PinholeCamera.look_at(eye, target, source.up if up is None else up, fov_y_deg=fov_y, size=size)
    if out is not None and Path(out).suffix.lower() != ".png":
        raise ProctorError(f"The picture is a PNG, and cannot be saved as {out}. Give a name ending in .png.")
    check_device(device)
    loaded = source.load()
    (view,) = open_renderer(loaded.gaussians, device).render([camera], source.background)
    pixels = view.pixels()
    if out is not None:
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(out)
    notes = loaded.notes if view.alpha.any() else (*loaded.notes, _where_to_look(loaded.gaussians))
    return SplatPicture(pixels, view.alpha, view.depth, len(loaded.gaussians), notes)


def _where_to_look(gaussians: Gaussians) -> str:
    low, middle, high = (
        ",".join(f"{value:.4g}" for value in corner)
        for corner in np.percentile(gaussians.means, (5, 50, 95), 0)
    )
    return f"Nothing is in view. Most of the scene lies from {low} to {high}, so try the target {middle}."
