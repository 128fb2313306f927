"""`proctor demo`."""

from collections.abc import Callable
from pathlib import Path

from proctor.api.reporting import report
from proctor.api.running import run
from proctor.core.progress import Progress
from proctor.scoring.report import Report

_MATCHED_TRIALS_OF_EVERY_TASK = ("protocol.conditions=[direct]", "protocol.fraction=0.1")


def demo(
    study: str | Path = "studies/demo", *, on_progress: Callable[[Progress], None] = lambda progress: None
) -> Report:
    """Run `oracle` and `literal` on the twin, on a few matched trials of each task, then report."""
    run(study, ["oracle", "literal"], _MATCHED_TRIALS_OF_EVERY_TASK, workers=2, on_progress=on_progress)
    return report(study)
