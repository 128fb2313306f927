"""Why a request brought no reply."""

from typing import Literal

type Cause = Literal[
    "key", "quota", "model", "rejected", "too long", "busy", "unreachable", "garbled", "passing"
]


class RequestError(Exception):
    """Its words are the provider's, and are not yet scrubbed."""

    def __init__(self, cause: Cause, words: str, wait_s: float | None = None) -> None:
        super().__init__(words)
        self.cause, self.wait_s = cause, wait_s
