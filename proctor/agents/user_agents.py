"""Runs a user's own agent: a fresh copy for each episode, with every model call recorded."""

import json
import logging
import traceback
from collections import deque
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from proctor.agents.loop import Decision, Transcript
from proctor.core.chat import Exchange, Model, Picture, Prompt, Reply
from proctor.core.episode_agent import AgentObservation, AgentTask, EpisodeAgent
from proctor.core.errors import FaultError, ModelClosedError, ModelUnusableError, ProctorError
from proctor.core.navigation import NavObservation
from proctor.engine.protocol import Job
from proctor.policies.model_kinds import prices_of
from proctor.policies.user_code import PolicyObject, code_of

MOST_CALLS_PER_STEP = 100
"""It ends an agent's endless loop of calls in a study that has no budget."""


class AgentFactory:
    """Makes the copies of one policy's agent. Threads may share it."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._code = code_of(settings)
        self.model: Model | None = None
        self.prices = prices_of(settings)
        self.closed = self.has_warned = False

    def new(self) -> EpisodeAgent:
        """A class from a file is constructed again, and an object is copied."""
        code = self._code
        if code.made_from:
            file, settings = code.made_from
            agent = PolicyObject.from_file(file, deepcopy(settings), type(code.instance)).instance
        else:
            agent = _copied(code.instance)
        # `notes = []` in a class's body is one list for every instance.
        for name in set(dir(type(agent))) - vars(agent).keys() if hasattr(agent, "__dict__") else ():
            shared = getattr(type(agent), name, None)
            if isinstance(shared, list | dict | set | deque) and not name.startswith("__"):
                vars(agent)[name] = _copied(shared)
        made: EpisodeAgent = agent
        return made

    def close(self) -> None:
        self.closed = True


def _copied(value: Any) -> Any:
    try:
        return deepcopy(value)
    except Exception as error:  # An object's own __deepcopy__ or __getstate__ may raise anything.
        raise ProctorError(
            f"Each episode needs its own copy of the agent, and it cannot be copied: {error}. Open "
            "connections, locks and files in start(), or keep them in a variable of the module."
        ) from error


@dataclass(frozen=True)
class AgentReply:
    """What an agent returned at one step, as text for the protocol's parser."""

    text: str
    exchange: Exchange | None
    """Its last model call in the step. The earlier ones are already in the transcript."""
    error: str = ""
    """What its code raised, if it returned nothing."""

    @property
    def cut_off(self) -> bool:
        """Whether it passed on a model's reply that had reached the limit of tokens."""
        reply = self.exchange.reply if self.exchange else None
        return bool(reply and reply.finish_reason == "length" and reply.text == self.text)


class AgentEpisode:
    """One episode of a user's agent.

    An error in the agent's code costs it the step, as an unparseable reply does. Voiding the attempt instead
    would drop the very trials that the agent cannot handle.
    """

    def __init__(
        self,
        factory: AgentFactory,
        job: Job,
        transcript: Transcript,
        instructions: str,
        pictures: Mapping[str, Picture],
    ) -> None:
        self._factory, self._policy, self._transcript = factory, job.policy, transcript
        self._task = AgentTask(job.trial.id, job.seed, instructions, dict(pictures), self._ask)
        self._allowance = job.allowance
        self._agent: EpisodeAgent | None = None
        self._step = 0
        self._exchanges: list[Exchange] = []
        self._fault: FaultError | None = None

    def decide[Move](
        self, observation: NavObservation, text: str, parse: Callable[[AgentReply], Decision[Move]]
    ) -> Decision[Move]:
        """The agent's reply as the protocol's parser reads it, with the call and any error behind it."""
        reply = self._reply(observation, text)
        decision = parse(reply)
        return replace(decision, exchange=reply.exchange, problem=reply.error or decision.problem)

    def _reply(self, observation: NavObservation, text: str) -> AgentReply:
        """Has the agent decide. Raises `FaultError` if a model failed, even if the agent caught that."""
        shown = AgentObservation(self._step, dict(observation.pictures), text)
        self._step += 1
        answer = error = ""
        try:
            answer = self._decide(shown)
        except FaultError as fault:
            self._fault = self._fault or fault
        except ProctorError as mistake:
            self._fault = self._fault or ModelUnusableError(f"Policy {self._policy}: {mistake}")
        except (Exception, SystemExit) as raised:  # The user's code may raise anything.
            error = "" if self._fault else self._noted(raised)
        exchanges, self._exchanges = self._exchanges, []
        last = exchanges.pop() if exchanges and not self._fault else None
        for exchange in exchanges:
            self._transcript.add(observation, Decision(None, exchange=exchange))
        if self._fault:
            raise self._fault
        return AgentReply(answer, last, error)

    def _decide(self, shown: AgentObservation) -> str:
        if self._factory.closed:
            raise ModelClosedError()
        if self._agent is None:
            agent = self._factory.new()
            agent.start(self._task)
            self._agent = agent
        answer: object = self._agent.decide(shown)
        if isinstance(answer, Mapping | list | tuple):
            answer = json.dumps(dict(answer) if isinstance(answer, Mapping) else answer, ensure_ascii=False)
        if not isinstance(answer, str):
            raise TypeError(f"decide() returned {type(answer).__name__}, and not text, a dict or a list")
        return answer.encode(errors="replace").decode()

    def _ask(self, prompt: Prompt, model: Model | None = None) -> Reply:
        factory = self._factory
        if factory.closed:
            self._fault = ModelClosedError()
        if self._fault:
            raise self._fault
        if (model := factory.model if model is None else model) is None:
            raise ProctorError("It called task.ask(), but has no model. Give it `model: PROVIDER:MODEL`.")
        if len(self._exchanges) >= MOST_CALLS_PER_STEP:
            raise RuntimeError(f"An agent may ask {MOST_CALLS_PER_STEP} times in one step")
        try:
            self._allowance.check()
            reply = model.ask(prompt)
        except FaultError as fault:
            self._fault = fault
            raise
        if reply.cost is None and factory.prices:
            cost = factory.prices.of(reply.input_tokens, reply.output_tokens)
            reply = reply.model_copy(update={"cost": cost})
        self._allowance.charge(reply)
        # An agent may go on appending to the lists that it built the prompt from.
        turns = tuple(replace(turn, parts=tuple(turn.parts)) for turn in prompt.turns)
        self._exchanges.append(Exchange(replace(prompt, turns=turns), reply))
        return reply

    def _noted(self, error: BaseException) -> str:
        """Counts the error, shows its traceback if it is the run's first, and returns it in words."""
        self._transcript.agent_errors += 1
        if not self._factory.has_warned:
            self._factory.has_warned = True
            logging.getLogger(__name__).warning(
                "Policy %s raised an error. Each one costs it a step.", self._policy, exc_info=error
            )
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
        where = f" at {Path(frames[0].filename).name}, line {frames[0].lineno}" if frames else ""
        words = str(error)[:200].encode(errors="replace").decode()
        return f"The agent raised {type(error).__name__}{where}: {words}"
