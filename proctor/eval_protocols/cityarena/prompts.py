"""The wording of a task, and of each request to a model."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import resources
from pathlib import Path

from proctor.agents.prompts import PromptConfig
from proctor.core import registry
from proctor.core.errors import ProctorError
from proctor.core.utils.files import read_yaml
from proctor.eval_protocols.cityarena.tasks import FAMILIES, CityTask

_HISTORY_STEPS = 5
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


@cache
def shipped(name: str) -> PromptConfig:
    path = Path(str(resources.files(registry.BUILT_IN))) / "cityarena" / f"{name}.yaml"
    return PromptConfig.model_validate({"prompt": read_yaml(path)})


def default_prompt_config(*, tasks_are_worded: bool) -> PromptConfig:
    """Proctor's own prompts. Tasks that come with their own text keep it."""
    worded: dict[str, str] = dict.fromkeys(FAMILIES, "{text}") if tasks_are_worded else {}
    return PromptConfig(prompt=shipped("prompts").prompt | worded, history=_HISTORY_STEPS)


def filled(template: str, values: Mapping[str, str]) -> str:
    """Fills the placeholders in one pass, so that other braces, and any in the values, are unchanged."""
    return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), template)


def task_text(prompt_config: PromptConfig, task: CityTask, step_limit: int) -> str:
    return filled(
        prompt_config.prompt[task.family], {**task.words, "text": task.text, "steps": str(step_limit)}
    )


def system_text(prompt_config: PromptConfig, task: CityTask, step_limit: int) -> str:
    general = filled(prompt_config.prompt["system"], {"steps": str(step_limit)})
    return f"{general}\n\n{task_text(prompt_config, task, step_limit)}"


def require_placeholders(parts: Mapping[str, str], part: str, names: Iterable[str], owner: str) -> None:
    for name in names:
        if f"{{{name}}}" not in parts[part]:
            raise ProctorError(f"{owner}: the `{part}` part of the prompt lacks {{{name}}}. Put it in.")


def check_prompt_config(prompt_config: PromptConfig, tasks: Iterable[CityTask], owner: str) -> None:
    """Refuses a prompt that omits part of a task. It would score 0, and look like a weak model."""
    if prompt_config.history:
        require_placeholders(prompt_config.prompt, "history", ["history"], owner)
    for task in tasks:
        used, values = (
            _PLACEHOLDER.findall(prompt_config.prompt[task.family]),
            {**task.words, "text": task.text},
        )
        if "text" not in used:
            require_placeholders(prompt_config.prompt, task.family, task.words, owner)
        if empty := [name for name in used if values.get(name) == ""]:
            offered = ", ".join(f"{{{name}}}" for name, value in values.items() if value) or "no placeholder"
            raise ProctorError(
                f"{owner}: the `{task.family}` part of the prompt has {{{empty[0]}}}, which task {task.id} "
                f"lacks. Use {offered}."
            )
