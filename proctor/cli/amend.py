from typing import Annotated

import typer

import proctor
from proctor.cli.arguments import StudyFolder

Withdrawn = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Run nothing more that needs it.")]


def amend(
    study: StudyFolder,
    reason: Annotated[str, typer.Option(help="Why. The report shows it.")],
    withdraw_policy: Withdrawn = None,
    withdraw_task: Withdrawn = None,
    withdraw_object: Withdrawn = None,
    withdraw_trial: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Run this trial no more, for any policy.")
    ] = None,
    retry_trial: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Run a trial that is out of retries again. `all` names every one."),
    ] = None,
) -> None:
    """Withdraw a policy, a task, an object or a trial, or retry a trial, on the record."""
    from proctor.cli.output import show_status

    show_status(
        proctor.amend(
            study,
            reason=reason,
            withdraw_policies=withdraw_policy or (),
            withdraw_tasks=withdraw_task or (),
            withdraw_objects=withdraw_object or (),
            withdraw_trials=withdraw_trial or (),
            retry_trials=retry_trial or (),
        )
    )
