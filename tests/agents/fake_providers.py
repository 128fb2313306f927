"""Each provider's wire format, and fixtures that open a model on a loopback server."""

import os
from contextlib import ExitStack, closing

import pytest
from PIL import Image

from proctor.agents.models import open_model
from proctor.core.chat import Picture, Prompt, Turn
from proctor.policies.api_keys import Credentials
from proctor.policies.model_kinds import model_settings
from tests.agents.scripted import Response, ScriptedServer, completion, failure

PROVIDERS = ("openai", "azure", "anthropic", "gemini", "openai-compatible")
MODELS = {"anthropic": "claude-sonnet-5-5", "gemini": "gemini-3.8-flash"}
KEY = "dummy-0123456789abcdef"
PICTURE = Picture.of(Image.new("RGB", (8, 6), "red"), "png")
PROMPT = Prompt(
    "Be brief.",
    (Turn("user", ("First?",)), Turn("assistant", ("",)), Turn("user", ("Look:", PICTURE, "", "Where?"))),
)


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
