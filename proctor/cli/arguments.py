"""Arguments that several commands share."""

import re
from pathlib import Path
from typing import Annotated

import typer


def _not_an_override(study: Path) -> Path:
    if re.match(r"[+~]*[a-z_.]+=", str(study)) and not study.exists():
        raise typer.BadParameter(f"{study} looks like an override. Put the study's folder first.")
    return study


StudyFolder = Annotated[
    Path, typer.Argument(metavar="STUDY", help="The study's folder.", callback=_not_an_override)
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[OVERRIDE]...", help="Hydra overrides, such as seed=1 or protocol.fraction=0.1."),
]
Policies = Annotated[
    list[str] | None,
    typer.Option(
        "--policy",
        metavar="[NAME=]SPEC",
        help="oracle, literal, still, lerobot:PATH_OR_HUB_ID, a server such as openpi://HOST:PORT, "
        "random, PROVIDER:MODEL[@URL] for a vision-language model, FILE.py:Class, or a YAML file. "
        "Repeat it for each policy.",
    ),
]
Port = Annotated[int, typer.Option(metavar="N", help="The page's port. 0 takes any free one.")]
Host = Annotated[
    str,
    typer.Option(
        metavar="ADDRESS", help="Serve the page here, as 0.0.0.0 does for a tablet. It then needs a token."
    ),
]
ConfigFile = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="Your lab's own YAML.")]
Workers = Annotated[
    int | None,
    typer.Option(metavar="N", help="Simulate N attempts at once. By default 1, or all that fit a cluster."),
]
Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Simulate on this Ray cluster: HOST:PORT, or auto.")
]
