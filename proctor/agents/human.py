"""A person as a policy. In a model's place, they get its prompts, and their keys write its replies."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Protocol, runtime_checkable

from pydantic import NonNegativeInt, StringConstraints

from proctor.agents.loop import prompt_parts
from proctor.agents.prompts import PROMPT_KEYS, PromptConfig, frozen_prompt_config
from proctor.core.chat import Model, Prompt, Reply
from proctor.core.errors import ProctorError, unknown
from proctor.core.values import Frozen
from proctor.engine.protocol import Job
from proctor.study.origins import HUMAN, PLAYED_BY
from proctor.study.records import Attempt, PolicyEntry
from proctor.study.trajectory import PromptPart, TrajectoryStep, read_trajectory, trace_path

LONGEST_TYPED_TEXT = 2000
type _Typed = Annotated[str, StringConstraints(strip_whitespace=True, max_length=LONGEST_TYPED_TEXT)]


@dataclass(frozen=True)
class ReplyKey:
    """A key with which a person replies."""

    key: str
    """As a browser names it, with letters in lower case."""
    label: str
    confirmed: bool = False
    """Whether it waits for Enter, as a key that ends the episode does."""
    asks: str = ""
    """What the person is to type before Enter, if anything."""


class PersonChoice(Frozen, extra="ignore"):
    """The key that a person pressed, with the size that they had chosen and what they typed."""

    key: str
    size: NonNegativeInt = 0
    """An index of `ReplyForm.sizes`."""
    text: _Typed = ""
    memory: _Typed = ""


@dataclass(frozen=True)
class ReplyForm:
    """How a person replies in one trial."""

    keys: tuple[ReplyKey, ...]
    write: Callable[[PersonChoice], str]
    """Gives the reply as a model would write it. Raises `ProctorError` if typed text could not be parsed."""
    sizes: tuple[str, ...] = ()
    """The sizes of a move. The second is chosen at first."""
    task: str = ""
    """The passage of the prompt to keep in view."""
    top_row: tuple[str, ...] = ()
    """The captions of the pictures that belong side by side, from left to right."""
    has_memory: bool = False
    is_question: bool = False

    def reply_to(self, choice: PersonChoice) -> str:
        if choice.key not in (key.key for key in self.keys) or choice.size >= max(len(self.sizes), 1):
            raise ProctorError("This trial has no such key. Reload the page.")
        return self.write(choice)


@runtime_checkable
class PersonPage(Model, Protocol):
    """The page at which a person plays. A runner keeps it among its models."""

    def begin(self, job: Job, form: ReplyForm) -> Model:
        """Returns what to ask in this attempt. A person plays one attempt at a time."""


def admit_person(name: str, settings: Mapping[str, Any], defaults: PromptConfig) -> PolicyEntry:
    for key in sorted(settings.keys() - PROMPT_KEYS - {"privileged"}):
        raise unknown("setting for a person:", key, PROMPT_KEYS - {"prompt_source"})
    prompt = frozen_prompt_config(settings, defaults)
    provenance = {
        PLAYED_BY: "a person at the keyboard",
        "prompt": prompt["prompt_source"],
        "history": str(prompt["history"]),
    }
    return PolicyEntry(name=name, kind=HUMAN, config=prompt, provenance=provenance)


def person_at(operator: object) -> Model:
    """The page that a runner was given as its operator."""
    if not isinstance(operator, PersonPage):
        raise ProctorError("A person plays only in `proctor run`, with campus_nav, campus_qa or cityarena.")
    return operator


def model_for(job: Job, model: Model, form: Callable[[], ReplyForm]) -> Model:
    """What to ask in this attempt. A person is given the form, and any other model is left as it is."""
    return model.begin(job, form()) if isinstance(model, PersonPage) else model


class ResumedPerson:
    """A person who goes on with an episode that was cut short.

    Their earlier replies are given again for as long as the prompts are the same. So leaving loses no
    progress, and gives no second try.
    """

    def __init__(self, person: Model, earlier: Iterable[TrajectoryStep]) -> None:
        self._person, self._earlier = person, iter(earlier)

    def ask(self, prompt: Prompt) -> Reply:
        step = next(self._earlier, None)
        if step and step.reply and _content(step.prompt) == _content(prompt_parts(prompt)):
            return step.reply.model_copy(update={"by_person": True})
        self._earlier = iter(())
        return self._person.ask(prompt)

    def close(self) -> None:
        self._person.close()


def steps_played(root: Path, attempts: Iterable[Attempt], job: Job) -> tuple[TrajectoryStep, ...]:
    """The steps of the furthest void attempt by this person at this trial, if its trace can be read."""
    lengths = [
        (attempt.recording.frames, attempt.id)
        for attempt in attempts
        if attempt.void
        and attempt.recording
        and (attempt.policy, attempt.trial) == (job.policy, job.trial.id)
    ]
    if lengths:
        with suppress(ProctorError):
            return read_trajectory(trace_path(root, max(lengths)[1])).steps
    return ()


def _content(parts: Iterable[PromptPart]) -> list[tuple[str, str, str]]:
    # A large picture is stored as a JPEG, under the hash of its original.
    return [(part.role, part.text, part.picture.partition(".")[0]) for part in parts]
