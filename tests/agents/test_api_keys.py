"""Which server each API key is sent to, and that it reaches no other."""

from contextlib import nullcontext

import pytest

from proctor.agents.models import ModelUnusableError
from proctor.core.errors import PolicyFaultError, ProctorError
from proctor.policies.api_keys import Credentials, find_access, refuse_a_stored_key
from proctor.policies.model_kinds import ModelSettings, model_settings
from tests.agents.fake_providers import KEY, PROMPT, PROVIDERS, answer, bad_key, environment, in_turn, serve
from tests.agents.scripted import Response, ScriptedServer, failure

__all__ = ["environment", "serve"]

SDK_VARIABLES = [
    "OPENAI_API_KEY",
    "OPENAI_ADMIN_KEY",
    "OPENAI_ORG_ID",
    "OPENAI_PROJECT_ID",
    "AZURE_OPENAI_API_KEY",
    "AZURE_OPENAI_AD_TOKEN",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "GOOGLE_API_KEY",
    "GEMINI_API_KEY",
    "LLM_API_KEY",
]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_nothing_from_the_environment_reaches_another_address(serve, monkeypatch, provider):
    for name in SDK_VARIABLES:
        monkeypatch.setenv(name, "dummy-private")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Gateway: dummy-private")
    model, server = serve(in_turn(bad_key(provider)), provider, api_key_env=None)
    with pytest.raises(ModelUnusableError, match=r"No key was sent.*api_key_env"):
        model.ask(PROMPT)
    assert "private" not in str(server.requests)


def test_which_key_goes_where(monkeypatch):
    """Worked out with no client, since these are the providers' real addresses."""
    for name in SDK_VARIABLES:
        monkeypatch.setenv(name, name.lower())

    def sent(provider, **given):
        settings = ModelSettings(**model_settings(provider, {"model": "m", **given})[1])
        return dict(find_access(provider, settings, Credentials()).headers)

    assert sent("openai") == {"authorization": "Bearer openai_api_key"}
    assert sent("anthropic") == {"x-api-key": "anthropic_api_key"}
    assert sent("gemini") == {"x-goog-api-key": "google_api_key"}
    assert sent("azure", base_url="https://lab.openai.azure.com") == {"api-key": "azure_openai_api_key"}
    assert sent("openai", base_url="http://api.openai.com/v1") == {}
    assert sent("azure", base_url="https://lab.openai.azure.com.example") == {}
    named = sent("openai-compatible", base_url="lab.example:80", api_key_env="OPENAI_API_KEY")
    assert named == {"authorization": "Bearer openai_api_key"}
    monkeypatch.setenv("OPENAI_BASE_URL", "https://proxy.example/v1")
    assert sent("openai") == {}
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with pytest.raises(ProctorError, match="Set ANTHROPIC_API_KEY"):
        sent("anthropic")


@pytest.mark.parametrize(
    ("kind", "url", "variable", "allowed"),
    [
        ("openai", None, None, True),
        ("gemini", None, "GEMINI_API_KEY", True),
        ("openai", "https://lab.example", None, True),
        ("openai-compatible", "localhost:8000", None, True),
        ("openai-compatible", "localhost:8000", "ANY_KEY", False),
        ("vllm", "localhost:8001", "LAB_KEY", True),
        ("openai-compatible", "https://lab.example/v1", "LAB_KEY", True),
        ("openai-compatible", "http://lab.example/v1", "LAB_KEY", False),
        ("openai-compatible", "https://other.example", "LAB_KEY", False),
        ("openai-compatible", "https://lab.example", "PROCTOR_TEST_KEY", False),
        ("openai", "https://lab.example", "OPENAI_API_KEY", False),
        ("openai", None, "ANTHROPIC_API_KEY", False),
        ("azure", "https://other.openai.azure.com", None, False),
        ("Azure_OpenAI", "https://other.openai.azure.com", None, False),
    ],
)
def test_where_a_study_may_send_a_key_on_its_own_word(monkeypatch, kind, url, variable, allowed):
    """Worked out with no client."""
    monkeypatch.setenv("LAB_KEY_URL", "https://lab.example, localhost:8001")
    # A Ray worker may have Azure's key without this variable, so it does not excuse another address.
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://lab.openai.azure.com")
    with nullcontext() if allowed else pytest.raises(ProctorError, match="would send"):
        refuse_a_stored_key("It", kind, {"base_url": url, "api_key_env": variable})


def test_lent_credentials_are_sent_and_scrubbed(serve):
    lent = Credentials("dummy-lent", {"X-Team": "dummy-team"})
    model, server = serve(in_turn(failure(403, "Not dummy-lent of dummy-team")), lent=lent)
    with pytest.raises(ModelUnusableError, match=r"Not \[key\] of \[key\]"):
        model.ask(PROMPT)
    assert server.requests[0].headers.items() >= {
        ("authorization", "Bearer dummy-lent"),
        ("x-team", "dummy-team"),
    }
    assert "dummy" not in repr(lent)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_key_does_not_follow_a_redirect(serve, provider):
    with ScriptedServer(lambda request: answer(provider, "Yes.")) as other:
        model, _ = serve(lambda request: Response(307, {}, {"location": other.url}), provider, retries=0)
        with pytest.raises(PolicyFaultError):
            model.ask(PROMPT)
    assert KEY not in str(other.requests)


def test_a_local_server_is_not_reached_through_a_proxy(serve, monkeypatch):
    with ScriptedServer(lambda request: "The proxy.") as proxy:
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.origin)
        assert serve(lambda request: "The server.")[0].ask(PROMPT).text == "The server."
