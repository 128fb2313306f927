"""Checks the models of a protocol that has no rig: their settings and keys, and their largest request."""

from collections.abc import Iterator
from contextlib import closing
from itertools import cycle, islice

from PIL import Image

from proctor.agents.admission import RequestSize, StatesLargestRequest, connect, has_a_model, prompt_config_of
from proctor.core.chat import Picture, Prompt, Reply, Turn
from proctor.core.utils.words import counted
from proctor.diagnostics.findings import Finding
from proctor.engine.policy_specs import PolicyRequest
from proctor.engine.protocol import EvalProtocol
from proctor.engine.stored_keys import refuse_a_stored_policy
from proctor.policies.model_kinds import model_kind, unsent_setting
from proctor.study.origins import HUMAN
from proctor.study.records import PolicyEntry

_QUESTION = "Name the last picture's colour, in one word."
_FILLER = "This text stands for the instructions and the history of a long episode, and needs no reply. "
_ONE_PICTURE = RequestSize(0, ((224, 224),))


def check_stored(protocol: EvalProtocol, entry: PolicyEntry) -> Iterator[Finding]:
    refuse_a_stored_policy("It", entry)
    yield from check(protocol, PolicyRequest(entry.name, True, entry.kind, entry.config), is_frozen=True)


def check(protocol: EvalProtocol, request: PolicyRequest, *, is_frozen: bool = False) -> Iterator[Finding]:
    subject = f"policy {request.name}"
    no_retries = {"retries": 0} if "retries" in request.settings else {}
    entry, notes = protocol.admit(request.name, request.kind, request.settings | no_retries)
    yield from (Finding(subject, "warning", note) for note in notes)
    if not has_a_model(entry):
        what = "an agent that names no model" if model_kind(entry.kind) else "a scripted baseline"
        what = "a person, who plays in a browser" if entry.kind == HUMAN else what
        yield Finding(subject, "ok", f"It is {what}.")
        return
    if problem := unsent_setting(entry.kind, entry.config):
        yield Finding(subject, "warning" if is_frozen else "problem", problem)
        if not is_frozen:
            return
    # An agent builds its own prompts, so their size is unknown.
    size = _ONE_PICTURE
    if isinstance(protocol, StatesLargestRequest) and "history" in entry.provenance:
        size = protocol.largest_request(prompt_config_of(entry))
    # The small request shows what a picture costs, and so whether the large one arrives whole.
    sizes = dict.fromkeys((RequestSize(0, size.pictures[:1]), size))
    with closing(connect(entry)) as model:
        replies = [model.ask(_probe(each)) for each in sizes]
    yield _finding(subject, size, replies[-1])


def _probe(size: RequestSize) -> Prompt:
    pictures = [Picture.of(Image.new("RGB", sides, "red")) for sides in size.pictures]
    filler = ["".join(islice(cycle(_FILLER), size.characters))] if size.characters else []
    return Prompt("", (Turn("user", (*filler, *pictures, _QUESTION)),))


def _finding(subject: str, size: RequestSize, reply: Reply) -> Finding:
    what = "a question about a picture"
    if size != _ONE_PICTURE:
        what = (
            f"a request as large as the study's largest ({counted(len(size.pictures), 'picture')} and "
            f"{size.characters:,} characters)"
        )
    text = f"It answered {what} in {reply.latency_s:.2f} s"
    if reply.prompt_was_cut:
        return Finding(
            subject,
            "problem",
            f"{text}, but counted only {reply.input_tokens:,} tokens, so the server seems to have cut it.",
            "Give the server a longer context, as OLLAMA_CONTEXT_LENGTH does, or lower `history`.",
        )
    if reply.from_other_model:
        cure = "Check the model's name and the address. The report will say that another model answered."
        return Finding(subject, "warning", f"{text}, but as another model, {reply.model[:100]!r}.", cure)
    if tokens := reply.input_tokens + reply.output_tokens:
        return Finding(subject, "ok", f"{text}, for {tokens:,} tokens.")
    return Finding(subject, "warning", f"{text}, but counts no tokens.", "Use --limit, and no budget.")
