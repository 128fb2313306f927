"""What an arm node says of itself, and what the twin node is told, as JSON in a `std_msgs/String`."""

from typing import Any, Literal

from proctor.core.arm import JointSpec
from proctor.core.tabletop import Scene
from proctor.core.values import Frozen
from proctor.robot.ros_topics.joint_conversion import JointConversion

State = Literal["running", "recovering", "stopped", "parking"]
SCENE_KEY = "scene_request"
"""In the twin node's `arm`: the id of the scene that it shows."""


class SceneRequest(Frozen):
    """A request that the twin node build a scene."""

    id: int
    scene: Scene | None


class Incident(Frozen):
    """An arm node's last fault. It stays in the status after recovery, so that a brief one is not missed."""

    at_ns: int
    overload: bool
    reason: str


class ArmStatus(Frozen):
    """The status message of Proctor's arm and twin nodes."""

    version: Literal[1] = 1
    started_ns: int
    """Tells one run of a node from another."""
    simulated: bool
    state: State
    incident: Incident | None
    joints: tuple[JointSpec, ...]
    wire: tuple[JointConversion, ...]
    ignored_commands: int
    arm: dict[str, Any]
    """The driver's own description, with the calibration."""
