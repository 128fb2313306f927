"""The keys with which a person moves through the city and answers."""

import json
from functools import partial

from proctor.agents.human import PersonChoice, ReplyForm, ReplyKey
from proctor.core.errors import ProctorError
from proctor.eval_protocols.cityarena.tasks import CityTask
from proctor.eval_protocols.cityarena.validators import read_cell, read_count
from proctor.sim.city.actions import BRANCHES, MEANINGS, SIZES, Action

_ACTIONS: dict[str, Action] = {
    **{action.lower(): action for action in ("W", "A", "D", "Q", "E", "S")},
    "ArrowLeft": "LEFT",
    "ArrowUp": "UP",
    "ArrowRight": "RIGHT",
}
_ANSWER = "x"
_SIZES = {size.title(): size for size in SIZES} | {"No size": ""}


def city_form(task: CityTask, task_text: str) -> ReplyForm:
    moves = (ReplyKey(key, MEANINGS[action].capitalize()) for key, action in _ACTIONS.items())
    answer = ReplyKey(_ANSWER, "Answer: I am there" if task.goal else "Answer", True, _asked_for(task))
    return ReplyForm(
        (*moves, answer), partial(_reply, task), sizes=tuple(_SIZES), task=task_text, has_memory=True
    )


def _asked_for(task: CityTask) -> str:
    if task.goal:
        return ""
    return "The cell, as in x:3 y:1" if task.cell else "The name" if task.count is None else "The number"


def _reply(task: CityTask, choice: PersonChoice) -> str:
    if choice.key == _ANSWER:
        action, answer = "ANSWER", _answer(task, choice.text)
    else:
        action = _ACTIONS[choice.key]
        answer = "" if action in (*BRANCHES, "S") else list(_SIZES.values())[choice.size]
    return json.dumps({"action": action, "answer": answer, "memory": choice.memory}, ensure_ascii=False)


def _answer(task: CityTask, typed: str) -> str:
    """The answer in the form that the official rules read, so that a person is not failed for a comma."""
    if task.goal:
        return ""
    if task.cell:
        if cell := read_cell(typed, lenient=True):
            return "x:{} y:{}".format(*cell)
        raise ProctorError(f"{typed!r} is not a cell. Give its column and its row, as in x:3 y:1.")
    if task.count is not None:
        if (count := read_count(typed, lenient=True)) is not None:
            return str(count)
        raise ProctorError(f"{typed!r} is not one number. Give the count in digits.")
    if not typed:
        raise ProctorError("The answer is empty. Type the name.")
    return typed
