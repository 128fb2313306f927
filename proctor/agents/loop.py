"""The loop that runs one episode of an agent, and its transcript."""

import io
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image

from proctor.core.chat import Exchange, Picture, Prompt
from proctor.core.navigation import NavEnv, NavObservation
from proctor.datasets.traces import write_trace
from proctor.study.records import Recording
from proctor.study.trajectory import PICTURES, TRAJECTORY, AgentTrajectory, PromptPart, TrajectoryStep

AGENT_RULES_VERSION = 3
"""The `Recording.rules_version` of navigation and questions."""
_LARGEST_KEPT_BYTES = 128 * 2**10
_REDUCED_SIDE_PX, _REDUCED_QUALITY = 800, 75


@dataclass(frozen=True)
class Decision[Move]:
    """An agent's choice for one step, with the prompt and reply that led to it."""

    move: Move
    actions: tuple[str, ...] = ()
    """The move, in words."""
    exchange: Exchange | None = None
    problem: str = ""
    """Why the model's reply could not be used. This is counted as the model's failure."""
    ending: str = ""
    """Why the episode ends after this move. Empty if it continues."""


class Agent[Move](Protocol):
    """Chooses a move from each observation. A new one is made for each episode."""

    def decide(self, observation: NavObservation, /) -> Decision[Move]:
        """Returns the next move. May raise `FaultError`."""


class EpisodeRules[Move](Protocol):
    """The limits and stop rules that apply to an agent's decisions. New ones are made for each episode."""

    def enforce(self, observation: NavObservation, decision: Decision[Move], /) -> Decision[Move]:
        """Returns the decision to carry out: unchanged, shortened, or with an ending added."""


class Transcript:
    """The record of one episode: its observations, prompts, replies and actions.

    It is saved even when a fault ends the attempt, because its tokens were paid for. A large picture is
    stored as a smaller copy, which is made in a background thread while the episode continues.
    """

    def __init__(self, *, keep_pictures: bool) -> None:
        self.steps: list[TrajectoryStep] = []
        self.ending = ""
        self.last: NavObservation | None = None
        self.agent_errors = 0
        self._keep_pictures = keep_pictures
        self._pictures: dict[str, Picture] = {}
        self._reduced: dict[str, Future[bytes]] = {}
        self._reducer = ThreadPoolExecutor(1, "reducer")
        self._began_s = time.monotonic()

    def add(
        self, sight: NavObservation, decision: Decision[Any], after: NavObservation | None = None
    ) -> None:
        """Records a step: the observation that the agent saw, its decision and the next observation."""
        exchange = decision.exchange
        step = TrajectoryStep(
            place=sight.place,
            pictures=self._store_all(sight.pictures),
            prompt=tuple(prompt_parts(exchange.prompt, self._store)) if exchange else (),
            reply=exchange.reply if exchange else None,
            actions=(after and after.actions) or decision.actions,
            problem=decision.problem,
            via=after.via if after else (),
        )
        self.steps.append(step)
        self.last, self.ending = after or sight, decision.ending

    def save(
        self,
        path: Path,
        metrics: Mapping[str, float],
        given: Mapping[str, Picture],
        *,
        rules_version: int = 1,
        **about: Any,
    ) -> Recording:
        """Writes the trace, and returns its recording with the model's usage added to the metrics.

        `about` holds further fields of the `AgentTrajectory`.
        """
        trajectory = AgentTrajectory(
            steps=tuple(self.steps),
            ending=self.ending,
            last_place=self.last.place if self.last else None,
            last_pictures=self._store_all(self.last.pictures) if self.last else {},
            given=self._store_all(given),
            **about,
        )
        self._reducer.shutdown()
        kept = {name: picture.data for name, picture in self._pictures.items()}
        kept |= {name: data for name, copy in self._reduced.items() if (data := copy.result())}
        files = {f"{PICTURES}/{name}": data for name, data in kept.items()}
        files[TRAJECTORY] = trajectory.model_dump_json(exclude_defaults=True).encode()
        write_trace(path, {name: np.frombuffer(data, np.uint8) for name, data in files.items()}, {})
        return Recording(
            duration_s=time.monotonic() - self._began_s,
            frames=len(self.steps),
            rules_version=rules_version,
            metrics={**metrics, **self._usage(), **self._irregularities()},
        )

    def _irregularities(self) -> dict[str, float]:
        """Counts that the report turns into caveats. A count of 0 is left out."""
        replies = [step.reply for step in self.steps if step.reply]
        counts = {
            "cut_prompts": sum(reply.prompt_was_cut for reply in replies),
            "other_model_replies": sum(reply.from_other_model for reply in replies),
            "agent_errors": self.agent_errors,
        }
        return {name: count for name, count in counts.items() if count}

    def _usage(self) -> dict[str, float]:
        replies = [step.reply for step in self.steps if step.reply and not step.reply.by_person]
        if not replies:
            return {}
        costs = [reply.cost for reply in replies if reply.cost is not None]
        return {
            "replies": len(replies),
            "unparseable": sum(bool(step.problem and step.reply) for step in self.steps),
            "input_tokens": sum(reply.input_tokens for reply in replies),
            "output_tokens": sum(reply.output_tokens for reply in replies),
            **({"cost": sum(costs)} if costs else {}),
        }

    def _store_all(self, pictures: Mapping[str, Picture]) -> dict[str, str]:
        return {view: self._store(picture) for view, picture in pictures.items()}

    def _store(self, picture: Picture) -> str:
        if not self._keep_pictures:
            return picture.name
        if len(picture.data) <= _LARGEST_KEPT_BYTES:
            self._pictures[picture.name] = picture
            return picture.name
        name = f"{picture.name.partition('.')[0]}.jpeg"
        if name not in self._reduced:
            self._reduced[name] = self._reducer.submit(_reduced, picture)
        return name


def prompt_parts(
    prompt: Prompt, name_of: Callable[[Picture], str] = lambda picture: picture.name
) -> Iterator[PromptPart]:
    yield PromptPart(role="system", text=prompt.system)
    for turn in prompt.turns:
        for part in turn.parts:
            if isinstance(part, str):
                yield PromptPart(role=turn.role, text=part)
            else:
                yield PromptPart(role=turn.role, picture=name_of(part))


def _reduced(picture: Picture) -> bytes:
    """A smaller JPEG of the picture.

    It is empty if the picture is damaged, which must not void the attempt.
    """
    file = io.BytesIO()
    try:
        image = picture.image().convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return b""
    image.thumbnail((_REDUCED_SIDE_PX, _REDUCED_SIDE_PX), Image.Resampling.BILINEAR)
    image.save(file, "jpeg", quality=_REDUCED_QUALITY)
    return file.getvalue()


def run_episode[Move](
    world: NavEnv[Move], agent: Agent[Move], rules: EpisodeRules[Move], log: Transcript
) -> None:
    """Steps the environment until the agent or the rules end the episode."""
    observation = world.reset()
    while not log.ending:
        decision, after = rules.enforce(observation, agent.decide(observation)), None
        try:
            after = world.step(decision.move)
        finally:
            log.add(observation, decision, after)
        observation = after
