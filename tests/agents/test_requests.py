"""What was asked is what was sent, and what came back answers it."""

import pytest
from PIL import Image

import proctor
from proctor.agents.models import ModelUnusableError
from proctor.agents.providers.reply_checks import CutPromptDetector, is_same_model
from proctor.core.chat import Picture, Prompt, Turn
from proctor.core.errors import PolicyFaultError, ProctorError
from proctor.policies import model_kinds
from proctor.policies.model_kinds import model_settings, unsent_setting
from proctor.study.folder import Study
from tests.agents.fake_providers import KEY, PROMPT, environment, in_turn, serve
from tests.agents.scripted import Response, ScriptedServer, completion, failure

__all__ = ["environment", "serve"]

NOWHERE = "http://127.0.0.1:9"
QUIZ = ["protocol=quiz"]
VIEW = Picture.of(Image.new("RGB", (32, 24)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("provider", "model", "given", "complaint"),
    [
        ("openai", "gpt-5", {"thinking": "low"}, ""),
        ("openai", "gpt-5", {"thinking": "high", "api": "responses"}, ""),
        ("openai", "gpt-5", {"thinking": False}, "cannot stop thinking"),
        ("openai", "gpt-5.2", {"thinking": False}, ""),
        ("openai", "gpt-4o", {"thinking": True}, "would not be sent"),
        ("azure", "lab-vision", {"thinking": "low"}, "`reasoning_effort: low`"),
        ("openai-compatible", "Qwen/Qwen3.5-9B", {"thinking": False}, "enable_thinking"),
        ("anthropic", "claude-haiku-4-5", {"thinking": "medium"}, "Raise `max_tokens` above 10000"),
        ("anthropic", "claude-haiku-4-5", {"thinking": "high", "max_tokens": 12000}, "above 16384"),
        ("anthropic", "claude-haiku-4-5", {"thinking": "high", "max_tokens": 20000}, ""),
        ("anthropic", "claude-haiku-4-5", {"thinking": False}, ""),
        ("anthropic", "claude-sonnet-5-5", {"thinking": "minimal"}, "would be sent `low`"),
        ("gemini", "gemini-2.5-flash-lite", {"thinking": False}, ""),
        ("gemini", "gemini-2.5-pro", {"thinking": False}, "cannot stop thinking"),
        ("gemini", "gemini-3-flash-preview", {"thinking": False}, "cannot stop thinking"),
        ("gemini", "gemini-3.8-flash", {"thinking": "high"}, ""),
        ("gemini", "gemini-3.8-flash", {"extra_body": {"top_k": 1}}, "cannot be sent to Gemini"),
        ("openai", "gpt-4o", {"temperature": 0, "extra_body": {"temperature": 1}}, "would replace"),
    ],
)
def test_a_setting_that_would_not_arrive_as_written(provider, model, given, complaint):
    problem = unsent_setting(*model_settings(provider, {"model": model, "base_url": NOWHERE, **given}))
    assert complaint in problem
    assert problem == "" or complaint, problem


@pytest.mark.slow
def test_it_is_refused_for_a_new_policy_but_a_frozen_one_sends_what_it_sent(study, monkeypatch, caplog):
    with ScriptedServer(lambda request: "yes") as server:
        thinker = server.settings(thinking="low")
        with pytest.raises(ProctorError, match="Policy old: `thinking: low` would not be sent"):
            proctor.plan(study, {"old": thinker}, QUIZ)
        with monkeypatch.context() as as_released:
            as_released.setattr(model_kinds, "unsent_setting", lambda kind, settings: "")
            proctor.plan(study, {"old": thinker}, QUIZ)
        proctor.run(study, {"old": thinker}, QUIZ, limit=1)
        with pytest.raises(ProctorError, match="Policy new: `thinking: low`"):
            proctor.plan(study, {"new": thinker})
    assert ["reasoning_effort" in request.body for request in server.requests] == [False] * 2
    assert "a study that has it can resume" in caplog.text


def response(text, status="completed", **fields):
    message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    thought = {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Right?"}]}
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 6}}
    output = [thought, message | {"content": [{"type": "output_text", "text": text, "annotations": []}]}]
    body = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-5-pro", "status": status}
    return Response(200, body | {"output": output, "usage": usage, **fields})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("provider", "suffix", "path"),
    [
        ("openai", "", "/v1/responses"),
        ("azure", "", "/openai/v1/responses"),
        ("azure", "/openai/deployments/d?api-version=1", "/openai/v1/responses"),
    ],
)
def test_the_responses_api(serve, provider, suffix, path):
    cut_off = response("Le", "incomplete", incomplete_details={"reason": "max_output_tokens"})
    with ScriptedServer(in_turn(response("Ri", "failed"), response("Left."), cut_off)) as server:
        given = {"model": "gpt-5-pro", "api": "responses", "thinking": "high", "temperature": 1}
        model, _ = serve(None, provider, server=server, base_url=server.origin + suffix, **given)
        reply = model.ask(PROMPT)
        assert model.ask(PROMPT).finish_reason == "length"
    assert (reply.text, reply.input_tokens, reply.output_tokens) == ("Left.", 100, 10)
    assert (reply.failed_requests, reply.from_other_model) == (1, False)
    request = server.requests[0]
    assert (request.path, KEY in str(request.headers)) == (path, True)
    sent = {"max_output_tokens": 8192, "temperature": 1, "store": False}
    assert (sent.items() <= request.body.items(), request.body["reasoning"]["effort"]) == (True, "high")
    assert [item["role"] for item in request.body["input"]][1:] == ["user", "assistant", "user"]
    parts = request.body["input"][-1]["content"]
    assert [part["type"] for part in parts] == ["input_text", "input_image", "input_text"]


def test_a_model_that_needs_the_responses_api_says_how_to_get_it(serve):
    refusal = failure(404, "This model is only supported in v1/responses and not in v1/chat/completions.")
    with pytest.raises(ModelUnusableError, match="`api: responses`"):
        serve(in_turn(refusal), "openai")[0].ask(PROMPT)
    with pytest.raises(ProctorError, match="no such API"):
        serve(None, "gemini", api="responses")


def test_a_request_over_the_whole_rate_limit_is_not_retried(serve):
    words = "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 36278."
    model, server = serve(lambda request: failure(429, words, "rate_limit_exceeded"), "openai")
    with pytest.raises(PolicyFaultError, match=r"Requested 36278.*held 1 picture.*`history`"):
        model.ask(PROMPT)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("asked", "answered", "same"),
    [
        ("gpt-4o", "gpt-4o-2024-08-06", True),
        ("claude-haiku-4-5", "claude-haiku-4-5-20251001", True),
        ("claude-sonnet-4-0", "claude-sonnet-4-20250514", True),
        ("gemini-2.0-flash", "models/gemini-2.0-flash-001", True),
        ("llava", "llava:latest", True),
        ("HuggingFaceTB/SmolVLM-256M-Instruct", "HuggingFaceTB/SmolVLM-256M-Instruct@main", True),
        ("gpt-4o", "gpt-4o-mini", False),
        ("gpt-4o-2024-08-06", "gpt-4o-2024-11-20", False),
        ("claude-sonnet-4", "claude-sonnet-4-5-20250929", False),
        ("qwen2.5vl:7b", "qwen2.5vl:3b", False),
    ],
)
def test_which_names_are_of_one_model(asked, answered, same):
    assert is_same_model(asked, answered) == same


def test_an_azure_deployment_must_stay_with_its_first_model(serve):
    script = in_turn(*(Response(200, completion("Yes.", name)) for name in ("gpt-4o", "gpt-4o", "gpt-4.1")))
    model, _ = serve(script, "azure", model="lab-vision")
    assert [model.ask(PROMPT).from_other_model for _ in range(3)] == [False, False, True]


@pytest.mark.parametrize("picture_tokens", [64, 108, 256, 1100])
@pytest.mark.parametrize("characters_per_token", [2.5, 4, 5])
def test_a_prompt_is_taken_as_cut_only_if_it_was(picture_tokens, characters_per_token):
    detector = CutPromptDetector()
    for call in range(30):
        text = "Walk toward the tower, then stop. " * (40 + 12 * call)
        prompt = Prompt("", (Turn("user", (text, *[VIEW] * (4 + 3 * min(call, 3)))),))
        tokens = round(len(text) / characters_per_token) + picture_tokens * len(prompt.pictures)
        assert not detector.was_cut(prompt, tokens)
    assert detector.was_cut(prompt, tokens // 3)


def test_a_damaged_picture_is_not_taken_for_a_cut():
    assert not CutPromptDetector().was_cut(Prompt("", (Turn("user", (Picture(b"?", "png"),)),)), 300)


def like_ollama(context_tokens):
    """It counts 256 tokens for a picture, and keeps half of its context if a prompt does not fit."""

    def script(request):
        tokens = len(request.all_text) // 4 + 256 * len(request.pictures)
        body = completion("yes", request.model)
        body["usage"]["prompt_tokens"] = tokens if tokens <= context_tokens else context_tokens // 2 + 2
        return Response(200, body)

    return script


@pytest.mark.slow
def test_the_report_says_that_prompts_were_cut_and_that_another_model_answered(study, caplog):
    def script(request):
        swapped = request.model == "swapped"
        return Response(200, completion("yes", "smaller")) if swapped else like_ollama(2048)(request)

    with ScriptedServer(script) as server:
        policies = {name: server.settings(name) for name in ("swapped", "fine")}
        policies["wordy"] = server.settings("wordy", prompt="Say yes or no. " * 1000)
        proctor.run(study, policies, [*QUIZ, "protocol.families=1"])
    counts = {
        a.policy: [a.recording.metrics.get(name) for name in ("other_model_replies", "cut_prompts")]
        for a in Study.open(study).snapshot().attempts
    }
    assert counts == {"swapped": [2, None], "fine": [None, None], "wordy": [None, 2]}
    assert caplog.text.count("'smaller' answered in place of 'swapped'") == 1
    proctor.report(study)
    page = (study / "report" / "index.html").read_text()
    assert "too few tokens: 2 of 2 for wordy." in page
    assert "than the one named: 2 of 2 for swapped." in page


@pytest.mark.slow
def test_the_doctor_sends_the_studys_largest_request(study, monkeypatch):
    monkeypatch.setattr("proctor.diagnostics.disk.check", lambda *_: ())  # It would plan 2,520 trials.

    def script(request):
        if request.model in ("eight", "short") and len(request.pictures) > 8:
            return failure(400, "At most 8 image(s) may be provided in one request.")
        return like_ollama(4096 if request.model == "cut" else 32768)(request)

    with ScriptedServer(script) as server:
        policies = {name: server.settings(name) for name in ("roomy", "eight", "cut")}
        policies["short"] = server.settings("short", history=1)
        checkup = proctor.doctor(policies, ["protocol=campus_nav"], study=study)
    found = {finding.subject.removeprefix("policy "): finding for finding in checkup.findings}
    assert [found[name].level for name in policies] == ["ok", "problem", "problem", "ok"]
    assert "14 pictures" in found["roomy"].text
    assert "`history`" in found["eight"].text
    assert "seems to have cut it" in found["cut"].text
