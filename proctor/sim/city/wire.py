"""The messages between 360CityArena's Unity project and its runner: one JSON object a line, over TCP."""

import base64
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from proctor.core.chat import Picture
from proctor.core.navigation import NavObservation, Pose2D
from proctor.sim.city.actions import ACTIONS, FRONT, MAP, KeyPress, Move, UnusableReply

HOST, PORT = "127.0.0.1", 8765
"""This address is saved in the Unity scene, so an unmodified project connects to no other."""

REPLY_LIMIT_S = 180.0
"""How long Unity waits for the reply to an `act`."""

NO_OP = "WAIT"
"""Unity does nothing for a token that it does not know, and then asks again."""


class Message(BaseModel):
    """The base of all messages.

    As in Unity, unknown keys are ignored and missing ones take their defaults.
    """

    model_config = ConfigDict(frozen=True, extra="ignore", allow_inf_nan=False)

    def line(self) -> bytes:
        return self.model_dump_json(exclude_none=True).encode() + b"\n"


class Ping(Message):
    """Unity's check that a runner is listening."""

    type: Literal["ping"] = "ping"


class GetStartIndex(Message):
    """Unity's request for the segment at which the task starts."""

    type: Literal["get_start_index"] = "get_start_index"
    max_index: int | None = None
    world: str | None = None
    """Only the town's client sends this, so that its results cannot be mistaken for Unity's."""


class Act(Message):
    """Unity's request for the next action, with its pictures and its position."""

    type: Literal["act"] = "act"
    image_b64: str = Field("", repr=False)
    map_image_b64: str = Field("", repr=False)
    map_images_b64: tuple[str, ...] = Field((), repr=False)
    position_x: float | None = None
    position_z: float | None = None
    segment_path: str = ""

    @classmethod
    def of(cls, observation: NavObservation, *, closing: bool = False) -> Self:
        """The request that Unity would send.

        The pictures must be PNG files, and the closing line needs a map.
        """
        front, map_picture = (_encoded(observation.pictures.get(name)) for name in (FRONT, MAP))
        return cls(
            image_b64=front,
            map_image_b64="" if closing else map_picture,
            map_images_b64=(map_picture,) if closing else (),
            position_x=observation.place.x_m if observation.place else 0,
            position_z=observation.place.y_m if observation.place else 0,
        )

    @property
    def closing(self) -> bool:
        """Whether this is the line that follows `ANSWER`, to which Unity awaits no reply."""
        return bool(self.map_images_b64)

    @property
    def place(self) -> Pose2D | None:
        if self.position_x is None or self.position_z is None:
            return None
        return Pose2D(x_m=self.position_x, y_m=self.position_z)


type Request = Ping | GetStartIndex | Act

REQUEST: TypeAdapter[Request] = TypeAdapter(
    Annotated[Ping | GetStartIndex | Act, Field(discriminator="type")]
)


class Pong(Message):
    """The reply to a `Ping`."""

    ok: bool = True


class AnswerMessage(Message):
    """The reply to `get_start_index` or to `act`."""

    success: bool = False
    start_index: int | None = None
    show_map: bool | None = None
    action: str | None = None
    hold_seconds: float | None = None
    error: str | None = None

    @classmethod
    def of(cls, move: Move) -> Self:
        if isinstance(move, UnusableReply):
            return cls(success=False, error=move.error)
        return cls(success=True, action=move.action, hold_seconds=move.hold_s)

    def move(self) -> Move | None:
        """The move, as Unity would read it. None for an unknown action, which does nothing."""
        token = (self.action or "").strip().upper()
        if not self.success or not token:
            return UnusableReply(self.error or "")
        hold_s = self.hold_seconds if self.hold_seconds and self.hold_seconds > 0 else None
        return next((KeyPress(action, hold_s) for action in ACTIONS if action == token), None)


def _encoded(picture: Picture | None) -> str:
    return base64.b64encode(picture.data).decode() if picture else ""
