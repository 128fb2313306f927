"""Parses a model's reply: strictly as upstream does, or leniently as a person would."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from proctor.agents.reasoning import strip_reasoning
from proctor.sim.city.actions import ACTIONS, Action

_FENCE = re.compile(r"```json(.*?)```", re.IGNORECASE | re.DOTALL)
_OBJECT_START = re.compile(r'\{\s*"')
_MOST_OBJECTS_TRIED = 100
_UNREADABLE = (ValueError, RecursionError)

type ErrorType = Literal["", "parse_error", "invalid_action"]


@dataclass(frozen=True)
class ParsedReply:
    """The fields of a model's reply, or the reason why it could not be parsed."""

    action: Action | None = None
    """None if the reply cannot be used."""
    thought: str = ""
    memory: str = ""
    answer: str = ""
    answer_is_text: bool = True
    error_type: ErrorType = ""
    error: str = ""


def read_strictly(text: str) -> ParsedReply:
    """Parses as upstream does.

    The first block fenced as `json`, or else the whole text, must be one object with an exact action name.
    Unlike upstream, it passes over a block that is part of the model's reasoning.
    """
    try:
        fields = _fields(text)
    except _UNREADABLE as error:
        return ParsedReply(error_type="parse_error", error=f"The reply is not a JSON object: {error}")
    return _parsed_reply(fields, fields.get("action"))


def read_leniently(text: str) -> ParsedReply:
    """Also accepts any code fence, prose around the object, and an action that is padded or in lower case."""
    strict = read_strictly(text)
    if strict.action:
        return strict
    # If a model writes several drafts, the last one counts.
    for fields in reversed(list(_objects(_without_reasoning(text)))):
        parsed = _parsed_reply(fields, _text(fields.get("action")).strip().upper())
        if parsed.action:
            return parsed
    return strict


@dataclass(frozen=True)
class _Number:
    """A JSON number, kept as text because it may be of any size. Upstream's parser also accepts NaN."""

    text: str


def _decoder(*, strict: bool) -> json.JSONDecoder:
    return json.JSONDecoder(parse_float=_Number, parse_int=_Number, parse_constant=_Number, strict=strict)


def _without_reasoning(text: str) -> str:
    """A reply that is only its JSON is left whole, since a marker there is within one of its strings."""
    with suppress(*_UNREADABLE):
        fenced = _FENCE.fullmatch(text.strip())
        _decoder(strict=False).decode(fenced[1].strip() if fenced else text)
        return text
    return strip_reasoning(text)


def _fields(text: str) -> dict[str, Any]:
    fenced = _FENCE.search(_without_reasoning(text))
    fields = _decoder(strict=True).decode(fenced[1].strip() if fenced else text)
    if not isinstance(fields, dict):
        raise ValueError("it is another kind of value")
    return fields


def _objects(text: str) -> Iterator[dict[str, Any]]:
    decoder, position = _decoder(strict=False), 0
    for _ in range(_MOST_OBJECTS_TRIED):
        if not (start := _OBJECT_START.search(text, position)):
            return
        position = start.end()
        with suppress(*_UNREADABLE):
            fields, position = decoder.raw_decode(text, start.start())
            yield fields


def _parsed_reply(fields: dict[str, Any], action: Any) -> ParsedReply:
    # The memory is taken even from a reply whose action is invalid.
    memory, answer = _text(fields.get("memory")), fields.get("answer", "")
    if action not in ACTIONS:
        said = f"{action[:40]!r} is not an action" if isinstance(action, str) else "The reply names no action"
        return ParsedReply(memory=memory, error_type="invalid_action", error=f"{said}.")
    return ParsedReply(
        action,
        thought=_text(fields.get("thought")),
        memory=memory,
        answer=answer.text if isinstance(answer, _Number) else _text(answer).strip(),
        answer_is_text=isinstance(answer, str),
    )


def _text(value: object) -> str:
    # JSON can spell half of a surrogate pair, which could be neither stored nor sent.
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""
