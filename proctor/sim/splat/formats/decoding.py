"""Steps that several formats share."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from proctor.core import limits
from proctor.core.errors import ProctorError
from proctor.sim.splat.gaussians import MAX_SH_DEGREE, SH_DC, Gaussians

# Real scenes take ten bytes a Gaussian or more, in every format.
_MIN_BYTES_EACH = 1
_ALWAYS_UNPACKED = 1_000_000

type Floats = NDArray[np.float32]


def check_count(count: int, stored_bytes: int) -> None:
    if count <= 0:
        raise ProctorError("it holds no Gaussians. Export the scene again.")
    limits.GAUSSIANS.check(count, "it")
    if count > max(_ALWAYS_UNPACKED, stored_bytes // _MIN_BYTES_EACH):
        raise damaged(f"it claims {count:,} Gaussians in only {stored_bytes:,} bytes")


def damaged(evidence: object) -> ProctorError:
    return ProctorError(f"it is cut short or damaged ({evidence}). Download or export it again.")


@dataclass(frozen=True)
class LoadedScene:
    """The Gaussians that were read from a file, with notes for the user."""

    gaussians: Gaussians
    notes: tuple[str, ...] = ()
    """What the user should be told, such as how many rows were dropped."""
    level: int | None = None
    """The level of detail that was read, if the file is a streamed SOG."""


def sh_of_colours(colours: Floats) -> Floats:
    """The first coefficient, for colours from 0 to 1."""
    return (colours - np.float32(0.5)) / np.float32(SH_DC)


def with_higher_sh(first: Floats, by_channel: Floats) -> Floats:
    """Joins the first SH coefficient to the higher ones, which PLY lists for red, then green, then blue."""
    counts = [3 * degree * (degree + 2) for degree in range(MAX_SH_DEGREE + 1)]
    if by_channel.shape[1] not in counts:
        raise ProctorError(
            f"it has {by_channel.shape[1]} f_rest columns, where spherical harmonics take one of {counts}. "
            "Export it again as a standard 3DGS PLY."
        )
    higher = by_channel.reshape(len(first), 3, by_channel.shape[1] // 3).swapaxes(1, 2)
    return np.concatenate([first[:, None], higher], axis=1)


def with_largest_part(smallest_three: Floats, place: NDArray[np.integer]) -> Floats:
    """Unit quaternions from all but their largest part, which is positive and belongs at `place`."""
    is_largest = place[:, None] == np.arange(4)
    quats = np.empty(is_largest.shape, np.float32)
    quats[~is_largest] = smallest_three.ravel()
    quats[is_largest] = np.sqrt(np.maximum(0, 1 - np.square(smallest_three).sum(axis=1)))
    return quats
