"""The keys with which a person walks."""

from functools import partial

from proctor.agents.human import PersonChoice, ReplyForm, ReplyKey
from proctor.agents.prompts import PromptConfig
from proctor.core.errors import ProctorError
from proctor.eval_protocols.campus.nav.model_agent import (
    PICTURE_CAPTIONS,
    NavEpisode,
    UnparseableError,
    read_actions,
)
from proctor.eval_protocols.campus.nav.settings import ActionSettings
from proctor.sim.splat.walking.actions import TURNS, Action, Name

_MOVES: dict[str, tuple[Name, str]] = {
    "w": ("forward", "Forward"),
    "s": ("backward", "Back"),
    "a": ("turn_left", "Turn left"),
    "d": ("turn_right", "Turn right"),
    "q": ("step_left", "Step left"),
    "e": ("step_right", "Step right"),
}
_STOP = ReplyKey("x", "Stop here", confirmed=True)
_TYPE = "t"
_QUARTER_TURN_DEG = 90


def walking_form(episode: NavEpisode, prompt_config: PromptConfig) -> ReplyForm:
    actions = episode.settings.actions
    moves = (ReplyKey(key, label) for key, (name, label) in _MOVES.items() if name in actions.names)
    example = "turn_left, forward" if actions.amounts == "fixed" else "turn_left 45, forward 2"
    typed = ReplyKey(_TYPE, "Type actions", True, f"Up to {actions.per_call} actions, as in: {example}")
    aid = episode.prompt_part(prompt_config, episode.trial.condition)
    return ReplyForm(
        (*moves, typed, _STOP),
        partial(_reply, actions),
        sizes=tuple(f"{step_m:g} m, {turn_deg:g}°" for step_m, turn_deg in _sizes(actions)),
        task=aid,
        top_row=tuple(PICTURE_CAPTIONS[view] for view in ("left", "front", "right")),
    )


def _sizes(actions: ActionSettings) -> list[tuple[float, float]]:
    """The metres and degrees of each size of move."""
    usual = actions.step_m, actions.turn_deg
    if actions.amounts == "fixed":
        return [usual]
    widest_deg = min(max(_QUARTER_TURN_DEG, actions.turn_deg), actions.widest_turn_deg)
    return [(round(usual[0] / 2, 2), round(usual[1] / 3, 1)), usual, (actions.longest_step_m, widest_deg)]


def _reply(actions: ActionSettings, choice: PersonChoice) -> str:
    if choice.key == _STOP.key:
        return "stop"
    if choice.key != _TYPE:
        (name, _), (step_m, turn_deg) = _MOVES[choice.key], _sizes(actions)[choice.size]
        return str(Action(name, turn_deg if name in TURNS else step_m))
    try:
        typed = read_actions(choice.text, actions)
    except UnparseableError as error:
        raise ProctorError(f"{error} The actions are {', '.join(actions.names)}.") from None
    if len(typed) > actions.per_call:
        raise ProctorError(f"That is {len(typed)} actions, and a reply holds at most {actions.per_call}.")
    return choice.text
