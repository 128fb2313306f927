"""Runs a `proctor` command, and prints the clock and the CPU time when its first step or question begins."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

from proctor.cli import main
from proctor.eval_protocols.campus.nav.env import CampusEnv
from proctor.eval_protocols.campus.qa.runner import QuestionRunner

MARK = "First step at"


@cache
def _print_once() -> None:
    print(MARK, time.time(), time.process_time(), flush=True)


def _marked(method: Callable[..., Any]) -> Callable[..., Any]:
    def marked(*arguments: Any) -> Any:
        _print_once()
        return method(*arguments)

    return marked


if __name__ == "__main__":
    for owner, name in ((CampusEnv, "step"), (QuestionRunner, "attempt")):
        setattr(owner, name, _marked(getattr(owner, name)))
    main()
