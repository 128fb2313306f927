"""`proctor review`."""

from typing import Annotated

import typer

import proctor
from proctor.cli.arguments import Host, Port
from proctor.core.address import DEFAULT_HOST, DEFAULT_PORT


def review(
    dataset: Annotated[
        str, typer.Argument(metavar="DATASET", help="A LeRobot dataset's folder or Hub id, or a study.")
    ],
    port: Port = DEFAULT_PORT,
    host: Host = DEFAULT_HOST,
) -> None:
    """Keep, drop or correct a dataset's episodes in a browser, most suspect first."""
    from proctor.cli.output import say

    proctor.review(
        dataset,
        port=port,
        host=host,
        on_ready=lambda url: say(
            f"Review at {url}\nEach decision is saved as it is made, and `proctor train` and "
            "`proctor dataset merge` honour it. Ctrl-C stops the page."
        ),
    )
