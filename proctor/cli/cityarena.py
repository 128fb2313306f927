"""`proctor cityarena`. `run` parses its arguments as upstream's runner does, so scripts carry over."""

import argparse
import sys
from typing import Annotated, Any, get_origin

import typer
from typer.core import TyperGroup

import proctor
from proctor.cli import cityarena_town
from proctor.cli.arguments import StudyFolder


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
    from proctor.cli.output import say

    judge = {"model": validation_model, "provider": validation_provider, "pretrained": validation_pretrained}
    given = {f"validation_{key}": text for key, text in judge.items() if text}
    done = proctor.rescore_cityarena(study, everything=everything, **given)
    say(f"Answers judged: {done.judged}. Results changed: {done.changed}. Still unjudged: {done.unjudged}.")
    if done.unjudged:
        raise typer.Exit(1)


app.command()(cityarena_town.town)


def _parser() -> argparse.ArgumentParser:
    from proctor.api.cityarena_options import Options, flags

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
