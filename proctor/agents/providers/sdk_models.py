"""Builds a pydantic-ai model on each provider's SDK. The SDK does not retry, and is never given the key."""

import os
import re
from contextlib import aclosing
from typing import Any, cast
from urllib.parse import quote, urlsplit

import httpx2
from pydantic_ai.models import Model

from proctor.agents.providers.errors import RequestError
from proctor.core.limits import MODEL_REPLY_BYTES
from proctor.policies.api_keys import ProviderAccess, is_on_this_machine, origin_of
from proctor.policies.model_kinds import ModelSettings, Provider

_NO_KEY = "unset"
# The SDKs add keys, accounts and whole headers from the environment, so only these are let through.
_HARMLESS_HEADERS = frozenset(
    "host accept accept-encoding connection content-type content-length user-agent "  # noqa: SIM905
    "anthropic-version anthropic-beta".split()
)
_ENCODING_HEADERS = (b"content-encoding", b"content-length", b"transfer-encoding")
# pydantic-ai would remove the reasoning from a reply, and treat unfinished reasoning as the answer.
_REPLY_AS_WRITTEN: Any = {"thinking_tags": ("<\0>", "</\0>")}
_ACCOUNT_HEADERS = frozenset({"openai-organization", "openai-project"})


class _BoundedClient(httpx2.AsyncClient):
    """An HTTP client that limits the size of a reply. The SDKs would read and decompress any size."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        body, options["stream"] = bytearray(), True
        async with aclosing(await super().send(request, **options)) as response:
            async for piece in response.aiter_bytes():
                body += piece
                if len(body) > MODEL_REPLY_BYTES.most:
                    raise RequestError("garbled", MODEL_REPLY_BYTES.refusal("Its reply"))
        headers = [
            (name, value) for name, value in response.headers.raw if name.lower() not in _ENCODING_HEADERS
        ]
        return httpx2.Response(response.status_code, headers=headers, content=bytes(body), request=request)


def http_client(provider: Provider, access: ProviderAccess) -> httpx2.AsyncClient:
    """A client that adds the key to requests for the configured server, and to no others."""
    at_openai = provider == "openai" and access.is_providers_own
    allowed = _HARMLESS_HEADERS | _ACCOUNT_HEADERS if at_openai else _HARMLESS_HEADERS

    async def sign(request: httpx2.Request) -> None:
        for name in request.headers.keys() - allowed:
            del request.headers[name]
        if origin_of(str(request.url)) == access.origin:
            request.headers.update(access.headers)

    # The number of threads limits the connections, and the caller applies the timeout.
    return _BoundedClient(
        event_hooks={"request": [sign]},
        limits=httpx2.Limits(max_connections=None),
        timeout=None,
        # HTTP_PROXY would otherwise take a local server's key, and the request, to another machine.
        mounts={access.origin: None} if is_on_this_machine(access.url) else None,
    )


def sdk_model(provider: Provider, settings: ModelSettings, url: str, http: httpx2.AsyncClient) -> Model:
    build = {
        "openai": _openai,
        "openai-compatible": _compatible,
        "azure": _azure,
        "anthropic": _anthropic,
        "gemini": _gemini,
    }
    return build[provider](settings, url, http)


def _openai_client(url: str, http: httpx2.AsyncClient, **options: Any) -> Any:
    from openai import AsyncOpenAI

    return AsyncOpenAI(api_key=_NO_KEY, base_url=url, http_client=http, max_retries=0, **options)


def _openai_model(settings: ModelSettings, provider: Any, **profile: Any) -> Model:
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel

    api = OpenAIResponsesModel if settings.api == "responses" else OpenAIChatModel
    return api(settings.model, provider=provider, profile=_REPLY_AS_WRITTEN | profile)


def _openai(settings: ModelSettings, url: str, http: httpx2.AsyncClient, **profile: Any) -> Model:
    from pydantic_ai.providers.openai import OpenAIProvider

    client = _openai_client(url if urlsplit(url).path else f"{url}/v1", http)
    return _openai_model(settings, OpenAIProvider(openai_client=client), **profile)


def _compatible(settings: ModelSettings, url: str, http: httpx2.AsyncClient) -> Model:
    # Ollama and `transformers serve` ignore `max_completion_tokens`, and every server knows `max_tokens`.
    return _openai(settings, url, http, openai_chat_supports_max_completion_tokens=False)


def _azure(settings: ModelSettings, url: str, http: httpx2.AsyncClient) -> Model:
    """Uses Azure's v1 API unless a version is set. A deployment or version in the address is kept."""
    from pydantic_ai.providers.azure import AzureProvider

    url, _, version = url.partition("?api-version=")
    if settings.api == "responses":  # It has no path for each deployment, so the v1 API is always used.
        url = re.sub(r"(/openai(/.*)?|/v1)?$", "/openai/v1", url, count=1)
    in_environment = os.environ.get("AZURE_OPENAI_API_VERSION") or os.environ.get("OPENAI_API_VERSION")
    version = "" if url.endswith("/v1") else version or settings.api_version or in_environment or ""
    if not url.endswith("/v1") and "/deployments/" not in url:
        path = f"deployments/{quote(settings.model, safe='')}" if version else "v1"
        url = f"{url.removesuffix('/openai')}/openai/{path}"
    client = _openai_client(url, http, default_query={"api-version": version} if version else None)
    return _openai_model(settings, AzureProvider(openai_client=client))


def _anthropic(settings: ModelSettings, url: str, http: httpx2.AsyncClient) -> Model:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    client = AsyncAnthropic(
        api_key=_NO_KEY, base_url=url.removesuffix("/v1"), http_client=http, max_retries=0
    )
    return AnthropicModel(settings.model, provider=AnthropicProvider(anthropic_client=client))


def _gemini(settings: ModelSettings, url: str, http: httpx2.AsyncClient) -> Model:
    from google.genai import Client
    from google.genai.types import HttpOptions, HttpRetryOptions
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    options = HttpOptions(
        base_url=url.removesuffix("/v1beta"),
        api_version="v1beta",
        httpx_async_client=cast(Any, http),
        retry_options=HttpRetryOptions(attempts=1),
    )
    client = Client(vertexai=False, api_key=_NO_KEY, http_options=options)
    return GoogleModel(settings.model, provider=GoogleProvider(client=client))
