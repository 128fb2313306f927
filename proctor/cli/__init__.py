"""The command line. Heavy imports happen inside each command."""

import signal
import sys

import typer

from proctor.cli import amend, demo, doctor, import_, plan, report, ros, run, status
from proctor.core.errors import FaultError, ProctorError

app = typer.Typer(
    help="Matched, blind, recorded trials for vision-language-action policies.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (demo.demo, plan.plan, run.run, status.status, report.report, amend.amend, doctor.doctor):
    app.command()(command)
app.command("import")(import_.import_results)
app.add_typer(ros.app, name="ros")


def main() -> None:
    # A lost terminal or a polite kill then unwinds as Ctrl-C does, which is what parks an arm.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    try:
        app()
    except (ProctorError, FaultError) as error:
        _fail(str(error))
    except OSError as error:
        _fail(
            f"{error}. Check the path, its permissions and the disk's free space, then run the command again."
        )


def _fail(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)
