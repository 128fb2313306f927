"""The shipped design, and plans of it that several test files share."""

from functools import cache

from proctor.arm.tabletop.goals import Setup
from proctor.core.values import parse
from proctor.eval_protocols.spa_bench.planning import Design, plan_trials
from tests.shipped import shipped


def settings():
    names = ("objects", "table", "criteria", "tasks")
    return {key: value for name in names for key, value in shipped(f"spa_bench/{name}").items()}


def design(**changes):
    return parse(Design, settings() | changes, "protocol")


def with_task(task, **changes):
    definition = settings()["definitions"][task] | changes
    return design(tasks=[task], definitions={task: definition})


@cache
def full_plan(seed=0):
    return plan_trials(design(), seed)


def setup_of(trial):
    return Setup.model_validate(trial.setup)
