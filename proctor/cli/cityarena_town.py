from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import proctor
from proctor.cli.output import say
from proctor.cli.splat import parse_size


def town(
    seed: Annotated[int, typer.Option(help="Which town. It must be that of the runner's tasks.")] = 0,
    write_tasks: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Only write its tasks, in the benchmark's layout.")
    ] = None,
    host: Annotated[str, typer.Option(help="Where the runner listens.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="The runner's port.")] = 8765,
    editor_port: Annotated[int, typer.Option(help="Where it takes /play and /stop.")] = 5005,
    autoplay: Annotated[
        bool, typer.Option("--autoplay", help="Play each task that is offered, with no /play.")
    ] = False,
    size: Annotated[str, typer.Option(metavar="WxH", help="Of the camera. Unity's is 1280x720.")] = "640x360",
) -> None:
    """Stand in for Unity with the embedded town."""
    if write_tasks:
        say(f"Wrote the town's tasks: {proctor.write_town_tasks(write_tasks, seed=seed)}")
        return
    with suppress(KeyboardInterrupt):
        proctor.play_town(
            seed=seed,
            host=host,
            port=port,
            editor_port=None if autoplay else editor_port,
            size=parse_size(size),
            say=say,
        )
