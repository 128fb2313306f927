"""`proctor import`."""

from pathlib import Path

from proctor.api.settings import resolve
from proctor.eval_protocols.protocol import open_protocol
from proctor.scoring.importing import ImportSummary, import_files
from proctor.study.folder import Study


def import_results(
    study: str | Path, *files: str | Path, policy: str | None = None, task: str | None = None
) -> ImportSummary:
    """Add results and failure labels from CSV or xlsx files: all of them, or none if a row is bad.

    `policy` and `task` stand in for columns that a file lacks. A new study reads them as Spa-Bench results.
    """
    root = Path(study)
    spec = Study.open(root).manifest.report if Study.exists(root) else open_protocol(resolve()).report_spec()
    return import_files(root, [Path(file) for file in files], report=spec, policy=policy, task=task)
