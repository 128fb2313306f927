"""The statistics that LeRobot normalises with, updated at a constant cost per episode."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

MOST_VALUES = 4096
"""A servo has this many positions, so the quantiles of what a real arm measures stay exact."""
QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}


@dataclass(frozen=True, slots=True)
class Distribution:
    """The distribution of one joint, colour channel or counter.

    The mean, variance and extremes are always exact.

    So are the quantiles, until a merge leaves over `MOST_VALUES` distinct values. Those are then rounded down
    to multiples of `step`, a power of two. Each such grid contains every coarser one, so rounding errors
    never add up: a quantile is within (high - low) / (MOST_VALUES - 1) of numpy's.
    """

    values: NDArray[np.float64]
    counts: NDArray[np.int64]
    mean: float
    variance: float
    low: float
    high: float
    step: float = 0.0

    @classmethod
    def of(cls, samples: ArrayLike) -> Self:
        return cls.of_counts(*np.unique(np.asarray(samples, dtype=np.float64), return_counts=True))

    @classmethod
    def of_counts(cls, values: NDArray[np.float64], counts: NDArray[np.int64]) -> Self:
        """Build it from a histogram. `values` must be in ascending order."""
        values, counts = values[counts > 0], counts[counts > 0]
        shares = counts / counts.sum()
        mean = float(values @ shares)
        variance = float((values - mean) ** 2 @ shares)
        return cls(values, counts, mean, variance, float(values[0]), float(values[-1]))

    def merged(self, other: Self) -> Self:
        low, high = min(self.low, other.low), max(self.high, other.high)
        both = np.concatenate([self.values, other.values])
        order = np.argsort(both, kind="stable")
        values, counts = _tally(both[order], np.concatenate([self.counts, other.counts])[order])
        step = 0.0
        if self.step or other.step or len(values) > MOST_VALUES:
            step = 2.0 ** math.ceil(math.log2((high - low) / (MOST_VALUES - 1)))
            values, counts = _tally(np.floor(values / step) * step, counts)
        share, shift = float(other.counts.sum() / counts.sum()), other.mean - self.mean
        mean = self.mean + share * shift
        variance = (1 - share) * (self.variance + share * shift**2) + share * other.variance
        return replace(
            self, values=values, counts=counts, mean=mean, variance=variance, low=low, high=high, step=step
        )

    def summary(self) -> dict[str, float]:
        """The extremes, mean, spread and quantiles. Quantiles are interpolated between ranks, as in numpy."""
        ends = self.counts.cumsum()
        ranks = np.array(list(QUANTILES.values())) * (ends[-1] - 1)
        neighbours = self.values[ends.searchsorted([np.floor(ranks), np.ceil(ranks)], side="right")]
        below, above = (neighbours + self.step / 2).clip(self.low, self.high)
        quantiles = dict(zip(QUANTILES, (below + (above - below) * (ranks % 1)).tolist(), strict=True))
        return {"min": self.low, "max": self.high, "mean": self.mean, "std": self.variance**0.5, **quantiles}


type Distributions = Mapping[str, Sequence[Distribution]]
"""For each feature, one distribution per dimension."""


def merged(first: Distributions, second: Distributions) -> Distributions:
    return {
        key: [old.merged(new) for old, new in zip(first[key], dimensions, strict=True)]
        for key, dimensions in second.items()
    }


def for_lerobot(distributions: Distributions, frames: int) -> dict[str, dict[str, list[Any]]]:
    """The statistics in LeRobot's layout, in which an image's have the shape 3x1x1."""
    stats: dict[str, dict[str, list[Any]]] = {}
    for key, dimensions in distributions.items():
        summaries = [dimension.summary() for dimension in dimensions]
        is_image = key.startswith("observation.images.")
        stats[key] = {
            name: [[[summary[name]]] if is_image else summary[name] for summary in summaries]
            for name in summaries[0]
        }
        stats[key]["count"] = [frames]
    return stats


def to_bytes(distributions: Distributions) -> bytes:
    table = pa.Table.from_pylist(
        [
            {"feature": key, **{name: getattr(dimension, name) for name in Distribution.__slots__}}
            for key, dimensions in distributions.items()
            for dimension in dimensions
        ]
    )
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def from_bytes(content: bytes) -> Distributions:
    table = pa.ipc.open_file(content).read_all()
    distributions: dict[str, list[Distribution]] = {}
    for row, scalars in enumerate(table.drop_columns(["values", "counts"]).to_pylist()):
        arrays = {name: table[name][row].values.to_numpy() for name in ("values", "counts")}
        feature = scalars.pop("feature")
        distributions.setdefault(feature, []).append(Distribution(**arrays, **scalars))
    return distributions


def _tally(
    ascending: NDArray[np.float64], counts: NDArray[np.int64]
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    firsts = np.flatnonzero(np.concatenate([[True], ascending[1:] != ascending[:-1]]))
    return ascending[firsts], np.add.reduceat(counts, firsts)
