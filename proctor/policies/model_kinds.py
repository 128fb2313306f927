"""Which policies are vision-language models, their settings, and `PROVIDER:MODEL[@URL]`, which names one."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from proctor.core import registry
from proctor.core.errors import ProctorError, unknown
from proctor.core.utils.nested import merged
from proctor.core.values import Frozen, parse
from proctor.policies.user_code import PYTHON_AGENT, PYTHON_MODEL

type Provider = Literal["openai", "azure", "anthropic", "gemini", "openai-compatible"]

INTERFACE = "interface"
"""The key of a registered policy that says `chat` if its factory makes a `core.chat.Model`."""

NOT_DESIGN = frozenset(
    {
        "base_url",
        "api_key_env",
        "api_version",
        "timeout_s",
        "retries",
        "longest_wait_s",
        "requests_per_minute",
        "prices",
        "prompt_source",
    }
)
"""How a model is reached, waited for and paid for. These may change from one run of a study to the next."""

_ALIASES = {
    "oai": "openai",
    "azure-openai": "azure",
    "claude": "anthropic",
    **dict.fromkeys(("google", "googleai", "google-genai"), "gemini"),
    **dict.fromkeys(("openaicompatible", "vllm", "ollama"), "openai-compatible"),
}
_BEFORE_A_URL = re.compile(r"@(?=https?://|[\w.-]+:\d+(?:/|$))", re.IGNORECASE)
_SECRET_SETTING = re.compile(
    r"(.*[-_])?(api[-_]?key|key|(access|api|auth)[-_]token|secret|password|headers|authorization)|token",
    re.IGNORECASE,
)


class ModelSettings(Frozen):
    """The settings of a model that a built-in provider serves."""

    model: Annotated[str, Field(min_length=1)]
    base_url: str | None = None
    api_key_env: str | None = None
    api_version: str | None = None
    api: Literal["chat", "responses"] = "chat"
    max_tokens: PositiveInt
    temperature: NonNegativeFloat | None = None
    thinking: bool | Literal["minimal", "low", "medium", "high"] | None = None
    extra_body: dict[str, Any] | None = None
    timeout_s: PositiveFloat
    retries: NonNegativeInt
    longest_wait_s: NonNegativeFloat
    requests_per_minute: PositiveFloat | None = None


def model_kind(name: str) -> str | None:
    """The registered name of a provider, however it is spelt. None for any other kind of policy."""
    if name in (PYTHON_MODEL, PYTHON_AGENT):
        return name
    known = registry.names("policy")
    folded = name.strip().lower().replace("_", "-")
    kind = name if name in known else _ALIASES.get(folded, folded)
    return kind if kind in known and registry.defaults("policy", kind).get(INTERFACE) == "chat" else None


def model_kinds() -> list[str]:
    return [kind for kind in registry.names("policy") if model_kind(kind)]


def model_settings(provider: str, given: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The kind and its whole settings. The model may be `MODEL@URL`, whose name may hold `/`, `:` or `@`."""
    kind = model_kind(provider)
    if kind is None:
        raise unknown("provider", provider, model_kinds())
    settings = merged(
        {} if kind in (PYTHON_MODEL, PYTHON_AGENT) else registry.defaults("policy", kind), given
    )
    settings.pop(INTERFACE, None)
    if isinstance(settings.get("model"), str):
        settings["model"], *url = _BEFORE_A_URL.split(settings["model"].strip(), maxsplit=1)
        settings |= {"base_url": url[0]} if url else {}
    refuse_secrets(settings)
    return kind, settings


def agents_model(settings: Mapping[str, Any]) -> tuple[str, dict[str, Any]] | None:
    """The kind and whole settings of the model that an agent names in `model`. None if it names none."""
    given = {key: settings[key] for key in ModelSettings.model_fields if settings.get(key) is not None}
    if "model" not in given:
        for key in given:
            raise ProctorError(f"It has `{key}`, but no model to send it to. Add `model: PROVIDER:MODEL`.")
        return None
    provider, _, name = str(given.pop("model")).partition(":")
    if provider in (PYTHON_MODEL, PYTHON_AGENT) or not model_kind(provider):
        raise ProctorError(
            f"An agent's `model` is PROVIDER:MODEL, and {provider!r} is not a provider. "
            f"Choose from: {', '.join(model_kinds())}."
        )
    return model_settings(provider, given | ({"model": name} if name else {}))


def unsent_setting(kind: str, settings: Mapping[str, Any]) -> str:
    """Why one of a built-in provider's settings would not reach the model as written. Empty if all would."""
    if kind == PYTHON_AGENT:
        return unsent_setting(*model) if (model := agents_model(settings)) else ""
    if kind not in get_args(Provider.__value__) or not (factory := registry.factory("policy", kind)):
        return ""
    made = factory({key: value for key, value in settings.items() if key in ModelSettings.model_fields})
    # A user may have registered another model under a built-in name.
    return str(made.unsent_setting()) if hasattr(made, "unsent_setting") else ""


def refuse_secrets(settings: Mapping[str, Any]) -> None:
    """Before validation, whose messages repeat what they refuse."""
    for key, value in settings.items():
        if _SECRET_SETTING.fullmatch(str(key)):
            raise ProctorError(
                f"`{key}` would be stored with the study. Put the key in an environment variable, and "
                "write the variable's name, as in `api_key_env: LAB_KEY`."
            )
        if isinstance(value, Mapping) and key != "prompt":
            refuse_secrets(value)
    if not re.fullmatch(r"([A-Z][A-Z0-9]*(_[A-Z0-9]+)+)?", str(settings.get("api_key_env") or "")):
        raise ProctorError(
            "`api_key_env` is the name of an environment variable, such as LAB_KEY, and not the key."
        )
    url = re.sub(r"\?api-version=[\w.-]+$", "", str(settings.get("base_url") or ""))
    if re.search(r"[@?#]", url) or "://" in str(settings.get("model")):
        raise ProctorError(
            "A server's address goes after the model, as in MODEL@http://HOST:PORT/v1, or in `base_url`. "
            "It is stored with the study, so it may hold no password or query. Name a key with `api_key_env`."
        )


class Prices(Frozen):
    """The prices of a million tokens, in any one currency."""

    input: NonNegativeFloat
    output: NonNegativeFloat

    def of(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


def prices_of(settings: Mapping[str, Any]) -> Prices | None:
    return None if settings.get("prices") is None else parse(Prices, settings["prices"], "its `prices`")


def refuse_a_question_baseline(kind: str) -> None:
    if kind in ("no_picture", "front_view", "marker_only") and registry.is_built_in("policy", kind):
        raise ProctorError("It is a baseline for spatial questions. Use it with protocol=campus_qa.")
