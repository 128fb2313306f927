"""A model or a user's agent as a navigation agent, and the parser of the actions in its replies."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from string import Template

from proctor.agents.loop import Decision
from proctor.agents.prompts import PromptConfig
from proctor.agents.reasoning import boxed_answer, strip_reasoning
from proctor.agents.user_agents import AgentEpisode, AgentReply
from proctor.core.chat import Exchange, Model, Picture, Prompt, Turn
from proctor.core.navigation import NavObservation
from proctor.eval_protocols.campus.nav.env import CampusEnv, EpisodeLimits, Move
from proctor.eval_protocols.campus.nav.prompts import placeholders
from proctor.eval_protocols.campus.nav.settings import LANGUAGE, ActionSettings, NavSettings
from proctor.sim.splat.walking.actions import Action, Name
from proctor.study.records import Trial

_REASONS = re.compile(
    r'"(?:reason(?:ing)?|thoughts?|explanation|observations?|plan|notes?)"\s*:\s*"(?:[^"\\]|\\.)*"',
    re.DOTALL,
)
_DECORATION = re.compile(
    r"""```(?:json)?|</?answer>|["'“”`]|\*\*|^[ \t]*(?:[-*•]|\d+[.)])[ \t]+""", re.MULTILINE
)
_LIST_LABEL = re.compile(r"\b(?:(\w+) )?actions ?[:=]\s*")
_NOT_CHOSEN = {"possible", "available", "previous", "last", "your", "remaining", "later", "future"}
_REVISED = {None, "final", "corrected", "revised"}
_ONE_LABEL = re.compile(r"\baction ?[:=]")
_OPENING = re.compile(r"^[\[{]|\[\s*\{|\{[\s,]*action", re.MULTILINE)
_MORE = re.compile(r"[\[{]|\baction ?[:=]")
_AMOUNT_KEY = re.compile(r"\b(?:amount|distance|angle|degrees|metres|meters|value)(?:s|_m|_deg)? ?[:=]")
_JOINING = re.compile(r"\b(?:and|then)\b")
_ITEM = re.compile(r"\{[^{}]*\}|(?:[^,;\n{}(]|\([^()]*\))+|[{}(]")
_TOKEN = re.compile(r"-?(?:\d+(?:\.\d+)?|\.\d+)|[^\W\d_]+|[^\s_:=,.(){}!-]")
_FILLERS = {"action", "name", "type", "direction", "amount", "value", "null", "by", "to", "the", "about"}
_METRES, _DEGREES = {"m", "metre", "metres", "meter", "meters"}, {"°", "deg", "degree", "degrees"}
_STEP_WORDS, _TURN_WORDS = {"move", "go", "walk", "step", "sidestep", "strafe"}, {"turn", "rotate"}
_STEPS: dict[str, Name] = {
    **dict.fromkeys(("forward", "forwards", "ahead", "straight"), "forward"),
    **dict.fromkeys(("backward", "backwards", "back"), "backward"),
    "left": "step_left",
    "right": "step_right",
}
_TURNS: dict[str, Name] = {"left": "turn_left", "right": "turn_right"}

PICTURE_CAPTIONS = {
    "goal": "Goal image:",
    "map": "Map:",
    "front": "Front view:",
    "left": "Left view:",
    "right": "Right view:",
}
_VIEWS_DROPPED = "(The views from this point are no longer shown.)"
_LONGEST_OLD_REPLY = 1000


class UnparseableError(Exception):
    """A reply from which no actions can be read. The message is shown to the model and in the report."""


def read_actions(reply: str, actions: ActionSettings, *, cut_off: bool = False) -> tuple[Action, ...]:
    """Parses the actions in a reply.

    `cut_off` means that the reply reached its token limit, so its end cannot be trusted.
    """
    try:
        return _actions_in(reply, actions, cut_off=cut_off)
    except UnparseableError:
        if not cut_off and (boxed := boxed_answer(reply)):
            return _actions_in(boxed, actions, cut_off=False)
        raise


def _actions_in(reply: str, actions: ActionSettings, *, cut_off: bool) -> tuple[Action, ...]:
    text = _DECORATION.sub(
        "", strip_reasoning(_REASONS.sub("", "\n".join(reply.lower().splitlines())))
    ).strip()
    if not text:
        raise UnparseableError("The reply is empty.")
    answer = _answer_text(text)
    before = text.removesuffix(answer)
    listed, after = _split_at_end(answer, is_object=before.rfind("{") > before.rfind("}"), cut_off=cut_off)
    items = [item.strip() for item in _ITEM.findall(_JOINING.sub(",", listed)) if item.strip(" \t.")]
    if not items:
        raise UnparseableError("The reply lists no action.")
    lacks_amount = any(not re.search(r"\d|stop", item) for item in items)
    goes_on = _MORE.search(after) or _action_name(_action_words(after.partition("\n")[0]))
    if goes_on or (lacks_amount and _AMOUNT_KEY.search(f"{before} {after}")):
        raise UnparseableError("Part of the answer stands apart from the list of actions.")
    return tuple(_parse_action(item, actions) for item in items)


def _answer_text(text: str) -> str:
    """The text from the last `actions:` to the end, or else from a JSON value or a single `action:`."""
    if labels := [label for label in _LIST_LABEL.finditer(text) if label[1] not in _NOT_CHOSEN]:
        if labels[-1][1] not in _REVISED and any(label[1] is None for label in labels):
            raise UnparseableError("A second list of actions follows the first.")  # Such as `next actions:`.
        return text[labels[-1].end() :]
    if opening := _OPENING.search(text):
        return text[opening.start() :]
    if len(singles := _ONE_LABEL.split(text)) == 2:
        return singles[1].lstrip()
    return re.sub(r"\n+", "\n", text)  # With no label, every line must be an action.


def _split_at_end(answer: str, *, is_object: bool, cut_off: bool) -> tuple[str, str]:
    """The list of actions, and what follows it."""
    if answer.startswith("["):
        listed, end, after = answer[1:].partition("]")
    elif answer.startswith("{"):
        listed, end, after = answer.partition("}")
        listed += end
    elif is_object:
        listed, end, after = answer.partition("}")
    else:
        listed, end, after = (answer if cut_off else f"{answer}\n\n").partition("\n\n")
        if not end:
            raise UnparseableError("The reply was cut off at its limit of tokens.")
    if not end:
        raise UnparseableError("The list of actions does not end.")
    return listed, after.strip()


def _action_words(item: str) -> set[str]:
    return {token for token in _TOKEN.findall(item) if not token[-1].isdecimal()} - _FILLERS


def _parse_action(item: str, actions: ActionSettings) -> Action:
    amounts = [float(token) for token in _TOKEN.findall(item) if token[-1].isdecimal()]
    name, shown = _action_name(_action_words(item)), item[:60]
    if name is None or len(amounts) > 1:
        raise UnparseableError(f"{shown!r} is not one action.")
    if name not in actions.names:
        raise UnparseableError(f"{shown!r} is not among the actions allowed.")
    if amounts and (not 0 <= amounts[0] < math.inf or (name == "stop" and amounts[0])):
        raise UnparseableError(f"{shown!r} has an amount that it cannot take.")
    return Action(name, amounts[0]) if amounts else actions.usual(name)


def _action_name(words: set[str]) -> Name | None:
    """The action that the words name.

    `left` could be a step or a turn, so a unit or a verb must say which.
    """
    walks = words & {*_METRES, "distance", "step", "sidestep", "strafe"}
    turns = words & {*_DEGREES, "angle", *_TURN_WORDS}
    rest = words - walks - turns - _STEP_WORDS
    if rest == {"stop"}:
        return None if words & (_STEP_WORDS | _TURN_WORDS) else "stop"
    if len(rest) != 1 or (walks and turns):
        return None
    (direction,) = rest
    if turns:
        return _TURNS.get(direction)
    return _STEPS.get(direction) if walks or direction not in _TURNS else None


@dataclass(frozen=True)
class NavEpisode:
    """What a model agent needs to know about its episode."""

    settings: NavSettings
    trial: Trial
    given: Mapping[str, Picture]
    env: CampusEnv
    episode_limits: EpisodeLimits

    def prompt_part(self, prompt_config: PromptConfig, part: str) -> str:
        route = self.trial.instruction if self.trial.condition == LANGUAGE else ""
        limits = self.episode_limits
        left = {"calls_left": limits.calls_left, "actions_left": limits.actions_left}
        return Template(prompt_config.prompt.get(part, "")).safe_substitute(
            placeholders(self.settings, route), **left
        )

    def instructions(self, prompt_config: PromptConfig) -> str:
        """The whole task as one text, for a user's agent."""
        parts = (
            self.prompt_part(prompt_config, part) for part in ("system", "actions", self.trial.condition)
        )
        return "\n\n".join(filter(None, parts))

    def feedback(self, problem: str) -> Iterator[str]:
        """What the last reply did, or why it did nothing. The agent is never told where it is."""
        if problem:
            yield f"Your last reply could not be used, so you did not move. {problem}"
        elif self.env.calls:
            tells = self.settings.tell_collisions
            done = (str(result if tells else result.action) for result in self.env.calls[-1])
            yield f"You did: {'; '.join(done)}."

    def decision(self, reply: str, *, cut_off: bool) -> Decision[Move]:
        try:
            return Decision(read_actions(reply, self.settings.actions, cut_off=cut_off))
        except UnparseableError as error:
            return Decision((), problem=str(error))


class NavModelAgent:
    """An agent that asks a model for its actions. The latest calls are sent whole, and older ones as text."""

    def __init__(self, model: Model, prompt_config: PromptConfig, episode: NavEpisode) -> None:
        self._model, self._prompt_config, self._episode = model, prompt_config, episode
        self._whole: list[Turn] = []
        self._as_text: list[Turn] = []
        self._problem = ""

    def decide(self, observation: NavObservation) -> Decision[Move]:
        feedback = tuple(self._episode.feedback(self._problem))
        now = Turn("user", (*feedback, *_captioned(observation.pictures), self._prompt_part("step")))
        first, *rest = *self._earlier(), now
        task = *_captioned(self._episode.given), self._prompt_part(self._episode.trial.condition)
        opening = Turn("user", tuple(part for part in (*task, *first.parts) if part))
        prompt = Prompt(f"{self._prompt_part('system')}\n\n{self._prompt_part('actions')}", (opening, *rest))
        reply = self._model.ask(prompt)
        self._whole += [now, Turn("assistant", (reply.text,))]
        # A model that reasons at length would otherwise fill its context within a few calls.
        said = strip_reasoning(reply.text).strip()[-_LONGEST_OLD_REPLY:]
        self._as_text += [Turn("user", (*feedback, _VIEWS_DROPPED)), Turn("assistant", (said,))]
        decision = self._episode.decision(reply.text, cut_off=reply.finish_reason == "length")
        self._problem = decision.problem
        return replace(decision, exchange=Exchange(prompt, reply))

    def _earlier(self) -> list[Turn]:
        if not (turns := 2 * self._prompt_config.history):
            return []
        older = self._as_text[:-turns] if self._episode.settings.route_text else []
        return [*older, *self._whole[-turns:]]

    def _prompt_part(self, part: str) -> str:
        return self._episode.prompt_part(self._prompt_config, part)


class NavUserAgent:
    """A user's own agent, which is shown what a model is shown and answers as a model would."""

    def __init__(self, agent: AgentEpisode, prompt_config: PromptConfig, episode: NavEpisode) -> None:
        self._agent, self._prompt_config, self._episode = agent, prompt_config, episode
        self._problem = ""

    def decide(self, observation: NavObservation) -> Decision[Move]:
        episode = self._episode
        text = "\n".join((*episode.feedback(self._problem), episode.prompt_part(self._prompt_config, "step")))
        decision = self._agent.decide(observation, text, self._parsed)
        self._problem = decision.problem
        return decision

    def _parsed(self, reply: AgentReply) -> Decision[Move]:
        return self._episode.decision(reply.text, cut_off=reply.cut_off)


def _captioned(pictures: Mapping[str, Picture]) -> Iterator[str | Picture]:
    for name, picture in pictures.items():
        yield from (PICTURE_CAPTIONS[name], picture)
