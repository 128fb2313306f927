"""The address of a policy server."""

import re
from dataclasses import dataclass
from typing import Self

from proctor.core.errors import ProctorError

_HOST_AND_PORT = re.compile(r"(?P<host>[A-Za-z0-9_][\w.-]*|\[[0-9A-Fa-f:.]+\]):(?P<port>\d{1,5})", re.ASCII)


@dataclass(frozen=True)
class ServerAddress:
    """A policy server's host and port."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: object) -> Self:
        found = _HOST_AND_PORT.fullmatch(str(text))
        if not found or not 0 < int(found["port"]) < 2**16:
            # The text is not repeated, since it could hold a password.
            raise ProctorError(
                "A server's address is HOST:PORT and no more, such as gpu-box:8000 or [::1]:8000. "
                "Write KIND://HOST:PORT, or `address:` in its YAML."
            )
        return cls(found["host"].strip("[]"), int(found["port"]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
