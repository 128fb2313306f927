"""The settings that every server has."""

import os
import re
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import NonNegativeFloat, PositiveInt

from proctor.core.errors import ProctorError
from proctor.core.values import Frozen
from proctor.policies.remote.address import ServerAddress

NOT_DESIGN = frozenset(
    {"address", "api_key_env", "deadline_s", "warm_up_s", "reconnect_s", "volatile", "serves"}
)
"""The settings for reaching and waiting for a server. They may change between runs of a study."""

# The prefix keeps out a pasted key, and stops a study from elsewhere asking for other credentials.
_KEY_VARIABLE = re.compile(r"PROCTOR_[A-Z0-9_]+")


class ImageSize(Frozen):
    """An image's width and height in pixels."""

    width: PositiveInt
    height: PositiveInt


class ServerSettings(Frozen):
    """The settings that every kind of policy server has."""

    address: str
    actions_per_chunk: PositiveInt | None
    resize: Literal["pad", "stretch"]
    reconnect_s: NonNegativeFloat
    volatile: tuple[str, ...] = ()
    """Entries of the server's description that can change while the model stays the same."""
    serves: dict[str, Any] | None = None
    """The server's description of itself when the study began. The study fills it in."""

    @property
    def server(self) -> ServerAddress:
        return ServerAddress.parse(self.address)

    def without_volatile(self, said: Mapping[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in said.items() if key not in self.volatile}

    def api_key(self) -> str | None:
        return None


class KeyedSettings(ServerSettings):
    """The settings of a policy server that can take an API key and an image size."""

    image_size: ImageSize | None
    api_key_env: str | None

    def api_key(self) -> str | None:
        if self.api_key_env is None:
            return None
        key = os.environ.get(self.api_key_env, "").strip()
        if not key or not key.isascii() or not key.isprintable():
            raise ProctorError(f"Set {self.api_key_env} to the server's API key, in printable ASCII.")
        return key


def refuse_a_written_key(settings: Mapping[str, Any]) -> None:
    """Refuse an API key in the settings. Call it before validation, whose messages would repeat the key."""
    variable = settings.get("api_key_env")
    misnamed = variable is not None and not _KEY_VARIABLE.fullmatch(str(variable))
    if misnamed or settings.keys() & {"api_key", "api_token"}:
        raise ProctorError(
            "An API key belongs in the environment, in a variable whose name starts with PROCTOR_. "
            "Write that name in the YAML, as in `api_key_env: PROCTOR_PI_KEY`."
        )
