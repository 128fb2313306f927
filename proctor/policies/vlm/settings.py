"""The settings of a model behind one of the built-in providers."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from proctor.core.values import Frozen

type Provider = Literal["openai", "azure", "anthropic", "gemini", "openai-compatible"]


class ModelSettings(Frozen):
    model: Annotated[str, Field(min_length=1)]
    base_url: str | None = None
    api_key_env: str | None = None
    api_version: str | None = None
    max_tokens: PositiveInt
    temperature: NonNegativeFloat | None = None
    thinking: bool | Literal["minimal", "low", "medium", "high"] | None = None
    extra_body: dict[str, Any] | None = None
    timeout_s: PositiveFloat
    retries: NonNegativeInt
    longest_wait_s: NonNegativeFloat
    requests_per_minute: PositiveFloat | None = None
