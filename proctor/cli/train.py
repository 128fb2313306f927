"""`proctor train`."""

import re
from pathlib import Path
from typing import Annotated

import typer

import proctor
from proctor.cli.arguments import ConfigFile
from proctor.core.utils.signals import say_when_stopped

_MORE_DATASETS = "proctor.datasets"

WandbProject = Annotated[
    str | None, typer.Option(metavar="[ENTITY/]PROJECT", help="Log to Weights & Biases.")
]


def _without_datasets(context: typer.Context, arguments: list[str] | None) -> list[str]:
    """Set the further datasets aside. An override is `KEY=VALUE` or `~KEY`, and `./a=b` is a folder."""
    overrides = [each for each in arguments or () if re.fullmatch(r"[^/]*=.*|~[\w.]+", each, re.DOTALL)]
    context.meta[_MORE_DATASETS] = [each for each in arguments or () if each not in overrides]
    return overrides


def train(
    context: typer.Context,
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help="A LeRobot dataset's folder or Hub id.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[DATASET]... [OVERRIDE]...",
            help="More datasets, and Hydra overrides such as recipe=smolvla or epochs=4.",
            callback=_without_datasets,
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

    say_when_stopped("Stopped. Run the same command to resume from the last checkpoint.")
    with progress_bar("updates") as show:
        trained = proctor.train(
            [dataset, *context.meta[_MORE_DATASETS]],
            overrides or (),
            out=out,
            start_from=start_from,
            config=config,
            study=study,
            limit=limit,
            wandb=wandb,
            on_progress=show,
        )
    if trained.remaining:
        say(f"Updates left: {trained.remaining:,}. Run the same command to resume.")
    else:
        say(f"Training is complete, after {trained.updates:,} updates.")
    say(f"Evaluate it with --policy lerobot:{trained.checkpoint.parent}")
