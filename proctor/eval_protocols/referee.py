"""What follows an arm's attempt, tick by tick."""

from collections.abc import Mapping
from typing import Any, Protocol

from numpy.typing import NDArray

from proctor.core.arm import Observation
from proctor.study.records import Verdict


class Referee(Protocol):
    """Follows one attempt. Made after the rig's reset, and never reused."""

    def watch(self, observation: Observation) -> bool:
        """Called once a tick. True once the attempt may end before its time limit."""

    def verdict(self) -> Verdict | None:
        """None leaves it to a person."""

    def trace(self) -> Mapping[str, NDArray[Any]]:
        """What it saw, such as the items' poses at each tick."""
