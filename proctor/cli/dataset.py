"""`proctor dataset` and its subcommands."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import proctor
from proctor.cli.arguments import ConfigFile, Overrides, not_an_override

if TYPE_CHECKING:
    from proctor.core.progress import OnProgress

app = typer.Typer(
    help="Check and rework LeRobot datasets. No tool changes its input.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Dataset = Annotated[
    str, typer.Argument(metavar="DATASET", help="A dataset's folder, a study's, or a Hub id.")
]
Out = Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty folder.")]


@app.command()
def verify(
    dataset: Dataset,
    decode: Annotated[bool, typer.Option("--decode", help="Also decode every frame. Slow.")] = False,
) -> None:
    """Name each episode that is unfit for training. Exits with 2 if there is an error."""
    with _progress() as progress:
        found = proctor.verify_dataset(dataset, decode=decode, on_progress=progress)
    _say(found.describe())
    raise typer.Exit(2 if found.errors else 0)


@app.command()
def audit(
    dataset: Dataset,
    overrides: Overrides = None,
    study: Annotated[
        Path | None, typer.Option("--study", metavar="STUDY", help="Take this study's design.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Prove that the prompts withhold what Spa-Bench tests. Exits with 2 for a leak, 1 without proof."""
    found = proctor.audit_dataset(dataset, overrides or (), config=config, study=study)
    _say(found.describe())
    raise typer.Exit({"clean": 0, "leak": 2}.get(found.verdict, 1))


@app.command()
def trim(
    dataset: Dataset,
    out: Out,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="X", help="The change in an action that is motion.  [default: 2.0]"),
    ] = None,
    keep: Annotated[int, typer.Option(metavar="N", help="Frames to keep before the first motion.")] = 5,
) -> None:
    """Cut each episode's idle opening, without re-encoding."""
    with _progress() as progress:
        written = proctor.trim_dataset(dataset, out, threshold=threshold, keep=keep, on_progress=progress)
    _say(written.describe())


@app.command()
def relabel(
    dataset: Dataset,
    out: Out,
    sheet: Annotated[
        Path,
        typer.Option(metavar="FILE", help="CSV or xlsx: new_instruction, and episode or old_instruction."),
    ],
) -> None:
    """Give episodes new instructions, as masking does."""
    with _progress() as progress:
        written = proctor.relabel_dataset(dataset, out, sheet=sheet, on_progress=progress)
    _say(written.describe())


@app.command()
def merge(
    datasets: Annotated[
        list[str], typer.Argument(metavar="DATASET...", help="Datasets, studies or Hub ids.")
    ],
    out: Out,
    episodes: Annotated[str | None, typer.Option(metavar="LIST", help="Only these, such as 0-9,12.")] = None,
    drop: Annotated[str | None, typer.Option(metavar="LIST", help="All but these.")] = None,
    camera: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this one. Repeat it for more.")
    ] = None,
    successes: Annotated[bool, typer.Option("--successes", help="Only a study's successes.")] = False,
    policy: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this policy of a study. Repeat it for more."),
    ] = None,
    units: Annotated[
        str, typer.Option(metavar="LIST", help="Each joint's unit, for datasets that declare none.")
    ] = "",
) -> None:
    """Choose episodes and cameras from one dataset or several, and pack them as v3.0."""
    with _progress() as progress:
        written = proctor.merge_datasets(
            datasets,
            out,
            episodes=episodes,
            drop=drop,
            cameras=camera or (),
            successes=successes,
            policies=policy or (),
            units=units.replace(",", " ").split(),
            on_progress=progress,
        )
    _say(written.describe())


@app.command()
def export(
    dataset: Dataset,
    out: Out,
    compress: Annotated[bool, typer.Option("--compress", help="Store JPEGs, as Mobile ALOHA does.")] = False,
) -> None:
    """Write an HDF5 file for each episode, in the ALOHA/ACT layout."""
    with _progress() as progress:
        written = proctor.export_hdf5(dataset, out, compress=compress, on_progress=progress)
    _say(written.describe())


@app.command("import")
def import_(
    source: Annotated[
        Path, typer.Argument(metavar="SOURCE", help="An HDF5 file or a ROS 2 bag, or a folder of them.")
    ],
    out: Annotated[
        Path, typer.Argument(metavar="OUT", help="A new or empty folder.", callback=not_an_override)
    ],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[OVERRIDE]...", help="For bags: changes to rig=ros2, such as its topics."),
    ] = None,
    fps: Annotated[
        int | None, typer.Option(metavar="N", help="For files that state none. ALOHA's is 50.")
    ] = None,
    instruction: Annotated[
        str | None, typer.Option(metavar="TEXT", help="For files that state none.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Make a dataset from ALOHA, robomimic, LIBERO or Isaac Lab files, or from rosbag2 or MCAP recordings."""
    from proctor.api.dataset_importing import holds_rosbags

    with _progress() as progress:
        if overrides or config or holds_rosbags(source):
            written = proctor.import_rosbags(
                source,
                out,
                overrides or (),
                config=config,
                fps=fps,
                instruction=instruction,
                on_progress=progress,
            )
        else:
            written = proctor.import_hdf5(source, out, fps=fps, instruction=instruction, on_progress=progress)
    _say(written.describe())


def _say(text: str) -> None:
    from proctor.cli.output import say

    say(text)


def _progress() -> AbstractContextManager["OnProgress"]:
    from proctor.cli.output import progress_bar

    return progress_bar("episodes", terminal_only=True)
