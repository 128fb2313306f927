"""The command line's entry point. It imports little, so that signals are handled from the start."""

import sys
from importlib import import_module
from typing import Any

from proctor.core.errors import FaultError, ProctorError
from proctor.core.utils.signals import stopping_on_signals


def main() -> None:
    with stopping_on_signals():
        from proctor.cli.commands import app

        try:
            app()
        except (ProctorError, FaultError) as error:
            _fail(str(error))
        except OSError as error:
            _fail(
                f"{error}. Check the path, its permissions and the disk's free space, then run the command "
                "again."
            )


def _fail(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)


def __getattr__(name: str) -> Any:
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("proctor.cli.commands").app
