"""The rule by which a study stops early, and the record of what it cancelled."""

from typing import Literal

from pydantic import field_validator

from proctor.core.values import Frozen

type Goal = Literal["compare", "best"]


class Stopping(Frozen):
    """A study's stop rule. It is frozen with the plan."""

    gap: float
    """The smallest difference that matters, in points: hundredths of the primary outcome's range."""
    goal: Goal = "compare"
    """`compare` tests the planned differences. `best` only picks a policy, and drops others as it goes."""

    @property
    def share(self) -> float:
        """The gap, for outcomes that run from 0 to 1."""
        return self.gap / 100

    @field_validator("gap", mode="before")
    @classmethod
    def _is_in_points(cls, gap: object) -> object:
        return gap.removesuffix("%") if isinstance(gap, str) else gap

    @field_validator("gap")
    @classmethod
    def _is_a_usable_gap(cls, gap: float) -> float:
        if not 1 < gap <= 90:
            raise ValueError("the gap is in points, above 1 and at most 90: for 60% against 40%, give 20")
        return gap


class Cutoff(Frozen):
    """Attempts that the stop rule has cancelled: those of a dropped policy, or everyone's at a stop.

    It follows from the first verdicts, so it is undone with any of those that it rests on.
    """

    policy: str = ""
    """The policy that was dropped. Empty if the study stopped."""
    trials: tuple[str, ...]
    """The trials of every later family."""
