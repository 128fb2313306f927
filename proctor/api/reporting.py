"""`proctor report`."""

from pathlib import Path

from proctor.scoring.report import Report, write_report
from proctor.study.folder import Study
from proctor.study.records import Amendment


def report(
    study: str | Path, *others: str | Path, out: str | Path | None = None, unblind: bool = False
) -> Report:
    """Write the report of one study, or of several together, to `out` or the first one's `report` folder.

    A blind study is refused until it is complete. `unblind` lifts that for good, and is recorded.
    """
    studies = [Study.open(Path(root)) for root in (study, *others)]
    for blind in [opened for opened in studies if unblind and opened.snapshot().blind]:
        with blind.writing() as store:
            store.add_amendment(Amendment(kind="unblind"))
    return write_report(studies, Path(out) if out else studies[0].root / "report")
