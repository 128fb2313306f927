from typing import Annotated

import typer

import proctor
from proctor.cli.arguments import ConfigFile, Overrides, Policies, StudyFolder


def run(
    study: StudyFolder,
    overrides: Overrides = None,
    policy: Policies = None,
    config: ConfigFile = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Stop after N attempts.")] = None,
    workers: Annotated[int, typer.Option(metavar="N", help="Simulate in N processes.")] = 1,
    pilot: Annotated[
        bool, typer.Option("--pilot", help="Run only the pilot: Spa-Bench's ID trials.")
    ] = False,
) -> None:
    """Plan a study if it is new, then run or resume it."""
    from proctor.cli.output import progress_bar, say, show_status
    from proctor.cli.terminal_operator import TerminalOperator

    try:
        with progress_bar() as (show, bar):
            status = proctor.run(
                study,
                policy or (),
                overrides or (),
                config=config,
                limit=limit,
                workers=workers,
                pilot=pilot,
                judge=TerminalOperator(study, bar),
                on_progress=show,
            )
    except KeyboardInterrupt:
        say("Stopped. Every finished attempt is saved; run the same command to resume.")
        raise
    show_status(status)
