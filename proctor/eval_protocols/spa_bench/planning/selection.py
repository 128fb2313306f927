"""A smaller study: fewer conditions or fewer scenes, with every pair and counterfactual family whole."""

from collections import Counter, defaultdict
from collections.abc import Collection

from proctor.eval_protocols.spa_bench.planning.families import Family, Member


def select(families: list[Family], conditions: Collection[str], fraction: float) -> dict[str, list[Member]]:
    """The members to keep, by family id, out of one task's families."""
    kept = {family.id: members for family in families if (members := _whole(family, conditions))}
    strata: dict[tuple[bool, frozenset[str]], list[str]] = defaultdict(list)
    for family in families:
        if family.id in kept:
            strata[family.counterfactual, frozenset(m.condition for m in kept[family.id])].append(family.id)
    chosen: dict[str, list[Member]] = {}
    cells, represented = Counter[str](), set[str]()
    # The fullest families go first: where rounding leaves a condition out, one of them brings in the most.
    for (_, present), waiting in sorted(strata.items(), key=lambda stratum: -len(stratum[0][1])):
        wanted = max(int(fraction * len(waiting) + 0.5), 0 if present <= represented else 1)
        represented |= present
        for _ in range(wanted):
            family_id = min(waiting, key=lambda each: sum(cells[cell] for cell in _cells(kept[each])))
            waiting.remove(family_id)
            chosen[family_id] = kept[family_id]
            cells.update(_cells(kept[family_id]))
    return chosen


def _cells(members: list[Member]) -> list[str]:
    return [member.cell for member in members if member.condition in ("id", "ood")]


def _whole(family: Family, conditions: Collection[str]) -> list[Member]:
    """The members in these conditions, with those that they are compared with."""
    needed = {member.id for member in family.members if member.condition in conditions}
    for member in reversed(family.members):  # A member is always paired with an earlier one.
        if member.id in needed:
            needed.add(member.paired_with)
    if needed and family.counterfactual:
        needed |= {member.id for member in family.members if member.condition == "ood"}
    return [member for member in family.members if member.id in needed]
