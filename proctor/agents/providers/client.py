"""Sends one request to a provider, and classifies the error if no reply comes."""

import asyncio
import re
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from typing import Any, cast

from pydantic_ai import exceptions as errors
from pydantic_ai import messages
from pydantic_ai.direct import model_request
from pydantic_ai.models import Model, ModelRequestParameters

from proctor.agents.providers.errors import Cause, RequestError
from proctor.agents.providers.sdk_models import http_client, sdk_model
from proctor.core.chat import Prompt, Reply
from proctor.core.errors import ProctorError
from proctor.policies.api_keys import ProviderAccess
from proctor.policies.model_kinds import ModelSettings, Provider

_ANTHROPIC_VERSION_WITH_SAMPLING = "2023-06-01"
_REFUSAL_CODES = ("content_filter", "content_policy_violation", "invalid_prompt")
_ANTHROPIC_FILTERED = "blocked by content filtering policy"
_SERVER_GAVE_UP = ("error", "abort", "insufficient_system_resource", "failed", "cancelled")
"""Finish reasons of OpenRouter, vLLM, DeepSeek and the Responses API. They come with HTTP 200."""
_OVER_THE_RATE_ALONE = "Request too large"
"""OpenAI's 429 for one request that exceeds a whole minute's tokens. Only its text tells it from another."""
_CAUSES: dict[type[Exception], Cause] = {
    errors.ModelQuotaExceededError: "quota",
    errors.ModelAuthenticationError: "key",
    errors.ModelNotFoundError: "model",
    errors.ModelContextWindowExceededError: "too long",
    errors.ModelRateLimitError: "busy",
    errors.ModelOverloadedError: "busy",
    errors.ModelTimeoutError: "transient",
    errors.ModelConnectionError: "unreachable",
    errors.ModelInvalidResponseError: "garbled",
    errors.UserError: "rejected",
}
_STATUSES: dict[int, Cause] = {
    401: "key",
    402: "quota",
    403: "key",
    404: "model",
    408: "transient",
    409: "transient",
    413: "too long",
    429: "busy",
}


class ProviderClient:
    """Sends requests to one model through its provider's SDK, without retries.

    An SDK's client belongs to one event loop, so that loop runs in its own thread and other threads pass
    their requests to it.
    """

    def __init__(self, provider: Provider, settings: ModelSettings, access: ProviderAccess) -> None:
        self._settings, self._options = settings, _options(provider, settings)
        self._http = http_client(provider, access)
        self._model = sdk_model(provider, settings, access.url, self._http)
        _refuse_a_dropped_temperature(self._model, self._options)
        self._loop = asyncio.new_event_loop()
        self._lock, self._closed = threading.Lock(), False
        self._under_way: set[Future[Reply]] = set()
        threading.Thread(target=self._serve, daemon=True).start()

    def request(self, prompt: Prompt) -> Reply:
        """Waits for the reply. Raises `RequestError`, or `CancelledError` once the client is closed."""
        with self._lock:
            if self._closed:
                raise CancelledError
            future = asyncio.run_coroutine_threadsafe(self._request(prompt), self._loop)
            self._under_way = {other for other in self._under_way if not other.done()} | {future}
        return future.result()

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                self._closed = True
                for future in self._under_way:
                    future.cancel()
                self._loop.call_soon_threadsafe(self._loop.stop)

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.get_loop().run_forever()
            runner.run(self._http.aclose())

    async def _request(self, prompt: Prompt) -> Reply:
        # The SDKs' own timeouts apply to each read, so a server that sends slowly would never trip them.
        limit_s = self._settings.timeout_s
        try:
            async with asyncio.timeout(limit_s):
                response = await model_request(
                    self._model,
                    list(_messages(prompt)),
                    model_settings=cast(Any, self._options | {"timeout": limit_s + 1}),
                    instrument=False,
                )
        except TimeoutError:
            raise RequestError("transient", f"No reply came within `timeout_s`, {limit_s:g} s") from None
        except Exception as error:  # An SDK can raise anything on a strange reply, and may quote the key.
            code = getattr(error, "provider_error_code", None)
            if code in _REFUSAL_CODES or _ANTHROPIC_FILTERED in str(error):
                return Reply(text="", finish_reason="content_filter")
            raise _request_error(error) from None
        return _reply(response)


def _reply(response: messages.ModelResponse) -> Reply:
    """Converts the SDK's response.

    An empty one counts as a reply only if the server says the model finished.
    """
    details = response.provider_details or {}
    text, ending = response.text or str(details.get("refusal") or ""), details.get("finish_reason")
    if ending in _SERVER_GAVE_UP:
        raise RequestError("transient", f"The server cut its reply short, with the reason `{ending}`")
    if not (text or ending or response.finish_reason):
        raise RequestError("garbled", "Its reply held no answer and no reason")
    return Reply(
        text=text,
        input_tokens=response.usage.input_tokens,
        output_tokens=response.usage.output_tokens,
        finish_reason=response.finish_reason or str(ending or ""),
        model=response.model_name or "",
    )


def _options(provider: Provider, settings: ModelSettings) -> dict[str, Any]:
    """The request's settings, arranged so that pydantic-ai does not drop the temperature.

    A study records its temperature, so the provider must either use it or refuse it.
    """
    options = settings.model_dump(
        include={"max_tokens", "temperature", "thinking", "extra_body"}, exclude_none=True
    )
    if settings.api == "responses":
        options["openai_store"] = False  # Unlike chat completions, OpenAI keeps these unless told not to.
    if settings.temperature is None or provider == "gemini":
        return options
    if provider == "anthropic":
        return options | {"extra_headers": {"anthropic-version": _ANTHROPIC_VERSION_WITH_SAMPLING}}
    body = {"temperature": options.pop("temperature"), **options.get("extra_body", {})}
    return options | {"extra_body": body}


def _refuse_a_dropped_temperature(model: Model, options: dict[str, Any]) -> None:
    if "temperature" in options:
        with warnings.catch_warnings(action="ignore"):
            sent, _ = model.prepare_request(cast(Any, options), ModelRequestParameters())
        if "temperature" not in (sent or {}):
            raise ProctorError(
                f"{model.model_name} takes no temperature, or none while it thinks. "
                "Start a new study without one."
            )


def _messages(prompt: Prompt) -> Iterator[messages.ModelMessage]:
    """The prompt in pydantic-ai's form. Empty text is left out, because Anthropic and Gemini refuse it."""
    if prompt.system.strip():
        yield messages.ModelRequest([messages.SystemPromptPart(prompt.system)])
    for turn in prompt.turns:
        parts = [part for part in turn.parts if not isinstance(part, str) or part.strip()]
        if turn.role == "assistant":
            text = "\n".join(part for part in parts if isinstance(part, str))
            # Some chat templates insist that the turns alternate.
            yield messages.ModelResponse([messages.TextPart(text or "(no reply)")])
        elif parts:
            content = [
                part
                if isinstance(part, str)
                else messages.BinaryContent(part.data, media_type=f"image/{part.kind}")
                for part in parts
            ]
            yield messages.ModelRequest([messages.UserPromptPart(content)])


def _request_error(error: Exception) -> RequestError:
    inner: BaseException | None = error
    while inner:  # An SDK wraps what our own client raises.
        if isinstance(inner, RequestError):
            return inner
        inner = inner.__cause__
    cause = next((cause for kind, cause in _CAUSES.items() if isinstance(error, kind)), None)
    if not isinstance(error, errors.ModelHTTPError):
        return RequestError(cause or "transient", str(error) or type(error).__name__)
    status = error.status_code
    cause = cause or _STATUSES.get(status, "transient" if status >= 500 else "rejected")
    message = f"HTTP {status}: {_error_message(error.body)}"
    if status == 429 and _OVER_THE_RATE_ALONE in message:
        return RequestError("too long", message)
    return RequestError(cause, message, _wait_asked_s(error))


def _error_message(body: object) -> str:
    while isinstance(body, dict) and (
        inner := body.get("error") or body.get("message") or body.get("detail")
    ):
        body = inner
    return str(body or "no reason given")


def _wait_asked_s(error: errors.ModelHTTPError) -> float | None:
    """The `Retry-After` delay. pydantic-ai reads whole seconds, dates and milliseconds, but not fractions."""
    header = (error.headers or {}).get("retry-after", "")
    return float(header) if re.fullmatch(r"\d+\.\d+", header) else error.retry_after
