"""Exact statistics of any number of rows in constant memory. The rows are kept on disk."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proctor.datasets.stats import QUANTILES

_VALUES_AT_ONCE = 2**16
_SIGN = np.uint64(1 << 63)

type Summary = dict[str, NDArray[Any]]
"""Each statistic, with a value for each dimension."""


def summarise(values: NDArray[Any]) -> Summary:
    """The statistics of an array of rows x dimensions that fits in memory."""
    values = values.astype(np.float64)
    quantiles = np.quantile(values, list(QUANTILES.values()), axis=0)
    moments = {"min": values.min(0), "max": values.max(0), "mean": values.mean(0), "std": values.std(0)}
    return moments | dict(zip(QUANTILES, quantiles, strict=True))


class Column:
    """One feature's values in every frame, kept in a scratch file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._rows = self._width = 0

    def add(self, values: NDArray[Any]) -> None:
        with self._path.open("ab") as file:
            file.write(values.astype(np.float64).tobytes())
        self._rows, self._width = self._rows + len(values), values.shape[1]

    def summary(self) -> Summary:
        """What `summarise` would give for all the rows at once."""
        mean = sum(block.sum(0) for block in self._blocks()) / self._rows
        variance = sum(((block - mean) ** 2).sum(0) for block in self._blocks()) / self._rows
        ranks = np.array(list(QUANTILES.values())) * (self._rows - 1)
        found = self._ranked([0, self._rows - 1, *map(math.floor, ranks), *map(math.ceil, ranks)])
        below, above = np.split(found[2:], 2)
        quantiles = below + (above - below) * (ranks % 1)[:, None]
        moments = {"min": found[0], "max": found[1], "mean": np.asarray(mean), "std": np.sqrt(variance)}
        return moments | dict(zip(QUANTILES, quantiles, strict=True))

    def _ranked(self, ranks: list[int]) -> NDArray[np.float64]:
        """The values at these places in sorted order, by radix selection: each pass settles one more byte."""
        remaining = np.repeat(np.array(ranks)[:, None], self._width, axis=1)
        prefixes = np.zeros(remaining.shape, dtype=np.uint64)
        for shift in range(56, -1, -8):
            distinct, which = np.unique(prefixes, axis=0, return_inverse=True)
            counts = np.zeros((len(distinct), self._width * 256), dtype=np.int64)
            for block in self._blocks():
                bits = block.view(np.uint64)
                sortable = np.where(bits & _SIGN, ~bits, bits | _SIGN)  # These sort as the floats do.
                keys = sortable >> np.uint64(shift)
                settled, bins = keys >> np.uint64(8), keys.astype(np.uint8) + 256 * np.arange(self._width)
                for tally, prefix in zip(counts, distinct, strict=True):
                    tally += np.bincount(bins[settled == prefix], minlength=len(tally))
            by_byte = counts.reshape(len(distinct), self._width, 256)[which.ravel()]
            passed = by_byte.cumsum(axis=2) <= remaining[..., None]
            remaining = remaining - (by_byte * passed).sum(axis=2)
            prefixes = prefixes << np.uint64(8) | passed.sum(axis=2).astype(np.uint64)
        return np.where(prefixes & _SIGN, prefixes ^ _SIGN, ~prefixes).view(np.float64)

    def _blocks(self) -> Iterator[NDArray[np.float64]]:
        size = max(_VALUES_AT_ONCE // self._width, 1) * self._width * 8
        with self._path.open("rb") as file:
            while block := file.read(size):
                yield np.frombuffer(block).reshape(-1, self._width)
