"""Ordering a slab's splats. A key is the value to sort by in its upper half, and the splat in its lower."""

import numpy as np
from numpy.typing import NDArray

from proctor.sim.splat.rendering.raster.frame import DIGIT_BITS
from proctor.sim.splat.rendering.raster.lanes import Ints, highest_bit, kernel

HALF = 32
SPLAT_BITS = (1 << HALF) - 1
_FEW = 40


@kernel
def sort_splats(
    keys: Ints, count: int, sources: Ints, file_rows: Ints, spare: Ints, tallies: NDArray[np.uint32]
) -> None:
    """By depth, and then by row in the file, as gsplat's stable sort leaves them."""
    _sort(keys, 0, count, spare, tallies)
    start = 0
    while start < count - 1:
        depth, end = keys[np.uintp(start)] >> HALF, start + 1
        while end < count and keys[np.uintp(end)] >> HALF == depth:
            end += 1
        if end > start + 1:
            for index in range(start, end):
                splat = keys[index] & SPLAT_BITS
                keys[index] = file_rows[sources[splat]] << HALF | splat
            _sort(keys, start, end, spare, tallies)
        start = end


@kernel
def _sort(keys: Ints, start: int, end: int, spare: Ints, tallies: NDArray[np.uint32]) -> None:
    """By insertion for a few, and otherwise by as few digits as the range of the values needs."""
    if end - start <= _FEW:
        for index in range(start + 1, end):
            key, place = keys[index], index
            while place > start and keys[place - 1] > key:
                keys[place] = keys[place - 1]
                place -= 1
            keys[place] = key
        return
    span = range(np.uintp(start), np.uintp(end))
    low = high = keys[start]
    for index in span:
        low, high = min(low, keys[index]), max(high, keys[index])
    low &= ~SPLAT_BITS
    bits = highest_bit(high - low >> HALF | 1) + 1
    # Two digits in each round, so that the keys end where they began.
    rounds = -(-bits // (2 * min(DIGIT_BITS, highest_bit(end - start) + 2)))
    digit_bits = -(-bits // (2 * rounds))
    mask, lower, upper = (1 << digit_bits) - 1, tallies[0], tallies[1]
    for number in range(rounds):
        shift = HALF + 2 * number * digit_bits
        for digit in range(mask + 1):
            lower[digit] = upper[digit] = 0
        for index in span:
            digits = keys[index] - low >> shift
            lower[np.uintp(digits & mask)] += 1
            upper[np.uintp(digits >> digit_bits & mask)] += 1
        _scatter(keys, spare, start, end, low, shift, mask, lower)
        _scatter(spare, keys, start, end, low, shift + digit_bits, mask, upper)


@kernel
def _scatter(
    source: Ints,
    target: Ints,
    start: int,
    end: int,
    low: int,
    shift: int,
    mask: int,
    tallies: NDArray[np.uint32],
) -> None:
    """One stable pass of a radix sort, given how many keys have each digit."""
    place = start
    for digit in range(mask + 1):
        tallies[digit], place = place, place + tallies[digit]
    for index in range(np.uintp(start), np.uintp(end)):
        key = source[index]
        own = np.uintp(key - low >> shift & mask)
        to = tallies[own]
        target[to], tallies[own] = key, to + 1
