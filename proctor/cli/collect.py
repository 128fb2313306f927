import shlex
from pathlib import Path
from typing import Annotated

import typer

import proctor
from proctor.cli.arguments import ConfigFile, Host, Overrides, Places, Port, Ray, Workers, not_an_override
from proctor.core.address import DEFAULT_HOST, DEFAULT_PORT
from proctor.core.utils.signals import say_when_stopped


def collect(
    dataset: Annotated[
        Path, typer.Argument(metavar="DATASET", help="The dataset's folder.", callback=not_an_override)
    ],
    overrides: Overrides = None,
    policy: Annotated[
        str | None,
        typer.Option(
            metavar="SPEC",
            help="A policy, such as oracle or FILE.py:Class. It demonstrates on the twin, or is corrected.",
        ),
    ] = None,
    instruction: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Demonstrate this, in place of a plan.")
    ] = None,
    place: Places = None,
    takeover: Annotated[
        bool, typer.Option("--takeover", help="The policy drives, and you take over when it goes wrong.")
    ] = False,
    scripted: Annotated[
        bool, typer.Option("--scripted", help="On the twin, the oracle takes over in your place.")
    ] = False,
    failures_of: Annotated[
        Path | None, typer.Option(metavar="STUDY", help="Collect on the trials that failed in this study.")
    ] = None,
    withdraw: Annotated[
        list[int] | None,
        typer.Option(metavar="N", help="Drop episode N, so that its trial comes again. May be repeated."),
    ] = None,
    config: ConfigFile = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Stop after keeping N episodes.")] = None,
    workers: Workers = None,
    ray: Ray = None,
    port: Port = DEFAULT_PORT,
    host: Host = DEFAULT_HOST,
) -> None:
    """Record demonstrations or corrections into a LeRobot dataset, or resume doing so."""
    from proctor.cli.output import progress_bar, say

    say_when_stopped("Stopped. Every finished episode is saved; run the same command to resume.")
    with progress_bar("episodes") as show:
        collected = proctor.collect(
            dataset,
            overrides or (),
            policy=policy,
            instruction=instruction,
            place=place or (),
            takeover=takeover,
            scripted=scripted,
            failures_of=failures_of,
            withdraw=withdraw or (),
            config=config,
            limit=limit,
            workers=workers,
            ray=ray,
            host=host,
            port=port,
            on_progress=show,
        )
    left = f" Left in the plan: {collected.remaining}." if collected.remaining else ""
    say(f"Episodes in {collected.path}: {collected.episodes}.{left}")
    if collected.episodes:
        say(f"Look through them with `proctor review {shlex.quote(str(collected.path))}`.")
