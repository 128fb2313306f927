"""Checks that the packages of the `splat` extra are installed."""

from proctor.core.utils.extras import require


def require_splat_extra() -> None:
    require("splat", "numba", "gsply", "imagecodecs", "zstandard")
