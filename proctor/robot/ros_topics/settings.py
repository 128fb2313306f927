"""`rig.ros`: where everything is on the graph. The nodes and the recording side read the same config."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, PositiveFloat

from proctor.core.errors import unknown
from proctor.core.values import Frozen, parse
from proctor.robot.cameras.settings import rotation_of
from proctor.robot.direct import DirectSettings

_SUBSTITUTION = r"\{[A-Za-z_]\w*\}"
_TOKEN = rf"([A-Za-z_]|{_SUBSTITUTION})(\w|{_SUBSTITUTION})*"
_TOPIC_NAME = re.compile(rf"~|(~?/)?{_TOKEN}(/{_TOKEN})*", re.ASCII)


def _valid_name(name: str) -> str:
    if not _TOPIC_NAME.fullmatch(name):
        raise ValueError("a ROS name has only letters, digits and underscores between its slashes")
    return name


Topic = Annotated[str, AfterValidator(_valid_name)]
Qos = Literal["auto", "reliable", "best_effort"]
"""A subscriber's `auto` matches the publisher. A publisher's is reliable."""
AlignBy = Literal["stamp", "arrival"]


class JointMapping(Frozen):
    """How one joint is named and scaled on the graph, from `rig.ros.joints`."""

    name: str | int | None = None
    sign: Literal[1, -1] = 1
    zero_rad: float = 0.0
    range_rad: tuple[float, float] | None = None

    @property
    def is_given(self) -> bool:
        """Whether the config says more than the joint's name, even if only to confirm a default."""
        return bool(self.model_fields_set & {"sign", "zero_rad"} or self.range_rad)


class Controller(Frozen):
    """One controller's command topic, message kind and joints."""

    topic: Topic
    kind: Literal["forward", "trajectory"] = "forward"
    joints: tuple[str | int, ...] | None = None
    """By their names on the graph, in the controller's order. None is every joint that no other takes."""


class FollowerTopics(Frozen):
    """The follower arm's topics and stop service."""

    states: Topic
    qos: Qos
    controllers: tuple[Controller, ...]
    stop: Topic
    status: Topic


class CameraTopics(Frozen):
    """One camera's topics, and how they are subscribed to."""

    image: Topic
    info: Topic
    depth: Topic
    compressed: bool
    qos: Qos
    align_by: AlignBy | None = None
    """None uses `rig.ros.align_by`."""

    @property
    def colour(self) -> str:
        """Compressed images are where image_transport puts them."""
        return f"{self.image.removesuffix('/compressed')}/compressed" if self.compressed else self.image


class Ros(Frozen):
    """The settings in `rig.ros`."""

    follower: FollowerTopics
    leader_states: Topic
    twin_scene: Topic
    calibration: Path | None = None
    joints: dict[str, JointMapping]
    every_camera: dict[str, Any]
    cameras: dict[str, dict[str, Any]]
    align_by: AlignBy
    align_window_s: PositiveFloat
    discovery_timeout_s: PositiveFloat
    states_per_s: PositiveFloat
    command_timeout_s: PositiveFloat


class RosSettings(DirectSettings):
    """The settings of a rig on a ROS graph."""

    ros: Ros

    def camera_topics(self, name: str) -> CameraTopics:
        if name not in self.spec.cameras:
            raise unknown("camera", name, self.spec.cameras)
        chosen = self.ros.every_camera | self.ros.cameras.get(name, {})
        named = {k: v.replace("NAME", name) if isinstance(v, str) else v for k, v in chosen.items()}
        return parse(CameraTopics, named, f"rig.ros.every_camera or rig.ros.cameras.{name}")

    def rotation(self, camera: str) -> int:
        """Topics carry a camera's images as it took them, and the recording side turns them."""
        return rotation_of(camera, self.cameras.get(camera, {}))


def read_settings(settings: Mapping[str, Any]) -> RosSettings:
    rig = parse(RosSettings, settings, "rig")
    for name in [*rig.ros.cameras, *rig.spec.cameras]:
        rig.camera_topics(name)
    return rig
