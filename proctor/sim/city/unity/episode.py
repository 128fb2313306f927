"""One task, which is one run of Unity's Play mode. Its state outlives any connection."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from proctor.core.errors import FaultError, ProctorError
from proctor.core.navigation import NavObservation
from proctor.sim.city import wire
from proctor.sim.city.actions import FINISH, FRONT, KeyPress, Move
from proctor.sim.city.unity.listener import Connection
from proctor.sim.city.unity.requests import observation_of
from proctor.sim.city.unity.settings import UnitySettings

log = logging.getLogger(__name__)

TimeoutStatus = Literal["NO_ACTIVITY", "IDLE_TIMEOUT"]


class UnityTimeoutError(FaultError):
    """Unity sent no observation within the time limit."""

    def __init__(self, status: TimeoutStatus, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


@dataclass(frozen=True)
class EpisodeStart:
    """Where a task starts, in which world, and whether the map is shown."""

    index: int
    show_map: bool
    world: str | None

    def problem_with(self, request: wire.GetStartIndex) -> Exception | None:
        if request.world != self.world:
            return ProctorError(
                f"The tasks are set in {self.world or 'Akihabara'}, but the client that dialled in shows "
                f"{request.world or 'Akihabara'}. Run the tasks of the world that it shows."
            )
        # Unity would start somewhere at random, and say nothing.
        if self.index < 0 or (request.max_index is not None and self.index > request.max_index):
            return FaultError(
                f"The task starts at segment {self.index}, but Unity's world has segments 0 to "
                f"{request.max_index}. Check the task's initial_index, and that Unity could fetch its world."
            )
        return None


@dataclass(frozen=True)
class _Sent:
    """A key press that was sent, but that Unity is not yet known to have carried out."""

    press: KeyPress
    connection: Connection
    before: NavObservation
    at_s: float


class UnityEpisode:
    """A `NavEnv` for one task in Unity.

    The agent's thread calls `reset` and `step`. The connections' threads call the other methods.
    """

    def __init__(
        self, start: EpisodeStart, settings: UnitySettings, press_play: Callable[[bool], None]
    ) -> None:
        """`press_play` is told whether an earlier run must be stopped first."""
        self.segment_path = ""
        """The street of the latest observation."""
        self.bad_requests = 0
        self.over = False
        self.connection: Connection | None = None
        """This run's newest connection. None until Unity has asked where to start."""
        self._start, self._settings, self._press_play = start, settings, press_play
        self._changed = threading.Condition()
        self._observation: NavObservation | None = None
        self._awaiting_observation = True
        self._move: Move | None = None
        self._sent: _Sent | None = None
        self._fault: Exception | None = None
        self._first_number = 0
        self._observation_count = 0
        self._leftover_ended = False
        self._failures_in_a_row = 0

    def reset(self) -> NavObservation:
        self._press_play(False)
        limit_s = self._settings.activity_timeout_s
        deadline_s = time.monotonic() + limit_s
        while True:
            with self._changed:
                left_s = max(deadline_s - time.monotonic(), 0) if limit_s else None
                self._changed.wait_for(
                    lambda: self._observation or self._fault or self._leftover_ended, left_s
                )
                again = self._leftover_ended and self.connection is None and left_s != 0
                self._leftover_ended = False
                if self._observation or self._fault or left_s == 0:
                    return self._observation_or_raise(
                        "NO_ACTIVITY", f"Unity sent no observation within {limit_s:g} s."
                    )
            if again:  # The Editor ignores a request to play while an old run is playing.
                self._press_play(True)

    def step(self, move: Move) -> NavObservation:
        with self._changed:
            if isinstance(move, KeyPress) and move.action == "ANSWER":
                self.end()
                return NavObservation(self._observation.place if self._observation else None, {})
            if not self.over:
                self._move, self._observation = move, None
            self._changed.notify_all()
            limit_s = self._settings.idle_timeout_s
            self._changed.wait_for(lambda: self._observation or self._fault, limit_s or None)
            return self._observation_or_raise(
                "IDLE_TIMEOUT", f"Unity sent no further observation for {limit_s:g} s."
            )

    def end(self) -> None:
        with self._changed:
            self.over, self._move = True, FINISH
            self._changed.notify_all()

    def start(self, request: wire.GetStartIndex, connection: Connection) -> wire.AnswerMessage | None:
        """Answers a request for the start index. None if this task is over, so the next one must answer."""
        with self._changed:
            if self.over:
                return None
            if self._observation_count:
                self._fail(FaultError("Unity's Play mode was restarted in the middle of the task."))
                self.connection = None
                return None
            if problem := self._start.problem_with(request):
                self._fail(problem)
                return wire.AnswerMessage(success=False, error=str(problem))
            self.connection, self._first_number = connection, connection.number
            return wire.AnswerMessage(success=True, start_index=self._start.index)

    def owns(self, connection: Connection) -> bool:
        """Whether the connection is this run's, and not one of a run that never got this task's start."""
        return self.connection is not None and connection.number >= self._first_number

    def act(self, request: wire.Act, connection: Connection) -> wire.AnswerMessage | None:
        """Waits for the agent. None if Unity has meanwhile asked again on a newer connection."""
        observation = observation_of(request, show_map=self._start.show_map)
        with self._changed:
            if self.connection and connection.number < self.connection.number:
                return None
            self.connection = connection
            if not self.over:
                self._receive(observation, request.segment_path, connection)
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: self._move or self.connection is not connection, self._settings.keep_alive_s
            )
            if self.connection is not connection:
                return None
            if (move := self._move) is None:
                log.info("The model is still thinking, so Unity is told to wait.")
                return wire.AnswerMessage(success=True, action=wire.NO_OP)
            if not self.over:
                self._move, self._awaiting_observation = None, True
                self._sent = (
                    _Sent(move, connection, observation, time.monotonic())
                    if isinstance(move, KeyPress)
                    else None
                )
            return wire.AnswerMessage.of(move)

    def note_bad_request(self, error: str, connection: Connection) -> None:
        with self._changed:
            if self._sent and self._sent.connection is connection:
                self._sent = None  # Unity sends a request only once it has read the last reply.
            self.bad_requests += 1
            self._note_failure(error)

    def note_leftover_ended(self) -> None:
        with self._changed:
            self._leftover_ended = True
            self._changed.notify_all()

    def _receive(self, observation: NavObservation, segment_path: str, connection: Connection) -> None:
        sent, self._sent = self._sent, None
        if sent and sent.connection is not connection and self._was_lost(sent, observation):
            log.warning("The connection broke before Unity read %s, so it is sent again.", sent.press.action)
            self._move, self._awaiting_observation = sent.press, False
            self._note_failure("a broken connection")
        elif self._awaiting_observation:
            self._observation, self._awaiting_observation, self.segment_path = (
                observation,
                False,
                segment_path,
            )
            self._observation_count, self._failures_in_a_row = self._observation_count + 1, 0
            every = self._settings.progress_interval
            level = logging.INFO if every and self._observation_count % every == 0 else logging.DEBUG
            where = observation.place and f"({observation.place.x_m:.2f},{observation.place.y_m:.2f})"
            log.log(
                level, "progress act_request=%d pos=%s path=%r", self._observation_count, where, segment_path
            )

    def _was_lost(self, sent: _Sent, observation: NavObservation) -> bool:
        too_soon = time.monotonic() - sent.at_s < self._settings.step_gap_s
        if observation.place != sent.before.place:
            return False
        if (was_read := sent.connection.last_reply_was_read()) is not None:
            return not was_read
        return too_soon or observation.pictures[FRONT] == sent.before.pictures[FRONT]

    def _note_failure(self, what: str) -> None:
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= self._settings.max_bad_lines:
            failed = self._failures_in_a_row
            self._fail(FaultError(f"{failed} of Unity's requests in a row failed, the last with {what}."))

    def _fail(self, reason: Exception) -> None:
        self._fault = self._fault or reason
        self.end()

    def _observation_or_raise(self, status: TimeoutStatus, otherwise: str) -> NavObservation:
        if self._fault:
            raise self._fault
        if self._observation is None:
            self.end()
            raise UnityTimeoutError(status, otherwise)
        return self._observation
