from pathlib import Path
from typing import Annotated

import typer

import proctor


def repair(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A study, collection or training run.")],
) -> None:
    """Mend a folder that was copied while in use, and say what was set aside."""
    from proctor.cli.output import say

    done = proctor.repair(folder)
    say("\n".join([*done, "Resume it with its usual command."]) if done else f"{folder} needs no repair.")
