"""`proctor demo`."""

from collections.abc import Callable
from pathlib import Path

from proctor.api.reporting import report
from proctor.api.running import run
from proctor.core.progress import Progress
from proctor.scoring.report import Report
from proctor.study.folder import Study

_DESIGN = ("protocol.tasks=[ordinal_position]", "protocol.conditions=[ood]", "stopping.gap=50")
_FIXED_DESIGN = ("protocol.conditions=[direct]", "protocol.fraction=0.1")
"""That of a demo which an earlier release began."""


def demo(
    study: str | Path = "studies/demo", *, on_progress: Callable[[Progress], None] = lambda progress: None
) -> Report:
    """Compare `oracle` and `literal` on the twin until the answer is clear, then report."""
    is_fixed = Study.exists(Path(study)) and Study.open(Path(study)).manifest.stopping is None
    design = _FIXED_DESIGN if is_fixed else _DESIGN
    run(study, ["oracle", "literal"], design, workers=2, on_progress=on_progress)
    return report(study)
