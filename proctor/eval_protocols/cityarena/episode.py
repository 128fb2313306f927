"""One agent's way through one task, and the account of it."""

import time
from contextlib import AbstractContextManager
from dataclasses import replace

from proctor.core.errors import FaultError, PolicyFaultError
from proctor.core.travel import Sight, World
from proctor.eval_protocols.cityarena.account import FAULT, Account
from proctor.eval_protocols.cityarena.rules import Play, Referee
from proctor.eval_protocols.cityarena.tasks import Task
from proctor.eval_protocols.travelling import Agent, Log, travel
from proctor.sim.city.actions import MAP, Move
from proctor.sim.city.unity import UnityTimeoutError


class Episode:
    """It stands between the agent and the world, and lets nothing through that the task withholds."""

    _world: World[Move]

    def __init__(self, task: Task, referee: Referee, log: Log) -> None:
        self._task, self._referee, self._log = task, referee, log
        self._began_s: float | None = None
        self._elapsed_s = 0.0
        self._segment, self._bad_lines = "", 0
        self.fault: FaultError | None = None

    def run(self, visit: AbstractContextManager[World[Move]], agent: Agent[Play]) -> None:
        try:
            with visit as self._world:
                try:
                    travel(self, agent, self._referee, self._log)
                finally:
                    self._note_the_end()
        except FaultError as fault:
            # Once the ending is decided it stands. A retry would give the agent a second answer.
            self.fault = None if self._log.ending else fault

    def reset(self) -> Sight:
        sight = self._world.reset()
        self._began_s = time.monotonic()
        return self._shown(sight)

    def step(self, move: Play) -> Sight:
        return self._shown(self._world.step(move.move))

    def account(self, flags: set[str]) -> Account:
        referee, fault = self._referee, self.fault
        replies = [step.reply for step in self._log.steps if step.reply]
        errors = [(reading.error_type, reading.error) for reading in referee.readings if reading.error]
        kinds = [kind for kind, _ in errors]
        unanswered = int(isinstance(fault, PolicyFaultError))
        error_type, error = ("llm_api_error", str(fault)) if unanswered else (errors or [("", "")])[-1]
        failed = sum(reply.failed_requests for reply in replies) + unanswered
        status = fault.status if isinstance(fault, UnityTimeoutError) else FAULT
        last = self._log.last
        return Account(
            status=status if fault else self._log.ending,
            detail=str(fault) if fault else referee.detail,
            steps=referee.steps,
            act_requests=len(referee.readings) + unanswered,
            elapsed_s=self._elapsed_s,
            final_action=(referee.readings and referee.readings[-1].action) or "",
            place=(last.place if fault and last else None) or referee.place,
            segment=self._segment,
            answer=referee.answer,
            first_answer=referee.first_answer,
            flags=tuple(sorted(flags | referee.flags)),
            requests=len(replies) + failed,
            failed_requests=failed,
            parse_errors=kinds.count("parse_error"),
            invalid_actions=kinds.count("invalid_action"),
            bad_lines=self._bad_lines,
            latency_s=sum(reply.latency_s for reply in replies),
            last_finish_reason=replies[-1].finish_reason if replies else "",
            last_model=replies[-1].model if replies else "",
            last_error_type=error_type,
            last_error_message=error,
        )

    def _shown(self, sight: Sight) -> Sight:
        if self._task.shows_map:
            return sight
        return replace(sight, pictures={name: seen for name, seen in sight.pictures.items() if name != MAP})

    def _note_the_end(self) -> None:
        if self._began_s is not None:
            self._elapsed_s = time.monotonic() - self._began_s
        # Not every world names its streets, and only one on the wire can send a bad line.
        self._segment = getattr(self._world, "segment_path", "")
        self._bad_lines = getattr(self._world, "bad_requests", 0)
