"""The table of commands. Heavy imports happen inside each command."""

from collections.abc import Callable
from typing import Annotated

import typer

import proctor
from proctor.cli import (
    amend,
    cityarena,
    collect,
    compare,
    dataset,
    demo,
    doctor,
    export,
    import_,
    label,
    plan,
    repair,
    report,
    review,
    ros,
    run,
    splat,
    status,
    train,
)
from proctor.cli.arguments import LeRobotFlagsCommand

app = typer.Typer(
    help="Matched, blind, recorded trials for vision-language-action policies.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "compare": compare.compare,
    "plan": plan.plan,
    "run": run.run,
    "status": status.status,
    "report": report.report,
    "amend": amend.amend,
    "repair": repair.repair,
    "import": import_.import_results,
    "export": export.export,
    "label": label.label,
    "collect": collect.collect,
    "review": review.review,
    "train": train.train,
    "doctor": doctor.doctor,
}
_LEROBOT_FLAGS_HELP = (
    "LeRobot's --robot.* and --teleop.* flags describe a real arm and its cameras, as in "
    "--robot.type=so101_follower --robot.port=/dev/ttyACM0 --robot.id=my_follower --robot.cameras='{...}'."
)
for name, command in _COMMANDS.items():
    if name in ("compare", "plan", "run", "collect", "doctor"):
        app.command(name, cls=LeRobotFlagsCommand, epilog=_LEROBOT_FLAGS_HELP)(command)
    else:
        app.command(name)(command)
app.add_typer(dataset.app, name="dataset")
app.add_typer(splat.app, name="splat")
app.add_typer(cityarena.app, name="cityarena")
app.add_typer(ros.app, name="ros")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"proctor {proctor.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    pass
