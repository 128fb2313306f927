"""The order of a study's attempts: seeded, balanced, and with each scene's trials together."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from proctor.core.seeds import stream
from proctor.study.records import Trial

type Family = list[Trial]


def schedule(
    trials: Sequence[Trial], policies: Sequence[str], seed: int, block_size: int
) -> list[tuple[str, Trial]]:
    """Every policy with every trial, once. The order of the trials does not depend on the policies."""
    order: list[tuple[str, Trial]] = []
    names = sorted(policies)
    # Balanced apart for each kind of block, so that going first favours nobody in any one task or condition.
    turns: dict[tuple[str, ...], Iterator[list[int]]] = {}
    for block in _blocks(_ordered_families(trials, seed), block_size):
        kind = (block[0].task, block[0].condition) if block_size == 1 else ()
        if kind not in turns:
            turns[kind] = balanced_orders(len(names), stream(seed, "policies", *kind))
        order += [(names[turn], trial) for turn in next(turns[kind]) for trial in block]
    return order


def balanced_orders(size: int, rng: np.random.Generator) -> Iterator[list[int]]:
    """Orders of `range(size)`, for ever, from shuffled Williams squares.

    In each run of `2 * size` orders, everyone takes each place twice and follows everyone else twice.
    """
    zigzag = np.array([(step + 1) // 2 * (1 if step % 2 else -1) for step in range(size)], dtype=int)
    square = [(zigzag + shift) % size for shift in range(size)] or [zigzag]
    rows = [*square, *(row[::-1] for row in square)]
    for _ in count():
        labels = rng.permutation(size)
        for row in rng.permutation(len(rows)):
            yield labels[rows[row]].tolist()


def _ordered_families(trials: Sequence[Trial], seed: int) -> list[Family]:
    families: dict[tuple[str, str], Family] = defaultdict(list)
    for trial in sorted(trials, key=lambda trial: (trial.condition, trial.id)):
        families[trial.task, trial.family or trial.id].append(trial)
    kinds: dict[tuple[str, ...], list[Family]] = defaultdict(list)
    for (task, _), family in sorted(families.items()):
        kinds[task, *(trial.condition for trial in family)].append(family)

    # Each kind of family is spread evenly from start to finish, so that drift touches all alike.
    placed: list[tuple[float, Family]] = []
    for kind, alike in kinds.items():
        rng = stream(seed, "families", *kind)
        within = balanced_orders(len(alike[0]), rng)
        for rank, index in enumerate(rng.permutation(len(alike))):
            placed.append(
                ((rank + rng.random()) / len(alike), [alike[index][place] for place in next(within)])
            )
    return [family for _, family in sorted(placed, key=lambda entry: entry[0])]


def _blocks(families: list[Family], block_size: int) -> Iterator[list[Trial]]:
    if block_size == 1:
        yield from ([trial] for family in families for trial in family)
        return
    block: list[Trial] = []
    for family in families:
        block += family
        if len(block) >= block_size:
            yield block
            block = []
    if block:
        yield block
