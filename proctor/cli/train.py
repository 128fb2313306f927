"""`proctor train`."""

import re
from pathlib import Path
from typing import Annotated

import typer

import proctor
from proctor.cli.arguments import ConfigFile

WandbProject = Annotated[
    str | None, typer.Option(metavar="[ENTITY/]PROJECT", help="Log to Weights & Biases.")
]


def train(
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help="A LeRobot dataset's folder or Hub id.")],
    more: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[DATASET]... [OVERRIDE]...",
            help="More datasets, and Hydra overrides such as recipe=smolvla or epochs=4.",
        ),
    ] = None,
    start_from: Annotated[
        str | None,
        typer.Option("--from", metavar="CHECKPOINT", help="Start from this run, checkpoint or Hub model."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Instead of outputs/DATASET-RECIPE.")
    ] = None,
    config: ConfigFile = None,
    study: Annotated[
        Path | None, typer.Option("--study", metavar="STUDY", help="Audit against this study's design.")
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Save and stop after N updates.")] = None,
    wandb: WandbProject = None,
) -> None:
    """Check one or more datasets, then train a policy on them, or resume doing so."""
    from proctor.cli.output import progress_bar, say

    overrides = [argument for argument in more or () if _is_override(argument)]
    datasets = [dataset, *(argument for argument in more or () if not _is_override(argument))]
    try:
        with progress_bar("updates") as show:
            trained = proctor.train(
                datasets,
                overrides,
                out=out,
                start_from=start_from,
                config=config,
                study=study,
                limit=limit,
                wandb=wandb,
                on_progress=show,
            )
    except KeyboardInterrupt:
        say("Stopped. Run the same command to resume from the last checkpoint.")
        raise
    if trained.remaining:
        say(f"Updates left: {trained.remaining:,}. Run the same command to resume.")
    else:
        say(f"Training is complete, after {trained.updates:,} updates.")
    say(f"Evaluate it with --policy lerobot:{trained.checkpoint.parent}")


def _is_override(argument: str) -> bool:
    """`KEY=VALUE` or `~KEY`, unless a folder has that name."""
    return bool(re.fullmatch(r"[^/]*=.*|~[\w.]+", argument, re.DOTALL)) and not Path(argument[:255]).is_dir()
