"""Shares the making of a plan's cases or questions among threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from proctor.core.utils.processes import collector_paused

_THREADS = 2
"""Previews are drawn without the GIL and take about half of the time, so more threads would only wait."""


def numbered[Item](make: Callable[[int], Item], count: int) -> list[Item]:
    """The items from number 0. Each must depend on its number alone. The first one's error is raised."""
    with collector_paused(), ThreadPoolExecutor(_THREADS, "planning") as pool:
        return list(pool.map(make, range(count)))
