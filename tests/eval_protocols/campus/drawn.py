"""Small areas drawn by hand."""

import numpy as np

from proctor.core import registry
from proctor.core.navigation import Pose2D
from proctor.core.utils.nested import merged
from proctor.eval_protocols.campus.nav.settings import NavSettings
from proctor.sim.splat.scene.ground import Grid
from proctor.sim.splat.walking.area import WalkableArea


def at(x_m, y_m, heading_deg=0):
    return Pose2D(x_m=x_m, y_m=y_m, heading_deg=heading_deg)


def field(*walls):
    """40 m square about the origin. A wall is its west, east, south and north, in whole quarter metres."""
    grid = Grid((-20, -20), (160, 160))
    x, y = np.moveaxis(grid.centres_m(), -1, 0)
    free = np.ones(grid.shape, bool)
    for west, east, south, north in walls:
        free &= ~((west < x) & (x < east) & (south < y) & (y < north))
    return WalkableArea(grid, free)


_DEFAULTS = registry.defaults("protocol", "campus_nav")


def settings(**changes):
    return NavSettings(**merged(_DEFAULTS, changes))
