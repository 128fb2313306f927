import shlex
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
    """Write an arm's study as a LeRobot dataset to publish, or navigation cases as images and JSONL."""
    from proctor.cli.output import progress_bar, say

    with progress_bar("written") as show:
        written = proctor.export(study, folder, on_progress=show)
    if not written.episodes:
        say(
            f"Wrote {counted(written.trials, 'trial')} and {counted(written.images, 'image')}: {written.path}"
        )
        return
    for note in written.notes:
        say(note)
    say(f"Wrote {counted(written.episodes, 'episode')}, a dataset card and the report to {written.path}")
    say("Nothing was uploaded. Check the videos for people, add a licence to README.md, and publish with:")
    say(f"  hf upload OWNER/NAME {shlex.quote(str(written.path))} . --repo-type dataset")
    say("  hf repo tag create OWNER/NAME v3.0 --repo-type dataset")
