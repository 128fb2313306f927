"""Where a model is reached, and which key may go to a model or a policy server."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from proctor.core.errors import ProctorError
from proctor.policies.model_kinds import ModelSettings, Provider, model_kind, model_settings, refuse_secrets

_AZURE_ORIGIN = re.compile(r"https://[\w-]+\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_MASKED_KEY = re.compile(r"[\w-]+\*{3,}[\w-]*")
JUDGE = ":judge"
"""The judge's key in a mapping of credentials by policy name. No policy can have this name."""


@dataclass(frozen=True)
class Credentials:
    """An API key and headers that a caller gives directly. They are kept in memory, and never stored."""

    api_key: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


_GIVEN_CREDENTIALS: ContextVar[Mapping[str, Credentials] | None] = ContextVar("credentials", default=None)


@dataclass(frozen=True)
class _ProviderDefaults:
    url: str = ""
    url_variable: str = ""
    """The variable that the provider's SDK reads. Ignoring it would send a proxy's key to the provider."""
    key_variables: tuple[str, ...] = ()
    key_header: str = "authorization"


_PROVIDER_DEFAULTS: dict[str, _ProviderDefaults] = {
    "openai": _ProviderDefaults("https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",)),
    "azure": _ProviderDefaults("", "AZURE_OPENAI_ENDPOINT", ("AZURE_OPENAI_API_KEY",), "api-key"),
    "anthropic": _ProviderDefaults(
        "https://api.anthropic.com", "ANTHROPIC_BASE_URL", ("ANTHROPIC_API_KEY",), "x-api-key"
    ),
    "gemini": _ProviderDefaults(
        "https://generativelanguage.googleapis.com",
        "GOOGLE_GEMINI_BASE_URL",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY", "GOOGLE_GENAI_API_KEY"),
        "x-goog-api-key",
    ),
    "openai-compatible": _ProviderDefaults(),
}


@dataclass(frozen=True)
class ProviderAccess:
    """The address of a model's server, and the secret headers to send there."""

    url: str
    is_providers_own: bool
    headers: Mapping[str, str] = field(repr=False)
    """Every secret that is sent."""
    about_the_key: str
    """The advice to give if the server refuses the request."""

    @property
    def origin(self) -> str:
        return origin_of(self.url)

    def scrubbed(self, error: str) -> str:
        """An error without any key in it. Providers quote a refused key, whole or with its middle masked."""
        return _MASKED_KEY.sub("[key]", self.without_secrets(error, shortest=4))

    def without_secrets(self, text: str, *, shortest: int) -> str:
        secrets = {word for value in self.headers.values() for word in value.removeprefix("Bearer ").split()}
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "[key]") if len(secret) >= shortest else text
        return text


@dataclass(frozen=True)
class KeyUse:
    """An environment variable that holds a key, and the server that the key is sent to."""

    variable: str
    origin: str

    @property
    def allowing_setting(self) -> str:
        return f"{self.variable}_URL={self.origin}"


def checked_url(text: str) -> str:
    """Normalise a pasted URL, which may lack a scheme or include the endpoint's own path."""
    url = text.strip() if "://" in text else f"http://{text.strip()}"
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"\s", url):
        raise ProctorError("Its `base_url` is not a web address. Write it like http://127.0.0.1:8000/v1.")
    return re.sub(r"(/chat/completions)?/*(?=\?|$)", "", url)


def origin_of(url: str) -> str:
    parts = urlsplit(checked_url(url))
    return f"{parts.scheme}://{parts.netloc.lower()}".removesuffix(
        ":443" if parts.scheme == "https" else ":80"
    )


def find_access(provider: Provider, settings: ModelSettings, credentials: Credentials) -> ProviderAccess:
    defaults = _PROVIDER_DEFAULTS[provider]
    given = settings.base_url or _variable(defaults.url_variable) or defaults.url
    if not given:
        raise ProctorError(f"It has no address. Set {defaults.url_variable}, or `base_url` in its YAML.")
    refuse_secrets({"base_url": given})
    url = checked_url(given)
    own = _is_providers_own(defaults, origin_of(url))
    key, about = _key(defaults, settings, credentials, own)
    extra = {name.lower(): str(value).strip() for name, value in credentials.headers.items()}
    if key and extra.keys().isdisjoint({"authorization", defaults.key_header}):
        extra[defaults.key_header] = f"Bearer {key}" if defaults.key_header == "authorization" else key
    for name, value in extra.items():
        if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            raise ProctorError("Its key or one of its headers is not printable ASCII. Copy it again.")
    return ProviderAccess(url, own, extra, about)


def key_use(kind: str, settings: Mapping[str, Any]) -> KeyUse | None:
    """Which key a model or a policy server would be sent, and where.

    None if there is no key, or if a provider's key goes to its usual address.
    The answer is the same whether or not the key is set here, since a Ray worker reads its own.
    """
    if provider := model_kind(kind):
        # As it will be opened: the kind may be an alias, and the model's name may hold an address.
        kind, settings = model_settings(provider, settings)
    defaults = _PROVIDER_DEFAULTS.get(kind, _ProviderDefaults())
    given = (not provider and settings.get("address")) or settings.get("base_url")
    url = given or _variable(defaults.url_variable) or defaults.url
    variable = settings.get("api_key_env")
    if not url or not (variable or defaults.key_variables):
        return None
    origin = origin_of(str(url))
    at_azure = kind == "azure" and _AZURE_ORIGIN.fullmatch(origin)
    if not (variable or at_azure or _is_providers_own(defaults, origin)):
        return None
    variable = str(variable or defaults.key_variables[0])
    usual = (defaults.url, _variable(defaults.url_variable)) if variable in defaults.key_variables else ()
    return None if origin in map(origin_of, filter(None, usual)) else KeyUse(variable, origin)


def is_allowed_by_the_environment(use: KeyUse) -> bool:
    """Whether `VARIABLE_URL` lists the server. A policy server is HOST:PORT, or KIND://HOST:PORT."""
    name = f"{use.variable}_URL"
    addresses = _variable(name).replace(",", " ").split()
    try:
        return use.origin in [origin_of(re.sub(r"^(?!https?:)\w+://", "", text)) for text in addresses]
    except ProctorError:
        raise ProctorError(
            f"{name} is not a list of addresses. Write it like {use.allowing_setting}."
        ) from None


def refuse_a_stored_key(
    subject: str,
    kind: str,
    settings: Mapping[str, Any],
    otherwise: str = "",
    named: Collection[KeyUse | None] = (),
) -> None:
    """Refuse to send a key to an address that only a study names, since it may come from someone else.

    `named` holds what the user's own command asks for. An address on this machine is no exception: it may be
    another user's program, or a tunnel.
    """
    use = key_use(kind, settings)
    if use is None or use in named or is_allowed_by_the_environment(use):
        return
    name = f"{use.variable}_URL"
    cure = f"add that address to {name}, after a comma" if _variable(name) else f"set {use.allowing_setting}"
    raise ProctorError(
        f"{subject} would send {use.variable} to {use.origin}, and only the study's settings say so. "
        f"If that key is for that server, {cure}{otherwise}."
    )


def refuse_a_stored_judge(
    judge: Mapping[str, Any], otherwise: str = "", named: Collection[KeyUse | None] = ()
) -> None:
    """`refuse_a_stored_key` for a judge. A judge that was given a key directly reads no variable."""
    if not credentials_of(JUDGE).api_key:
        refuse_a_stored_key("The judge", judge["kind"], judge, otherwise, named)


@contextmanager
def using_credentials(credentials: Mapping[str, Credentials]) -> Iterator[None]:
    """Within this block, each named policy or `JUDGE` uses these credentials instead of its variable."""
    token = _GIVEN_CREDENTIALS.set(credentials)
    try:
        yield
    finally:
        _GIVEN_CREDENTIALS.reset(token)


def credentials_of(name: str) -> Credentials:
    return (_GIVEN_CREDENTIALS.get() or {}).get(name, Credentials())


def is_on_this_machine(url: str) -> bool:
    return urlsplit(checked_url(url)).hostname in ("localhost", "127.0.0.1", "::1")


def _is_providers_own(defaults: _ProviderDefaults, origin: str) -> bool:
    if defaults is not _PROVIDER_DEFAULTS["azure"]:
        return bool(defaults.url) and origin == origin_of(defaults.url)
    # Each customer has a host of their own, and the variable says which one the key is for.
    endpoint = _variable(defaults.url_variable)
    return origin == origin_of(endpoint) if endpoint else bool(_AZURE_ORIGIN.fullmatch(origin))


def _key(
    defaults: _ProviderDefaults, settings: ModelSettings, credentials: Credentials, own: bool
) -> tuple[str, str]:
    if credentials.api_key or any(
        name.lower() in ("authorization", defaults.key_header) for name in credentials.headers
    ):
        return credentials.api_key.strip(), "Check the key that was given for it."
    variables = (settings.api_key_env,) if settings.api_key_env else defaults.key_variables if own else ()
    for variable in variables:
        if key := _variable(variable):
            return key, f"Check the key in {variable}."
    if variables:
        raise ProctorError(f"It has no key. Set {variables[0]}.")
    return "", (
        "No key was sent, since a provider's key goes only to that provider's own address. "
        "Name the variable that holds this server's key as `api_key_env`, in the policy's YAML."
    )


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
