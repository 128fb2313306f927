from pathlib import Path
from typing import Annotated

import typer

import proctor
from proctor.cli.arguments import StudyFolder
from proctor.core.utils.words import counted


def export(
    study: StudyFolder,
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new or empty folder.")],
) -> None:
    """Write a study's navigation cases or questions as images and JSONL."""
    from proctor.cli.output import progress_bar, say

    with progress_bar("trials") as show:
        written = proctor.export(study, folder, on_progress=show)
    say(f"Wrote {counted(written.trials, 'trial')} and {counted(written.images, 'image')}: {written.path}")
