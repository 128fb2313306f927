"""From a policy's chunks to one requested target per tick of the rig."""

import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from proctor.core.arm import Chunk, Joints, Observation, RigSpec
from proctor.core.clock import NS_PER_S, Clock
from proctor.core.errors import PolicyFaultError, UnfitPolicyError
from proctor.policies.config import ArmPolicyConfig
from proctor.policies.rtc import RtcSchedule

_LATEST_SEND = 0.75
"""The latest that a command is sent, as a fraction of a tick. The rest is for sending and recording."""
_TICKS_REMEMBERED = 300
_POLL_NS = _ADVANCE_PER_TICK_NS = 1_000_000


@dataclass
class _ChunkRequest:
    reply: Future[Chunk]
    tick: int
    asked_ns: int
    queued: int
    """How many actions were still queued when it was sent."""
    target: Joints
    for_next_tick: bool
    """It was sent in a tick that already had its action."""
    latency_ns: int | None = None
    """None until the reply has come."""
    outdated: bool = False
    """It continues a motion that has since stopped."""


class _SendTimer:
    """Keeps commands a period apart, although some ticks wait for a reply and others do not.

    Every command goes out as far into its tick as the slowest recent one was ready. So on average only one
    tick in `_TICKS_REMEMBERED` is later than the one before, however the policy's latency is spread.
    """

    def __init__(self, clock: Clock, period_ns: int) -> None:
        self._clock, self._latest_ns = clock, round(period_ns * _LATEST_SEND)
        self._ready_ns: deque[int] = deque(maxlen=_TICKS_REMEMBERED)
        self._offset_ns: int | None = None
        self.due_ns = 0

    def wait_for(self, request: _ChunkRequest) -> None:
        limit_ns = self.due_ns + self._latest_ns
        while request.latency_ns is None and (now_ns := self._clock.now_ns()) < limit_ns:
            self._clock.sleep_until(min(now_ns + _POLL_NS, limit_ns))

    def wait_to_send(self) -> None:
        ready_ns = min(self._clock.now_ns() - self.due_ns, self._latest_ns)
        if self._offset_ns is None:  # The first tick is slow for every policy, and says nothing of the rest.
            self._offset_ns = ready_ns
            return
        self._ready_ns.append(ready_ns)
        self._offset_ns = max(*self._ready_ns, self._offset_ns - _ADVANCE_PER_TICK_NS)
        if self._offset_ns > ready_ns:
            self._clock.sleep_until(self.due_ns + self._offset_ns)


class ChunkExecutor:
    """Requests action chunks from a policy, and executes them one target per tick.

    It lasts one attempt, so no queued action, filter state or late reply can reach the next. A reply that
    arrives within its tick is executed in that tick. The executor never waits longer than that: while it has
    no action, the arm keeps its last target. Only one request is open at a time, so a policy with a history
    sees one observation for each action, however slow it is.
    """

    def __init__(
        self, ask: Callable[[Observation], Future[Chunk]], config: ArmPolicyConfig, rig: RigSpec, clock: Clock
    ) -> None:
        self._ask, self._clock, self._deadline_s = ask, clock, config.deadline_s
        self._cameras = config.camera_names(rig)
        self._period_ns = NS_PER_S // rig.fps
        self._ticks_per_action = rig.fps / (config.fps or rig.fps)
        self._overlap_ticks = round(config.overlap_s * rig.fps)
        self._joint_count = len(rig.joints)
        self._weights = None
        if smoothing := config.smoothing:
            weights = [1 if name in smoothing.skip else smoothing.weight for name in rig.joint_names]
            self._weights = np.array(weights, np.float32)
        self._rtc = None
        if rtc := config.real_time_chunking:
            self._rtc = RtcSchedule(rtc, self._ticks_per_action / rig.fps, round(self._ticks_per_action))
        # The twin's time stands still during inference.
        self._timer = None if rig.has_truth else _SendTimer(clock, self._period_ns)
        self._queue: deque[Joints] = deque()
        self._request: _ChunkRequest | None = None
        self._held: Joints | None = None
        self._ticks = 0
        self._part_tick = 0.0
        self._ended = self._one_at_a_time = False
        self._worth_waiting = not self._rtc
        self.chunks: list[tuple[int, NDArray[np.float32]]] = []
        """Each chunk as the policy gave it, with the tick at which it was asked."""

    @property
    def finished(self) -> bool:
        """Whether the policy's last chunk has been executed."""
        return self._ended and not self._queue

    @property
    def cameras_needed(self) -> tuple[str, ...]:
        """The cameras to read at the next tick: none, unless the policy may be asked."""
        due = self._rtc.is_due(max(0, len(self._queue) - 1)) if self._rtc else self._time_to_ask
        return tuple(self._cameras) if due or self._request else ()

    def begin_tick(self, due_ns: int) -> None:
        if self._timer:
            self._timer.due_ns = due_ns

    def next(self, observation: Observation, last_sent: Joints) -> Joints:
        target = last_sent if self._held is None else self._held
        if not self._rtc and self._time_to_ask:
            self._send_request(observation, target, for_next_tick=False)
        if self._timer and self._request and self._worth_waiting and not self._queue:
            self._timer.wait_for(self._request)
        answered = self._collect(self._request) if self._request else None
        if moving := bool(self._queue):
            target = self._held = self._queue.popleft()
        elif self._rtc and self._request and self._request.for_next_tick:
            self._request.outdated = True
        if self._asks_for_next_tick(answered):
            self._send_request(observation, target, for_next_tick=moving)
        self._ticks += 1
        if self._timer:
            self._timer.wait_to_send()
        return target if self._weights is None else self._weights * target + (1 - self._weights) * last_sent

    @property
    def _time_to_ask(self) -> bool:
        # Asking ahead would run a policy that gives one action at a time faster than its own rate.
        overlap_ticks = 0 if self._one_at_a_time else self._overlap_ticks
        return not self._request and not self._ended and len(self._queue) <= overlap_ticks

    def _asks_for_next_tick(self, answered: _ChunkRequest | None) -> bool:
        """Whether to request the next tick's action now.

        LeRobot does so under RTC. It also does so after a single action that was late, since it does not
        pause for one.
        """
        if self._request or self._ended:
            return False
        if self._rtc:
            return self._rtc.is_due(len(self._queue))
        if not answered or answered.tick == self._ticks or self._queue or not self._one_at_a_time:
            return False
        # A policy that is quick again goes back to answering within the tick.
        return not answered.for_next_tick or (answered.latency_ns or 0) > self._period_ns / 2

    def _send_request(self, observation: Observation, target: Joints, *, for_next_tick: bool) -> None:
        frames = {theirs: observation.frames[ours] for ours, theirs in self._cameras.items()}
        seen = replace(observation, joints=observation.joints.copy(), frames=frames)
        asked_ns, queued = self._clock.now_ns(), len(self._queue)
        reply = self._ask(self._rtc.request(seen, queued) if self._rtc else seen)
        self._request = request = _ChunkRequest(reply, self._ticks, asked_ns, queued, target, for_next_tick)

        def note_latency(_: Future[Chunk]) -> None:
            request.latency_ns = self._clock.now_ns() - asked_ns

        reply.add_done_callback(note_latency)

    def _collect(self, request: _ChunkRequest) -> _ChunkRequest | None:
        """Queue the reply's actions and return the request, or return None if there is no reply yet."""
        # A reply that came in time may be collected late, as after a person hands the arm back.
        waited_ns = (
            self._clock.now_ns() - request.asked_ns if request.latency_ns is None else request.latency_ns
        )
        if waited_ns > self._deadline_s * NS_PER_S:
            raise PolicyFaultError(f"The policy gave no reply within {self._deadline_s:g} s.")
        if request.latency_ns is None:
            return None
        chunk = request.reply.result()
        targets = np.array(chunk.targets, np.float32)
        if targets.ndim != 2 or not len(targets) or targets.shape[1] != self._joint_count:
            raise UnfitPolicyError(
                f"A policy returned actions of shape other than (steps, {self._joint_count}).",
                f"It returned actions of shape {targets.shape}, not (steps, {self._joint_count}). "
                "Check that it was trained for this rig.",
            )
        self.chunks.append((request.tick, targets))
        self._request, self._one_at_a_time = None, len(targets) == 1
        # The new chunk starts from its observation, and the arm has since executed this much of the old one.
        executed = request.queued - len(self._queue)
        if self._rtc:
            number, latency_s = len(self.chunks) - 1, request.latency_ns / NS_PER_S
            if request.outdated or not self._rtc.accepts(chunk, number, latency_s, executed):
                return request
        else:
            # Waiting in vain for each chunk would only make every command later.
            self._worth_waiting = self._one_at_a_time or request.latency_ns < self._period_ns
        self._queue = deque(self._resampled(targets, request.target)[executed:])
        self._ended = chunk.last
        return request

    def _resampled(self, targets: NDArray[np.float32], previous: Joints) -> NDArray[np.float32]:
        """Each action is reached, along a straight line, at the end of its own period."""
        if self._ticks_per_action == 1:
            return targets
        action_ticks = self._part_tick + np.arange(1, len(targets) + 1) * self._ticks_per_action
        whole_ticks = math.floor(action_ticks[-1] + 1e-9)
        # Carrying the remainder keeps an uneven ratio, such as 30:20, from drifting.
        self._part_tick = action_ticks[-1] - whole_ticks
        ticks, paths = np.arange(whole_ticks) + 1, np.vstack([previous, targets]).T
        return np.array([np.interp(ticks, [0, *action_ticks], path) for path in paths], np.float32).T
