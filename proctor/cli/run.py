from typing import Annotated

import typer

import proctor
from proctor.cli.arguments import (
    ConfigFile,
    Host,
    Overrides,
    Policies,
    Port,
    Ray,
    Replan,
    StudyFolder,
    Workers,
)
from proctor.core.address import DEFAULT_HOST, DEFAULT_PORT
from proctor.core.utils.signals import say_when_stopped


def run(
    study: StudyFolder,
    overrides: Overrides = None,
    policy: Policies = None,
    instruction: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Run trials of this one task, which you judge.")
    ] = None,
    config: ConfigFile = None,
    replan: Replan = False,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Stop after N attempts.")] = None,
    workers: Workers = None,
    ray: Ray = None,
    pilot: Annotated[
        bool, typer.Option("--pilot", help="Run only the pilot: Spa-Bench's ID trials.")
    ] = False,
    port: Port = DEFAULT_PORT,
    host: Host = DEFAULT_HOST,
) -> None:
    """Plan a study if it is new, then run or resume it. If a person judges, they do so in a browser."""
    from proctor.cli.output import progress_bar, show_status

    say_when_stopped("Stopped. Every finished attempt is saved; run the same command to resume.")
    with progress_bar() as show:
        status = proctor.run(
            study,
            policy or (),
            overrides or (),
            instruction=instruction,
            config=config,
            replan=replan,
            limit=limit,
            workers=workers,
            ray=ray,
            pilot=pilot,
            port=port,
            host=host,
            on_progress=show,
        )
    show_status(status)
