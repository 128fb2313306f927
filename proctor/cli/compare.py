import re
import shlex
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Annotated

import typer

import proctor
from proctor.cli.arguments import ConfigFile, Host, Places, Port, StudyFolder
from proctor.core.address import DEFAULT_HOST, DEFAULT_PORT
from proctor.core.errors import ProctorError
from proctor.core.utils.signals import say_when_stopped

Arguments = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="POLICY... [OVERRIDE]...",
        help="Each policy as [NAME=]SPEC: a LeRobot checkpoint or Hub id, a training run or a glob for all "
        "its checkpoints, a server, FILE.py:Class or a YAML file. KEY=VALUE is an override if KEY is a "
        "setting, as in seed=1 or protocol.time_limit_s=30. To resume, give only the study.",
    ),
]


def compare(
    study: StudyFolder,
    arguments: Arguments = None,
    task: Annotated[
        str | None,
        typer.Option("--task", "--instruction", metavar="TEXT", help="What the policies are told to do."),
    ] = None,
    stages: Annotated[
        str | None, typer.Option(metavar="A,B,C", help="The task's stages in order, for partial credit.")
    ] = None,
    place: Places = None,
    gap: Annotated[
        float | None,
        typer.Option(metavar="N", help="The smallest difference that matters, in points. By default 20."),
    ] = None,
    trials: Annotated[
        int | None,
        typer.Option(metavar="N", help="Run N trials of each policy. With --gap, at most N."),
    ] = None,
    policy: Annotated[list[str] | None, typer.Option(hidden=True)] = None,
    config: ConfigFile = None,
    port: Port = DEFAULT_PORT,
    host: Host = DEFAULT_HOST,
) -> None:
    """Compare policies on your own task, blind, until the answer is clear. It remembers your rig."""
    from proctor.cli.output import progress_bar, say, show_report

    policies, overrides = policies_and_overrides(arguments or ())
    say_when_stopped("Stopped. Every finished attempt is saved; run the same command to resume.")
    with progress_bar() as show:
        report = proctor.compare(
            study,
            [*policies, *(policy or ())],
            overrides,
            task=task,
            stages=stages,
            place=place or (),
            gap=gap,
            trials=trials,
            config=config,
            port=port,
            host=host,
            on_progress=show,
        )
    if report:
        show_report(report)
    else:
        say(f"The study is not finished. To go on, run: proctor compare {shlex.quote(str(study))}")


def policies_and_overrides(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """`KEY=VALUE` is an override if KEY starts with a study's setting. Otherwise it names a policy."""
    from proctor.engine.config import StudyConfig
    from proctor.engine.lerobot_flags import is_lerobot_flag
    from proctor.engine.policy_specs import parse_policy

    settings = list(StudyConfig.model_fields)
    policies, overrides = [], []
    for argument in arguments:
        key, equals, value = argument.partition("=")
        first, dot, _ = key.lstrip("+~").partition(".")
        is_a_key = bool(equals or key.startswith("~")) and "/" not in key and ":" not in key
        if is_lerobot_flag(argument) or (is_a_key and (first in settings or key.startswith("+"))):
            if key in settings and "/" in value:
                raise ProctorError(f"{key} is a setting, so it cannot name the policy {value}. Rename it.")
            overrides.append(argument)
            continue
        if is_a_key and dot and first in ("robot", "teleop"):
            raise ProctorError(f"{argument} lacks the dashes of LeRobot's flag. Write --{argument}.")
        near = get_close_matches(first, settings, n=1, cutoff=0.75) if is_a_key else []
        misspelt = f" If it is a setting, did you mean {near[0]}{key.removeprefix(first)}?" if near else ""
        if near and re.match(r"[a-z_]+\.[a-z_]", key):
            raise ProctorError(f"{key} is neither a setting nor a good name for a policy.{misspelt}")
        if is_a_key and not re.search(r"[/:.]", value):  # Others are read later, since they may run code.
            try:
                parse_policy(argument)
            except ProctorError as error:
                read_as = f"{argument} was read as NAME=POLICY, since {key} is not a setting."
                raise ProctorError(f"{read_as} {error}{misspelt}") from None
        policies.append(argument)
    return policies, overrides
