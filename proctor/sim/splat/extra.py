"""The packages that the base install lacks."""

from proctor.core.utils.extras import require


def require_splat_extra() -> None:
    require("splat", "numba", "gsply", "imagecodecs", "zstandard")
