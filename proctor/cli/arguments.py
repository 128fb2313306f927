"""Arguments that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand


class LeRobotFlagsCommand(TyperCommand):
    """A command that takes LeRobot's `--robot.*` and `--teleop.*` flags, and passes them on as overrides."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        pending, others, flags = args[:end], [], []
        while pending:
            argument = pending.pop(0)
            if not argument.startswith(("--robot.", "--teleop.")):
                others.append(argument)
            elif "=" not in argument and pending and not pending[0].startswith("--"):
                flags.append(f"{argument}={pending.pop(0)}")
            else:
                flags.append(argument if "=" in argument else f"{argument}=")
        return super().parse_args(ctx, [*others, "--", *args[end + 1 :], *flags] if flags else args)


def not_an_override(folder: Path) -> Path:
    if re.match(r"(--|[+~]*)[a-z_.]+=", str(folder)) and not folder.exists():
        raise typer.BadParameter(f"{folder} looks like an override. Put the folder first.")
    return folder


StudyFolder = Annotated[
    Path, typer.Argument(metavar="STUDY", help="The study's folder.", callback=not_an_override)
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
        help="A LeRobot checkpoint or Hub id, a training run or a quoted glob for all its checkpoints, "
        "oracle, literal, still, a server such as openpi://HOST:PORT, "
        "random, PROVIDER:MODEL[@URL] for a vision-language model, FILE.py:Class, or a YAML file. "
        "Repeat it for each policy.",
    ),
]
Places = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TEXT",
        help='An object and its region of the table, as in "sock: E6-J8". Repeat it for each object.',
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
Replan = Annotated[
    bool,
    typer.Option("--replan", help="If the study has no attempts, plan it again from this command alone."),
]
Workers = Annotated[
    int | None,
    typer.Option(metavar="N", help="Simulate N attempts at once. By default 1, or all that fit a cluster."),
]
Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Simulate on this Ray cluster: HOST:PORT, or auto.")
]
