"""Which of a list's objects could serve a task, best choice first."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations

from proctor.core.tabletop import Item
from proctor.eval_protocols.spa_bench.planning.answers import answers_to, clearly_larger, side_m
from proctor.eval_protocols.spa_bench.planning.design import Design
from proctor.eval_protocols.spa_bench.planning.tasks.state import can_differ

type ObjectSelection = tuple[Item, ...]

MAX_PER_TASK = 4
"""The most objects or pairs in a task, as in the paper."""


def smallest_first(items: Iterable[Item]) -> list[Item]:
    return sorted(items, key=lambda item: (item.size_m[0] * item.size_m[1], item.size_m[2], item.id))


def confusable(first: Item, second: Item) -> bool:
    return answers_to(first, second.name) or answers_to(second, first.name)


def pairs_clash(first: ObjectSelection, second: ObjectSelection) -> bool:
    """Whether a name or the category of one pair could mean an object of the other."""
    return any(
        confusable(one, other) or answers_to(one, other.category) or answers_to(other, one.category)
        for one in first
        for other in second
    )


def with_own_categories(items: list[Item]) -> list[Item]:
    """Give identical pairs their name as their category, where several pairs share one.

    Two white cups and two brown cups can be two pairs only if they are not all just "cup".
    """
    copies = Counter(item.name for item in items)
    doubles = [item for item in items if copies[item.name] > 1 and _axes((item,))]
    shared = Counter(item.category for item in doubles)
    return [
        item.model_copy(update={"category": item.name})
        if item in doubles and shared[item.category] > 2
        else item
        for item in items
    ]


def state_pairs(items: Iterable[Item]) -> list[ObjectSelection]:
    """Pairs that can differ in state. Identical items come first, since only their state tells them apart."""
    pairs = [pair for pair in _same_category(items) if _axes(pair)]
    return _without_clashes(sorted(pairs, key=lambda pair: (pair[0].name != pair[1].name, -_axes(pair))))


def named_pairs(items: Iterable[Item]) -> list[ObjectSelection]:
    """Two of a category that a direct prompt can tell apart."""
    return _without_clashes(pair for pair in _same_category(items) if not confusable(*pair))


def from_pairs(pairs: Sequence[ObjectSelection]) -> list[ObjectSelection]:
    return [sum(pairs[:count], ()) for count in range(min(len(pairs), MAX_PER_TASK), 1, -1)]


def size_sequences(items: Iterable[Item], design: Design) -> list[ObjectSelection]:
    """Selections from the longest sequence of objects in which each is clearly larger than the last."""
    runs: list[ObjectSelection] = [()]
    for item in sorted(items, key=lambda item: (side_m(item), item.id)):
        below = [
            run
            for run in runs
            if all(clearly_larger(item, step, design) and not confusable(item, step) for step in run[::-1])
        ]
        runs.append((*max(below, key=len), item))
    longest = max(runs, key=len)
    sequences = []
    for count in range(min(len(longest), MAX_PER_TASK), 2, -1):
        spread = tuple(longest[step * (len(longest) - 1) // (count - 1)] for step in range(count))
        sequences += [spread, longest[:count]]
    return list(dict.fromkeys(sequences))


def singles(items: Iterable[Item], uses: Callable[[Item], int], fewest: int) -> list[ObjectSelection]:
    """Selections of the least used objects, so that the whole list is used.

    The smallest objects, and then fewer objects, follow as fallbacks.
    """
    small = smallest_first(items)
    orders = [_distinct(sorted(small, key=uses)), _distinct(small)]
    selections = [
        order[:count]
        for count in range(MAX_PER_TASK, fewest - 1, -1)
        for order in orders
        if len(order) >= count
    ]
    return list(dict.fromkeys(selections))


def _axes(pair: ObjectSelection) -> int:
    return can_differ(pair, "open") + can_differ(pair, "upright")


def _same_category(items: Iterable[Item]) -> list[ObjectSelection]:
    return [pair for pair in combinations(smallest_first(items), 2) if pair[0].category == pair[1].category]


def _without_clashes(pairs: Iterable[ObjectSelection]) -> list[ObjectSelection]:
    kept: list[ObjectSelection] = []
    for pair in pairs:
        if not any(pairs_clash(pair, other) for other in kept):
            kept.append(pair)
    return kept


def _distinct(items: Iterable[Item]) -> ObjectSelection:
    kept: list[Item] = []
    for item in items:
        if not any(confusable(item, other) for other in kept):
            kept.append(item)
    return tuple(kept)
