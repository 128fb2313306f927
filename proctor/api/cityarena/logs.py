"""Where a run's log goes: the console or a file, each task's own, and the JSON lines that scripts watch."""

import json
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from proctor.api.cityarena.options import Options

_FORMAT = logging.Formatter("%(asctime)s [%(levelname)s] %(message)s")


class TaskLog(logging.Handler):
    """Prints events as they come, and keeps the lines of the task in hand."""

    def __init__(self, run_id: str, level: int) -> None:
        super().__init__()
        self._run_id, self._kept_level = run_id, level
        self._lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if event := getattr(record, "event", None):
            print(json.dumps(event | {"run_id": self._run_id}, ensure_ascii=False), flush=True)
        if record.levelno >= self._kept_level:
            self._lines.append(_FORMAT.format(record) + "\n")

    def take(self) -> str:
        lines, self._lines = self._lines, []
        return "".join(lines)


@contextmanager
def run_log(options: Options, folder: Path) -> Iterator[TaskLog]:
    level = logging.getLevelNamesMapping()[options.log_level]
    console = logging.StreamHandler()
    console.addFilter(lambda record: getattr(record, "on_console", True))
    outlets: list[logging.Handler] = [] if options.runner_log_file else [console]
    if name := options.runner_log_file or (options.save_debug_artifacts and "runner.log"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        outlets.append(logging.FileHandler(folder / name, encoding="utf-8"))
    for outlet in outlets:
        outlet.setLevel(level)
        outlet.setFormatter(_FORMAT)
    logger, task_log = logging.getLogger("proctor"), TaskLog(folder.name, level)
    with ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(min(level, logging.INFO))
        for handler in (*outlets, task_log):
            logger.addHandler(handler)
            stack.callback(handler.close)
            stack.callback(logger.removeHandler, handler)
        yield task_log
