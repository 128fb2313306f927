"""What is said to a vision-language model, and what it says back."""

import hashlib
import io
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol, Self

from PIL import Image

from proctor.core.values import Frozen


@dataclass(frozen=True)
class Picture:
    """An image file's bytes."""

    data: bytes
    kind: Literal["png", "jpeg"]

    @classmethod
    def of(cls, image: Image.Image, kind: Literal["png", "jpeg"] = "jpeg") -> Self:
        file = io.BytesIO()
        image.convert("RGB").save(file, kind, quality=90, compress_level=1)
        return cls(file.getvalue(), kind)

    def image(self) -> Image.Image:
        return Image.open(io.BytesIO(self.data), formats=[self.kind])

    @cached_property
    def name(self) -> str:
        """The same for the same bytes, so a picture that is sent again is stored once."""
        return f"{hashlib.sha256(self.data).hexdigest()[:20]}.{self.kind}"


@dataclass(frozen=True)
class Turn:
    role: Literal["user", "assistant"]
    parts: tuple[str | Picture, ...]


@dataclass(frozen=True)
class Prompt:
    system: str
    turns: tuple[Turn, ...]


class Reply(Frozen):
    text: str
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """In the currency of the user's prices, if they gave any."""
    latency_s: float = 0
    failed_requests: int = 0
    """Those that were retried before this answer came."""
    finish_reason: str = ""
    model: str = ""
    """As the provider names it."""


@dataclass(frozen=True)
class Exchange:
    prompt: Prompt
    reply: Reply


class Model(Protocol):
    """Threads may share it."""

    def ask(self, prompt: Prompt) -> Reply:
        """Raises `PolicyFaultError` once its retries are spent."""

    def close(self) -> None: ...
