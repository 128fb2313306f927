"""The messages sent to a vision-language model, its replies, and the interface of a model."""

import hashlib
import io
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol, Self

from PIL import Image
from pydantic import Field

from proctor.core.values import Frozen


@dataclass(frozen=True)
class Picture:
    """An encoded PNG or JPEG image."""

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
        """A file name made from a hash of the bytes, so that a picture that is sent again is stored once."""
        return f"{hashlib.sha256(self.data).hexdigest()[:20]}.{self.kind}"


@dataclass(frozen=True)
class Turn:
    """One message of a conversation: text and pictures, from the user or the assistant."""

    role: Literal["user", "assistant"]
    parts: tuple[str | Picture, ...]


@dataclass(frozen=True)
class Prompt:
    """Everything sent to a model in one request: the system text and the conversation so far."""

    system: str
    turns: tuple[Turn, ...]

    @property
    def text(self) -> str:
        """All of its text, with a line break between the parts."""
        texts = (part for turn in self.turns for part in turn.parts if isinstance(part, str))
        return "\n".join((self.system, *texts))

    @property
    def pictures(self) -> list[Picture]:
        return [part for turn in self.turns for part in turn.parts if isinstance(part, Picture)]


class Reply(Frozen):
    """A model's answer to one prompt, with the tokens and time that it took."""

    text: str
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """In the currency of the user's prices, if they gave any."""
    latency_s: float = 0
    failed_requests: int = 0
    """How many requests failed and were retried before this answer came."""
    finish_reason: str = ""
    model: str = ""
    """The model's name, as the provider reports it."""
    # These decide an attempt's metrics. Its trace leaves them out, so that its format stays the same.
    by_person: bool = Field(default=False, exclude=True)
    """Whether a person replied in a model's place, and so used no tokens."""
    from_other_model: bool = Field(default=False, exclude=True)
    """Whether `model` is not the one that was asked for."""
    prompt_was_cut: bool = Field(default=False, exclude=True)
    """Whether the server seems to have dropped part of the prompt."""


@dataclass(frozen=True)
class Exchange:
    """A prompt and the reply that it received."""

    prompt: Prompt
    reply: Reply


class Model(Protocol):
    """A vision-language model that answers prompts. It must be safe to call from several threads."""

    def ask(self, prompt: Prompt) -> Reply:
        """Sends the prompt and waits for the reply. Raises `PolicyFaultError` when no retries are left."""

    def close(self) -> None: ...
