"""The errors that a failed request to a provider raises."""

from typing import Literal

from proctor.core.errors import PolicyFaultError

type Cause = Literal[
    "key", "quota", "model", "rejected", "too long", "busy", "unreachable", "garbled", "transient"
]


class RequestError(Exception):
    """A request that brought no reply. The message is the provider's, and may still contain the API key."""

    def __init__(self, cause: Cause, message: str, wait_s: float | None = None) -> None:
        super().__init__(message)
        self.cause, self.wait_s = cause, wait_s


class FirstRequestRejectedError(PolicyFaultError):
    """A rejection by a model that has yet to answer. Either its settings or this one trial are at fault."""
