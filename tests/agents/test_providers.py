"""Each provider's real SDK, against a loopback server that speaks its wire format."""

import base64
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from proctor.agents.models import ModelUnusableError
from proctor.agents.providers.errors import FirstRequestRejectedError
from proctor.core.errors import PolicyFaultError, PolicyOutageError, ProctorError
from proctor.core.utils.extras import require
from tests.agents.fake_providers import (
    KEY,
    MODELS,
    PICTURE,
    PROMPT,
    PROVIDERS,
    answer,
    bad_key,
    environment,
    in_turn,
    serve,
)
from tests.agents.scripted import Response, ScriptedServer, completion, failure
from tests.waiting import PATIENCE_S, until

__all__ = ["environment", "serve"]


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
    assert (len(server.requests), type(error.value)) == (6, PolicyOutageError)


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
    for advice in ("Add credit", "wait of 3600 s"):
        with pytest.raises(ModelUnusableError, match=advice):
            model.ask(PROMPT)


def test_a_first_rejection_gives_advice_and_a_server_that_is_not_there_ends_the_run(serve):
    model, _ = serve(in_turn(failure(400, "max_tokens is too large")))
    with pytest.raises(FirstRequestRejectedError, match=r"too large. If it rejects every request, check"):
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
        until(lambda: first._model._rate_limiter._paused_until_s)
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
