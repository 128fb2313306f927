"""Each provider's real SDK, against a loopback server that speaks its wire format."""

import base64
import os
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext

import pytest
from PIL import Image

from proctor.agents.models import ModelUnusableError, open_model
from proctor.core.chat import Picture, Prompt, Turn
from proctor.core.errors import PolicyFaultError, ProctorError
from proctor.core.utils.extras import require
from proctor.policies.api_keys import Credentials, find_access, refuse_a_stored_key
from proctor.policies.model_kinds import ModelSettings, model_settings
from tests.agents.scripted import Response, ScriptedServer, completion, failure
from tests.waiting import PATIENCE_S, until

PROVIDERS = ("openai", "azure", "anthropic", "gemini", "openai-compatible")
MODELS = {"anthropic": "claude-sonnet-5-5", "gemini": "gemini-3.8-flash"}
KEY = "dummy-0123456789abcdef"
PICTURE = Picture.of(Image.new("RGB", (8, 6), "red"), "png")
PROMPT = Prompt(
    "Be brief.",
    (Turn("user", ("First?",)), Turn("assistant", ("",)), Turn("user", ("Look:", PICTURE, "", "Where?"))),
)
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


def answer(provider, text, refused=False):
    if provider == "anthropic":
        body = {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": "served",
            "content": [{"type": "text", "text": text}] if text else [],
            "stop_reason": "refusal" if refused else "end_turn",
            "usage": {"input_tokens": 100, "output_tokens": 10},
        }
    elif provider == "gemini":
        parts = {"parts": [{"text": text}]} if text else {}
        said = {"candidates": [{"content": {"role": "model", **parts}, "finishReason": "STOP"}]}
        usage = {"promptTokenCount": 100, "candidatesTokenCount": 4, "thoughtsTokenCount": 6}
        body = {"promptFeedback": {"blockReason": "SAFETY"}} if refused else said
        body |= {"usageMetadata": usage, "modelVersion": "served"}
    else:
        body = completion(text or None, "served", "content_filter" if refused else "stop")
    return Response(200, body)


def bad_key(provider):
    message = f"Incorrect API key provided: {KEY}, or dummy-01****cdef."
    if provider == "anthropic":
        return Response(401, {"type": "error", "error": {"type": "authentication_error", "message": message}})
    if provider == "gemini":
        info = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}
        message = f"API key not valid. Please pass a valid API key. {message}"
        error = {"code": 400, "status": "INVALID_ARGUMENT", "message": message, "details": [info]}
        return Response(400, {"error": error})
    return failure(401, message, "invalid_api_key")


def in_turn(*answers):
    left = iter(answers)
    return lambda request: next(left)


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "AZURE_", "ANTHROPIC_", "GOOGLE_", "GEMINI_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PROCTOR_TEST_KEY", KEY)
    monkeypatch.setattr("proctor.agents.providers.model._FIRST_WAIT_S", 0.001)


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(script, provider="openai-compatible", lent=None, server=None, **changes):
            server = server or stack.enter_context(ScriptedServer(script))
            given = {"model": MODELS.get(provider, "gpt-4o"), "base_url": server.origin}
            given |= {"api_key_env": "PROCTOR_TEST_KEY", **changes}
            model = open_model(*model_settings(provider, given), lent or Credentials())
            return stack.enter_context(closing(model)), server

        yield start


@pytest.mark.slow
@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_request_and_its_reply(serve, provider):
    prices = {"input": 2, "output": 10}
    model, server = serve(in_turn(answer(provider, "Left.")), provider, max_tokens=77, prices=prices)
    reply = model.ask(PROMPT)
    assert (reply.text, reply.input_tokens, reply.output_tokens, reply.model) == ("Left.", 100, 10, "served")
    assert reply.cost == pytest.approx(0.0003)
    (request,) = server.requests
    body, headers = request.body, request.headers
    assert "temperature" not in str(body)
    if provider == "anthropic":
        assert (request.path.partition("?")[0], headers["x-api-key"]) == ("/v1/messages", KEY)
        assert (body["max_tokens"], "anthropic-version" in headers) == (77, True)
        assert "Be brief." in str(body["system"])
        assert [message["role"] for message in body["messages"]] == ["user", "assistant", "user"]
        look, picture, where = body["messages"][-1]["content"]
        assert (look["text"], where["text"]) == ("Look:", "Where?")
        assert base64.b64decode(picture["source"]["data"]) == PICTURE.data
    elif provider == "gemini":
        assert request.path == "/v1beta/models/gemini-3.8-flash:generateContent"
        assert (headers["x-goog-api-key"], body["generationConfig"]["maxOutputTokens"]) == (KEY, 77)
        assert body["systemInstruction"]["parts"] == [{"text": "Be brief."}]
        assert [content["role"] for content in body["contents"]] == ["user", "model", "user"]
        assert (
            base64.urlsafe_b64decode(body["contents"][-1]["parts"][1]["inlineData"]["data"]) == PICTURE.data
        )
    else:
        azure = provider == "azure"
        assert request.path == f"{'/openai' * azure}/v1/chat/completions"
        assert (headers.get("api-key"), headers.get("authorization")) == (
            (KEY, None) if azure else (None, f"Bearer {KEY}")
        )
        limit = "max_tokens" if provider == "openai-compatible" else "max_completion_tokens"
        assert {key: value for key, value in body.items() if key.startswith("max_")} == {limit: 77}
        assert [message["role"] for message in request.messages] == ["system", "user", "assistant", "user"]
        assert (request.system, request.text) == ("Be brief.", "Look:\nWhere?")
        assert request.pictures[0].size == (8, 6)


@pytest.mark.slow
@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_temperature_that_is_recorded_is_sent(serve, provider):
    """pydantic-ai would drop it for Anthropic, and for any model that it knows to reason."""
    name = (MODELS | {"anthropic": "claude-haiku-4-5"}).get(provider, "gpt-5")
    model, server = serve(in_turn(answer(provider, "Left.")), provider, model=name, temperature=0)
    model.ask(PROMPT)
    (request,) = server.requests
    assert request.body.get("generationConfig", request.body)["temperature"] == 0
    assert request.headers.get("anthropic-version", "2023-06-01") == "2023-06-01"


@pytest.mark.slow
@pytest.mark.parametrize("changes", [{}, {"model": "claude-haiku-4-5", "thinking": "low"}])
def test_a_temperature_that_would_be_dropped_is_refused(serve, changes):
    with pytest.raises(ProctorError, match="takes no temperature"):
        serve(None, "anthropic", temperature=0, **changes)


def test_sampling_settings_reach_the_server(serve):
    model, server = serve(lambda request: "Yes.", temperature=0, extra_body={"top_k": 1})
    reasoner, _ = serve(None, "openai", server=server, model="gpt-5", thinking="low")
    model.ask(PROMPT)
    reasoner.ask(PROMPT)
    plain, reasoning = (request.body for request in server.requests)
    assert (plain["temperature"], plain["top_k"], reasoning["reasoning_effort"]) == (0, 1, "low")


@pytest.mark.parametrize(
    ("suffix", "version", "path"),
    [
        ("/", "2024-10-21", "/openai/deployments/gpt-4o/chat/completions?api-version=2024-10-21"),
        ("/openai/v1/", "2024-10-21", "/openai/v1/chat/completions"),
        ("/openai/deployments/d/chat/completions?api-version=1", None, None),
    ],
)
def test_an_azure_address_is_only_completed(serve, monkeypatch, suffix, version, path):
    with ScriptedServer(lambda request: "Yes.") as server:
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.origin + suffix)
        monkeypatch.setenv("AZURE_OPENAI_API_KEY", "dummy-azure")
        serve(None, "azure", server=server, base_url=None, api_key_env=None, api_version=version)[0].ask(
            PROMPT
        )
    assert (server.requests[0].path, server.requests[0].headers["api-key"]) == (path or suffix, "dummy-azure")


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


@pytest.mark.parametrize("provider", PROVIDERS)
def test_what_cannot_be_mended_by_asking_again_is_asked_once(serve, provider):
    model, server = serve(in_turn(bad_key(provider), failure(404, "No such model")), provider)
    with pytest.raises(ModelUnusableError, match="Check the key in PROCTOR_TEST_KEY") as error:
        model.ask(PROMPT)
    assert "dummy" not in str(error.value)
    with pytest.raises(ModelUnusableError, match=r"No such model.*Check the model's name"):
        model.ask(PROMPT)
    assert len(server.requests) == 2


@pytest.mark.parametrize("provider", PROVIDERS)
def test_retries_are_ours_alone_and_bounded(serve, provider):
    script = in_turn(failure(500), failure(429), answer(provider, "Yes."), *[failure(503)] * 9)
    model, server = serve(script, provider, retries=2)
    assert model.ask(PROMPT).failed_requests == 2
    with pytest.raises(PolicyFaultError, match=r"HTTP 503.*asked 3 times") as error:
        model.ask(PROMPT)
    assert (len(server.requests), type(error.value)) == (6, PolicyFaultError)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_silence_and_refusals_are_replies(serve, provider):
    model, _ = serve(in_turn(answer(provider, ""), answer(provider, "", refused=True)), provider)
    silence, refusal = model.ask(PROMPT), model.ask(PROMPT)
    assert (silence.text, silence.input_tokens, silence.failed_requests) == ("", 100, 0)
    assert (refusal.text, refusal.finish_reason, refusal.failed_requests) == ("", "content_filter", 0)


@pytest.mark.parametrize(
    ("provider", "body"),
    [
        ("openai-compatible", completion("Half an ans", finish_reason="abort")),
        ("openai-compatible", completion(None, finish_reason="error")),
        ("gemini", {}),
        ("gemini", {"usageMetadata": {"promptTokenCount": 100}}),
        ("anthropic", answer("anthropic", "").body | {"stop_reason": None}),
    ],
)
def test_a_server_that_gives_up_with_http_200_is_not_the_models_failure(serve, provider, body):
    model, _ = serve(in_turn(Response(200, body), answer(provider, "Yes.")), provider)
    reply = model.ask(PROMPT)
    assert (reply.text, reply.failed_requests) == ("Yes.", 1)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_reply_comes_as_it_was_written(serve, provider):
    written = "<think>A?</think> <thinking>B?</thinking> <think>Answer: C, unless"
    assert serve(in_turn(answer(provider, written)), provider)[0].ask(PROMPT).text == written


def test_anthropics_filter_counts_against_the_model_as_the_others_do(serve):
    model, _ = serve(in_turn(failure(400, "Output blocked by content filtering policy")), "anthropic")
    assert model.ask(PROMPT).finish_reason == "content_filter"


def test_a_local_server_is_not_reached_through_a_proxy(serve, monkeypatch):
    with ScriptedServer(lambda request: "The proxy.") as proxy:
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.origin)
        assert serve(lambda request: "The server.")[0].ask(PROMPT).text == "The server."


def test_odd_replies(serve):
    model, _ = serve(
        in_turn(
            Response(200, completion(None, refusal="I cannot.")),
            failure(400, "Filtered.", "content_filter"),
            f"Half a pair \ud83d, and {KEY}",
            Response(200, b"<html>", {"content-type": "text/html"}),
            "Back.",
            failure(400, "Too many pictures."),
            failure(429, "Pay up.", "insufficient_quota"),
            failure(429, retry_after=3600),
        )
    )
    texts = [model.ask(PROMPT).text for _ in range(4)]
    assert texts == ["I cannot.", "", "Half a pair ?, and [key]", "Back."]
    with pytest.raises(PolicyFaultError, match="Too many pictures") as error:
        model.ask(PROMPT)
    assert type(error.value) is PolicyFaultError
    for cure in ("Add credit", "wait of 3600 s"):
        with pytest.raises(ModelUnusableError, match=cure):
            model.ask(PROMPT)


def test_a_server_that_is_not_there_or_refuses_the_first_request_ends_the_run(serve):
    model, _ = serve(in_turn(failure(400, "max_tokens is too large")))
    with pytest.raises(ModelUnusableError, match=r"too large. Check the model's name and settings"):
        model.ask(PROMPT)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        model, _ = serve(None, base_url=f"127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(ModelUnusableError, match="that the server is running"):
            model.ask(PROMPT)


def test_retry_after_pauses_every_model_of_the_provider(serve):
    times_s = []

    def script(request):
        times_s.append(time.monotonic())
        return failure(429, retry_after=0.3) if len(times_s) == 1 else "Yes."

    first, server = serve(script)
    second, _ = serve(None, server=server, model="another")
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(first.ask, PROMPT)
        until(lambda: first._model._pace._paused_until_s)
        second.ask(PROMPT)
        assert asked.result().failed_requests == 1
    assert min(times_s[1:]) >= times_s[0] + 0.3


def test_requests_are_spaced_across_threads(serve):
    model, _ = serve(lambda request: "Yes.", requests_per_minute=600)
    model.ask(PROMPT)
    began_s = time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.ask, [PROMPT] * 4))
    assert time.monotonic() - began_s >= 0.3


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini"])
def test_a_timeout_fires_and_closing_ends_a_request(serve, provider):
    over = threading.Event()
    hasty, server = serve(lambda request: over.wait(PATIENCE_S) and "", provider, timeout_s=0.05, retries=0)
    with pytest.raises(PolicyFaultError, match="No reply came within `timeout_s`"):
        hasty.ask(PROMPT)
    patient, _ = serve(None, provider, server=server, max_tokens=4321)
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(patient.ask, PROMPT)
        until(lambda: "4321" in str([request.body for request in server.requests]))
        patient.close()
        assert isinstance(asked.exception(), ModelUnusableError)
    over.set()


def test_a_missing_library_is_named(serve, monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_ai", None)
    with pytest.raises(ProctorError, match="pydantic_ai is not installed"):
        serve(None)
    with pytest.raises(ProctorError, match=r"absent\.genai is not installed"):
        require("vlm", "absent.genai")
