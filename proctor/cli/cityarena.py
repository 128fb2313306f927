"""`proctor cityarena`. `run` parses its arguments as upstream's runner does, so scripts carry over."""

import argparse
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer
from typer.core import TyperGroup

import proctor
from proctor.cli.arguments import StudyFolder
from proctor.cli.output import say
from proctor.cli.splat import parse_size


class _RunByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        starts_with_a_flag = args and args[0].startswith("-") and args[0] != "--help"
        return super().parse_args(ctx, ["run", *args] if starts_with_a_flag else args)


app = typer.Typer(
    cls=_RunByDefault,
    help="Run 360CityArena as its own runner does.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command(
    context_settings={"ignore_unknown_options": True, "allow_extra_args": True}, add_help_option=False
)
def run(context: typer.Context) -> None:
    """Run tasks in the benchmark's Unity project, or resume a run."""
    options = vars(_parser().parse_intermixed_args(context.args))
    try:
        result = proctor.run_cityarena(**options)
    except KeyboardInterrupt:
        raise typer.Exit(130) from None
    if result.error:
        print(f"Error: {result.error}", file=sys.stderr)
        raise typer.Exit(1)


@app.command()
def rescore(
    study: StudyFolder,
    validation_model: Annotated[str, typer.Option(metavar="MODEL", help="Otherwise the study's judge.")] = "",
    validation_provider: Annotated[str, typer.Option(metavar="PROVIDER", help="Of that model.")] = "",
    validation_pretrained: Annotated[str, typer.Option(metavar="NAME", help="Its name on its server.")] = "",
    everything: Annotated[bool, typer.Option("--all", help="Not only those that a judge failed on.")] = False,
) -> None:
    """Judge relational answers again, with no Unity and no agent."""
    judge = {"model": validation_model, "provider": validation_provider, "pretrained": validation_pretrained}
    given = {f"validation_{key}": text for key, text in judge.items() if text}
    done = proctor.rescore_cityarena(study, everything=everything, **given)
    say(f"Answers judged: {done.judged}. Results changed: {done.changed}. Still unjudged: {done.unjudged}.")
    if done.unjudged:
        raise typer.Exit(1)


@app.command()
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


def _parser() -> argparse.ArgumentParser:
    from proctor.api.cityarena.options import Options, flags

    parser = argparse.ArgumentParser(
        prog="proctor cityarena run",
        usage="%(prog)s --model MODEL --provider PROVIDER (--task-id IDS | --task-type TYPES | --all) [...]",
        description=run.__doc__,
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("overrides", nargs="*", metavar="OVERRIDE", help="Such as record=false.")
    for name, flag in sorted(flags(Options).items(), key=lambda entry: entry[0].startswith("validation")):
        field = Options.model_fields[name]
        spellings = [f"--{name.replace('_', '-')}", *(["--task-id:"] if name == "task_id" else [])]
        default = [f"default: {field.default}"] if field.default else []
        aside = "; ".join([*default, *flag.variables])
        text = f"{flag.help} [{aside}]" if aside else flag.help
        if field.annotation is bool:
            parser.add_argument(*spellings, action="store_true", help=text)
        else:
            action = "append" if get_origin(field.annotation) is tuple else "store"
            parser.add_argument(*spellings, action=action, metavar=name.rpartition("_")[2].upper(), help=text)
    return parser
