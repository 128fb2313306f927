"""A model behind a provider's API: bounded retries, and errors that are safe to store."""

import logging
import random
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import CancelledError
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from proctor.agents.providers import pictures
from proctor.agents.providers.errors import FirstRequestRejectedError, RequestError
from proctor.agents.providers.reply_checks import ReplyChecker
from proctor.core.chat import Prompt, Reply
from proctor.core.errors import (
    ModelClosedError,
    ModelUnusableError,
    PolicyFaultError,
    PolicyOutageError,
    ProctorError,
)
from proctor.core.utils.extras import require
from proctor.core.utils.words import counted
from proctor.core.values import parse
from proctor.policies.api_keys import Credentials, checked_url, find_access
from proctor.policies.model_kinds import ModelSettings, Provider

if TYPE_CHECKING:
    from proctor.agents.providers.client import ProviderClient

_SDKS = {"anthropic": "anthropic", "gemini": "google.genai"}
# The fields of a request that each setting becomes. `extra_body` is laid over them.
_REQUEST_FIELDS = {
    "model": ("model",),
    "temperature": ("temperature",),
    "thinking": ("reasoning_effort", "reasoning", "thinking"),
}
_FIRST_WAIT_S = 1.0
_RETRIES_BEFORE_FIRST_CONTACT = 2
_LONGEST_ERROR_SHOWN = 400
# A placeholder key such as `none` must not be removed from the model's replies.
_SHORTEST_REAL_KEY = 16


class RateLimiter:
    """Spaces out the requests to one server, and pauses them all when it is busy. Threads may share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._paused_until_s = 0.0
        self._next_turn_s: dict[str, float] = defaultdict(float)

    def pause(self, seconds: float) -> None:
        with self._lock:
            self._paused_until_s = max(self._paused_until_s, time.monotonic() + seconds)

    def wait(self, model: str, gap_s: float, stopped: threading.Event) -> None:
        """Blocks until any pause is over and `gap_s` has passed since the last request for this model."""
        while not stopped.is_set():
            with self._lock:
                now_s = time.monotonic()
                left_s = max(self._paused_until_s, self._next_turn_s[model]) - now_s
                if left_s <= 0:
                    self._next_turn_s[model] = now_s + gap_s
                    return
            stopped.wait(left_s)


_rate_limiters: WeakValueDictionary[str, RateLimiter] = WeakValueDictionary()


def rate_limiter_of(origin: str) -> RateLimiter:
    """The limiter that all models on this server share."""
    return _rate_limiters.setdefault(origin, RateLimiter())


class ProviderModel:
    """A `Model` served by a provider's API, with retries and rate limiting. Call `connect` before `ask`."""

    def __init__(self, provider: Provider, settings: Mapping[str, Any]) -> None:
        if not settings.get("model"):
            raise ProctorError(f"It names no model. Write {provider}:MODEL, or `model:` in its YAML.")
        self._provider = provider
        self._settings = parse(ModelSettings, settings, "its YAML")
        if self._settings.base_url:
            checked_url(self._settings.base_url)
        elif provider == "openai-compatible":
            raise ProctorError(
                f"It has no address. Write {provider}:MODEL@http://HOST:PORT/v1, or `base_url:` in its YAML."
            )
        if self._settings.api == "responses" and provider in _SDKS:
            raise ProctorError(f"`api: responses` is OpenAI's, and {provider} has no such API. Remove it.")
        self._client: ProviderClient | None = None
        self._stopped = threading.Event()
        self._has_answered = False

    def picture_tokens(self, width: int, height: int) -> float:
        return pictures.picture_tokens(self._provider, self._settings.model, width, height)

    def unsent_setting(self) -> str:
        """Why a setting would not reach the model as written. Empty if all would. It touches no server."""
        settings, extra = self._settings, self._settings.extra_body or {}
        if extra and self._provider == "gemini":
            return "`extra_body` cannot be sent to Gemini. Remove it."
        for name, fields in _REQUEST_FIELDS.items():
            if getattr(settings, name) is not None and (both := [key for key in fields if key in extra]):
                return f"`{both[0]}` in `extra_body` would replace its `{name}`. Keep only one of them."
        if settings.thinking is None:
            return ""
        self._require_the_sdk()
        from proctor.agents.providers.thinking import unsent_thinking

        return unsent_thinking(self._provider, settings)

    def connect(self, credentials: Credentials) -> None:
        self._access = find_access(self._provider, self._settings, credentials)
        self._rate_limiter = rate_limiter_of(self._access.origin)
        self._reply_checker = ReplyChecker(
            self._settings.model,
            is_alias=self._provider == "azure" or self._settings.model.endswith("-latest"),
            may_cut=self._provider in ("openai", "openai-compatible") and not self._access.is_providers_own,
        )
        self._require_the_sdk()
        from proctor.agents.providers.client import ProviderClient

        self._client = ProviderClient(self._provider, self._settings, self._access)
        if problem := self.unsent_setting():
            logging.getLogger(__name__).warning(
                "%s The setting is allowed here, so that a study that has it can resume.", problem
            )

    def ask(self, prompt: Prompt) -> Reply:
        prompt = pictures.fitted(self._provider, prompt)
        failed = 0
        while True:
            try:
                return self._ask_once(prompt).model_copy(update={"failed_requests": failed})
            except CancelledError:
                raise ModelClosedError() from None
            except RequestError as error:
                if fault := self._reason_to_give_up(error, failed, prompt):
                    raise fault from None
                self._back_off(error, failed)
                failed += 1

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._stopped.set()

    def _require_the_sdk(self) -> None:
        require("vlm", "pydantic_ai", _SDKS.get(self._provider, "openai"))

    def _ask_once(self, prompt: Prompt) -> Reply:
        assert self._client, "connect() comes first"
        rate = self._settings.requests_per_minute
        self._rate_limiter.wait(self._settings.model, 60 / rate if rate else 0, self._stopped)
        asked_s = time.monotonic()
        reply = self._client.request(prompt)
        self._has_answered = True
        # JSON can carry half of a surrogate pair, which cannot be written to a file.
        text = self._access.without_secrets(reply.text, shortest=_SHORTEST_REAL_KEY).encode(errors="replace")
        reply = reply.model_copy(update={"text": text.decode(), "latency_s": time.monotonic() - asked_s})
        return self._reply_checker.checked(prompt, reply)

    def _back_off(self, error: RequestError, failed: int) -> None:
        doubled_s = min(_FIRST_WAIT_S * 2 ** min(failed, 20), self._settings.longest_wait_s)
        wait_s = doubled_s * random.uniform(0.75, 1) if error.wait_s is None else error.wait_s
        if error.cause == "busy" or error.wait_s is not None:
            self._rate_limiter.pause(wait_s)
        self._stopped.wait(wait_s)

    def _reason_to_give_up(self, error: RequestError, failed: int, prompt: Prompt) -> PolicyFaultError | None:
        words = " ".join(self._access.scrubbed(str(error)).split())[:_LONGEST_ERROR_SHOWN].rstrip(".")
        words = "".join(letter for letter in words if letter.isprintable())
        said = f"{self._settings.model} at {self._access.origin}: {words}."
        is_refused = error.cause in ("rejected", "too long")
        size = f" {_about_the_size(prompt)}" if is_refused else ""
        if advice := self._advice(error, failed):
            return ModelUnusableError(f"{said} {advice}{size if len(prompt.pictures) > 1 else ''}")
        if error.cause == "rejected" and not self._has_answered:
            advice = "If it rejects every request, check its name and settings, and that it takes pictures."
            return FirstRequestRejectedError(f"{said} {advice}{size if len(prompt.pictures) > 1 else ''}")
        if is_refused:
            return PolicyFaultError(said + size)
        if failed >= self._settings.retries:
            return PolicyOutageError(f"{said} It was asked {failed + 1} times." if failed else said)
        return None

    def _advice(self, error: RequestError, failed: int) -> str:
        """What the user must do, or empty if nothing. A model that has answered once is set up correctly."""
        tried_enough = failed >= min(self._settings.retries, _RETRIES_BEFORE_FIRST_CONTACT)
        match error.cause:
            case "key":
                return self._access.about_the_key
            case "quota":
                return "Add credit or wait for the quota to renew, then run the same command."
            case "model" | "rejected" if "v1/responses" in str(error) and self._settings.api == "chat":
                return "It needs OpenAI's Responses API: start a new study with `api: responses` in its YAML."
            case "model":
                return "Check the model's name and the address."
            case "unreachable" | "garbled" if tried_enough and not self._has_answered:
                return "Check the address, and that the server is running."
        if error.wait_s is not None and error.wait_s > self._settings.longest_wait_s:
            return f"It asks for a wait of {error.wait_s:.0f} s. Resume then, or raise `longest_wait_s`."
        return ""


def _about_the_size(prompt: Prompt) -> str:
    return (
        f"The request held {counted(len(prompt.pictures), 'picture')} and {len(prompt.text):,} characters. "
        "If that is too much, raise the server's limit, or use a lower `history` or `max_tokens`."
    )


openai = partial(ProviderModel, "openai")
azure = partial(ProviderModel, "azure")
anthropic = partial(ProviderModel, "anthropic")
gemini = partial(ProviderModel, "gemini")
compatible = partial(ProviderModel, "openai-compatible")
