"""The agents of a city episode: a model with its memory, a user's agent, or a baseline."""

import json
from collections import deque
from dataclasses import dataclass

import numpy as np

from proctor.agents.loop import Decision
from proctor.agents.prompts import PromptConfig
from proctor.agents.user_agents import AgentEpisode, AgentReply
from proctor.core.chat import Exchange, Model, Picture, Prompt, Turn
from proctor.core.navigation import NavObservation
from proctor.eval_protocols.cityarena.backends import Baseline, BaselineAction
from proctor.eval_protocols.cityarena.prompts import filled, system_text
from proctor.eval_protocols.cityarena.replies import ParsedReply, read_leniently, read_strictly
from proctor.eval_protocols.cityarena.stop_rules import AgentTurn
from proctor.eval_protocols.cityarena.tasks import GRID_SIDE, CityTask
from proctor.sim.city.actions import ACTIONS, FRONT, MAP, SIZES

_LARGEST_GUESS = 10


@dataclass(frozen=True)
class ChatOptions:
    """How prompts are built for a model, and how its replies are parsed."""

    prompt_config: PromptConfig
    step_limit: int
    lenient: bool = False
    repeats_history_for: str = ""
    """A provider's name, if the history must be formatted and repeated as upstream does for it."""


class CityModelAgent:
    """An agent that asks a model for each action, and carries the model's memory between steps."""

    def __init__(self, model: Model, options: ChatOptions, task: CityTask, reference: Picture | None) -> None:
        self._model, self._options, self._task, self._reference = model, options, task, reference
        self._system = system_text(options.prompt_config, task, options.step_limit)
        self._memory = ""
        self._history: deque[str] = deque(maxlen=options.prompt_config.history)

    def decide(self, observation: NavObservation) -> Decision[AgentTurn]:
        prompt = self._prompt(observation)
        reply = self._model.ask(prompt)
        lenient_parsed = read_leniently(reply.text)
        parsed = lenient_parsed if self._options.lenient else read_strictly(reply.text)
        if parsed.memory.strip():
            self._memory = parsed.memory
        if parsed.action:
            step = {"thought": parsed.thought, "action": parsed.action}
            self._history.append(json.dumps(step, ensure_ascii=bool(self._options.repeats_history_for)))
        return Decision(
            AgentTurn(parsed, lenient_parsed), exchange=Exchange(prompt, reply), problem=parsed.error
        )

    def _prompt(self, observation: NavObservation) -> Prompt:
        words, provider = self._options.prompt_config.prompt, self._options.repeats_history_for
        text = filled(words["step"], {"memory": self._memory})
        history = "\n".join(f"assistant: {step}" if provider else step for step in self._history)
        parts: list[str | Picture] = [history] if history and provider in ("anthropic", "gemini") else []
        parts.append(f"{text}\n\n{filled(words['history'], {'history': history})}" if history else text)
        parts.append(observation.pictures[FRONT])
        if self._task.shows_map and MAP in observation.pictures:
            parts += [words["map_caption"], observation.pictures[MAP]]
        if self._reference:
            parts += [words["reference_caption"], self._reference]
        earlier = [Turn("assistant", (step,)) for step in self._history if provider not in ("", "anthropic")]
        return Prompt(self._system, (*earlier, Turn("user", tuple(parts))))


class CityUserAgent:
    """A user's own agent, whose replies are parsed as a model's are."""

    def __init__(self, agent: AgentEpisode, *, lenient: bool) -> None:
        self._agent, self._lenient = agent, lenient
        self._problem = ""

    def decide(self, observation: NavObservation) -> Decision[AgentTurn]:
        text = self._problem and f"Your last reply could not be used. {self._problem}"
        decision = self._agent.decide(observation, text, self._parsed)
        self._problem = decision.problem
        return decision

    def _parsed(self, reply: AgentReply) -> Decision[AgentTurn]:
        lenient_parsed = read_leniently(reply.text)
        parsed = lenient_parsed if self._lenient else read_strictly(reply.text)
        return Decision(AgentTurn(parsed, lenient_parsed), problem=parsed.error)


@dataclass(frozen=True)
class BaselineAgent:
    """An agent that takes its actions from a scripted baseline."""

    baseline: Baseline

    def decide(self, observation: NavObservation) -> Decision[AgentTurn]:
        intent = self.baseline(observation)
        parsed = ParsedReply(intent.action, answer=intent.answer)
        return Decision(AgentTurn(parsed, parsed))


def random_baseline(task: CityTask, seed: int) -> Baseline:
    """A baseline that picks uniformly among the ten actions. Its answer is a guess in the right format."""
    rng = np.random.default_rng(seed)

    def guess() -> str:
        if task.cell:
            return "x:{} y:{}".format(*rng.integers(GRID_SIDE, size=2))
        return str(rng.integers(_LARGEST_GUESS) + 1) if task.count is not None else ""

    def baseline(_: NavObservation) -> BaselineAction:
        action = ACTIONS[rng.integers(len(ACTIONS))]
        return BaselineAction(action, guess() if action == "ANSWER" else SIZES[rng.integers(len(SIZES))])

    return baseline
