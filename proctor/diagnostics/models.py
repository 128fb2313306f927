"""Checks the models of a protocol that has no rig: their settings, their keys, and one timed request."""

from collections.abc import Iterator
from contextlib import closing

from PIL import Image

from proctor.agents.admission import connect
from proctor.core.chat import Picture, Prompt, Turn
from proctor.diagnostics.findings import Finding
from proctor.engine.policy_specs import PolicyRequest
from proctor.engine.protocol import EvalProtocol
from proctor.engine.stored_keys import refuse_a_stored_policy
from proctor.policies.model_kinds import model_kind
from proctor.study.records import PolicyEntry

_TEST_PROMPT = "Name this picture's colour, in one word."


def check_stored(protocol: EvalProtocol, entry: PolicyEntry) -> Iterator[Finding]:
    refuse_a_stored_policy("It", entry)
    yield from check(protocol, PolicyRequest(entry.name, True, entry.kind, entry.config))


def check(protocol: EvalProtocol, request: PolicyRequest) -> Iterator[Finding]:
    subject = f"policy {request.name}"
    no_retries = {"retries": 0} if "retries" in request.settings else {}
    entry, notes = protocol.admit(request.name, request.kind, request.settings | no_retries)
    yield from (Finding(subject, "warning", note) for note in notes)
    if not model_kind(entry.kind):
        yield Finding(subject, "ok", "It is a scripted baseline.")
        return
    picture = Picture.of(Image.new("RGB", (224, 224), "red"))
    with closing(connect(entry)) as model:
        reply = model.ask(Prompt("", (Turn("user", (picture, _TEST_PROMPT)),)))
    text = f"It answered a question about a picture in {reply.latency_s:.2f} s"
    if tokens := reply.input_tokens + reply.output_tokens:
        yield Finding(subject, "ok", f"{text}, for {tokens:,} tokens.")
    else:
        yield Finding(subject, "warning", f"{text}, but counts no tokens.", "Use --limit, and no budget.")
