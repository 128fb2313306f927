"""From upstream's flags and variables to a model's settings, and to a key that goes to it alone."""

import json
import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from proctor.agents.admission import admit_judge
from proctor.api.cityarena.options import JudgeOptions, Options, variable
from proctor.core.errors import ProctorError, unknown
from proctor.policies.api_keys import Credentials, origin_of
from proctor.policies.model_kinds import model_kind, model_kinds

log = logging.getLogger(__name__)

_COMPATIBLE, _AZURE = "openai-compatible", "azure"
_OWN_KEYS = {
    "openai": ("OPENAI_API_KEY",),
    "anthropic": ("ANTHROPIC_API_KEY",),
    "gemini": ("GOOGLE_API_KEY", "GEMINI_API_KEY", "GOOGLE_GENAI_API_KEY"),
    _AZURE: ("AZURE_OPENAI_API_KEY",),
}


@dataclass(frozen=True)
class Endpoint:
    """A model's kind and settings, with the credentials that go to it alone."""

    kind: str
    settings: dict[str, Any]
    credentials: Credentials


def agent_of(options: Options) -> Endpoint:
    kind = _kind(options.provider)
    if kind not in (_COMPATIBLE, _AZURE) and (options.api_base or options.extra_headers):
        log.warning("As upstream, %s ignores --api-base and --extra-headers.", kind)
    beside = [_kind(options.validation_provider)] if options.validation_provider else []
    own = _Given(options.api_base, options.api_key, options.extra_headers)
    found = _endpoint(kind, options.model, options.pretrained, own, beside)
    sampling = {"max_tokens": options.max_tokens, "temperature": options.temperature}
    prompt = {"prompt_file": str(options.prompt_file.resolve())} if options.prompt_file else {}
    return Endpoint(kind, found.settings | sampling | prompt, found.credentials)


def judge_of(options: JudgeOptions, beside: Collection[str] = ()) -> Endpoint | None:
    """It has the agent's flags only where it has no server of its own, and is of the same provider."""
    if not (options.validation_model and options.validation_provider):
        return None
    kind, given = _kind(options.validation_provider), _Given()
    if isinstance(options, Options):
        beside = [_kind(options.provider)]
        own_server = variable("LLM_API_BASE", *(("AZURE_OPENAI_ENDPOINT",) if kind == _AZURE else ()))
        elsewhere = kind in (_COMPATIBLE, _AZURE) and own_server and options.api_base not in ("", own_server)
        if kind in beside and not elsewhere:
            given = _Given(options.api_base, options.api_key, options.extra_headers)
    return _endpoint(kind, options.validation_model, options.validation_pretrained, given, beside)


def credentials_for(judge: str | Mapping[str, Any] | None, beside: Collection[str] = ()) -> Credentials:
    """The key for a study's judge. A study can name any address, so only the environment's gets one."""
    judge = admit_judge(judge) if judge else {}  # The model's name may hold an address.
    if (
        not judge
        or judge.get("api_key_env")
        or (judge["kind"] == _COMPATIBLE and not variable("LLM_API_BASE"))
    ):
        return Credentials()
    found = _endpoint(judge["kind"], "", "", _Given(), beside)
    return found.credentials if found.settings["base_url"] == judge.get("base_url") else Credentials()


@dataclass(frozen=True)
class _Given:
    base: str = ""
    key: str = ""
    headers: str = ""


def _kind(provider: str) -> str:
    if kind := model_kind(provider):
        return kind
    raise unknown("provider", provider, model_kinds())


def _endpoint(kind: str, model: str, pretrained: str, given: _Given, beside: Collection[str]) -> Endpoint:
    """`beside` holds the providers of the run's other models."""
    settings: dict[str, Any] = {"model": model, "base_url": None, "api_version": None}
    if timeout := variable("LLM_TIMEOUT"):
        settings["timeout_s"] = timeout
    key = given.key or variable(*_OWN_KEYS.get(kind, ()))
    if kind not in (_COMPATIBLE, _AZURE):
        return Endpoint(kind, settings, Credentials(key))

    def shared(name: str) -> str:
        return variable(name) if _has_the_shared_variables(kind, given.base, beside) else ""

    settings |= {"model": pretrained or model, "base_url": given.base or shared("LLM_API_BASE") or None}
    if kind == _AZURE:
        settings["model"] = pretrained or variable("AZURE_OPENAI_DEPLOYMENT") or model
        version = variable("AZURE_OPENAI_API_VERSION", "OPENAI_API_VERSION", "LLM_API_VERSION")
        settings["api_version"] = version or None
    elif not settings["base_url"]:
        raise ProctorError(f"{model} has no server. Give its address with --api-base, or in LLM_API_BASE.")
    headers = _headers(given.headers or shared("LLM_EXTRA_HEADERS"))
    return Endpoint(kind, settings, Credentials(key or shared("LLM_API_KEY"), headers))


def _has_the_shared_variables(kind: str, base: str, beside: Collection[str]) -> bool:
    """LLM_API_BASE, LLM_API_KEY and LLM_EXTRA_HEADERS describe one server, which may not be this one."""
    if kind == _AZURE and _COMPATIBLE in beside:
        return False
    own, shared = base or (kind == _AZURE and variable("AZURE_OPENAI_ENDPOINT")), variable("LLM_API_BASE")
    return not (own and shared) or origin_of(own) == origin_of(shared)


def _headers(text: str) -> dict[str, str]:
    try:
        return {name: str(value) for name, value in json.loads(text or "{}").items()}
    except (ValueError, AttributeError):
        log.warning("The extra headers are not a JSON object, and are ignored.")
        return {}
