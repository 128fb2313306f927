"""The order of a study's attempts: seeded, balanced, and with each scene's trials together."""

from collections.abc import Iterator, Sequence

from proctor.core.seeds import stream
from proctor.study.order import Family, blocks, ordered_families
from proctor.study.order import balanced_orders as balanced_orders
from proctor.study.records import Trial


def schedule(
    trials: Sequence[Trial], policies: Sequence[str], seed: int, block_size: int
) -> list[tuple[str, Trial]]:
    """Every policy with every trial, once. The order of the trials does not depend on the policies."""
    return schedule_families(ordered_families(trials, seed), policies, seed, block_size)


def schedule_families(
    families: Sequence[Family], policies: Sequence[str], seed: int, block_size: int
) -> list[tuple[str, Trial]]:
    """The same, for families that are already in order."""
    order: list[tuple[str, Trial]] = []
    names = sorted(policies)
    # Balanced apart for each kind of block, so that going first favours nobody in any one task or condition.
    turns: dict[tuple[str, ...], Iterator[list[int]]] = {}
    for block in blocks(families, block_size):
        kind = (block[0].task, block[0].condition) if block_size == 1 else ()
        if kind not in turns:
            turns[kind] = balanced_orders(len(names), stream(seed, "policies", *kind))
        order += [(names[turn], trial) for turn in next(turns[kind]) for trial in block]
    return order
