"""Judges whether an answer is the right name: with a model, or else by exact match."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from proctor.agents.admission import admit_judge, connect_judge, open_judge
from proctor.agents.models import ModelUnusableError
from proctor.agents.reasoning import strip_reasoning
from proctor.core.chat import Prompt, Reply, Turn
from proctor.core.errors import FaultError
from proctor.core.utils.spreadsheets import spelling_key
from proctor.eval_protocols.cityarena.prompts import filled

UNJUDGED = "unjudged"

_VERDICT = re.compile(r"\bis_correct\s*:\s*(true|false)\b", re.IGNORECASE)
_TRIES = 3
_UPSTREAM_TOKEN_LIMIT = 64


@dataclass(frozen=True)
class NameJudgement:
    """A judge's decision on one answer."""

    correct: bool | None
    """None if the judge failed."""
    message: str
    replies: tuple[Reply, ...] = ()
    flags: tuple[str, ...] = ()


class NameJudge(Protocol):
    """Decides whether an answer means the same as the expected name."""

    name: str
    is_model: bool
    unusable_reason: str
    """Why asking the judge again cannot help. Empty while it is usable."""

    def check(self, answer: str, expected: str) -> NameJudgement:
        """Judges one answer. A fault of the judge is never raised, because it must not void the episode."""

    def close(self) -> None: ...


class ExactJudge:
    """A judge that matches names exactly, for invented names that have only one spelling.

    It leaves real names unjudged, to be rescored later.
    """

    name, is_model, unusable_reason = "exact name", False, ""

    def __init__(self, *, names_are_real: bool) -> None:
        self._names_are_real = names_are_real

    def check(self, answer: str, expected: str) -> NameJudgement:
        if self._names_are_real:
            return NameJudgement(None, "No judge was named.", flags=(UNJUDGED,))
        same = spelling_key(answer) == spelling_key(expected)
        return NameJudgement(same, f"Matched exactly, the answer is {'' if same else 'not '}{expected}.")

    def close(self) -> None:
        pass


class ModelJudge:
    """A judge that asks a language model."""

    is_model = True

    def __init__(
        self, given: str | Mapping[str, Any], prompt: Mapping[str, str], *, key_is_checked: bool = False
    ) -> None:
        settings = admit_judge(given)
        self.name, self.unusable_reason = judge_name(settings), ""
        self._model = connect_judge(settings) if key_is_checked else open_judge(settings)
        self._prompt = prompt
        self._flags = ("judge_blind_upstream",) if settings["kind"] == "anthropic" else ()

    def check(self, answer: str, expected: str) -> NameJudgement:
        answers = filled(self._prompt["answers"], {"answer": answer, "expected": expected})
        turns = (Turn("user", (answers,)), Turn("user", (self._prompt["verdict"],)))
        replies: list[Reply] = []
        for tries in range(_TRIES):
            try:
                replies.append(reply := self._model.ask(Prompt(self._prompt["system"], turns)))
            except FaultError as fault:
                problem = str(fault)
                if isinstance(fault, ModelUnusableError):
                    self.unusable_reason = problem
                    break
                continue
            if verdict := _VERDICT.search(strip_reasoning(reply.text)):
                correct = verdict[1].lower() == "true"
                helped = tries or reply.failed_requests or reply.output_tokens > _UPSTREAM_TOKEN_LIMIT
                message = f"The judge finds that the answer is {'' if correct else 'not '}{expected}."
                flags = (*self._flags, *(["judge_needed_more"] if helped else []))
                return NameJudgement(correct, message, tuple(replies), flags)
            problem = f"It gave no verdict, but {reply.text[:80]!r}."
        return NameJudgement(None, f"The judge failed. {problem}", tuple(replies), (UNJUDGED,))

    def close(self) -> None:
        self._model.close()


def judge_name(settings: Mapping[str, Any]) -> str:
    return f"{settings['kind']}:{settings.get('model', '')}".rstrip(":")
