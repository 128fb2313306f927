"""`proctor train`."""

from pathlib import Path
from typing import Annotated

import typer

import proctor
from proctor.cli.arguments import ConfigFile

WandbProject = Annotated[
    str | None, typer.Option(metavar="[ENTITY/]PROJECT", help="Log to Weights & Biases.")
]


def train(
    dataset: Annotated[Path, typer.Argument(metavar="DATASET", help="A LeRobot v3.0 dataset's folder.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[OVERRIDE]...", help="Hydra overrides, such as recipe=smolvla or epochs=4."),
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
    """Check a dataset, then train a policy on it, or resume doing so."""
    from proctor.cli.output import progress_bar, say

    try:
        with progress_bar("updates") as show:
            trained = proctor.train(
                dataset,
                overrides or (),
                out=out,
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
