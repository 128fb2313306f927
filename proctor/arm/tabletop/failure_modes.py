"""Names a failure in the twin after the earliest event that made success impossible."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from proctor.arm.tabletop.goals import Beside, Criteria, Setup, StayStill
from proctor.arm.tabletop.history import GraspHistory
from proctor.arm.tabletop.item_poses import ItemPoses, shortfall

# A first try this close to the time limit counts as a timeout, not as a failed grasp.
_TIME_TO_GRASP_S = 3.0


class FailureEvent(NamedTuple):
    """One thing that went wrong in an attempt: when, its failure mode, and a sentence about it."""

    tick: int
    mode: str
    note: str


class FailureDiagnosis:
    """Works out what went wrong in a failed attempt, from the twin's history of it."""

    def __init__(
        self, setup: Setup, criteria: Criteria, history: GraspHistory, moved: bool, home: bool
    ) -> None:
        self._setup, self._criteria, self._history = setup, criteria, history
        self._moved, self._home = moved, home
        self._end = len(history.time_s) - 1
        self._final = ItemPoses(setup.scene, history.poses[-1])
        self._shortfall = shortfall(setup, history.poses[-1], criteria)
        target = None if isinstance(setup.goal, StayStill) else setup.goal.target
        self._target = None if target is None else setup.scene.placement(target).item
        self._right = [self._target in (None, item) for item in history.items]

    def events(self) -> list[FailureEvent]:
        """The decisive event, then everything else that was seen."""
        if not self._moved:
            return [FailureEvent(0, "no_action", "The arm never moved.")]
        tries = self._history.first_tries
        seen = [event for item, tick in tries.items() for event in self._handling(item, tick)]
        if (wandered_at := self._history.wandered_at) is not None:
            seen.append(FailureEvent(wandered_at, "drift", "The arm wandered."))
        seen.sort()
        if isinstance(self._setup.goal, StayStill):
            return [FailureEvent(0, "unnecessary", "The arm moved when it should have stayed still."), *seen]
        seen += self._ending()
        # Whatever came before the goal was met had been recovered from.
        recovered = self._last_tick_met()
        return sorted(seen, key=lambda event: event.tick < recovered)

    def _handling(self, index: int, first_try: int) -> Iterator[FailureEvent]:
        history, item = self._history, self._history.items[index]
        carried = np.flatnonzero(history.carried[:, index])
        verb = "Took" if carried.size else "Tried for"
        if isinstance(self._setup.goal, StayStill):
            yield FailureEvent(first_try, "wrong_object", f"{verb} the {item.name}.")
        elif not self._right[index]:
            same_category = self._target is not None and self._target.category == item.category
            note = f"{verb} the wrong {item.category}." if same_category else f"{verb} the {item.name}."
            yield FailureEvent(first_try, "wrong_instance" if same_category else "wrong_object", note)
        if self._delivered(item.id) or history.held[-1, index]:
            return
        if carried.size:
            last_held = int(np.flatnonzero(history.held[:, index])[-1])
            if history.fell(index, last_held):
                yield FailureEvent(last_held, "drop", f"Dropped the {item.name}.")
            elif self._shortfall and self._right[index]:
                yield FailureEvent(last_held, "spatial_outcome", self._shortfall)
        elif history.time_s[-1] - history.time_s[first_try] >= _TIME_TO_GRASP_S or self._home:
            yield FailureEvent(first_try + 1, "grasp", f"Reached the {item.name} but got no hold of it.")

    def _delivered(self, item_id: str) -> bool:
        if isinstance(self._setup.goal, Beside):
            return item_id == self._setup.goal.target and not self._shortfall
        return item_id in self._final.crossed

    def _ending(self) -> Iterator[FailureEvent]:
        """What was wrong when the attempt ended, the most serious first."""
        history, end = self._history, self._end
        holding = bool(history.held[-1].any())
        if not self._shortfall and history.touched[-1].any():
            yield FailureEvent(end, "release", "Did not let go.")
        elif self._shortfall and not holding and self._rearranged():
            yield FailureEvent(end, "spatial_outcome", self._shortfall)
        if self._shortfall and not history.first_tries and not self._closed_in():
            yield FailureEvent(end, "no_action", "The arm moved, but not towards the task.")
        elif not self._home:
            unfinished = "Did not finish in time." if self._shortfall else "Met the goal but did not go home."
            yield FailureEvent(end, "timeout", unfinished)
        elif holding and self._shortfall:
            yield FailureEvent(end, "release", "Went home without letting go.")

    def _rearranged(self) -> bool:
        """Whether the right item, by any means, went in or out of the bowl or was shifted on the table."""
        if isinstance(self._setup.goal, Beside):
            return self._final.travel_m(self._setup.goal.target) >= self._criteria.symptoms.carry_m
        crossed = self._final.crossed
        return bool(crossed) if self._target is None else self._target.id in crossed

    def _closed_in(self) -> bool:
        """Whether the fingers ended less than half as far from a correct item as they began."""
        history = self._history
        start_m, end_m = (
            np.linalg.norm(history.poses[tick, self._right, :3] - history.grip_m[tick], axis=1)
            for tick in (0, -1)
        )
        return not self._home and bool((end_m < start_m / 2).any())

    def _last_tick_met(self) -> int:
        """The last tick at which the goal was met: at the end, or when a correct item was released."""
        if not self._shortfall:
            return self._end
        touching = self._history.touched[:, self._right].any(axis=1)
        for tick in np.flatnonzero(touching[:-1] & ~touching[1:])[::-1] + 1:
            if not shortfall(self._setup, self._history.poses[tick], self._criteria):
                return int(tick)
        return 0
