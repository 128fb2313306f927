"""Real-time chunking (RTC): when to ask for the next chunk, and what the model is told of the last one.

The model's side is LeRobot's own code. This side follows LeRobot's `ChunkRuntime`, without needing torch.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from proctor.core.arm import Chunk, Observation
from proctor.core.errors import PolicyFaultError
from proctor.core.values import Frozen

_LATENCIES_KEPT = 100
_MOST_DISCARDS_IN_A_ROW = 5


class RtcSettings(Frozen):
    """The settings of real-time chunking.

    The names and defaults are those of `lerobot-rollout --inference.type=rtc`.
    """

    mode: Literal["guided", "trained"] = "guided"
    execution_horizon: PositiveInt = 10
    max_guidance_weight: PositiveFloat = 10
    prefix_attention_schedule: Literal["ZEROS", "ONES", "LINEAR", "EXP"] = "LINEAR"
    queue_threshold: NonNegativeInt = 30
    """Ask again when this many actions are left."""


@dataclass(frozen=True, slots=True)
class RtcObservation(Observation):
    """An observation, with what RTC needs to know about the chunk that is being executed."""

    chunk: int
    """The chunk that is being executed, counted from 0 among all the replies of this attempt."""
    leftover: int
    """How many of its actions are still to be executed."""
    latency: float
    """How long the reply is expected to take, as a number of actions."""


@dataclass(frozen=True, slots=True)
class RtcChunk(Chunk):
    """An action chunk that was predicted with RTC."""

    fixed_actions: int | None = None
    """In trained mode, how many leftover actions it repeats. It is discarded if more have been executed."""


class RtcSchedule:
    """Decides when to request the next chunk under RTC, and whether to accept it.

    It lasts one attempt. It counts in the rig's ticks, and each action takes a whole number of them.
    """

    def __init__(self, settings: RtcSettings, action_s: float, ticks_per_action: int) -> None:
        self._threshold, self._action_s, self._ticks = settings.queue_threshold, action_s, ticks_per_action
        self._latencies_s: deque[float] = deque(maxlen=_LATENCIES_KEPT)
        self._first_latency_s: float | None = None
        self._executing = self._discards = 0

    def is_due(self, queued_ticks: int) -> bool:
        leftover, part = divmod(queued_ticks, self._ticks)
        return not part and leftover <= max(self._threshold, self._latency + 1)

    def request(self, observation: Observation, queued_ticks: int) -> RtcObservation:
        leftover = queued_ticks // self._ticks
        return RtcObservation(
            observation.joints,
            observation.captured_ns,
            observation.frames,
            self._executing,
            leftover,
            self._latency,
        )

    def accepts(self, chunk: Chunk, number: int, latency_s: float, executed_ticks: int) -> bool:
        if self._first_latency_s is None:
            self._first_latency_s = latency_s
        else:
            self._latencies_s.append(latency_s)
        overtaken = math.ceil(max(latency_s / self._action_s, executed_ticks / self._ticks))
        fixed = chunk.fixed_actions if isinstance(chunk, RtcChunk) else None
        if fixed is None or overtaken <= fixed:
            self._executing, self._discards = number, 0
            return True
        self._discards += 1
        if self._discards >= _MOST_DISCARDS_IN_A_ROW:
            raise PolicyFaultError(
                f"The policy took {overtaken} actions to reply, and its trained RTC covered {fixed}. "
                "Run it on a faster device, or with `rtc: {mode: guided}`."
            )
        return False

    @property
    def _latency(self) -> float:
        """The longest recent latency, in actions.

        The first reply is slow, so it counts only until the second.
        """
        return max(self._latencies_s, default=self._first_latency_s or 0.0) / self._action_s
