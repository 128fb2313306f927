"""Choosing cameras, and the statistics of their pictures over many episodes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proctor.core.errors import unknown
from proctor.datasets.tools.source import Dataset

MOMENTS = ("min", "max", "mean", "std")


def short_name(key: str) -> str:
    return key.removeprefix("observation.").removeprefix("images.")


def of_cameras(keys: Sequence[str]) -> list[str]:
    """The given camera features, and the recorder's timestamp columns for them."""
    return [*keys, *(f"{times}_ns.{short_name(key)}" for key in keys for times in ("captured", "hardware"))]


def chosen_cameras(dataset: Dataset, names: Sequence[str]) -> list[str]:
    """The feature keys of the named cameras, or of all cameras if none is named."""
    keys = {short_name(key): key for key in dataset.cameras}
    for name in names:
        if short_name(name) not in keys:
            raise unknown(f"camera of {dataset.root}:", name, keys)
    return [key for name, key in keys.items() if not names or name in map(short_name, names)]


class PooledImageStats:
    """One camera's image statistics, pooled over episodes.

    The extremes, mean and spread are exact. Quantiles cannot be pooled, so none are given.
    """

    def __init__(self) -> None:
        self._frames = 0
        self._sums: list[NDArray[np.float64]] = []

    def add(self, stats: Mapping[str, Any], frames: int) -> None:
        """Add the statistics of some frames. Any that lack a figure, or have other channels, are left out."""
        try:
            figures = np.array([np.ravel(stats[name]) for name in MOMENTS], np.float64)
        except (KeyError, TypeError, ValueError):
            return
        if self._sums and figures.shape[1] != len(self._sums[0]):
            return
        low, high, mean, std = figures[..., None, None]
        sums = self._sums or [low, high, 0 * mean, 0 * mean]
        total, squares = sums[2] + frames * mean, sums[3] + frames * (std**2 + mean**2)
        self._sums = [np.minimum(sums[0], low), np.maximum(sums[1], high), total, squares]
        self._frames += frames

    def __bool__(self) -> bool:
        return self._frames > 0

    def stats(self) -> dict[str, Any]:
        low, high, total, squares = self._sums
        mean = total / self._frames
        std = np.sqrt(np.maximum(squares / self._frames - mean**2, 0))
        pooled = {name: values.tolist() for name, values in zip(MOMENTS, (low, high, mean, std), strict=True)}
        return pooled | {"count": [self._frames]}
