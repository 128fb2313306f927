"""The actions of a walking agent, and their results."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, get_args

from proctor.core.navigation import Pose2D
from proctor.sim.splat.walking.geometry import heading_deg, turned

if TYPE_CHECKING:
    from proctor.sim.splat.walking.area import WalkableArea

Name = Literal["forward", "backward", "step_left", "step_right", "turn_left", "turn_right", "stop"]
NAMES: tuple[Name, ...] = get_args(Name)
STEPS_DEG = {"forward": 0, "backward": 180, "step_left": 90, "step_right": -90}
"""The direction of each step, to the left of the heading."""
TURNS = {"turn_left": 1, "turn_right": -1}


@dataclass(frozen=True)
class Action:
    """A step, a turn or a stop."""

    name: Name
    amount: float = 0
    """Metres for a step, and degrees for a turn."""

    def __str__(self) -> str:
        if self.name == "stop":
            return self.name
        return f"{self.name} {round(self.amount, 2):g} {'deg' if self.name in TURNS else 'm'}"


def carry_out(area: "WalkableArea", place: Pose2D, action: Action) -> tuple[Pose2D, bool]:
    """Returns the pose after the action, and whether an obstacle cut it short."""
    if action.name in STEPS_DEG:
        return area.advance(place, heading_deg(place) + STEPS_DEG[action.name], action.amount)
    return turned(place, TURNS.get(action.name, 0) * action.amount), False
