"""The actions in a model's reply. Its form may vary, but a reply that leaves any doubt has none."""

import re

from proctor.eval_protocols.campus.nav.settings import Actions
from proctor.sim.splat.walking.actions import Action, Name

_THOUGHTS = re.compile(
    r"<(think|thinking)>.*?(?:</\1>|\Z)"
    r'|"(?:reason(?:ing)?|thoughts?|explanation|observations?)"\s*:\s*"(?:[^"\\]|\\.)*"',
    re.DOTALL,
)
_DECORATION = re.compile(
    r"""```(?:json)?|</?answer>|["'“”`]|\*\*|^[ \t]*(?:[-*•]|\d+[.)])[ \t]+""", re.MULTILINE
)
_LIST_LABEL, _ONE_LABEL = re.compile(r"\bactions ?[:=]\s*"), re.compile(r"\baction ?[:=]")
_STRAY_AMOUNT = re.compile(r"\b(?:amount|distance|angle|degrees|metres|meters|value)(?:s|_m|_deg)? ?[:=]")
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


class UnparseableError(Exception):
    """Says why, for the model and for the report."""


def read_actions(reply: str, actions: Actions) -> tuple[Action, ...]:
    text = _DECORATION.sub("", _THOUGHTS.sub("", reply.lower())).strip()
    if not text:
        raise UnparseableError("The reply is empty.")
    listed = re.sub(r"\b(?:and then|then|and)\b", ",", _listed(text))
    items = [item.strip() for item in _ITEM.findall(listed) if item.strip(" \t\r.")]
    if not items:
        raise UnparseableError("The reply lists no action.")
    return tuple(_action(item, actions) for item in items)


def _listed(text: str) -> str:
    """What follows the last `actions:`, or else a lone `action:`, or else the whole reply."""
    if labels := list(_LIST_LABEL.finditer(text)):
        before, text = text[: labels[-1].start()], text[labels[-1].end() :]
        before = before.rpartition("{")[2] if "{" in before else ""
    elif opening := re.search(r"^[\[{]|\[\s*\{|\{\s*action", text, re.MULTILINE):
        before, text = "", text[opening.start() :]
    elif len(singles := _ONE_LABEL.split(text)) == 2:
        before, text = "", singles[1].strip()
    else:
        return text
    if text.startswith("["):
        listed, closed, after = text[1:].partition("]")
        if not closed:
            raise UnparseableError("The list of actions does not end.")
    else:
        listed, _, after = text.partition("\n\n")
        listed = listed if listed.startswith("{") else listed.rstrip("} \n")
    if _STRAY_AMOUNT.search(f"{before} {after}") or _ONE_LABEL.search(after) or "[" in after:
        raise UnparseableError("Part of the answer stands apart from the list of actions.")
    return listed


def _action(item: str, actions: Actions) -> Action:
    tokens = [token for token in _TOKEN.findall(item) if token not in _FILLERS]
    amounts = [float(token) for token in tokens if token[-1].isdecimal()]
    name = _name({token for token in tokens if not token[-1].isdecimal()})
    shown = item[:60]
    if name is None or len(amounts) > 1:
        raise UnparseableError(f"{shown!r} is not one action.")
    if name not in actions.names:
        raise UnparseableError(f"{shown!r} is not among the actions allowed.")
    if amounts and (amounts[0] < 0 or (name == "stop" and amounts[0])):
        raise UnparseableError(f"{shown!r} has an amount that it cannot take.")
    return Action(name, amounts[0]) if amounts else actions.usual(name)


def _name(words: set[str]) -> Name | None:
    """`left` or `go left` could be a step or a turn, so a unit or a plainer verb must say which."""
    walks, turns = (
        words & {*_METRES, "distance", "step", "sidestep", "strafe"},
        words & {*_DEGREES, "angle", *_TURN_WORDS},
    )
    rest = words - walks - turns - _STEP_WORDS
    if rest == {"stop"}:
        return None if words & (_STEP_WORDS | _TURN_WORDS) else "stop"
    if len(rest) != 1 or (walks and turns):
        return None
    (direction,) = rest
    if turns:
        return _TURNS.get(direction)
    return _STEPS.get(direction) if walks or direction not in _TURNS else None
