"""What the operator must do to turn the last scene into the next."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.optimize import linear_sum_assignment

from proctor.core.mat import cell
from proctor.core.tabletop import Item, Placement

Action = Literal["remove", "move", "turn", "restore", "add", "keep"]
_ORDER: tuple[Action, ...] = ("remove", "move", "turn", "restore", "add", "keep")

# A person cannot place an object more precisely than this.
_SAME_PLACE_M = 0.002
_SAME_YAW_DEG = 3.0
_ROUND_WORDS = {"ball", "bottle", "cup", "jar", "mug"}


@dataclass(frozen=True)
class SceneChange:
    """One thing that the operator must do with one item to set up the next scene."""

    action: Action
    placement: Placement
    """Where the item belongs or, if it is to be removed, where it stood."""
    before: Placement | None = None
    """None if it was not on the table, or has been moved since."""

    @property
    def words(self) -> str:
        """The text that the page shows after the action and the item's name."""
        now, before = self.placement, self.before
        if self.action == "remove":
            return f"from {_place(before)}" if before else ""
        if before is None:
            way = "to" if self.action == "move" else "in" if now.in_bowl else "at"
            return ", ".join([f"{way} {_place(now)}", *states(now)])
        if self.action == "move":
            same = _place(before) == _place(now)
            where = f"within {_place(now)}" if same else f"from {_place(before)} to {_place(now)}"
            return ", ".join([where, *states(now)])
        turn_deg = _turn_deg(before, now)
        turn = (
            [f"{abs(turn_deg):.0f}° {'anticlockwise' if turn_deg > 0 else 'clockwise'}"] if turn_deg else []
        )
        return ", ".join([f"in {_place(now)}", *turn, *states(now)])


def changes(
    before: Sequence[Placement], after: Sequence[Placement], disturbed: Collection[str] = ()
) -> list[SceneChange]:
    """The changes from one scene to the next, in the order in which to make them.

    `disturbed` has the ids of the items that are no longer where `before` says.
    """
    pairs = _pairs(before, after)
    spare = [old for old in before if old not in pairs.values()]
    found = [SceneChange("remove", old, None if old.item.id in disturbed else old) for old in spare]
    for new in after:
        old = pairs.get(new)
        action = _action(old, new)
        if old and old.item.id in disturbed:
            action, old = "restore" if action == "keep" else "move", None
        found.append(SceneChange(action, new, old))
    return sorted(found, key=lambda change: _ORDER.index(change.action))


def states(placement: Placement) -> list[str]:
    lid = ["lid on"] if placement.closed else ["lid off"] if "closed" in placement.item.states else []
    return lid + ["upside down"] * placement.upside_down


def measures(placement: Placement) -> str:
    """Where the item's centre belongs and how it is turned, for someone with a ruler and no mat."""
    ahead_cm, left_cm = round(100 * placement.x_m, 1), round(100 * placement.y_m, 1)
    side = f"{abs(left_cm):g} cm {'left' if left_cm > 0 else 'right'}" if left_cm else "on the centre line"
    turn_deg = 0 if is_round(placement.item) else (placement.yaw_deg + 180) % 360 - 180
    turn = f", {abs(turn_deg):.0f}° {'anticlockwise' if turn_deg > 0 else 'clockwise'}" if turn_deg else ""
    return f"{abs(ahead_cm):g} cm {'behind' if ahead_cm < 0 else 'ahead'}, {side}{turn}"


def is_round(item: Item) -> bool:
    """Whether the item is round when seen from above, so that its yaw does not matter."""
    words = f"{item.twin.shape if item.twin else ''} {item.category}".replace("_", " ").lower().split()
    return item.size_m[0] == item.size_m[1] and (bool(item.states) or not _ROUND_WORDS.isdisjoint(words))


def _pairs(before: Sequence[Placement], after: Sequence[Placement]) -> dict[Placement, Placement]:
    """Match each new placement with the identical old item that takes the least work to put there."""
    costs = np.array([[_cost(old, new) for old in before] for new in after]).reshape(len(after), len(before))
    matched = np.transpose(linear_sum_assignment(costs)).tolist()
    return {after[new]: before[old] for new, old in matched if _alike(before[old].item, after[new].item)}


def _cost(old: Placement, new: Placement) -> float:
    if not _alike(old.item, new.item):
        return 1000.0
    return {"keep": 0, "turn": 5}.get(_action(old, new), 10) + _distance_m(old, new)


def _alike(first: Item, second: Item) -> bool:
    return (first.name, first.size_m, first.twin) == (second.name, second.size_m, second.twin)


def _action(old: Placement | None, new: Placement) -> Action:
    if old is None:
        return "add"
    if _distance_m(old, new) > _SAME_PLACE_M:
        return "move"
    return "turn" if _turn_deg(old, new) or states(old) != states(new) else "keep"


def _distance_m(old: Placement, new: Placement) -> float:
    return math.dist((old.x_m, old.y_m), (new.x_m, new.y_m))


def _turn_deg(old: Placement, new: Placement) -> float:
    turn_deg = (new.yaw_deg - old.yaw_deg + 180) % 360 - 180
    return 0.0 if is_round(new.item) or abs(turn_deg) <= _SAME_YAW_DEG else turn_deg


def _place(placement: Placement) -> str:
    return "the bowl" if placement.in_bowl else cell((placement.x_m, placement.y_m))
