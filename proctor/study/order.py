"""The order of a study's families: seeded, and with each kind spread from start to finish."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count

import numpy as np

from proctor.core.seeds import stream
from proctor.core.tabletop import START_POSITION
from proctor.study.records import Trial

type Family = list[Trial]


def ordered_families(
    trials: Sequence[Trial], seed: int, linked: Mapping[str, int] | None = None
) -> list[Family]:
    """Each scene's trials, in the order in which they are run.

    Scenes whose trials have the same number in `linked` are one family, and are run one after another.
    """
    families: dict[tuple[str, str], Family] = defaultdict(list)
    first_scenes: dict[int, tuple[str, str]] = {}
    for trial in sorted(trials, key=lambda trial: (trial.condition, trial.id)):
        scene = _scene(trial)
        families[first_scenes.setdefault(linked[trial.id], scene) if linked else scene].append(trial)
    kinds: dict[tuple[str, ...], list[Family]] = defaultdict(list)
    for (task, _), family in sorted(families.items()):
        kinds[task, *(trial.condition for trial in family)].append(family)

    # Each kind of family is spread evenly from start to finish, so that drift touches all alike.
    placed: list[tuple[float, Family]] = []
    for kind, alike in kinds.items():
        rng = stream(seed, "families", *kind)
        within = balanced_orders(len(alike[0]), rng)
        # Start positions are drawn to be well spread however early the study stops, so they keep their order.
        numbers = [_start_position(family[0]) for family in alike]
        for rank, index in enumerate(sorted(rng.permutation(len(alike)), key=numbers.__getitem__)):
            placed.append(
                ((rank + rng.random()) / len(alike), [alike[index][place] for place in next(within)])
            )
    return [_scene_by_scene(family) for _, family in sorted(placed, key=lambda entry: entry[0])]


def blocks(families: Sequence[Family], block_size: int) -> Iterator[list[Trial]]:
    """The runs of trials that a policy makes before the next takes over: single ones, or whole families."""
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


def _start_position(trial: Trial) -> int:
    """0 if it has none. A lab's own protocol may use the same tag for words."""
    text = trial.tags.get(START_POSITION, "")
    return int(text) if text.isdecimal() else 0


def _scene(trial: Trial) -> tuple[str, str]:
    return trial.task, trial.family or trial.id


def _scene_by_scene(family: Family) -> Family:
    places: dict[tuple[str, str], int] = {}
    return sorted(family, key=lambda trial: places.setdefault(_scene(trial), len(places)))
