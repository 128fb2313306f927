"""Checks that `thinking` reaches a model as written.

pydantic-ai drops the setting for a model that it does not know, and replaces a level that a model lacks
with the nearest. So the real SDK builds a request with the setting and one without, in memory, to compare.
"""

import asyncio
import json
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, cast

import httpx2
from pydantic_ai import messages
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ModelHTTPError, UserError
from pydantic_ai.profiles.anthropic import ANTHROPIC_THINKING_BUDGET_MAP

from proctor.agents.providers.sdk_models import sdk_model
from proctor.policies.model_kinds import ModelSettings, Provider

_LEVELS = ("minimal", "low", "medium", "high")
_BY_HAND = (
    "Remove it, or write the server's own field in `extra_body`, such as `reasoning_effort: low` or vLLM's "
    "`chat_template_kwargs: {enable_thinking: false}`."
)


def unsent_thinking(provider: Provider, settings: ModelSettings) -> str:
    """Why the model would not get this `thinking`. Empty if it would."""
    # In a thread of its own, since a notebook's thread already has an event loop.
    with ThreadPoolExecutor(1) as thread, warnings.catch_warnings(action="ignore"):
        sent, profile = thread.submit(asyncio.run, _requests(provider, settings)).result()
    wanted, model = settings.thinking, settings.model
    said, body = f"`thinking: {str(wanted).lower()}`", sent[wanted]
    if wanted is False and (profile.get("thinking_always_enabled") or _level_in(body)):
        return f"{model} cannot stop thinking, so {said} would not hold. Remove it, or choose a level."
    if body == sent[None]:
        is_off_anyway = profile.get("supports_thinking") and not profile.get("thinking_enabled_by_default")
        if wanted is False and is_off_anyway:
            return ""
        cure = "Remove it." if provider == "gemini" else _BY_HAND
        return f"{said} would not be sent, since {model} is not known as a reasoning model. {cure}"
    if not isinstance(wanted, str):
        return ""
    if budget := body.get("thinking", {}).get("budget_tokens"):
        needed = ANTHROPIC_THINKING_BUDGET_MAP[wanted]
        if budget < needed or needed >= settings.max_tokens:
            return (
                f"{said} is {needed:,} tokens of thinking, which `max_tokens: {settings.max_tokens}` has no "
                f"room for. Raise `max_tokens` above {needed}, or choose a lower level."
            )
    if (level := _level_in(body)) not in ("", wanted):
        return f"{model} lacks {said}, and would be sent `{level}`. Write that, or choose another level."
    return ""


def _level_in(body: Any) -> str:
    """The level that a request names, in whichever field its provider uses. Empty if it names none."""
    text = json.dumps(body).lower()
    return next((level for level in _LEVELS if f'"{level}"' in text), "")


async def _requests(provider: Provider, settings: ModelSettings) -> tuple[dict[Any, Any], Any]:
    """The body of a request with its `thinking` and with None, and what pydantic-ai knows of the model."""
    bodies: list[Any] = []

    def keep(request: httpx2.Request) -> httpx2.Response:
        bodies.append(json.loads(request.content))
        return httpx2.Response(400, json={"error": {"message": "Not sent."}})

    sent = {}
    async with httpx2.AsyncClient(transport=httpx2.MockTransport(keep)) as http:
        model = sdk_model(provider, settings, "http://127.0.0.1", http)
        for value in (None, settings.thinking):
            options = {"max_tokens": settings.max_tokens, "timeout": settings.timeout_s}
            options |= {} if value is None else cast(Any, {"thinking": value})
            question = messages.ModelRequest([messages.UserPromptPart("?")])
            with suppress(ModelHTTPError, UserError):
                await model_request(model, [question], model_settings=cast(Any, options), instrument=False)
            # A request that pydantic-ai itself refuses is refused aloud when the study runs.
            sent[value] = bodies.pop() if bodies else {"refused": value is None}
    return sent, model.profile
