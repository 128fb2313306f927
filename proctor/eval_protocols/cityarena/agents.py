"""Who decides in an episode: a model with its memory, or a baseline."""

import json
from collections import deque
from dataclasses import dataclass

import numpy as np

from proctor.agents.loop import Decision
from proctor.agents.prompts import PromptConfig
from proctor.core.chat import Exchange, Model, Picture, Prompt, Turn
from proctor.core.navigation import NavObservation
from proctor.eval_protocols.cityarena.backends import Baseline, Intent
from proctor.eval_protocols.cityarena.prompts import filled, system_text
from proctor.eval_protocols.cityarena.replies import ParsedReply, read_leniently, read_strictly
from proctor.eval_protocols.cityarena.stop_rules import AgentTurn
from proctor.eval_protocols.cityarena.tasks import GRID_SIDE, CityTask
from proctor.sim.city.actions import ACTIONS, FRONT, MAP, SIZES

_LARGEST_GUESS = 10


@dataclass(frozen=True)
class ChatOptions:
    """How a study talks to a model."""

    brief: PromptConfig
    step_limit: int
    lenient: bool = False
    repeats_history_for: str = ""
    """The provider, if the history is to be spelt and repeated as upstream does for that provider."""


class CityModelAgent:
    def __init__(self, model: Model, manner: ChatOptions, task: CityTask, reference: Picture | None) -> None:
        self._model, self._manner, self._task, self._reference = model, manner, task, reference
        self._system = system_text(manner.brief, task, manner.step_limit)
        self._memory = ""
        self._history: deque[str] = deque(maxlen=manner.brief.history)

    def decide(self, sight: NavObservation) -> Decision[AgentTurn]:
        prompt = self._prompt(sight)
        reply = self._model.ask(prompt)
        meant = read_leniently(reply.text)
        reading = meant if self._manner.lenient else read_strictly(reply.text)
        if reading.memory.strip():
            self._memory = reading.memory
        if reading.action:
            step = {"thought": reading.thought, "action": reading.action}
            self._history.append(json.dumps(step, ensure_ascii=bool(self._manner.repeats_history_for)))
        return Decision(AgentTurn(reading, meant), exchange=Exchange(prompt, reply), problem=reading.error)

    def _prompt(self, sight: NavObservation) -> Prompt:
        words, provider = self._manner.brief.prompt, self._manner.repeats_history_for
        text = filled(words["step"], {"memory": self._memory})
        history = "\n".join(f"assistant: {step}" if provider else step for step in self._history)
        parts: list[str | Picture] = [history] if history and provider in ("anthropic", "gemini") else []
        parts.append(f"{text}\n\n{filled(words['history'], {'history': history})}" if history else text)
        parts.append(sight.pictures[FRONT])
        if self._task.shows_map and MAP in sight.pictures:
            parts += [words["map_caption"], sight.pictures[MAP]]
        if self._reference:
            parts += [words["reference_caption"], self._reference]
        earlier = [Turn("assistant", (step,)) for step in self._history if provider not in ("", "anthropic")]
        return Prompt(self._system, (*earlier, Turn("user", tuple(parts))))


@dataclass(frozen=True)
class BaselineAgent:
    pilot: Baseline

    def decide(self, sight: NavObservation) -> Decision[AgentTurn]:
        intent = self.pilot(sight)
        reading = ParsedReply(intent.action, answer=intent.answer)
        return Decision(AgentTurn(reading, reading))


def random_baseline(task: CityTask, seed: int) -> Baseline:
    """Each of the ten actions is as likely as the others. Its answer is a guess of the right form."""
    rng = np.random.default_rng(seed)

    def guess() -> str:
        if task.cell:
            return "x:{} y:{}".format(*rng.integers(GRID_SIDE, size=2))
        return str(rng.integers(_LARGEST_GUESS) + 1) if task.count is not None else ""

    def pilot(_: NavObservation) -> Intent:
        action = ACTIONS[rng.integers(len(ACTIONS))]
        return Intent(action, guess() if action == "ANSWER" else SIZES[rng.integers(len(SIZES))])

    return pilot
