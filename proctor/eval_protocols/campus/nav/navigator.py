"""A vision-language model as an agent. It is told what it did, and never where it is."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from string import Template

from proctor.core.chat import Exchange, Model, Picture, Prompt, Turn
from proctor.core.travel import Sight
from proctor.eval_protocols.agents import Brief
from proctor.eval_protocols.campus.nav.prompts import placeholders
from proctor.eval_protocols.campus.nav.replies import UnparseableError, read_actions
from proctor.eval_protocols.campus.nav.settings import LANGUAGE, NavSettings
from proctor.eval_protocols.campus.nav.walk import Allowance, Done, Move, Walk
from proctor.eval_protocols.travelling import Decision
from proctor.sim.splat.walking.places import length_m
from proctor.study.records import Trial

_LABELS = {
    "goal": "Goal image:",
    "map": "Map:",
    "front": "Front view:",
    "left": "Left view:",
    "right": "Right view:",
}


@dataclass(frozen=True)
class Episode:
    settings: NavSettings
    trial: Trial
    given: Mapping[str, Picture]
    walk: Walk
    allowance: Allowance


class Navigator:
    def __init__(self, model: Model, brief: Brief, episode: Episode) -> None:
        self._model, self._prompt, self._episode = model, brief.prompt, episode
        trial = episode.trial
        self._values = placeholders(
            episode.settings, trial.instruction if trial.condition == LANGUAGE else ""
        )
        self._earlier: deque[Turn] = deque(maxlen=2 * brief.history)
        self._problem = ""

    def decide(self, sight: Sight) -> Decision[Move]:
        now = Turn("user", (*self._outcome(), *_labelled(sight.pictures), self._text("step")))
        first, *rest = *self._earlier, now
        task = *_labelled(self._episode.given), self._text(self._episode.trial.condition)
        opening = Turn("user", tuple(part for part in (*task, *first.parts) if part))
        prompt = Prompt(f"{self._text('system')}\n\n{self._text('actions')}", (opening, *rest))
        reply = self._model.ask(prompt)
        self._earlier += [now, Turn("assistant", (reply.text,))]
        actions, cut_off = self._episode.settings.actions, reply.finish_reason == "length"
        try:
            move, self._problem = read_actions(reply.text, actions, cut_off=cut_off), ""
        except UnparseableError as error:
            move, self._problem = (), str(error)
        return Decision(move, exchange=Exchange(prompt, reply), problem=self._problem)

    def _text(self, part: str) -> str:
        allowance = self._episode.allowance
        left = {"calls_left": allowance.calls_left, "actions_left": allowance.actions_left}
        return Template(self._prompt.get(part, "")).safe_substitute(self._values, **left)

    def _outcome(self) -> Iterator[str]:
        if self._problem:
            yield f"Your last reply could not be used, so you did not move. {self._problem}"
        elif calls := self._episode.walk.calls:
            yield f"You did: {'; '.join(map(self._in_words, calls[-1]))}."

    def _in_words(self, done: Done) -> str:
        if not (done.blocked and self._episode.settings.tell_collisions):
            return str(done.action)
        slid_m = round(length_m(done.path[1:]), 1)
        slid = f", then slid {slid_m} m along the obstacle" if slid_m else ""
        return f"{done.action} (blocked after {length_m(done.path[:2]):.1f} m{slid})"


def _labelled(pictures: Mapping[str, Picture]) -> Iterator[str | Picture]:
    for name, picture in pictures.items():
        yield from (_LABELS[name], picture)
