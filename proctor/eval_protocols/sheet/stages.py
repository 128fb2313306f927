"""A task's ordered stages as a user writes them, and the metrics and sections that report them."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from proctor.study.measures import Metric
from proctor.study.report_spec import MetricsSection
from proctor.study.stages import PROGRESS

MAX_STAGES = 9
"""Each has a digit key on the pages."""

# In order of precedence, so that names between arrows or semicolons may hold commas.
_SEPARATORS = (r"-+>|=>|[>→]", r"[;\uff1b|]", r"\n", r"[,\uff0c、]")

PROGRESS_METRIC = Metric(
    id=PROGRESS,
    title="Progress",
    kind="bounded",
    unit="%",
    computed="progress",
    meaning="The share of the task's stages that were completed. It is 100% only for a success.",
)


def _split(typed: object) -> object:
    if not isinstance(typed, str):
        return () if typed is None else typed
    text = typed.strip()
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    separator = next((pattern for pattern in _SEPARATORS if re.search(pattern, text)), _SEPARATORS[0])
    return [name for name in re.split(separator, text) if name.strip()]


def _checked(typed: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(" ".join(name.split()) for name in typed)
    if len(names) == 1 or len(names) > MAX_STAGES:
        raise ValueError(f"name from 2 to {MAX_STAGES} stages in order, with commas between them")
    if not all(names) or len({name.casefold() for name in names}) < len(names):
        raise ValueError("give each stage a name of its own")
    return names


type Stages = Annotated[tuple[str, ...], BeforeValidator(_split), AfterValidator(_checked)]
"""The names of a task's stages, in order, from a list or from one text."""


def time_metric(time_limit_s: float) -> Metric:
    return Metric(
        id="time_to_success_s",
        title="Time to success",
        kind="bounded",
        limits=(0, time_limit_s),
        unit="s",
        better="lower",
        computed="time_to_success",
        meaning=f"How long a successful rollout ran. A failure counts as the limit of {time_limit_s:g} s.",
    )


def stage_report(
    stages: Mapping[str, tuple[str, ...]], task_titles: Mapping[str, str], conditions: Sequence[str]
) -> tuple[list[Metric], list[MetricsSection]]:
    """A rate for each stage, and a section for each list of stages. Tasks with the same list are pooled."""
    tasks_with = defaultdict(list)
    for task, names in stages.items():
        tasks_with[names].append(task)
    metrics, sections = [], []
    for number, (names, tasks) in enumerate(tasks_with.items(), start=1):
        suffix = f"_{number}" if len(tasks_with) > 1 else ""
        scope = "" if len(tasks) == len(task_titles) else f": {', '.join(task_titles[t] for t in tasks)}"
        rates = [
            Metric(
                id=f"stages{suffix}.{stage}",
                title=f"{stage}. {name}",
                kind="rate",
                computed="stage",
                stage=stage,
                tasks=tuple(tasks),
            )
            for stage, name in enumerate(names, start=1)
        ]
        metrics += rates
        sections.append(
            MetricsSection(
                kind="metrics",
                id=f"stages{suffix}",
                title=f"Stages completed{scope}",
                text="The share of attempts that completed each stage. A policy fails where its line drops.",
                metrics=tuple(rate.id for rate in rates),
                conditions=tuple(conditions),
            )
        )
    return metrics, sections
