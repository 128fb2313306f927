from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import proctor
from proctor.cli.arguments import ConfigFile, Overrides

app = typer.Typer(help="Start a ROS 2 node.", no_args_is_help=True, rich_markup_mode=None)
_ROS_ARGS = "--ros-args"


class NodeCommand(TyperCommand):
    """A command that runs a ROS node. Everything from `--ros-args` on is for rclpy."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        split = args.index(_ROS_ARGS) if _ROS_ARGS in args else len(args)
        ctx.obj = args[split:]
        return super().parse_args(ctx, args[:split])


@app.command(cls=NodeCommand)
def arm(context: typer.Context, overrides: Overrides = None, config: ConfigFile = None) -> None:
    """Drive the follower. On exit it parks, unless it was stopped."""
    proctor.ros_node("arm", overrides or (), config=config, ros_args=context.obj)


@app.command(cls=NodeCommand)
def leader(
    context: typer.Context,
    overrides: Overrides = None,
    config: ConfigFile = None,
    teleoperate: Annotated[bool, typer.Option("--teleoperate", help="Also drive the follower.")] = False,
) -> None:
    """Publish the leader arm's joints."""
    proctor.ros_node("leader", overrides or (), config=config, teleoperate=teleoperate, ros_args=context.obj)


@app.command(cls=NodeCommand)
def camera(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="As in rig.spec.cameras, such as wrist.")],
    overrides: Overrides = None,
    config: ConfigFile = None,
) -> None:
    """Publish one camera."""
    proctor.ros_node("camera", overrides or (), config=config, name=name, ros_args=context.obj)


@app.command(cls=NodeCommand)
def twin(
    context: typer.Context,
    overrides: Overrides = None,
    config: ConfigFile = None,
    trial: Annotated[str | None, typer.Option(metavar="ID", help="The trial whose scene to show.")] = None,
) -> None:
    """Stand in for the arm and its cameras with the simulator."""
    proctor.ros_node("twin", overrides or (), config=config, trial=trial, ros_args=context.obj)
