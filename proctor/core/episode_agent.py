"""The interface of a user's own agent for navigation and questions, and what the agent is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from proctor.core.chat import Model, Picture, Prompt, Reply

type AgentAnswer = str | Mapping[str, Any] | Sequence[str]
"""A reply as a model would write it. A dict or a list stands for its JSON."""


class AskModel(Protocol):
    """Asks a model, and adds the call to the episode's trace and tokens."""

    def __call__(self, prompt: Prompt, model: Model | None = None) -> Reply:
        """Asks the policy's `model`, or else the object given. May raise `FaultError`."""


@dataclass(frozen=True)
class AgentTask:
    """What an agent is told at the start of an episode. It holds nothing that a model would not be told."""

    trial_id: str
    seed: int
    """For the agent's own random choices."""
    instructions: str
    """The protocol's prompt for this trial: the task, the actions and the form of a reply."""
    pictures: Mapping[str, Picture]
    """Those that come with the task, such as `goal`, `map` or `reference`."""
    ask: AskModel


@dataclass(frozen=True)
class AgentObservation:
    """What an agent is shown at one step. It never holds the agent's pose."""

    step: int
    """Counted from 0."""
    pictures: Mapping[str, Picture]
    """By name, such as `front`, `left` or `right`."""
    text: str
    """What the last reply did, or why it could not be used. For a question, the question and its options."""


class EpisodeAgent(Protocol):
    """An agent with state. Each episode gets its own copy, so it needs no locks and no reset."""

    def start(self, task: AgentTask) -> None:
        """Called once, before the first step."""

    def decide(self, observation: AgentObservation) -> AgentAnswer:
        """Returns the reply for this step, in the form that `task.instructions` describes."""
