"""Bird's-eye pictures of a site, with north at the top, and marks drawn on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from proctor.core.navigation import Pose2D
from proctor.sim.splat.scene.overhead import scale_bar_m
from proctor.sim.splat.walking.geometry import heading_deg, moved
from proctor.sim.splat.walking.site import Site

_MARKS_ACROSS = 40
_OUTLINE = "white"


@dataclass(frozen=True, eq=False)
class BirdsEye:
    """A map picture of a site, with its extent in metres. Marks are drawn in place, and scale with it."""

    image: Image.Image
    extent_m: tuple[float, float, float, float]
    """West, east, south and north."""

    @classmethod
    def of(cls, site: Site) -> Self:
        """A map of the whole site."""
        grid = site.overhead.grid
        (west, south), (rows, columns) = grid.corner_m, grid.shape
        extent_m = west, west + columns * grid.cell_m, south, south + rows * grid.cell_m
        return cls(Image.fromarray(site.overhead.pixels[::-1]), extent_m)

    def around(self, places: Sequence[Pose2D], margin_m: float, side_px: int) -> Self:
        """A new, square picture that holds the places. It is grey beyond the site."""
        points = np.array([(place.x_m, place.y_m) for place in places])
        x_m, y_m = ((points.min(axis=0) + points.max(axis=0)) / 2).tolist()
        half_m = float(np.ptp(points, axis=0).max()) / 2 + margin_m
        west, east, south, north = x_m - half_m, x_m + half_m, y_m - half_m, y_m + half_m
        box = *self.pixel(Pose2D(x_m=west, y_m=north)), *self.pixel(Pose2D(x_m=east, y_m=south))
        image = self.image.transform(
            (side_px, side_px), Image.Transform.EXTENT, box, Image.Resampling.BICUBIC, fillcolor="#d9d9d9"
        )
        return type(self)(image, (west, east, south, north))

    def pixel(self, place: Pose2D) -> tuple[float, float]:
        """The column and row of a place."""
        west, east, south, north = self.extent_m
        across, down = (place.x_m - west) / (east - west), (north - place.y_m) / (north - south)
        return across * self.image.width, down * self.image.height

    def line(self, route: Sequence[Pose2D], colour: str) -> None:
        points = [self.pixel(place) for place in route]
        for fill, share in ((_OUTLINE, 0.6), (colour, 0.35)):
            ImageDraw.Draw(self.image).line(points, fill, max(1, round(share * self._mark_px)), "curve")

    def dot(self, place: Pose2D, colour: str, label: str = "") -> None:
        """Draws a dot. The label is one letter or digit."""
        pen, centre = ImageDraw.Draw(self.image), self.pixel(place)
        pen.circle(centre, self._mark_px, colour, _OUTLINE, 2)
        pen.text(centre, label, _OUTLINE, ImageFont.load_default(1.4 * self._mark_px), "mm")

    def arrow(self, place: Pose2D, colour: str) -> None:
        """Draws an arrow along the pose's heading."""
        mark_m = (self.extent_m[1] - self.extent_m[0]) / _MARKS_ACROSS
        shape = ((0, 2.3), (140, 1.3), (180, 0.45), (220, 1.3))
        points = [self.pixel(moved(place, heading_deg(place) + turn, size * mark_m)) for turn, size in shape]
        ImageDraw.Draw(self.image).polygon(points, colour, _OUTLINE, 2)

    def scale_bar(self) -> None:
        across_m, mark_px = self.extent_m[1] - self.extent_m[0], self._mark_px
        bar_m = scale_bar_m(across_m)
        pen, row = ImageDraw.Draw(self.image), self.image.height - mark_px
        right = mark_px + bar_m / across_m * self.image.width
        pen.rectangle((mark_px, row - mark_px / 2, right, row), "black", _OUTLINE)
        font = ImageFont.load_default(1.4 * mark_px)
        pen.text(
            (mark_px, row - mark_px),
            f"{bar_m:g} m",
            "black",
            font,
            "ls",
            stroke_width=2,
            stroke_fill=_OUTLINE,
        )

    @property
    def _mark_px(self) -> float:
        return self.image.width / _MARKS_ACROSS
