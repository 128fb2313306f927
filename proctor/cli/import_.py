from pathlib import Path
from typing import Annotated

import typer

import proctor
from proctor.cli.arguments import StudyFolder


def import_results(
    study: StudyFolder,
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            help="CSV, xlsx, JSONL of answers, eval_info.json, a dataset of rollouts, or a release.",
        ),
    ],
    policy: Annotated[
        str | None, typer.Option(metavar="NAME", help="For a dataset, or a file that names no policy.")
    ] = None,
    task: Annotated[
        str | None, typer.Option(metavar="NAME", help="For a dataset, or a file that names no task.")
    ] = None,
    stages: Annotated[str, typer.Option(metavar="A,B,C", help="The task's stages, in order.")] = "",
    success: Annotated[
        str | None,
        typer.Option(metavar="VALUE", help="The score or code that a success has, such as 5 or S."),
    ] = None,
    matched: Annotated[
        bool | None,
        typer.Option("--matched/--unmatched", help="Whether every policy had the same scene in each trial."),
    ] = None,
    time_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Report time to success, with this limit.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=HEADER", help="A column with an unusual header, such as outcome=final."),
    ] = None,
) -> None:
    """Add results and failure labels scored elsewhere, or answers and rollouts made elsewhere."""
    from proctor.cli.output import say

    columns: dict[str, list[str]] = {}
    for text in column or ():
        field, _, header = text.partition("=")
        if not header.strip():
            raise proctor.ProctorError(f"--column {text} names no header. Write it as in outcome=final.")
        columns.setdefault(field.strip(), []).append(header)
    summary = proctor.import_results(
        study,
        *files,
        policy=policy,
        task=task,
        stages=stages,
        success=success,
        matched=matched,
        time_limit_s=time_limit,
        columns=columns,
    )
    say(summary.describe())
