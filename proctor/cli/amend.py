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
) -> None:
    """Withdraw a policy, a task or an object, on the record."""
    from proctor.cli.output import show_status

    show_status(
        proctor.amend(
            study,
            reason=reason,
            withdraw_policies=withdraw_policy or (),
            withdraw_tasks=withdraw_task or (),
            withdraw_objects=withdraw_object or (),
        )
    )
