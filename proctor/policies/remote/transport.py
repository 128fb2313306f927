"""What each wire protocol provides, and the ways that it fails."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from proctor.core.arm import Joints
from proctor.core.limits import SERVER_REPLY_BYTES

type Description = dict[str, Any]
"""What a server says that it serves, as plain JSON."""


class ServerError(Exception):
    """The server reported an error of its own."""


class MismatchError(Exception):
    """The server is not what the settings say, so asking again cannot help. The message ends with a cure."""


@dataclass(frozen=True)
class Deadline:
    """A time limit on the monotonic clock."""

    at_s: float

    @classmethod
    def after(cls, seconds: float) -> "Deadline":
        return cls(time.monotonic() + seconds)

    def left_s(self) -> float:
        if (left_s := self.at_s - time.monotonic()) <= 0:
            raise TimeoutError
        return left_s


@dataclass(frozen=True)
class ActionRequest:
    """What a policy server is sent for one inference."""

    instruction: str
    joints: Joints
    images: Mapping[str, NDArray[np.uint8]]


class Transport(Protocol):
    """The connection to one kind of policy server.

    A lost or late server raises `OSError`. After any error the transport is closed, and may be opened again.
    """

    def open(self, deadline: Deadline) -> Description: ...

    def begin(self, deadline: Deadline) -> None:
        """Check that the server is still there, and reset it for a new attempt if it can be reset."""

    def infer(self, request: ActionRequest, deadline: Deadline) -> object:
        """The actions as they came, unchecked."""

    def close(self) -> None: ...


def too_large() -> MismatchError:
    return MismatchError(SERVER_REPLY_BYTES.refusal("Its reply"))


def raise_for_status(status: int, body: str) -> None:
    """Raise the error that an HTTP status other than 200 stands for."""
    if status in (401, 403):
        raise MismatchError(f"It refuses access (HTTP {status}). Check `api_key_env`, and that variable.")
    if status in (429, 502, 503, 504):
        raise ConnectionError(f"HTTP {status}")
    if status >= 500 or status == 408:
        raise ServerError(f"HTTP {status} {body}")
    if status != 200:
        raise MismatchError(f"It answered HTTP {status}. Check the kind of server, and its port.")
