"""The stop rules, in upstream's order and with its counters."""

from dataclasses import dataclass, replace

from pydantic import NonNegativeFloat, PositiveInt

from proctor.agents.loop import Decision
from proctor.core.navigation import NavObservation, Pose2D
from proctor.core.values import Frozen
from proctor.eval_protocols.cityarena import episode_summary
from proctor.eval_protocols.cityarena.episode_summary import FinalAnswer
from proctor.eval_protocols.cityarena.replies import ParsedReply
from proctor.eval_protocols.cityarena.tasks import CityTask
from proctor.eval_protocols.cityarena.validators import distance_m
from proctor.sim.city.actions import FINISH, Action, KeyPress, Move, UnusableReply, size_of

_LEAST_AWAY_M = 0.01


class CityLimits(Frozen):
    """The thresholds at which the stop rules end an episode."""

    steps: PositiveInt = 50
    stagnation: PositiveInt = 20
    away_from_goal: PositiveInt = 5
    location_epsilon_m: NonNegativeFloat = 0.05
    unusable_replies: PositiveInt = 10


@dataclass(frozen=True)
class AgentTurn:
    """An agent's reply for one step, parsed both by the study's rules and leniently."""

    parsed: ParsedReply
    lenient_parsed: ParsedReply
    """The same reply, parsed leniently."""
    stopped: bool = False

    @property
    def move(self) -> Move:
        if self.stopped:
            return FINISH
        action = self.parsed.action
        return (
            KeyPress.sized(action, size_of(self.parsed.answer))
            if action
            else UnusableReply(self.parsed.error)
        )

    @property
    def in_words(self) -> tuple[str, ...]:
        action, answer = self.parsed.action, self.parsed.answer
        if action is None or self.stopped:
            return ()
        return (f"{action} {answer if action == 'ANSWER' else size_of(answer) or ''}".strip(),)


class StopRules:
    """Decides when one episode ends, and records the answers and flags that its score depends on."""

    def __init__(self, task: CityTask, limits: CityLimits, *, corrected: bool) -> None:
        self._limits = limits
        self._goal = task.goal if task.family == "map_navigation" and not corrected else None
        self._previous_action: Action | None = None
        self._stagnant = self._away = self._away_between_turns = self._unusable = 0
        self.steps = 0
        self.detail = ""
        self.place: Pose2D | None = None
        self.parsed_replies: list[ParsedReply] = []
        self.answer: FinalAnswer | None = None
        self.first_answer: FinalAnswer | None = None
        self.flags: set[str] = set()

    def enforce(self, observation: NavObservation, decision: Decision[AgentTurn]) -> Decision[AgentTurn]:
        turn, action = decision.move, decision.move.parsed.action
        self._count(action, observation.place)
        self._remember(turn)
        ending, self.detail = self._ending(action, located=observation.place is not None)
        if ending == episode_summary.ANSWER:
            self.answer = self._answer(turn.parsed)
        elif ending:
            turn = replace(turn, stopped=True)
        if ending == episode_summary.AWAY_FROM_GOAL:
            self.flags.add("answer_overridden" if action == "ANSWER" else "stopped_on_detour")
        elif self._away_between_turns >= self._limits.away_from_goal:
            self.flags.add("away_count_reset")
        return replace(decision, move=turn, actions=turn.in_words, ending=ending)

    def _count(self, action: Action | None, place: Pose2D | None) -> None:
        self.steps += action is not None
        self._unusable = 0 if action else self._unusable + 1
        if place is None:
            return
        before, epsilon_m = self.place, self._limits.location_epsilon_m
        still = before is not None and distance_m(before, place) < epsilon_m
        repeated = action is not None and action == self._previous_action
        self._stagnant = self._stagnant + 1 if still and repeated else 0
        if self._goal and before:
            gained_m = distance_m(place, self._goal) - distance_m(before, self._goal)
            away = gained_m > max(epsilon_m, _LEAST_AWAY_M)
            self._away = self._away + 1 if away else 0
            self._away_between_turns = self._away_between_turns + away if away or still else 0
        # The town's heading is for replays. Results hold only what Unity also reports.
        self.place, self._previous_action = Pose2D(x_m=place.x_m, y_m=place.y_m), action

    def _remember(self, turn: AgentTurn) -> None:
        self.parsed_replies.append(turn.parsed)
        if turn.lenient_parsed.action and not turn.parsed.action:
            self.flags.add("reply_rejected")
        if turn.lenient_parsed.action == "ANSWER" and self.first_answer is None:
            self.first_answer = self._answer(turn.lenient_parsed)

    def _answer(self, parsed: ParsedReply) -> FinalAnswer:
        return FinalAnswer(text=parsed.answer, place=self.place, is_text=parsed.answer_is_text)

    def _ending(self, action: Action | None, *, located: bool) -> tuple[str, str]:
        limits = self._limits
        if self.steps >= limits.steps and action != "ANSWER":
            return episode_summary.STEP_LIMIT, f"step_limit={limits.steps}"
        if located and self._stagnant >= limits.stagnation:
            return (
                episode_summary.STAGNATION,
                f"{action} was chosen {self._stagnant + 1} times in a row on one spot.",
            )
        if located and self._away >= limits.away_from_goal:
            return episode_summary.AWAY_FROM_GOAL, f"The goal grew more distant {self._away} times in a row."
        if action == "ANSWER":
            return episode_summary.ANSWER, ""
        if self._unusable >= limits.unusable_replies:
            return episode_summary.UNUSABLE_REPLIES, f"{self._unusable} replies in a row could not be used."
        return "", ""
